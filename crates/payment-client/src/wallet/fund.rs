//! Making an account ready to pay: XLM, the USDC trustline and, on a test network, USDC.

use std::time::Duration;

use stellar_agent_chain::convert::usdc_asset;
use stellar_agent_chain::{
    EnvelopeSigner, Outcome, Rejection, RpcError, TransactionBuilder, TransactionError, Trustline,
    operation, submit, xdr,
};
use stellar_agent_protocol::{AccountId, Amount, Network};
use stellar_agent_transport::http::Request;
use stellar_agent_transport::{Bytes, HttpError, Limits};
use tokio::time::timeout;
use url::Url;

use crate::PaymentClient;
use stellar_agent_chain::{BASE_RESERVE, Holdings, bid, stroops, valid_until};

/// Friendbot answers once its transaction is in a ledger, and quotes that transaction.
const FRIENDBOT: Limits = Limits { deadline: Duration::from_secs(60), max_body: 256 * 1024 };
/// How long a node may take to show what has happened.
const NODE_LAG: Duration = Duration::from_secs(30);
/// 10 XLM stay out of the purchase of test USDC, for later fees.
const KEPT_FOR_FEES: Amount = Amount::from_units(100_000_000);

/// How far an account is from being able to pay.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Funding {
    /// On pubnet, its owner must send it XLM: 2 cover the reserve and the fees.
    NeedsXlm(Option<Holdings>),
    /// On pubnet, it has its trustline, and its owner must send it USDC.
    NeedsUsdc(Holdings),
    /// It holds USDC.
    Ready(Holdings),
}

/// A step that [`PaymentClient::fund`] is about to take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FundStep {
    /// Asking friendbot to create the account.
    Friendbot,
    /// Adding the USDC trustline.
    Trustline,
    /// Buying this much test USDC on the network's exchange.
    Buy(Amount),
}

/// Funding stopped. What was done stays done, and a repeat goes on from there.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FundError {
    /// `getNetwork` gives no usable friendbot URL.
    #[error("the RPC node names no friendbot; send {0} some test XLM, then run this again")]
    NoFriendbot(AccountId),
    /// Friendbot did not answer.
    #[error("cannot reach friendbot (for a devnet on this machine, add --dev)")]
    Friendbot(#[from] HttpError),
    /// Friendbot answered with this status, and the account is still missing.
    #[error("friendbot answered with HTTP status {0} and made no account; try again later")]
    NotCreated(u16),
    /// The account has spent its test XLM.
    #[error("{0} has too little XLM for a trustline; send it 1 XLM, then run this again")]
    NoXlm(AccountId),
    /// The issuer has frozen the trustline.
    #[error("the issuer of USDC has frozen this account; use another key")]
    Frozen,
    /// The exchange does not sell that much for the account's XLM.
    #[error(
        "the exchange did not sell {} test USDC for the wallet's XLM; ask for less with \
         --amount, or get some at https://faucet.circle.com", .0.usdc()
    )]
    NoOffers(Amount, #[source] Option<Rejection>),
    /// The network refused a transaction.
    #[error("the network refused the transaction; run this again")]
    Refused(#[source] Rejection),
    /// A transaction did not land in time, or the node does not show it.
    #[error("the network has not confirmed the transaction; run this again")]
    Unconfirmed,
    /// A transaction could not be signed.
    #[error(transparent)]
    Transaction(#[from] TransactionError),
    /// The node could not be asked.
    #[error(transparent)]
    Rpc(#[from] RpcError),
}

impl PaymentClient {
    /// Takes the steps that the signer's account still lacks to hold `test_usdc`, and tells
    /// `on_step` of each. On pubnet the only step is the trustline: nothing is bought.
    pub async fn fund(
        &self,
        signer: &dyn EnvelopeSigner,
        test_usdc: Amount,
        on_step: impl Fn(FundStep),
    ) -> Result<Funding, FundError> {
        self.clock().await?;
        let (account, network) = (signer.account(), self.rpc.network());
        let (is_pubnet, usdc) = (network == Network::Pubnet, usdc_asset(network));

        let mut holdings = match Holdings::of(&self.rpc, account).await? {
            Some(holdings) => holdings,
            None if is_pubnet => return Ok(Funding::NeedsXlm(None)),
            None => {
                on_step(FundStep::Friendbot);
                self.ask_friendbot(account).await?
            }
        };
        match holdings.trustline {
            Trustline::Ready { .. } => {}
            Trustline::Frozen => return Err(FundError::Frozen),
            _ if holdings.spendable_xlm > stroops(BASE_RESERVE) => {
                on_step(FundStep::Trustline);
                let trust = operation::change_trust(usdc.clone(), i64::MAX);
                holdings = self.apply(signer, &holdings, trust).await?;
            }
            _ if is_pubnet => return Ok(Funding::NeedsXlm(Some(holdings))),
            _ => return Err(FundError::NoXlm(account)),
        }

        let missing = test_usdc.saturating_sub(holdings.usdc());
        if !is_pubnet && missing > Amount::ZERO {
            on_step(FundStep::Buy(missing));
            let budget = holdings.spendable_xlm.saturating_sub(KEPT_FOR_FEES);
            let (Ok(budget @ 1..), Ok(units)) =
                (i64::try_from(budget.units()), i64::try_from(missing.units()))
            else {
                return Err(FundError::NoOffers(missing, None));
            };
            let buy = operation::path_payment(xdr::Asset::Native, budget, account, usdc, units);
            holdings = self.apply(signer, &holdings, buy).await.map_err(|error| match error {
                FundError::Refused(why) if !why.operations().is_empty() => {
                    FundError::NoOffers(missing, Some(why))
                }
                other => other,
            })?;
        }
        let is_empty = is_pubnet && holdings.usdc() == Amount::ZERO;
        Ok(if is_empty { Funding::NeedsUsdc(holdings) } else { Funding::Ready(holdings) })
    }

    async fn ask_friendbot(&self, account: AccountId) -> Result<Holdings, FundError> {
        let named = self.rpc.get_network().await?.friendbot_url;
        let url = named.and_then(|url| Url::parse(&url).ok());
        let mut url = url.ok_or(FundError::NoFriendbot(account))?;
        url.query_pairs_mut().append_pair("addr", &account.to_string());
        let request = Request::get(url.as_str()).body(Bytes::new());
        let request = request.or(Err(FundError::NoFriendbot(account)))?;
        let status = self.http.send(request, FRIENDBOT).await?.status();
        if status.is_success() {
            return self.holdings_since(account, 0).await;
        }
        // It also refuses an account that an earlier run's request has just created.
        Holdings::of(&self.rpc, account).await?.ok_or(FundError::NotCreated(status.as_u16()))
    }

    async fn apply(
        &self,
        signer: &dyn EnvelopeSigner,
        holdings: &Holdings,
        operation: xdr::Operation,
    ) -> Result<Holdings, FundError> {
        let (clock, account) = (self.clock().await?, signer.account());
        let until = valid_until(clock.latest().closed_at);
        let transaction = TransactionBuilder::new(account, holdings.next_sequence, until)
            .inclusion_fee(bid(&self.rpc, false).await?)
            .operation(operation);
        match submit(clock, &transaction.sign(self.rpc.network(), &[signer]).await?).await {
            Outcome::Landed { settlement, .. } => {
                self.holdings_since(account, settlement.ledger).await
            }
            Outcome::Failed { reason, .. } | Outcome::Rejected(reason) => {
                Err(FundError::Refused(reason))
            }
            Outcome::NeverLands | Outcome::Unknown => Err(FundError::Unconfirmed),
        }
    }

    /// A public endpoint's next answer may come from a node that is behind.
    async fn holdings_since(&self, account: AccountId, ledger: u32) -> Result<Holdings, FundError> {
        let clock = self.clock().await?;
        let caught_up = async {
            loop {
                match Holdings::of(&self.rpc, account).await? {
                    Some(holdings) if holdings.ledger >= ledger => return Ok(holdings),
                    _ => clock.next().await,
                };
            }
        };
        timeout(NODE_LAG, caught_up).await.unwrap_or(Err(FundError::Unconfirmed))
    }
}
