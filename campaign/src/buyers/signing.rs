//! Signing an x402 payment, as a client that is not the product's would.

use anyhow::{Context, Result};
use ed25519_dalek::Signer;
use serde_json::Value;
use sha2::{Digest, Sha256};
use stellar_xdr::{self as xdr, Limits, ScAddress, ScVal, WriteXdr};

use crate::world::Account;

const PASSPHRASE: &str = "Test SDF Network ; September 2015";

/// The base64 envelope that pays a challenge's `terms`, until the ledger `expiry`.
pub fn payment(payer: &Account, terms: &Value, expiry: u32) -> Result<String> {
    let text = |key: &str| terms[key].as_str().with_context(|| format!("the terms lack {key}"));
    let (from, amount): (ScAddress, i128) = (payer.address.parse()?, text("amount")?.parse()?);
    let call = xdr::InvokeContractArgs {
        contract_address: text("asset")?.parse()?,
        function_name: symbol("transfer")?,
        args: [
            ScVal::Address(from.clone()),
            ScVal::Address(text("payTo")?.parse()?),
            amount.into(),
        ]
        .try_into()?,
    };
    let root_invocation = xdr::SorobanAuthorizedInvocation {
        function: xdr::SorobanAuthorizedFunction::ContractFn(call.clone()),
        ..Default::default()
    };
    let nonce = fastrand::i64(0..);
    let preimage = xdr::HashIdPreimageSorobanAuthorization {
        network_id: xdr::Hash(Sha256::digest(PASSPHRASE).into()),
        nonce,
        signature_expiration_ledger: expiry,
        invocation: root_invocation.clone(),
    };
    let credentials = xdr::SorobanCredentials::Address(xdr::SorobanAddressCredentials {
        address: from,
        nonce,
        signature_expiration_ledger: expiry,
        signature: signature(payer, xdr::HashIdPreimage::SorobanAuthorization(preimage))?,
    });
    let body = xdr::OperationBody::InvokeHostFunction(xdr::InvokeHostFunctionOp {
        host_function: xdr::HostFunction::InvokeContract(call),
        auth: [xdr::SorobanAuthorizationEntry { credentials, root_invocation }].try_into()?,
    });
    let operations = [xdr::Operation { source_account: None, body }].try_into()?;
    let tx = xdr::Transaction { operations, ..Default::default() };
    let envelope = xdr::TransactionV1Envelope { tx, ..Default::default() };
    Ok(xdr::TransactionEnvelope::Tx(envelope).to_xdr_base64(Limits::none())?)
}

fn signature(payer: &Account, preimage: xdr::HashIdPreimage) -> Result<ScVal> {
    let signed = payer.key.sign(&Sha256::digest(preimage.to_xdr(Limits::none())?));
    let field = |name, bytes: &[u8]| {
        let val = ScVal::Bytes(xdr::ScBytes(bytes.try_into()?));
        anyhow::Ok(xdr::ScMapEntry { key: ScVal::Symbol(symbol(name)?), val })
    };
    let public_key = field("public_key", payer.key.verifying_key().as_bytes())?;
    let fields = xdr::ScMap([public_key, field("signature", &signed.to_bytes())?].try_into()?);
    Ok(ScVal::Vec(Some(xdr::ScVec([ScVal::Map(Some(fields))].try_into()?))))
}

fn symbol(name: &str) -> Result<xdr::ScSymbol> {
    Ok(xdr::ScSymbol(name.try_into()?))
}
