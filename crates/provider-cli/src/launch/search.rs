//! Finding a registration whose id was never saved, as in a fresh checkout.

use anyhow::Result;
use futures_util::future::try_join_all;
use stellar_agent_chain::registry::Registries;
use stellar_agent_protocol::AccountId;
use stellar_agent_transport::HttpClient;

use super::agent::Agent;
use super::standing::CONCURRENT_READS;

/// The registry has no index by owner, so each agent costs a read.
const NEWEST_AGENTS: u32 = 1_000;

/// The newest agent from `first_id` on that `owner` has registered for `manifest_url`, and the id
/// where a later search can start.
pub(super) async fn own_agent(
    registries: &Registries,
    http: &HttpClient,
    owner: AccountId,
    manifest_url: &str,
    first_id: u32,
) -> Result<(Option<Agent>, u32)> {
    let identity = registries.identity();
    let total = identity.total_agents().await?;
    let ids: Vec<_> = (first_id.max(total.saturating_sub(NEWEST_AGENTS))..total).rev().collect();
    for batch in ids.chunks(CONCURRENT_READS) {
        let owners = try_join_all(batch.iter().map(|id| identity.owner(*id))).await?;
        for (id, _) in batch.iter().zip(owners).filter(|(_, it)| *it == Some(owner.into())) {
            // Anyone can give the owner an agent of their own making, but that clears its wallet.
            let agent = Agent::read(registries, http, *id).await?;
            if let Some(agent) = agent
                && agent.wallet.is_some()
                && agent.listing_problem(manifest_url).is_none()
            {
                return Ok((Some(agent), total));
            }
        }
    }
    Ok((None, total))
}
