//! The events that the network emits outside the host (CAP-67).

use stellar_xdr::{
    AccountId, Asset, ContractEvent, ContractEventBody, ContractEventType, ContractEventV0,
    ContractId, DiagnosticEvent, ExtensionPoint, Memo, MuxedAccount, ScAddress, ScBytes, ScVal,
    TransactionEvent, TransactionEventStage,
};

use super::{
    accounts::issuer,
    rules::{Rules, asset_contract},
};
use crate::codec::{self, string, symbol};

/// A `transfer`, or a `mint` or `burn` when one side is the issuer.
pub fn movement(
    rules: &Rules,
    asset: &Asset,
    from: &AccountId,
    to: &MuxedAccount,
    amount: i64,
    memo: &Memo,
) -> ContractEvent {
    let bare = ScVal::from(i128::from(amount));
    let tagged = match muxed_id(to, memo) {
        Some(id) => codec::map([("amount", bare.clone()), ("to_muxed_id", id)]),
        None => bare.clone(),
    };
    let to = &to.clone().account_id();
    let name = string(match asset {
        Asset::Native => "native".to_owned(),
        Asset::CreditAlphanum4(credit) => format!("{}:{}", credit.asset_code, credit.issuer),
        Asset::CreditAlphanum12(credit) => format!("{}:{}", credit.asset_code, credit.issuer),
    });
    let (topics, data) = match (issuer(asset) == Some(from), issuer(asset) == Some(to)) {
        (true, false) => (vec![symbol("mint"), address(to), name], tagged),
        (false, true) => (vec![symbol("burn"), address(from), name], bare),
        _ => (vec![symbol("transfer"), address(from), address(to), name], tagged),
    };
    event(Some(asset_contract(rules.network_id, asset)), topics, data)
}

/// A fee taken before the ledger's transactions run, or, if negative, refunded after them.
pub fn fee(rules: &Rules, payer: &AccountId, stroops: i64) -> TransactionEvent {
    let stage = match stroops {
        ..0 => TransactionEventStage::AfterAllTxs,
        _ => TransactionEventStage::BeforeAllTxs,
    };
    let topics = vec![symbol("fee"), address(payer)];
    let contract = Some(rules.native_contract.clone());
    TransactionEvent { stage, event: event(contract, topics, i128::from(stroops).into()) }
}

/// Says in words what a result code cannot.
pub fn diagnostic(message: &str) -> DiagnosticEvent {
    let event = event(None, vec![symbol("error")], string(message));
    DiagnosticEvent { in_successful_contract_call: false, event }
}

fn muxed_id(to: &MuxedAccount, memo: &Memo) -> Option<ScVal> {
    match (to, memo) {
        (MuxedAccount::MuxedEd25519(muxed), _) => Some(ScVal::U64(muxed.id)),
        (_, Memo::None) => None,
        (_, Memo::Id(id)) => Some(ScVal::U64(*id)),
        (_, Memo::Text(text)) => Some(string(text.to_vec())),
        (_, Memo::Hash(hash) | Memo::Return(hash)) => {
            hash.0.to_vec().try_into().ok().map(|bytes| ScVal::Bytes(ScBytes(bytes)))
        }
    }
}

fn address(account: &AccountId) -> ScVal {
    ScVal::Address(ScAddress::Account(account.clone()))
}

fn event(contract_id: Option<ContractId>, topics: Vec<ScVal>, data: ScVal) -> ContractEvent {
    let type_ = match contract_id {
        Some(_) => ContractEventType::Contract,
        None => ContractEventType::Diagnostic,
    };
    let body = ContractEventBody::V0(ContractEventV0 { topics: codec::list(topics), data });
    ContractEvent { ext: ExtensionPoint::V0, contract_id, type_, body }
}
