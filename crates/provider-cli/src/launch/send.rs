//! Store, send, save, read back: the life of one step, and its resumption.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use stellar_agent_chain::rpc::TransactionRecord;
use stellar_agent_chain::{LedgerClock, Outcome, SignedTransaction, resubmit, submit};
use stellar_agent_protocol::{Digest, Hashed};
use tokio::time::timeout;

use super::journal::{Entry, Journal};
use super::plan::Action;
use super::report::Step;
use super::run::Launch;
use super::signers::Signers;
use super::standing::{Payee, payee};
use crate::approval;
use crate::output::log;

/// A registration or a request fails if another takes its place in the list in the same ledger.
const ATTEMPTS: u32 = 5;
/// For every node behind a public endpoint to have seen a ledger.
const READ_BACK_PATIENCE: Duration = Duration::from_secs(60);

impl Launch {
    /// Sees through the transaction that an earlier run stored, before anything else is decided.
    pub(super) async fn resume(&mut self, journal: &Journal) -> Result<()> {
        let Some(entry) = journal.read()? else { return Ok(()) };
        let signed = SignedTransaction::from_base64(self.project.network, &entry.transaction)?;
        log(format!("{}: resuming transaction {}", entry.action.title(), signed.hash()));
        let clock = LedgerClock::start(self.registries.rpc().clone()).await?;
        match resubmit(&clock, &signed, entry.since_ledger).await {
            Outcome::Landed { record, settlement, .. } => {
                self.request = entry.request.map(|it| Hashed::read(it.as_bytes())).transpose()?;
                self.landed(entry.action, &signed, settlement.transaction, &record)?;
                // Not read back: the config may have changed since, and the plan reads the chain.
                let caught_up = timeout(READ_BACK_PATIENCE, clock.wait_for(settlement.ledger));
                caught_up.await.map_err(|_| undecided(signed.hash()))?;
            }
            // Once it has expired, the registry shows what the node's history no longer does.
            Outcome::Unknown if clock.latest().closed_at <= signed.valid_until() => {
                return Err(undecided(signed.hash()));
            }
            _ => {}
        }
        journal.clear()
    }

    pub(super) async fn send(
        &mut self,
        action: Action,
        signers: &Signers,
        journal: &Journal,
    ) -> Result<()> {
        let clock = LedgerClock::start(self.registries.rpc().clone()).await?;
        let is_appending = matches!(action, Action::Register | Action::RequestValidation);
        let mut attempt = 1;
        loop {
            let unsigned = self.build(action, signers).await?;
            // After the sequence number is read: a registration from elsewhere is either found
            // now, or uses that number up.
            if action == Action::Register && self.adopt_own_agent(signers.owner()?).await? {
                return Ok(());
            }
            // A wallet may send the transaction itself as soon as it has signed.
            let since_ledger = clock.latest().sequence;
            let step = approval::Step::new(action.title(), &unsigned.words);
            let signed = signers.sign(&step, &unsigned).await?;
            let request = self.request.as_ref().filter(|_| action == Action::RequestValidation);
            journal.write(&Entry {
                action,
                transaction: signed.to_base64(),
                since_ledger,
                request: request.map(|it| String::from_utf8_lossy(it.canonical()).into_owned()),
            })?;
            log(format!("{}: sending transaction {}", action.title(), signed.hash()));
            let outcome = match submit(&clock, &signed).await {
                Outcome::Rejected(reason) if reason.is_bad_sequence() => {
                    resubmit(&clock, &signed, since_ledger).await
                }
                outcome => outcome,
            };
            let problem = match outcome {
                Outcome::Landed { record, settlement, .. } => {
                    self.landed(action, &signed, settlement.transaction, &record)?;
                    self.read_back(action, settlement.transaction, &clock).await?;
                    signers.done(&step, settlement.transaction);
                    return journal.clear();
                }
                Outcome::Unknown => return Err(undecided(signed.hash())),
                Outcome::Failed { .. } if is_appending && attempt < ATTEMPTS => {
                    journal.clear()?;
                    log("someone else's call came first in that ledger; trying again");
                    attempt += 1;
                    continue;
                }
                Outcome::Failed { reason, .. } => format!("it failed: {reason}"),
                Outcome::Rejected(reason) => format!("the network refused it: {reason}"),
                Outcome::NeverLands => "it expired, or the account sent another first".to_owned(),
            };
            journal.clear()?;
            bail!("{}: {problem}; run the command again to go on from here", action.title());
        }
    }

    fn landed(
        &mut self,
        action: Action,
        signed: &SignedTransaction,
        hash: Digest,
        record: &TransactionRecord,
    ) -> Result<()> {
        let max_fee_stroops = signed.max_fee().try_into().ok();
        self.steps.push(Step { action, transaction: Some(hash), max_fee_stroops });
        if action == Action::Register && self.subject.agent_id.is_none() {
            let id = record.return_value().and_then(|value| value.try_into().ok());
            self.save_agent_id(id.context("the registry gave no agent id")?)?;
        }
        Ok(())
    }

    async fn read_back(&mut self, action: Action, hash: Digest, clock: &LedgerClock) -> Result<()> {
        let read_back = async {
            while !self.shows(action).await? {
                clock.next().await;
            }
            Ok(())
        };
        timeout(READ_BACK_PATIENCE, read_back).await.with_context(|| {
            format!(
                "transaction {hash} landed, but the RPC does not show its effect; run this again"
            )
        })?
    }

    /// Whether the chain shows what `action` was sent for.
    async fn shows(&mut self, action: Action) -> Result<bool> {
        self.read_agent().await?;
        let (agent, subject) = (self.agent.as_ref(), &self.subject);
        Ok(match action {
            Action::Trustline => payee(&self.registries, subject.pay_to).await? == Payee::Ready,
            Action::Register => agent.is_some(),
            Action::UpdateRegistration => {
                agent.is_some_and(|it| it.listing_problem(&subject.manifest_url).is_none())
            }
            Action::SetWallet => agent.is_some_and(|it| it.wallet == Some(subject.pay_to)),
            Action::RequestValidation => {
                let request = self.request.as_ref().context("the journal holds no request")?;
                let record = self.registries.validation().status(request.hash()).await?;
                record.is_some_and(|it| {
                    it.agent_id == request.agent_id && it.validator == request.validator.into()
                })
            }
        })
    }
}

fn undecided(hash: Digest) -> anyhow::Error {
    anyhow::anyhow!(
        "the RPC cannot say whether transaction {hash} landed; run the command again, which \
         follows that same transaction"
    )
}
