//! Who is paid, how much, and where.

use std::num::NonZeroU64;

use serde::Serialize;
use stellar_agent_chain::Receiver;
use stellar_agent_database::{DatabaseError, Transaction};
use stellar_agent_protocol::Amount;
use stellar_agent_transport::Causes;

use super::{
    Payout, PayoutError, from_minor, minor,
    record::{self, Order},
};
use crate::{
    ledger::{self, whole_cents},
    providers::{Registration, Status, store},
};

/// What a payout depends on in a provider's record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Payee {
    pub registration: Registration,
    pub provider_id: String,
    status: Status,
    asked: Option<Receiver>,
    approved: Option<Receiver>,
}

impl Payee {
    pub fn get(
        tx: &Transaction<'_>,
        registration: Registration,
    ) -> Result<Option<Self>, DatabaseError> {
        Ok(store::by_registration(tx, registration)?.map(|provider| Self {
            registration,
            provider_id: provider.provider_id,
            status: provider.status,
            asked: provider.payout_address,
            approved: provider.approved_payout_address,
        }))
    }

    /// While the two differ, either may be the wrong one: the old key may be lost, or the new
    /// address may come from a stolen owner secret.
    fn undisputed_address(&self) -> Option<Receiver> {
        self.approved.clone().filter(|_| self.asked == self.approved)
    }

    /// `None` if it is not due. A removed provider's balance cannot grow, so it has no minimum.
    fn sweep(self, available: Amount, minimum: Amount) -> Option<Result<Order, Skipped>> {
        let amount = whole_cents(available);
        if amount == Amount::ZERO || (amount < minimum && self.status != Status::Removed) {
            return None;
        }
        let skip = |reason, message: String| Err(Skipped::new(&self, amount, reason, message));
        Some(match (self.status, self.undisputed_address()) {
            (_, None) => {
                skip(PayoutError::NotApproved.code().1, PayoutError::NotApproved.to_string())
            }
            (status @ (Status::Pending | Status::Suspended), _) => skip(
                "provider_not_active",
                format!("it is {}; activate it, or pay it on its own", status.as_str()),
            ),
            (_, Some(address)) => Ok(Order { payee: self, address, amount, idempotency_key: None }),
        })
    }
}

/// The operator's wish to pay one provider.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Whom.
    pub registration: Registration,
    /// How many cents; by default, all that is available.
    pub amount_minor: Option<NonZeroU64>,
    /// Needed while the provider asks for another address than was approved: one of those two.
    pub payout_address: Option<Receiver>,
    /// Makes a repeat of the request give the same payout.
    pub idempotency_key: Option<String>,
}

/// What a [`Request`] comes to.
pub(super) enum Decision {
    New(Order),
    Repeat(Payout),
}

impl Request {
    pub(super) fn decide(
        &self,
        tx: &Transaction<'_>,
        by_hand: bool,
    ) -> Result<Decision, PayoutError> {
        let asked = self.amount_minor.map(|cents| from_minor(cents.get()));
        // Read first: if a twin of this request has emptied the balance, its key is found below.
        let available = ledger::balance(tx, self.registration)?.available();
        if let Some(key) = &self.idempotency_key
            && let Some(earlier) = record::by_key(tx, self.registration, key)?
        {
            let is_same = asked.is_none_or(|amount| amount == earlier.amount)
                && self.payout_address.as_ref().is_none_or(|address| *address == earlier.payee)
                && by_hand == earlier.signed.is_none();
            return if is_same {
                Ok(Decision::Repeat(earlier))
            } else {
                Err(PayoutError::KeyReused(earlier.id))
            };
        }
        let payee = Payee::get(tx, self.registration)?.ok_or(PayoutError::NoSuchProvider)?;
        let address = match &self.payout_address {
            None => payee.undisputed_address(),
            named => named.clone().filter(|_| [&payee.asked, &payee.approved].contains(&named)),
        };
        let address = address.ok_or(PayoutError::NotApproved)?;
        let amount = asked.unwrap_or(whole_cents(available));
        if amount == Amount::ZERO || amount > available {
            return Err(PayoutError::NotAvailable(available));
        }
        let idempotency_key = self.idempotency_key.clone();
        Ok(Decision::New(Order { payee, address, amount, idempotency_key }))
    }
}

/// A provider that is due, and that a sweep leaves owed.
#[derive(Clone, Debug, Serialize)]
pub struct Skipped {
    /// Who.
    pub provider_id: String,
    /// Its registration.
    pub registration: Registration,
    /// What it is due, in cents.
    pub amount_minor: i64,
    /// A stable code.
    pub reason: &'static str,
    /// The cause and the next step.
    pub message: String,
}

impl Skipped {
    pub(super) fn because(order: &Order, error: &PayoutError) -> Self {
        Self::new(&order.payee, order.amount, error.code().1, Causes(error).to_string())
    }

    fn new(payee: &Payee, amount: Amount, reason: &'static str, message: String) -> Self {
        let (provider_id, registration) = (payee.provider_id.clone(), payee.registration);
        Self { provider_id, registration, amount_minor: minor(amount), reason, message }
    }
}

/// Those whose balance a sweep would take.
#[derive(Default)]
pub(super) struct Due {
    pub orders: Vec<Order>,
    pub held_back: Vec<Skipped>,
}

impl Due {
    /// Of all providers.
    pub fn all(tx: &Transaction<'_>, minimum: Amount) -> Result<Self, DatabaseError> {
        let mut due = Self::default();
        for (registration, balance) in ledger::balances(tx)? {
            due.consider(tx, registration, balance.available(), minimum)?;
        }
        Ok(due)
    }

    /// Of those that were due a while ago.
    pub fn among(
        tx: &Transaction<'_>,
        earlier: &[Order],
        minimum: Amount,
    ) -> Result<Self, DatabaseError> {
        let mut due = Self::default();
        for registration in earlier.iter().map(|order| order.payee.registration) {
            due.consider(
                tx,
                registration,
                ledger::balance(tx, registration)?.available(),
                minimum,
            )?;
        }
        Ok(due)
    }

    fn consider(
        &mut self,
        tx: &Transaction<'_>,
        registration: Registration,
        available: Amount,
        minimum: Amount,
    ) -> Result<(), DatabaseError> {
        match Payee::get(tx, registration)?.and_then(|payee| payee.sweep(available, minimum)) {
            Some(Ok(order)) => self.orders.push(order),
            Some(Err(skipped)) => self.held_back.push(skipped),
            None => {}
        }
        Ok(())
    }
}

/// The payout addresses, asked for or approved, of every provider that has earned.
pub fn addresses(tx: &Transaction<'_>) -> Result<Vec<Receiver>, DatabaseError> {
    let mut addresses = Vec::new();
    for (registration, _) in ledger::balances(tx)? {
        let payee = Payee::get(tx, registration)?;
        addresses.extend(payee.into_iter().flat_map(|it| [it.asked, it.approved]).flatten());
    }
    Ok(addresses)
}
