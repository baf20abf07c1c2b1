//! What a transaction of our own bids, and how long it stays valid.

use std::time::Duration;

use stellar_agent_protocol::Timestamp;

use crate::{BASE_FEE, Rpc, RpcError};

/// 0.01 XLM. Above that, waiting for a quieter ledger is the better deal.
const HIGHEST_BID: u64 = 100_000;
/// Long enough for a busy network, and short enough to wait out.
const TRANSACTION_LIFETIME: Duration = Duration::from_secs(90);

/// An inclusion fee well above what recent ledgers took. The network charges only what it must.
pub async fn bid(rpc: &Rpc, is_contract_call: bool) -> Result<u32, RpcError> {
    let stats = rpc.get_fee_stats().await?;
    let recent = if is_contract_call { stats.soroban_inclusion_fee } else { stats.inclusion_fee };
    Ok(recent.p90.saturating_mul(2).clamp(BASE_FEE.into(), HIGHEST_BID) as u32)
}

/// The usual [`time_bound`]: 90 seconds away.
pub fn valid_until(chain_time: Timestamp) -> Timestamp {
    time_bound(chain_time, TRANSACTION_LIFETIME)
}

/// When a transaction signed now has had its `lifetime`. `chain_time` is when the latest ledger
/// closed, and counts if this machine's clock is behind.
pub fn time_bound(chain_time: Timestamp, lifetime: Duration) -> Timestamp {
    Timestamp::now().max(chain_time).checked_add(lifetime).unwrap_or(Timestamp::MAX)
}
