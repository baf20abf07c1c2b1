//! HTTP in both directions, with a bound on everything.
//!
//! Out: an [`HttpClient`] gives every call a deadline and a size cap and never follows a redirect.
//! A [guarded](HttpClient::guarded) one also keeps a stranger's URL away from private addresses.
//!
//! In: a [`Server`] runs an axum router with optional TLS, drops slow peers, and stops gracefully.
//! [`health_router`] and [`Metrics`] add `/healthz` and `/metrics`.
//!
//! The `cli` feature adds the `cli` module: flags, logging and exit codes for binaries.
//!
//! ```
//! use std::time::Duration;
//! use stellar_agent_transport::{Bytes, HttpClient, Limits, Server, health_router, http, shutdown_signal};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let server = Server::bind("127.0.0.1:0".parse()?, None).await?;
//! let request = http::Request::get(format!("{}/healthz", server.url())).body(Bytes::new())?;
//! tokio::spawn(server.serve(health_router(), shutdown_signal()));
//!
//! let limits = Limits { deadline: Duration::from_secs(30), max_body: 1024 };
//! let response = HttpClient::trusted().send(request, limits).await?;
//! assert_eq!(response.body(), r#"{"status":"ok"}"#);
//! # Ok(())
//! # }
//! ```

mod bearer;
mod blocking;
mod causes;
#[cfg(feature = "cli")]
pub mod cli;
mod client;
mod health;
mod metrics;
mod retry_after;
mod server;
mod signal;
#[cfg(feature = "testing")]
pub mod testing;

pub use bytes::Bytes;
pub use http;

pub use crate::bearer::bearer_token;
pub use crate::blocking::off_runtime;
pub use crate::causes::Causes;
pub use crate::client::{HttpClient, HttpError, Limits, Reach, Resolution, Resolve};
pub use crate::health::{health_router, health_router_with};
pub use crate::metrics::{Metrics, MetricsError};
pub use crate::retry_after::retry_after;
pub use crate::server::{Server, ServerError, ServerLimits, TlsFiles};
pub use crate::signal::shutdown_signal;

type BoxError = Box<dyn std::error::Error + Send + Sync>;
