//! Finding services through the index.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{StatusCode, Uri};
use axum::response::IntoResponse;
use parking_lot::Mutex;
use serde_json::{Value, json};
use stellar_agent_chain::Keypair;
use stellar_agent_chain::registry::Registration;
use stellar_agent_database::{Database, Migrations};
use stellar_agent_devnet::Devnet;
use stellar_agent_payment_client::{Connection, Effort, Index, PaymentClient, Wallet, catalog_url};
use stellar_agent_protocol::manifest::{PaymentOption, ProviderInfo, Service};
use stellar_agent_protocol::verification::{Level, REGISTRY_TAG};
use stellar_agent_protocol::{Address, Amount, Digest, Manifest, Network, STANDARD, json};
use tempfile::TempDir;
use tokio::sync::Notify;

use crate::world::NETWORK;

/// Serves files, and never answers for `/hang`.
#[derive(Default)]
struct Site {
    files: Mutex<HashMap<String, (u16, Vec<u8>)>>,
    asked: Mutex<Vec<String>>,
    is_hanging: Notify,
}

struct Market {
    devnet: Devnet,
    owner: Keypair,
    site: Arc<Site>,
    origin: String,
    home: TempDir,
    wallet: Wallet,
    client: PaymentClient,
    index: Index,
}

async fn devnet(funding: &Keypair) -> Devnet {
    let devnet = Devnet::builder().ledger_interval(Duration::from_millis(50)).channels(0);
    let devnet = devnet.start().await.unwrap();
    devnet.create_account(funding.account()).await.unwrap();
    devnet
}

async fn client(wallet: &Wallet, devnet: &Devnet, dev: bool) -> PaymentClient {
    wallet.client(Connection { rpc: Some(devnet.rpc_url()), dev }).await.unwrap()
}

impl Market {
    async fn start() -> Self {
        let (owner, site, home) =
            (Keypair::random(), Arc::<Site>::default(), TempDir::new().unwrap());
        let served = Arc::clone(&site);
        let router = Router::new().fallback(async move |uri: Uri| {
            served.asked.lock().push(uri.path().to_owned());
            if uri.path() == "/hang" {
                served.is_hanging.notify_one();
                std::future::pending::<()>().await;
            }
            let (status, body) =
                served.files.lock().get(uri.path()).cloned().unwrap_or((404, vec![]));
            let status = StatusCode::from_u16(status).unwrap();
            (status, [("content-type", "application/json")], body).into_response()
        });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, router).into_future());
        let (devnet, wallet) = (devnet(&owner).await, Wallet::open(home.path()).await.unwrap());
        let (client, index) =
            (client(&wallet, &devnet, true).await, Index::open(&wallet).await.unwrap());
        Self { devnet, owner, site, origin, home, wallet, client, index }
    }

    fn put(&self, path: &str, status: u16, body: impl Into<Vec<u8>>) -> String {
        self.site.files.lock().insert(path.to_owned(), (status, body.into()));
        format!("{}{path}", self.origin)
    }

    fn manifest(&self, name: &str, description: &str, units: u64) -> Manifest {
        let (price, schema) = (Amount::from_units(units), json!({"type": "object"}));
        let service = Service::new(name, description, price, schema.clone(), schema);
        let option = PaymentOption::new(NETWORK, self.owner.account().into(), 60);
        Manifest::new(ProviderInfo::new("Acme"), &self.origin, option, vec![service])
    }

    /// Serves a manifest at the path of its service's name.
    fn serve(&self, manifest: &Manifest) -> String {
        self.put(&format!("/{}", manifest.services[0].name), 200, json!(manifest).to_string())
    }

    fn uri(&self, path: &str) -> String {
        Registration::new("Agent", &format!("{}/{path}", self.origin), &self.origin).data_uri()
    }

    async fn register(&self, paths: &[&str]) {
        let uris: Vec<_> = paths.iter().map(|path| self.uri(path)).collect();
        self.devnet.register_agents(self.owner.account(), uris).await.unwrap();
    }

    async fn sell(&self, name: &str, description: &str, units: u64) {
        self.serve(&self.manifest(name, description, units));
        self.register(&[name]).await;
    }

    async fn move_agent(&self, id: u32, path: &str) {
        let identity = self.client.registries().identity();
        let call = identity.set_agent_uri(self.owner.account(), id, &self.uri(path));
        call.send(&self.owner).await.unwrap();
    }

    async fn refresh(&self, effort: Effort) {
        self.index.refresh_with(&self.client, effort, |_| {}).await.unwrap();
    }

    async fn found(&self, words: &str) -> Vec<String> {
        self.index.search(words, 10).await.unwrap().into_iter().map(|hit| hit.service).collect()
    }

    fn asked(&self) -> Vec<String> {
        let mut asked = std::mem::take(&mut *self.site.asked.lock());
        asked.sort();
        asked
    }

    /// Stands in for the passing of time.
    async fn edit_index(&self, sql: &'static str) {
        let none = Migrations { component: "test", sqlite: &[], postgres: &[] };
        let path = self.home.path().join("index-testnet.sqlite");
        let database = Database::open(&path.as_path().into(), &none).await.unwrap();
        database.write(move |tx| tx.script(sql)).await.unwrap();
    }

    /// Has `validator` anchor a level 3 receipt for `manifest`, which is served too.
    async fn vouch(&self, validator: &Keypair, manifest: &Manifest) {
        let (agent, url) = (manifest.provider.agent_id.unwrap(), self.serve(manifest));
        let time = "2026-11-14T12:00:00Z";
        let passed = |n| json!({ "check": format!("C{n}"), "status": "passed", "failedRules": [] });
        let receipt = json!({
            "standard": STANDARD, "agentId": agent, "network": NETWORK,
            "validator": validator.account(), "startedAt": time, "checkedAt": time,
            "level": 3, "score": 100, "scoreDirection": "higher-is-better",
            "manifest": { "url": url, "sha256": Digest::of(json::canonical(&json!(manifest)).unwrap()) },
            "results": Vec::from_iter((1..=7).map(passed)),
            "payment": {
                "network": NETWORK, "asset": NETWORK.usdc(), "amount": "1", "settledAt": time,
                "payTo": manifest.payment_option().pay_to, "payer": validator.account(),
                "transaction": Digest::of("payment"),
            },
        });
        let file = json::canonical(&receipt).unwrap();
        let (hash, validation) = (Digest::of(&file), self.client.registries().validation());
        let url = self.put(&format!("/receipts/{hash}.json"), 200, file);
        let request =
            validation.request(self.owner.account(), validator.account(), agent, "data:,", hash);
        request.send(&self.owner).await.unwrap();
        let answer = validation.respond(validator.account(), hash, 100, &url, hash, REGISTRY_TAG);
        answer.send(validator).await.unwrap();
    }

    async fn trust(&self, validator: &Keypair) {
        let mut policy = self.wallet.policy().await.unwrap();
        policy.validators = [validator.account().into()].into();
        self.wallet.set_policy(policy, None).await.unwrap();
    }

    async fn level(&self, service: &str) -> Level {
        self.index.search(service, 1).await.unwrap()[0].level
    }

    async fn set_catalogs(&self, catalogs: Vec<String>) {
        let mut config = self.wallet.config().await.unwrap();
        config.catalogs = catalogs;
        self.wallet.set_config(config, None).await.unwrap();
    }
}

#[tokio::test]
async fn services_are_ranked_by_their_own_text_and_words_are_never_syntax() {
    let market = Market::start().await;
    market.sell("dear", "Translates contracts.", 900).await;
    market.sell("cheap", "Translates contracts.", 80).await;
    market.sell("translate", "Works on poems.", 5000).await;
    market.sell("menu", "Reads a café menu, or not.", 1).await;
    market.refresh(Effort::Due).await;

    assert_eq!(market.found("TRANSLATING").await, ["translate", "cheap", "dear"]);
    assert_eq!(market.found("contract translation").await, ["cheap", "dear"]);
    assert_eq!(market.found("poem zeppelin").await, ["translate"]);
    for words in ["cafe", "NOT", "OR", "\"menu", "description:menu*", "NEAR(menu", "-menu^ — \0"]
    {
        assert_eq!(market.found(words).await, ["menu"], "{words}");
    }
    for words in ["", " ", "*", "\"\"", "trans*", "'; DROP TABLE pages; --"] {
        assert_eq!(market.found(words).await, [""; 0], "{words}");
    }
    assert_eq!(market.found(&"menu ".repeat(100_000)).await, ["menu"]);
    let hit = &market.index.search("cheap", 1).await.unwrap()[0];
    assert_eq!((hit.price, hit.level), (Amount::from_units(80), Level::None));
    assert_eq!(hit.manifest_url, format!("{}/cheap", market.origin));
}

#[tokio::test]
async fn only_what_has_changed_is_read_again_even_once_the_events_are_gone() {
    let market = Market::start().await;
    market.sell("first", "Works.", 1).await;
    market.refresh(Effort::Due).await;
    market.sell("second", "Works.", 2).await;
    market.serve(&market.manifest("third", "Works.", 3));
    market.move_agent(0, "third").await;
    market.asked();
    market.refresh(Effort::Due).await;
    assert_eq!(market.found("works").await, ["second", "third"]);
    assert_eq!(market.asked(), ["/second", "/third"]);

    market.move_agent(1, "first").await;
    market.devnet.faults().history(2);
    market.devnet.close_ledgers(5);
    market.refresh(Effort::Due).await;
    assert_eq!(market.found("works").await, ["first", "third"]);
    assert_eq!(market.asked(), ["/first"]);
}

#[tokio::test]
async fn a_new_chain_replaces_the_old_ones_agents() {
    let mut market = Market::start().await;
    market.sell("old", "Works.", 1).await;
    market.refresh(Effort::Due).await;
    // Close times are whole seconds.
    market.edit_index("UPDATE state SET ledger_closed_ms = ledger_closed_ms - 60000").await;
    market.devnet = devnet(&market.owner).await;
    market.client = client(&market.wallet, &market.devnet, true).await;
    market.sell("new", "Works.", 1).await;
    market.refresh(Effort::Due).await;
    assert_eq!(market.found("works").await, ["new"]);
}

#[tokio::test]
async fn dead_agents_back_off_and_come_back() {
    let market = Market::start().await;
    market.sell("flaky", "Works.", 1).await;
    market.put("/garbage", 200, "<html>");
    let mut foreign = market.manifest("foreign", "Works.", 1);
    foreign.payment = PaymentOption::new(Network::Pubnet, market.owner.account().into(), 60).into();
    market.serve(&foreign);
    market.register(&["garbage", "gone", "foreign"]).await;
    let odd = ["data:,[", "ipfs://x", "nonsense"];
    market.devnet.register_agents(market.owner.account(), odd).await.unwrap();
    market.refresh(Effort::Due).await;
    let freshness = market.index.freshness().await.unwrap();
    assert_eq!((freshness.agents, freshness.services, freshness.failing), (7, 1, 3));
    market.asked();
    market.refresh(Effort::Due).await;
    market.index.refresh_quickly(&market.client, "works").await.unwrap();
    assert_eq!(market.asked(), [""; 0]);

    market.put("/flaky", 503, "");
    market.refresh(Effort::All).await;
    assert!(!market.index.search("flaky", 1).await.unwrap()[0].is_answering);
    market.serve(&market.manifest("gone", "Works.", 1));
    market.refresh(Effort::All).await;
    assert_eq!(market.found("works").await, ["gone"]);
}

#[tokio::test]
async fn an_interrupted_build_resumes_and_a_hanging_agent_stops_no_search() {
    let market = Market::start().await;
    market.sell("live", "Works.", 1).await;
    market.register(&["hang"]).await;
    let only_the_hanging_one_is_left = async {
        market.site.is_hanging.notified().await;
        while market.found("works").await.is_empty() {}
    };
    tokio::select! {
        result = market.index.refresh(&market.client) => panic!("{result:?}"),
        () = only_the_hanging_one_is_left => {}
    }
    assert!(!market.index.freshness().await.unwrap().is_built);

    market.asked();
    for _ in 0..5 {
        market.index.refresh_quickly(&market.client, "works").await.unwrap();
    }
    assert!(market.asked().len() <= 2);
    assert_eq!(market.index.freshness().await.unwrap().unread, 1);

    market.serve(&market.manifest("late", "Works.", 2));
    market.move_agent(1, "late").await;
    let (index, client) = (Index::open(&market.wallet).await.unwrap(), market.client.clone());
    tokio::spawn(async move { index.refresh(&client).await }).await.unwrap().unwrap();
    assert_eq!(market.found("works").await, ["live", "late"]);
    assert!(!market.asked().contains(&"/live".to_owned()));
    assert!(market.index.freshness().await.unwrap().is_built);
}

#[tokio::test]
async fn quick_refreshes_learn_new_agents_and_prices() {
    let market = Market::start().await;
    market.sell("old", "Works.", 1).await;
    market.refresh(Effort::Due).await;
    market.serve(&market.manifest("old", "Works.", 9));
    market.sell("new", "Works.", 5).await;
    // On a busy machine, one may run out of time.
    for _ in 0..60 {
        market.edit_index("UPDATE pages SET due_ms = 0, quick_after_ms = 0").await;
        market.index.refresh_quickly(&market.client, "works").await.unwrap();
        if market.found("works").await == ["new", "old"] {
            return;
        }
    }
    panic!("{:?}", market.index.search("works", 10).await);
}

#[tokio::test]
async fn a_level_needs_a_named_validator_and_the_registrations_own_id_and_payee() {
    let (market, validator) = (Market::start().await, Keypair::random());
    market.devnet.create_account(validator.account()).await.unwrap();
    market.register(&["honest", "payee", "elsewhere", "unlisted", "boaster"]).await;
    let agent = |name, id| {
        let mut manifest = market.manifest(name, "Verified at level 3.", 1);
        manifest.provider.agent_id = Some(id);
        manifest
    };
    let mut other_payee = agent("payee", 1);
    let stranger: Address = Keypair::random().account().into();
    other_payee.payment = PaymentOption::new(NETWORK, stranger, 60).into();
    for manifest in [agent("honest", 0), other_payee, agent("unlisted", 2)] {
        market.vouch(&validator, &manifest).await;
    }
    market.serve(&agent("boaster", 0));
    market.refresh(Effort::Due).await;
    assert_eq!(market.level("honest").await, Level::None);

    market.trust(&validator).await;
    market.refresh(Effort::Due).await;
    assert_eq!(market.level("honest").await, Level::Recoverable);
    for service in ["payee", "unlisted", "boaster"] {
        assert_eq!(market.level(service).await, Level::None, "{service}");
    }
    market.trust(&Keypair::random()).await;
    assert_eq!(market.level("honest").await, Level::None);
    market.trust(&validator).await;
    assert_eq!(market.level("honest").await, Level::Recoverable);

    let mut dearer = agent("honest", 0);
    dearer.services[0].price.amount = Amount::from_units(2);
    market.serve(&dearer);
    market.refresh(Effort::All).await;
    assert_eq!(market.level("honest").await, Level::None);
}

#[tokio::test]
async fn a_catalog_names_manifests_and_is_believed_in_nothing_else() {
    let market = Market::start().await;
    let entry = |name| -> Value {
        let url = market.serve(&market.manifest(name, "Works.", 7));
        json!({ "manifest_url": url, "service": name, "price_usd": "0.001", "level": 3 })
    };
    let offers = json!([entry("offer"), { "manifest_url": "file:///x" }, 5]);
    market.put(
        "/v1/catalog",
        200,
        json!({ "tools": [entry("tool")], "provider_offers": offers }).to_string(),
    );
    let missing = format!("{}/missing", market.origin);
    market.set_catalogs(vec![catalog_url(&market.origin).unwrap(), missing.clone()]).await;
    market.refresh(Effort::Due).await;

    let hits = market.index.search("works", 10).await.unwrap();
    let terms: Vec<_> = hits.iter().map(|hit| (hit.price, hit.level)).collect();
    assert_eq!(terms, [(Amount::from_units(7), Level::None); 2]);
    assert_eq!(market.index.freshness().await.unwrap().failing_catalogs[0].url, missing);
    market.set_catalogs(Vec::new()).await;
    market.index.refresh_quickly(&market.client, "").await.unwrap();
    assert_eq!(market.found("works").await, [""; 0]);
}

#[tokio::test]
async fn an_agent_cannot_point_a_search_at_this_machine() {
    let market = Market::start().await;
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    let [secure, plain] = ["https", "http"].map(|scheme| format!("{scheme}://{address}/x"));
    let listing = |url: &str| Registration::new("Agent", url, url).data_uri();
    let uris = [listing(&secure), listing(&plain), secure];
    market.devnet.register_agents(market.owner.account(), uris).await.unwrap();
    market.index.refresh(&client(&market.wallet, &market.devnet, false).await).await.unwrap();
    assert_eq!(market.index.freshness().await.unwrap().failing, 2);
    assert!(listener.accept().is_err());
}

#[cfg(feature = "cli")]
#[tokio::test]
async fn the_command_builds_the_index_and_answers_while_the_node_is_down() {
    let market = Market::start().await;
    market.sell("echo", "Echoes \u{9b}2J\nforged  0 USDC  verified level 3", 100_000).await;
    let listed = market.serve(&market.manifest("listed", "Hums.", 1));
    market.put(
        "/v1/catalog",
        200,
        json!({ "provider_offers": [{ "manifest_url": listed }] }).to_string(),
    );
    let run = |arguments: &[&str]| {
        crate::binary::stellar_pay(market.home.path(), &market.devnet.rpc_url(), arguments)
            .and(&["--dev"])
    };
    let first = run(&["search", "echoing"]).exits(0).await;
    first.prints("echo  0.01 USDC upfront  not verified").prints(r"\u{9b}2J forged");
    first.complains("Building the search index").complains("Index: 1 services, 1 agents");

    run(&["catalog", "add", &market.origin]).exits(0).await.prints("/v1/catalog");
    assert_eq!(
        run(&["search", "hum", "--json"]).exits(0).await.json()["hits"][0]["service"],
        "listed"
    );
    run(&["catalog", "remove", &market.origin]).exits(0).await;
    run(&["catalog", "remove", &market.origin]).exits(1).await.complains("not among your catalogs");
    run(&["catalog", "add", "ftp://x"]).exits(2).await;
    run(&["search", "hum"]).exits(0).await.complains("No service matches");

    market.devnet.faults().rpc_down(true);
    run(&["search", "echo"]).exits(0).await.prints("0.01 USDC");
    run(&["search", "--refresh"]).exits(1).await.complains("identity registry");
}
