//! The seller's record of one sale, kept after the job itself has expired.

use std::{fmt, sync::Arc};

use serde::Serialize;
use serde_json::Value;
use stellar_agent_chain::PaymentQuery;
use stellar_agent_protocol::{
    Address, Amount, Charge, Digest, FailureCode, JobId, JobStatus, Timestamp,
};

use crate::state::{Record, Tender};

/// Who pays for a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Payer {
    /// A Stellar address, over x402.
    Stellar(Address),
    /// An account that a [`Bookkeeper`](crate::Bookkeeper) keeps.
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
    /// Rises with each sale. Pass the last one to [`Books`](crate::Books) for the next page.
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
    /// The transaction that gave the money back, once it is [recorded](crate::Books::mark_refunded).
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
