use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use stellar_agent_chain::{Authorization, LedgerClock, SignedPayment, Transfer, make_payment};
use stellar_agent_mcp_bridge::{
    Bridge, Catalog, Location,
    http::{Access, router},
};
use stellar_agent_payment_client::{Connection, Wallet};
use stellar_agent_protocol::{
    Digest, Mode, binding_hash,
    x402::{PaymentPayload, PaymentRequired},
};
use stellar_agent_transport::Server;

use super::{entry, offer_at, offers, text};
use crate::world::{Endpoint, Node, Reply, World, send, usd};

async fn ask(origin: &str, method: &str, mut params: Value) -> Value {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!("2026-07-28");
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
    let mut request = http::Request::post(format!("{origin}/mcp"))
        .header("content-type", "application/json")
        .header("accept", "application/json, text/event-stream")
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", method);
    if let Some(name) = params["name"].as_str() {
        request = request.header("mcp-name", name);
    }
    let message = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    let answer = send(request, message.to_string()).await;
    let mut lines = str::from_utf8(&answer.bytes).unwrap().lines().rev();
    let last = lines.find_map(|line| line.trim_start_matches("data:").parse::<Value>().ok());
    last.unwrap()["result"].take()
}

/// Each tool's name, and its price if it has one.
async fn tools(node: &Node) -> Vec<String> {
    let listed = ask(&node.url, "tools/list", json!({})).await;
    let line = |tool: &Value| match text(tool, "description").strip_prefix("Costs ") {
        Some(rest) => format!("{} {}", text(tool, "name"), rest.split(' ').next().unwrap()),
        None => text(tool, "name").to_owned(),
    };
    listed["tools"].as_array().unwrap().iter().map(line).collect()
}

async fn with_payment(world: &World, node: &Node, mut call: Value) -> Value {
    let mut asked = ask(&node.url, "tools/call", call.clone()).await;
    let challenge: PaymentRequired =
        serde_json::from_value(asked["structuredContent"].take()).unwrap();
    let (terms, rpc) = (challenge.accepts[0].exact().unwrap(), &node.network.rpc);
    let from = world.payer.account().into();
    let transfer = Transfer { asset: terms.asset, from, to: terms.pay_to, amount: terms.amount };
    let now = LedgerClock::start(rpc.clone()).await.unwrap().latest();
    let authorization = Authorization::new(transfer, &now, terms.max_timeout_seconds);
    let signed = make_payment(rpc, &world.payer, &authorization).await.unwrap().to_base64();
    let payment = PaymentPayload::new(challenge.accepts[0].clone(), signed).echoing(&challenge);
    call["_meta"] = json!({ "x402/payment": payment });
    call
}

#[tokio::test]
async fn offers_follow_the_servers_own_tools_and_a_name_stands_for_one_of_them() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let own = entry(json!({ "tool_name": "zoom", "price_usd": "0.09" }));
    let node = world.start_with(|options| options.config.catalog = vec![own]).await;
    let first = world.enrol(&node, endpoint.offering("first", "Echo.v2", "0.01")).await;
    for (id, tool) in [("second", "Echo.v2"), ("third", "zoom"), ("fourth", "collect_job")] {
        world.enrol(&node, endpoint.offering(id, tool, "0.02")).await;
    }
    assert_eq!(tools(&node).await, ["collect_job", "zoom 0.09", "Echo.v2 0.01"]);

    node.set_status("first", "suspended").await.ok();
    assert_eq!(tools(&node).await[2..], ["Echo.v2 0.02"]);
    node.set_status("first", "active").await.ok();
    node.update(&first, offer_at("Echo.v2", "0.03")).await.ok();
    node.set_status("second", "suspended").await.ok();
    assert_eq!(tools(&node).await[2..], ["Echo.v2 0.03"]);
    node.update(&first, json!({ "offers": [] })).await.ok();
    assert_eq!(tools(&node).await.len(), 2);
}

#[tokio::test]
async fn an_mcp_client_pays_once_for_a_tool_and_gets_the_providers_output() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    // The server cannot reach its own public address: nothing listens there.
    let public = tokio::net::TcpSocket::new_v4().unwrap();
    public.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let public_url = format!("http://{}", public.local_addr().unwrap());
    let node = world.start_with(|options| options.public_url = public_url).await;
    world.enrol(&node, endpoint.offering("acme", "weather.now", "0.01")).await;
    endpoint.always(Reply::Output(json!({ "celsius": 4 })));

    let call = json!({ "name": "weather.now", "arguments": { "city": "Oslo" } });
    let call = with_payment(&world, &node, call).await;
    for _ in 0..2 {
        let result = ask(&node.url, "tools/call", call.clone()).await;
        assert_eq!(result["structuredContent"], json!({ "celsius": 4 }), "{result}");
        let receipt = &result["_meta"]["stellar-agent-services/delivery-receipt"];
        assert!(receipt.to_string().contains(r#""acme""#), "{result}");
    }
    assert_eq!(endpoint.seen().len(), 1);
    assert_eq!(world.devnet.usdc_balance(world.pay_to), usd("0.01"));
}

#[tokio::test]
async fn the_paying_bridge_buys_an_offer_from_its_manifest() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start().await;
    world.enrol(&node, endpoint.offering("acme", "echo", "0.01")).await;

    let wallet = Wallet::open(world.folder.path().join("wallet")).await.unwrap();
    let mut policy = wallet.policy().await.unwrap();
    policy.auto_approve = usd("0.01");
    wallet.set_policy(policy, None).await.unwrap();
    let connection = Connection { rpc: Some(world.devnet.rpc_url()), dev: true };
    let client = wallet.client(connection).await.unwrap().with_signer(world.payer.clone());
    let catalog = Catalog::open(client.http().clone(), Mode::Development, Location::Memory);
    let catalog = catalog.await.unwrap();
    catalog.add([text(&offers(&node).await[0], "manifest_url")]).await.unwrap();
    catalog.refresh().await;
    let server = Server::bind(([127, 0, 0, 1], 0).into(), None).await.unwrap();
    let (origin, bridge) = (server.url(), Bridge::new(wallet, client, catalog));
    tokio::spawn(server.serve(router(bridge, Access::anyone()), std::future::pending()));

    let result =
        ask(&origin, "tools/call", json!({ "name": "echo", "arguments": { "n": 1 } })).await;
    assert_eq!(result["structuredContent"], json!({ "n": 1 }), "{result}");
    assert_eq!(world.devnet.usdc_balance(world.pay_to), usd("0.01"));
}

/// The ticket that `call` would have got, had its job outlasted it.
fn ticket_of(call: &Value, manifest_url: &str) -> String {
    let (service, payment) = (text(call, "name"), &call["_meta"]["x402/payment"]);
    let signed = SignedPayment::decode(text(&payment["payload"], "transaction")).unwrap();
    let (paid, binding) = (signed.authorization(), binding_hash(service, &call["arguments"]));
    let secret = &payment["extensions"]["job-secret"]["info"]["secret"];
    let seed = json!(["ticket", binding.unwrap(), paid.payer(), paid.nonce, secret]);
    format!("{service}.{}.{}", URL_SAFE_NO_PAD.encode(manifest_url), Digest::of(seed.to_string()))
}

#[tokio::test]
async fn a_paid_call_outlives_its_offer_and_a_restart() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start().await;
    world.enrol(&node, endpoint.offering("acme", "echo", "0.01")).await;
    let call = json!({ "name": "echo", "arguments": { "n": 1 } });
    let unsent = with_payment(&world, &node, call.clone()).await;
    let call = with_payment(&world, &node, call).await;
    let ticket = ticket_of(&call, text(&offers(&node).await[0], "manifest_url"));
    world.enrol(&node, endpoint.offering("heir", "echo", "0.01")).await;
    ask(&node.url, "tools/call", call.clone()).await;
    node.set_status("acme", "suspended").await.ok();
    node.stop().await;

    let node = world.start().await;
    let collect = json!({ "name": "collect_job", "arguments": { "ticket": ticket } });
    for again in [collect, call] {
        let result = ask(&node.url, "tools/call", again).await;
        assert_eq!(result["structuredContent"], json!({ "n": 1 }), "{result}");
    }
    // A payment for the withdrawn offer buys nothing from the one that has its name now.
    let refused = ask(&node.url, "tools/call", unsent).await;
    assert_eq!(refused["isError"], true, "{refused}");
    assert_eq!((endpoint.seen().len(), world.devnet.usdc_balance(world.pay_to)), (1, usd("0.01")));
}
