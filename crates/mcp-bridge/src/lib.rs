//! Every paid service on Stellar as an MCP tool.
//!
//! A [`Catalog`] turns providers' manifests into tools. A [`Bridge`] serves them and pays from a
//! wallet, within its policy; a [`Passthrough`] has its callers pay. Either is an rmcp handler for
//! every protocol version, to serve over [`stdio`] or [`http`].
//!
//! ```no_run
//! use stellar_agent_mcp_bridge::{Bridge, Catalog, stdio};
//! use stellar_agent_payment_client::{Connection, Wallet};
//! use stellar_agent_protocol::Mode;
//! use stellar_agent_transport::shutdown_signal;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let wallet = Wallet::open(Wallet::default_home()?).await?;
//! let client = wallet.client(Connection::default()).await?.with_signer(wallet.keys().signer()?);
//!
//! let names = wallet.home().join("tool-names.sqlite");
//! let catalog = Catalog::open(client.http().clone(), Mode::Production, names).await?;
//! catalog.add(["https://api.example.com"]).await?;
//!
//! let bridge = Bridge::new(wallet, client, catalog);
//! stdio::serve(bridge.clone(), shutdown_signal()).await?;
//! bridge.close().await;
//! # Ok(())
//! # }
//! ```

mod bridge;
mod catalog;
pub mod content;
mod handover;
pub mod http;
mod passthrough;
pub mod stdio;

pub use bridge::Bridge;
pub use catalog::{Catalog, CatalogError, Listed};
pub use handover::confirming;
pub use passthrough::Passthrough;
pub use rmcp;
pub use stellar_agent_database::Location;
