//! What keeps a provider from starting, and where its router can be put.

use std::time::Duration;

use axum::{Router, http::Request, routing::get};
use serde_json::json;
use stellar_agent_chain::Keypair;
use stellar_agent_devnet::Devnet;
use stellar_agent_provider_kit::{Capacity, Listing, Network, Provider, Service, Settings};
use stellar_agent_transport::{Causes, HttpClient, Limits, Server};

use crate::world::{Call, Seller, World, echo, send};

const BASE_URL: &str = "https://example.com";

async fn assert_refused(settings: Settings, listing: Listing, expected: &str) {
    let message = Causes(&Provider::start(settings, listing).await.unwrap_err()).to_string();
    assert!(message.contains(expected), "{expected:?} is not in {message:?}");
}

#[tokio::test]
async fn a_manifest_that_would_break_a_rule_does_not_start() {
    let world = World::new().await;
    let selling = |service| world.listing(BASE_URL, [service]);
    let named = |name, price| {
        Service::new(name, "Nothing.", price, async |_: serde_json::Map<_, _>, _| {
            Ok(serde_json::Map::new())
        })
    };
    let one_slot = Capacity { concurrency: 1, ..Capacity::default() };
    let shared = [echo().pool("gpu", one_slot), named("b", "1").pool("gpu", Capacity::default())];
    for (listing, expected) in [
        (world.listing("http://example.com", [echo()]), "M5"),
        (world.listing(BASE_URL, []), "/services"),
        (world.listing(BASE_URL, [echo(), echo()]), "M7"),
        (world.listing(BASE_URL, shared), "the same capacity"),
        (selling(named("Echo", "1")), "/services/0/name"),
        (selling(named("echo", "0.00000001")), r#"the price "0.00000001""#),
        (selling(named("echo", "0")), "/services/0/price"),
        (selling(echo().input_schema(json!({ "type": "array" }))), "S4"),
        (selling(echo().example(json!({}), json!({ "text": "" }))), "S9"),
        (selling(echo()).retention(Duration::from_secs(60)), "retentionSeconds"),
        (selling(echo()).manifest_path("/healthz"), "the manifest path"),
        (selling(echo().on_success(Duration::from_secs(55))), "cannot settle before"),
    ] {
        assert_refused(world.settings(), listing, expected).await;
    }
    assert!(!world.folder.path().join("jobs.sqlite").exists());
}

#[tokio::test]
async fn a_price_is_published_in_units_of_seven_decimals() {
    let world = World::new().await;
    let service =
        Service::new("a", "Nothing.", "0.001", async |it: serde_json::Map<_, _>, _| Ok(it));
    let seller = world.sell(service).await;
    let manifest = send(Request::get(seller.provider.manifest_url()), "").await;
    assert_eq!(manifest.body["services"][0]["price"]["amount"], "10000");
    assert_eq!(manifest.header("cache-control"), "public, max-age=60");
}

#[tokio::test]
async fn start_up_names_the_dependency_that_is_not_usable_and_the_fix() {
    let world = World::new().await;
    let listing = || world.listing(BASE_URL, [echo()]);
    let nowhere = Server::bind(([127, 0, 0, 1], 0).into(), None).await.unwrap().url();
    let pubnet = Devnet::builder().network(Network::Pubnet).channels(1).start().await.unwrap();
    let settings = world.settings();
    let on_pubnet =
        Settings::new(Network::Pubnet).rpc_url(pubnet.rpc_url()).database(world.store.clone());
    for (settings, expected) in [
        (settings.clone().rpc_url(&nowhere), "STELLAR_RPC_URL"),
        (settings.clone().rpc_url(pubnet.rpc_url()), "Public Global Stellar Network"),
        (settings.clone().facilitator_url(&nowhere), "FACILITATOR_URL"),
        (settings.clone().facilitator_url(pubnet.facilitator_url()), "on stellar:testnet"),
        (on_pubnet.clone(), "no default facilitator"),
        (Settings::new(Network::Pubnet).database(world.store.clone()), "no default RPC"),
    ] {
        assert_refused(settings, listing(), expected).await;
    }

    let account = Keypair::random().account();
    let to_account = || Listing::new("Test", BASE_URL, account).service(echo());
    assert_refused(settings.clone(), to_account(), "does not exist").await;
    world.devnet.create_account(account).await.unwrap();
    let fix = format!("{account} cannot receive USDC: add a trustline to USDC:GBBD47IF");
    assert_refused(settings, to_account(), &fix).await;

    let on_pubnet = on_pubnet.facilitator_url(pubnet.facilitator_url());
    assert_refused(on_pubnet, listing(), "belongs to stellar:testnet").await;
}

#[tokio::test]
async fn on_pubnet_the_documents_name_mainnet() {
    let world = World::on(Devnet::builder().network(Network::Pubnet).channels(1)).await;
    let settings = Settings::new(Network::Pubnet)
        .rpc_url(world.devnet.rpc_url())
        .facilitator_url(world.devnet.facilitator_url())
        .database(world.store.clone());
    let seller = world.sell_with(settings, echo()).await;
    let request = Request::get(format!("{}/llms.txt", seller.url)).body(Default::default());
    let limits = Limits { deadline: Duration::from_secs(60), max_body: 1 << 20 };
    let answer = HttpClient::trusted().send(request.unwrap(), limits).await.unwrap();
    assert!(String::from_utf8_lossy(answer.body()).contains("in USDC on Stellar mainnet,"));
}

#[tokio::test]
async fn the_router_nests_in_an_app_or_merges_with_it() {
    let own_routes =
        || Router::new().route("/", get(async || "home")).route("/healthz", get(async || "fine"));
    for nests in [true, false] {
        let world = World::new().await;
        let listing = |url: &str| world.listing(&format!("{url}/agent/"), [echo()]);
        let app = |provider: &Provider| match nests {
            true => own_routes().nest("/agent", provider.router()),
            false => own_routes().merge(provider.router()),
        };
        let seller = Seller::start(world.settings(), listing, app).await;

        assert_eq!(send(Request::get(&seller.url), "").await.bytes, "home");
        let manifest = send(Request::get(seller.provider.manifest_url()), "").await;
        let base_url = manifest.body["baseUrl"].as_str().unwrap();
        assert_eq!(base_url, format!("{}/agent", seller.url));
        let call = Call::new();
        call.paid(base_url, &world.payment().await).await.assert_job("succeeded", true);
        call.result(base_url).await.assert_job("succeeded", true);
    }
}

#[tokio::test]
async fn urls_are_the_public_ones_behind_a_proxy_that_ends_tls_and_strips_a_prefix() {
    let world = World::new().await;
    let listing = |_: &str| {
        world.listing("https://example.com/agent", [echo()]).manifest_path("/agent/m.json")
    };
    let seller = Seller::start(world.settings(), listing, Provider::site).await;

    let call = Call::new();
    let asked =
        send(call.request(&seller).header("x-forwarded-host", "evil.test"), call.input).await;
    let url = &asked.x402("payment-required")["resource"]["url"];
    assert_eq!(url, "https://example.com/agent/services/echo/jobs");
    assert_eq!(seller.provider.manifest_url(), "https://example.com/agent/m.json");
    for path in ["/m.json", "/agent/m.json"] {
        assert_eq!(send(Request::get(format!("{}{path}", seller.url)), "").await.status, 200);
    }
}

#[tokio::test]
async fn the_manifest_can_take_the_front_pages_place() {
    let world = World::new().await;
    for (base, path) in [("", "/"), ("/agent", "/agent"), ("/agent", "/agent/")] {
        let listing =
            |url: &str| world.listing(&format!("{url}{base}"), [echo()]).manifest_path(path);
        let seller = Seller::start(world.settings(), listing, Provider::site).await;
        let manifest = send(Request::get(seller.provider.manifest_url()), "").await;
        assert_eq!(manifest.body["services"][0]["name"], "echo", "{path}");
    }
}
