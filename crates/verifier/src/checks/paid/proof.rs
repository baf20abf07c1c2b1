//! What the chain says of a payment that the verifier signed.

use std::time::{Duration, Instant};

use stellar_agent_chain::{
    LedgerClock, PaymentFate, Rpc, Settlement, SignedTransaction, Uncertainty, find_payment,
};
use stellar_agent_protocol::Digest;

use super::order::Order;
use crate::notes::Stop;

/// Past twice the payment's remaining life, the node is taken to have stalled.
const GRACE: Duration = Duration::from_secs(30);
/// The chain is read once a ledger, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Failed readings in a row that count as an outage.
const MAX_FAILURES: u32 = 5;

/// Where the payment's nonce was spent on its transfer, or `None` once it has expired unspent.
pub(super) async fn settlement(
    clock: &LedgerClock,
    order: &Order,
    hint: Option<Digest>,
) -> Result<Option<Settlement>, Stop> {
    let deadline = Instant::now() + order.life_left(clock) * 2 + GRACE;
    let undecided = |why| Stop::skip(format!("the chain did not decide the payment: {why}"));
    let mut failures = 0;
    loop {
        match find_payment(clock.rpc(), &order.authorization, order.since_ledger, hint).await {
            Ok(PaymentFate::Paid(settlement)) => return Ok(Some(settlement)),
            Ok(PaymentFate::Unpaid) => return Ok(None),
            Ok(PaymentFate::Open | PaymentFate::Unknown(Uncertainty::NodeBehind)) => failures = 0,
            Ok(PaymentFate::Unknown(why)) => return Err(undecided(why)),
            Err(error) if error.is_outage() && failures + 1 < MAX_FAILURES => failures += 1,
            Err(error) => return Err(error.into()),
        }
        if Instant::now() >= deadline {
            return Err(undecided(Uncertainty::NodeBehind));
        }
        tokio::time::sleep(clock.latest().interval.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
    }
}

/// Whether `claimed` is that transaction. One inside a fee bump has two hashes.
pub(super) async fn is_named_by(
    rpc: &Rpc,
    settlement: &Settlement,
    claimed: Digest,
) -> Result<bool, Stop> {
    if settlement.transaction == claimed {
        return Ok(true);
    }
    let record = rpc.get_transaction(settlement.transaction).await?.found;
    let envelope = record.and_then(|record| record.envelope.decode().ok());
    let transaction = envelope
        .and_then(|envelope| SignedTransaction::new(rpc.network(), envelope).ok())
        .ok_or_else(|| Stop::skip("the RPC node did not show the payment's transaction"))?;
    Ok(transaction.inner_hash() == claimed)
}
