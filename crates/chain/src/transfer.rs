//! A movement of an asset, as a contract call and as an event.

use serde::{Deserialize, Serialize};
use stellar_agent_protocol::{Address, Amount};

use crate::convert::{address_value, field, i128_value, list, sc_address, symbol};
use crate::xdr::{self, ScVal};

/// `amount` of `asset` going from one holder to another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Transfer {
    /// The asset's contract.
    pub asset: Address,
    /// The payer.
    pub from: Address,
    /// The payee.
    pub to: Address,
    /// In the asset's base units.
    pub amount: Amount,
}

impl Transfer {
    /// The call that makes this transfer.
    pub fn call(&self) -> xdr::InvokeContractArgs {
        xdr::InvokeContractArgs {
            contract_address: sc_address(self.asset),
            function_name: symbol("transfer"),
            args: list([
                ScVal::Address(sc_address(self.from)),
                ScVal::Address(sc_address(self.to)),
                self.amount.units().into(),
            ]),
        }
    }

    /// The transfer that `event` reports. Any contract can emit one: `asset` is the one that did.
    pub fn from_event(event: &xdr::ContractEvent) -> Option<Self> {
        if event.type_ != xdr::ContractEventType::Contract {
            return None;
        }
        let xdr::ContractEventBody::V0(body) = &event.body;
        let asset = Address::Contract(event.contract_id.as_ref()?.0.0);
        Self::from_event_parts(asset, &body.topics, &body.data)
    }

    pub(crate) fn from_event_parts(asset: Address, topics: &[ScVal], data: &ScVal) -> Option<Self> {
        let (ScVal::Symbol(name), topics) = topics.split_first()? else { return None };
        // An asset contract reports a transfer from or to its issuer as a mint or a burn.
        let (from, to) = match (name.as_slice(), topics) {
            (b"transfer", [from, to] | [from, to, _]) => (address_value(from)?, address_value(to)?),
            (b"mint", [to, asset_name]) => (issuer(asset_name)?, address_value(to)?),
            (b"burn", [from, asset_name]) => (address_value(from)?, issuer(asset_name)?),
            _ => return None,
        };
        let amount = i128_value(field(data, "amount").unwrap_or(data))?;
        Some(Self { asset, from, to, amount: amount.try_into().ok()? })
    }
}

/// The issuer in an asset's `CODE:ISSUER` name.
fn issuer(asset_name: &ScVal) -> Option<Address> {
    let ScVal::String(name) = asset_name else { return None };
    str::from_utf8(name.as_slice()).ok()?.split_once(':')?.1.parse().ok()
}
