//! An entry of the ledger, and its row.

use stellar_agent_database::{Row, Transaction, params};
use stellar_agent_protocol::{Digest, JobId};

use super::{Result, corrupt, money::share_of};

/// Where money stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Account {
    /// The USDC that the network has taken in and not paid out.
    Holdings,
    /// What the operator has earned.
    Revenue,
    /// What a credit account has left to spend.
    Credits(i64),
    /// What a registration may be paid.
    Earned(i64),
    /// What a registration's open payouts hold.
    Pending(i64),
}

/// What an entry is about. Each is booked once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// A sale of the engine.
    Sale {
        /// Its [number](stellar_agent_provider_kit::Sale::number).
        number: i64,
        /// 0, then one more each time that the sale is reversed or booked again.
        revision: i64,
    },
    /// A payout was made ready.
    PayoutOpened(i64),
    /// A payout was confirmed or released.
    PayoutClosed(i64),
}

/// A provider's part of a sale.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    /// Who delivered.
    pub registration: i64,
    /// Its revenue share at the time.
    pub bps: u32,
    /// Its own price.
    pub price: i64,
    /// What the share is worked out on: the lesser of its price and what was collected.
    pub gross: i64,
    /// What it earns.
    pub amount: i64,
}

impl Share {
    /// The share of a call for which `collected` base units came in.
    pub fn new(registration: i64, bps: u32, price: i64, collected: i64) -> Self {
        let gross = price.min(collected);
        Self { registration, bps, price, gross, amount: share_of(gross, bps) }
    }
}

/// One movement of money. It has a single amount, so it cannot be out of balance.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// What it is about.
    pub subject: Subject,
    /// Milliseconds since the Unix epoch.
    pub at: i64,
    /// Debited the amount.
    pub debit: Account,
    /// Credited the amount, less the share.
    pub credit: Account,
    /// In base units; negative in a reversal.
    pub amount: i64,
    /// Credited to the provider's [`Account::Earned`].
    pub share: Option<Share>,
    /// A sale's job.
    pub job_id: Option<JobId>,
    /// A sale's service.
    pub service: Option<String>,
    /// The transaction that brought a sale's money.
    pub transaction: Option<Digest>,
}

/// An entry and its place in the ledger.
#[derive(Clone, Debug)]
pub struct Booked {
    /// Rises with each entry.
    pub seq: i64,
    /// The entry.
    pub entry: Entry,
}

impl Account {
    /// The numbers are stored.
    fn code(self) -> i64 {
        match self {
            Self::Holdings => 0,
            Self::Revenue => 1,
            Self::Credits(_) => 2,
            Self::Earned(_) => 3,
            Self::Pending(_) => 4,
        }
    }

    pub(super) fn read(code: i64, credits: Option<i64>, registration: Option<i64>) -> Result<Self> {
        let account = match code {
            0 => Some(Self::Holdings),
            1 => Some(Self::Revenue),
            2 => credits.map(Self::Credits),
            3 => registration.map(Self::Earned),
            4 => registration.map(Self::Pending),
            _ => None,
        };
        account.ok_or_else(|| corrupt("account"))
    }
}

impl Entry {
    /// Adds the row. The caller moves the balances.
    pub(super) fn append(&self, tx: &Transaction<'_>) -> Result<()> {
        let (subject, reference, revision): (i64, _, _) = match self.subject {
            Subject::Sale { number, revision } => (0, number, revision),
            Subject::PayoutOpened(payout) => (1, payout, 0),
            Subject::PayoutClosed(payout) => (2, payout, 0),
        };
        let (mut credit_account, mut registration) = (None, self.share.map(|it| it.registration));
        for account in [self.debit, self.credit] {
            match account {
                Account::Credits(id) => credit_account = Some(id),
                Account::Earned(id) | Account::Pending(id) => registration = Some(id),
                Account::Holdings | Account::Revenue => {}
            }
        }
        tx.execute(
            "INSERT INTO ledger_entries (at, subject, reference, revision, debit, credit, amount, \
             credit_account, registration, share, gross, share_bps, price, job_id, service, tx_hash) \
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16)",
            params![
                self.at,
                subject,
                reference,
                revision,
                self.debit.code(),
                self.credit.code(),
                self.amount,
                credit_account,
                registration,
                self.share.map_or(0, |share| share.amount),
                self.share.map_or(0, |share| share.gross),
                self.share.map(|share| share.bps),
                self.share.map(|share| share.price),
                self.job_id.as_ref().map(JobId::as_bytes),
                self.service.as_ref(),
                self.transaction.as_ref().map(|hash| &hash.0),
            ],
        )
        .map(drop)
    }
}

macro_rules! select_entries {
    ($rest:literal) => {
        concat!(
            "SELECT seq, at, subject, reference, revision, debit, credit, amount, credit_account, \
             registration, share, gross, share_bps, price, job_id, service, tx_hash \
             FROM ledger_entries ",
            $rest
        )
    };
}

/// Up to `limit` entries after the one at `after`, oldest first; start from 0.
pub fn entries(tx: &Transaction<'_>, after: i64, limit: u32) -> Result<Vec<Booked>> {
    tx.all(select_entries!("WHERE seq > ?1 ORDER BY seq LIMIT ?2"), params![after, limit], read)
}

/// A sale's entries, oldest first. Their amounts add up to what the network keeps of it.
pub fn entries_of_sale(tx: &Transaction<'_>, number: i64) -> Result<Vec<Booked>> {
    let sql = select_entries!("WHERE subject = 0 AND reference = ?1 ORDER BY revision");
    tx.all(sql, params![number], read)
}

/// Up to `limit` sales that a registration delivered before the entry at `before`, newest first.
pub fn sales_of(
    tx: &Transaction<'_>,
    registration: i64,
    before: i64,
    limit: u32,
) -> Result<Vec<Booked>> {
    let sql = select_entries!(
        "WHERE registration = ?1 AND seq < ?2 AND job_id IS NOT NULL ORDER BY seq DESC LIMIT ?3"
    );
    tx.all(sql, params![registration, before, limit], read)
}

fn read(row: &Row<'_>) -> Result<Booked> {
    let (reference, credits, registration) = (row.get(3)?, row.get(8)?, row.get(9)?);
    let subject = match row.get::<i64>(2)? {
        0 => Subject::Sale { number: reference, revision: row.get(4)? },
        1 => Subject::PayoutOpened(reference),
        _ => Subject::PayoutClosed(reference),
    };
    let share = match (registration, row.get(12)?) {
        (Some(registration), Some(bps)) => {
            let (amount, gross, price) = (row.get(10)?, row.get(11)?, row.get(13)?);
            Some(Share { registration, bps, price, gross, amount })
        }
        _ => None,
    };
    let entry = Entry {
        subject,
        at: row.get(1)?,
        debit: Account::read(row.get(5)?, credits, registration)?,
        credit: Account::read(row.get(6)?, credits, registration)?,
        amount: row.get(7)?,
        share,
        job_id: row.get::<Option<_>>(14)?.map(JobId::from_bytes),
        service: row.get(15)?,
        transaction: row.get::<Option<_>>(16)?.map(Digest),
    };
    Ok(Booked { seq: row.get(0)?, entry })
}
