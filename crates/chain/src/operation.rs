//! The operations that our transactions are made of. Classic amounts are in stroops.

use stellar_agent_protocol::AccountId;

use crate::convert::{account_id, muxed_account};
use crate::xdr::{self, Operation, OperationBody};

/// Creates `account` with `starting_balance` of the source's XLM.
pub fn create_account(account: AccountId, starting_balance: i64) -> Operation {
    let destination = account_id(account);
    from(OperationBody::CreateAccount(xdr::CreateAccountOp { destination, starting_balance }))
}

/// Deletes the source account, which must have no trustline, and gives all its XLM to `into`.
pub fn account_merge(into: AccountId) -> Operation {
    from(OperationBody::AccountMerge(muxed_account(into)))
}

/// Lets the source hold up to `limit` of `asset`. A limit of 0 removes the trustline.
pub fn change_trust(asset: xdr::Asset, limit: i64) -> Operation {
    let line = match asset {
        xdr::Asset::Native => xdr::ChangeTrustAsset::Native,
        xdr::Asset::CreditAlphanum4(asset) => xdr::ChangeTrustAsset::CreditAlphanum4(asset),
        xdr::Asset::CreditAlphanum12(asset) => xdr::ChangeTrustAsset::CreditAlphanum12(asset),
    };
    from(OperationBody::ChangeTrust(xdr::ChangeTrustOp { line, limit }))
}

/// Sends `amount` of `asset` to `to`.
pub fn payment(to: AccountId, asset: xdr::Asset, amount: i64) -> Operation {
    from(OperationBody::Payment(xdr::PaymentOp { destination: muxed_account(to), asset, amount }))
}

/// Buys exactly `amount` of `asset` for `to`, spending at most `send_max` of `send_asset`.
pub fn path_payment(
    send_asset: xdr::Asset,
    send_max: i64,
    to: AccountId,
    asset: xdr::Asset,
    amount: i64,
) -> Operation {
    from(OperationBody::PathPaymentStrictReceive(xdr::PathPaymentStrictReceiveOp {
        send_asset,
        send_max,
        destination: muxed_account(to),
        dest_asset: asset,
        dest_amount: amount,
        path: xdr::VecM::default(),
    }))
}

/// Calls a contract. It must be its transaction's only operation.
pub fn invoke_contract(
    call: xdr::InvokeContractArgs,
    auth: xdr::VecM<xdr::SorobanAuthorizationEntry>,
) -> Operation {
    let host_function = xdr::HostFunction::InvokeContract(call);
    from(OperationBody::InvokeHostFunction(xdr::InvokeHostFunctionOp { host_function, auth }))
}

/// Makes `operation` act for `account`, which must then sign the transaction too.
pub fn on_behalf_of(account: AccountId, operation: Operation) -> Operation {
    Operation { source_account: Some(muxed_account(account)), ..operation }
}

fn from(body: OperationBody) -> Operation {
    Operation { source_account: None, body }
}
