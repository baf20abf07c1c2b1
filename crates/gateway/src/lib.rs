//! Sell an existing HTTP API to AI agents for USDC on Stellar, from a config file.
//!
//! The gateway takes the payment, keeps the job and calls the API. It holds no key.
//!
//! ```
//! use serde_json::json;
//! use stellar_agent_gateway::{ConfigFile, Gateway, Overrides};
//! use stellar_agent_transport::{Server, shutdown_signal};
//! # use stellar_agent_chain::{Keypair, Rpc};
//! # use stellar_agent_payment_client::{Journal, PaymentClient};
//! # use stellar_agent_protocol::Amount;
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
//! # let api_url = format!("http://{}/count", listener.local_addr()?);
//! # let answer = async || axum::Json(json!({ "words": 2 }));
//! # tokio::spawn(axum::serve(listener, axum::Router::new().route("/count", axum::routing::post(answer))).into_future());
//! let server = Server::bind(([127, 0, 0, 1], 0).into(), None).await?;
//! let url = server.url();
//! let config = json!({
//!     "baseUrl": url,
//!     "network": "stellar:testnet",
//!     "payTo": seller.to_string(),
//!     "rpcUrl": devnet.rpc_url(),
//!     "facilitator": devnet.facilitator_url(),
//!     "provider": { "name": "Word tools" },
//!     "services": [{
//!         "name": "count",
//!         "description": "Counts the words in a text.",
//!         "price": "0.01",
//!         "inputSchema": { "type": "object" },
//!         "outputSchema": { "type": "object" },
//!         "upstream": { "url": api_url },
//!     }],
//! });
//! let path = folder.path().join("provider.config.json");
//! std::fs::write(&path, config.to_string())?;
//!
//! let gateway = Gateway::start(ConfigFile::read(path)?.resolve(&Overrides::default())?).await?;
//! tokio::spawn(async move { gateway.serve(server, shutdown_signal()).await });
//!
//! let quote = buyer.quote(&url, "count", json!({ "text": "two words" })).await?;
//! let job = buyer.pay(quote.approve()).await?;
//! assert_eq!(job.output().map(|output| output.get()), Some(r#"{"words":2}"#));
//! assert_eq!(devnet.usdc_balance(seller), Amount::parse_usdc("0.01")?);
//! # Ok(())
//! # }
//! ```

pub mod config;
mod gateway;
mod raw_json;
pub mod upstream;

pub use crate::{
    config::{Config, ConfigErrors, ConfigFile, Overrides},
    gateway::{Gateway, ReloadError},
};
