//! One settlement for each payment, however many callers ask, and one `success` among them.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use stellar_agent_chain::{SignedPayment, xdr};
use stellar_agent_protocol::{Address, Digest};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use crate::refusal::{Failure, Refusal};

/// How long a payment that landed, or may have, is remembered. It is the time a caller has to come
/// back for its `success`; afterwards the spent nonce refuses it.
const RETENTION: Duration = Duration::from_secs(10 * 60);

/// A payment's identity: its payer and nonce.
type Key = (Address, i64);

fn key_of(payment: &SignedPayment) -> Key {
    let authorization = payment.authorization();
    (authorization.payer(), authorization.nonce)
}

#[derive(Clone, Debug)]
pub(crate) enum Progress {
    Waiting,
    Sent(Digest),
    Landed(Digest),
    /// This attempt moved no money and never will.
    Unpaid(Failure),
}

struct Claim {
    /// The call with its signature. A repeat is not simulated, so it must show the same one.
    operation: xdr::Operation,
    progress: watch::Sender<Progress>,
    success_given: AtomicBool,
}

#[derive(Default)]
pub(crate) struct Claims(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    claims: HashMap<Key, Arc<Claim>>,
    /// Finished claims, oldest first.
    retained: VecDeque<(Instant, Key)>,
}

impl Table {
    fn join(&mut self, payment: &SignedPayment) -> Result<Option<Ticket>, Refusal> {
        while let Some((_, key)) = self.retained.pop_front_if(|(at, _)| at.elapsed() > RETENTION) {
            self.claims.remove(&key);
        }
        match self.claims.get(&key_of(payment)) {
            Some(claim) if claim.operation == payment.operation() => Ok(Some(Ticket::new(claim))),
            Some(_) => Err(Refusal::NonceTaken),
            None => Ok(None),
        }
    }
}

impl Claims {
    /// Joins the settlement of this payment, if there is one.
    pub fn join(&self, payment: &SignedPayment) -> Result<Option<Ticket>, Refusal> {
        self.0.lock().join(payment)
    }

    /// As [`join`](Self::join); if there is none, the caller gets the duty to run it. Only a
    /// verified payment may do so, or a forgery could hold the place of the real one.
    pub fn join_or_open(&self, payment: &SignedPayment) -> Result<(Ticket, Option<Duty>), Refusal> {
        let mut table = self.0.lock();
        if let Some(ticket) = table.join(payment)? {
            return Ok((ticket, None));
        }
        let claim = Arc::new(Claim {
            operation: payment.operation(),
            progress: watch::Sender::new(Progress::Waiting),
            success_given: AtomicBool::new(false),
        });
        let key = key_of(payment);
        table.claims.insert(key, Arc::clone(&claim));
        Ok((Ticket::new(&claim), Some(Duty { table: Arc::clone(&self.0), key, claim })))
    }
}

/// The settling side of a claim.
pub(crate) struct Duty {
    table: Arc<Mutex<Table>>,
    key: Key,
    claim: Arc<Claim>,
}

impl Duty {
    /// Completes when no caller is waiting for the answer.
    pub async fn abandoned(&self) {
        self.claim.progress.closed().await;
    }

    pub fn sending(&self, transaction: Digest) {
        self.claim.progress.send_replace(Progress::Sent(transaction));
    }

    /// Gives the last word. An unpaid payment is forgotten first, so that a caller who hears of it
    /// can offer it again at once.
    pub fn finish(self, progress: Progress) {
        let mut table = self.table.lock();
        if matches!(progress, Progress::Unpaid(_)) {
            table.claims.remove(&self.key);
        } else {
            table.retained.push_back((Instant::now(), self.key));
        }
        self.claim.progress.send_replace(progress);
    }
}

/// One caller's wait for a settlement.
pub(crate) struct Ticket {
    claim: Arc<Claim>,
    progress: watch::Receiver<Progress>,
}

impl Ticket {
    fn new(claim: &Arc<Claim>) -> Self {
        Self { claim: Arc::clone(claim), progress: claim.progress.subscribe() }
    }

    /// The transaction that paid, for one caller only. The settling side bounds the wait to be
    /// sent, since only it can promise that nothing will be.
    pub async fn answer(mut self, confirmation_timeout: Duration) -> Result<Digest, Failure> {
        // These waits fail only without a sender, and `self.claim` holds it.
        let _ = self.progress.wait_for(|progress| !matches!(progress, Progress::Waiting)).await;
        let decided = self.progress.wait_for(|progress| !matches!(progress, Progress::Sent(_)));
        let _ = timeout(confirmation_timeout, decided).await;
        match self.progress.borrow().clone() {
            Progress::Waiting => Err(Refusal::Busy.into()),
            Progress::Sent(transaction) => Err(Refusal::Pending(transaction).into()),
            Progress::Landed(transaction) => {
                if self.claim.success_given.swap(true, Ordering::Relaxed) {
                    Err(Refusal::AlreadySettled(transaction).into())
                } else {
                    Ok(transaction)
                }
            }
            Progress::Unpaid(failure) => Err(failure),
        }
    }
}
