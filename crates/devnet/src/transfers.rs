use stellar_agent_protocol::{Address, Amount, Digest};
use stellar_xdr::ContractEventBody;

use crate::{codec, history::ClosedLedger, ledger::rules::Rules};

/// USDC that moved between two holders, by a contract call or a classic payment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    /// Who paid.
    pub from: Address,
    /// Who was paid.
    pub to: Address,
    /// How much.
    pub amount: Amount,
    /// The transaction's hash; the outer one, for a fee bump.
    pub hash: Digest,
    /// The ledger it is in.
    pub ledger: u32,
}

pub(crate) fn in_ledger(rules: &Rules, ledger: &ClosedLedger) -> impl Iterator<Item = Transfer> {
    let name = codec::symbol("transfer");
    ledger.events.iter().filter_map(move |recorded| {
        let ContractEventBody::V0(body) = &recorded.event.body;
        let [topic, from, to, _asset] = &body.topics[..] else { return None };
        if *topic != name || recorded.event.contract_id.as_ref() != Some(&rules.usdc_contract) {
            return None;
        }
        Some(Transfer {
            from: codec::address(from)?,
            to: codec::address(to)?,
            amount: codec::amount(&body.data)?.try_into().ok()?,
            hash: Digest(ledger.transactions[recorded.transaction].hash.0),
            ledger: ledger.sequence(),
        })
    })
}
