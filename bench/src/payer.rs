//! A key that signs payments which the devnet can settle.

use anyhow::{Context, Result};
use stellar_agent_chain::{
    Authorization, Keypair, LedgerClock, Rpc, SignedPayment, Transfer, make_payment,
};
use stellar_agent_devnet::Devnet;
use stellar_agent_protocol::{
    Amount,
    x402::{ExactTerms, PaymentPayload, PaymentRequired},
};

/// In USDC: far more than any run spends.
const FUNDS: &str = "100000";

pub struct Payer {
    pub key: Keypair,
    clock: LedgerClock,
}

impl Payer {
    pub async fn funded(devnet: &Devnet) -> Result<Self> {
        let key = Keypair::random();
        devnet.fund(key.account(), Amount::parse_usdc(FUNDS)?).await?;
        let rpc = Rpc::connect(devnet.rpc_url(), devnet.network()).await?;
        Ok(Self { key, clock: LedgerClock::start(rpc).await? })
    }

    pub async fn authorize(&self, terms: ExactTerms) -> Result<Authorization> {
        let ExactTerms { asset, pay_to: to, amount, max_timeout_seconds, .. } = terms;
        let transfer = Transfer { asset, from: self.key.account().into(), to, amount };
        Ok(Authorization::new(transfer, &self.clock.refresh().await?, max_timeout_seconds))
    }

    pub async fn sign(&self, terms: ExactTerms) -> Result<SignedPayment> {
        Ok(make_payment(self.clock.rpc(), &self.key, &self.authorize(terms).await?).await?)
    }

    pub async fn pay(&self, challenge: &PaymentRequired) -> Result<PaymentPayload> {
        let asked = challenge.accepts.first().context("the challenge is empty")?;
        let signed = self.sign(asked.exact()?).await?;
        Ok(PaymentPayload::new(asked.clone(), signed.as_base64()).echoing(challenge))
    }
}
