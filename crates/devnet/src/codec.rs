//! XDR in and out, for values whose sizes are already bounded.

use base64::{Engine, prelude::BASE64_STANDARD};
use soroban_env_host::DEFAULT_XDR_RW_LIMITS;
use stellar_agent_protocol as protocol;
use stellar_xdr::{
    AccountId, ContractId, Hash, Limits, PublicKey, ReadXdr, ScAddress, ScString, ScSymbol, ScVal,
    Uint256, VecM, WriteXdr,
};

pub fn encode(value: &impl WriteXdr) -> Vec<u8> {
    value.to_xdr(Limits::none()).expect("an unlimited write to memory succeeds")
}

pub fn base64(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(bytes)
}

pub fn to_base64(value: &impl WriteXdr) -> String {
    base64(&encode(value))
}

/// Reads bytes that this process, or its host, wrote.
pub fn decode<T: ReadXdr>(bytes: &[u8]) -> Result<T, stellar_xdr::Error> {
    T::from_xdr(bytes, Limits::len(bytes.len()))
}

/// Reads a caller's XDR, no deeper than the host would.
pub fn from_base64<T: ReadXdr>(text: &str) -> Result<T, stellar_xdr::Error> {
    T::from_xdr_base64(text, Limits { depth: DEFAULT_XDR_RW_LIMITS.depth, len: text.len() })
}

pub fn hash(value: &impl WriteXdr) -> Hash {
    Hash(protocol::Digest::of(encode(value)).0)
}

/// Collects into an XDR list. Callers pass no more items than the list's type allows.
pub fn list<T, const MAX: u32>(items: impl IntoIterator<Item = T>) -> VecM<T, MAX> {
    Vec::from_iter(items).try_into().expect("the list is within its XDR bound")
}

pub fn symbol(name: &'static str) -> ScVal {
    ScVal::Symbol(ScSymbol(name.try_into().expect("the symbol is at most 32 bytes")))
}

pub fn string(bytes: impl Into<Vec<u8>>) -> ScVal {
    ScVal::String(ScString(bytes.into().try_into().expect("the string is shorter than 4 GiB")))
}

/// A map with symbol keys, which must be given in sorted order.
pub fn map<const N: usize>(fields: [(&'static str, ScVal); N]) -> ScVal {
    let entries = fields.map(|(key, val)| stellar_xdr::ScMapEntry { key: symbol(key), val });
    ScVal::Map(Some(stellar_xdr::ScMap(list(entries))))
}

pub fn account(key: [u8; 32]) -> AccountId {
    AccountId(PublicKey::PublicKeyTypeEd25519(Uint256(key)))
}

pub fn public_key(account: &AccountId) -> [u8; 32] {
    let AccountId(PublicKey::PublicKeyTypeEd25519(Uint256(key))) = account;
    *key
}

pub fn sc_address(address: protocol::Address) -> ScAddress {
    match address {
        protocol::Address::Account(key) => ScAddress::Account(account(key)),
        protocol::Address::Contract(id) => ScAddress::Contract(ContractId(Hash(id))),
    }
}

pub fn address(value: &ScVal) -> Option<protocol::Address> {
    match value {
        ScVal::Address(ScAddress::Account(id)) => Some(protocol::Address::Account(public_key(id))),
        ScVal::Address(ScAddress::Contract(id)) => Some(protocol::Address::Contract(id.0.0)),
        _ => None,
    }
}

/// A token amount: a bare `i128`, or the `amount` field of a map.
pub fn amount(value: &ScVal) -> Option<i128> {
    match value {
        ScVal::I128(parts) => Some(parts.into()),
        ScVal::Map(Some(fields)) => {
            let name = symbol("amount");
            amount(&fields.iter().find(|field| field.key == name)?.val)
        }
        _ => None,
    }
}

pub fn timestamp(seconds: u64) -> protocol::Timestamp {
    let time = i64::try_from(seconds).ok().map(protocol::Timestamp::from_second);
    time.and_then(Result::ok).unwrap_or(protocol::Timestamp::MAX)
}
