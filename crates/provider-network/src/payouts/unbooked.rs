//! Payments to providers that the chain shows and the books do not, as after a backup was
//! restored. Such a provider only seems to be owed, so nothing is signed for it.

use std::collections::HashSet;

use stellar_agent_chain::{Paid, Receiver, Statement, Transfer, xdr::Memo};
use stellar_agent_database::{DatabaseError, Transaction, params};
use stellar_agent_protocol::{AccountId, Address, Amount, Digest};

use super::{
    PayoutError, Payouts, Skipped,
    due::Due,
    record::{self, Order},
    transfer,
};
use crate::ledger::whole_cents;

/// A transfer that could be a payout, and that no payout has.
pub(super) struct Unbooked {
    transaction: Digest,
    to: Receiver,
    amount: Amount,
}

impl Unbooked {
    pub fn check(all: &[Self], order: &Order) -> Result<(), PayoutError> {
        match all.iter().find(|payment| payment.to == order.address) {
            Some(&Self { transaction, amount, .. }) => {
                Err(PayoutError::NotBooked { transaction, amount })
            }
            None => Ok(()),
        }
    }
}

impl Payouts {
    /// Records that `transactions` were no payouts, for every later sweep and audit.
    pub async fn mark_unrelated(&self, transactions: Vec<Digest>) -> Result<(), PayoutError> {
        let sql = "INSERT INTO payout_unrelated VALUES (?1) ON CONFLICT DO NOTHING";
        let write = move |tx: &Transaction<'_>| {
            transactions.iter().try_for_each(|hash| tx.execute(sql, params![&hash.0]).map(drop))
        };
        Ok(self.database.write(write).await?)
    }

    /// Everyone who is due, with those held back who may have been paid already.
    pub(super) async fn due(
        &self,
        signer: Option<AccountId>,
        minimum: Amount,
    ) -> Result<Due, PayoutError> {
        let mut due = self.database.read(move |tx| Due::all(tx, minimum)).await?;
        let unbooked = self.unbooked(signer, &due.orders).await?;
        due.orders.retain(|order| {
            let checked = Unbooked::check(&unbooked, order);
            checked.map_err(|error| due.held_back.push(Skipped::because(order, &error))).is_ok()
        });
        Ok(due)
    }

    /// Those from `signer` or the network's accounts to the addresses of `orders`.
    pub(super) async fn unbooked(
        &self,
        signer: Option<AccountId>,
        orders: &[Order],
    ) -> Result<Vec<Unbooked>, PayoutError> {
        if orders.is_empty() {
            return Ok(Vec::new());
        }
        let (rpc, pay_to) = (self.clock.rpc(), self.pay_to);
        let ours = self.database.read(move |tx| transfer::accounts(tx, pay_to)).await?;
        let ours: HashSet<_> = ours.into_iter().chain(signer.map(Address::from)).collect();
        let payees: HashSet<_> = orders.iter().map(|order| order.address.holder()).collect();
        let usdc = rpc.network().usdc();
        let could_be_payout = |made: &Transfer| {
            made.asset == usdc
                && ours.contains(&made.from)
                && payees.contains(&made.to)
                && whole_cents(made.amount) == made.amount
        };
        // The chain is read before the books, so another sweep's payment already has its row.
        let mut hashes = HashSet::new();
        for &account in &ours {
            let sent = Statement::sent(rpc, account, 0).await?.rest();
            hashes.extend(sent.iter().filter(|(_, made)| could_be_payout(made)).map(|it| it.0));
        }
        let unknown = self.database.read(move |tx| not_explained(tx, &hashes)).await?;
        let mut payments = Vec::new();
        for transaction in unknown {
            let record = rpc.get_transaction(transaction).await?.found;
            let paid = record.and_then(|record| Paid::by(&record, rpc.network()));
            // A hash memo marks the refund of a job that the provider bought.
            let Some(paid) = paid.filter(|it| !matches!(it.memo, Memo::Hash(_))) else { continue };
            for (place, (made, to)) in (0..).zip(paid.transfers) {
                if could_be_payout(&made) {
                    let payment = Unbooked { transaction, to, amount: made.amount };
                    payments.push((paid.inner_hash, place, payment));
                }
            }
        }
        let places: Vec<_> = payments.iter().map(|(hash, place, _)| (*hash, *place)).collect();
        let read = move |tx: &Transaction<'_>| {
            let used = places.iter().map(|&(hash, place)| transfer::is_used(tx, hash, place));
            // Pending ones first: one that is confirmed meanwhile is then seen twice, not never.
            Ok::<_, DatabaseError>((record::pending(tx)?, used.collect::<Result<Vec<_>, _>>()?))
        };
        let (mut pending, used) = self.database.read(read).await?;
        let unused = payments.into_iter().zip(used).filter(|(_, is_used)| !is_used);
        let mut unbooked: Vec<_> = unused.map(|((.., payment), _)| payment).collect();
        // One that waits to be confirmed has its amount held.
        unbooked.retain(|payment| {
            let held =
                pending.iter().position(|it| it.payee == payment.to && it.amount == payment.amount);
            held.map(|index| pending.swap_remove(index)).is_none()
        });
        Ok(unbooked)
    }
}

/// The transactions that the operator has said were no payouts.
pub fn unrelated(tx: &Transaction<'_>) -> Result<Vec<Digest>, DatabaseError> {
    tx.all("SELECT tx_hash FROM payout_unrelated", params![], |row| row.get(0).map(Digest))
}

fn not_explained(
    tx: &Transaction<'_>,
    hashes: &HashSet<Digest>,
) -> Result<Vec<Digest>, DatabaseError> {
    let (unrelated, mut rest) = (unrelated(tx)?, Vec::new());
    for &hash in hashes {
        if !unrelated.contains(&hash) && !transfer::is_ours(tx, hash)? {
            rest.push(hash);
        }
    }
    rest.sort_by_key(|hash| hash.0);
    Ok(rest)
}
