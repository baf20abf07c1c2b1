//! An x402 facilitator for `exact` payments on Stellar.
//!
//! A Stellar account sends one transaction per ledger, so each settlement leases a *channel*
//! account of its own, and payments beyond the pool wait their turn. A payment is reported as
//! settled at most once, which is what stock sellers rely on against replay.
//!
//! The [router](Facilitator::router) authenticates nobody and spends the fee payer's XLM on fees:
//! keep it on a private address, or use [`Facilitator::router_with`] and [`ApiKeys`]. The
//! [`provision`] module makes the channels from the fee payer's key.
//!
//! ```
//! use stellar_agent_chain::{Keypair, Rpc};
//! use stellar_agent_facilitator::{Facilitator, Settings};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let devnet = stellar_agent_devnet::Devnet::builder().channels(0).start().await?;
//! // The fee payer holds the XLM. The channels exist, and send nothing else.
//! let (fee_payer, channel) = (Keypair::random(), Keypair::random());
//! devnet.create_account(fee_payer.account()).await?;
//! devnet.create_account(channel.account()).await?;
//!
//! let rpc = Rpc::new(devnet.rpc_url(), devnet.network())?;
//! let facilitator = Facilitator::start(rpc, fee_payer, vec![channel], Settings::default()).await?;
//! assert_eq!(facilitator.status().free_channels, 1);
//!
//! let app = axum::Router::new().nest("/facilitator", facilitator.router());
//! # let _: axum::Router = app;
//! # Ok(())
//! # }
//! ```

mod access;
mod budget;
mod channels;
mod checks;
mod claims;
mod effects;
mod engine;
mod facilitator;
mod fees;
mod flight;
mod funds;
mod http;
pub mod provision;
mod rates;
mod refusal;
mod settings;
mod settle;
mod status;
pub mod store;
mod verify;
mod watcher;

pub use crate::access::{Access, ApiKeys, InvalidApiKeys};
pub use crate::facilitator::Facilitator;
pub use crate::refusal::Outage;
pub use crate::settings::{Settings, StartError};
pub use crate::status::{Problem, Status};
