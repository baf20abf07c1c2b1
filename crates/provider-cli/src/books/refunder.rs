//! Refunding one job exactly once.
//!
//! The signed transaction is stored before it is sent, and the store takes one for a job. Another
//! is signed only after the chain has shown that the first moved nothing and never can.

use anyhow::{Context, Result};
use stellar_agent_chain::xdr::{TransactionEnvelope, TransactionV1Envelope};
use stellar_agent_chain::{
    Conclusion, LedgerClock, PaymentFate, PaymentQuery, Payout, PayoutError, SignedTransaction,
    Statement, TransactionBuilder, TransactionError, Uncertainty, conclude, find_payment,
    refund_memo, time_bound,
};
use stellar_agent_protocol::{AccountId, Digest};
use stellar_agent_provider_kit::{Books, PendingRefund, Sale};
use stellar_agent_transport::Causes;
use tokio::time::timeout;

use super::resolve::refund_query;
use crate::approval::{Approver, Step};
use crate::output::log;

/// Transactions signed for one job in one run. Each can lose its sequence number to another sender.
const MAX_TRIES: usize = 5;

/// Where a refund stands.
pub(super) enum State {
    Refunded(Digest),
    /// It is stored, and the chain has not said what became of it.
    Pending(Digest, &'static str),
    /// It could be sent now.
    Ready,
    /// It cannot be sent now, and stays owed.
    Blocked(String),
    /// Its buyer turned out to have the result.
    NotOwed,
}

pub(super) struct Refunder<'a> {
    pub books: &'a Books,
    pub clock: &'a LedgerClock,
    pub approver: &'a Approver,
}

impl Refunder<'_> {
    /// What [`refund`](Self::refund) would find, with nothing signed, sent or written.
    pub async fn rehearse(&self, sale: &Sale, from: AccountId) -> Result<State> {
        if let Some(hash) = sale.refund {
            return Ok(State::Refunded(hash));
        }
        if let Some(pending) = self.books.pending_refund(sale.job_id).await? {
            return Ok(State::Pending(
                pending.hash,
                "an earlier run signed it; a real run ends it",
            ));
        }
        if let Some(hash) = self.forgotten_refund(sale).await? {
            return Ok(State::Refunded(hash));
        }
        Ok(self.plan(sale, from).await?.map_or_else(State::Blocked, |_| State::Ready))
    }

    /// An error is one that would stop every other refund too.
    pub async fn refund(&self, sale: &Sale) -> Result<State> {
        let (job, amount) = (sale.job_id, sale.amount.usdc().to_string());
        let step = Step::new(
            format!("Refund job {job}"),
            format!("Its buyer paid {amount} USDC for {} and got no result.", sale.service),
        );
        let mut tries = 0;
        loop {
            if let Some(pending) = self.books.pending_refund(job).await? {
                match self.follow(sale, &pending).await? {
                    Some(State::Refunded(hash)) => {
                        self.approver.done(&step, hash);
                        return Ok(State::Refunded(hash));
                    }
                    // An earlier run's failure says nothing of today.
                    Some(State::Blocked(_)) if tries == 0 => {}
                    Some(state) => return Ok(state),
                    None => {}
                }
            }
            let now = self.books.sale(job).await?.context("the job has left the store")?;
            if !now.refund_owed {
                return Ok(now.refund.map_or(State::NotOwed, State::Refunded));
            }
            if tries == MAX_TRIES {
                return Ok(State::Blocked(
                    "no transaction reached a ledger; run this again".into(),
                ));
            }
            tries += 1;

            if let Some(hash) = self.forgotten_refund(sale).await? {
                if self.books.finish_refund(job, hash, hash).await? {
                    log(format!("Job {job} was refunded before, in {hash}; the books now say so"));
                    return Ok(State::Refunded(hash));
                }
                // Another run has stored a transaction for it meanwhile.
                continue;
            }
            let from = self.approver.account().await?;
            let ledger = self.clock.refresh().await?;
            let tx = match self.plan(sale, from).await? {
                Ok(planned) => planned.build()?,
                Err(obstacle) => return Ok(State::Blocked(obstacle)),
            };
            let unsigned = TransactionV1Envelope { tx, signatures: Default::default() };
            let signed =
                self.approver.sign(&step, &TransactionEnvelope::Tx(unsigned), from).await?;
            let (hash, envelope) = (signed.hash(), signed.to_base64());
            let pending = PendingRefund { hash, envelope, since_ledger: ledger.sequence };
            if !self.books.begin_refund(job, pending).await? {
                // Another run was first. Its transaction needs a ledger.
                let _ = timeout(ledger.interval * 2, self.clock.next()).await;
            }
        }
    }

    /// A refund that the chain shows and the books do not, as after a backup was restored.
    async fn forgotten_refund(&self, sale: &Sale) -> Result<Option<Digest>> {
        let (Some(paid), Some(query)) = (sale.query, refund_query(sale)) else { return Ok(None) };
        let (rpc, payment) = (self.clock.rpc(), query.payment);
        let received = Statement::read(rpc, payment.from, paid.since_ledger).await;
        let received = received.context("cannot ask the chain for earlier refunds; check --rpc")?;
        for (hash, transfer) in received.rest() {
            if transfer.amount == payment.amount
                && let Some(refund) = query.recognize(rpc, hash).await?
            {
                return Ok(Some(refund.transaction));
            }
        }
        Ok(None)
    }

    /// `None` if the transaction never landed, and is forgotten.
    async fn follow(&self, sale: &Sale, pending: &PendingRefund) -> Result<Option<State>> {
        let (hash, network) = (pending.hash, self.clock.rpc().network());
        let transaction = SignedTransaction::from_base64(network, &pending.envelope)?;
        log(format!("Sending {} USDC to {} in {hash}", sale.amount.usdc(), sale.payer));
        Ok(match conclude(self.clock, &transaction, pending.since_ledger).await {
            Conclusion::Sent(landed) => {
                self.books.finish_refund(sale.job_id, hash, landed.transaction).await?;
                Some(State::Refunded(landed.transaction))
            }
            Conclusion::Refused(reason) => {
                self.books.abandon_refund(hash).await?;
                Some(State::Blocked(format!("the transaction failed ({reason}); run this again")))
            }
            Conclusion::Expired => {
                self.books.abandon_refund(hash).await?;
                None
            }
            Conclusion::Forgotten => Some(State::Pending(
                hash,
                "the RPC node has forgotten whether it landed; give --rpc one with a longer history",
            )),
            Conclusion::Unknown => {
                Some(State::Pending(hash, "the RPC node could not say; running this again is safe"))
            }
        })
    }

    /// The transaction to sign, or what stands in the way of this refund alone.
    async fn plan(
        &self,
        sale: &Sale,
        from: AccountId,
    ) -> Result<Result<TransactionBuilder, String>> {
        let Some(PaymentQuery { authorization, since_ledger, hint }) = sale.query else {
            return Ok(Err("it was paid from an account balance, not on Stellar".into()));
        };
        // The books may hold only a facilitator's word, or come from a devnet.
        let rpc = self.clock.rpc();
        match find_payment(rpc, &authorization, since_ledger, hint).await? {
            PaymentFate::Paid(_) | PaymentFate::Unknown(Uncertainty::HistoryGone) => {}
            _ => return Ok(Err("the chain does not show its payment; run `reconcile`".into())),
        }
        let (to, memo) = (authorization.payer().into(), refund_memo(sale.job_id));
        let valid_until = time_bound(self.clock.latest().closed_at, self.approver.lifetime());
        match (Payout { from, to, amount: sale.amount, memo }).plan(rpc, valid_until).await {
            Ok(planned) => Ok(Ok(planned)),
            Err(
                error @ (PayoutError::Unfunded(_)
                | PayoutError::Rpc(_)
                | PayoutError::Transaction(TransactionError::Rpc(_))),
            ) => Err(error.into()),
            Err(obstacle) => Ok(Err(Causes(&obstacle).to_string())),
        }
    }
}
