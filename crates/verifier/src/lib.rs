//! Checks a provider against Provider Standard v1, and turns the result into evidence.
//!
//! A check fails only on what the provider did. When the verifier cannot finish one for reasons of
//! its own, the check is skipped and earns nothing.
//!
//! ```
//! use stellar_agent_verifier::{Options, Verifier};
//! # use stellar_agent_chain::Keypair;
//! # use stellar_agent_protocol::Amount;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let ledger = std::time::Duration::from_millis(100);
//! # let devnet = stellar_agent_devnet::Devnet::builder().ledger_interval(ledger).channels(4).start().await?;
//! # let seller = Keypair::random().account();
//! # devnet.fund(seller, Amount::ZERO).await?;
//! # let folder = tempfile::tempdir()?;
//! # use stellar_agent_provider_kit::{Listing, Provider, Service, Settings};
//! # type Object = serde_json::Map<String, serde_json::Value>;
//! # let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
//! # let origin = format!("http://{}", listener.local_addr()?);
//! # let echo = Service::new("echo", "Echoes.", "0.01", async |input: Object, _job| Ok(input));
//! # let settings = Settings::new(devnet.network()).rpc_url(devnet.rpc_url())
//! #     .facilitator_url(devnet.facilitator_url()).database(folder.path().join("jobs.sqlite"));
//! # let provider = Provider::start(settings, Listing::new("Echo", &origin, seller).service(echo)).await?;
//! # tokio::spawn(axum::serve(listener, provider.site()).into_future());
//! # let manifest_url = provider.manifest_url().to_string();
//! // A provider on this machine. With no `payer`, nothing is bought, and level 1 is the highest.
//! let options = Options { dev: true, rpc: Some(devnet.rpc_url()), ..Options::default() };
//! let report = Verifier::new(options).run(&manifest_url).await;
//!
//! for finding in report.checks.iter().flat_map(|outcome| &outcome.findings) {
//!     println!("[{}] {}\n  {}", finding.rule, finding.message, finding.rule.fix());
//! }
//! assert_eq!(u8::from(report.level()), 1);
//! # Ok(())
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
