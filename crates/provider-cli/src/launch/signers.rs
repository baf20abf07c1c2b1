//! Who signs what: the owner, and payTo where that is another account.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use stellar_agent_chain::{Keypair, SignedTransaction};
use stellar_agent_protocol::{AccountId, Address, Digest, Network};
use stellar_agent_transport::cli::UsageError;

use super::command::Order;
use super::transactions::Unsigned;
use crate::approval::{ApprovalArgs, Approver, Step};

pub(super) struct Signers {
    approver: Approver,
    /// From `--pay-to-source`.
    payee: Option<Approver>,
    owner: Option<AccountId>,
    is_dry_run: bool,
}

impl Signers {
    pub async fn open(order: &Order, network: Network, pay_to: Address) -> Result<Self> {
        let approver = Approver::new(&order.common.approval, network).await?;
        let mut payee = None;
        if let Some(source) = order.agent.pay_to_source.clone() {
            let args = ApprovalArgs { source: Some(source), ..ApprovalArgs::default() };
            let key = Approver::new(&args, network).await.context("check --pay-to-source")?;
            let held = key.account().await?;
            if pay_to != held.into() {
                let message =
                    format!("--pay-to-source is the key of {held}, but payTo is {pay_to}");
                return Err(UsageError::new(message).into());
            }
            payee = Some(key);
        }
        let owner = approver.known_account();
        Ok(Self { approver, payee, owner, is_dry_run: order.common.dry_run })
    }

    /// Learns who acts as the owner. A dry run opens no page, and takes it to be `likely`.
    pub async fn connect(&mut self, likely: Address) -> Result<AccountId> {
        let owner = match self.owner {
            Some(owner) => owner,
            None if self.is_dry_run => {
                likely.account().context("name the owner with --owner G…")?
            }
            None => self.approver.account().await?,
        };
        Ok(*self.owner.insert(owner))
    }

    pub fn owner(&self) -> Result<AccountId> {
        self.owner.context("name the owner with --owner G…")
    }

    pub fn for_trustline(&self, pay_to: Address) -> Result<AccountId> {
        let can_sign =
            |account: &AccountId| self.payee.is_some() || self.approver.can_sign_for(*account);
        pay_to.account().filter(can_sign).with_context(|| {
            format!(
                "only payTo {pay_to} can add its trustline, and --source is another account; run \
                 `provider-kit trustline` with payTo's key or wallet"
            )
        })
    }

    /// The source of `set_agent_wallet`, and who cosigns. The owner and payTo must both agree,
    /// and only a key in memory can sign for an account that is not the source.
    pub fn for_wallet(&self, pay_to: Address) -> Result<(AccountId, Option<&Keypair>)> {
        let owner = self.owner()?;
        let Some(account) = pay_to.account() else {
            bail!(
                "payTo is a contract, which must itself authorize set_agent_wallet on the identity \
                 registry; send that call with the contract's own tools, then run this again"
            );
        };
        let payee_key = self.payee.as_ref().and_then(Approver::keypair);
        match (payee_key, self.approver.keypair()) {
            _ if account == owner => Ok((owner, None)),
            (Some(key), _) => Ok((owner, Some(key))),
            (None, Some(key)) if self.payee.is_some() => Ok((account, Some(key))),
            _ => bail!(
                "payTo {pay_to} is not the owner {owner}, and must agree to be the agent's wallet; \
                 add --pay-to-source env:VAR with its key, or let payTo be the owner"
            ),
        }
    }

    pub fn lifetime(&self) -> Duration {
        self.approver.lifetime()
    }

    pub async fn sign(&self, step: &Step, unsigned: &Unsigned) -> Result<SignedTransaction> {
        let payee = self.payee.as_ref().filter(|it| it.can_sign_for(unsigned.source));
        Ok(payee.unwrap_or(&self.approver).sign(step, &unsigned.envelope, unsigned.source).await?)
    }

    pub fn done(&self, step: &Step, hash: Digest) {
        self.approver.done(step, hash);
    }

    pub async fn finish(&self, outcome: Result<&str, &str>) {
        self.approver.finish(outcome).await;
    }
}
