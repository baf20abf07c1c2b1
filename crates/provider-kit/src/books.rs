//! How a seller reads its sales, and how an embedder hears of them.

use serde_json::value::RawValue;
use stellar_agent_chain::PaymentFate;
use stellar_agent_database::{DatabaseError, Location, Transaction};
use stellar_agent_protocol::{Digest, JobId, Problem};

use crate::{
    Sale,
    state::{Event, Witness},
    store::Store,
};

/// Keeps an embedder's own books in the job store, atomically with the jobs.
///
/// Its methods run inside the store's transaction: keep them short, and do no other I/O. Create
/// their tables with [`Database::migrate`](stellar_agent_database::Database::migrate) before the
/// engine starts, since it may finish recovered jobs at once.
pub trait Bookkeeper: Send + Sync + 'static {
    /// Reserves the price of a job that is paid [from an account](crate::Provider::create_job).
    /// A [`Problem`] undoes the sale, and is the buyer's answer.
    fn reserve(
        &self,
        tx: &Transaction<'_>,
        sale: &Sale,
    ) -> Result<Result<(), Problem>, DatabaseError>;

    /// Runs once per job, however it was paid, in the transaction that finishes it. On an error
    /// the job stays unfinished, and finishing is tried again.
    ///
    /// If a process without a bookkeeper finishes the job, as `provider-kit reconcile` may, this
    /// runs as soon as an engine that has one sees that.
    fn finish(&self, tx: &Transaction<'_>, sale: &Sale) -> Result<(), DatabaseError>;

    /// Runs after [`finish`](Self::finish) when the sale's money changes: it arrives for a failed
    /// job, a refund comes to be owed or ceases to be, or a refund is made.
    fn revise(&self, _tx: &Transaction<'_>, _sale: &Sale) -> Result<(), DatabaseError> {
        Ok(())
    }
}

/// Gives the `deliveryReceipt` of a succeeded job's view.
pub trait ReceiptSigner: Send + Sync + 'static {
    /// Called for each answer that shows the job, outside any transaction. It must not block.
    fn sign(&self, sale: &Sale) -> Option<Box<RawValue>>;
}

/// Reads the sales in a store, oldest first.
#[derive(Clone, Debug)]
pub struct Books(pub(crate) Store);

impl Books {
    /// Opens a store without starting an engine. Engines may be running on it.
    pub async fn open(location: impl Into<Location>) -> Result<Self, DatabaseError> {
        Store::open(&location.into(), None).await.map(Self)
    }

    /// Up to `limit` sales after the one numbered `after`; start from 0.
    pub async fn sales(&self, after: i64, limit: u32) -> Result<Vec<Sale>, DatabaseError> {
        self.0.sales(after, limit, false).await
    }

    /// Like [`sales`](Self::sales), but only those for which a refund is owed on Stellar. Start
    /// each pass from 0, since an old sale can come to be owed one.
    pub async fn refunds_owed(&self, after: i64, limit: u32) -> Result<Vec<Sale>, DatabaseError> {
        self.0.sales(after, limit, true).await
    }

    /// One job's sale.
    pub async fn sale(&self, job_id: JobId) -> Result<Option<Sale>, DatabaseError> {
        Ok(self.0.find(job_id).await?.as_ref().map(Sale::of))
    }

    /// The id of the network that the store serves, once an engine has run on it.
    pub async fn network(&self) -> Result<Option<String>, DatabaseError> {
        self.0.network().await
    }

    /// Records what the chain says of a sale's [payment](Sale::query), as an engine would, and
    /// returns whether that decided it. Books that were [opened](Self::open) alone leave word for
    /// the job's [`Bookkeeper`], if it has one.
    pub async fn decide(&self, job_id: JobId, fate: &PaymentFate) -> Result<bool, DatabaseError> {
        let Some(job) = self.0.find(job_id).await? else { return Ok(false) };
        let witness = Witness::Settler { attempt: job.attempt };
        let event = job.open_payment().and_then(|(_, since)| Event::of(fate, since, witness));
        let Some(event) = event else { return Ok(false) };
        Ok(self.0.advance(&job, event.into()).await?.applied)
    }

    /// Records that `transaction` refunded a job. Returns false if no refund was owed for it.
    pub async fn mark_refunded(
        &self,
        job_id: JobId,
        transaction: Digest,
    ) -> Result<bool, DatabaseError> {
        let Some(job) = self.0.find(job_id).await? else { return Ok(false) };
        Ok(self.0.advance(&job, Event::Refunded(transaction).into()).await?.applied)
    }

    /// The input of a job, as JSON text. It is gone once the job finishes, or once it expires if
    /// the listing declares that it stores inputs.
    pub async fn input(&self, job_id: JobId) -> Result<Option<Vec<u8>>, DatabaseError> {
        let Some(job) = self.0.find(job_id).await? else { return Ok(None) };
        Ok(self.0.work(job.seq).await?.map(|work| work.input.into()))
    }
}
