//! Servers and sellers inside the benchmark's own process.

use std::{
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::Path,
};

use anyhow::Result;
use stellar_agent_chain::Keypair;
use stellar_agent_devnet::Devnet;
use stellar_agent_protocol::Amount;
use stellar_agent_provider_kit::{Listing, Provider, Settings};
use stellar_agent_transport::Server;

/// On a free port of loopback.
pub async fn server() -> Result<Server> {
    Ok(Server::bind((Ipv4Addr::LOCALHOST, 0).into(), None).await?)
}

/// For a program that must be told its own address before it starts.
pub fn free_address() -> Result<SocketAddr> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?)
}

/// A new account with XLM, which can receive USDC and has none.
pub async fn payee(devnet: &Devnet) -> Result<Keypair> {
    let key = Keypair::random();
    devnet.fund(key.account(), Amount::ZERO).await?;
    Ok(key)
}

/// With default settings, and a SQLite store.
pub async fn provider(devnet: &Devnet, store: &Path, listing: Listing) -> Result<Provider> {
    let settings = Settings::new(devnet.network())
        .rpc_url(devnet.rpc_url())
        .facilitator_url(devnet.facilitator_url())
        .database(store.to_owned());
    Ok(Provider::start(settings, listing).await?)
}
