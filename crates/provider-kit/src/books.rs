//! The seller's record of each sale, kept after the job itself has expired.

use std::{fmt, sync::Arc};

use serde::Serialize;
use serde_json::{Value, value::RawValue};
use stellar_agent_chain::{PaymentFate, PaymentQuery};
use stellar_agent_database::{DatabaseError, Location, Transaction};
use stellar_agent_protocol::{
    Address, Amount, Charge, Digest, FailureCode, JobId, JobStatus, Problem, Timestamp,
};

use crate::{
    state::{Event, Record, Tender, Witness},
    store::Store,
};

/// Who pays for a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Payer {
    /// A Stellar address, over x402.
    Stellar(Address),
    /// An account that a [`Bookkeeper`] keeps.
    Account(Arc<str>),
}

impl Payer {
    pub(crate) fn of(tender: &Tender) -> Self {
        match tender {
            Tender::X402 { authorization, .. } => Self::Stellar(authorization.transfer.from),
            Tender::Account(account) => Self::Account(account.clone()),
        }
    }
}

impl fmt::Display for Payer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stellar(address) => address.fmt(f),
            Self::Account(account) => account.fmt(f),
        }
    }
}

/// Whether a sale's money has arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PaymentState {
    /// Not yet, but it still may.
    Open,
    /// It has.
    Paid,
    /// It never will.
    Unpaid,
}

/// One accepted job, without its input or output.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Sale {
    /// Rises with each sale. Pass the last one to [`Books`] for the next page.
    pub number: i64,
    /// The job.
    pub job_id: JobId,
    /// The [id](crate::Listing::id) of its listing.
    pub listing: String,
    /// The service's name.
    pub service: String,
    /// When the money was due.
    pub charge: Charge,
    /// The price, for the way that it is paid.
    pub amount: Amount,
    /// Who pays.
    pub payer: Payer,
    /// Who is paid.
    pub pay_to: Address,
    /// The job's status; `None` while an `upfront` payment is settling.
    pub status: Option<JobStatus>,
    /// Why the job failed.
    pub failure: Option<FailureCode>,
    /// Whether the money has arrived.
    pub payment: PaymentState,
    /// The transaction that brought it.
    pub transaction: Option<Digest>,
    /// The money arrived, but the job failed or its buyer never got the token.
    pub refund_owed: bool,
    /// The transaction that gave the money back, once it is [recorded](Books::mark_refunded).
    pub refund: Option<Digest>,
    /// When the job was accepted.
    pub created_at: Timestamp,
    /// When its status last changed: for a finished job, when it finished.
    pub updated_at: Timestamp,
    /// When the money arrived on chain.
    pub settled_at: Option<Timestamp>,
    /// The service's [context](crate::Service::context) at the time of the sale.
    pub context: Value,
    /// The handler's [note](crate::Job::set_note).
    pub note: Option<Value>,
    /// How to find an x402 payment on the chain.
    #[serde(skip)]
    pub query: Option<PaymentQuery>,
}

impl Sale {
    pub(crate) fn of(job: &Record) -> Self {
        let payment = if job.is_paid() {
            PaymentState::Paid
        } else if job.is_finished() && job.open_payment().is_none() {
            PaymentState::Unpaid
        } else {
            PaymentState::Open
        };
        Self {
            number: job.seq,
            job_id: job.id,
            listing: job.terms.listing.clone(),
            service: job.terms.service.clone(),
            charge: job.terms.charge,
            amount: job.price(),
            payer: Payer::of(&job.tender),
            pay_to: job.terms.pay_to,
            status: job.status(),
            failure: job.failure.as_ref().map(|failure| failure.code),
            payment,
            transaction: job.receipt.map(|receipt| receipt.transaction),
            refund_owed: job.is_refund_owed(),
            refund: job.refund,
            created_at: job.created_at,
            updated_at: job.updated_at,
            settled_at: job.receipt.map(|receipt| receipt.settled_at),
            context: job.terms.context.clone(),
            note: job.note.as_deref().and_then(|note| serde_json::from_str(note).ok()),
            query: match job.tender {
                Tender::X402 { authorization, since_ledger } => {
                    let hint = job.receipt.map(|receipt| receipt.transaction);
                    Some(PaymentQuery { authorization, since_ledger, hint })
                }
                Tender::Account(_) => None,
            },
        }
    }
}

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
