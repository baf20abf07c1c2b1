//! Reading a signed payment, with every check that needs no node.

use std::fmt;

use stellar_agent_protocol::x402::reason;
use stellar_agent_protocol::{AccountId, Address, Amount};

use super::Authorization;
use crate::convert::{self, address_value, i128_value, underlying_account};
use crate::xdr::{self, ScVal, SorobanCredentials};
use crate::{SignedTransaction, Transfer};

/// The longest payment, in base64 characters. A key's takes 1,400, a passkey's a few thousand.
pub const MAX_PAYMENT_BYTES: usize = 32 * 1024;
/// Nesting of XDR types. A key's signature reaches about 20; this leaves room for a contract
/// account's, and keeps the stack small.
const MAX_DEPTH: u32 = 100;

/// Why a payment is refused on sight.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message documents it")]
pub enum PaymentError {
    #[error("the payment is longer than {MAX_PAYMENT_BYTES} characters")]
    TooLarge,
    #[error("the payment is not the base64 XDR of a plain transaction envelope")]
    Malformed,
    #[error("the transaction must have exactly one operation, a contract call")]
    WrongOperation,
    #[error("the call must be transfer(from, to, amount)")]
    WrongFunction,
    #[error("the payer must be a G… or C… address, not a muxed one")]
    WrongPayer,
    #[error("the call is not to the asset that was asked for")]
    WrongAsset,
    #[error("the transfer is not to the payee that was asked for")]
    WrongRecipient,
    #[error("the transfer is not of the amount that was asked for")]
    WrongAmount,
    #[error("the call carries no authorization entry")]
    NoAuthEntries,
    #[error("the authorization must have Address or AddressV2 credentials")]
    UnsupportedCredentials,
    #[error("the authorization allows further calls beneath the transfer")]
    HasSubInvocations,
    #[error("the payer has not signed an authorization for this very transfer")]
    MissingPayerSignature,
    #[error("the call carries other authorization entries than the payer's one")]
    ExtraAuthEntries,
    #[error("the transaction or its operation has one of the facilitator's accounts as its source")]
    FacilitatorIsSource,
    #[error("the payer is one of the facilitator's accounts")]
    FacilitatorIsPayer,
}

impl PaymentError {
    /// The reason that stock x402 facilitators give for it.
    pub const fn reason(&self) -> &'static str {
        match self {
            Self::TooLarge | Self::Malformed => reason::MALFORMED,
            Self::WrongOperation => reason::WRONG_OPERATION,
            Self::WrongFunction => reason::WRONG_FUNCTION_NAME,
            Self::WrongPayer => reason::WRONG_FUNCTION_ARGS,
            Self::WrongAsset => reason::WRONG_ASSET,
            Self::WrongRecipient => reason::WRONG_RECIPIENT,
            Self::WrongAmount => reason::WRONG_AMOUNT,
            Self::NoAuthEntries => reason::NO_AUTH_ENTRIES,
            Self::UnsupportedCredentials => reason::UNSUPPORTED_CREDENTIAL_TYPE,
            Self::HasSubInvocations => reason::HAS_SUBINVOCATIONS,
            Self::MissingPayerSignature => reason::MISSING_PAYER_SIGNATURE,
            Self::ExtraAuthEntries => reason::UNEXPECTED_PENDING_SIGNATURES,
            Self::FacilitatorIsSource => reason::UNSAFE_TX_OR_OP_SOURCE,
            Self::FacilitatorIsPayer => reason::FACILITATOR_IS_PAYER,
        }
    }
}

/// One call to `transfer` with one authorization entry: the payer's, for exactly that call.
///
/// Only a simulation tells whether the signature is good. Whoever holds this can submit it, so
/// its `Debug` output leaves the signature out.
#[derive(Clone)]
pub struct SignedPayment {
    authorization: Authorization,
    transaction: Box<xdr::Transaction>,
    base64: String,
}

impl SignedPayment {
    /// Reads the `transaction` of an x402 payload.
    pub fn decode(base64: &str) -> Result<Self, PaymentError> {
        if base64.len() > MAX_PAYMENT_BYTES {
            return Err(PaymentError::TooLarge);
        }
        Self::read(base64)
    }

    /// The payment in a transaction that settles it. Resources and signatures may have taken that
    /// past the limit on a payment's length.
    pub fn sent_in(transaction: &SignedTransaction) -> Result<Self, PaymentError> {
        Self::read(&transaction.inner_base64())
    }

    fn read(base64: &str) -> Result<Self, PaymentError> {
        let Ok(xdr::TransactionEnvelope::Tx(envelope)) = convert::from_base64(base64, MAX_DEPTH)
        else {
            return Err(PaymentError::Malformed);
        };
        let [xdr::Operation { body: xdr::OperationBody::InvokeHostFunction(invocation), .. }] =
            envelope.tx.operations.as_slice()
        else {
            return Err(PaymentError::WrongOperation);
        };
        let xdr::HostFunction::InvokeContract(call) = &invocation.host_function else {
            return Err(PaymentError::WrongOperation);
        };
        let transfer = read_transfer(call)?;
        let credentials = payer_credentials(&invocation.auth, call, transfer.from)?;
        let authorization = Authorization {
            transfer,
            nonce: credentials.nonce,
            expiration_ledger: credentials.signature_expiration_ledger,
        };
        Ok(Self { authorization, transaction: Box::new(envelope.tx), base64: base64.to_owned() })
    }

    /// What was signed.
    pub fn authorization(&self) -> Authorization {
        self.authorization
    }

    /// The payment as it travels.
    pub fn as_base64(&self) -> &str {
        &self.base64
    }

    /// A copy of [`as_base64`](Self::as_base64).
    pub fn to_base64(&self) -> String {
        self.base64.clone()
    }

    /// The transaction that the payer wrapped the call in. Nothing in it but the call is signed.
    pub fn transaction(&self) -> &xdr::Transaction {
        &self.transaction
    }

    /// The call and its authorization, without a source, to go into another transaction.
    pub fn operation(&self) -> xdr::Operation {
        xdr::Operation { source_account: None, body: self.transaction.operations[0].body.clone() }
    }

    /// The transaction's source, and the operation's if it has one.
    pub fn sources(&self) -> impl Iterator<Item = AccountId> {
        let operations = self.transaction.operations.iter();
        std::iter::once(&self.transaction.source_account)
            .chain(operations.filter_map(|operation| operation.source_account.as_ref()))
            .map(underlying_account)
    }

    /// Checks that it pays exactly `amount` of `asset` to `pay_to`.
    pub fn check_terms(
        &self,
        asset: Address,
        pay_to: Address,
        amount: Amount,
    ) -> Result<(), PaymentError> {
        let transfer = &self.authorization.transfer;
        require(transfer.asset == asset, PaymentError::WrongAsset)?;
        require(transfer.to == pay_to, PaymentError::WrongRecipient)?;
        require(transfer.amount == amount, PaymentError::WrongAmount)
    }

    /// Checks that a facilitator's own accounts have no part in it.
    pub fn check_parties(&self, is_ours: impl Fn(AccountId) -> bool) -> Result<(), PaymentError> {
        require(!self.sources().any(&is_ours), PaymentError::FacilitatorIsSource)?;
        let payer = self.authorization.payer().account();
        require(!payer.is_some_and(is_ours), PaymentError::FacilitatorIsPayer)
    }
}

impl fmt::Debug for SignedPayment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SignedPayment")
            .field("authorization", &self.authorization)
            .finish_non_exhaustive()
    }
}

fn require(holds: bool, otherwise: PaymentError) -> Result<(), PaymentError> {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn read_transfer(call: &xdr::InvokeContractArgs) -> Result<Transfer, PaymentError> {
    let Some(asset @ Address::Contract(_)) = convert::address(&call.contract_address) else {
        return Err(PaymentError::WrongAsset);
    };
    let (b"transfer", [from, to, amount]) = (call.function_name.as_slice(), call.args.as_slice())
    else {
        return Err(PaymentError::WrongFunction);
    };
    let amount = i128_value(amount).and_then(|units| Amount::try_from(units).ok());
    Ok(Transfer {
        asset,
        from: address_value(from).ok_or(PaymentError::WrongPayer)?,
        to: address_value(to).ok_or(PaymentError::WrongRecipient)?,
        amount: amount.ok_or(PaymentError::WrongAmount)?,
    })
}

/// A second entry is refused even if it is the payer's: the host would spend one nonce and the
/// seller might watch the other.
fn payer_credentials<'a>(
    entries: &'a [xdr::SorobanAuthorizationEntry],
    call: &xdr::InvokeContractArgs,
    payer: Address,
) -> Result<&'a xdr::SorobanAddressCredentials, PaymentError> {
    require(!entries.is_empty(), PaymentError::NoAuthEntries)?;
    let mut payers = None;
    for entry in entries {
        let (SorobanCredentials::Address(credentials) | SorobanCredentials::AddressV2(credentials)) =
            &entry.credentials
        else {
            return Err(PaymentError::UnsupportedCredentials);
        };
        let root = &entry.root_invocation;
        require(root.sub_invocations.is_empty(), PaymentError::HasSubInvocations)?;
        if convert::address(&credentials.address) == Some(payer)
            && credentials.signature != ScVal::Void
            && matches!(&root.function, xdr::SorobanAuthorizedFunction::ContractFn(signed) if signed == call)
        {
            payers = Some(credentials);
        }
    }
    let credentials = payers.ok_or(PaymentError::MissingPayerSignature)?;
    require(entries.len() == 1, PaymentError::ExtraAuthEntries)?;
    Ok(credentials)
}
