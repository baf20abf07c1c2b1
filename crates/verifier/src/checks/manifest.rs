//! C1: the manifest, and how it is served (§2).

use serde::Deserialize;
use serde_json::Value;
use stellar_agent_protocol::{Digest, Findings, Manifest, Mode, Network, json, manifest};
use stellar_agent_transport::off_runtime;

use crate::client::{Call, Client, Endpoint, Exchange};
use crate::notes::{Notes, Stop};
use crate::text::plain;
use crate::{Finding, Rule, Severity};

const MAX_CACHE_SECONDS: u64 = 300;
/// A manifest that breaks one of these fails its JSON Schema or points at another origin.
const UNSAFE_TO_PROBE: [Rule; 8] =
    [Rule::M3, Rule::M5, Rule::M6, Rule::M8, Rule::M9, Rule::P1, Rule::S4, Rule::S5];

/// As much as could be learned from the manifest URL.
#[derive(Default)]
pub(crate) struct Reading {
    /// Only if the provider may be probed.
    pub(crate) manifest: Option<Manifest>,
    pub(crate) sha256: Option<Digest>,
    pub(crate) network: Option<Network>,
    pub(crate) agent_id: Option<u32>,
    pub(crate) unreachable: bool,
}

pub(crate) async fn run(
    client: &Client,
    url: &str,
    mode: Mode,
    notes: &Notes,
    reading: &mut Reading,
) -> Result<(), Stop> {
    if let Err(broken) = mode.check_manifest_url(url) {
        findings(&broken, &Value::Null).into_iter().for_each(|finding| notes.add(finding));
        return Ok(());
    }
    let exchange = fetch(client, url, notes, &mut reading.unreachable).await?;
    if !exchange.has_media_type("application/json") {
        let message = "the manifest is not served as application/json";
        notes.add(Finding::fail(Rule::M1, message).during(&exchange));
    }
    if !is_cached_briefly(&exchange.header_list("cache-control")) {
        let message = format!("Cache-Control has no max-age of {MAX_CACHE_SECONDS} or less");
        notes.add(Finding::warn(Rule::M4, message).during(&exchange));
    }
    notes.evidence("bytes", exchange.body.len());

    let url = url.to_owned();
    let (found, read) = off_runtime(move || read(&exchange.body, &url, mode)).await;
    found.into_iter().for_each(|finding| notes.add(finding));
    *reading = read;
    if let Some(sha256) = reading.sha256 {
        notes.evidence("sha256", sha256);
    }
    if let Some(manifest) = &reading.manifest {
        let names: Vec<_> = manifest.services.iter().map(|service| plain(&service.name)).collect();
        notes.evidence("network", reading.network);
        notes.evidence("services", names);
    }
    Ok(())
}

async fn fetch(
    client: &Client,
    url: &str,
    notes: &Notes,
    unreachable: &mut bool,
) -> Result<Exchange, Stop> {
    let call = Call::new(Endpoint::Manifest, url).max_answer_bytes(manifest::MAX_BYTES);
    let exchange = client.send(&call).await.map_err(|silence| {
        if silence.http().is_some_and(|error| error.is_too_large()) {
            return silence.finding(Rule::M3, "answered with more than 256 KiB").into();
        }
        let stop = silence.breaks(Rule::M1);
        *unreachable = matches!(stop, Stop::Broken(_));
        stop
    })?;
    let status = exchange.status;
    notes.evidence("status", status);
    *unreachable = matches!(status, 404 | 408 | 425 | 429 | 500..);
    let finding = match status {
        200 => return Ok(exchange),
        300..400 => Finding::fail(Rule::M3, format!("the manifest URL redirects, with {status}")),
        _ => Finding::fail(Rule::M1, format!("the manifest URL answered {status}, not 200")),
    };
    Err(finding.during(&exchange).into())
}

fn is_cached_briefly(directives: &[String]) -> bool {
    let max_age = directives.iter().find_map(|directive| directive.strip_prefix("max-age="));
    let seconds = max_age.and_then(|seconds| seconds.trim_matches('"').parse::<u64>().ok());
    seconds.is_some_and(|seconds| seconds <= MAX_CACHE_SECONDS)
        || directives.iter().any(|directive| directive == "no-store" || directive == "no-cache")
}

fn read(body: &[u8], url: &str, mode: Mode) -> (Vec<Finding>, Reading) {
    let document = match manifest::parse(body) {
        Ok(document) => document,
        Err(broken) => return (findings(&broken, &Value::Null), Reading::default()),
    };
    let mut found = findings(&manifest::check(&document, url, mode), &document);
    let failures = || found.iter().filter(|finding| finding.severity == Severity::Fail);
    let may_probe = !failures().any(|finding| UNSAFE_TO_PROBE.contains(&finding.rule));
    let manifest = match Manifest::deserialize(&document) {
        Err(error) if failures().next().is_none() => {
            let finding = Finding::fail(Rule::M9, "a field is out of range");
            found.push(finding.seeing(error.to_string()));
            None
        }
        manifest => manifest.ok().filter(|_| may_probe),
    };
    let agent_id = document["provider"]["agentId"].as_u64().and_then(|id| id.try_into().ok());
    let reading = Reading {
        sha256: json::canonical_hash(&document).ok(),
        network: Network::deserialize(&document["payment"]["accepts"][0]["network"]).ok(),
        agent_id: manifest.as_ref().map_or(agent_id, |manifest| manifest.provider.agent_id),
        manifest,
        unreachable: false,
    };
    (found, reading)
}

fn findings(found: &Findings, document: &Value) -> Vec<Finding> {
    found.iter().map(|finding| Finding::in_document(finding, document)).collect()
}
