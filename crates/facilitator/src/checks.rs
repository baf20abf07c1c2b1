//! Whether a payment is acceptable. No I/O: the caller brings the simulation and the time.

use stellar_agent_chain::rpc::Simulation;
use stellar_agent_chain::{LedgerTime, PaymentError, SignedPayment};
use stellar_agent_protocol::x402::{EXACT, ExactTerms, FacilitatorRequest, VERSION};
use stellar_agent_protocol::{AccountId, Address, Amount, Network};

use crate::refusal::Refusal;
use crate::{Settings, effects};

/// A payment and the seller's terms for it.
#[derive(Clone, Debug)]
pub(crate) struct Offer {
    pub payment: SignedPayment,
    pub terms: ExactTerms,
}

impl Offer {
    pub fn read(request: &FacilitatorRequest, network: Network) -> Result<Self, Refusal> {
        let FacilitatorRequest { x402_version, payment_payload, payment_requirements } = request;
        let accepted = &payment_payload.accepted;
        require([*x402_version, payment_payload.x402_version] == [VERSION; 2], Refusal::Version)?;
        require([&accepted.scheme, &payment_requirements.scheme] == [EXACT; 2], Refusal::Scheme)?;
        require(accepted.network == payment_requirements.network, Refusal::NetworkMismatch)?;
        require(accepted.network == network.as_str(), Refusal::OtherNetwork(network))?;
        let terms = payment_requirements.exact()?;
        require(terms.amount > Amount::ZERO && terms.max_timeout_seconds > 0, Refusal::ZeroTerms)?;
        let transaction = payment_payload.transaction().ok_or(PaymentError::Malformed)?;
        Ok(Self { payment: SignedPayment::decode(transaction)?, terms })
    }

    pub fn payer(&self) -> Address {
        self.payment.authorization().payer()
    }

    /// The checks that need no node.
    pub fn check(
        &self,
        settings: &Settings,
        is_ours: impl Fn(AccountId) -> bool,
    ) -> Result<(), Refusal> {
        let ExactTerms { network, asset, pay_to, amount, .. } = self.terms;
        let is_supported = asset == network.usdc() || settings.other_assets.contains(&asset);
        require(is_supported, Refusal::UnsupportedAsset(asset))?;
        let minimum = settings.min_amount;
        require(amount >= minimum, Refusal::BelowMinimum { amount, minimum })?;
        self.payment.check_parties(is_ours)?;
        Ok(self.payment.check_terms(asset, pay_to, amount)?)
    }

    /// The checks on a simulation that succeeded.
    pub fn check_simulation(
        &self,
        simulation: &Simulation,
        clock: LedgerTime,
        extra_expiry_ledgers: u32,
    ) -> Result<(), Refusal> {
        let authorization = self.payment.authorization();
        require(simulation.restoration.is_none(), Refusal::NeedsRestoring)?;

        effects::check(simulation, &authorization.transfer, self.terms.network)?;

        // Either view may be the older: the clock polls, and the next node may lag.
        let now = LedgerTime { sequence: clock.sequence.max(simulation.latest_ledger), ..clock };
        let signed = authorization.expiration_ledger;
        // In its last ledger a payment still simulates, but that ledger has closed.
        require(signed > now.sequence, Refusal::Expired(signed))?;
        let bound = now
            .furthest_expiry(self.terms.max_timeout_seconds)
            .saturating_add(extra_expiry_ledgers);
        require(signed <= bound, Refusal::ExpiresTooLate { signed, bound })
    }
}

pub(crate) fn require<E>(holds: bool, otherwise: E) -> Result<(), E> {
    if holds { Ok(()) } else { Err(otherwise) }
}
