//! An x402 facilitator for `exact` payments on Stellar.
//!
//! A Stellar account sends one transaction per ledger, so each settlement leases a *channel*
//! account of its own, and payments beyond the pool wait their turn. A payment is reported as
//! settled at most once, which is what stock sellers rely on against replay.
//!
//! The [router](Facilitator::router) authenticates nobody and spends the channels' XLM on fees:
//! keep it on a private address, or put a layer in front of it.
//!
//! ```
//! use stellar_agent_chain::{Keypair, Rpc};
//! use stellar_agent_facilitator::Facilitator;
//! use stellar_agent_protocol::Network;
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let rpc = Rpc::new("http://127.0.0.1:8402/rpc", Network::Testnet)?;
//! // Real channels are accounts that exist, hold XLM, and send nothing else.
//! let facilitator = Facilitator::new(rpc, [Keypair::random(), Keypair::random()])?;
//! assert!(facilitator.supported().exact(Network::Testnet).is_some());
//!
//! let app = axum::Router::new().nest("/facilitator", facilitator.router());
//! # let _: axum::Router = app;
//! # Ok(())
//! # }
//! ```

mod channels;
mod checks;
mod claims;
mod facilitator;
mod http;
mod refusal;
mod settings;
mod settle;
mod verify;

pub use crate::facilitator::Facilitator;
pub use crate::refusal::Outage;
pub use crate::settings::{Settings, SetupError};
