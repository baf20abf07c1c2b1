use std::{
    fmt,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use stellar_agent_protocol::{AccountId, Address, Amount, Network, Timestamp};

use crate::{
    DevnetBuilder, DevnetError, Faults, Transfer,
    closer::CloserHandle,
    codec,
    ledger::{
        accounts,
        genesis::{self, Gift},
    },
    node::Node,
    service::{Ready, Service},
};

/// A running local network. Dropping it stops it, and frees its port and data folder.
pub struct Devnet {
    node: Arc<Node>,
    closer: CloserHandle,
    url: String,
    service: Service,
}

impl Devnet {
    /// Settings to start from: testnet's passphrase, 5 s ledgers, a free loopback port, no disk.
    pub fn builder() -> DevnetBuilder {
        DevnetBuilder::default()
    }

    pub(crate) fn new(service: Service, Ready { node, closer, url }: Ready) -> Self {
        Self { node, closer, url, service }
    }

    /// The network whose passphrase and USDC this one uses.
    pub fn network(&self) -> Network {
        self.node.rules.network
    }

    /// The origin, such as `http://127.0.0.1:8402`.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// The Stellar RPC endpoint.
    pub fn rpc_url(&self) -> String {
        format!("{}/rpc", self.url)
    }

    /// The x402 facilitator's base URL.
    pub fn facilitator_url(&self) -> String {
        format!("{}/facilitator", self.url)
    }

    /// Closes a ledger now, and returns the latest sequence. Blocks while its transactions run.
    pub fn close_ledger(&self) -> u32 {
        self.close_ledgers(1)
    }

    /// Closes `count` ledgers now, and returns the latest sequence.
    pub fn close_ledgers(&self, count: u32) -> u32 {
        self.closer.close(count);
        self.latest_ledger()
    }

    /// Moves the network's clock ahead of the wall clock for good, in whole seconds, rounded up.
    /// The next ledger shows it.
    pub fn advance_time(&self, by: Duration) {
        self.node.advance_time(by);
    }

    /// The sequence of the latest ledger. A new network starts at 1.
    pub fn latest_ledger(&self) -> u32 {
        self.node.state().sequence()
    }

    /// When the latest ledger closed, to the second.
    pub fn latest_close_time(&self) -> Timestamp {
        codec::timestamp(self.node.state().close_time())
    }

    /// Waits until ledger `sequence` has closed.
    pub async fn wait_for_ledger(&self, sequence: u32) {
        drop(self.node.latest.subscribe().wait_for(|latest| *latest >= sequence).await);
    }

    /// How many transactions are queued for a ledger.
    pub fn pending(&self) -> usize {
        *self.node.pending.borrow()
    }

    /// Waits until at least `count` transactions are queued at once.
    pub async fn wait_for_pending(&self, count: usize) {
        drop(self.node.pending.subscribe().wait_for(|pending| *pending >= count).await);
    }

    /// Adds USDC to an account or a contract. An account is created, and given a trustline, if it
    /// lacks them. It is usable on return: no ledger closes, and no transfer is recorded.
    pub async fn fund(&self, holder: impl Into<Address>, usdc: Amount) -> Result<(), DevnetError> {
        self.closer.give(vec![Gift::Usdc(holder.into(), usdc.units())]).await
    }

    /// Creates an account with 10,000 XLM and no trustline, unless it exists.
    pub async fn create_account(&self, account: AccountId) -> Result<(), DevnetError> {
        self.closer.give(vec![Gift::Account(account.0)]).await
    }

    /// Registers an 8004 agent of `owner`'s for each URI, and returns their ids. They are there on
    /// return: no ledger closes, and there is no event, as for agents older than the RPC's history.
    pub async fn register_agents(
        &self,
        owner: AccountId,
        uris: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Vec<u32>, DevnetError> {
        let uris = uris.into_iter().map(Into::into).collect();
        self.closer.register(owner, uris).await
    }

    /// The USDC held; zero without a trustline.
    pub fn usdc_balance(&self, holder: impl Into<Address>) -> Amount {
        genesis::usdc_balance(&self.node.rules, &self.node.state().entries, holder.into())
    }

    /// An account's XLM in stroops, reserve included, if the account exists.
    pub fn xlm_balance(&self, account: AccountId) -> Option<i64> {
        let state = self.node.state();
        accounts::account(&state.entries, &codec::account(account.0)).map(|it| it.balance)
    }

    /// Every successful USDC transfer in order, also those that the RPC has forgotten, up to the
    /// latest million. After a restart it begins with the kept history.
    pub fn transfers(&self) -> Vec<Transfer> {
        self.node.transfers.lock().iter().copied().collect()
    }

    /// How many HTTP requests [`rpc_url`](Self::rpc_url) has received. The built-in facilitator's
    /// are not among them.
    pub fn rpc_requests(&self) -> u64 {
        self.node.rpc_requests.load(Ordering::Relaxed)
    }

    /// The switches that make this network misbehave.
    pub fn faults(&self) -> Faults {
        self.node.faults.clone()
    }

    /// Waits until ledgers no longer close, as after a failed write to the data folder.
    pub async fn halted(&self) -> DevnetError {
        drop(self.node.halted.subscribe().wait_for(|is_halted| *is_halted).await);
        DevnetError::Stopped
    }

    /// Stops listening, lets running requests finish, and then stops.
    pub async fn shutdown(self) {
        self.service.drain().await;
    }
}

impl fmt::Debug for Devnet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Devnet").field("url", &self.url).finish_non_exhaustive()
    }
}
