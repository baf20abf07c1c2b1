use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use stellar_agent_chain::{Keypair, PaymentSigner, Rpc, SignerError, async_trait, xdr};
use stellar_agent_database::Location;
use stellar_agent_devnet::Devnet;
use stellar_agent_payment_client::{Approved, Job, Journal, Payment, PaymentClient};
use stellar_agent_protocol::json::MAX_DEPTH;
use stellar_agent_protocol::{AccountId, Address, Amount, JobId, Network};
use stellar_agent_provider_kit::{Listing, Provider, Service, ServiceError, Settings};
use tempfile::TempDir;
use tokio::sync::Semaphore;

use crate::proxy::{Fault, Proxy, intercept};

pub const NETWORK: Network = Network::Testnet;
pub const PRICE: Amount = Amount::from_units(100_000);

/// The provider kit's limit.
const MAX_OUTPUT_BYTES: usize = 10 << 20;

/// An output as deep and as long as a provider may give.
pub fn largest_output() -> Value {
    let deep = (1..MAX_DEPTH).fold(json!(u64::MAX), |inner, _| json!([inner]));
    let room = MAX_OUTPUT_BYTES - json!({"deep": deep, "long": ""}).to_string().len();
    json!({"deep": deep, "long": "x".repeat(room)})
}

#[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
struct Text {
    text: String,
}

/// A key that counts its signatures.
#[derive(Clone)]
pub struct CountingSigner(Keypair, Arc<AtomicUsize>);

#[async_trait]
impl PaymentSigner for CountingSigner {
    fn address(&self) -> Address {
        self.0.address()
    }

    async fn sign_authorization(
        &self,
        of: &xdr::HashIdPreimage,
    ) -> Result<xdr::ScVal, SignerError> {
        self.1.fetch_add(1, Ordering::SeqCst);
        self.0.sign_authorization(of).await
    }
}

/// A devnet, a funded buyer, and a provider that echoes text, or fails on "fail":
/// `upfront`, `on-success`, and `gated`, which waits for [`World::gate`]. `largest` gives
/// [`largest_output`].
pub struct World {
    pub devnet: Devnet,
    pub proxy: Arc<Proxy>,
    pub url: String,
    pub signer: CountingSigner,
    pub pay_to: AccountId,
    pub gate: Arc<Semaphore>,
    home: TempDir,
    _provider: Provider,
}

impl World {
    pub async fn start() -> Self {
        Self::start_on(NETWORK, |listing| listing).await
    }

    pub async fn start_on(network: Network, edit: impl FnOnce(Listing) -> Listing) -> Self {
        let devnet = Devnet::builder().ledger_interval(Duration::from_millis(50)).channels(8);
        let devnet = devnet.network(network).start().await.unwrap();
        let (buyer, pay_to) = (Keypair::random(), Keypair::random().account());
        devnet.fund(buyer.account(), Amount::parse_usdc("1").unwrap()).await.unwrap();
        devnet.fund(pay_to, Amount::ZERO).await.unwrap();

        let echo = async |input: Text, _job| match input.text.as_str() {
            "fail" => Err(ServiceError::public("as asked")),
            _ => Ok(input),
        };
        let gate = Arc::new(Semaphore::new(0));
        let permits = Arc::clone(&gate);
        let gated = move |input: Text, _job| {
            let permits = Arc::clone(&permits);
            async move {
                drop(permits.acquire().await);
                Ok(input)
            }
        };
        let largest = async |_: Text, _job| Ok(largest_output());
        let largest = Service::new("largest", "Says much.", "0.01", largest)
            .output_schema(json!({"type": "object"}));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let second = Duration::from_secs(1);
        let listing = Listing::new("Echo", &url, pay_to)
            .service(Service::new("upfront", "Echoes.", "0.01", echo).max_input_bytes(2000))
            .service(Service::new("on-success", "Echoes.", "0.01", echo).on_success(second))
            .service(Service::new("gated", "Echoes later.", "0.01", gated).hold(Duration::ZERO))
            .service(largest);
        let settings = Settings::new(network)
            .rpc_url(devnet.rpc_url())
            .facilitator_url(devnet.facilitator_url())
            .database(Location::Memory);
        let provider = Provider::start(settings, edit(listing)).await.unwrap();

        let proxy = Arc::<Proxy>::default();
        let faults = axum::middleware::from_fn_with_state(Arc::clone(&proxy), intercept);
        tokio::spawn(axum::serve(listener, provider.site().layer(faults)).into_future());
        let (signer, home) = (CountingSigner(buyer, Arc::default()), TempDir::new().unwrap());
        Self { devnet, proxy, url, signer, pay_to, gate, home, _provider: provider }
    }

    pub fn journal_path(&self) -> PathBuf {
        self.home.path().join("journal.sqlite")
    }

    pub async fn journal(&self) -> Journal {
        Journal::open(self.journal_path()).await.unwrap()
    }

    pub fn rpc(&self) -> Rpc {
        Rpc::new(self.devnet.rpc_url(), self.devnet.network()).unwrap()
    }

    /// A new client on the one journal, as after a restart.
    pub async fn client(&self) -> PaymentClient {
        let client = PaymentClient::new(self.rpc(), self.journal().await);
        client.development().with_signer(self.signer.clone())
    }

    pub async fn approve(&self, service: &str, text: &str) -> (JobId, Approved) {
        let quote = self.client().await.quote(&self.url, service, json!({"text": text})).await;
        let quote = quote.unwrap();
        (quote.job_id(), quote.approve())
    }

    pub async fn buy(&self, service: &str, text: &str) -> Job {
        let (client, (_, approved)) = (self.client().await, self.approve(service, text).await);
        tokio::spawn(async move { client.pay(approved).await }).await.unwrap().unwrap()
    }

    pub fn on_job(&self, faults: impl IntoIterator<Item = Fault>) {
        self.proxy.on_job.lock().extend(faults);
    }

    pub fn ever_after(&self, fault: impl Into<Option<Fault>>) {
        *self.proxy.ever_after.lock() = fault.into();
    }

    pub async fn expire(&self, job: JobId) {
        let job = self.journal().await.job(job).await.unwrap().unwrap();
        let life = job.authorization.expiration_ledger.saturating_sub(self.devnet.latest_ledger());
        self.devnet.close_ledgers(life);
    }

    pub fn signatures(&self) -> usize {
        self.signer.1.load(Ordering::SeqCst)
    }

    #[track_caller]
    pub fn assert_totals(&self, signatures: usize, transfers: usize) {
        assert_eq!((self.signatures(), self.devnet.transfers().len()), (signatures, transfers));
        assert!(self.proxy.payments.lock().iter().collect::<HashSet<_>>().len() <= signatures);
        let earned = PRICE.checked_mul(transfers as u64).unwrap();
        assert_eq!(self.devnet.usdc_balance(self.pay_to), earned);
    }

    /// Asserts that `job` is paid by the latest transfer.
    #[track_caller]
    pub fn assert_paid(&self, job: &Job) {
        let Payment::Paid(settlement) = job.payment else { panic!("{job:?}") };
        assert_eq!(settlement.transaction, self.devnet.transfers().last().unwrap().hash);
    }
}

#[track_caller]
pub fn output(job: &Job) -> Value {
    serde_json::from_str(job.output().unwrap_or_else(|| panic!("{job:?}")).get()).unwrap()
}
