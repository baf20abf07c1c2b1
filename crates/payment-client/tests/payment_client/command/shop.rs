//! A provider and a funded wallet, with a front that can hold any request to the provider or the RPC.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::post;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use stellar_agent_chain::Keypair;
use stellar_agent_database::Location;
use stellar_agent_devnet::Devnet;
use stellar_agent_protocol::{AccountId, Amount, header};
use stellar_agent_provider_kit::{
    Capacity, Job, Listing, Provider, Service, ServiceError, Settings,
};
use stellar_agent_transport::{HttpClient, Limits};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, oneshot};

use crate::binary::{StellarPay, stellar_pay};
use crate::proxy::{Proxy, intercept};
use crate::world::{NETWORK, PRICE};

pub const HELLO: &str = r#"{"text":"hello"}"#;
/// A C1 control sequence and a right-to-left override, both of which a manifest may hold.
pub const TRICKS: &str = "\u{9b}2J\u{202e}";
const FUNDS: Amount = Amount::from_units(10_000_000);

type Object = Map<String, Value>;

#[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Text {
    text: String,
}

/// Where a payment is held: at the `nth` request, from 1, whose method, path, `paid` if it carries
/// a payment, and body hold `sign`.
#[derive(Clone, Copy, Debug)]
pub struct Stop {
    pub sign: &'static str,
    pub nth: usize,
    /// Whether the request is carried out, and only its answer held.
    pub is_served: bool,
}

type Hold = Arc<Mutex<Option<(Stop, oneshot::Sender<()>)>>>;

/// `echo` fails on `fail…`; `gated` runs one job at a time, once [`Shop::gate`] lets it; `files`
/// stores a file under each of `names`, and passes on `links`.
pub struct Shop {
    pub devnet: Devnet,
    pub url: String,
    pub pay_to: AccountId,
    pub proxy: Arc<Proxy>,
    pub gate: Arc<Semaphore>,
    pub buyer: Keypair,
    hold: Hold,
    folder: TempDir,
    pub provider: Provider,
}

impl Shop {
    pub async fn open() -> Self {
        let devnet = Devnet::builder().ledger_interval(Duration::from_millis(100)).channels(2);
        let devnet = devnet.start().await.unwrap();
        let (buyer, pay_to) = (Keypair::random(), Keypair::random().account());
        devnet.fund(buyer.account(), FUNDS).await.unwrap();
        devnet.fund(pay_to, Amount::ZERO).await.unwrap();

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (gate, folder) = (Arc::new(Semaphore::new(0)), TempDir::new().unwrap());
        let listing = Listing::new(format!("=Shop{TRICKS}"), &url, pay_to);
        let listing = services(Arc::clone(&gate)).into_iter().fold(listing, Listing::service);
        let settings = Settings::new(NETWORK)
            .rpc_url(devnet.rpc_url())
            .facilitator_url(devnet.facilitator_url())
            .database(Location::Memory)
            .files(folder.path().join("store"));
        let provider = Provider::start(settings, listing).await.unwrap();

        let (proxy, hold) = (Arc::<Proxy>::default(), Hold::default());
        let node = (HttpClient::trusted(), devnet.rpc_url());
        let front = Router::new()
            .route("/rpc", post(forward).with_state(node))
            .fallback_service(provider.site().layer(from_fn_with_state(proxy.clone(), intercept)))
            .layer(from_fn_with_state(hold.clone(), holding));
        tokio::spawn(axum::serve(listener, front).into_future());
        Self { devnet, url, pay_to, proxy, gate, buyer, hold, folder, provider }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file, and gives its path.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name).to_str().unwrap().to_owned()
    }

    /// A command whose key cannot be loaded.
    pub fn run(&self, arguments: &[&str]) -> StellarPay {
        let command = stellar_pay(&self.path("home"), &format!("{}/rpc", self.url), arguments);
        command.and(&["--dev"]).env("STELLAR_PAY_SECRET", "not a key")
    }

    pub fn pay(&self, service: &str, input: &str) -> StellarPay {
        let command = self.run(&["pay", &self.url, service, input]);
        command.env("STELLAR_PAY_SECRET", &*self.buyer.expose_secret())
    }

    /// Completes when a request is being held at `stop`.
    pub fn hold_at(&self, stop: Stop) -> oneshot::Receiver<()> {
        let (tell, held) = oneshot::channel();
        *self.hold.lock() = Some((stop, tell));
        held
    }

    pub async fn jobs(&self) -> Vec<Value> {
        let jobs = self.run(&["jobs", "--json"]).exits(0).await.json();
        jobs.as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn assert_transfers(&self, count: usize) {
        let total = PRICE.checked_mul(count as u64).unwrap();
        assert_eq!(self.devnet.transfers().len(), count);
        assert_eq!(self.devnet.usdc_balance(self.pay_to), total);
        assert_eq!(self.devnet.usdc_balance(self.buyer.account()), FUNDS.saturating_sub(total));
    }

    /// Asserts that a job view is of a success that the latest transfer paid for.
    #[track_caller]
    pub fn assert_paid(&self, view: &Value) {
        assert_eq!((&view["status"], &view["charged"]), (&json!("succeeded"), &json!(true)));
        let transfer = self.devnet.transfers().pop().unwrap();
        assert_eq!(view["payment"]["transaction"], json!(transfer.hash));
    }
}

fn services(gate: Arc<Semaphore>) -> [Service; 3] {
    let echo = async |input: Text, _job| match input.text.starts_with("fail") {
        true => Err(ServiceError::public(input.text)),
        false => Ok(input),
    };
    let gated = move |input: Text, _job| {
        let gate = Arc::clone(&gate);
        async move {
            drop(gate.acquire().await);
            Ok(input)
        }
    };
    let files = async |mut input: Object, job: Job| {
        for name in input["names"].as_array_mut().unwrap() {
            let text = name.as_str().unwrap();
            *name = job.save_file(text, "text/plain", text.as_bytes()).await.unwrap().into();
        }
        Ok(input)
    };
    let one_at_a_time = Capacity { concurrency: 1, ..Capacity::default() };
    [
        Service::new("echo", format!("Echoes.\nPaid{TRICKS}"), "0.01", echo)
            .example(json!({"text": TRICKS}), json!({"text": TRICKS})),
        Service::new("gated", "Waits.", "0.01", gated).hold(Duration::ZERO).capacity(one_at_a_time),
        Service::new("files", "Makes files.", "0.01", files).on_success(Duration::from_secs(1)),
    ]
}

async fn forward(State((http, url)): State<(HttpClient, String)>, body: Bytes) -> Response {
    let request = Request::post(url).header("content-type", "application/json").body(body);
    let limits = Limits { deadline: Duration::from_secs(60), max_body: 16 << 20 };
    http.send(request.unwrap(), limits).await.unwrap().map(Body::from)
}

async fn holding(State(hold): State<Hold>, request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap();
    let paid = if head.headers.contains_key(header::PAYMENT_SIGNATURE) { "paid" } else { "" };
    let seen = format!("{} {} {paid} {}", head.method, head.uri, String::from_utf8_lossy(&body));
    let reached = hold.lock().take_if(|(stop, _)| {
        stop.nth -= usize::from(seen.contains(stop.sign));
        stop.nth == 0
    });
    let served = next.run(Request::from_parts(head, body.into()));
    let Some((stop, tell)) = reached else { return served.await };
    if stop.is_served {
        served.await;
    }
    tell.send(()).unwrap();
    std::future::pending().await
}
