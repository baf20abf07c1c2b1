//! One settlement for each payment, however many callers ask.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use stellar_agent_chain::SignedPayment;
use stellar_agent_chain::xdr::{Limits, WriteXdr};
use stellar_agent_protocol::{Address, Digest};
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::refusal::{Failure, Refusal};

/// Which payment this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Identity {
    pub payer: Address,
    pub nonce: i64,
    /// The hash of the call with its signature. A repeat is not simulated, so it must show the same.
    pub call: Digest,
}

impl Identity {
    pub fn of(payment: &SignedPayment) -> Self {
        let authorization = payment.authorization();
        let call = payment.operation().to_xdr(Limits::none()).expect("what was decoded encodes");
        Self { payer: authorization.payer(), nonce: authorization.nonce, call: Digest::of(call) }
    }

    fn key(&self) -> (Address, i64) {
        (self.payer, self.nonce)
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Progress {
    /// Nothing is out that can land.
    Waiting,
    Sent(Digest),
    /// It landed, or may have, and the store has the last word.
    Recorded(Digest),
    /// This settlement moved no money and never will.
    Unpaid(Failure),
}

struct Claim {
    call: Digest,
    /// Its receivers are the callers.
    progress: watch::Sender<Progress>,
}

/// The settlements under way. Callers come and go, and payments are sent, under its lock.
#[derive(Clone, Default)]
pub(crate) struct Claims(Arc<Mutex<HashMap<(Address, i64), Claim>>>);

impl Claims {
    pub fn len(&self) -> usize {
        self.0.lock().len()
    }

    /// How far this very payment has come, if it is under way. Asking does not make one a caller.
    pub fn progress(&self, identity: &Identity) -> Option<Progress> {
        let table = self.0.lock();
        let claim = table.get(&identity.key()).filter(|claim| claim.call == identity.call)?;
        Some(claim.progress.borrow().clone())
    }

    /// Joins the settlement of this payment, if there is one.
    pub fn join(&self, identity: &Identity) -> Result<Option<Ticket>, Refusal> {
        self.0.lock().get(&identity.key()).map(|claim| self.ticket(claim, identity)).transpose()
    }

    /// As [`join`](Self::join); if there is none, the caller gets the duty to run it. Only a
    /// verified payment may do so, or a forgery could hold the place of the real one.
    pub fn join_or_open(&self, identity: &Identity) -> Result<(Ticket, Option<Duty>), Refusal> {
        let mut duty = None;
        let mut table = self.0.lock();
        let claim = table.entry(identity.key()).or_insert_with(|| {
            let progress = watch::Sender::new(Progress::Waiting);
            duty = Some(Duty {
                claims: self.clone(),
                identity: *identity,
                progress: progress.clone(),
            });
            Claim { call: identity.call, progress }
        });
        Ok((self.ticket(claim, identity)?, duty))
    }

    fn ticket(&self, claim: &Claim, identity: &Identity) -> Result<Ticket, Refusal> {
        if claim.call != identity.call {
            return Err(Refusal::NonceTaken);
        }
        Ok(Ticket { claims: self.clone(), progress: claim.progress.subscribe() })
    }
}

/// The settling side of a claim.
pub(crate) struct Duty {
    claims: Claims,
    pub identity: Identity,
    progress: watch::Sender<Progress>,
}

impl Duty {
    pub fn is_wanted(&self) -> bool {
        self.progress.receiver_count() > 0
    }

    /// Completes when no caller is waiting, and none can join any more.
    pub async fn abandoned(&self) {
        loop {
            self.progress.closed().await;
            let mut table = self.claims.0.lock();
            if !self.is_wanted() {
                table.remove(&self.identity.key());
                return;
            }
        }
    }

    /// Commits to sending `transaction`, unless every caller has left.
    pub fn sending(&self, transaction: Digest) -> bool {
        let _table = self.claims.0.lock();
        self.progress.send(Progress::Sent(transaction)).is_ok()
    }

    /// Notes that what was sent can never land.
    pub fn waiting(&self) {
        self.progress.send_replace(Progress::Waiting);
    }

    /// Gives the last word. The claim goes first, so that a caller who hears of an unpaid payment
    /// can offer it again at once.
    pub fn finish(self, progress: Progress) {
        let (mut table, key) = (self.claims.0.lock(), self.identity.key());
        // An abandoned claim may have a successor already.
        if table.get(&key).is_some_and(|claim| claim.progress.same_channel(&self.progress)) {
            table.remove(&key);
        }
        self.progress.send_replace(progress);
    }
}

/// How long one caller waits.
#[derive(Clone, Copy)]
pub(crate) struct Deadlines {
    /// A payment not sent by now is given up.
    pub send_by: Instant,
    pub answer_by: Instant,
    pub confirmation_timeout: Duration,
}

/// One caller's wait for a settlement.
pub(crate) struct Ticket {
    claims: Claims,
    progress: watch::Receiver<Progress>,
}

impl Ticket {
    /// Waits until the store has the answer, and gives the transaction that it is about.
    pub async fn recorded(self, deadlines: Deadlines) -> Result<Digest, Failure> {
        let Self { claims, mut progress } = self;
        loop {
            let (deadline, otherwise) = match progress.borrow_and_update().clone() {
                Progress::Waiting => (deadlines.send_by, Refusal::Busy),
                Progress::Sent(transaction) => {
                    let confirm_by = Instant::now() + deadlines.confirmation_timeout;
                    (deadlines.answer_by.min(confirm_by), Refusal::Pending(transaction))
                }
                Progress::Recorded(transaction) => return Ok(transaction),
                Progress::Unpaid(failure) => return Err(failure),
            };
            if matches!(timeout_at(deadline, progress.changed()).await, Ok(Ok(()))) {
                continue;
            }
            // Leaving under the lock keeps "nothing was sent" true.
            let _table = claims.0.lock();
            if !progress.borrow().has_changed() {
                drop(progress);
                return Err(otherwise.into());
            }
        }
    }
}
