//! Which of a challenge's ways to pay we take, and on what terms. No I/O.

use stellar_agent_protocol::x402::{self, ExactTerms, PaymentRequired, PaymentRequirements};
use stellar_agent_protocol::{Charge, Network, header};
use stellar_agent_transport::Bytes;
use stellar_agent_transport::http::Response;
use url::Position;

use super::{ResourceError, ResourceOrder};
use crate::Terms;
use crate::answer::printable;

/// The longest that a seller may hold a signature, and so our budget: the standard's own limit.
/// Facilitators accept a payment that expires sooner than they allow.
const MAX_TIMEOUT_SECONDS: u32 = 300;
/// Ways to pay that an error lists.
const OFFERS_SHOWN: usize = 4;

pub(super) fn challenge(response: &Response<Bytes>) -> Result<PaymentRequired, ResourceError> {
    let value = response.headers().get(header::PAYMENT_REQUIRED);
    let challenge: PaymentRequired = x402::decode_header(value.ok_or(ResourceError::NoChallenge)?)
        .map_err(ResourceError::InvalidChallenge)?;
    (challenge.x402_version == x402::VERSION).then_some(challenge).ok_or(ResourceError::NoChallenge)
}

/// The cheapest way to pay in the network's own USDC. Limits are counted in that, so any other
/// asset would slip past them.
pub(super) fn choose(
    challenge: &PaymentRequired,
    network: Network,
) -> Result<(PaymentRequirements, ExactTerms), ResourceError> {
    let usable = challenge.accepts.iter().filter_map(|offer| {
        let terms = offer.exact().ok()?;
        let is_ours = terms.network == network && terms.asset == network.usdc();
        (is_ours && offer.are_fees_sponsored() && escrow(offer).is_none()).then_some((offer, terms))
    });
    let (offer, terms) = usable.min_by_key(|(_, terms)| terms.amount).ok_or_else(|| {
        let offers: Vec<_> = challenge.accepts.iter().take(OFFERS_SHOWN).map(describe).collect();
        let offered = if offers.is_empty() { "nothing".to_owned() } else { offers.join("; ") };
        ResourceError::Unpayable { network, offered }
    })?;
    Ok((offer.clone(), terms))
}

/// The offer's payment flow, unless that is a single transfer.
fn escrow(offer: &PaymentRequirements) -> Option<&serde_json::Value> {
    let flow = offer.extra.get("paymentFlow").filter(|flow| !flow.is_null())?;
    (flow != "authorization" && flow != "upfront").then_some(flow)
}

fn describe(offer: &PaymentRequirements) -> String {
    let PaymentRequirements { scheme, network, amount, asset, .. } = offer;
    let fees = if offer.are_fees_sponsored() { "" } else { ", fees not sponsored" };
    let flow = escrow(offer).map(|flow| format!(", flow {flow}")).unwrap_or_default();
    printable(&format!("{scheme}, {amount} units of {asset} on {network}{fees}{flow}"))
}

/// Nothing binds a plain resource to leave failed work uncharged, so the buyer is told `upfront`.
pub(super) fn of(order: &ResourceOrder, exact: ExactTerms) -> Terms {
    Terms {
        manifest_url: order.public_url().to_owned(),
        provider: order.url[Position::BeforeHost..Position::AfterPort].to_owned(),
        service: format!("{} {}", order.method, order.url.path()),
        price: exact.amount,
        pay_to: exact.pay_to,
        network: exact.network,
        charge: Charge::Upfront,
        max_timeout_seconds: exact.max_timeout_seconds.min(MAX_TIMEOUT_SECONDS),
    }
}
