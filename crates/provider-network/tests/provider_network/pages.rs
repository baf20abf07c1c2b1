//! The catalog and earnings pages.

use serde_json::json;
use stellar_agent_devnet::Devnet;
use stellar_agent_protocol::Network;
use tokio::process::Command;

use crate::{
    commands::buy_from,
    world::{Answer, Endpoint, LEDGER, Member, Node, Reply, World, send, usd},
};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../interop/approval/network.js");
const MARKUP: &str = "<img src=x onerror=alert(1)> & \"more\"";

fn html(answer: Answer) -> String {
    let policy = answer.headers["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'; style-src 'self';"), "{policy}");
    assert_eq!(answer.headers["cache-control"], "no-store");
    String::from_utf8(answer.bytes.into()).unwrap()
}

/// Three active providers, of which the first has one sale and the second is down. One is pending.
async fn market(world: &World) -> (Node, Member) {
    let (good, bad) = (Endpoint::start().await, Endpoint::start().await);
    let node = world.start_with(|it| it.config.routing.unhealthy_threshold = 1).await;
    let mut body = good.offering("acme", "summarize", "2.5");
    body["label"] = "Acme Language".into();
    body["offers"][0]["title"] = "Summarize a document".into();
    body["offers"][0]["description"] = "Turns up to 50 pages of text into five sentences.".into();
    let acme = world.enrol(&node, body).await;

    let mut body = bad.offering("shaky", "geocode", "0.001");
    body["offers"][0]["title"] = MARKUP.into();
    body["offers"][0]["description"] = "w".repeat(300).into();
    let shaky = world.enrol(&node, body).await;

    let tools: Vec<_> = (0..30).map(|number| format!("tool{number}")).collect();
    let offer = |tool| json!({ "tool_name": tool, "title": tool, "price_usd": "0.01" });
    let mut body = good.offering("bulk", "", "");
    (body["offers"], body["tool_names"]) = (tools.iter().map(offer).collect(), json!(tools));
    world.enrol(&node, body).await;
    node.register(good.offering("unvetted", "hidden", "0.01")).await;

    bad.always(Reply::Status(500));
    buy_from(world, &node, &acme).await;
    buy_from(world, &node, &shaky).await;
    (node, acme)
}

#[tokio::test]
async fn the_catalog_is_searched_sorted_and_paged_and_strangers_text_stays_text() {
    let world = World::new().await;
    let (node, _) = market(&world).await;
    let page = async |query: &str| html(node.get(&format!("/catalog?{query}"), None).await);

    let first = page("").await;
    for part in ["1–25 of 32", "1 of 1 delivered", "Down", "with credits; 0.005 by x402", "onerror"]
    {
        assert!(first.contains(part), "no `{part}` in {first}");
    }
    assert!(!first.contains("<img"));
    assert!(page("page=18446744073709551615").await.contains("26–32 of 32"));
    assert!(page("page=-1&sort=%ff").await.contains("1–25 of 32"));
    assert!(page("q=LANGUAGE+five").await.contains("1–1 of 1"));
    assert!(page("q=hidden").await.contains("Nothing matches"));
    assert!(!page("q=%22%3E%3Cimg").await.contains("<img"));
    let cheapest = page("sort=price").await;
    assert!(cheapest.contains("geocode") && !cheapest.contains("summarize"));
}

#[tokio::test]
async fn on_pubnet_a_call_is_sold_and_no_page_calls_it_play_money() {
    let devnet = Devnet::builder().network(Network::Pubnet).ledger_interval(LEDGER);
    let (world, endpoint) = (World::on(devnet).await, Endpoint::start().await);
    let node = world.start_with(|it| it.config.network = Network::Pubnet).await;
    let acme = world.enrol(&node, endpoint.offering("acme", "summarize", "2.5")).await;
    buy_from(&world, &node, &acme).await;
    assert_eq!(world.devnet.usdc_balance(world.pay_to), usd("2.5"));
    assert!(html(node.get("/catalog", None).await).contains("<small>Stellar</small>"));
}

#[tokio::test]
async fn earnings_are_shown_to_their_owner_alone() {
    let world = World::new().await;
    let (node, acme) = market(&world).await;
    let sign_in = async |id: &str| {
        let form = format!("provider_id={id}&owner_secret={}", acme.secret);
        send(node.request("POST", "/earnings", None), form).await
    };
    let page = html(sign_in("acme").await);
    assert!(page.contains(": 2 USDC</title></rect>") && !page.contains(&acme.secret), "{page}");
    for stranger in ["shaky", "nobody", "%00%22%3E%3Cimg"] {
        let refused = sign_in(stranger).await;
        assert_eq!(refused.status, 403);
        let page = html(refused);
        assert!(!page.contains(&acme.secret) && !page.contains("<img") && !page.contains("<rect"));
    }
}

#[tokio::test]
#[ignore = "needs Chromium, and `npm ci` in interop/approval"]
async fn the_pages_work_in_chromium_wide_and_narrow() {
    let world = World::new().await;
    let (node, acme) = market(&world).await;
    node.operate("providers/acme/payouts", json!({ "amount_minor": 125 })).await.ok();
    let mut script = Command::new("node");
    script.args([SCRIPT, &node.url]).env("OWNER_SECRET", &acme.secret).env("MARKUP", MARKUP);
    let output = script.kill_on_drop(true).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
