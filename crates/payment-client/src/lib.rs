//! Buy a service with USDC on Stellar: quote, approve, pay once, and get the result even if the
//! connection or the process dies on the way.
//!
//! ```
//! use serde_json::json;
//! use stellar_agent_chain::{Keypair, Rpc};
//! use stellar_agent_payment_client::{Journal, Payment, PaymentClient};
//! use stellar_agent_protocol::{Amount, Network};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # use stellar_agent_provider_kit::{Listing, Provider, Service, Settings};
//! # type Object = serde_json::Map<String, serde_json::Value>;
//! # let ledger = std::time::Duration::from_millis(50);
//! # let devnet = stellar_agent_devnet::Devnet::builder().ledger_interval(ledger).channels(1).start().await?;
//! # let (key, seller) = (Keypair::random(), Keypair::random().account());
//! # devnet.fund(key.account(), Amount::parse_usdc("1")?).await?;
//! # devnet.fund(seller, Amount::ZERO).await?;
//! # let (folder, rpc_url) = (tempfile::tempdir()?, devnet.rpc_url());
//! # let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
//! # let provider_url = format!("http://{}", listener.local_addr()?);
//! # let echo = Service::new("echo", "Echoes.", "0.01", async |input: Object, _job| Ok(input));
//! # let settings = Settings::new(Network::Testnet).rpc_url(&rpc_url)
//! #     .facilitator_url(devnet.facilitator_url()).database(folder.path().join("jobs.sqlite"));
//! # let provider = Provider::start(settings, Listing::new("Echo", &provider_url, seller).service(echo)).await?;
//! # tokio::spawn(axum::serve(listener, provider.site()).into_future());
//! # let journal_path = folder.path().join("journal.sqlite");
//! let rpc = Rpc::new(rpc_url, Network::Testnet)?;
//! let client = PaymentClient::new(rpc, Journal::open(journal_path).await?)
//!     .with_signer(key)
//!     .development(); // the provider is on this machine
//!
//! let quote = client.quote(&provider_url, "echo", json!({"text": "hi"})).await?;
//! assert_eq!(quote.terms().price, Amount::parse_usdc("0.01")?);
//!
//! let job = client.pay(quote.approve()).await?;
//! assert!(matches!(job.payment, Payment::Paid(_)));
//! assert_eq!(job.output().map(|output| output.get()), Some(r#"{"text":"hi"}"#));
//! # Ok(())
//! # }
//! ```
//!
//! A job is in the [`Journal`] before its payment is signed, and the payment before it is sent, so
//! every future here can be dropped at any point: [`PaymentClient::recover`] takes it from there,
//! and never signs. Whether a job was paid is read from the chain, not from the provider.
//!
//! A client from a [`Wallet`] also keeps to the wallet's [`Policy`] and [`Budget`].

mod answer;
mod approval;
mod budget;
mod client;
mod download;
mod error;
mod files;
mod follow;
mod guard;
mod job;
pub mod job_request;
mod journal;
mod offer;
mod owner;
mod policy;
mod progress;
mod quote;
mod refund;
mod refusal;
mod resource;
mod search;
mod sign;
#[cfg(feature = "terminal")]
pub mod terminal;
mod wallet;

pub use answer::{Answer, Ask, Trouble};
pub use approval::{Approval, ApprovalId, InvalidApprovalId};
pub use budget::Budget;
pub use client::PaymentClient;
pub use download::{Download, DownloadError};
pub use error::{PayError, QuoteError, WalletError};
pub use files::OutputFile;
pub use job::{Ending, Job, Payment, Terms};
pub use journal::Journal;
pub use offer::Offer;
pub use owner::Owner;
pub use policy::{Decision, Policy};
pub use progress::Progress;
pub use quote::{Approved, Quote};
pub use refund::Refund;
pub use refusal::Refusal;
pub use resource::{
    Asked, Fetched, MAX_RESOURCE_BODY_BYTES, RequestPreview, ResourceError, resource_output,
};
pub use search::{
    Effort, FailingCatalog, Freshness, Hit, Index, IndexError, InvalidCatalogUrl, Refreshing,
    catalog_url,
};
pub use stellar_agent_chain as chain;
pub use stellar_agent_protocol as protocol;
pub use wallet::{
    Asset, Config, Connection, FundError, FundStep, Funding, Holdings, ImportError,
    InvalidReceiver, KeyError, KeyStore, Keychain, Keys, Memo, Receiver, SendError, SendOrder,
    SendPlan, Sender, Sent, Wallet, WalletSigner, parse_secret,
};
