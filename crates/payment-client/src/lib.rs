//! Buy a service with USDC on Stellar: quote, approve, pay once, and get the result even if the
//! connection or the process dies on the way.
//!
//! ```no_run
//! use serde_json::json;
//! use stellar_agent_chain::{Keypair, Rpc};
//! use stellar_agent_payment_client::{Journal, PaymentClient};
//! use stellar_agent_protocol::{Amount, Network};
//!
//! # async fn buy(key: Keypair) -> Result<(), Box<dyn std::error::Error>> {
//! let rpc = Rpc::new("https://soroban-testnet.stellar.org", Network::Testnet)?;
//! let client = PaymentClient::new(rpc, Journal::open("journal.sqlite").await?).with_signer(key);
//!
//! let quote = client.quote("https://api.example.com", "text-stats", json!({"text": "hi"})).await?;
//! if quote.terms().price <= Amount::parse_usdc("0.05")? {
//!     let job = client.pay(quote.approve()).await?;
//!     println!("{:?}: {:?}", job.payment, job.output());
//! }
//! # Ok(())
//! # }
//! ```
//!
//! A job is in the [`Journal`] before its payment is signed, and the payment before it is sent, so
//! every future here can be dropped at any point: [`PaymentClient::recover`] takes it from there,
//! and never signs. Whether a job was paid is read from the chain, not from the provider.

mod answer;
mod client;
mod error;
mod follow;
mod job;
mod journal;
mod progress;
mod quote;
mod sign;

pub use answer::Trouble;
pub use client::PaymentClient;
pub use error::{PayError, QuoteError};
pub use job::{Ending, Job, Payment, Terms};
pub use journal::Journal;
pub use progress::Progress;
pub use quote::{Approved, Offer, Quote};
