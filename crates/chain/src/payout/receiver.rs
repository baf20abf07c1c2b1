//! Who is paid, and whether they can be.

use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};
use stellar_agent_protocol::{AccountId, Address, Amount, Network};

use crate::convert::{
    account_id, asset_contract, list, muxed_account, sc_address, underlying_account,
};
use crate::{Rpc, RpcError, Transfer, Trustline, auth, operation, xdr};

/// The account data by which an exchange asks for a memo (SEP-29).
const MEMO_REQUIRED: &str = "config.memo_required";

/// A `G…` account, an `M…` account with its customer number, or a `C…` contract.
#[derive(Debug, Clone, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub enum Receiver {
    /// `G…` or `M…`.
    Account(xdr::MuxedAccount),
    /// `C…`.
    Contract([u8; 32]),
}

/// The text is not an address. It is not repeated here, since it may be a secret key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the receiver must be a G…, M… or C… address with a correct checksum")]
pub struct InvalidReceiver;

/// What the chain says of a receiver.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Standing {
    /// Whether the account or contract is on the network.
    pub exists: bool,
    /// Whether it has asked for a memo, as SEP-29 describes.
    pub requires_memo: bool,
    /// An account's USDC trustline. A contract needs none.
    pub trustline: Option<Trustline>,
}

impl Standing {
    /// What keeps the receiver from taking `amount` of USDC, if anything does.
    pub fn usdc_obstacle(&self, amount: Amount) -> Option<&'static str> {
        Some(match self.trustline {
            _ if !self.exists => "it does not exist on this network",
            Some(Trustline::Missing) => "its owner must add a USDC trustline first",
            Some(Trustline::Frozen) => "the issuer has frozen its trustline",
            Some(Trustline::Ready { balance, limit }) if limit.saturating_sub(balance) < amount => {
                "its owner must raise the limit of its trustline first"
            }
            _ => return None,
        })
    }
}

impl Receiver {
    /// Whose balance grows.
    pub fn holder(&self) -> Address {
        match self {
            Self::Account(account) => underlying_account(account).into(),
            Self::Contract(id) => Address::Contract(*id),
        }
    }

    /// Whether it is an `M…` address.
    pub fn is_muxed(&self) -> bool {
        matches!(self, Self::Account(xdr::MuxedAccount::MuxedEd25519(_)))
    }

    /// Whether it is USDC's issuer or an asset's own contract, where money would be lost.
    pub fn is_asset(&self, network: Network) -> bool {
        let xlm = asset_contract(network, xdr::Asset::Native);
        [network.usdc(), network.usdc_issuer().into(), xlm].contains(&self.holder())
    }

    /// Why `amount` of USDC, sent with `memo`, would be refused or lost, if it would.
    pub fn obstacle(
        &self,
        network: Network,
        standing: &Standing,
        amount: Amount,
        memo: &xdr::Memo,
    ) -> Option<&'static str> {
        if self.is_asset(network) {
            Some("it is the asset's own issuer or contract, where the money would be lost")
        } else if standing.requires_memo && *memo == xdr::Memo::None && !self.is_muxed() {
            Some("it requires a memo, or an M… address")
        } else {
            standing.usdc_obstacle(amount)
        }
    }

    /// Reads its standing from the chain.
    pub async fn standing(&self, rpc: &Rpc) -> Result<Standing, RpcError> {
        let holder = self.holder();
        let key = match holder.account() {
            Some(account) => xdr::LedgerKey::Data(xdr::LedgerKeyData {
                account_id: account_id(account),
                data_name: xdr::String64(MEMO_REQUIRED.try_into().expect("it is under 64 bytes")),
            }),
            None => xdr::LedgerKey::ContractData(xdr::LedgerKeyContractData {
                contract: sc_address(holder),
                key: xdr::ScVal::LedgerKeyContractInstance,
                durability: xdr::ContractDataDurability::Persistent,
            }),
        };
        let entries = rpc.get_ledger_entries(std::slice::from_ref(&key)).await?;
        let entry = entries.get(&key).map(|entry| &entry.data);
        let Some(account) = holder.account() else {
            return Ok(Standing { exists: entry.is_some(), requires_memo: false, trustline: None });
        };
        let requires_memo = matches!(entry,
            Some(xdr::LedgerEntryData::Data(it)) if it.data_value.as_slice() == b"1");
        let trustline = rpc.trustline(account).await?;
        let exists = trustline != Trustline::NoAccount;
        Ok(Standing { exists, requires_memo, trustline: Some(trustline) })
    }

    /// The operation that sends it `units` of `asset` from the transaction's source, `from`.
    /// For a contract that is a call, which must be simulated.
    pub fn payment(
        &self,
        network: Network,
        from: AccountId,
        asset: xdr::Asset,
        units: i64,
    ) -> xdr::Operation {
        if let Self::Account(to) = self {
            let payment = xdr::PaymentOp { destination: to.clone(), asset, amount: units };
            let body = xdr::OperationBody::Payment(payment);
            return xdr::Operation { source_account: None, body };
        }
        let (asset, amount) = (asset_contract(network, asset), crate::stroops(units));
        let call = Transfer { asset, from: from.into(), to: self.holder(), amount }.call();
        // Left to the simulation, the node would choose what the signature allows.
        let only_this = xdr::SorobanAuthorizationEntry {
            credentials: xdr::SorobanCredentials::SourceAccount,
            root_invocation: auth::only(call.clone()),
        };
        operation::invoke_contract(call, list([only_this]))
    }
}

impl From<Address> for Receiver {
    fn from(address: Address) -> Self {
        match address {
            Address::Account(key) => Self::Account(muxed_account(AccountId(key))),
            Address::Contract(id) => Self::Contract(id),
        }
    }
}

impl FromStr for Receiver {
    type Err = InvalidReceiver;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().parse() {
            Ok(Address::Contract(id)) => Ok(Self::Contract(id)),
            _ => text.trim().parse().map(Self::Account).or(Err(InvalidReceiver)),
        }
    }
}

impl fmt::Display for Receiver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Account(account) => account.fmt(f),
            Self::Contract(_) => self.holder().fmt(f),
        }
    }
}
