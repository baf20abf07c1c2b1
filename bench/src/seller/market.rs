//! Everything around a seller: the devnet, the stub, and funded buyers.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use stellar_agent_chain::{Keypair, SignedPayment};
use stellar_agent_devnet::Devnet;
use stellar_agent_protocol::{
    AccountId, Amount,
    x402::{self, ExactTerms, PaymentRequired},
};

use super::{
    CONNECTIONS, NETWORK,
    network::PACKS,
    requests::{CHALLENGE, Calls},
    stencil::Identity,
    stub::Stub,
};
use crate::{http::Connection, load::Requests, local, payer::Payer};

/// The terms of `paid-service`'s text-stats, which the peers are given too.
const PRICE: &str = "0.01";
const PAYMENT_LIFE_SECONDS: u32 = 60;
/// In USDC: far more than a payer's unsettled jobs add up to.
const FUNDS: &str = "1000";
const CHALLENGE_DEADLINE: Duration = Duration::from_secs(30);

pub struct Market {
    pub terms: ExactTerms,
    pub stub: Arc<Stub>,
    /// The facilitator's base URL. The RPC is at `/rpc`.
    pub stub_url: String,
    pub signer: Payer,
    /// One for each connection.
    pub payers: Vec<AccountId>,
    pub devnet: Devnet,
}

impl Market {
    pub async fn open() -> Result<Self> {
        let devnet = Devnet::builder().network(NETWORK).channels(PACKS.into()).start().await?;
        let signer = Payer::funded(&devnet).await?;
        let payers: Vec<_> = (0..CONNECTIONS).map(|_| Keypair::random().account()).collect();
        for &payer in &payers {
            devnet.fund(payer, Amount::parse_usdc(FUNDS)?).await?;
        }
        let terms = ExactTerms {
            network: NETWORK,
            asset: NETWORK.usdc(),
            pay_to: local::payee(&devnet).await?.account().into(),
            amount: Amount::parse_usdc(PRICE)?,
            max_timeout_seconds: PAYMENT_LIFE_SECONDS,
        };
        let stub =
            Arc::new(Stub::new(&devnet, terms.into(), original(&signer, terms).await?).await?);
        let stub_url = stub.clone().serve()?;
        Ok(Self { terms, stub, stub_url, signer, payers, devnet })
    }

    /// Buyers who only ask the price.
    pub fn askers(&self, address: SocketAddr, path: &str) -> Result<Vec<Calls>> {
        self.payers.iter().map(|_| Calls::unpaid(address, path)).collect()
    }

    /// Buyers who have read the seller's challenge, and can pay it for a payment's life.
    pub async fn buyers(&self, address: SocketAddr, path: &str) -> Result<Vec<Calls>> {
        let challenge = tokio::time::timeout(CHALLENGE_DEADLINE, challenge(address, path)).await;
        let challenge = challenge.context("the seller does not answer")??;
        let asked = challenge.accepts.first().context("the challenge is empty")?.exact()?;
        ensure!(asked == self.terms, "the seller asks for other terms: {asked:?}");
        let payment = original(&self.signer, self.terms).await?;
        let calls = |&payer| Calls::paid(address, path, &challenge, &payment, payer);
        self.payers.iter().map(calls).collect()
    }
}

/// A signed payment, and what in it each copy replaces.
async fn original(signer: &Payer, terms: ExactTerms) -> Result<(SignedPayment, Identity)> {
    let signed = signer.sign(terms).await?;
    let identity = Identity { payer: signer.key.account(), nonce: signed.authorization().nonce };
    Ok((signed, identity))
}

async fn challenge(address: SocketAddr, path: &str) -> Result<PaymentRequired> {
    let mut connection = Connection::open(address).await?;
    let answer = connection.call(Calls::unpaid(address, path)?.next(), CHALLENGE.header).await?;
    let header = answer.header.with_context(|| {
        format!("the seller gave no challenge: {} {}", answer.status, answer.body.escape_ascii())
    })?;
    Ok(x402::decode_header(header)?)
}
