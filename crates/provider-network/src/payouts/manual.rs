//! Payouts that the operator pays from a wallet of their own: create, pay, then confirm.

use stellar_agent_chain::{Paid, Statement};
use stellar_agent_database::{DatabaseError, Transaction};
use stellar_agent_protocol::{Digest, Network};

use super::{
    Payout, PayoutError, PayoutStatus, Payouts, Proof, Request,
    due::Decision,
    record::{self, End},
    transfer,
};

impl Payouts {
    /// Holds an amount for a payment by hand. A repeated key gives the payout that it made.
    pub async fn create(&self, request: Request) -> Result<Payout, PayoutError> {
        let asked = request.clone();
        let order = match self.database.read(move |tx| asked.decide(tx, true)).await? {
            Decision::New(order) => order,
            Decision::Repeat(earlier) => return Ok(earlier),
        };
        let rpc = self.clock.rpc();
        order.check_payee(rpc.network(), &order.address.standing(rpc).await?)?;
        let since_ledger = self.clock.refresh().await?.sequence;
        let write = move |tx: &Transaction<'_>| {
            record::lock(tx)?;
            match request.decide(tx, true)? {
                Decision::New(now) if now.payee == order.payee => {
                    record::open(tx, &now, None, since_ledger)
                }
                Decision::New(_) => Err(PayoutError::Overtaken),
                Decision::Repeat(earlier) => Ok(earlier),
            }
        };
        self.database.write(write).await
    }

    async fn get(&self, id: i64) -> Result<Payout, PayoutError> {
        self.database.read(move |tx| record::get(tx, id)).await
    }

    /// Books a pending payout as paid, if the chain shows that `transaction` paid it, with a
    /// transfer that has paid no other payout. It must be later than the payout, unless the
    /// operator says that it was `paid_earlier`, as after a backup was restored.
    pub async fn confirm(
        &self,
        id: i64,
        transaction: Digest,
        paid_earlier: bool,
    ) -> Result<Payout, PayoutError> {
        let is_done = move |payout: &Payout| {
            payout.proof.is_some_and(|it| [it.transaction, it.inner_hash].contains(&transaction))
        };
        let payout = self.get(id).await?;
        if is_done(&payout) {
            return Ok(payout);
        }
        require_pending(&payout)?;
        let proofs = self.proofs(&payout, transaction).await?;
        if !paid_earlier && proofs.iter().any(|proof| proof.ledger <= payout.since_ledger) {
            return Err(PayoutError::PaidEarlier);
        }
        let write = move |tx: &Transaction<'_>| {
            record::lock(tx)?;
            let payout = record::get(tx, id)?;
            if !is_done(&payout) {
                require_pending(&payout)?;
                let proof = first_unused(tx, &proofs)?.ok_or(PayoutError::PaymentUsed)?;
                record::close(tx, id, End::Paid(proof))?;
            }
            record::get(tx, id)
        };
        self.database.write(write).await
    }

    /// Makes a pending payout's amount available again, unless the chain shows that it was paid,
    /// from any wallet. `unrelated` are transactions that only look so.
    pub async fn cancel(&self, id: i64, unrelated: &[Digest]) -> Result<Payout, PayoutError> {
        let payout = self.get(id).await?;
        if payout.status == PayoutStatus::Pending
            && let Some(transaction) = self.unconfirmed_payment(&payout, unrelated).await?
        {
            return Err(PayoutError::LooksPaid(transaction));
        }
        let write = move |tx: &Transaction<'_>| {
            record::lock(tx)?;
            let payout = record::get(tx, id)?;
            if payout.status != PayoutStatus::Cancelled {
                require_pending(&payout)?;
                record::close(tx, id, End::Cancelled)?;
            }
            record::get(tx, id)
        };
        self.database.write(write).await
    }

    async fn unconfirmed_payment(
        &self,
        payout: &Payout,
        unrelated: &[Digest],
    ) -> Result<Option<Digest>, PayoutError> {
        let since = payout.since_ledger.saturating_add(1);
        let received = Statement::read(self.clock.rpc(), payout.payee.holder(), since).await?;
        if received.last_ledger < since {
            return Ok(None);
        }
        for (hash, made) in received.rest() {
            if made.amount != payout.amount || unrelated.contains(&hash) {
                continue;
            }
            let proofs = match self.proofs(payout, hash).await {
                Err(PayoutError::NotThisPayout { .. }) => continue,
                proofs => proofs?,
            };
            if self.database.read(move |tx| first_unused(tx, &proofs)).await?.is_some() {
                return Ok(Some(hash));
            }
        }
        Ok(None)
    }

    async fn proofs(
        &self,
        payout: &Payout,
        transaction: Digest,
    ) -> Result<Vec<Proof>, PayoutError> {
        let rpc = self.clock.rpc();
        let record = rpc.get_transaction(transaction).await?.found;
        let paid = Paid::by(&record.ok_or(PayoutError::NoSuchTransaction)?, rpc.network());
        let proofs = paid.map(|paid| payout.shown_by(&paid, rpc.network())).unwrap_or_default();
        if proofs.is_empty() {
            let (amount, payee) = (payout.amount, payout.payee.to_string());
            return Err(PayoutError::NotThisPayout { amount, payee });
        }
        Ok(proofs)
    }
}

impl Payout {
    /// The transfers of `paid` that could be this payout's: its exact amount of USDC, to its exact
    /// address. Larger ones come last, if they came before a payout by hand.
    pub fn shown_by(&self, paid: &Paid, network: Network) -> Vec<Proof> {
        let may_be_larger = self.may_be_part_of(paid.settlement.ledger);
        let fits = |amount| amount == self.amount || (may_be_larger && amount > self.amount);
        let mut found: Vec<_> = (0..)
            .zip(&paid.transfers)
            .filter(|(_, (made, to))| {
                made.asset == network.usdc() && *to == self.payee && fits(made.amount)
            })
            .collect();
        found.sort_by_key(|(_, (made, _))| made.amount);
        found
            .iter()
            .map(|(place, _)| Proof::new(paid.settlement, paid.inner_hash, *place))
            .collect()
    }

    /// Whether a larger payment in `ledger` can be its own. A restored backup forgets sales as
    /// well as payouts, so an earlier payment can exceed all that the books say is owed.
    fn may_be_part_of(&self, ledger: u32) -> bool {
        self.signed.is_none() && ledger <= self.since_ledger
    }
}

fn require_pending(payout: &Payout) -> Result<(), PayoutError> {
    match payout.status {
        PayoutStatus::Pending => Ok(()),
        PayoutStatus::Sending => Err(PayoutError::InFlight),
        status => Err(PayoutError::Ended(status)),
    }
}

fn first_unused(tx: &Transaction<'_>, proofs: &[Proof]) -> Result<Option<Proof>, DatabaseError> {
    for proof in proofs {
        if !transfer::is_used(tx, proof.inner_hash, proof.place)? {
            return Ok(Some(*proof));
        }
    }
    Ok(None)
}
