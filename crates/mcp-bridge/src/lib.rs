//! Every paid service on Stellar as an MCP tool.

mod bridge;
mod catalog;
pub mod content;
mod handover;
pub mod http;
mod passthrough;
pub mod stdio;

pub use bridge::Bridge;
pub use catalog::{Catalog, CatalogError, Listed};
pub use handover::confirming;
pub use passthrough::Passthrough;
pub use rmcp;
pub use stellar_agent_database::Location;

/// Runs work on a stranger's schema or output, which can take seconds, away from other calls.
async fn off_runtime<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_shutting_down)) => std::future::pending().await,
    }
}
