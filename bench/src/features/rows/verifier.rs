//! `verifier`.

use stellar_agent_protocol::manifest::DEFAULT_PATH;

use crate::features::{Table, candidate::Candidate, inputs::*};

#[rustfmt::skip]
pub async fn commands(t: &mut Table<'_>) {
    t.interface = "`verifier`";
    for (feature, command, level) in [("`check`", "check", 1), ("`verify --pay` †", "verify --pay", 3)] {
        t.row(feature, SERVICES, async |w| {
            let line = format!("verifier {command} {}{DEFAULT_PATH} --dev --json", w.url);
            w.cli(&line).await?.has("/level", level)
        }).await;
    }
    t.row("`badge`", FINDINGS, async |w| {
        w.cli("verifier badge receipt.json").await?.mentions(".svg", 3)
    }).await;
    t.row("`publish` †", SERVICES, async |w| {
        let candidate = Candidate::open(w).await?;
        let request = candidate.request().await?.result;
        let (published, score) = (candidate.publish(request).await?, candidate.score(request).await?);
        published.map(|_| score).check(|score| *score == Some(100))
    }).await;
    t.row("`watch`, from its start to an answer †", SERVICES, async |w| {
        let candidate = Candidate::open(w).await?;
        let request = candidate.request().await?.result;
        let (watched, score) = (candidate.watch(request).await?, candidate.score(request).await?);
        watched.map(|_| score).check(|score| *score == Some(100))
    }).await;
    t.row("`audit`", SERVICES, async |w| {
        let candidate = Candidate::open(w).await?;
        let request = candidate.request().await?.result;
        let _watcher = candidate.watch(request).await?;
        let audit = format!("verifier audit {request} --validator VALIDATOR --allow-private --json");
        candidate.cli(&audit).await?.has("/audit/liveManifest/status", "same")
    }).await;
}
