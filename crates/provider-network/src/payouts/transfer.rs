//! A signed transaction: stored with its payouts, sent, and ended by the chain alone.

use stellar_agent_chain::{
    Conclusion, Rejection, SignedTransaction, conclude,
    xdr::{OperationResult, OperationResultTr, PaymentResult},
};
use stellar_agent_database::{DatabaseError, Transaction, params};
use stellar_agent_protocol::{Address, Digest};

use super::{
    Payout, PayoutError, PayoutStatus, Payouts, Proof, corrupt,
    due::Payee,
    record::{self, End, Order},
};

/// A stored transaction whose payouts are still held.
#[derive(Clone)]
pub(super) struct Transfer {
    seq: i64,
    transaction: SignedTransaction,
    since_ledger: u32,
}

/// What the chain made of a transfer.
pub(super) struct Ending {
    /// Its payouts, as they now stand.
    pub payouts: Vec<Payout>,
    /// The registrations whose own payment failed it, and why. The rest can be sent again.
    pub at_fault: Vec<(i64, String)>,
}

impl Payouts {
    /// Stores the transaction and holds what it pays, or does neither.
    pub(super) async fn store(
        &self,
        transaction: SignedTransaction,
        since_ledger: u32,
        orders: Vec<Order>,
    ) -> Result<Transfer, PayoutError> {
        let write = move |tx: &Transaction<'_>| {
            record::lock(tx)?;
            let seq = tx.insert(
                "INSERT INTO payout_transfers (hash, source, envelope, since_ledger, state) \
                 VALUES (?1, ?2, ?3, ?4, 'open') ON CONFLICT DO NOTHING",
                params![
                    &transaction.inner_hash().0,
                    &transaction.source().to_string(),
                    &transaction.to_base64(),
                    since_ledger
                ],
            )?;
            let seq = seq.ok_or(PayoutError::Overtaken)?;
            for order in &orders {
                // It may have been suspended, or have moved, while the transaction was signed.
                if Payee::get(tx, order.payee.registration)?.as_ref() != Some(&order.payee) {
                    return Err(PayoutError::Overtaken);
                }
                record::open(tx, order, Some(seq), since_ledger)?;
            }
            Ok(Transfer { seq, transaction: transaction.clone(), since_ledger })
        };
        self.database.write(write).await
    }

    /// Sees through every transaction that was stored and not ended, whoever signed it, and
    /// returns their payouts. It needs no key.
    pub async fn recover(&self) -> Result<Vec<Payout>, PayoutError> {
        self.follow_all(true).await
    }

    /// As [`recover`](Self::recover). A forgotten transaction cannot land, so it need not be
    /// waited for.
    pub(super) async fn follow_all(
        &self,
        with_forgotten: bool,
    ) -> Result<Vec<Payout>, PayoutError> {
        let network = self.clock.rpc().network();
        let sql = "SELECT seq, envelope, since_ledger FROM payout_transfers \
                   WHERE state = 'open' OR state = ?1 ORDER BY seq";
        let also = if with_forgotten { "forgotten" } else { "open" };
        let read = move |tx: &Transaction<'_>| {
            tx.all(sql, params![also], |row| {
                let transaction = SignedTransaction::from_base64(network, row.get(1)?);
                let transaction = transaction.map_err(|_| corrupt("transaction"))?;
                Ok(Transfer { seq: row.get(0)?, transaction, since_ledger: row.get(2)? })
            })
        };
        let mut payouts = Vec::new();
        for transfer in self.database.read(read).await? {
            payouts.extend(self.follow(transfer).await?.payouts);
        }
        Ok(payouts)
    }

    /// Sends the transaction until the chain decides, and books that. Any number of processes may
    /// do so at once.
    pub(super) async fn follow(&self, transfer: Transfer) -> Result<Ending, PayoutError> {
        let Transfer { seq, transaction, since_ledger } = transfer;
        let hash = transaction.inner_hash();
        let conclusion = conclude(&self.clock, &transaction, since_ledger).await;
        let faults = match &conclusion {
            Conclusion::Unknown => return Err(PayoutError::Undecided(hash)),
            Conclusion::Refused(rejection) => faults(rejection),
            Conclusion::Forgotten => {
                tracing::warn!(%hash, "the RPC node has forgotten whether a payout landed; sweep once with an --rpc that has a longer history");
                Vec::new()
            }
            Conclusion::Sent(_) | Conclusion::Expired => Vec::new(),
        };
        let payouts = self.database.write(move |tx| book(tx, seq, hash, &conclusion)).await?;
        let at_fault = (payouts.iter().zip(faults))
            .filter_map(|(payout, fault)| Some((payout.registration, fault?)))
            .collect();
        Ok(Ending { payouts, at_fault })
    }
}

fn book(
    tx: &Transaction<'_>,
    seq: i64,
    hash: Digest,
    conclusion: &Conclusion,
) -> Result<Vec<Payout>, DatabaseError> {
    record::lock(tx)?;
    let state = match conclusion {
        Conclusion::Sent(_) => "landed",
        Conclusion::Refused(_) | Conclusion::Expired => "void",
        Conclusion::Forgotten => "forgotten",
        Conclusion::Unknown => "open",
    };
    let sql = "UPDATE payout_transfers SET state = ?2 \
               WHERE seq = ?1 AND state IN ('open', 'forgotten')";
    tx.execute(sql, params![seq, state])?;
    let payouts = (0..).zip(record::of_transfer(tx, seq)?);
    for (place, payout) in payouts.filter(|(_, payout)| payout.status == PayoutStatus::Sending) {
        let end = match conclusion {
            Conclusion::Sent(settlement) => End::Paid(Proof::new(*settlement, hash, place)),
            Conclusion::Refused(rejection) => {
                End::Failed(&format!("its transaction failed with {}", rejection.code()))
            }
            Conclusion::Expired => End::Failed("its transaction reached no ledger"),
            Conclusion::Forgotten | Conclusion::Unknown => continue,
        };
        record::close(tx, payout.id, end)?;
    }
    record::of_transfer(tx, seq)
}

/// For each operation of a failed transaction, why it failed, if it did.
fn faults(rejection: &Rejection) -> Vec<Option<String>> {
    let fault = |result: &OperationResult| {
        let name = match result {
            OperationResult::OpInner(OperationResultTr::Payment(PaymentResult::Success)) => {
                return None;
            }
            OperationResult::OpInner(OperationResultTr::Payment(result)) => result.name(),
            OperationResult::OpInner(OperationResultTr::InvokeHostFunction(result)) => {
                result.name()
            }
            other => other.name(),
        };
        Some(format!("the network refused its payment with {name}"))
    };
    rejection.operations().iter().map(fault).collect()
}

/// Whether we signed the transaction. If so, its payments all have their payouts.
pub(super) fn is_ours(tx: &Transaction<'_>, inner_hash: Digest) -> Result<bool, DatabaseError> {
    let sql = "SELECT seq FROM payout_transfers WHERE hash = ?1";
    Ok(tx.one(sql, params![&inner_hash.0], |_| Ok(()))?.is_some())
}

/// Whether the transfer at `place` in a transaction has paid a payout.
pub(super) fn is_used(
    tx: &Transaction<'_>,
    inner_hash: Digest,
    place: u32,
) -> Result<bool, DatabaseError> {
    let sql = "SELECT seq FROM payouts WHERE inner_hash = ?1 AND place = ?2";
    Ok(is_ours(tx, inner_hash)?
        || tx.one(sql, params![&inner_hash.0, place], |_| Ok(()))?.is_some())
}

pub(super) fn any_open(tx: &Transaction<'_>) -> Result<bool, DatabaseError> {
    let sql = "SELECT seq FROM payout_transfers WHERE state = 'open' LIMIT 1";
    Ok(tx.one(sql, params![], |_| Ok(()))?.is_some())
}

/// The addresses that hold the network's money: `pay_to`, and each account that has paid out.
pub fn accounts(tx: &Transaction<'_>, pay_to: Address) -> Result<Vec<Address>, DatabaseError> {
    let sql = "SELECT DISTINCT source FROM payout_transfers \
               WHERE source <> ?1 AND state <> 'void' ORDER BY source";
    let others = tx.all(sql, params![&pay_to.to_string()], |row| row.parse(0))?;
    Ok([vec![pay_to], others].concat())
}
