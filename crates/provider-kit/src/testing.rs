//! A real paid call to your own service, for your tests.
//!
//! ```
//! # use serde_json::{Map, Value, json};
//! # use stellar_agent_provider_kit::{Service, testing::Market};
//! # fn my_service() -> Service {
//! #     Service::new("echo", "Echoes.", "0.01", async |input: Map<String, Value>, _| Ok(input))
//! # }
//! # #[tokio::main] async fn main() -> Result<(), stellar_agent_provider_kit::testing::Error> {
//! let market = Market::start([my_service()]).await?;
//! let output = market.call("echo", json!({ "text": "hi" })).await?;
//! assert_eq!(output["text"], "hi");
//! assert_eq!(market.earnings().usdc().to_string(), "0.01");
//! # Ok(()) }
//! ```

use std::{future::pending, time::Duration};

use serde_json::Value;
use stellar_agent_chain::{Keypair, Rpc};
use stellar_agent_devnet::Devnet;
use stellar_agent_payment_client::{Job, Journal, PaymentClient};
use stellar_agent_protocol::{AccountId, Amount};
use stellar_agent_transport::Server;
use tokio_util::task::AbortOnDropHandle;

use crate::{Listing, Provider, Service, Settings};

/// Whatever went wrong.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

const LEDGER_INTERVAL: Duration = Duration::from_millis(100);
/// A million USDC.
const BUYER_FUNDS: Amount = Amount::from_units(10_000_000_000_000);

/// A devnet, a provider and a funded buyer, in this process. Dropping it stops them.
pub struct Market {
    /// The provider, with its books.
    pub provider: Provider,
    /// The buyer, for steps that [`call`](Self::call) does in one.
    pub buyer: PaymentClient,
    /// The network, with its ledger and faults.
    pub devnet: Devnet,
    seller: AccountId,
    _server: AbortOnDropHandle<()>,
    _folder: tempfile::TempDir,
}

impl Market {
    /// Sells `services` on a loopback port, with the jobs in a temporary folder.
    pub async fn start(services: impl IntoIterator<Item = Service>) -> Result<Self, Error> {
        let devnet = Devnet::builder().ledger_interval(LEDGER_INTERVAL).start().await?;
        let (key, seller) = (Keypair::random(), Keypair::random().account());
        devnet.fund(key.account(), BUYER_FUNDS).await?;
        devnet.fund(seller, Amount::ZERO).await?;

        let folder = tempfile::tempdir()?;
        let server = Server::bind(([127, 0, 0, 1], 0).into(), None).await?;
        let settings = Settings::new(devnet.network())
            .rpc_url(devnet.rpc_url())
            .facilitator_url(devnet.facilitator_url())
            .database(folder.path().join("jobs.sqlite"));
        let listing = Listing::new("Test provider", server.url(), seller);
        let provider =
            Provider::start(settings, services.into_iter().fold(listing, Listing::service)).await?;
        let server = AbortOnDropHandle::new(tokio::spawn(server.serve(provider.site(), pending())));

        let rpc = Rpc::new(devnet.rpc_url(), devnet.network())?;
        let journal = Journal::open(folder.path().join("journal.sqlite")).await?;
        let buyer = PaymentClient::new(rpc, journal).with_signer(key).development();
        Ok(Self { provider, buyer, devnet, seller, _server: server, _folder: folder })
    }

    /// Pays for one job and returns its output. Refused input and a failed job are errors.
    pub async fn call(&self, service: &str, input: Value) -> Result<Value, Error> {
        let job = self.pay(service, input).await?;
        let output = job.output().ok_or_else(|| match job.view().and_then(|view| view.error) {
            Some(problem) => format!("the job failed: {}", serde_json::json!(problem)),
            None => format!("the job did not run: {:?}", job.ending),
        })?;
        Ok(serde_json::from_str(output.get())?)
    }

    /// Pays for one job and returns it, whether it succeeded or failed.
    pub async fn pay(&self, service: &str, input: Value) -> Result<Job, Error> {
        let quote = self.buyer.quote(self.provider.manifest_url(), service, input).await?;
        Ok(self.buyer.pay(quote.approve()).await?)
    }

    /// The seller's USDC, on the ledger.
    pub fn earnings(&self) -> Amount {
        self.devnet.usdc_balance(self.seller)
    }
}
