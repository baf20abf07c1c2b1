//! Credit accounts and their keys, inside the caller's transaction.

use std::fmt;

use stellar_agent_database::{DatabaseError, Transaction, params};
use stellar_agent_protocol::{Amount, Digest, Problem, ProblemCode};

use crate::ledger::at_least_zero;

type Result<T> = std::result::Result<T, DatabaseError>;

const ACCOUNT_PREFIX: &str = "credits-";

/// One key of one account. Written out, it is the payer of a credit call: `credits-12.0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Spender {
    pub account: i64,
    pub key_number: i64,
}

impl Spender {
    pub fn parse(payer: &str) -> Option<Self> {
        let (account, key_number) = payer.strip_prefix(ACCOUNT_PREFIX)?.split_once('.')?;
        Some(Self { account: account.parse().ok()?, key_number: key_number.parse().ok()? })
    }

    /// A payer without the number of its key, so that a rotation does not change its name.
    pub fn account_of(payer: &str) -> &str {
        payer.split_once('.').map_or(payer, |(account, _)| account)
    }

    pub fn account_id(self) -> String {
        format!("{ACCOUNT_PREFIX}{}", self.account)
    }
}

impl fmt::Display for Spender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{ACCOUNT_PREFIX}{}.{}", self.account, self.key_number)
    }
}

/// An account's money, in base units.
#[derive(Clone, Copy)]
pub(crate) struct Funds {
    pub balance: i64,
    pub reserved: i64,
}

impl Funds {
    pub fn available(self) -> i64 {
        (self.balance - self.reserved).max(0)
    }
}

/// Why credits cannot be spent.
#[derive(Clone, Copy)]
pub(crate) enum Refusal {
    /// The key is missing, was never funded, or has been replaced.
    Key,
    Short(Funds),
}

impl Refusal {
    pub const KEY_CODE: &str = "invalid_credit_key";
    pub const KEY_ADVICE: &str = "Send `Authorization: Bearer <key>` with the current key of an \
                                  account that has bought credits.";

    pub fn problem(self, price: Amount) -> Problem {
        let (status, code, title, detail) = match self {
            Self::Key => (401, Self::KEY_CODE, "No such credit key", Self::KEY_ADVICE.to_owned()),
            Self::Short(funds) => {
                let (price, available) = (price.usdc(), at_least_zero(funds.available()).usdc());
                let detail = format!(
                    "The call costs {price} USDC, and the account has {available} available. \
                     GET /v1/credits says how to buy more."
                );
                (402, "insufficient_credits", "Too few credits", detail)
            }
        };
        let problem = Problem::new(ProblemCode::Other(code.to_owned())).with_detail(detail);
        Problem { status, title: title.to_owned(), ..problem }
    }
}

/// The key with this hash, current or replaced.
pub(crate) fn find(tx: &Transaction<'_>, key_hash: Digest) -> Result<Option<Spender>> {
    let sql = "SELECT account, key_number FROM credit_keys WHERE key_hash = ?1";
    tx.one(sql, params![&key_hash.0], |row| {
        Ok(Spender { account: row.get(0)?, key_number: row.get(1)? })
    })
}

/// The funds behind a key, unless it has been replaced.
pub(crate) fn funds(tx: &Transaction<'_>, spender: Spender) -> Result<Option<Funds>> {
    let sql = "SELECT balance, reserved FROM credit_accounts WHERE seq = ?1 AND key_number = ?2";
    tx.one(sql, params![spender.account, spender.key_number], |row| {
        Ok(Funds { balance: row.get(0)?, reserved: row.get(1)? })
    })
}

/// The account that has or had this key; a new one if there is none.
pub(crate) fn open(tx: &Transaction<'_>, key_hash: Digest) -> Result<i64> {
    tx.lock(key_hash.0)?;
    if let Some(spender) = find(tx, key_hash)? {
        return Ok(spender.account);
    }
    let account = tx.insert("INSERT INTO credit_accounts (balance) VALUES (0)", params![])?;
    let account = account.ok_or_else(|| DatabaseError::Corrupt("a new credit account".into()))?;
    add_key(tx, key_hash, Spender { account, key_number: 0 }).map(|()| account)
}

/// Sets `price` aside for a job.
pub(crate) fn reserve(
    tx: &Transaction<'_>,
    spender: Spender,
    price: i64,
) -> Result<std::result::Result<(), Refusal>> {
    let sql = "UPDATE credit_accounts SET reserved = reserved + ?3 \
               WHERE seq = ?1 AND key_number = ?2 AND balance - reserved >= ?3";
    if tx.execute(sql, params![spender.account, spender.key_number, price])? == 1 {
        return Ok(Ok(()));
    }
    Ok(Err(funds(tx, spender)?.map_or(Refusal::Key, Refusal::Short)))
}

/// Adds `gain` to a balance, and ends the reservation of `released`.
pub(crate) fn change(tx: &Transaction<'_>, account: i64, gain: i64, released: i64) -> Result<()> {
    let sql = "UPDATE credit_accounts SET balance = balance + ?2, reserved = reserved - ?3 \
               WHERE seq = ?1";
    tx.execute(sql, params![account, gain, released]).map(drop)
}

/// What came of replacing a key.
pub(crate) enum Rotation {
    Done,
    /// The old key is not the account's current one.
    Stale,
    /// The new key is, or was, in use.
    Taken,
}

/// Replaces the key `old`. Repeating the last rotation is `Done` again, since its answer may have
/// been lost.
pub(crate) fn rotate(tx: &Transaction<'_>, old: Spender, key_hash: Digest) -> Result<Rotation> {
    tx.lock(key_hash.0)?;
    let new = Spender { key_number: old.key_number + 1, ..old };
    if let Some(known) = find(tx, key_hash)? {
        return Ok(if known == new && funds(tx, new)?.is_some() {
            Rotation::Done
        } else if funds(tx, old)?.is_some() {
            Rotation::Taken
        } else {
            Rotation::Stale
        });
    }
    let sql = "UPDATE credit_accounts SET key_number = key_number + 1 \
               WHERE seq = ?1 AND key_number = ?2";
    if tx.execute(sql, params![old.account, old.key_number])? == 0 {
        return Ok(Rotation::Stale);
    }
    add_key(tx, key_hash, new).map(|()| Rotation::Done)
}

fn add_key(tx: &Transaction<'_>, key_hash: Digest, spender: Spender) -> Result<()> {
    let sql = "INSERT INTO credit_keys (key_hash, account, key_number) VALUES (?1, ?2, ?3)";
    tx.execute(sql, params![&key_hash.0, spender.account, spender.key_number]).map(drop)
}
