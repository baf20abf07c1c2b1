//! Asking the node about a payment.

use std::collections::HashSet;

use parking_lot::Mutex;
use stellar_agent_chain::rpc::Simulation;
use stellar_agent_chain::{LedgerClock, Rpc, RpcError};
use stellar_agent_protocol::Digest;
use tokio::sync::OnceCell;

use crate::checks::Offer;
use crate::fees::{Market, Price};
use crate::refusal::{Failure, Refusal};

/// Verified payments remembered, at least: minutes of a full network, in 320 kB.
const REMEMBERED: usize = 10_000;

pub(crate) struct Node {
    pub rpc: Rpc,
    pub market: Market,
    extra_expiry_ledgers: u32,
    /// Started by the first payment, so that an unused facilitator does not poll.
    clock: OnceCell<LedgerClock>,
}

impl Node {
    pub fn new(rpc: Rpc, extra_expiry_ledgers: u32) -> Self {
        Self { rpc, market: Market::default(), extra_expiry_ledgers, clock: OnceCell::new() }
    }

    pub async fn clock(&self) -> Result<&LedgerClock, RpcError> {
        self.clock.get_or_try_init(|| LedgerClock::start(self.rpc.clone())).await
    }

    pub fn running_clock(&self) -> Option<&LedgerClock> {
        self.clock.get()
    }

    /// Simulates the payment, which is the only check of its signature, nonce and funds.
    pub async fn simulate(&self, offer: &Offer) -> Result<Simulation, Failure> {
        let clock = self.clock().await?;
        let simulation = offer.payment.simulate(&self.rpc).await?.map_err(Refusal::Simulation)?;
        offer.check_simulation(&simulation, clock.latest(), self.extra_expiry_ledgers)?;
        Ok(simulation)
    }

    pub async fn price(
        &self,
        simulation: &Simulation,
        misses: u32,
        cap: u32,
    ) -> Result<Price, Refusal> {
        let rates = self.market.rates(&self.rpc, simulation.latest_ledger).await;
        rates.price(simulation.transaction_data.resource_fee, misses, cap)
    }
}

/// Calls whose signature `/verify` found good. Such a payment may queue without a simulation; it
/// gets one when its turn comes. The older half is forgotten when the newer is full.
#[derive(Default)]
pub(crate) struct Verified(Mutex<[HashSet<Digest>; 2]>);

impl Verified {
    pub fn insert(&self, call: Digest) {
        let [newer, older] = &mut *self.0.lock();
        if newer.len() >= REMEMBERED {
            *older = std::mem::take(newer);
        }
        newer.insert(call);
    }

    pub fn take(&self, call: Digest) -> bool {
        let [newer, older] = &mut *self.0.lock();
        newer.remove(&call) | older.remove(&call)
    }
}
