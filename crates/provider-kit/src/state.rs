//! A job's life as a pure function: a record and an event give the next record.
//!
//! ```text
//! upfront      Settling ──► Queued ──► Running ──► Succeeded | Failed
//!                 └──► Uncertain ──► Queued | Failed
//! on-success   Queued ──► Running ──► Settling ──► Succeeded
//!                            │           └──► Uncertain ──► Succeeded | Failed
//!                            └──► Watched ──► Failed
//! ```

use std::sync::Arc;

use stellar_agent_chain::{Authorization, PaymentFate};
use stellar_agent_protocol::{
    Amount, Charge, Digest, FailureCode, JobId, JobStatus, Timestamp, TokenHash,
};

use crate::terms::Terms;

/// Runs of a repeatable job before it is taken to be what kills the process.
pub(crate) const MAX_RUNS: u32 = 5;

/// The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// The payment is being offered to the facilitator.
    Settling = 0,
    Queued = 1,
    Running = 2,
    /// Offering is over; the chain will decide.
    Uncertain = 3,
    /// Failed uncharged, but whoever saw the payment can still submit it.
    Watched = 4,
    Succeeded = 5,
    Failed = 6,
}

/// Who has the job's token. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Holder {
    /// The buyer made the token (J1).
    Buyer = 0,
    /// We made the token (J2), and the buyer's request is still open.
    Awaiting = 1,
    /// We made the token, and have sent it.
    HandedOver = 2,
    /// The buyer left without it, so nobody can collect the result.
    Nobody = 3,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Tender {
    X402 {
        authorization: Authorization,
        /// A ledger at which the payment was unspent.
        since_ledger: u32,
    },
    /// An account that the embedder keeps.
    Account(Arc<str>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Receipt {
    pub transaction: Digest,
    pub settled_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Failure {
    pub code: FailureCode,
    pub detail: Option<String>,
}

impl Failure {
    pub fn new(code: FailureCode, detail: impl Into<String>) -> Self {
        Self { code, detail: Some(detail.into()) }
    }

    pub fn buyer_left() -> Self {
        Self::new(FailureCode::PaymentFailed, "The buyer left before it got the job's token.")
    }

    pub fn started_too_late() -> Self {
        let detail = "The job could not start before its payment lapsed. Nothing was charged.";
        Self::new(FailureCode::Timeout, detail)
    }

    pub fn service_gone() -> Self {
        Self::new(FailureCode::ServiceFailed, "The service is no longer offered.")
    }
}

/// One process, for as long as it keeps renewing its lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WorkerId(pub i64);

#[derive(Clone, Debug)]
pub(crate) struct Record {
    pub seq: i64,
    pub id: JobId,
    pub token: TokenHash,
    /// `None` once the job has expired.
    pub binding: Option<Digest>,
    pub terms: Arc<Terms>,
    pub tender: Tender,
    pub created_at: Timestamp,
    /// When the buyer's view last changed.
    pub updated_at: Timestamp,
    pub stage: Stage,
    pub holder: Holder,
    /// The process whose answer an awaiting buyer is counted on to get, from the claim on.
    pub vouched_by: Option<WorkerId>,
    pub worker: Option<WorkerId>,
    /// Rises whenever the job changes hands, so that a stale worker's word counts for nothing.
    pub attempt: u32,
    pub runs: u32,
    pub receipt: Option<Receipt>,
    pub failure: Option<Failure>,
    /// The transaction that gave the money back.
    pub refund: Option<Digest>,
    /// The handler's note, as JSON text.
    pub note: Option<Arc<str>>,
}

#[derive(Clone, Debug)]
pub(crate) enum Event {
    /// A worker takes a queued job, if the pool has room.
    Started(WorkerId),
    /// A worker takes over from one that is gone.
    Adopted {
        attempt: u32,
        by: WorkerId,
    },
    /// The handler gave a valid output.
    Worked {
        attempt: u32,
    },
    /// The run failed, or the payment was withdrawn before it was ever offered.
    Failed {
        attempt: u32,
        failure: Failure,
    },
    /// A queued job will never run.
    Dropped(Failure),
    /// The facilitator will not be asked again.
    OffersEnded {
        attempt: u32,
    },
    /// The transfer happened. An `upfront` job then starts with the witness, if there is a slot.
    Paid {
        receipt: Receipt,
        witness: Witness,
    },
    /// The chain proves that the transfer can never happen.
    Unpaid,
    /// A process that was given up on still has the buyer's request open, and will answer it.
    Vouched(WorkerId),
    /// That process is gone, and never said that it had answered.
    VoucherGone,
    HolderIs(Holder),
    Refunded(Digest),
    /// A refund that was owed when it was signed. Its buyer may have got the token since.
    RefundLanded(Digest),
}

/// Who saw a transfer.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Witness {
    /// The task that was offering the payment.
    Settler {
        attempt: u32,
    },
    Watcher(WorkerId),
}

impl Event {
    /// What the chain's word means for a job whose payment came at `since_ledger`, if it is final.
    pub fn of(fate: &PaymentFate, since_ledger: u32, witness: Witness) -> Option<Self> {
        match fate {
            PaymentFate::Paid(paid) if paid.ledger > since_ledger => {
                let receipt = Receipt { transaction: paid.transaction, settled_at: paid.closed_at };
                Some(Self::Paid { receipt, witness })
            }
            // An earlier transfer bought something else, and anyone can copy it from the chain.
            PaymentFate::Paid(_) | PaymentFate::Unpaid => Some(Self::Unpaid),
            PaymentFate::Open | PaymentFate::Unknown(_) => None,
        }
    }
}

impl Record {
    /// A job before it has a number or has [begun](Self::begin).
    pub fn new(
        id: JobId,
        token: TokenHash,
        binding: Digest,
        terms: Arc<Terms>,
        tender: Tender,
        now: Timestamp,
    ) -> Self {
        Self {
            seq: 0,
            id,
            token,
            binding: Some(binding),
            terms,
            tender,
            created_at: now,
            updated_at: now,
            stage: Stage::Queued,
            holder: Holder::Buyer,
            vouched_by: None,
            worker: None,
            attempt: 0,
            runs: 0,
            receipt: None,
            failure: None,
            refund: None,
            note: None,
        }
    }

    /// Puts a new job in its first stage.
    pub fn begin(&mut self, claimant: WorkerId, has_slot: bool) {
        match (&self.tender, self.terms.charge) {
            (Tender::X402 { .. }, Charge::Upfront) => self.hand_to(claimant, Stage::Settling),
            _ if has_slot => self.hand_to(claimant, Stage::Running),
            _ => self.release(Stage::Queued),
        }
    }

    /// The record after `event`, or `None` if the event no longer applies.
    pub fn after(&self, event: Event, has_slot: bool, now: Timestamp) -> Option<Self> {
        use Stage::{Failed, Queued, Running, Settling, Succeeded, Uncertain, Watched};

        let mut next = self.clone();
        let is_current = |attempt| attempt == self.attempt;
        match (self.stage, event) {
            (Queued, Event::Started(worker)) if has_slot => next.hand_to(worker, Running),
            (Queued, Event::Dropped(failure)) => next.fail(failure),
            (Settling | Running, Event::Adopted { attempt, by }) if is_current(attempt) => {
                next.hand_to(by, self.stage);
                // The buyer's request most likely died with the worker. If not, it says so.
                if self.vouched_by == self.worker && self.worker != Some(by) {
                    next.vouched_by = None;
                }
            }
            (Running, Event::Worked { attempt }) if is_current(attempt) => {
                if self.open_payment().is_some() {
                    next.enter(Settling);
                } else {
                    next.release(Succeeded);
                }
            }
            (Settling | Running, Event::Failed { attempt, failure }) if is_current(attempt) => {
                next.fail(failure);
            }
            (Settling, Event::OffersEnded { attempt }) if is_current(attempt) => {
                next.release(Uncertain);
            }
            (Settling | Uncertain, Event::Paid { receipt, witness }) => {
                next.receipt = Some(receipt);
                let starts = self.stage == Settling && has_slot;
                match witness {
                    _ if self.terms.charge == Charge::OnSuccess => next.release(Succeeded),
                    Witness::Settler { attempt } if starts && is_current(attempt) => {
                        next.enter(Running)
                    }
                    Witness::Watcher(worker) if starts => next.hand_to(worker, Running),
                    _ => next.release(Queued),
                }
            }
            (Settling | Uncertain, Event::Unpaid) => {
                let detail = "The payment did not settle, and no longer can. Nothing was charged.";
                next.failure = Some(Failure::new(FailureCode::PaymentFailed, detail));
                next.release(Failed);
            }
            (Watched, Event::Paid { receipt, .. }) => {
                next.receipt = Some(receipt);
                next.stage = Failed;
            }
            (Watched, Event::Unpaid) => next.stage = Failed,
            (_, Event::Vouched(worker)) if !self.can_be_collected() => {
                (next.holder, next.vouched_by) = (Holder::Awaiting, Some(worker));
            }
            (_, Event::VoucherGone) if self.vouched_by.is_some() => next.vouched_by = None,
            (_, Event::HolderIs(holder)) if holder != self.holder => {
                (next.holder, next.vouched_by) = (holder, None);
            }
            (_, Event::Refunded(refund)) if self.is_refund_owed() => next.refund = Some(refund),
            (_, Event::RefundLanded(refund)) if self.refund.is_none() => next.refund = Some(refund),
            _ => return None,
        }
        // Also true of a job that was stored before claims named a voucher.
        if next.holder == Holder::Awaiting && next.vouched_by.is_none() {
            next.holder = Holder::Nobody;
        }
        if !self.is_finished() && next.status() != self.status() {
            next.updated_at = now.max(self.updated_at);
        }
        Some(next)
    }

    /// Whether the buyer has the token, or is about to get it.
    pub fn can_be_collected(&self) -> bool {
        matches!(self.holder, Holder::Buyer | Holder::HandedOver) || self.vouched_by.is_some()
    }

    fn hand_to(&mut self, worker: WorkerId, stage: Stage) {
        self.worker = Some(worker);
        self.attempt += 1;
        self.enter(stage);
    }

    fn enter(&mut self, stage: Stage) {
        self.stage = stage;
        self.runs += u32::from(stage == Stage::Running);
    }

    fn release(&mut self, stage: Stage) {
        self.stage = stage;
        self.worker = None;
    }

    fn fail(&mut self, failure: Failure) {
        self.failure = Some(failure);
        self.release(if self.open_payment().is_some() { Stage::Watched } else { Stage::Failed });
    }

    /// The status that a buyer sees. There is none while an `upfront` payment settles (J7).
    pub fn status(&self) -> Option<JobStatus> {
        Some(match (self.stage, self.terms.charge) {
            (Stage::Settling, Charge::Upfront) => return None,
            (Stage::Settling | Stage::Running, _) => JobStatus::Running,
            (Stage::Queued, _) => JobStatus::Queued,
            (Stage::Uncertain, _) => JobStatus::PaymentUncertain,
            (Stage::Succeeded, _) => JobStatus::Succeeded,
            (Stage::Watched | Stage::Failed, _) => JobStatus::Failed,
        })
    }

    pub fn is_finished(&self) -> bool {
        self.status().is_some_and(JobStatus::is_final)
    }

    /// For an unfinished job, the earliest that it could expire.
    pub fn expires_at(&self) -> Timestamp {
        crate::time::later(self.updated_at, self.terms.retention)
    }

    pub fn is_expired(&self, now: Timestamp) -> bool {
        self.is_finished() && (self.binding.is_none() || now > self.expires_at())
    }

    /// The payment and the ledger to search from, while the chain may yet carry it out.
    pub fn open_payment(&self) -> Option<(Authorization, u32)> {
        match self.tender {
            Tender::X402 { authorization, since_ledger }
                if self.receipt.is_none() && self.stage != Stage::Failed =>
            {
                Some((authorization, since_ledger))
            }
            _ => None,
        }
    }

    /// Whether we still count on this job's price being in the payer's balance.
    pub fn awaits_money(&self) -> bool {
        self.open_payment().is_some() && !self.is_finished()
    }

    pub fn price(&self) -> Amount {
        match (&self.tender, self.terms.account_price) {
            (Tender::Account(_), Some(price)) => price,
            _ => self.terms.price,
        }
    }

    /// Whether the seller has the money.
    pub fn is_paid(&self) -> bool {
        match self.tender {
            Tender::X402 { .. } => self.receipt.is_some(),
            Tender::Account(_) => {
                self.terms.charge == Charge::Upfront || self.stage == Stage::Succeeded
            }
        }
    }

    /// Money arrived, and its payer gets no result.
    pub fn is_refund_owed(&self) -> bool {
        let is_out_of_reach = self.holder == Holder::Nobody && !self.terms.delivered_by_bookkeeper;
        let is_undelivered =
            self.stage == Stage::Failed || (self.stage == Stage::Succeeded && is_out_of_reach);
        is_undelivered && self.is_paid() && self.refund.is_none()
    }
}

#[cfg(test)]
mod tests {
    use stellar_agent_chain::Transfer;
    use stellar_agent_protocol::{Address, Charged, JobToken};

    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;
    const RECEIPT: Receipt = Receipt { transaction: Digest([7; 32]), settled_at: NOW };

    fn new_job(charge: Charge, holder: Holder, has_slot: bool) -> Record {
        let terms = Terms::for_test(charge);
        let (from, to) = (Address::Account([1; 32]), terms.pay_to);
        let transfer = Transfer { asset: terms.network.usdc(), from, to, amount: terms.price };
        let authorization = Authorization { transfer, nonce: 1, expiration_ledger: 20 };
        let tender = Tender::X402 { authorization, since_ledger: 10 };
        let (id, token) = (JobId::random(), JobToken::random().hash());
        let mut job =
            Record { holder, ..Record::new(id, token, Digest([0; 32]), terms, tender, NOW) };
        job.begin(WorkerId(1), has_slot);
        job
    }

    fn fenced_events(job: &Record, attempt: u32) -> Vec<Event> {
        let code = match job.stage {
            Stage::Settling => FailureCode::PaymentFailed,
            _ => FailureCode::ServiceFailed,
        };
        vec![
            Event::Adopted { attempt, by: WorkerId(2) },
            Event::Worked { attempt },
            Event::Failed { attempt, failure: Failure::new(code, "") },
            Event::OffersEnded { attempt },
        ]
    }

    /// Calls `check` on every move that any order of up to six events can make.
    fn for_every_move(check: impl Fn(&Record, &Record)) {
        fn explore(job: &Record, depth: u32, check: &impl Fn(&Record, &Record)) {
            let mut events = fenced_events(job, job.attempt);
            events.extend([
                Event::Started(WorkerId(2)),
                Event::Dropped(Failure::new(FailureCode::Timeout, "")),
                Event::Paid {
                    receipt: RECEIPT,
                    witness: Witness::Settler { attempt: job.attempt },
                },
                Event::Paid { receipt: RECEIPT, witness: Witness::Watcher(WorkerId(2)) },
                Event::Unpaid,
                Event::HolderIs(Holder::HandedOver),
            ]);
            for next in events.into_iter().filter_map(|event| job.after(event, true, NOW)) {
                check(job, &next);
                if depth > 1 {
                    explore(&next, depth - 1, check);
                }
            }
        }
        for charge in [Charge::Upfront, Charge::OnSuccess] {
            explore(&new_job(charge, Holder::Buyer, true), 6, &check);
            explore(&new_job(charge, Holder::Awaiting, false), 6, &check);
        }
    }

    #[test]
    fn every_status_change_is_one_that_the_standard_allows() {
        for_every_move(|before, after| {
            let charge = before.terms.charge;
            match (before.status(), after.status()) {
                (from, to) if from == to => {}
                (None, Some(first)) => assert!(first.may_be_first()),
                // A job dropped from the queue starts and fails in one transaction.
                (Some(JobStatus::Queued), Some(JobStatus::Failed)) => {}
                (Some(from), Some(to)) => assert!(from.may_become(to, charge), "{from} to {to}"),
                (from, to) => panic!("{from:?} to {to:?}"),
            }
        });
    }

    #[test]
    fn charged_is_shown_exactly_when_paid_and_late_money_is_owed_back() {
        for_every_move(|_, job| {
            let Some(status) = job.status() else { return };
            let failure = job.failure.as_ref().map(|failure| failure.code);
            match Charged::of(status, job.terms.charge, failure) {
                Charged::Yes => assert!(job.is_paid()),
                Charged::No => assert_eq!(job.is_paid(), job.is_refund_owed()),
                Charged::Unknown => assert!(job.open_payment().is_some()),
            }
            if status == JobStatus::Failed {
                assert_eq!(job.is_paid(), job.is_refund_owed());
            }
        });
    }

    #[test]
    fn a_stale_worker_changes_nothing() {
        for_every_move(|_, job| {
            for event in fenced_events(job, job.attempt.wrapping_sub(1)) {
                assert!(job.after(event, true, NOW).is_none());
            }
        });
    }

    #[test]
    fn only_an_answer_that_was_never_sent_dies_with_its_process() {
        let after = |job: &Record, event| job.after(event, true, NOW);
        let job = new_job(Charge::OnSuccess, Holder::Awaiting, true);
        let vouched = after(&job, Event::Vouched(WorkerId(3))).unwrap();
        let adoption = Event::Adopted { attempt: job.attempt, by: WorkerId(2) };
        assert!(after(&vouched, adoption).unwrap().can_be_collected());

        let lost = after(&vouched, Event::VoucherGone).unwrap();
        assert!(!lost.can_be_collected());
        // A process that was only slow has the last word.
        for job in [vouched, lost] {
            let sent = after(&job, Event::HolderIs(Holder::HandedOver)).unwrap();
            assert!(sent.can_be_collected() && after(&sent, Event::VoucherGone).is_none());
        }
    }

    #[test]
    fn a_takeover_gives_up_on_a_buyer_who_waited_at_the_lost_worker() {
        let mut job = new_job(Charge::OnSuccess, Holder::Awaiting, true);
        job.vouched_by = job.worker;
        let holder_after_takeover =
            |by| job.after(Event::Adopted { attempt: job.attempt, by }, true, NOW).unwrap().holder;
        assert_eq!(holder_after_takeover(WorkerId(2)), Holder::Nobody);
        assert_eq!(holder_after_takeover(WorkerId(1)), Holder::Awaiting);
    }

    #[test]
    fn a_queued_job_does_not_start_without_a_slot() {
        let job = new_job(Charge::OnSuccess, Holder::Buyer, false);
        assert!(job.after(Event::Started(WorkerId(1)), false, NOW).is_none());
    }
}
