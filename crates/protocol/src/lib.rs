//! Provider Standard v1 and x402 v2 messages, their JSON Schemas and their rules.

mod address;
mod amount;
mod digest;
pub mod header;
pub mod job;
mod job_key;
mod network;
pub mod problem;
mod wire;
pub mod x402;

pub use address::{AccountId, Address};
pub use amount::{Amount, AmountError};
pub use digest::Digest;
pub use jiff::Timestamp;
pub use job::{Charge, Charged, FailureCode, JobStatus, JobView, PaymentReceipt, QueuePlace};
pub use job_key::{JobId, JobToken, TokenHash};
pub use network::Network;
pub use problem::{InputError, Problem, ProblemCode};
pub use wire::ParseError;

/// The `standard` field of every document of Provider Standard v1.
pub const STANDARD: &str = "stellar-agent-services/provider@1";
