use std::time::Duration;

use stellar_agent_protocol::Network;

use crate::Rpc;

const DEFAULT_ORIGIN: &str = "http://127.0.0.1:8402";
/// Something else may be listening on the port, and never answer.
const PATIENCE: Duration = Duration::from_secs(2);

/// The origin of `stellar-devnet` on its default port, if it is running and imitates `network`.
/// Its RPC is at `/rpc`, and its facilitator at `/facilitator`.
pub async fn local_devnet(network: Network) -> Option<&'static str> {
    let answer = Rpc::connect(format!("{DEFAULT_ORIGIN}/rpc"), network);
    matches!(tokio::time::timeout(PATIENCE, answer).await, Ok(Ok(_))).then_some(DEFAULT_ORIGIN)
}
