//! Paying plain x402 resources.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};
use stellar_agent_chain::Keypair;
use stellar_agent_devnet::Devnet;
use stellar_agent_interop::Script;
use stellar_agent_payment_client::{
    Asked, Connection, Ending, Fetched, PayError, Payment, PaymentClient, Quote, ResourceError,
    Wallet,
};
use stellar_agent_protocol::x402::{self, ExactTerms, PaymentRequirements, SettleResponse};
use stellar_agent_protocol::{Address, Amount, Digest, JobId, header};
use stellar_agent_transport::{Bytes, HttpClient, Limits};
use tempfile::TempDir;

use crate::world::{NETWORK, PRICE, output};

/// What the seller does with a paid request, instead of settling and answering.
#[derive(Clone, Copy, PartialEq)]
enum Fault {
    AskAgain,
    CutBeforeSettling,
    CutAfterSettling,
    ClaimSettlement,
    Busy,
    Fail,
}

/// Sells an echo of the request's body, as the official middleware would.
struct Seller {
    facilitator_url: String,
    accepts: Mutex<Vec<Value>>,
    faults: Mutex<VecDeque<Fault>>,
    payments: Mutex<Vec<String>>,
    requests: Mutex<Vec<(Method, HeaderMap)>>,
}

async fn sell(
    State(seller): State<Arc<Seller>>,
    method: Method,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    seller.requests.lock().push((method, headers.clone()));
    let accepts = seller.accepts.lock().clone();
    let challenge = json!({ "x402Version": 2, "resource": { "url": "/" }, "accepts": accepts });
    let challenge = [(header::PAYMENT_REQUIRED, x402::encode_header(&challenge))];
    let challenge = (StatusCode::PAYMENT_REQUIRED, challenge).into_response();
    let cut = || {
        Body::from_stream(futures_util::stream::iter([Err::<String, _>(io::Error::other("cut"))]))
    };
    let paid = |claim: &SettleResponse| [(header::PAYMENT_RESPONSE, x402::encode_header(claim))];
    let Some(payment) = headers.get(header::PAYMENT_SIGNATURE) else {
        return if accepts.is_empty() { body.into_response() } else { challenge };
    };
    seller.payments.lock().push(payment.to_str().unwrap().to_owned());
    let fault = seller.faults.lock().pop_front();
    match fault {
        Some(Fault::AskAgain) => return challenge,
        Some(Fault::CutBeforeSettling) => return cut().into_response(),
        Some(Fault::Busy) => {
            return (StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "1")]).into_response();
        }
        Some(Fault::Fail) => return (StatusCode::BAD_REQUEST, "no such city").into_response(),
        Some(Fault::ClaimSettlement) => {
            let claim = SettleResponse::settled(NETWORK, Digest::of("made up"), NETWORK.usdc());
            return (paid(&claim), body).into_response();
        }
        Some(Fault::CutAfterSettling) | None => {}
    }
    let payment: Value = x402::decode_header(payment).unwrap();
    let settle = json!({ "x402Version": 2, "paymentPayload": payment, "paymentRequirements": payment["accepted"] });
    let request = Request::post(format!("{}/settle", seller.facilitator_url));
    let request =
        request.header("content-type", "application/json").body(settle.to_string().into());
    let limits = Limits { deadline: Duration::from_secs(60), max_body: 1 << 20 };
    let settled = HttpClient::trusted().send(request.unwrap(), limits).await.unwrap();
    match serde_json::from_slice::<SettleResponse>(settled.body()).unwrap() {
        claim if !claim.success => challenge,
        _ if fault.is_some() => cut().into_response(),
        claim => (paid(&claim), body).into_response(),
    }
}

struct Shop {
    devnet: Devnet,
    seller: Arc<Seller>,
    url: String,
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    buyer: Keypair,
    pay_to: Address,
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    home: TempDir,
    wallet: Wallet,
    client: PaymentClient,
}

impl Shop {
    async fn start(faults: &[Fault]) -> Self {
        let devnet = Devnet::builder().ledger_interval(Duration::from_millis(50)).channels(2);
        let devnet = devnet.start().await.unwrap();
        let (buyer, payee) = (Keypair::random(), Keypair::random().account());
        devnet.fund(buyer.account(), Amount::parse_usdc("1").unwrap()).await.unwrap();
        devnet.fund(payee, Amount::ZERO).await.unwrap();
        let (pay_to, asset) = (payee.into(), NETWORK.usdc());
        let terms =
            ExactTerms { network: NETWORK, asset, pay_to, amount: PRICE, max_timeout_seconds: 60 };
        let seller = Arc::new(Seller {
            facilitator_url: devnet.facilitator_url(),
            accepts: Mutex::new(vec![json!(PaymentRequirements::from(terms))]),
            faults: Mutex::new(faults.iter().copied().collect()),
            payments: Mutex::default(),
            requests: Mutex::default(),
        });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/echo?key=hush", listener.local_addr().unwrap());
        let router = Router::new().fallback(sell).with_state(Arc::clone(&seller));
        tokio::spawn(axum::serve(listener, router).into_future());

        let home = TempDir::new().unwrap();
        let wallet = Wallet::open(home.path()).await.unwrap();
        let client = wallet.client(Connection { rpc: Some(devnet.rpc_url()), dev: true }).await;
        let client = client.unwrap().with_signer(buyer.clone());
        Self { devnet, seller, url, buyer, pay_to, home, wallet, client }
    }

    async fn quote(&self, method: Method) -> Result<Quote, ResourceError> {
        let request = Request::builder().method(method).uri(&self.url).header("x-key", "hush");
        match self.client.quote_resource(request.body("ping".into()).unwrap()).await? {
            Asked::Priced(quote) => Ok(*quote),
            Asked::Answered(response) => panic!("{response:?}"),
        }
    }

    async fn buy(&self, method: Method) -> (JobId, Result<Fetched, PayError>) {
        let (quote, client) = (self.quote(method).await.unwrap(), self.client.clone());
        let id = quote.job_id();
        (id, tokio::spawn(async move { client.pay_resource(quote.approve()).await }).await.unwrap())
    }

    async fn expire(&self, id: JobId) {
        let job = self.client.journal().job(id).await.unwrap().unwrap();
        let last = job.authorization.expiration_ledger;
        self.devnet.close_ledgers(last.saturating_sub(self.devnet.latest_ledger()) + 1);
    }

    /// One payment was offered `offers` times, and `transfers` were made.
    #[track_caller]
    fn assert_totals(&self, offers: usize, transfers: usize) {
        let payments = self.seller.payments.lock();
        assert_eq!((payments.len(), self.devnet.transfers().len()), (offers, transfers));
        assert!(payments.iter().collect::<HashSet<_>>().len() <= 1);
        assert_eq!(
            self.devnet.usdc_balance(self.pay_to),
            PRICE.checked_mul(transfers as u64).unwrap()
        );
    }

    async fn assert_all_finished(&self) {
        assert_eq!(self.client.journal().unfinished().await.unwrap().len(), 0);
    }
}

#[tokio::test]
async fn a_resource_is_paid_once_from_the_budget_and_its_answer_is_kept() {
    let shop = Shop::start(&[Fault::Busy]).await;
    let (id, fetched) = shop.buy(Method::POST).await;
    let Fetched { job, response, .. } = fetched.unwrap();
    assert_eq!(response.unwrap().body(), "ping");
    assert_eq!(job.receipt().unwrap().transaction, shop.devnet.transfers()[0].hash);
    assert_eq!(shop.wallet.budget().await.unwrap().spent, PRICE);
    assert_eq!(job.terms.service, "POST /echo");
    assert!(!json!(job).to_string().contains("hush"));

    assert_eq!(output(&shop.client.recover(id).await.unwrap())["body"], "ping");
    shop.assert_totals(2, 1);
    shop.assert_all_finished().await;
    assert!(shop.seller.requests.lock().iter().all(|(_, headers)| headers["x-key"] == "hush"));
}

#[tokio::test]
async fn only_the_networks_usdc_is_paid_within_the_policy_and_for_a_bounded_time() {
    let shop = Shop::start(&[]).await;
    let fair = shop.seller.accepts.lock()[0].clone();
    let with = |field: &str, value: Value| {
        let mut offer = fair.clone();
        offer[field] = value;
        offer
    };
    let unpayable = vec![
        with("asset", json!(stellar_agent_protocol::Network::Pubnet.usdc())),
        with("network", json!("stellar:pubnet")),
        with("network", json!("eip155:8453")),
        with("scheme", json!("upto")),
        with("amount", json!("-1")),
        with("extra", json!({})),
        with("extra", json!({ "areFeesSponsored": true, "paymentFlow": "escrow" })),
    ];
    shop.seller.accepts.lock().clone_from(&unpayable);
    assert!(matches!(shop.quote(Method::GET).await, Err(ResourceError::Unpayable { .. })));

    let dear = with("amount", json!("1000001"));
    *shop.seller.accepts.lock() = vec![dear.clone()];
    let refused = shop.buy(Method::GET).await.1;
    assert!(matches!(refused, Err(PayError::Refused(_))), "{refused:?}");

    let endless = with("maxTimeoutSeconds", json!(86_400));
    *shop.seller.accepts.lock() = [unpayable, vec![dear, endless]].concat();
    let job = shop.buy(Method::GET).await.1.unwrap().job;
    assert_eq!((job.terms.price, job.terms.max_timeout_seconds), (PRICE, 300));
    assert!(job.authorization.expiration_ledger <= shop.devnet.latest_ledger() + 300 * 20);
    shop.assert_totals(1, 1);
}

#[tokio::test]
async fn a_minimum_level_refuses_a_resource() {
    let shop = Shop::start(&[]).await;
    let mut policy = shop.wallet.policy().await.unwrap();
    policy.validators = [Keypair::random().account().into()].into();
    policy.min_level = stellar_agent_protocol::verification::Level::Described;
    shop.wallet.set_policy(policy, None).await.unwrap();
    let refused = shop.buy(Method::GET).await.1;
    assert!(matches!(refused, Err(PayError::Refused(_))), "{refused:?}");
    shop.assert_totals(0, 0);
}

#[tokio::test]
async fn a_second_402_or_a_failure_is_not_paid_or_asked_again() {
    for fault in [Fault::AskAgain, Fault::Fail] {
        let shop = Shop::start(&[fault]).await;
        let (id, fetched) = shop.buy(Method::GET).await;
        let job = fetched.unwrap().job;
        assert_eq!(matches!(job.ending, Some(Ending::Refused { .. })), fault == Fault::AskAgain);
        assert!(job.output().is_none());
        assert_eq!(shop.client.recover(id).await.unwrap().payment, Payment::Pending);
        assert_eq!(shop.wallet.budget().await.unwrap().held, PRICE);
        shop.expire(id).await;
        assert_eq!(shop.client.recover(id).await.unwrap().payment, Payment::NotCharged);
        shop.assert_totals(1, 0);
        shop.assert_all_finished().await;
    }
}

#[tokio::test]
async fn a_lost_answer_is_asked_for_with_the_same_payment_and_a_post_only_on_recovery() {
    let shop = Shop::start(&[Fault::CutBeforeSettling]).await;
    assert_eq!(output(&shop.buy(Method::GET).await.1.unwrap().job)["body"], "ping");
    shop.assert_totals(2, 1);

    let shop = Shop::start(&[Fault::CutBeforeSettling]).await;
    let (id, lost) = shop.buy(Method::POST).await;
    assert!(matches!(lost, Err(PayError::Unfinished { .. })), "{lost:?}");
    shop.assert_totals(1, 0);
    assert_eq!(output(&shop.client.recover(id).await.unwrap())["body"], "ping");
    shop.assert_totals(2, 1);
}

#[tokio::test]
async fn an_answer_lost_after_settling_ends_as_paid_and_failed() {
    let shop = Shop::start(&[Fault::CutAfterSettling]).await;
    let (id, _) = shop.buy(Method::POST).await;
    for _ in 0..3 {
        let job = shop.client.recover(id).await.unwrap();
        assert!(matches!(job.payment, Payment::Paid(_)) && job.output().is_none(), "{job:?}");
    }
    shop.assert_totals(3, 1);
    shop.assert_all_finished().await;
}

#[tokio::test]
async fn a_payment_that_was_never_sent_lapses() {
    let shop = Shop::start(&[]).await;
    let id = shop.client.sign(shop.quote(Method::GET).await.unwrap().approve()).await.unwrap();
    shop.expire(id).await;
    assert!(matches!(shop.client.recover(id).await.unwrap().ending, Some(Ending::Lapsed)));
    shop.assert_totals(0, 0);
}

#[tokio::test]
async fn a_claim_of_settlement_is_not_payment() {
    let shop = Shop::start(&[Fault::ClaimSettlement]).await;
    let quote = shop.quote(Method::GET).await.unwrap();
    let id = quote.job_id();
    let confirming = Arc::new(tokio::sync::Notify::new());
    let notify = Arc::clone(&confirming);
    let client = shop.client.clone().on_progress(move |_, progress| {
        if matches!(progress, stellar_agent_payment_client::Progress::Confirming) {
            notify.notify_one();
        }
    });
    let expire = async {
        confirming.notified().await;
        shop.expire(id).await;
    };
    let (fetched, ()) = tokio::join!(client.pay_resource(quote.approve()), expire);
    assert_eq!(fetched.unwrap().job.payment, Payment::NotCharged);
}

#[tokio::test]
#[ignore = "needs npm ci in interop/"]
async fn the_official_middleware_is_paid() {
    let shop = Shop::start(&[]).await;
    let seller = Script::seller(&shop.devnet.facilitator_url(), shop.pay_to, PRICE);
    let seller = seller.serve().await.unwrap();
    let request = Request::post(format!("{}/text-stats", seller.url()));
    let request =
        request.header("content-type", "application/json").body(r#"{"text":"a b c"}"#.into());
    let Asked::Priced(quote) = shop.client.quote_resource(request.unwrap()).await.unwrap() else {
        panic!("it is free");
    };
    let Fetched { job, response, .. } = shop.client.pay_resource(quote.approve()).await.unwrap();
    assert_eq!(response.unwrap().body(), r#"{"words":3}"#);
    assert_eq!(job.receipt().unwrap().transaction, shop.devnet.transfers()[0].hash);
    shop.assert_totals(0, 1);
}

#[cfg(feature = "cli")]
mod command {
    use super::*;
    use crate::binary::{StellarPay, stellar_pay};

    fn run(shop: &Shop, arguments: &[&str]) -> StellarPay {
        let command = stellar_pay(shop.home.path(), &shop.devnet.rpc_url(), arguments);
        command.and(&["--dev"]).env("STELLAR_PAY_SECRET", shop.buyer.expose_secret().as_str())
    }

    #[tokio::test]
    async fn a_pipe_gets_the_body_unchanged_and_recover_saves_it_again() {
        let (shop, body) = (Shop::start(&[]).await, b"\xff\x1b[2J\r\n\0");
        let request = ["request", &shop.url, "-X", "put", "-H", " X-Key : hush ", "-d", "@-"];
        run(&shop, &request).stdin(*body).exits(1).await.complains("--yes");
        let child = run(&shop, &request).and(&["--yes"]).stdin(*body).spawn();
        let ran = child.wait_with_output().await.unwrap();
        assert!(ran.status.success() && ran.stdout == body, "{ran:?}");
        let (method, headers) = shop.seller.requests.lock().pop().unwrap();
        assert_eq!((method, headers["x-key"].as_bytes()), (Method::PUT, &b"hush"[..]));

        let jobs = run(&shop, &["jobs"]).exits(0).await;
        assert!(!jobs.prints("PUT /echo").stdout.contains("hush"));
        let id = shop.client.journal().latest(1).await.unwrap()[0].id.to_string();
        let out = shop.home.path().join("out");
        run(&shop, &["recover", &id, "--out", out.to_str().unwrap()]).exits(0).await;
        let saved = std::fs::read_dir(out).unwrap().next().unwrap().unwrap().path();
        assert_eq!(std::fs::read(saved).unwrap(), body);
        shop.assert_totals(1, 1);
    }

    #[tokio::test]
    async fn a_free_answer_costs_nothing_and_bad_usage_sends_nothing() {
        let shop = Shop::start(&[]).await;
        for bad in ["no colon", "A: b\r\nC: d", "Payment-Signature: x"] {
            run(&shop, &["request", &shop.url, "-H", bad]).exits(2).await;
        }
        assert!(shop.seller.requests.lock().is_empty());
        shop.seller.accepts.lock().clear();
        let free = run(&shop, &["request", &shop.url, "-d", "{}", "--json"]).exits(0).await.json();
        assert_eq!((&free["response"]["body"], &free["job"]), (&json!("{}"), &Value::Null));
        assert_eq!(shop.seller.requests.lock()[0].1["content-type"], "application/json");
    }

    #[tokio::test]
    async fn whoever_approves_sees_the_query_and_the_body_and_a_log_does_not() {
        let shop = Shop::start(&[]).await;
        let body = format!("to=mallory\u{202e}{}", "x".repeat(5000));
        let request = ["request", &shop.url, "-H", "X-Key: unseen", "-d", &body];
        let asked = run(&shop, &request).in_terminal(&[("[y/N]", "n")], 1).await;

        shop.wallet.set_passphrase("correct horse", None).await.unwrap();
        let logged = run(&shop, &request).exits(1).await.stderr;
        assert!(!logged.contains("hush") && !logged.contains("mallory"), "{logged}");
        let id = shop.wallet.pending_approvals().await.unwrap()[0].id.to_string();
        let later = run(&shop, &["approve", &id]).in_terminal(&[("[y/N]", "n")], 1).await;
        for screen in [asked.stdout, later.stdout] {
            for part in ["key=hush", "x-key", r"to=mallory\u{202e}x", "(5013 bytes in all)"] {
                assert!(screen.contains(part), "{part} is not in {screen}");
            }
            assert!(!screen.contains("unseen"), "{screen}");
        }
        shop.assert_totals(0, 0);
    }

    #[tokio::test]
    async fn a_payment_signed_through_another_node_is_not_called_held() {
        let shop = Shop::start(&[Fault::AskAgain]).await;
        let mut policy = shop.wallet.policy().await.unwrap();
        policy.auto_approve = PRICE;
        shop.wallet.set_policy(policy, None).await.unwrap();
        shop.wallet.set_passphrase("correct horse", None).await.unwrap();
        let said = run(&shop, &["request", &shop.url]).exits(1).await.stderr;
        assert!(said.contains("counted against the daily") && !said.contains("held"), "{said}");
        let budget = shop.wallet.budget().await.unwrap();
        assert_eq!((budget.spent, budget.held), (PRICE, Amount::ZERO));
    }

    #[tokio::test]
    async fn a_terminal_gets_safe_text() {
        let shop = Shop::start(&[]).await;
        let request = run(&shop, &["request", &shop.url, "-d", "a\u{1b}]0;title\u{7}"]);
        let shown = request.in_terminal(&[("[y/N]", "y")], 0).await;
        assert!(!shown.prints(r"a\u{1b}]0;title\u{7}").stdout.contains("\u{1b}]"));
        shop.assert_totals(1, 1);
    }
}
