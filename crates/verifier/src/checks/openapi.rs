//! D3, as part of C3: the prices in `/openapi.json` are the manifest's.

use serde_json::Value;
use stellar_agent_protocol::manifest::Service;
use stellar_agent_protocol::{Amount, Manifest};
use stellar_agent_transport::off_runtime;
use url::Url;

use crate::client::{Call, Endpoint};
use crate::context::Context;
use crate::notes::{Notes, Stop};
use crate::{Finding, Rule};

/// Room for a manifest of the largest size, laid out, beside the rest of a provider's API.
const MAX_BYTES: usize = 4 * 1024 * 1024;

/// The document is optional (D1), so only one that is served can fail.
pub(super) async fn run(cx: &Context, notes: &Notes) -> Result<(), Stop> {
    let Ok(url) = Url::parse(&cx.manifest_url).and_then(|url| url.join("/openapi.json")) else {
        return Ok(());
    };
    let call = Call::new(Endpoint::Document, url).max_answer_bytes(MAX_BYTES);
    let answer = match cx.client.send_patiently(&call).await {
        Ok(answer) if answer.status == 200 => answer,
        Err(silence) if silence.http().is_some_and(|error| error.is_local_fault()) => {
            return Err(silence.breaks(Rule::D3));
        }
        _ => {
            notes.evidence("openapi", "not-read");
            return Ok(());
        }
    };
    let manifest = cx.manifest.clone();
    let compare = move || {
        let sent = |finding| Finding { sent: Some(answer.sent()), ..finding };
        Some(mismatches(&answer.json()?, &manifest).into_iter().map(sent).collect::<Vec<_>>())
    };
    let found = off_runtime(compare).await;
    notes.evidence("openapi", if found.is_some() { "compared" } else { "not-read" });
    found.into_iter().flatten().for_each(|finding| notes.add(finding));
    Ok(())
}

fn mismatches(document: &Value, manifest: &Manifest) -> Vec<Finding> {
    let mismatch = |service: &Service| {
        let (name, price) = (&service.name, service.price.amount);
        let job_path = format!("/services/{name}/jobs");
        let paths = document["paths"].as_object()?.iter();
        let stated = paths
            .filter(|(path, item)| {
                path.ends_with(&job_path) || item["post"]["operationId"] == *name
            })
            .filter_map(|(_, item)| item["post"].get("x-payment-info"))
            .find(|stated| !agrees(stated, price))?;
        let message = format!(
            "{name}: x-payment-info in /openapi.json is not a fixed {} USD over x402",
            price.usdc()
        );
        Some(Finding::fail(Rule::D3, message).seeing(stated.to_string()))
    };
    manifest.services.iter().filter_map(mismatch).collect()
}

fn agrees(stated: &Value, price: Amount) -> bool {
    let amount = stated["price"]["amount"].as_str().and_then(|usd| Amount::parse_usdc(usd).ok());
    let mut protocols = stated["protocols"].as_array().into_iter().flatten();
    stated["price"]["mode"] == "fixed"
        && stated["price"]["currency"] == "USD"
        && amount == Some(price)
        && protocols.any(|protocol| protocol["x402"].is_object())
}
