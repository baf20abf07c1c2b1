//! Settling one job's doubt with a transaction that the operator names, and the chain confirms.

use anyhow::{Context, Result, bail, ensure};
use stellar_agent_chain::{PaymentFate, RefundQuery, Rpc, find_payment};
use stellar_agent_protocol::Digest;
use stellar_agent_provider_kit::{Books, PaymentState, Sale};

/// Records that `transaction` paid for the job, and returns the hash that the chain knows it by.
pub(super) async fn payment(
    books: &Books,
    rpc: &Rpc,
    sale: &Sale,
    transaction: Digest,
) -> Result<Digest> {
    let job = sale.job_id;
    let query = sale.query.with_context(|| format!("job {job} was not paid on Stellar"))?;
    let fate =
        find_payment(rpc, &query.authorization, query.since_ledger, Some(transaction)).await?;
    let paid = match fate {
        PaymentFate::Paid(paid) => paid,
        PaymentFate::Unknown(doubt) => {
            bail!("the RPC node does not show {transaction} as the payment of job {job}: {doubt}")
        }
        _ => bail!("{transaction} did not pay for job {job}, and no other transaction has"),
    };
    books.decide(job, &fate).await?;
    let now = books.sale(job).await?.map(|sale| sale.payment);
    ensure!(
        now == Some(PaymentState::Paid),
        "job {job} has ended unpaid, so {} cannot count for it",
        paid.transaction
    );
    Ok(paid.transaction)
}

/// Records a refund that was sent some other way than by `refund`.
pub(super) async fn refund(
    books: &Books,
    rpc: &Rpc,
    sale: &Sale,
    transaction: Digest,
) -> Result<Digest> {
    let job = sale.job_id;
    let query = refund_query(sale).with_context(|| format!("job {job} was not paid on Stellar"))?;
    let confirmed = query.confirm(rpc, transaction).await?;
    let landed =
        confirmed.with_context(|| format!("cannot take {transaction} as a refund"))?.transaction;
    // A fee bump gives our own transaction a second hash.
    let is_ours = books.pending_refund(job).await?.is_some_and(|it| it.hash == transaction);
    let hash = if is_ours { transaction } else { landed };
    ensure!(
        sale.refund == Some(landed) || books.finish_refund(job, hash, landed).await?,
        "{landed} refunded another job, or job {job} has another refund or is owed none; \
         see `provider-kit refund --dry-run`"
    );
    Ok(landed)
}

pub(super) fn refund_query(sale: &Sale) -> Option<RefundQuery> {
    let payment = sale.query?.authorization.transfer;
    Some(RefundQuery { job: sale.job_id, payment, paid_at: sale.settled_at? })
}
