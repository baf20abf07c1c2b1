//! The config file, and the contract that states it.

use serde_json::{Value, json};
use stellar_agent_provider_network::Config;

use crate::world::World;

fn read(bytes: impl AsRef<[u8]>) -> Result<Value, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Config::read(file.path()).map(|config| json!(config)).map_err(|error| error.to_string())
}

#[test]
fn a_config_reads_the_same_however_it_was_saved() {
    let text = "{\n  \"name\": \"Café\"\n}\n";
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let clean = read(text).unwrap();
    assert_eq!(clean["name"], "Café");
    assert_eq!(read(&marked).unwrap(), clean);
    let utf16: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(utf16).unwrap(), clean);
    assert_eq!(read(clean.to_string()).unwrap(), clean);
}

#[test]
fn a_mistake_in_a_config_is_named_by_its_key() {
    let entry = json!({ "tool_name": "t", "price_usd": "1" });
    for (config, said) in [
        (json!({ "routing": { "decay": 1 } }), "routing.decay"),
        (json!({ "routing": { "recency_decay": 1.5 } }), "routing.recency_decay"),
        (json!({ "routing": { "failover_max_candidates": 0 } }), "failover_max_candidates"),
        (json!({ "routing": { "timeout_ms_max": 5 } }), "timeout_ms_default"),
        (json!({ "registration": { "max_revenue_share_bps": 10_001 } }), "max_revenue_share_bps"),
        (json!({ "credits": { "value_usd": "0" } }), "credits.value_usd"),
        (json!({ "credits": { "packs": [1] } }), "credits.packs[0]"),
        (json!({ "catalog": [{ "price_usd": "1" }] }), "catalog[0]: must name"),
        (json!({ "catalog": [entry, entry] }), "catalog[1]: repeats"),
        (
            json!({ "pinned_targets": [{ "id": "p", "endpoint_url": "x", "task_refs": ["a"] }] }),
            "URL",
        ),
    ] {
        let refusal = read(config.to_string()).unwrap_err();
        assert!(refusal.contains(said), "{refusal}");
    }
}

#[tokio::test]
async fn the_contract_states_the_terms_in_force() {
    let world = World::new().await;
    let figures = |contract: Value| {
        let pointers = [
            "/registration/auth/open_registration_enabled",
            "/execution_contract/response/timeout_ms_default",
            "/routing/health/unhealthy_threshold",
            "/routing/health/unhealthy_cooldown_ms",
            "/routing/reputation/recency_decay",
            "/routing/failover_max_candidates",
            "/economics/payout_sweep_min_minor",
        ];
        json!(pointers.map(|pointer| contract.pointer(pointer)))
    };
    let usual = world.start().await.get("contract", None).await.ok();
    assert_eq!(figures(usual), json!([true, 10_000, 3, 60_000, 0.95, 3, 100]));

    let terms = json!({
        "registration": { "open": false },
        "routing": {
            "timeout_ms_default": 1, "unhealthy_threshold": 2, "unhealthy_cooldown_ms": 3,
            "recency_decay": 0.4, "failover_max_candidates": 5,
        },
        "payouts": { "sweep_min_minor": 6 },
    });
    let node = world.start_with(|it| it.config = serde_json::from_value(terms).unwrap()).await;
    assert_eq!(figures(node.get("contract", None).await.ok()), json!([false, 1, 2, 3, 0.4, 5, 6]));
}
