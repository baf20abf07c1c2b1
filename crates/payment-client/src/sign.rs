//! The one place that signs.

use std::sync::Arc;

use stellar_agent_chain::{
    Authorization, LedgerTime, MakePaymentError, Transfer, check_transfer, make_payment,
};
use stellar_agent_database::{DatabaseError, Transaction};
use stellar_agent_protocol::x402::PaymentPayload;
use stellar_agent_protocol::{Digest, JobId, JobToken, Timestamp};

use crate::approval::{self, Consent};
use crate::guard::Case;
use crate::journal::{self, Call, Entry, Order};
use crate::wallet::{Node, Settings};
use crate::{Approved, Decision, Job, PayError, Payment, PaymentClient, Progress, Refusal, budget};

pub(crate) enum Signed {
    New(Box<Entry>),
    /// Nothing was signed, because an identical call has this job.
    Earlier(JobId),
}

/// A job that asks to be recorded.
struct Reservation {
    entry: Entry,
    consent: Consent,
    purchase: Digest,
    rejoins: Option<Call>,
    case: Option<Case>,
    node: Option<Arc<Node>>,
}

impl Reservation {
    /// Gives the job to go on with, which is an earlier one if this one rejoins it.
    ///
    /// Every process takes turns at this transaction, so it alone decides what may be signed.
    fn make(
        &self,
        tx: &Transaction<'_>,
        now: Timestamp,
    ) -> Result<Result<JobId, Refusal>, DatabaseError> {
        if let Some(call) = &self.rejoins
            && let Some(earlier) = call.job(tx)?
        {
            return Ok(Ok(earlier));
        }
        let settings = Settings::read(tx)?;
        if let Err(refusal) = self.check(tx, &settings, now) {
            return Ok(Err(refusal));
        }
        let (_, latest) = settings.time_bounds(self.node.as_deref(), now);
        journal::record(tx, &self.entry, latest)?;
        // Its ledger numbers could send the owner's node looking where the payment is not.
        if settings.doubts(self.node.as_deref()) {
            budget::spend(tx, self.entry.job.id, latest)?;
        }
        approval::use_up(tx, self.purchase)?;
        if let Some(call) = &self.rejoins {
            call.record(tx, &self.entry.job)?;
        }
        Ok(Ok(self.entry.job.id))
    }

    fn check(
        &self,
        tx: &Transaction<'_>,
        settings: &Settings,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        match self.case.as_ref().map(|case| case.judge(tx, settings, now)).transpose()? {
            Some(Decision::Automatic) => Ok(()),
            // With no wallet there is no auto-approve, and no owner to ask.
            None if matches!(self.consent, Consent::Person | Consent::Owner(_)) => Ok(()),
            Some(Decision::Ask) | None => self.consent.check(tx, settings),
        }
    }
}

impl PaymentClient {
    /// Records the job, signs its one payment and stores that, but sends nothing to the provider.
    /// [`pay`](Self::pay) is this and then [`recover`](Self::recover).
    pub async fn sign(&self, approved: Approved) -> Result<JobId, PayError> {
        Ok(match self.sign_entry(approved).await? {
            Signed::New(entry) => entry.job.id,
            Signed::Earlier(job) => job,
        })
    }

    pub(crate) async fn sign_entry(&self, approved: Approved) -> Result<Signed, PayError> {
        let Approved { quote, consent, rejoins } = approved;
        let signer = self.signer.as_deref().ok_or(PayError::NoSigner)?;
        let (id, terms) = (quote.job_id, quote.terms.clone());
        if terms.network != self.rpc.network() {
            return Err(PayError::WrongNetwork { job: id, network: terms.network });
        }
        let case = self.case(&quote).await?;
        let transfer = Transfer {
            asset: terms.network.usdc(),
            from: signer.address(),
            to: terms.pay_to,
            amount: terms.price,
        };
        let now = self.check_funds(&transfer).await.map_err(PayError::CannotPay)?;

        let authorization = Authorization::new(transfer, &now, terms.max_timeout_seconds);
        let (created_at, payment) = (Timestamp::now(), Payment::Pending);
        let mut entry = Entry {
            job: Job { id, created_at, terms, authorization, payment, ending: None, refund: None },
            since_ledger: now.sequence,
            order: Order {
                create_url: quote.create_url.clone(),
                result_url: quote.result_url.clone(),
                token: JobToken::random(),
                input: quote.input.clone(),
                resource: quote.resource.clone(),
            },
            signed_payment: None,
        };
        let reservation = Reservation {
            entry: entry.clone(),
            consent,
            purchase: approval::purchase(&quote),
            rejoins: rejoins.then(|| Call::of(&quote)),
            case,
            node: self.node.clone(),
        };
        let recorded = self.reserve(Arc::new(reservation), now).await?;
        if recorded != id {
            return Ok(Signed::Earlier(recorded));
        }
        self.report(id, Progress::Recorded);

        let signed = match make_payment(&self.rpc, signer, &authorization).await {
            Ok(signed) => signed,
            // The node may have seen a signature, so the hold stays. There is nothing to rejoin.
            Err(source) => {
                self.journal.mark_delivered(id).await?;
                return Err(PayError::Signing { job: id, source });
            }
        };
        let payload = PaymentPayload::new(quote.requirements.clone(), signed.as_base64());
        let header = payload.header_for(&quote.challenge);
        self.journal.store_signed_payment(id, header.clone()).await?;
        entry.signed_payment = Some(header);
        self.report(id, Progress::Signed { expiration_ledger: authorization.expiration_ledger });
        Ok(Signed::New(Box::new(entry)))
    }

    /// Gives the latest ledger, if the transfer would go through.
    async fn check_funds(&self, transfer: &Transfer) -> Result<LedgerTime, MakePaymentError> {
        let clock = self.clock().await?;
        let now = async { clock.refresh().await.map_err(MakePaymentError::from) };
        Ok(tokio::try_join!(now, check_transfer(&self.rpc, transfer))?.0)
    }

    async fn reserve(&self, asked: Arc<Reservation>, now: LedgerTime) -> Result<JobId, PayError> {
        let attempt = |now: LedgerTime| {
            let asked = Arc::clone(&asked);
            self.journal.database.write(move |tx| asked.make(tx, now.closed_at))
        };
        match attempt(now).await? {
            Err(Refusal::PerDay { budget, .. }) if budget.held.units() > 0 => {
                let now = self.review_holds().await.map_err(Refusal::unchecked)?;
                Ok(attempt(now).await??)
            }
            outcome => Ok(outcome?),
        }
    }
}
