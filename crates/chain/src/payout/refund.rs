//! Whether a transaction gave a job's price back.

use stellar_agent_protocol::{Digest, JobId, Network, Timestamp};

use crate::rpc::TransactionRecord;
use crate::{Paid, Rpc, RpcError, Settlement, Transfer, xdr};

/// The memo that ties a refund to its job, without making the job's id public.
pub fn refund_memo(job: JobId) -> xdr::Memo {
    xdr::Memo::Hash(xdr::Hash(Digest::of(format!("refund:{job}")).0))
}

/// A payment whose refund is looked for.
#[derive(Debug, Clone, Copy)]
pub struct RefundQuery {
    /// The job.
    pub job: JobId,
    /// What was paid for it.
    pub payment: Transfer,
    /// When.
    pub paid_at: Timestamp,
}

/// Why a transaction does not count as a job's refund.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum RefundDoubt {
    /// The node does not have it.
    #[error("the RPC node does not have that transaction; it may be too old, or never have landed")]
    NotFound,
    /// It is something else.
    #[error("that transaction does not return this job's price to its payer")]
    NotThisRefund,
}

impl RefundQuery {
    /// Checks that `transaction` sent the payer the whole price, after the payment. It must carry
    /// the job's [memo](refund_memo), or else come from the payee and carry no other hash memo.
    /// Without the memo it could be claimed for two jobs, so record which it was taken for.
    pub async fn confirm(
        &self,
        rpc: &Rpc,
        transaction: Digest,
    ) -> Result<Result<Settlement, RefundDoubt>, RpcError> {
        Ok(match rpc.get_transaction(transaction).await?.found {
            Some(record) => {
                self.shown_by(&record, rpc.network(), false).ok_or(RefundDoubt::NotThisRefund)
            }
            None => Err(RefundDoubt::NotFound),
        })
    }

    /// As [`confirm`](Self::confirm), for a transaction that nobody has named: only the memo counts.
    pub async fn recognize(
        &self,
        rpc: &Rpc,
        transaction: Digest,
    ) -> Result<Option<Settlement>, RpcError> {
        let record = rpc.get_transaction(transaction).await?.found;
        Ok(record.and_then(|record| self.shown_by(&record, rpc.network(), true)))
    }

    fn shown_by(
        &self,
        record: &TransactionRecord,
        network: Network,
        needs_memo: bool,
    ) -> Option<Settlement> {
        let paid = Paid::by(record, network).filter(|_| record.closed_at >= self.paid_at)?;
        let Transfer { asset, from: payer, to: payee, amount } = self.payment;
        let is_refund = |made: Transfer| {
            let is_for_job = match paid.memo {
                xdr::Memo::Hash(_) => paid.memo == refund_memo(self.job),
                _ => !needs_memo && made.from == payee,
            };
            is_for_job && (made.asset, made.to, made.amount) == (asset, payer, amount)
        };
        paid.transfers.iter().any(|(made, _)| is_refund(*made)).then_some(paid.settlement)
    }
}
