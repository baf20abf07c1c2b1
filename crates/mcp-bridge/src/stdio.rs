//! Serving the host that started this process.

use rmcp::service::ServerInitializeError;
use rmcp::{ServerHandler, ServiceExt};
use tokio_util::sync::CancellationToken;

/// The host did not open the conversation as MCP says. Its message is left out, since it may hold
/// a payment.
#[derive(Debug, thiserror::Error)]
#[error(
    "the first message on stdin did not open an MCP conversation; \
     have an MCP host start this command, or give --port"
)]
#[non_exhaustive]
pub struct HandshakeError;

/// Serves `handler` on stdin and stdout, until stdin closes or `shutdown` completes.
pub async fn serve(
    handler: impl ServerHandler,
    shutdown: impl Future<Output = ()>,
) -> Result<(), HandshakeError> {
    let stopping = CancellationToken::new();
    let conversation = async {
        let transport = crate::confirming(rmcp::transport::stdio());
        match handler.serve_with_ct(transport, stopping.clone()).await {
            Ok(running) => drop(running.waiting().await),
            Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => {}
            Err(_) => return Err(HandshakeError),
        }
        Ok(())
    };
    let stop = async {
        shutdown.await;
        stopping.cancel();
        std::future::pending().await
    };
    tokio::select! {
        result = conversation => result,
        result = stop => result,
    }
}
