//! The test payer: the only code in the verifier that signs a payment.

use std::sync::Arc;
use std::{env, fmt};

use stellar_agent_chain::{
    Authorization, Keypair, LedgerClock, MakePaymentError, PaymentError, Rpc, RpcError,
    SignedPayment, Transfer, async_trait, check_transfer, make_payment,
};
use stellar_agent_protocol::x402::ExactTerms;
use stellar_agent_protocol::{AccountId, Address, Amount, Network};
use zeroize::Zeroizing;

/// What the test payer may sign for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PayerLimits {
    /// The most that one job may cost. Default 0.10 USDC.
    pub max_price: Amount,
    /// The most that one run signs for, whether or not it settles. Default 1.00 USDC.
    pub max_spend: Amount,
    /// Whether to pay on pubnet, which is real money. Default false.
    pub allow_pubnet: bool,
}

impl Default for PayerLimits {
    fn default() -> Self {
        Self {
            max_price: Amount::from_units(1_000_000),
            max_spend: Amount::from_units(10_000_000),
            allow_pubnet: false,
        }
    }
}

impl PayerLimits {
    /// The cost of `jobs` more payments, if a run that has signed for `signed` may make them.
    fn admit(&self, terms: &ExactTerms, jobs: u64, signed: Amount) -> Result<Amount, Unpayable> {
        if terms.network == Network::Pubnet && !self.allow_pubnet {
            return Err(Unpayable::Pubnet);
        }
        if terms.asset != terms.network.usdc() {
            return Err(Unpayable::NotUsdc);
        }
        if terms.amount > self.max_price {
            return Err(Unpayable::Price { price: terms.amount, limit: self.max_price });
        }
        let left = self.max_spend.saturating_sub(signed);
        let cost = terms.amount.checked_mul(jobs).filter(|cost| *cost <= left);
        cost.ok_or(Unpayable::Spend { jobs, price: terms.amount, left })
    }
}

/// A limit that outlasts one run, such as a daily one.
#[async_trait]
pub trait Budget: Send + Sync {
    /// Sets `amount` aside before it is signed for: one payment, or all those of a load test.
    /// A refusal's text becomes the reason why the check was skipped.
    async fn reserve(&self, pay_to: Address, amount: Amount) -> Result<(), String>;
}

/// [`Payer::SECRET_VARIABLE`] holds no key. Its value is never repeated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum PayerError {
    /// It is not set, or empty.
    #[error("VERIFIER_PAYER_SECRET is not set; set it to the S… key of a dedicated test payer")]
    Unset,
    /// It holds something else.
    #[error(
        "VERIFIER_PAYER_SECRET is not a Stellar secret key; expected 56 characters starting with S"
    )]
    Invalid,
}

/// The account that pays for the jobs of C4 and C7. Each run has its own `max_spend`.
#[derive(Clone)]
pub struct Payer {
    key: Keypair,
    limits: PayerLimits,
    budget: Option<Arc<dyn Budget>>,
}

impl Payer {
    /// The environment variable that [`from_env`](Self::from_env) reads.
    pub const SECRET_VARIABLE: &str = "VERIFIER_PAYER_SECRET";

    /// Pays from `key`'s account, within `limits`.
    pub fn new(key: Keypair, limits: PayerLimits) -> Self {
        Self { key, limits, budget: None }
    }

    /// Pays with the key in [`SECRET_VARIABLE`](Self::SECRET_VARIABLE).
    pub fn from_env(limits: PayerLimits) -> Result<Self, PayerError> {
        let text = match env::var(Self::SECRET_VARIABLE) {
            Ok(text) => Zeroizing::new(text),
            Err(env::VarError::NotPresent) => return Err(PayerError::Unset),
            Err(env::VarError::NotUnicode(_)) => return Err(PayerError::Invalid),
        };
        match text.trim_start_matches('\u{feff}').trim() {
            "" => Err(PayerError::Unset),
            secret => Ok(Self::new(secret.parse().or(Err(PayerError::Invalid))?, limits)),
        }
    }

    /// Also asks `budget` before anything is signed.
    #[must_use]
    pub fn with_budget(self, budget: Arc<dyn Budget>) -> Self {
        Self { budget: Some(budget), ..self }
    }

    /// The account that pays.
    pub fn account(&self) -> AccountId {
        self.key.account()
    }

    /// What it may sign for.
    pub fn limits(&self) -> PayerLimits {
        self.limits
    }

    /// The USDC that it holds.
    pub async fn balance(&self, rpc: &Rpc) -> Result<Amount, RpcError> {
        rpc.usdc_balance(self.account().into()).await
    }
}

impl fmt::Debug for Payer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Payer")
            .field("account", &self.account())
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}

/// Why nothing was paid. None of these is the provider's fault.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unpayable {
    #[error("the provider is on pubnet, which is real money; --allow-pubnet pays it")]
    Pubnet,
    #[error("the test payer pays in USDC only")]
    NotUsdc,
    #[error(
        "the service costs {} USDC, and --max-price is {} USDC", price.usdc(), limit.usdc()
    )]
    Price { price: Amount, limit: Amount },
    #[error(
        "{jobs} × {} USDC is more than the {} USDC left of --max-spend", price.usdc(), left.usdc()
    )]
    Spend { jobs: u64, price: Amount, left: Amount },
    #[error(
        "the test payer holds {} USDC and needs {} USDC; fund {payer}", balance.usdc(), cost.usdc()
    )]
    Funds { payer: AccountId, balance: Amount, cost: Amount },
    #[error("the test payer is the provider's payTo, so a payment would prove nothing")]
    OwnAccount,
    #[error("{0}")]
    Budget(String),
    #[error("the test payer cannot pay: {0}")]
    Payment(#[from] MakePaymentError),
    #[error("the signed payment is not the approved one: {0}")]
    Altered(#[from] PaymentError),
    #[error("the test payer cannot pay: {0}")]
    Rpc(#[from] RpcError),
}

/// A payment, and a ledger at which it was unspent.
#[derive(Debug)]
pub(crate) struct Signed {
    pub payment: SignedPayment,
    pub since_ledger: u32,
}

/// One run's use of the payer.
#[derive(Debug)]
pub(crate) struct Purse {
    payer: Payer,
    signed: Amount,
}

impl Purse {
    pub fn new(payer: Payer) -> Self {
        Self { payer, signed: Amount::ZERO }
    }

    /// The cost of `jobs` more payments, if they are within the limits.
    pub fn admit(&self, terms: &ExactTerms, jobs: u64) -> Result<Amount, Unpayable> {
        if terms.pay_to == self.payer.account().into() {
            return Err(Unpayable::OwnAccount);
        }
        self.payer.limits.admit(terms, jobs, self.signed)
    }

    /// Signs `jobs` payments of `terms`, or gives none.
    pub async fn sign(
        &mut self,
        clock: &LedgerClock,
        terms: &ExactTerms,
        jobs: u64,
    ) -> Result<Vec<Signed>, Unpayable> {
        let cost = self.admit(terms, jobs)?;
        let (rpc, payer) = (clock.rpc(), self.payer.account());
        let balance = self.payer.balance(rpc).await?;
        if balance < cost {
            return Err(Unpayable::Funds { payer, balance, cost });
        }
        let ExactTerms { asset, pay_to: to, amount, .. } = *terms;
        let transfer = Transfer { asset, from: payer.into(), to, amount };
        check_transfer(rpc, &transfer).await?;
        if let Some(budget) = &self.payer.budget {
            budget.reserve(to, cost).await.map_err(Unpayable::Budget)?;
        }
        let now = clock.refresh().await?;

        // Counted first: the node sees each signature, even if it then fails to answer.
        self.signed = self.signed.checked_add(cost).unwrap_or(self.payer.limits.max_spend);
        let sign = async |_| {
            let approved = Authorization::new(transfer, &now, terms.max_timeout_seconds);
            let made = make_payment(rpc, &self.payer.key, &approved).await?;
            Ok(Signed {
                payment: read_back(made.as_base64(), &transfer)?,
                since_ledger: now.sequence,
            })
        };
        futures_util::future::try_join_all((0..jobs).map(sign)).await
    }
}

/// Decodes the very text that will be sent, and holds it to the approved transfer.
fn read_back(text: &str, approved: &Transfer) -> Result<SignedPayment, PaymentError> {
    let payment = SignedPayment::decode(text)?;
    payment.check_terms(approved.asset, approved.to, approved.amount)?;
    if payment.authorization().payer() != approved.from {
        return Err(PaymentError::MissingPayerSignature);
    }
    Ok(payment)
}

#[cfg(test)]
mod tests {
    use stellar_agent_chain::sign_payment;

    use super::*;

    fn usdc(text: &str) -> Amount {
        Amount::parse_usdc(text).expect("an amount")
    }

    #[test]
    fn each_limit_admits_its_own_value_and_no_more() {
        let admit = |price, jobs, signed| {
            let (network, pay_to) = (Network::Testnet, Address::Account([1; 32]));
            let (asset, amount) = (network.usdc(), usdc(price));
            let terms = ExactTerms { network, asset, pay_to, amount, max_timeout_seconds: 60 };
            PayerLimits::default().admit(&terms, jobs, usdc(signed))
        };
        assert_eq!(admit("0.1", 9, "0.1").ok(), Some(usdc("0.9")));
        assert!(matches!(admit("0.1000001", 1, "0"), Err(Unpayable::Price { .. })));
        assert!(matches!(admit("0.1", 9, "0.1000001"), Err(Unpayable::Spend { .. })));
    }

    #[tokio::test]
    async fn a_payment_that_differs_from_the_approved_one_is_not_released() {
        let (key, other) = (Keypair::random(), Address::Account([2; 32]));
        let transfer = Transfer {
            asset: Network::Testnet.usdc(),
            from: key.account().into(),
            to: Address::Account([1; 32]),
            amount: usdc("0.01"),
        };
        let authorization = Authorization { transfer, nonce: 1, expiration_ledger: 9 };
        let signed = sign_payment(Network::Testnet, &key, &authorization).await.expect("signs");
        assert!(read_back(signed.as_base64(), &transfer).is_ok());
        for approved in [
            Transfer { asset: Network::Pubnet.usdc(), ..transfer },
            Transfer { from: other, ..transfer },
            Transfer { to: other, ..transfer },
            Transfer { amount: usdc("0.02"), ..transfer },
        ] {
            assert!(read_back(signed.as_base64(), &approved).is_err(), "{approved:?}");
        }
    }
}
