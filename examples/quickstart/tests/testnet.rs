//! A paid call on Stellar's public testnet. It runs only when named:
//! `cargo test -p quickstart --test testnet -- --nocapture`.
//!
//! `STELLAR_RPC_URL` and `FACILITATOR_URL` replace the public ones. `TESTNET_SECRET` is an `S…` key
//! that holds test USDC, for when the exchange sells none.

mod paid_call;

use std::env;

use anyhow::{Context, Result};
use stellar_agent_chain::Keypair;
use stellar_agent_protocol::Network;

#[tokio::test(flavor = "multi_thread")]
async fn a_call_is_paid_on_the_public_testnet() -> Result<()> {
    let url = |name, public: Option<&str>| {
        env::var(name).ok().or(public.map(str::to_owned)).context(name)
    };
    let rpc = url("STELLAR_RPC_URL", Network::Testnet.default_rpc_url())?;
    let facilitator = url("FACILITATOR_URL", Network::Testnet.default_facilitator_url())?;
    let buyer = match env::var("TESTNET_SECRET") {
        Ok(secret) => secret.trim().parse().context("TESTNET_SECRET")?,
        Err(_) => Keypair::random(),
    };
    paid_call::run(&rpc, &facilitator, buyer).await
}
