//! A local Stellar network, for development and tests.
//!
//! Contract calls run on the real Soroban host, against the real USDC asset contract, behind the
//! Stellar RPC API. The network's awkward rules are kept: a transaction confirms only when a ledger
//! closes, each source account may queue one, ledgers fill up, fees are charged and history ages
//! out. Tests can close ledgers by hand and inject [`Faults`].
//!
//! ```
//! use stellar_agent_devnet::Devnet;
//! use stellar_agent_protocol::{AccountId, Amount};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let devnet = Devnet::builder().manual_ledgers().start().await?;
//! let buyer = AccountId([7; 32]);
//! devnet.fund(buyer, Amount::parse_usdc("5")?).await?;
//! assert_eq!(devnet.usdc_balance(buyer), Amount::parse_usdc("5")?);
//!
//! // Point the code under test at `devnet.rpc_url()`, then confirm what it sent.
//! assert_eq!(devnet.close_ledger(), 2);
//! assert!(devnet.transfers().is_empty());
//! # Ok(())
//! # }
//! ```

mod builder;
mod closer;
mod codec;
mod devnet;
mod error;
mod facilitator;
mod faults;
mod funding;
mod history;
mod ledger;
mod node;
mod rpc;
mod service;
mod store;
mod transfers;

pub use crate::{
    builder::DevnetBuilder, devnet::Devnet, error::DevnetError, faults::Faults,
    ledger::rules::XLM_PER_USDC, transfers::Transfer,
};

/// The port that `stellar-devnet` listens on unless told otherwise.
pub const DEFAULT_PORT: u16 = 8402;
