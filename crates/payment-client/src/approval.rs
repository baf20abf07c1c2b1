//! Who said yes to a payment, and requests for a yes that is given later, at a terminal.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;
use serde_with::{DeserializeFromStr, SerializeDisplay};
use stellar_agent_database::{DatabaseError, Row, Transaction, params};
use stellar_agent_protocol::{Digest, Timestamp};
use stellar_agent_transport::Causes;

use crate::journal::{corrupt, from_json, to_json};
use crate::wallet::Settings;
use crate::{Approved, Owner, PaymentClient, Quote, Refusal, Terms, Wallet, WalletError};

/// How long a request waits for its answer, and then a granted one for its call.
const LIFE_MS: i64 = 15 * 60 * 1000;
/// An agent in a loop must not fill the disk. Past this, the oldest unanswered requests go.
const MAX_PENDING: u32 = 100;

/// `?1` is the time. A clock set back to before the request voids it too.
const IS_OPEN: &str = "requested_at_ms <= ?1 AND ?1 < expires_at_ms";
const COLUMNS: &str = "id, terms, input, expires_at_ms, is_granted";

/// Names a request for approval: twelve hexadecimal digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, SerializeDisplay, DeserializeFromStr)]
pub struct ApprovalId([u8; 6]);

/// The text is not an [`ApprovalId`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("expected an approval request's id, which is twelve hexadecimal digits")]
pub struct InvalidApprovalId;

impl fmt::Display for ApprovalId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl FromStr for ApprovalId {
    type Err = InvalidApprovalId;

    fn from_str(text: &str) -> Result<Self, InvalidApprovalId> {
        hex::FromHex::from_hex(text.trim()).map(Self).or(Err(InvalidApprovalId))
    }
}

/// A request to approve one call.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Approval {
    /// What [`Wallet::grant`] takes.
    pub id: ApprovalId,
    /// What would be paid.
    pub terms: Terms,
    /// As [`Quote::input_to_approve`] gives it. It is the caller's text.
    pub input: String,
    /// When it lapses.
    pub expires_at: Timestamp,
    /// Whether it is granted, and only waits for the call.
    pub is_granted: bool,
}

/// Who said yes.
#[derive(Debug, Clone)]
pub(crate) enum Consent {
    Nobody,
    Person,
    Owner(Owner),
    /// Whoever granted the request for this [`purchase`].
    Granted(Digest),
}

impl Consent {
    /// Checks that it is enough for a payment above auto-approve.
    pub(crate) fn check(&self, tx: &Transaction<'_>, settings: &Settings) -> Result<(), Refusal> {
        let owner = match self {
            Self::Granted(purchase) if is_granted(tx, *purchase)? => return Ok(()),
            Self::Granted(_) | Self::Nobody => return Err(Refusal::ApprovalNeeded),
            Self::Person => None,
            Self::Owner(owner) => Some(owner),
        };
        settings.require_owner(owner).or(Err(Refusal::OwnerNeeded))
    }
}

/// What an approval is tied to: the terms, where the request goes, and the input.
pub(crate) fn purchase(quote: &Quote) -> Digest {
    Digest::of(to_json(&(&quote.terms, &quote.create_url, quote.input_hash)))
}

/// Closes the request for a purchase that is being made, however it was approved.
pub(crate) fn use_up(tx: &Transaction<'_>, purchase: Digest) -> Result<(), DatabaseError> {
    tx.execute("DELETE FROM approvals WHERE purchase = ?1", params![&purchase.0]).map(drop)
}

fn is_granted(tx: &Transaction<'_>, purchase: Digest) -> Result<bool, DatabaseError> {
    let sql = format!("SELECT is_granted FROM approvals WHERE {IS_OPEN} AND purchase = ?2");
    Ok(tx.one(&sql, params![now_ms(), &purchase.0], |row| row.get(0))? == Some(true))
}

impl Wallet {
    /// Asks for approval of this one call. While a request for the same terms and input is open,
    /// this gives its id again.
    pub async fn request_approval(&self, quote: &Quote) -> Result<ApprovalId, WalletError> {
        let (purchase, terms, input) =
            (purchase(quote), to_json(&quote.terms), quote.input_to_approve());
        let mut id = ApprovalId([0; 6]);
        getrandom::fill(&mut id.0).expect("the operating system provides randomness");
        let request = move |tx: &Transaction<'_>| {
            let now = now_ms();
            tx.execute(&format!("DELETE FROM approvals WHERE NOT ({IS_OPEN})"), params![now])?;
            let sql = "SELECT id FROM approvals WHERE purchase = ?1";
            if let Some(id) = tx.one(sql, params![&purchase.0], |row| row.parse(0))? {
                return Ok(id);
            }
            tx.execute(
                "INSERT INTO approvals (id, purchase, requested_at_ms, expires_at_ms, terms, input) \
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
                params![&id.to_string(), &purchase.0, now, now + LIFE_MS, &terms, &input],
            )?;
            tx.execute(
                "DELETE FROM approvals WHERE rowid IN (SELECT rowid FROM approvals \
                 WHERE NOT is_granted ORDER BY rowid DESC LIMIT -1 OFFSET ?1)",
                params![MAX_PENDING],
            )?;
            Ok(id)
        };
        self.journal().database.write(request).await
    }

    /// One request, unless it is used or expired.
    pub async fn approval(&self, id: ApprovalId) -> Result<Option<Approval>, WalletError> {
        let sql = format!("SELECT {COLUMNS} FROM approvals WHERE {IS_OPEN} AND id = ?2");
        let read = move |tx: &Transaction<'_>| {
            Ok(tx.one(&sql, params![now_ms(), &id.to_string()], read_approval)?)
        };
        self.journal().database.read(read).await
    }

    /// The requests that wait for an answer, oldest first.
    pub async fn pending_approvals(&self) -> Result<Vec<Approval>, WalletError> {
        let sql = format!(
            "SELECT {COLUMNS} FROM approvals WHERE {IS_OPEN} AND NOT is_granted ORDER BY rowid"
        );
        let read =
            move |tx: &Transaction<'_>| Ok(tx.all(&sql, params![now_ms()], read_approval)?);
        self.journal().database.read(read).await
    }

    /// Lets the requested call be paid once, within 15 minutes and within the policy.
    pub async fn grant(&self, id: ApprovalId, owner: Option<&Owner>) -> Result<(), WalletError> {
        let sql = format!(
            "UPDATE approvals SET is_granted = 1, expires_at_ms = ?1 + ?3 \
             WHERE {IS_OPEN} AND id = ?2"
        );
        let owner = owner.cloned();
        let grant = move |tx: &Transaction<'_>| {
            Settings::read(tx)?.require_owner(owner.as_ref())?;
            match tx.execute(&sql, params![now_ms(), &id.to_string(), LIFE_MS])? {
                0 => Err(WalletError::UnknownApproval(id)),
                _ => Ok(()),
            }
        };
        self.journal().database.write(grant).await
    }
}

impl PaymentClient {
    /// Approves the quote if a request for exactly these terms and this input is
    /// [granted](Wallet::grant), and otherwise hands it back. Signing uses the grant up.
    #[allow(clippy::result_large_err, reason = "the quote is as large either way")]
    pub async fn approved_earlier(&self, quote: Quote) -> Result<Approved, Quote> {
        let purchase = purchase(&quote);
        match self.journal.database.read(move |tx| is_granted(tx, purchase)).await {
            Ok(true) => Ok(quote.with_consent(Consent::Granted(purchase))),
            Ok(false) => Err(quote),
            Err(error) => {
                tracing::warn!("cannot look for an earlier approval: {}", Causes(&error));
                Err(quote)
            }
        }
    }
}

fn now_ms() -> i64 {
    Timestamp::now().as_millisecond()
}

fn read_approval(row: &Row<'_>) -> Result<Approval, DatabaseError> {
    Ok(Approval {
        id: row.parse(0)?,
        terms: from_json(row.get(1)?)?,
        input: row.get(2)?,
        expires_at: Timestamp::from_millisecond(row.get(3)?).map_err(|_| corrupt("a time"))?,
        is_granted: row.get(4)?,
    })
}
