//! One paid call that needs only what the public testnet offers: friendbot, the exchange, an RPC
//! node and a facilitator. The provider runs on this machine.

use std::{future::pending, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use stellar_agent_chain::{Keypair, LedgerClock, Rpc};
use stellar_agent_payment_client::{Journal, PaymentClient};
use stellar_agent_protocol::{Amount, Network};
use stellar_agent_provider_kit::{Provider, Settings};
use stellar_agent_transport::Server;
use tokio::time::timeout;

/// What text-stats costs: 0.01 USDC.
const PRICE: Amount = Amount::from_units(100_000);
/// A public endpoint's next answer may come from a node that is behind.
const NODE_LAG: Duration = Duration::from_secs(60);

/// Funds `buyer` and a new seller, pays once, and checks the result and the chain.
pub async fn run(rpc_url: &str, facilitator_url: &str, buyer: Keypair) -> Result<()> {
    let rpc = Rpc::connect(rpc_url, Network::Testnet).await?;
    let (folder, seller) = (tempfile::tempdir()?, Keypair::random());
    let journal = Journal::open(folder.path().join("journal.sqlite")).await?;
    let client = PaymentClient::new(rpc.clone(), journal).with_signer(buyer.clone()).development();
    client.fund(&seller, Amount::ZERO, |step| println!("seller: {step:?}")).await?;
    let funded = client.fund(&buyer, PRICE, |step| println!("buyer: {step:?}")).await;
    funded.context("cannot fund the buyer; set TESTNET_SECRET to a key that holds test USDC")?;

    let server = Server::bind(([127, 0, 0, 1], 0).into(), None).await?;
    let settings = Settings::new(Network::Testnet)
        .rpc_url(rpc_url)
        .facilitator_url(facilitator_url)
        .database(folder.path().join("jobs.sqlite"));
    let listing = paid_service::listing(&server.url(), seller.account().into(), Duration::ZERO);
    let provider = Provider::start(settings, listing).await?;
    tokio::spawn(server.serve(provider.router(), pending()));

    let input = json!({ "text": "Pay once." });
    let quote = client.quote(provider.manifest_url(), "text-stats", input).await?;
    let job = client.pay(quote.approve()).await?;
    let output = job.output().with_context(|| format!("the job ended as {:?}", job.ending))?;
    ensure!(json!(output) == json!({ "words": 2, "sentences": 1, "characters": 9 }), "{output}");
    let transaction = job.receipt().context("the job has no receipt")?.transaction;
    println!("paid in transaction {transaction}");

    let clock = LedgerClock::start(rpc.clone()).await?;
    let shown = async {
        loop {
            let earned = rpc.usdc_balance(seller.account().into()).await?;
            match rpc.get_transaction(transaction).await?.found {
                Some(record) if earned > Amount::ZERO => return anyhow::Ok((record, earned)),
                _ => clock.next().await,
            };
        }
    };
    let (record, earned) =
        timeout(NODE_LAG, shown).await.context("the node shows no payment")??;
    ensure!(record.succeeded, "the receipt names a failed transaction");
    ensure!(earned == PRICE, "the seller earned {} USDC", earned.usdc());
    provider.engine().shutdown().await;
    Ok(())
}
