//! Between the protocol's types and XDR.

use base64::prelude::{BASE64_STANDARD, Engine};
use stellar_agent_protocol::{AccountId, Address, Digest, Network};

use crate::xdr::{self, Limits, ReadXdr, ScAddress, ScVal, WriteXdr};

/// The nesting that the Soroban host itself allows, so nothing on the chain is deeper.
pub(crate) const CHAIN_DEPTH: u32 = 500;

/// An address as contracts know it.
pub fn sc_address(address: Address) -> ScAddress {
    match address {
        Address::Account(key) => ScAddress::Account(account_id(AccountId(key))),
        Address::Contract(id) => ScAddress::Contract(xdr::ContractId(xdr::Hash(id))),
    }
}

/// The account or contract that `address` names. A muxed address gives `None`, so that one
/// holder never has two names.
pub fn address(address: &ScAddress) -> Option<Address> {
    match address {
        ScAddress::Account(xdr::AccountId(xdr::PublicKey::PublicKeyTypeEd25519(key))) => {
            Some(Address::Account(key.0))
        }
        ScAddress::Contract(id) => Some(Address::Contract(id.0.0)),
        _ => None,
    }
}

/// An account as ledger entries name it.
pub fn account_id(account: AccountId) -> xdr::AccountId {
    xdr::AccountId(xdr::PublicKey::PublicKeyTypeEd25519(xdr::Uint256(account.0)))
}

/// An account as transactions and operations name it.
pub fn muxed_account(account: AccountId) -> xdr::MuxedAccount {
    xdr::MuxedAccount::Ed25519(xdr::Uint256(account.0))
}

/// The account that signs for `account`, whatever its multiplexing id.
pub fn underlying_account(account: &xdr::MuxedAccount) -> AccountId {
    match account {
        xdr::MuxedAccount::Ed25519(key) => AccountId(key.0),
        xdr::MuxedAccount::MuxedEd25519(muxed) => AccountId(muxed.ed25519.0),
    }
}

/// The network's USDC as classic operations name it.
pub fn usdc_asset(network: Network) -> xdr::Asset {
    xdr::Asset::CreditAlphanum4(usdc_code(network))
}

/// The address of the Stellar asset contract for `asset`, whether or not it is deployed.
pub fn asset_contract(network: Network, asset: xdr::Asset) -> Address {
    let preimage = xdr::HashIdPreimage::ContractId(xdr::HashIdPreimageContractId {
        network_id: xdr::Hash(network.id()),
        contract_id_preimage: xdr::ContractIdPreimage::Asset(asset),
    });
    Address::Contract(Digest::of(to_bytes(&preimage)).0)
}

pub(crate) fn usdc_code(network: Network) -> xdr::AlphaNum4 {
    xdr::AlphaNum4 {
        asset_code: xdr::AssetCode4(*b"USDC"),
        issuer: account_id(network.usdc_issuer()),
    }
}

/// A symbol written in this crate's source.
pub(crate) fn symbol(name: &'static str) -> xdr::ScSymbol {
    xdr::ScSymbol(name.try_into().expect("our symbols are under 32 bytes"))
}

/// A list of a length fixed in this crate's source.
pub(crate) fn list<T, const N: usize, const MAX: u32>(items: [T; N]) -> xdr::VecM<T, MAX> {
    const { assert!(N <= MAX as usize) };
    Vec::from(items).try_into().expect("the length was checked when compiling")
}

pub(crate) fn address_value(value: &ScVal) -> Option<Address> {
    match value {
        ScVal::Address(inner) => address(inner),
        _ => None,
    }
}

pub(crate) fn i128_value(value: &ScVal) -> Option<i128> {
    match value {
        ScVal::I128(parts) => Some(parts.into()),
        _ => None,
    }
}

/// The field `name` of a contract's struct.
pub(crate) fn field<'a>(value: &'a ScVal, name: &str) -> Option<&'a ScVal> {
    let ScVal::Map(Some(map)) = value else { return None };
    let is_named =
        |key: &ScVal| matches!(key, ScVal::Symbol(key) if key.as_slice() == name.as_bytes());
    map.iter().find(|entry| is_named(&entry.key)).map(|entry| &entry.val)
}

pub(crate) fn to_bytes(value: &impl WriteXdr) -> Vec<u8> {
    value.to_xdr(Limits::none()).expect("writing to memory without limits cannot fail")
}

pub(crate) fn to_base64(value: &impl WriteXdr) -> String {
    BASE64_STANDARD.encode(to_bytes(value))
}

/// Reads XDR nested at most `depth` deep. No length inside it can claim more than `text` holds.
pub(crate) fn from_base64<T: ReadXdr>(text: &str, depth: u32) -> Result<T, xdr::Error> {
    let bytes = BASE64_STANDARD.decode(text).map_err(|_| xdr::Error::Invalid)?;
    T::from_xdr(&bytes, Limits { depth, len: bytes.len() })
}
