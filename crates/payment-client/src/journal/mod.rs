//! The buyer's durable record of its jobs.

mod rejoin;
mod schema;

use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use stellar_agent_chain::Settlement;
use stellar_agent_database::{Database, DatabaseError, Row, Transaction, params};
use stellar_agent_protocol::{JobId, JobToken, Network, Timestamp};

pub(crate) use self::rejoin::Call;
use self::schema::MIGRATIONS;
use crate::resource::ResourceOrder;
use crate::wallet::{Node, Settings};
use crate::{Ending, Job, Payment, budget};

/// SQLite reads its whole write-ahead log each time that a command starts, and would let it grow
/// to 40 MB. This is about twenty jobs.
const MAX_LOG_BYTES: u64 = 1 << 20;

const JOB_COLUMNS: &str = "id, created_at_ms, terms, authorization, payment, settlement, ending, ending_detail, \
     (SELECT landed FROM refunds WHERE refunds.job = purchases.id)";

/// A SQLite file of every job, with what it takes to recover each. Any number of clients and
/// processes can share one.
///
/// It holds inputs, outputs, job tokens and signed payments, but no key.
#[derive(Debug, Clone)]
pub struct Journal {
    pub(crate) database: Database,
    /// A client's network: it can take up no job on another.
    network: Option<Network>,
}

/// A job with its secrets.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) job: Job,
    /// The latest ledger before anything was signed.
    pub(crate) since_ledger: u32,
    pub(crate) order: Order,
    /// The whole `PAYMENT-SIGNATURE` header.
    pub(crate) signed_payment: Option<String>,
}

/// What it takes to repeat the request, whatever the manifest says by then.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Order {
    pub(crate) create_url: String,
    pub(crate) result_url: String,
    pub(crate) token: JobToken,
    pub(crate) input: String,
    /// Set for a plain x402 resource, which uses none of the above.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) resource: Option<ResourceOrder>,
}

impl Journal {
    /// Opens the journal at `path`. A missing one is created, readable by its owner alone.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, DatabaseError> {
        let database = Database::open(&path.as_ref().into(), &MIGRATIONS).await?;
        let mut log = path.as_ref().as_os_str().to_owned();
        log.push("-wal");
        if tokio::fs::metadata(log).await.is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
            // A long log only costs time, so a full disk must not keep the jobs from being read.
            let _ = database.scrub().await;
        }
        Ok(Self { database, network: None })
    }

    pub(crate) fn on(self, network: Network) -> Self {
        Self { network: Some(network), ..self }
    }

    /// One job, as last recorded.
    pub async fn job(&self, id: JobId) -> Result<Option<Job>, DatabaseError> {
        let sql = format!("SELECT {JOB_COLUMNS} FROM purchases WHERE id = ?1");
        self.database.read(move |tx| tx.one(&sql, params![&id.to_string()], read_job)).await
    }

    /// The latest `limit` jobs, newest first.
    pub async fn latest(&self, limit: u32) -> Result<Vec<Job>, DatabaseError> {
        self.page(None, limit).await
    }

    /// Up to `limit` jobs older than `before`, newest first. To read on, pass the last one's id.
    pub async fn page(&self, before: Option<JobId>, limit: u32) -> Result<Vec<Job>, DatabaseError> {
        let sql = format!(
            "SELECT {JOB_COLUMNS} FROM purchases \
             WHERE number < iif(?1 IS NULL, ?2, (SELECT number FROM purchases WHERE id = ?1)) \
             ORDER BY number DESC LIMIT ?3"
        );
        let before = before.map(|id| id.to_string());
        self.database
            .read(move |tx| tx.all(&sql, params![before.as_ref(), i64::MAX, limit], read_job))
            .await
    }

    /// Those of the latest `limit` jobs that [await a refund](Job::awaits_refund), newest first.
    pub async fn awaiting_refund(
        &self,
        limit: usize,
        now: Timestamp,
    ) -> Result<Vec<Job>, DatabaseError> {
        // `awaits_refund` decides. The test for 'failed' only spares loading the others' outputs.
        let sql = format!(
            "SELECT {JOB_COLUMNS} FROM purchases \
             WHERE number > coalesce( \
                 (SELECT number FROM purchases ORDER BY number DESC LIMIT 1 OFFSET ?1), 0) \
             AND iif(ending = 'finished', ending_detail ->> 'status', NULL) = 'failed' \
             ORDER BY number DESC"
        );
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        let mut jobs = self.database.read(move |tx| tx.all(&sql, params![limit], read_job)).await?;
        jobs.retain(|job| job.awaits_refund(now));
        Ok(jobs)
    }

    /// The jobs that lack an ending or the chain's word on their payment, and those that were
    /// paid although refused, oldest first. These are the ones to
    /// [`recover`](crate::PaymentClient::recover).
    pub async fn unfinished(&self) -> Result<Vec<Job>, DatabaseError> {
        let sql = format!(
            "SELECT {JOB_COLUMNS} FROM purchases INDEXED BY unfinished_purchases \
             WHERE payment = 'pending' OR ending IS NULL \
             OR (payment = 'paid' AND ending = 'refused') ORDER BY number"
        );
        let mut jobs = self.database.read(move |tx| tx.all(&sql, params![], read_job)).await?;
        jobs.retain(|job| self.network.is_none_or(|network| network == job.terms.network));
        Ok(jobs)
    }

    pub(crate) async fn entry(&self, id: JobId) -> Result<Option<Entry>, DatabaseError> {
        let sql = format!(
            "SELECT {JOB_COLUMNS}, since_ledger, signed_payment, request FROM purchases \
             WHERE id = ?1"
        );
        let read_entry = |row: &Row<'_>| {
            Ok(Entry {
                job: read_job(row)?,
                since_ledger: row.get(9)?,
                signed_payment: row.get(10)?,
                order: from_json(row.get(11)?)?,
            })
        };
        self.database.read(move |tx| tx.one(&sql, params![&id.to_string()], read_entry)).await
    }

    pub(crate) async fn store_signed_payment(
        &self,
        id: JobId,
        header: String,
    ) -> Result<(), DatabaseError> {
        let sql = "UPDATE purchases SET signed_payment = ?2 WHERE id = ?1";
        self.database
            .write(move |tx| tx.execute(sql, params![&id.to_string(), &header]).map(drop))
            .await
    }

    /// Records that `node` shows a payment as settled, or else as expired unspent. Gives `false`,
    /// and changes nothing, if that node is not the owner's.
    pub(crate) async fn close_payment(
        &self,
        id: JobId,
        settlement: Option<Settlement>,
        node: Option<Arc<Node>>,
    ) -> Result<bool, DatabaseError> {
        let close = move |tx: &Transaction<'_>| {
            if Settings::read(tx)?.doubts(node.as_deref()) {
                return Ok(false);
            }
            match settlement {
                Some(settlement) => mark_paid(tx, id, settlement)?,
                None => mark_not_charged(tx, id)?,
            }
            Ok(true)
        };
        self.database.write(close).await
    }

    /// Gives `false`, and changes nothing, if that transaction refunded another job.
    pub(crate) async fn record_refund(
        &self,
        id: JobId,
        refund: Settlement,
    ) -> Result<bool, DatabaseError> {
        let record = move |tx: &Transaction<'_>| {
            let id = id.to_string();
            let sql = "INSERT INTO refunds VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING";
            tx.execute(sql, params![&id, &refund.transaction.0, &to_json(&refund)])?;
            let sql = "SELECT 1 FROM refunds WHERE job = ?1";
            Ok(tx.one(sql, params![&id], |_| Ok(()))?.is_some())
        };
        self.database.write(record).await
    }

    /// Records how a job ended, and returns the ending that stands. The first stands, except that
    /// a result replaces the lack of one.
    pub(crate) async fn end(&self, id: JobId, ending: Ending) -> Result<Ending, DatabaseError> {
        let kind = ending.name();
        let detail = match &ending {
            Ending::Finished(view) => Some(to_json(view)),
            Ending::Refused { reason } => Some(reason.clone()),
            Ending::Lapsed => None,
        };
        self.database
            .write(move |tx| {
                let id = id.to_string();
                let changed = tx.execute(
                    "UPDATE purchases SET ending = ?2, ending_detail = ?3 WHERE id = ?1 \
                     AND (ending IS NULL OR (?2 = 'finished' AND ending != 'finished'))",
                    params![&id, kind, detail.as_ref()],
                )?;
                if changed == 1 {
                    return Ok(None);
                }
                let sql = "SELECT ending, ending_detail FROM purchases WHERE id = ?1";
                let earlier = tx.one(sql, params![&id], |row| read_ending(row, 0))?;
                Ok(earlier.flatten())
            })
            .await
            .map(|earlier| earlier.unwrap_or(ending))
    }
}

/// Records a job that is about to be signed, and holds its price. A second record of one id fails.
pub(crate) fn record(
    tx: &Transaction<'_>,
    entry: &Entry,
    reserved_at: Timestamp,
) -> Result<(), DatabaseError> {
    let Entry { job, since_ledger, order, .. } = entry;
    tx.execute(
        "INSERT INTO purchases (id, created_at_ms, terms, authorization, since_ledger, request) \
         VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
        params![
            &job.id.to_string(),
            job.created_at.as_millisecond(),
            &to_json(&job.terms),
            &to_json(&job.authorization),
            *since_ledger,
            &to_json(order),
        ],
    )?;
    budget::hold(tx, job, reserved_at)
}

pub(crate) fn mark_paid(
    tx: &Transaction<'_>,
    id: JobId,
    settlement: Settlement,
) -> Result<(), DatabaseError> {
    let text = id.to_string();
    // Two nodes disagreed, and the one that showed the transfer is right.
    let released = "SELECT terms FROM purchases WHERE id = ?1 AND payment = 'not_charged'";
    if let Some(terms) = tx.one(released, params![&text], |row| from_json(row.get(0)?))? {
        budget::spend_unheld(tx, &terms, settlement.closed_at)?;
    }
    let sql = "UPDATE purchases SET payment = 'paid', settlement = ?2 WHERE id = ?1";
    tx.execute(sql, params![&text, &to_json(&settlement)])?;
    budget::spend(tx, id, settlement.closed_at)
}

pub(crate) fn mark_not_charged(tx: &Transaction<'_>, id: JobId) -> Result<(), DatabaseError> {
    let sql = "UPDATE purchases SET payment = 'not_charged' WHERE id = ?1 AND payment = 'pending'";
    tx.execute(sql, params![&id.to_string()])?;
    budget::release(tx, id)
}

fn read_job(row: &Row<'_>) -> Result<Job, DatabaseError> {
    Ok(Job {
        id: row.parse(0)?,
        created_at: Timestamp::from_millisecond(row.get(1)?).map_err(|_| corrupt("a time"))?,
        terms: from_json(row.get(2)?)?,
        authorization: from_json(row.get(3)?)?,
        payment: match row.get(4)? {
            "paid" => Payment::Paid(from_json(row.get(5)?)?),
            "not_charged" => Payment::NotCharged,
            _ => Payment::Pending,
        },
        ending: read_ending(row, 6)?,
        refund: row.get::<Option<&str>>(8)?.map(from_json).transpose()?,
    })
}

fn read_ending(row: &Row<'_>, column: usize) -> Result<Option<Ending>, DatabaseError> {
    Ok(match row.get(column)? {
        None => None,
        Some("finished") => Some(Ending::Finished(from_json(row.get(column + 1)?)?)),
        Some("refused") => Some(Ending::Refused { reason: row.get(column + 1)? }),
        Some(_) => Some(Ending::Lapsed),
    })
}

pub(crate) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the journal's records serialize to JSON")
}

/// The parser's own message is left out, because it can quote a token.
pub(crate) fn from_json<T: DeserializeOwned>(text: &str) -> Result<T, DatabaseError> {
    serde_json::from_str(text).map_err(|_| corrupt(std::any::type_name::<T>()))
}

pub(crate) fn corrupt(what: &str) -> DatabaseError {
    DatabaseError::Corrupt(format!("{what} in the journal"))
}
