//! One job, from its challenge to its signed request.

use std::time::{Duration, Instant};

use serde::Deserialize;
use stellar_agent_chain::{Authorization, LedgerClock};
use stellar_agent_protocol::x402::{self, PaymentPayload, PaymentRequired};

use crate::client::{Call, Exchange, JobKey};
use crate::context::{Context, Target};
use crate::payer::Signed;

/// A provider may settle for some ledgers, and then hold the request for 30 s (J9).
const PAID_ANSWER_TIME: Duration = Duration::from_secs(90);

/// A job with its one payment.
pub(super) struct Order {
    pub key: JobKey,
    /// create-job with the payment, the same each time it is sent.
    pub request: Call,
    pub authorization: Authorization,
    /// The ledger at which it was signed.
    pub since_ledger: u32,
    /// The challenge that was accepted, if it is a well-formed x402 message.
    pub challenge: Option<PaymentRequired>,
    /// When the payment lapses at the latest, for when the ledger cannot be read.
    lapses_by: Instant,
}

impl Order {
    pub fn new(
        cx: &Context,
        target: Target<'_>,
        key: JobKey,
        challenge: Option<PaymentRequired>,
        Signed { payment, since_ledger }: Signed,
    ) -> Self {
        let offered = challenge.as_ref().and_then(|challenge| challenge.accepts.first().cloned());
        let accepted = offered.unwrap_or_else(|| cx.manifest.requirements(target.service));
        let bare = PaymentPayload::new(accepted, payment.as_base64());
        let header = match &challenge {
            Some(challenge) => bare.header_for(challenge),
            None => x402::encode_header(&bare),
        };
        let unpaid = cx.create_job(target.service, &key, target.input);
        let request = unpaid.payment(header).deadline(PAID_ANSWER_TIME);
        let life = Duration::from_secs(cx.manifest.payment_option().max_timeout_seconds.into());
        let (authorization, lapses_by) = (payment.authorization(), Instant::now() + life);
        Self { key, request, authorization, since_ledger, challenge, lapses_by }
    }

    pub fn check_status(&self, cx: &Context) -> Call {
        Call::read_job(cx.manifest.job_url(self.key.id), Some(&self.key.token))
    }

    pub fn get_result(&self, cx: &Context) -> Call {
        Call::read_job(cx.manifest.result_url(self.key.id), Some(&self.key.token))
    }

    /// About how long the payment stays valid.
    pub fn life_left(&self, clock: &LedgerClock) -> Duration {
        let now = clock.latest();
        now.interval * self.authorization.expiration_ledger.saturating_sub(now.sequence)
    }

    pub fn outlives(&self, wait: Duration, clock: &LedgerClock) -> bool {
        wait < self.life_left(clock).min(self.lapses_by.saturating_duration_since(Instant::now()))
    }

    pub fn is_past_half_life(&self, clock: &LedgerClock) -> bool {
        clock.latest().sequence > self.since_ledger.midpoint(self.authorization.expiration_ledger)
    }
}

pub(super) fn challenge_in(answer: &Exchange) -> Option<PaymentRequired> {
    PaymentRequired::deserialize(answer.challenge()?).ok()
}
