//! Provider Standard v1 and x402 v2: their messages, JSON Schemas and rules, with no I/O.
//!
//! ```
//! use serde_json::json;
//! use stellar_agent_protocol::manifest::{Mode, PaymentOption, ProviderInfo, Service};
//! use stellar_agent_protocol::x402::{PaymentRequired, Resource};
//! use stellar_agent_protocol::{Address, Amount, Manifest, Network, challenge};
//!
//! // A provider describes what it sells.
//! let object = json!({ "type": "object" });
//! let price = Amount::parse_usdc("0.01")?;
//! let offer = Manifest::new(
//!     ProviderInfo::new("Text tools"),
//!     "https://api.example.com",
//!     PaymentOption::new(Network::Testnet, Address::Account([7; 32]), 60),
//!     vec![Service::new("text-stats", "Counts words.", price, object.clone(), object)],
//! );
//!
//! // A buyer reads that, and holds each 402 to it.
//! let url = "https://api.example.com/.well-known/stellar-agent-services.json";
//! let manifest = Manifest::read(&serde_json::to_vec(&offer)?, url, Mode::Production)?;
//! let service = &manifest.services[0];
//! let resource = Resource::new(manifest.create_job_url(&service.name));
//! let mut asked = PaymentRequired::new(resource, manifest.requirements(service));
//! asked.accepts[0].amount = "900000".to_owned();
//!
//! assert_eq!(
//!     challenge::check(&json!(asked), &manifest, service).to_string(),
//!     r#"[P4] /accepts/0/amount: differs from the manifest, which says "100000""#,
//! );
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod address;
mod amount;
pub mod challenge;
mod digest;
pub mod documents;
mod finding;
pub mod flags;
pub mod header;
pub mod job;
mod job_key;
pub mod json;
pub mod manifest;
mod network;
mod pointer;
pub mod problem;
pub mod schema;
mod text;
pub mod verification;
mod wire;
pub mod x402;

pub use address::{AccountId, Address};
pub use amount::{Amount, AmountError};
pub use digest::Digest;
pub use finding::{Finding, Findings, Severity};
pub use jiff::Timestamp;
pub use job::{
    Charge, Charged, FailureCode, JobStatus, JobView, PaymentReceipt, QueuePlace, RefundReceipt,
};
pub use job_key::{JobId, JobToken, TokenHash};
pub use json::{JsonError, binding_hash};
pub use manifest::{Manifest, Mode};
pub use network::Network;
pub use problem::{InputError, Problem, ProblemCode};
pub use schema::Schema;
pub use text::{printable, spreadsheet_text};
pub use verification::{Hashed, ValidationRequest, VerificationReceipt};
pub use wire::ParseError;

/// The `standard` field of every document of Provider Standard v1.
pub const STANDARD: &str = "stellar-agent-services/provider@1";
