//! Whether a payment is good: step 7 of §5.4.

use std::{num::NonZero, sync::Arc, time::Duration};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use serde::Deserialize;
use stellar_agent_chain::{
    Authorization, LedgerTime, PaymentFate, SignedPayment, find_new_payments,
};
use stellar_agent_protocol::x402::{self, PaymentRequirements, reason};
use stellar_agent_transport::Causes;

use super::{Core, Order, Refusal};
use crate::{
    presentation::Presentation,
    state::{Holder, Tender},
    store::Seen,
    terms::Terms,
};

/// Enough for honest repeats. Anyone can make up a payment, and without a limit a flood of them
/// would have the RPC throttle us.
const LOOKUPS: Quota =
    Quota::per_second(NonZero::new(5).unwrap()).allow_burst(NonZero::new(100).unwrap());

/// Counts the requests that the RPC gets about payments which nobody has verified.
pub(super) struct Lookups(DefaultDirectRateLimiter);

impl Lookups {
    pub fn new() -> Self {
        Self(RateLimiter::direct(LOOKUPS))
    }

    fn take_one(&self) -> Result<(), Refusal> {
        let busy = "The provider cannot check this payment just now. Send it again.";
        self.0.check().map_err(|_| Refusal::Unavailable(busy))
    }
}

impl Core {
    pub(super) async fn vet(
        &self,
        order: &Order,
        transaction: &str,
        authorization: Authorization,
        start_by: Option<u32>,
        ledger: LedgerTime,
    ) -> Result<Tender, Refusal> {
        let terms = &order.offer.terms;
        check_life(&authorization, start_by, &ledger)?;
        if self.settings.trust_facilitator {
            self.verify(terms, transaction).await?;
            return Ok(Tender::X402 { authorization, since_ledger: ledger.sequence });
        }
        self.check_expiry_is_near(terms, &authorization, ledger).await?;

        let new = Presentation {
            authorization,
            since_ledger: ledger.sequence,
            terms: terms.clone(),
            id: order.id,
            token: order.token,
            binding: order.binding,
            is_keyless: order.holder == Holder::Awaiting,
        };
        match self.store.present(new).await? {
            Seen::Never => {
                self.verify(terms, transaction).await?;
                Ok(Tender::X402 { authorization, since_ledger: ledger.sequence })
            }
            Seen::Before(first) => {
                Box::pin(self.vet_repeat(order, transaction, &first)).await?;
                let Presentation { authorization, since_ledger, .. } = *first;
                Ok(Tender::X402 { authorization, since_ledger })
            }
            Seen::Elsewhere => Err(held_elsewhere()),
        }
    }

    /// A payment that has landed needs no verifying. But anyone can copy it from the chain, so it
    /// then buys nothing for a buyer without a token.
    async fn vet_repeat(
        &self,
        order: &Order,
        transaction: &str,
        first: &Presentation,
    ) -> Result<(), Refusal> {
        let verdict = self.verify(&order.offer.terms, transaction).await;
        match (order.token == first.token, verdict) {
            (true, Err(_)) if self.has_landed(first).await? => Ok(()),
            (false, Ok(())) if self.has_landed(first).await? => Err(held_elsewhere()),
            (_, verdict) => verdict,
        }
    }

    async fn has_landed(&self, payment: &Presentation) -> Result<bool, Refusal> {
        self.lookups.take_one()?;
        match find_new_payments(&self.rpc, &[payment.query()]).await?[0] {
            PaymentFate::Paid(_) => Ok(true),
            PaymentFate::Open | PaymentFate::Unpaid => Ok(false),
            PaymentFate::Unknown(_) => Err(Refusal::Unavailable(
                "The provider cannot tell yet whether this payment was made. Send it again.",
            )),
        }
    }

    async fn verify(&self, terms: &Terms, transaction: &str) -> Result<(), Refusal> {
        match self.facilitator.verify(terms.facilitator_request(), transaction).await {
            Ok(verdict) if verdict.is_valid => Ok(()),
            Ok(verdict) => Err(Refusal::payment(
                verdict.invalid_reason.as_deref().unwrap_or(reason::VERIFICATION_FAILED),
                verdict
                    .invalid_message
                    .as_deref()
                    .unwrap_or("The facilitator refused the payment."),
            )),
            Err(outage) => {
                tracing::warn!(error = %Causes(&outage), "the facilitator cannot verify");
                Err(Refusal::Unavailable(
                    "The facilitator is unavailable. Send the same payment again.",
                ))
            }
        }
    }

    /// A payment is watched until it expires, so a lenient facilitator must not let that be months.
    async fn check_expiry_is_near(
        &self,
        terms: &Terms,
        authorization: &Authorization,
        ledger: LedgerTime,
    ) -> Result<(), Refusal> {
        let life = terms.payment_life.as_secs() as u32;
        let is_near = |at: LedgerTime| authorization.expiration_ledger <= at.furthest_expiry(life);
        if is_near(ledger) {
            return Ok(());
        }
        self.lookups.take_one()?;
        if is_near(Box::pin(self.clock.refresh()).await?) {
            return Ok(());
        }
        let message = "The signature is valid for longer than `maxTimeoutSeconds`.";
        Err(Refusal::payment(reason::SIGNATURE_EXPIRATION_TOO_FAR, message))
    }
}

fn held_elsewhere() -> Refusal {
    let message = "This payment has already come with a request for another job. Sign a new one.";
    Refusal::payment(reason::PAYMENT_ALREADY_USED, message)
}

/// What counts of a `PaymentPayload`. The rest, and most of its size, is the buyer's echo.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Payload {
    x402_version: u32,
    accepted: PaymentRequirements,
    payload: StellarPayload,
}

#[derive(Deserialize)]
struct StellarPayload {
    transaction: Option<Arc<str>>,
}

/// The checks that need nobody's help. The facilitator's word on them is never taken.
pub(super) fn decode(header: &[u8], terms: &Terms) -> Result<(Arc<str>, Authorization), Refusal> {
    let payload: Payload = x402::decode_header(header).map_err(|error| {
        Refusal::payment(reason::INVALID_PAYLOAD, format_args!("PAYMENT-SIGNATURE: {error}."))
    })?;
    if payload.x402_version != x402::VERSION {
        return Err(Refusal::payment(
            reason::INVALID_X402_VERSION,
            "Only x402 version 2 is spoken.",
        ));
    }
    if !terms.challenge.accepts.iter().any(|offered| offered.is_accepted_by(&payload.accepted)) {
        let message = "`accepted` differs from the terms in PAYMENT-REQUIRED.";
        return Err(Refusal::payment(reason::NO_MATCHING_REQUIREMENTS, message));
    }
    let transaction = payload.payload.transaction.ok_or_else(|| {
        Refusal::payment(reason::MALFORMED, "The payload holds no `transaction`.")
    })?;
    let payment = SignedPayment::decode(&transaction)
        .and_then(|payment| {
            payment.check_terms(terms.network.usdc(), terms.pay_to, terms.price).map(|()| payment)
        })
        .map_err(|error| Refusal::payment(error.reason(), error))?;
    Ok((transaction, payment.authorization()))
}

fn check_life(
    authorization: &Authorization,
    start_by: Option<u32>,
    ledger: &LedgerTime,
) -> Result<(), Refusal> {
    let (expiry, now) = (authorization.expiration_ledger, ledger.sequence);
    if expiry <= now {
        let message = format_args!("The signature expired at ledger {expiry}; this is {now}.");
        return Err(Refusal::payment(reason::AUTH_ALREADY_EXPIRED, message));
    }
    if start_by.is_some_and(|last| last < now) {
        let left: Duration = ledger.interval.saturating_mul(expiry - now);
        let message = format_args!(
            "The signature expires in about {} s, before the work could finish and settle.",
            left.as_secs()
        );
        return Err(Refusal::payment("payment_expires_too_soon", message));
    }
    Ok(())
}
