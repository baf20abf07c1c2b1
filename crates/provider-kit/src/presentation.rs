//! A payment between its arrival and its job.
//!
//! Whoever holds a signed payment can submit it, a facilitator that was asked only to verify it
//! included. So it is stored before a facilitator sees it, and if it lands without becoming a
//! job's, a refund is owed.

use std::sync::Arc;

use stellar_agent_chain::{Authorization, PaymentQuery};
use stellar_agent_protocol::{Digest, FailureCode, JobId, Timestamp, TokenHash};

use crate::{
    state::{Failure, Record, Stage, Tender},
    terms::Terms,
};

/// A payment, and the request that brought it.
#[derive(Clone)]
pub(crate) struct Presentation {
    pub authorization: Authorization,
    pub since_ledger: u32,
    pub terms: Arc<Terms>,
    pub id: JobId,
    pub token: TokenHash,
    pub binding: Digest,
    /// We made the id and token, so a repeat of the request has others.
    pub is_keyless: bool,
}

impl Presentation {
    /// A facilitator sees neither token nor input, so it cannot buy a job of its own.
    pub fn is_repeated_by(&self, other: &Self) -> bool {
        (self.is_keyless || self.token == other.token)
            && self.binding == other.binding
            && self.terms.listing == other.terms.listing
            && self.authorization.transfer == other.authorization.transfer
    }

    pub fn query(&self) -> PaymentQuery {
        let Self { authorization, since_ledger, .. } = *self;
        PaymentQuery { authorization, since_ledger, hint: None }
    }

    /// The book entry of a payment that may have landed without buying anything.
    pub fn unaccepted_job(&self, now: Timestamp) -> Record {
        let Self { authorization, since_ledger, .. } = *self;
        let tender = Tender::X402 { authorization, since_ledger };
        let detail =
            "The payment was not accepted. If it was carried out anyway, a refund is owed.";
        Record {
            stage: Stage::Watched,
            failure: Some(Failure::new(FailureCode::PaymentFailed, detail)),
            ..Record::new(self.id, self.token, self.binding, self.terms.clone(), tender, now)
        }
    }
}
