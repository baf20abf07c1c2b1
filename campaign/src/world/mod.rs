//! Every server, with a proxy on each link between them.

mod api;
mod chain;
mod market;
mod network;
mod sellers;

use std::sync::Arc;

use anyhow::Result;

pub use chain::{Account, Chain, PAYMENT_LEDGERS};
pub use network::Network;

use crate::buyers::Wallet;
use crate::process::Program;
use crate::run::Run;
use crate::supervisor::Server;
use crate::workload::{WALLETS, Ware};
use market::Market;

pub struct World {
    pub run: Arc<Run>,
    pub chain: Chain,
    /// Every server but the devnet.
    pub servers: Vec<Server>,
    pub wares: Vec<Ware>,
    /// For each seller, the command that sends the refunds it owes.
    pub refunds: Vec<Program>,
    pub network: Network,
    pub wallets: Vec<Wallet>,
}

impl World {
    pub async fn start(run: &Arc<Run>) -> Result<Self> {
        let chain = Chain::start(run).await?;
        let facilitators = chain.start_facilitators().await?;
        let api = api::start(run).await?;
        let mut market = Market::new(run, &chain, facilitators);
        market.open_provider("sqlite", None).await?;
        match market.new_database("postgres").await? {
            Some(database) => market.open_provider("postgres", Some(database)).await?,
            None => run.say("no --postgres: every store is SQLite"),
        }
        market.open_gateway(&api).await?;
        let network = Network::open(&mut market, &api).await?;
        let Market { servers, wares, refunds, .. } = market;

        let mut wallets = Vec::new();
        for number in 0..WALLETS {
            let name = format!("wallet-{number}");
            let (account, rpc) = (chain.account().await?, chain.rpc_for(&name).await?);
            wallets
                .push(Wallet::set_up(run, number, account.address, &account.secret, &rpc).await?);
        }
        Ok(Self { run: run.clone(), chain, servers, wares, refunds, network, wallets })
    }
}
