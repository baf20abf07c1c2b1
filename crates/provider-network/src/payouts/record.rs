//! A payout, and its row.
//!
//! ```text
//! by hand   pending ─ confirm ─> paid <─ landed ─ sending   signed by us
//!              └─ cancel ─> cancelled    failed <─ can never land ─┘
//! ```

use std::ops::Range;

use serde::{Serialize, Serializer};
use serde_json::json;
use stellar_agent_chain::{Receiver, Settlement, Standing, xdr::Memo};
use stellar_agent_database::{DatabaseError, Row, Transaction, params};
use stellar_agent_protocol::{Amount, Digest, Network, Timestamp};

use super::{PayoutError, corrupt, due::Payee, minor};
use crate::ledger;

type Result<T, E = DatabaseError> = std::result::Result<T, E>;

/// Where a payout stands. Its amount is held while it is `Pending` or `Sending`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PayoutStatus {
    /// The operator is to pay it by hand.
    Pending,
    /// Its transaction is signed, and only the chain can end it.
    Sending,
    /// The chain shows the payment.
    Paid,
    /// The operator withdrew it.
    Cancelled,
    /// Its transaction moved nothing, and never can.
    Failed,
}

impl PayoutStatus {
    /// As it is stored and shown.
    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Sending => "sending",
            Self::Paid => "paid",
            Self::Cancelled => "cancelled",
            Self::Failed => "failed",
        }
    }

    fn named(name: &str) -> Result<Self> {
        let all = [Self::Pending, Self::Sending, Self::Paid, Self::Cancelled, Self::Failed];
        all.into_iter().find(|status| status.name() == name).ok_or_else(|| corrupt("status"))
    }
}

/// Money on its way to a provider. It serializes as the API shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Payout {
    /// Rises with each payout.
    pub id: i64,
    /// Whose earnings it pays.
    pub registration: i64,
    /// That registration's public id.
    pub provider_id: String,
    /// The address at the time it was made.
    pub payee: Receiver,
    /// Whole cents.
    pub amount: Amount,
    /// Where it stands.
    pub status: PayoutStatus,
    /// The transaction that we signed for it, unless it is paid by hand.
    pub signed: Option<Digest>,
    /// When it was made.
    pub created_at: Timestamp,
    /// The latest ledger at that time. No earlier payment can be its own.
    pub since_ledger: u32,
    /// When it ended.
    pub closed_at: Option<Timestamp>,
    /// Why it failed.
    pub failure: Option<String>,
    /// The payment.
    pub proof: Option<Proof>,
}

impl Payout {
    /// The transaction that paid it, or else the one that we signed for it.
    pub fn transaction(&self) -> Option<Digest> {
        self.proof.map(|proof| proof.transaction).or(self.signed)
    }
}

/// One transfer on the chain. It pays one payout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Proof {
    /// The hash that an explorer shows.
    pub transaction: Digest,
    /// The hash that stays the same under any fee bump.
    pub inner_hash: Digest,
    /// Which of the transaction's transfers, from 0.
    pub place: u32,
    /// Its ledger.
    pub ledger: u32,
}

impl Proof {
    pub(super) fn new(settlement: Settlement, inner_hash: Digest, place: u32) -> Self {
        Self { transaction: settlement.transaction, inner_hash, place, ledger: settlement.ledger }
    }
}

impl Serialize for Payout {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        json!({
            "payout_id": self.id,
            "provider_id": self.provider_id,
            "registration": self.registration,
            "status": self.status,
            "method": if self.signed.is_some() { "signed" } else { "manual" },
            "payout_address": self.payee,
            "amount_minor": minor(self.amount),
            "amount_atomic": self.amount,
            "tx_hash": self.transaction(),
            "ledger": self.proof.map(|proof| proof.ledger),
            "failure": self.failure,
            "created_at": self.created_at,
            "closed_at": self.closed_at,
        })
        .serialize(serializer)
    }
}

/// A payout that is about to be stored.
#[derive(Clone, Debug)]
pub(super) struct Order {
    pub payee: Payee,
    pub address: Receiver,
    pub amount: Amount,
    pub idempotency_key: Option<String>,
}

impl Order {
    /// Whether its address, with this `standing`, can take it.
    pub fn check_payee(&self, network: Network, standing: &Standing) -> Result<(), PayoutError> {
        let obstacle = self.address.obstacle(network, standing, self.amount, &Memo::None);
        obstacle.map_or(Ok(()), |why| Err(PayoutError::CannotReceive(self.address.holder(), why)))
    }
}

/// How a payout ends.
pub(super) enum End<'a> {
    Paid(Proof),
    Cancelled,
    Failed(&'a str),
}

/// Makes the writes to payouts take turns. They are rare, and sales never wait for this lock.
pub(super) fn lock(tx: &Transaction<'_>) -> Result<()> {
    tx.lock("payouts")
}

/// Stores the payout and holds its amount. On an error the caller must roll back.
pub(super) fn open(
    tx: &Transaction<'_>,
    order: &Order,
    transfer: Option<i64>,
    since_ledger: u32,
) -> Result<Payout, PayoutError> {
    let Order { payee, address, amount, idempotency_key } = order;
    let status = if transfer.is_some() { PayoutStatus::Sending } else { PayoutStatus::Pending };
    let id = tx.insert(
        "INSERT INTO payouts (registration, provider_id, payee, amount, status, transfer, \
         idempotency_key, created_at, since_ledger) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) \
         ON CONFLICT DO NOTHING",
        params![
            payee.registration,
            &payee.provider_id,
            &address.to_string(),
            ledger::units(*amount)?,
            status.name(),
            transfer,
            idempotency_key.as_ref(),
            tx.now_ms()?,
            since_ledger,
        ],
    )?;
    match id {
        Some(id) if ledger::hold_payout(tx, payee.registration, id, *amount)? => get(tx, id),
        _ => Err(PayoutError::Overtaken),
    }
}

/// Ends an open payout, in its row and in the ledger. The caller holds the [`lock`].
pub(super) fn close(tx: &Transaction<'_>, id: i64, end: End<'_>) -> Result<()> {
    let (status, proof, failure) = match end {
        End::Paid(proof) => (PayoutStatus::Paid, Some(proof), None),
        End::Cancelled => (PayoutStatus::Cancelled, None, None),
        End::Failed(reason) => (PayoutStatus::Failed, None, Some(reason)),
    };
    let changed = tx.execute(
        "UPDATE payouts SET status = ?2, closed_at = ?3, failure = ?4, tx_hash = ?5, \
         inner_hash = ?6, place = ?7, ledger = ?8 WHERE seq = ?1 AND closed_at IS NULL",
        params![
            id,
            status.name(),
            tx.now_ms()?,
            failure,
            proof.as_ref().map(|proof| &proof.transaction.0),
            proof.as_ref().map(|proof| &proof.inner_hash.0),
            proof.map(|proof| proof.place),
            proof.map(|proof| proof.ledger),
        ],
    )?;
    let book = if proof.is_some() { ledger::confirm_payout } else { ledger::release_payout };
    if changed == 1 && book(tx, id)? { Ok(()) } else { Err(corrupt("end is booked already")) }
}

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT p.seq, registration, provider_id, payee, amount, status, t.hash, created_at, \
             p.since_ledger, closed_at, failure, tx_hash, inner_hash, place, ledger \
             FROM payouts p LEFT JOIN payout_transfers t ON t.seq = p.transfer ",
            $rest
        )
    };
}

pub(super) fn get(tx: &Transaction<'_>, id: i64) -> Result<Payout, PayoutError> {
    tx.one(select!("WHERE p.seq = ?1"), params![id], read)?.ok_or(PayoutError::NoSuchPayout)
}

/// The payout that a key made. A failed one moved nothing, so its key is free again.
pub(super) fn by_key(tx: &Transaction<'_>, registration: i64, key: &str) -> Result<Option<Payout>> {
    let sql = select!("WHERE registration = ?1 AND idempotency_key = ?2 AND status <> 'failed'");
    tx.one(sql, params![registration, key], read)
}

/// Those that the operator is to pay by hand.
pub(super) fn pending(tx: &Transaction<'_>) -> Result<Vec<Payout>> {
    tx.all(select!("WHERE status = 'pending'"), params![], read)
}

/// A transfer's payouts, in the order of its operations.
pub(super) fn of_transfer(tx: &Transaction<'_>, transfer: i64) -> Result<Vec<Payout>> {
    tx.all(select!("WHERE transfer = ?1 ORDER BY p.seq"), params![transfer], read)
}

/// Up to `limit` of a registration's payouts before the id `before`, newest first.
pub fn history(
    tx: &Transaction<'_>,
    registration: i64,
    before: i64,
    limit: u32,
) -> Result<Vec<Payout>> {
    let sql = select!("WHERE registration = ?1 AND p.seq < ?2 ORDER BY p.seq DESC LIMIT ?3");
    tx.all(sql, params![registration, before, limit], read)
}

/// Up to `limit` payouts after the id `after`, oldest first; start from 0.
pub fn page(tx: &Transaction<'_>, after: i64, limit: u32) -> Result<Vec<Payout>> {
    tx.all(select!("WHERE p.seq > ?1 ORDER BY p.seq LIMIT ?2"), params![after, limit], read)
}

/// Up to `limit` payouts that are open or that ended during `period` (milliseconds), newest first.
pub fn recent(tx: &Transaction<'_>, period: Range<i64>, limit: u32) -> Result<Vec<Payout>> {
    let sql = select!(
        "WHERE closed_at IS NULL OR (closed_at >= ?1 AND closed_at < ?2) \
         ORDER BY p.seq DESC LIMIT ?3"
    );
    tx.all(sql, params![period.start, period.end, limit], read)
}

fn read(row: &Row<'_>) -> Result<Payout> {
    let time = |ms| Timestamp::from_millisecond(ms).map_err(|_| corrupt("time"));
    let proof = match row.get::<Option<_>>(11)? {
        Some(hash) => Some(Proof {
            transaction: Digest(hash),
            inner_hash: Digest(row.get(12)?),
            place: row.get(13)?,
            ledger: row.get(14)?,
        }),
        None => None,
    };
    Ok(Payout {
        id: row.get(0)?,
        registration: row.get(1)?,
        provider_id: row.get(2)?,
        payee: row.parse(3)?,
        amount: Amount::from_units(row.get(4)?),
        status: PayoutStatus::named(row.get(5)?)?,
        signed: row.get::<Option<_>>(6)?.map(Digest),
        created_at: time(row.get(7)?)?,
        since_ledger: row.get(8)?,
        closed_at: row.get::<Option<_>>(9)?.map(time).transpose()?,
        failure: row.get(10)?,
        proof,
    })
}
