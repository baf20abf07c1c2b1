//! The routes of a provider and of a gateway.

use anyhow::Result;
use stellar_agent_protocol::manifest::DEFAULT_PATH;

use super::{echo_at, paid_call};
use crate::features::{Table, inputs::*, probe::Checked, world::World};

#[rustfmt::skip]
pub async fn routes(t: &mut Table<'_>) {
    t.interface = "HTTP, provider";
    for (feature, path) in [
        ("Manifest", DEFAULT_PATH), ("`/openapi.json`", "/openapi.json"),
        ("`/llms.txt`", "/llms.txt"), ("Root page", "/"),
    ] {
        t.row(feature, SERVICES, async |w| w.get(&w.url, path).await?.names(&w.services)).await;
    }
    t.row("402", RECORDS, async |w| price(w, &echo_at(&w.url)).await).await;
    t.row("Paid call †", RECORDS, async |w| paid_call(w, &echo_at(&w.url)).await).await;
    t.row("Status", RECORDS, async |w| {
        w.get(&w.url, &finished_job(w).await?).await?.has("/status", "succeeded")
    }).await;
    t.row("Result", RECORDS, async |w| {
        w.get(&w.url, &format!("{}/result", finished_job(w).await?)).await?.has("/output", &w.input)
    }).await;
    t.row("File download", FILE, async |w| {
        let job = w.buy(&format!("{}/services/file/jobs", w.url), "{}".into()).await?;
        w.get(&job.text("/output/url")?, "").await?.check(|it| *it == w.file)
    }).await;

    t.interface = "HTTP, gateway";
    t.row("402", RECORDS, async |w| price(w, &echo_at(&w.gateway)).await).await;
    t.row("Paid call †", RECORDS, async |w| paid_call(w, &echo_at(&w.gateway)).await).await;
}

async fn price(w: &World<'_>, url: &str) -> Result<Checked> {
    let challenge = w.ask_price(url, w.input_text.clone()).await?;
    challenge.check(|it| it.accepts.first().is_some_and(|it| it.amount == "100000"))
}

/// The path of a job that was just bought.
async fn finished_job(w: &World<'_>) -> Result<String> {
    let job = w.buy(&echo_at(&w.url), w.input_text.clone()).await?;
    Ok(format!("/jobs/{}", job.text("/jobId")?))
}
