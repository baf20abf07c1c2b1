//! Whether a simulated payment moves the signed amount and no other balance. No I/O.
//!
//! A contract account runs its own code during a transfer, and that code may emit and store
//! whatever it likes. So only asset contracts' events are believed. The footprint is checked too,
//! because it lists all that the call can write, also if it acts otherwise in the real ledger.

use stellar_agent_chain::convert::{address, asset_contract};
use stellar_agent_chain::rpc::Simulation;
use stellar_agent_chain::xdr::{self, LedgerKey, ScAddress, ScVal};
use stellar_agent_chain::{Transfer, convert};
use stellar_agent_protocol::{Address, Network};

use crate::checks::require;
use crate::refusal::EventProblem;

pub(crate) fn check(
    simulation: &Simulation,
    signed: &Transfer,
    network: Network,
) -> Result<(), EventProblem> {
    check_events(&simulation.events, signed, network)?;
    check_writes(&simulation.transaction_data.resources.footprint.read_write, signed, network)
}

fn check_events(
    events: &[xdr::ContractEvent],
    signed: &Transfer,
    network: Network,
) -> Result<(), EventProblem> {
    let mut only = None;
    for event in events {
        let emitter = event.contract_id.as_ref().ok_or(EventProblem::NoContract)?;
        let emitter = Address::Contract(emitter.0.0);
        // An asset's name fixes its contract's address, so no other contract can pass for it.
        let named = named_asset(event).map(|asset| asset_contract(network, asset));
        if emitter != signed.asset && Some(emitter) != named {
            continue;
        }
        let transfer = Transfer::from_event(event).ok_or(EventProblem::NotTransfer)?;
        require(transfer.asset == signed.asset, EventProblem::WrongAsset)?;
        require(only.replace(transfer).is_none(), EventProblem::SeveralTransfers)?;
    }
    let transfer = only.ok_or(EventProblem::NoTransfer)?;
    require(transfer.from == signed.from, EventProblem::WrongFrom)?;
    require(transfer.to == signed.to, EventProblem::WrongTo)?;
    require(transfer.amount == signed.amount, EventProblem::WrongAmount)
}

/// The asset in the last topic, where Stellar asset contracts put `native` or `CODE:ISSUER`.
fn named_asset(event: &xdr::ContractEvent) -> Option<xdr::Asset> {
    let xdr::ContractEventBody::V0(body) = &event.body;
    let ScVal::String(name) = body.topics.last()? else { return None };
    let name = str::from_utf8(name.as_slice()).ok()?;
    if name == "native" {
        return Some(xdr::Asset::Native);
    }
    let (code, issuer) = name.split_once(':')?;
    let issuer = convert::account_id(issuer.parse().ok()?);
    Some(match code.parse().ok()? {
        xdr::AssetCode::CreditAlphanum4(asset_code) => {
            xdr::Asset::CreditAlphanum4(xdr::AlphaNum4 { asset_code, issuer })
        }
        xdr::AssetCode::CreditAlphanum12(asset_code) => {
            xdr::Asset::CreditAlphanum12(xdr::AlphaNum12 { asset_code, issuer })
        }
    })
}

fn check_writes(
    writes: &[LedgerKey],
    signed: &Transfer,
    network: Network,
) -> Result<(), EventProblem> {
    let is_signed = |asset: Option<Address>, holder: &ScAddress| {
        asset == Some(signed.asset)
            && address(holder).is_some_and(|holder| [signed.from, signed.to].contains(&holder))
    };
    let is_signed_classic = |asset, holder: &xdr::AccountId| {
        is_signed(Some(asset_contract(network, asset)), &ScAddress::Account(holder.clone()))
    };
    let is_allowed = |key: &LedgerKey| match key {
        LedgerKey::Account(key) => is_signed_classic(xdr::Asset::Native, &key.account_id),
        LedgerKey::Trustline(key) => {
            let asset = match key.asset.clone() {
                xdr::TrustLineAsset::CreditAlphanum4(asset) => xdr::Asset::CreditAlphanum4(asset),
                xdr::TrustLineAsset::CreditAlphanum12(asset) => xdr::Asset::CreditAlphanum12(asset),
                xdr::TrustLineAsset::Native | xdr::TrustLineAsset::PoolShare(_) => return false,
            };
            is_signed_classic(asset, &key.account_id)
        }
        LedgerKey::ContractData(data) => {
            let contract = address(&data.contract);
            contract == Some(signed.from)
                || balance_holder(&data.key).is_none_or(|holder| is_signed(contract, holder))
        }
        _ => true,
    };
    require(writes.iter().all(is_allowed), EventProblem::OtherBalance)
}

/// Asset contracts, and by convention other tokens, keep a balance under `Balance(holder)`.
fn balance_holder(key: &ScVal) -> Option<&ScAddress> {
    let ScVal::Vec(Some(key)) = key else { return None };
    match key.as_slice() {
        [ScVal::Symbol(name), ScVal::Address(holder)] if name.as_slice() == b"Balance" => {
            Some(holder)
        }
        _ => None,
    }
}

/// The USDC contract cannot be made to do these things, so they are built by hand.
#[cfg(test)]
mod tests {
    use stellar_agent_chain::convert::{account_id, sc_address, usdc_asset};
    use stellar_agent_protocol::x402::reason;
    use stellar_agent_protocol::{AccountId, Amount};

    use super::*;
    use crate::refusal::Refusal;

    const NETWORK: Network = Network::Testnet;
    const PAYEE: AccountId = AccountId([3; 32]);
    const OTHER: Address = Address::Contract([9; 32]);

    fn signed() -> Transfer {
        let (from, amount) = (Address::Contract([2; 32]), Amount::from_units(10));
        Transfer { asset: NETWORK.usdc(), from, to: PAYEE.into(), amount }
    }

    fn event(name: &str, transfer: Transfer, asset_name: &str) -> xdr::ContractEvent {
        let Address::Contract(asset) = transfer.asset else { panic!("an asset is a contract") };
        let topics = [
            ScVal::Symbol(name.try_into().unwrap()),
            ScVal::Address(sc_address(transfer.from)),
            ScVal::Address(sc_address(transfer.to)),
            ScVal::String(xdr::ScString(asset_name.try_into().unwrap())),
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

    #[test]
    fn the_assets_events_must_be_the_signed_transfer_alone() {
        let (signed, usdc) = (signed(), format!("USDC:{}", NETWORK.usdc_issuer()));
        let transfer = |transfer| event("transfer", transfer, &usdc);
        let (good, imitation) = (transfer(signed), transfer(Transfer { asset: OTHER, ..signed }));
        assert_eq!(check_events(&[imitation.clone(), good.clone()], &signed, NETWORK), Ok(()));

        let anonymous = xdr::ContractEvent { contract_id: None, ..good.clone() };
        let gold = xdr::Asset::CreditAlphanum12(xdr::AlphaNum12 {
            asset_code: "GOLDBAR".parse().unwrap(),
            issuer: account_id(PAYEE),
        });
        let gold = Transfer { asset: asset_contract(NETWORK, gold), ..signed };
        let gold = event("transfer", gold, &format!("GOLDBAR:{PAYEE}"));
        let one_unit = Amount::from_units(1);
        for (events, expected) in [
            (vec![], reason::NO_TRANSFER_EVENTS),
            (vec![imitation], reason::NO_TRANSFER_EVENTS),
            (vec![good.clone(), good.clone()], reason::MULTIPLE_TRANSFERS),
            (vec![good.clone(), event("approve", signed, &usdc)], reason::EVENT_NOT_TRANSFER),
            (vec![anonymous], reason::EVENT_MISSING_CONTRACT_ID),
            (vec![good, gold], reason::EVENT_WRONG_ASSET),
            (vec![transfer(Transfer { from: OTHER, ..signed })], reason::EVENT_WRONG_FROM),
            (vec![transfer(Transfer { to: OTHER, ..signed })], reason::EVENT_WRONG_TO),
            (vec![transfer(Transfer { amount: one_unit, ..signed })], reason::EVENT_WRONG_AMOUNT),
        ] {
            let problem = check_events(&events, &signed, NETWORK).unwrap_err();
            assert_eq!(Refusal::from(problem).reason(), expected);
        }
    }

    #[test]
    fn only_the_payers_and_the_payees_balance_of_the_asset_may_be_written() {
        let signed = signed();
        let balance = |token, holder| {
            let name = ScVal::Symbol("Balance".try_into().unwrap());
            let key = [name, ScVal::Address(sc_address(holder))];
            LedgerKey::ContractData(xdr::LedgerKeyContractData {
                contract: sc_address(token),
                key: ScVal::Vec(Some(xdr::ScVec(key.try_into().unwrap()))),
                durability: xdr::ContractDataDurability::Persistent,
            })
        };
        let trustline = |holder, network| {
            let xdr::Asset::CreditAlphanum4(usdc) = usdc_asset(network) else { panic!() };
            let asset = xdr::TrustLineAsset::CreditAlphanum4(usdc);
            LedgerKey::Trustline(xdr::LedgerKeyTrustLine { account_id: account_id(holder), asset })
        };
        let xlm = LedgerKey::Account(xdr::LedgerKeyAccount { account_id: account_id(PAYEE) });
        for (key, is_allowed) in [
            (balance(signed.asset, signed.from), true),
            (trustline(PAYEE, NETWORK), true),
            // The payer's own books.
            (balance(signed.from, OTHER), true),
            (balance(signed.asset, OTHER), false),
            (balance(OTHER, signed.from), false),
            (trustline(AccountId([4; 32]), NETWORK), false),
            (trustline(PAYEE, Network::Pubnet), false),
            (xlm, false),
        ] {
            let checked = check_writes(std::slice::from_ref(&key), &signed, NETWORK);
            assert_eq!(checked.is_ok(), is_allowed, "{key:?}");
        }
    }
}
