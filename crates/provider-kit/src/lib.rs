//! Sell a Rust function to AI agents for USDC on Stellar.
//!
//! This is a complete paid service. It holds no secret key, and a buyer who has paid gets the
//! result even if the connection drops or the process is killed.
//!
//! ```no_run
#![doc = include_str!("../examples/word_count.rs")]
//! ```
//!
//! With the `testing` feature, a service can be bought on a Stellar network in this process:
//!
//! ```
//! use serde_json::{Map, Value, json};
//! use stellar_agent_provider_kit::{Service, testing::Market};
//!
//! # #[tokio::main] async fn main() -> Result<(), stellar_agent_provider_kit::testing::Error> {
//! let count = async |input: Map<String, Value>, _job| Ok(json!({ "keys": input.len() }));
//! let service = Service::new("count-keys", "Counts an object's keys.", "0.01", count)
//!     .output_schema(json!({ "type": "object", "required": ["keys"] }));
//!
//! let market = Market::start([service]).await?;
//! assert_eq!(market.call("count-keys", json!({ "a": 1, "b": 2 })).await?["keys"], 2);
//! assert_eq!(market.earnings().usdc().to_string(), "0.01");
//! # Ok(()) }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Describe a function for sale | [`Service`] |
//! | Describe the provider | [`Listing`] |
//! | Name the RPC, facilitator and store | [`Settings`] |
//! | Serve it, alone or inside an axum app | [`Provider`] |
//! | Serve many listings that change while running | [`Engine`], [`Bookkeeper`] |
//! | See sales and refunds owed | [`Books`] |
//! | Test a service with a real payment | `testing`, behind the feature of that name |

mod books;
mod capacity;
mod catalog;
mod challenge;
mod discovery;
mod engine;
mod error;
mod facilitator;
mod files;
mod handler;
mod http;
mod listing;
mod offload;
mod presentation;
mod provider;
mod rate_limit;
mod refunds;
mod sale;
mod service;
mod settings;
mod state;
mod store;
mod telemetry;
mod terms;
#[cfg(feature = "testing")]
pub mod testing;
mod text;
mod time;
mod view;

pub use object_store;
pub use stellar_agent_database as database;
pub use stellar_agent_protocol as protocol;
pub use stellar_agent_protocol::{Address, Network, manifest::DataUse};
pub use stellar_agent_transport as transport;

pub use crate::{
    books::{Bookkeeper, Books, ReceiptSigner},
    capacity::Capacity,
    engine::Engine,
    error::StartError,
    facilitator::check_facilitator,
    files::{FileError, FileLocation},
    handler::{Handler, Job, ServiceError},
    listing::Listing,
    provider::Provider,
    rate_limit::{Limiter, RateLimit},
    refunds::PendingRefund,
    sale::{Payer, PaymentState, Sale},
    service::Service,
    settings::Settings,
};
