//! A signed payment, as it is in a header and as it is on the ledger.

use anyhow::{Context, Result, bail};
use stellar_xdr::{
    FeeBumpTransactionInnerTx, Limits, OperationBody, ReadXdr, ScVal, SorobanAuthorizedFunction,
    SorobanCredentials, Transaction, TransactionEnvelope,
};

use crate::header::envelope_in_header;

/// What a payer signed. Two payments are the same if all of this is, whatever carries them.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Payment {
    pub payer: String,
    pub nonce: i64,
    pub asset: String,
    pub payee: String,
    pub amount: i128,
}

impl Payment {
    /// From a `PAYMENT-SIGNATURE` header.
    pub fn in_header(header: &str) -> Result<Self> {
        Self::in_envelope(&envelope_in_header(header)?)
    }

    pub fn in_envelope(base64: &str) -> Result<Self> {
        let envelope = TransactionEnvelope::from_xdr_base64(base64, Limits::none())?;
        Self::in_transaction(transaction_in(&envelope)?).context("it authorizes no transfer")
    }

    pub fn in_transaction(transaction: &Transaction) -> Option<Self> {
        let OperationBody::InvokeHostFunction(call) = &transaction.operations.first()?.body else {
            return None;
        };
        let entry = call.auth.first()?;
        let (
            SorobanCredentials::Address(signed) | SorobanCredentials::AddressV2(signed),
            SorobanAuthorizedFunction::ContractFn(function),
        ) = (&entry.credentials, &entry.root_invocation.function)
        else {
            return None;
        };
        let [_, ScVal::Address(payee), ScVal::I128(amount)] = function.args.as_slice() else {
            return None;
        };
        (function.function_name.as_slice() == b"transfer").then(|| Self {
            payer: signed.address.to_string(),
            nonce: signed.nonce,
            asset: function.contract_address.to_string(),
            payee: payee.to_string(),
            amount: amount.into(),
        })
    }
}

pub(super) fn transaction_in(envelope: &TransactionEnvelope) -> Result<&Transaction> {
    match envelope {
        TransactionEnvelope::Tx(signed) => Ok(&signed.tx),
        TransactionEnvelope::TxFeeBump(bump) => {
            let FeeBumpTransactionInnerTx::Tx(signed) = &bump.tx.inner_tx;
            Ok(&signed.tx)
        }
        TransactionEnvelope::TxV0(_) => bail!("nothing in a campaign makes a version 0 envelope"),
    }
}
