//! The built-in x402 facilitator: the real one, which knows the devnet only as an RPC URL.

use std::{future::pending, net::Ipv4Addr};

use axum::Router;
use stellar_agent_chain::{Keypair, Rpc};
use stellar_agent_facilitator::{Facilitator, Settings};
use stellar_agent_protocol::{Digest, Network};
use stellar_agent_transport::Server;

use crate::{DevnetError, closer::CloserHandle, ledger::genesis::Gift};

/// Funds the channel accounts, and returns the facilitator's routes.
pub async fn start(
    network: Network,
    channels: usize,
    rpc: Router,
    closer: &CloserHandle,
) -> Result<Router, DevnetError> {
    // The same keys every time, so that a data folder does not gain accounts with each start.
    let seed = |index| Digest::of(format!("stellar-devnet channel {index}")).0;
    let keys: Vec<_> = (0..channels).map(|index| Keypair::from_seed(&seed(index))).collect();
    let fee_payer = Keypair::from_seed(&Digest::of("stellar-devnet fee payer").0);
    let accounts = keys.iter().chain([&fee_payer]);
    closer.give(accounts.map(|key| Gift::Account(key.account().0)).collect()).await?;

    // A loopback port of its own works whatever the public one's certificate, and stays open for
    // the settlements that finish during a shutdown.
    let server = Server::bind((Ipv4Addr::LOCALHOST, 0).into(), None).await?;
    let client = Rpc::new(format!("{}/rpc", server.url()), network).map_err(DevnetError::start)?;
    tokio::spawn(server.serve(rpc, pending()));
    let settings = Settings { daily_budget: u64::MAX, ..Settings::default() };
    let facilitator = Facilitator::start(client, fee_payer, keys, settings).await;
    Ok(facilitator.map_err(DevnetError::start)?.router())
}
