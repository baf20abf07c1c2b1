//! Checks a provider against Provider Standard v1, and turns the result into evidence.
//!
//! A check fails only on what the provider did. When the verifier cannot finish one for reasons of
//! its own, the check is skipped and earns nothing.
//!
//! ```no_run
//! use stellar_agent_verifier::{Options, Verifier};
//!
//! # async fn example() {
//! let verifier = Verifier::new(Options::default());
//! let report = verifier.run("https://api.example.com/.well-known/stellar-agent-services.json").await;
//!
//! for finding in report.checks.iter().flat_map(|outcome| &outcome.findings) {
//!     println!("[{}] {}\n  {}", finding.rule, finding.message, finding.rule.fix());
//! }
//! println!("level {}", u8::from(report.level()));
//! # }
//! ```

mod badge;
mod checks;
mod client;
mod context;
mod inputs;
mod notes;
mod options;
pub mod page;
mod payer;
mod publish;
mod report;
mod rules;
mod run;
mod text;
pub mod watch;
pub mod words;

pub use stellar_agent_protocol::Severity;
pub use stellar_agent_protocol::verification::{Check, CheckStatus, Level};

pub use badge::Badge;
pub use inputs::sample_call;
pub use options::{OnProgress, Options, Progress};
pub use payer::{Budget, Payer, PayerError, PayerLimits};
pub use publish::{Answer, PublishError, Publisher};
pub use report::{Finding, Outcome, ReceiptError, Report};
pub use rules::Rule;
pub use run::Verifier;
