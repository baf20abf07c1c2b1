//! Asking the node about a payment.

use stellar_agent_chain::rpc::Simulation;
use stellar_agent_chain::{LedgerClock, Rpc, RpcError};
use tokio::sync::OnceCell;

use crate::Settings;
use crate::checks::Offer;
use crate::refusal::{Failure, Refusal};

/// The RPC node. It is first called on the first payment, so it may start after the facilitator.
pub(crate) struct Node {
    pub rpc: Rpc,
    clock: OnceCell<LedgerClock>,
}

impl Node {
    pub fn new(rpc: Rpc) -> Self {
        Self { rpc, clock: OnceCell::new() }
    }

    pub async fn clock(&self) -> Result<&LedgerClock, RpcError> {
        let start = || async {
            self.rpc.check_network().await?;
            LedgerClock::start(self.rpc.clone()).await
        };
        self.clock.get_or_try_init(start).await
    }

    /// Simulates the payment, which is the only check of its signature, nonce and funds.
    pub async fn verify(&self, offer: &Offer, settings: &Settings) -> Result<Simulation, Failure> {
        let clock = self.clock().await?;
        let simulation = offer.payment.simulate(&self.rpc).await?.map_err(Refusal::Simulation)?;
        offer.check_simulation(&simulation, clock.latest(), settings)?;
        Ok(simulation)
    }
}
