//! Providers and payouts in words.

use serde_json::Value;
use stellar_agent_payment_client::terminal::{fields, one_line, table};

use super::answer::{items, text, usdc};

pub(super) fn provider(provider: &Value) -> String {
    let field = |key| text(&provider[key]);
    let offers = items(&provider["offers"]).iter().map(|offer| {
        let name = text(offer.get("tool_name").unwrap_or(&offer["task_ref"]));
        (
            "Offer",
            format!(
                "{name} at {} USDC: {}",
                text(&offer["price_usd"]),
                one_line(&text(&offer["title"]), usize::MAX)
            ),
        )
    });
    let record = [
        ("Provider", field("provider_id")),
        ("Label", one_line(&field("label"), usize::MAX)),
        ("Status", field("status")),
        ("Terms", field("terms_version")),
        ("Endpoint", field("endpoint_url")),
        ("Tools", field("tool_names")),
        ("Task refs", field("task_refs")),
        ("Integrations", field("integration_ids")),
        ("Share", share(provider)),
        ("Paid to", field("payout_address")),
        ("Self-test", self_test(&provider["last_self_test"])),
        ("ENS name", name_binding(&provider["name_binding"]).unwrap_or(field("ens_name"))),
        ("Health", text(&provider["health"]["state"])),
        ("Reputation", reputation(provider)),
    ];
    fields(record.into_iter().chain(offers))
}

pub(super) fn providers(providers: &[Value]) -> String {
    let row = |it: &Value| {
        let health = text(&it["health"]["state"]);
        let offers = items(&it["offers"]).len().to_string();
        [text(&it["provider_id"]), text(&it["status"]), health, reputation(it), share(it), offers]
    };
    let header = ["PROVIDER", "STATUS", "HEALTH", "REPUTATION", "SHARE", "OFFERS"];
    table(header, providers.iter().map(row))
}

pub(super) fn self_test(test: &Value) -> String {
    match test["ok"].as_bool() {
        None => "not run".into(),
        Some(true) => format!("passed in {} ms", test["duration_ms"]),
        Some(false) => format!("failed: {}", text(&test["error"])),
    }
}

pub(super) fn name_binding(binding: &Value) -> Option<String> {
    let [name, verdict, reason] = ["name", "verdict", "reason"].map(|key| text(&binding[key]));
    binding.is_object().then(|| format!("{name}: {verdict} ({reason})"))
}

pub(super) fn payouts(payouts: &[Value]) -> String {
    let row = |it: &Value| {
        let detail = it.get("failure").filter(|why| !why.is_null()).unwrap_or(&it["tx_hash"]);
        let [id, provider, status] =
            ["payout_id", "provider_id", "status"].map(|key| text(&it[key]));
        [id, provider, usdc(&it["amount_atomic"]), status, text(detail)]
    };
    table(["PAYOUT", "PROVIDER", "USDC", "STATUS", "TRANSACTION"], payouts.iter().map(row))
}

fn share(provider: &Value) -> String {
    let percent = |bps: f64| format!("{}%", bps / 100.0);
    provider["revenue_share_bps"].as_f64().map_or("-".into(), percent)
}

fn reputation(provider: &Value) -> String {
    let reputation = &provider["reputation"];
    reputation["routing_score"].as_f64().map_or("-".into(), |score| {
        format!(
            "{score:.2} ({} delivered, {} failed)",
            reputation["success"], reputation["failure"]
        )
    })
}
