//! The name check's limits, and an Ethereum RPC that fails or answers from a script.

use std::{future::pending, sync::Arc};

use axum::{Json, Router, response::IntoResponse, routing::post};
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::{Value, json};
use stellar_agent_transport::Server;
use tokio_util::task::AbortOnDropHandle;

use super::{assert_verdict, binding, claim, enrol, origin};
use crate::world::{Endpoint, Node, OPERATOR_TOKEN, World};

const NOW: u64 = 1_800_000_000;
const NAME_WRAPPER: &str = "d4416b13d2b3a9abae7acd5d6c2bbdbe25686401";
const OWNER: &str = "0x02571be3";
const RESOLVER: &str = "0x0178b8bf";
const NAME_EXPIRES: &str = "0xd6e4fa86";
const GET_DATA: &str = "0x0178fe3f";
const SUPPORTS_INTERFACE: &str = "0x01ffc9a7";
const RESOLVE: &str = "0x9061b923";
const OFFCHAIN_LOOKUP: &str = "0x556f1830";

/// Answers to requests whose text holds a pattern. The last that fits wins; `Null` is HTTP 429.
#[derive(Clone, Default)]
struct Script(Arc<Mutex<Vec<(String, Value)>>>);

impl Script {
    fn on(&self, pattern: &str, answer: Value) {
        self.0.lock().push((pattern.to_owned(), answer));
    }

    fn returns(&self, selector: &str, words: &[u64]) {
        let words: String = words.iter().map(|word| format!("{word:064x}")).collect();
        self.on(selector, json!({ "result": format!("0x{words}") }));
    }

    async fn serve(&self, world: &World) -> (Node, AbortOnDropHandle<()>) {
        self.on("eth_chainId", json!({ "result": "0x1" }));
        self.on(
            "eth_getBlock",
            json!({ "result": { "number": "0x1", "timestamp": format!("{NOW:#x}") } }),
        );
        self.on(OWNER, json!({ "result": format!("0x{NAME_WRAPPER:0>64}") }));
        self.returns(NAME_EXPIRES, &[NOW + 1000]);
        self.returns(RESOLVER, &[1]);
        self.returns(SUPPORTS_INTERFACE, &[1]);

        let script = self.clone();
        let answer = async move |request: String| match script
            .0
            .lock()
            .iter()
            .rfind(|(pattern, _)| request.contains(pattern))
        {
            Some((_, answer)) if !answer.is_null() => Json(answer).into_response(),
            _ => StatusCode::TOO_MANY_REQUESTS.into_response(),
        };
        let server = Server::bind(([127, 0, 0, 1], 0).into(), None).await.unwrap();
        let url = format!("{}/secret-api-key", server.url());
        let app = Router::new().route("/secret-api-key", post(answer));
        let server = AbortOnDropHandle::new(tokio::spawn(server.serve(app, pending())));
        (world.start_with(|options| options.config.ens.rpc_url = Some(url)).await, server)
    }
}

/// `hex` as a function returns a `bytes`.
fn returned(hex: &str) -> String {
    format!("{:064x}{:064x}{hex:0<2$}", 32, hex.len() / 2, hex.len().next_multiple_of(64))
}

#[tokio::test]
async fn a_failed_read_is_inconclusive_and_leaves_the_provider_active() {
    let (world, endpoint, rpc) = (World::new().await, Endpoint::start().await, Script::default());
    let (node, _server) = rpc.serve(&world).await;
    let member = enrol(&world, &node, &endpoint, None).await;

    for (pattern, answer, cause) in [
        (RESOLVE, json!({ "error": { "code": 3, "data": OFFCHAIN_LOOKUP } }), "CCIP-Read"),
        (RESOLVE, json!({ "error": { "code": -32005, "message": "secret-api-key" } }), "-32005"),
        (RESOLVE, json!({ "result": "0x" }), "malformed"),
        (NAME_EXPIRES, json!({ "result": null }), "malformed"),
        (OWNER, Value::Null, "HTTP 429"),
        ("eth_chainId", json!({ "result": "0xaa36a7" }), "chain 11155111"),
    ] {
        rpc.on(pattern, answer);
        let found = claim(&node, &member, "acme.eth").await;
        assert_verdict(&found, "inconclusive", "resolution-failed");
        let detail = found["detail"].as_str().unwrap();
        assert!(detail.contains(cause) && !detail.contains("secret"), "{detail}");
    }
    assert!(node.network.directory.get("acme").unwrap().is_active());
}

#[tokio::test]
async fn a_wildcard_resolver_is_read_and_a_freed_subname_ends_without_grace() {
    let (world, endpoint, rpc) = (World::new().await, Endpoint::start().await, Script::default());
    let (node, _server) = rpc.serve(&world).await;
    let member = enrol(&world, &node, &endpoint, None).await;
    let wrapped =
        |text: &str| json!({ "result": format!("0x{}", returned(&returned(&hex::encode(text)))) });
    rpc.on(RESOLVE, wrapped(""));
    rpc.on(&hex::encode("org.x402.origins"), wrapped(origin(&endpoint)));
    rpc.on(
        &hex::encode("org.x402.payto"),
        wrapped(&format!("stellar:testnet:{}", member.payout_address)),
    );

    for (owner_fuses_expiry, reason, parent_can_control) in [
        ([1, 0, 0], "payee-bound", true),
        ([1, 1 << 16, NOW + 1], "payee-bound", false),
        ([0, 0, NOW - 1], "name-expired", false),
    ] {
        rpc.returns(GET_DATA, &owner_fuses_expiry);
        let found = claim(&node, &member, "api.acme.eth").await;
        let seen =
            json!([found["reason"], found["parent_can_control"], found["extended_resolver"]]);
        assert_eq!(seen, json!([reason, parent_can_control, true]), "{found}");
    }
}

#[tokio::test]
async fn the_owner_or_operator_gets_one_check_a_minute_across_replicas() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let (node, replica) = (world.start().await, world.start().await);
    let member = enrol(&world, &node, &endpoint, None).await;
    let ask =
        async |node: &Node, bearer| node.post("providers/acme/name-check", bearer, json!({})).await;
    ask(&node, None).await.refused(401, "owner_secret_required");
    ask(&node, Some(OPERATOR_TOKEN)).await.refused(409, "no_ens_name");

    assert_verdict(&claim(&node, &member, "xn--acme.eth").await, false, "name-not-normalized");
    let first = claim(&node, &member, "acme.eth").await;
    assert!(first["detail"].as_str().unwrap().contains("no Ethereum RPC"), "{first}");
    let second = ask(&node, Some(&member.secret)).await.ok()["name_binding"].take();
    assert_ne!(second["checked_at"], first["checked_at"]);

    let refusal = ask(&replica, Some(OPERATOR_TOKEN)).await;
    refusal.refused(429, "name_check_rate_limited");
    assert!(refusal.headers.contains_key("retry-after"));
    node.update(&member, json!({ "label": "Acme" })).await.ok();
    assert_eq!(binding(&node, &member).await, second);
    node.update(&member, json!({ "ens_name": null })).await.ok();
    assert_eq!(binding(&node, &member).await, Value::Null);
}
