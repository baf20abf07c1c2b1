use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};
use stellar_agent_chain::{Authorization, Keypair, LedgerClock, Rpc, Transfer, make_payment};
use stellar_agent_devnet::Devnet;
use stellar_agent_mcp_bridge::http::{self, Access};
use stellar_agent_mcp_bridge::{Catalog, Location, Passthrough};
use stellar_agent_protocol::x402::{PaymentPayload, PaymentRequired};
use stellar_agent_protocol::{AccountId, Amount, Mode, Network, header};
use stellar_agent_provider_kit::{Listing, Provider, Service, ServiceError, Settings};
use stellar_agent_transport::http::{self as web, StatusCode};
use stellar_agent_transport::{Bytes, HttpClient, Limits, Reach, Server};
use tokio::sync::{Notify, Semaphore};

pub const TOKEN: &str = "3b8f1d6a0c5e9742b8f1a6d0e5c97423";
pub const LIMITS: Limits = Limits { deadline: Duration::from_secs(120), max_body: 16 << 20 };
const PRICE: Amount = Amount::from_units(100_000);
const FUNDS: Amount = Amount::from_units(10_000_000);

#[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
struct Text {
    text: String,
}

#[derive(Clone, Copy)]
pub enum Fault {
    /// Lets the provider work, then answers this status.
    Replace(u16),
    /// Answers this status in the provider's place.
    Answer(u16),
}

type Faults = Arc<Mutex<VecDeque<Fault>>>;

/// A devnet, a funded buyer, and a provider of `echo`, which fails on "fail", and of `gated`,
/// which waits for [`Market::gate`].
pub struct Market {
    pub devnet: Devnet,
    pub url: String,
    pub buyer: Keypair,
    pub gate: Arc<Semaphore>,
    /// Told when a `gated` job starts.
    pub started: Arc<Notify>,
    /// For the next requests that carry a job's token.
    pub faults: Faults,
    pay_to: AccountId,
    _provider: Provider,
}

impl Market {
    pub async fn start() -> Self {
        let devnet = Devnet::builder().ledger_interval(Duration::from_millis(250)).channels(2);
        let devnet = devnet.start().await.unwrap();
        let (buyer, pay_to) = (Keypair::random(), Keypair::random().account());
        devnet.fund(buyer.account(), FUNDS).await.unwrap();
        devnet.fund(pay_to, Amount::ZERO).await.unwrap();

        let echo = async |input: Text, _job| match input.text.as_str() {
            "fail" => Err(ServiceError::public("as asked")),
            _ => Ok(input),
        };
        let gate = Arc::new(Semaphore::new(0));
        let started = Arc::new(Notify::new());
        let (permits, starts) = (Arc::clone(&gate), Arc::clone(&started));
        let gated = move |input: Text, _job| {
            starts.notify_one();
            let permits = Arc::clone(&permits);
            async move {
                drop(permits.acquire().await);
                Ok(input)
            }
        };
        let server = loopback().await;
        let url = server.url();
        let listing = Listing::new("Echo", &url, pay_to)
            .service(Service::new("echo", "Echoes.", "0.01", echo))
            .service(Service::new("gated", "Echoes later.", "0.01", gated).hold(Duration::ZERO));
        let settings = Settings::new(Network::Testnet)
            .rpc_url(devnet.rpc_url())
            .facilitator_url(devnet.facilitator_url())
            .database(Location::Memory);
        let provider = Provider::start(settings, listing).await.unwrap();
        let faults = Faults::default();
        let site = provider.site().layer(from_fn_with_state(Arc::clone(&faults), intercept));
        tokio::spawn(server.serve(site, std::future::pending()));
        Self { devnet, url, buyer, gate, started, faults, pay_to, _provider: provider }
    }

    /// A new passthrough, which shares nothing with any other.
    pub async fn passthrough(&self) -> Passthrough {
        let catalog = empty_catalog().await;
        catalog.add([&self.url]).await.unwrap();
        catalog.refresh().await;
        Passthrough::new(catalog)
    }

    /// Signs what a tool result asks for, and echoes it as x402 clients do.
    pub async fn sign(&self, result: &Value) -> Value {
        let challenge: PaymentRequired =
            serde_json::from_value(result["structuredContent"].clone())
                .unwrap_or_else(|_| panic!("not a challenge: {result}"));
        let terms = challenge.accepts[0].exact().unwrap();
        let (from, to) = (self.buyer.account().into(), terms.pay_to);
        let transfer = Transfer { asset: terms.asset, from, to, amount: terms.amount };
        let rpc = Rpc::new(self.devnet.rpc_url(), Network::Testnet).unwrap();
        let now = LedgerClock::start(rpc.clone()).await.unwrap().latest();
        let authorization = Authorization::new(transfer, &now, terms.max_timeout_seconds);
        let payment = make_payment(&rpc, &self.buyer, &authorization).await.unwrap();
        let payload = PaymentPayload::new(challenge.accepts[0].clone(), payment.to_base64());
        json!(payload.echoing(&challenge))
    }

    /// The price has moved `count` times.
    #[track_caller]
    pub fn assert_moved(&self, count: u64) {
        let total = PRICE.checked_mul(count).unwrap();
        assert_eq!(self.devnet.transfers().len() as u64, count);
        assert_eq!(self.devnet.usdc_balance(self.pay_to), total);
        assert_eq!(self.devnet.usdc_balance(self.buyer.account()), FUNDS.saturating_sub(total));
    }

    /// `result` echoes `text`, and its receipt names the latest transfer.
    #[track_caller]
    pub fn assert_receipted(&self, result: &Value, text: &str) {
        assert_eq!(result["structuredContent"], json!({ "text": text }), "{result}");
        let receipt = &result["_meta"]["x402/payment-response"];
        assert_eq!(receipt["success"], true, "{result}");
        assert_eq!(receipt["transaction"], json!(self.devnet.transfers().last().unwrap().hash));
    }
}

async fn intercept(State(faults): State<Faults>, request: Request, next: Next) -> Response {
    let has_token = request.headers().contains_key(header::JOB_TOKEN);
    let fault = has_token.then(|| faults.lock().pop_front()).flatten();
    let status = match fault {
        None => return next.run(request).await,
        Some(Fault::Answer(status)) => status,
        Some(Fault::Replace(status)) => {
            next.run(request).await;
            status
        }
    };
    StatusCode::from_u16(status).unwrap().into_response()
}

pub async fn empty_catalog() -> Catalog {
    let http = HttpClient::guarded(Reach::PublicAndLoopback);
    Catalog::open(http, Mode::Development, Location::Memory).await.unwrap()
}

pub async fn loopback() -> Server {
    Server::bind(([127, 0, 0, 1], 0).into(), None).await.unwrap()
}

/// Serves `router` until the test ends, and gives its MCP URL.
pub async fn serve(router: axum::Router) -> String {
    let server = loopback().await;
    let url = server.url() + http::PATH;
    tokio::spawn(http::serve(server, router, std::future::pending()));
    url
}

pub async fn serve_openly(passthrough: Passthrough) -> String {
    serve(http::router(passthrough, Access::anyone())).await
}

/// One request in the 2026-07-28 form.
pub fn request(url: &str, method: &str, mut params: Value) -> web::Request<Bytes> {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!("2026-07-28");
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
    let mut request = web::Request::post(url)
        .header("content-type", "application/json")
        .header("accept", "application/json, text/event-stream")
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", method);
    if let Some(name) = params["name"].as_str() {
        request = request.header("mcp-name", name);
    }
    let message = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    request.body(message.to_string().into()).unwrap()
}

/// Every message that answers `request`.
pub async fn exchange(request: web::Request<Bytes>) -> Vec<Value> {
    let response = HttpClient::trusted().send(request, LIMITS).await.unwrap();
    let lines = str::from_utf8(response.body()).unwrap().lines();
    lines.filter_map(|line| serde_json::from_str(line.trim_start_matches("data:")).ok()).collect()
}

pub fn call_of(tool: &str, text: &str, payment: &Value) -> Value {
    let meta = if payment.is_null() { json!({}) } else { json!({ "x402/payment": payment }) };
    json!({ "name": tool, "arguments": { "text": text }, "_meta": meta })
}

/// The result of a `tools/call`.
pub async fn call(url: &str, params: Value) -> Value {
    let answer = exchange(request(url, "tools/call", params)).await.pop().unwrap();
    answer.get("result").unwrap_or_else(|| panic!("{answer}")).clone()
}
