//! Finding the job of an earlier, identical call whose result its caller never got.

use serde_json::Value;
use stellar_agent_database::{DatabaseError, Transaction, params};
use stellar_agent_protocol::{Digest, JobId, Network, binding_hash};

use super::Journal;
use crate::{Job, Quote};

/// One service of one provider, with one input.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    hash: Digest,
    network: Option<Network>,
}

impl Call {
    pub(crate) fn of(quote: &Quote) -> Self {
        Self::new(&quote.terms.manifest_url, quote.input_hash, Some(quote.terms.network))
    }

    fn new(manifest_url: &str, input_hash: Digest, network: Option<Network>) -> Self {
        Self { hash: Digest::of(format!("{input_hash} {manifest_url}")), network }
    }

    /// The job to rejoin. One that cost nothing and brought nothing is not worth it.
    pub(crate) fn job(&self, tx: &Transaction<'_>) -> Result<Option<JobId>, DatabaseError> {
        let network = self.network.map(|network| network.to_string());
        tx.one(
            "SELECT job FROM undelivered CROSS JOIN purchases ON id = job \
             WHERE call = ?1 AND network = coalesce(?2, network) \
             AND (payment != 'not_charged' OR ending IS 'finished') ORDER BY number",
            params![&self.hash.0, network.as_ref()],
            |row| row.parse(0),
        )
    }

    pub(crate) fn record(&self, tx: &Transaction<'_>, job: &Job) -> Result<(), DatabaseError> {
        let (network, id) = (job.terms.network.to_string(), job.id.to_string());
        let sql = "INSERT OR REPLACE INTO undelivered (call, network, job) VALUES (?1, ?2, ?3)";
        tx.execute(sql, params![&self.hash.0, &network, &id]).map(drop)
    }
}

impl Journal {
    /// The job that was bought, [`rejoining`](crate::Approved::rejoining), for this service and
    /// input and is not yet [delivered](Self::mark_delivered). `manifest_url` is
    /// [`Offer::url`](crate::Offer::url).
    pub async fn undelivered(
        &self,
        manifest_url: &str,
        service: &str,
        input: &Value,
    ) -> Result<Option<Job>, DatabaseError> {
        let Ok(input_hash) = binding_hash(service, input) else { return Ok(None) };
        let call = Call::new(manifest_url, input_hash, self.network);
        match self.database.read(move |tx| call.job(tx)).await? {
            Some(id) => self.job(id).await,
            None => Ok(None),
        }
    }

    /// Notes that the caller has the job's result, so that the same call now buys anew.
    pub async fn mark_delivered(&self, id: JobId) -> Result<(), DatabaseError> {
        let sql = "DELETE FROM undelivered WHERE job = ?1";
        self.database.write(move |tx| tx.execute(sql, params![&id.to_string()]).map(drop)).await
    }
}
