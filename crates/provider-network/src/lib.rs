//! One paid endpoint, many providers, exact revenue share.
//!
//! A provider registers a plain `/execute` URL. The [`Network`] sells its tools, routes calls to
//! it with failover, and pays it its share in USDC on Stellar.
//!
//! Providers join over HTTP. This network starts with one endpoint of the operator's own:
//!
//! ```
//! use serde_json::json;
//! use stellar_agent_database::Location;
//! use stellar_agent_provider_kit::Settings;
//! use stellar_agent_provider_network::{Network, Options};
//! use stellar_agent_transport::{Server, shutdown_signal};
//! # use stellar_agent_chain::{Keypair, Rpc};
//! # use stellar_agent_payment_client::{Journal, PaymentClient};
//! # use stellar_agent_protocol::Amount;
//! # use stellar_agent_transport::{Bytes, Limits, http};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let ledger = std::time::Duration::from_millis(100);
//! # let devnet = stellar_agent_devnet::Devnet::builder().ledger_interval(ledger).channels(4).start().await?;
//! # let (key, seller) = (Keypair::random(), Keypair::random().account());
//! # devnet.fund(key.account(), Amount::parse_usdc("1")?).await?;
//! # devnet.fund(seller, Amount::ZERO).await?;
//! # let folder = tempfile::tempdir()?;
//! # let journal = Journal::open(folder.path().join("journal.sqlite")).await?;
//! # let rpc = Rpc::new(devnet.rpc_url(), devnet.network())?;
//! # let buyer = PaymentClient::new(rpc, journal).with_signer(key).development();
//! # let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
//! # let api_url = format!("http://{}/execute", listener.local_addr()?);
//! # let answer = async || axum::Json(json!({ "output": { "words": 2 } }));
//! # tokio::spawn(axum::serve(listener, axum::Router::new().route("/execute", axum::routing::post(answer))).into_future());
//! let server = Server::bind(([127, 0, 0, 1], 0).into(), None).await?;
//! let url = server.url();
//! let network = Network::start(Options {
//!     config: serde_json::from_value(json!({
//!         "catalog": [{ "tool_name": "count", "price_usd": "0.01" }],
//!         "pinned_targets": [{ "id": "house", "endpoint_url": api_url, "tool_names": ["count"] }],
//!     }))?,
//!     settings: Settings::new(devnet.network()).facilitator_url(devnet.facilitator_url()),
//!     rpc_url: devnet.rpc_url(),
//!     database: Location::File(folder.path().join("network.sqlite")),
//!     public_url: url.clone(),
//!     pay_to: seller.into(),
//!     secret: "in production, 32 or more random characters".into(),
//!     operator_token: None,
//!     registration_token: None,
//!     source: None,
//!     dev: true,
//!     resolver: None,
//! })
//! .await?;
//! tokio::spawn(async move { network.serve(server, shutdown_signal()).await });
//!
//! // Each row of `GET /v1/catalog` names a manifest, from which any x402 client can buy.
//! # let request = http::Request::get(format!("{url}/v1/catalog")).body(Bytes::new())?;
//! # let limits = Limits { deadline: std::time::Duration::from_secs(30), max_body: 1 << 20 };
//! # let catalog: serde_json::Value = serde_json::from_slice(buyer.http().send(request, limits).await?.body())?;
//! let manifest_url = catalog["entries"][0]["manifest_url"].as_str().ok_or("not on sale")?;
//! let quote = buyer.quote(manifest_url, "count", json!({ "text": "two words" })).await?;
//! let job = buyer.pay(quote.approve()).await?;
//! assert_eq!(job.output().map(|output| output.get()), Some(r#"{"words":2}"#));
//! assert_eq!(devnet.usdc_balance(seller), Amount::parse_usdc("0.01")?);
//! # Ok(())
//! # }
//! ```

mod api;
pub mod audit;
#[cfg(feature = "cli")]
pub mod cli;
pub mod config;
mod contract;
pub mod credits;
pub mod directory;
pub mod ens;
pub mod ledger;
mod network;
mod options;
mod pages;
pub mod payouts;
pub mod providers;
pub mod receipts;
mod report;
pub mod routing;
pub mod secrets;
pub mod shop;
mod usd;

pub use crate::{
    config::Config,
    directory::Directory,
    network::{Network, Parts, StartError},
    options::Options,
};
