//! Whether a payment is acceptable. No I/O: the caller brings the simulation and the time.

use stellar_agent_chain::rpc::Simulation;
use stellar_agent_chain::{LedgerTime, PaymentError, SignedPayment, Transfer, xdr};
use stellar_agent_protocol::x402::{EXACT, ExactTerms, FacilitatorRequest, VERSION};
use stellar_agent_protocol::{AccountId, Address, Amount, Network};

use crate::Settings;
use crate::refusal::{EventProblem, Refusal};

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
    ) -> Result<(), Refusal> {
        let authorization = self.payment.authorization();
        require(simulation.restoration.is_none(), Refusal::NeedsRestoring)?;

        check_events(&simulation.events, &authorization.transfer)?;

        // Either view may be the older: the clock polls, and the next node may lag.
        let now = LedgerTime { sequence: clock.sequence.max(simulation.latest_ledger), ..clock };
        let signed = authorization.expiration_ledger;
        // In its last ledger a payment still simulates, but that ledger has closed.
        require(signed > now.sequence, Refusal::Expired(signed))?;
        let bound = now.furthest_expiry(self.terms.max_timeout_seconds);
        require(signed <= bound, Refusal::ExpiresTooLate { signed, bound })
    }
}

fn check_events(events: &[xdr::ContractEvent], signed: &Transfer) -> Result<(), EventProblem> {
    let mut only = None;
    for event in events {
        require(event.contract_id.is_some(), EventProblem::NoContract)?;
        let transfer = Transfer::from_event(event).ok_or(EventProblem::NotTransfer)?;
        require(transfer.asset == signed.asset, EventProblem::WrongAsset)?;
        require(only.replace(transfer).is_none(), EventProblem::SeveralTransfers)?;
    }
    let transfer = only.ok_or(EventProblem::NoTransfer)?;
    require(transfer.from == signed.from, EventProblem::WrongFrom)?;
    require(transfer.to == signed.to, EventProblem::WrongTo)?;
    require(transfer.amount == signed.amount, EventProblem::WrongAmount)
}

fn require<E>(holds: bool, otherwise: E) -> Result<(), E> {
    if holds { Ok(()) } else { Err(otherwise) }
}

#[cfg(test)]
mod tests {
    use stellar_agent_chain::convert::sc_address;
    use stellar_agent_protocol::x402::reason;

    use super::*;

    const SIGNED: Transfer = Transfer {
        asset: Address::Contract([1; 32]),
        from: Address::Account([2; 32]),
        to: Address::Account([3; 32]),
        amount: Amount::from_units(10),
    };

    fn event(name: &str, transfer: Transfer) -> xdr::ContractEvent {
        let Address::Contract(asset) = transfer.asset else { panic!("an asset is a contract") };
        let topics = [
            xdr::ScVal::Symbol(name.try_into().unwrap()),
            xdr::ScVal::Address(sc_address(transfer.from)),
            xdr::ScVal::Address(sc_address(transfer.to)),
        ];
        xdr::ContractEvent {
            ext: xdr::ExtensionPoint::V0,
            contract_id: Some(xdr::ContractId(xdr::Hash(asset))),
            type_: xdr::ContractEventType::Contract,
            body: xdr::ContractEventBody::V0(xdr::ContractEventV0 {
                topics: topics.try_into().unwrap(),
                data: transfer.amount.units().into(),
            }),
        }
    }

    /// The USDC contract cannot be made to emit these, so they are built by hand.
    #[test]
    fn the_events_must_be_the_signed_transfer_alone() {
        let transfer = |transfer| event("transfer", transfer);
        let (good, other) = (transfer(SIGNED), Address::Contract([9; 32]));
        assert_eq!(check_events(std::slice::from_ref(&good), &SIGNED), Ok(()));
        let anonymous = xdr::ContractEvent { contract_id: None, ..good.clone() };
        let one_unit = Amount::from_units(1);
        for (events, expected) in [
            (vec![], reason::NO_TRANSFER_EVENTS),
            (vec![good.clone(), good.clone()], reason::MULTIPLE_TRANSFERS),
            (vec![good, event("approve", SIGNED)], reason::EVENT_NOT_TRANSFER),
            (vec![anonymous], reason::EVENT_MISSING_CONTRACT_ID),
            (vec![transfer(Transfer { asset: other, ..SIGNED })], reason::EVENT_WRONG_ASSET),
            (vec![transfer(Transfer { from: other, ..SIGNED })], reason::EVENT_WRONG_FROM),
            (vec![transfer(Transfer { to: other, ..SIGNED })], reason::EVENT_WRONG_TO),
            (vec![transfer(Transfer { amount: one_unit, ..SIGNED })], reason::EVENT_WRONG_AMOUNT),
        ] {
            let problem = check_events(&events, &SIGNED).unwrap_err();
            assert_eq!(Refusal::from(problem).reason(), expected);
        }
    }
}
