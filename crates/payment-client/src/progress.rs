//! What a user interface can show while a job is under way.

use std::time::Duration;

use stellar_agent_chain::{RpcError, Settlement};
use stellar_agent_protocol::{JobStatus, QueuePlace};

use crate::Trouble;

/// One step of a job.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// The job is in the journal, and nothing is signed yet.
    Recorded,
    /// The signed payment is in the journal.
    Signed {
        /// The last ledger in which it can be spent.
        expiration_ledger: u32,
    },
    /// The request is going to the provider with its payment, perhaps not for the first time.
    Sending,
    /// The provider has the job.
    Working {
        /// What it says of it.
        status: JobStatus,
        /// Its place, while it is queued.
        queue: Option<QueuePlace>,
    },
    /// The provider gave no useful answer, and will be asked again.
    Retrying {
        /// What went wrong.
        trouble: &'a Trouble,
        /// The wait before the next try.
        after: Duration,
    },
    /// The job is over, and the chain is being asked about its payment.
    Confirming,
    /// The RPC node could not be asked.
    ChainUnavailable(&'a RpcError),
    /// The chain shows this job's own payment.
    Paid(Settlement),
    /// The chain shows that the payment expired unspent.
    NotCharged,
}
