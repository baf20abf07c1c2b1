//! What a developer is shown, and what a receipt leaves out.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use stellar_agent_protocol::AccountId;
use stellar_agent_verifier::{Badge, Check, CheckStatus, Options, Progress, ReceiptError, Rule};

use super::cases::secret_key;
use super::{assert_statuses, check};
use crate::world::{Endpoint, World};

const VALIDATOR: AccountId = AccountId([7; 32]);
const SLOGAN: &str = "visit shop.test \u{1b}[2J\u{202e}";

#[tokio::test]
async fn the_report_quotes_a_provider_safely_and_the_receipt_not_at_all() {
    let world = World::start().await;
    let site = world.provider().tls().start().await;
    site.edit_manifest(|manifest| {
        manifest["extensions"] = json!({ SLOGAN: true });
        manifest["services"][0]["outputSchema"]["required"] = json!([SLOGAN]);
        manifest["services"][1]["outputSchema"]["properties"][SLOGAN] =
            json!({ "$ref": "#/shop.test" });
    });
    site.edit_challenge(|asked| asked["resource"]["url"] = json!(SLOGAN));
    site.tamper(|seen, reply| match reply.status {
        400 => reply.body = format!("{SLOGAN} {} {}", seen.token().unwrap(), secret_key()).into(),
        // A token is as short and plain as a code.
        413 => reply.edit_json(|problem| problem["code"] = json!(seen.token())),
        _ => {}
    });
    let report = check(&site, world.tls_options()).await;
    assert_statuses(&report, "F-F--FP");

    let findings = &report.outcome(Check::Challenge).findings;
    let refusal = findings.iter().find(|finding| finding.rule == Rule::P8).unwrap();
    let (sent, seen) = (refusal.sent.as_ref().unwrap(), refusal.seen.as_ref().unwrap());
    assert!(sent.starts_with(&format!("POST {}/services/", site.url)), "{sent}");
    assert!(
        seen.ends_with(r"visit shop.test \u{1b}[2J\u{202e} [job token] [secret key]"),
        "{seen}"
    );

    let shown = report.to_json().to_string();
    let receipt = report.receipt(VALIDATOR).unwrap();
    let published = String::from_utf8_lossy(receipt.canonical());
    assert!(!published.contains("shop.test"), "{published}");
    assert!(!shown.contains("\\u001b[2J\u{202e}") && !shown.contains('\u{202e}'), "{shown}");
    let requests = site.requests();
    let key = secret_key();
    for secret in requests.iter().filter_map(|seen| seen.token()).chain([key.as_str()]) {
        assert!(!shown.contains(secret) && !published.contains(secret));
    }
}

#[tokio::test]
async fn a_manifest_that_is_wrong_in_countless_ways_still_gets_a_receipt() {
    let world = World::start().await;
    let site = world.provider().tls().start().await;
    site.edit_manifest(|manifest| {
        let keys = (0..500).map(|n| (format!("key{n}"), json!(true)));
        manifest["extensions"] = keys.collect();
        let mut service = manifest["services"][0].clone();
        service["inputSchema"] = json!({ "type": "array" });
        service["price"] = json!({});
        manifest["services"] = vec![service; 25].into();
    });
    let receipt = check(&site, world.tls_options()).await.receipt(VALIDATOR).unwrap();
    assert_eq!(receipt.results[0].failed_rules, ["M9", "S4", "M7"]);
    assert_eq!(receipt.results[0].findings.len(), 50);
    assert!(receipt.manifest.sha256.is_some());
    assert!(site.requests().iter().all(|seen| seen.endpoint == Endpoint::Manifest));
}

#[tokio::test]
async fn progress_follows_the_order_of_a_run_and_development_earns_no_receipt() {
    let world = World::start().await;
    let site = world.provider().start().await;
    let events = Arc::new(Mutex::new(Vec::new()));
    let heard = Arc::clone(&events);
    let progress = move |progress: &Progress| match progress {
        Progress::Started(check) => heard.lock().push(format!("<{check}")),
        Progress::Finished(outcome) => heard.lock().push(format!("{}>", outcome.check)),
        Progress::Step(..) | Progress::Notice(_) => {}
    };
    let report =
        check(&site, Options { progress: Some(Arc::new(progress)), ..world.options() }).await;

    assert_eq!(events.lock().join(" "), "<C1 C1> <C2 C2> <C3 C3> <C4 C4> <C5 C5> <C6 <C7 C7> C6>");
    assert!(matches!(report.receipt(VALIDATOR), Err(ReceiptError::Development)));
}

#[tokio::test]
async fn a_burst_alone_passes_in_the_report_and_earns_no_load_safe() {
    let world = World::start().await;
    let site = world.provider().tls().start().await;
    let report = check(&site, world.tls_options()).await;
    assert_statuses(&report, "P-P--PP");

    let receipt = report.receipt(VALIDATOR).unwrap();
    assert_eq!(receipt.results[6].status, CheckStatus::Skipped);
    assert_eq!(Badge::earned(&receipt, false), [Badge::Standard]);
}
