//! Whether a payment is good: step 7 of §5.4.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use stellar_agent_chain::{
    Authorization, LedgerTime, PaymentFate, SignedPayment, find_new_payments,
};
use stellar_agent_protocol::x402::{self, PaymentRequirements, reason};
use stellar_agent_transport::Causes;

use super::{Core, Order, Refusal};
use crate::{
    presentation::Presentation,
    state::Holder,
    store::{Conflict, Seen},
    terms::Terms,
};

impl Core {
    /// Returns the last ledger before the payment first came to us.
    pub(super) async fn vet(
        &self,
        order: &Order,
        transaction: &str,
        authorization: Authorization,
        start_by: Option<u32>,
        ledger: LedgerTime,
    ) -> Result<u32, Refusal> {
        let terms = &order.offer.terms;
        check_life(&authorization, start_by, &ledger)?;
        if self.settings.trust_facilitator {
            return self.verify(terms, transaction).await.map(|()| ledger.sequence);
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
        let since_ledger = match self.store.present(new.clone()).await? {
            Seen::Never => new.since_ledger,
            Seen::Before(first) if !Box::pin(self.has_landed(&first)).await? => first.since_ledger,
            // The chain has verified it.
            Seen::Before(first) if first.is_repeated_by(&new) => return Ok(first.since_ledger),
            Seen::Before(_) | Seen::Elsewhere => return Err(Conflict::PaymentUsed.into()),
        };
        self.verify(terms, transaction).await.map(|()| since_ledger)
    }

    async fn has_landed(&self, payment: &Presentation) -> Result<bool, Refusal> {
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
        if is_near(ledger) || is_near(Box::pin(self.clock.refresh()).await?) {
            return Ok(());
        }
        let message = "The signature is valid for longer than `maxTimeoutSeconds`.";
        Err(Refusal::payment(reason::SIGNATURE_EXPIRATION_TOO_FAR, message))
    }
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
