//! Signing a payment.

use stellar_agent_protocol::{Address, Network};

use super::{Authorization, PaymentError, SignedPayment};
use crate::convert::{list, muxed_account, to_base64};
use crate::rpc::{AuthMode, Simulation};
use crate::transaction::{NOBODY, unsigned};
use crate::{
    BASE_FEE, PaymentSigner, Rpc, RpcError, SignerError, SimulationFailure, Transfer, auth,
    operation, xdr,
};

/// A payment could not be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MakePaymentError {
    /// The signer is not the payer.
    #[error("the payment is from {payer}, but the signer is {signer}")]
    WrongSigner {
        /// The transfer's `from`.
        payer: Address,
        /// The signer's address.
        signer: Address,
    },
    /// The signer did not sign.
    #[error(transparent)]
    Signer(#[from] SignerError),
    /// What was signed is not a payment that a facilitator takes.
    #[error(transparent)]
    Invalid(#[from] PaymentError),
    /// The transfer would fail.
    #[error("{}", .0.transfer_problem().unwrap_or("the network would refuse the transfer"))]
    Refused(#[from] SimulationFailure),
    /// The node could not be asked.
    #[error(transparent)]
    Rpc(#[from] RpcError),
}

/// Checks, with nothing signed, that the accounts, trustlines and balance allow `transfer`.
pub async fn check_transfer(rpc: &Rpc, transfer: &Transfer) -> Result<(), MakePaymentError> {
    let transaction = carrier(transfer, xdr::VecM::default());
    rpc.simulate_transaction(&transaction, AuthMode::Record).await??;
    Ok(())
}

/// Signs `authorization`, and has the node check the result and work out its resources, which
/// some facilitators expect in the envelope.
///
/// After an error the node may have seen the signature, which is good until it expires.
pub async fn make_payment(
    rpc: &Rpc,
    signer: &(impl PaymentSigner + ?Sized),
    authorization: &Authorization,
) -> Result<SignedPayment, MakePaymentError> {
    sign_payment(rpc.network(), signer, authorization).await?.with_resources(rpc).await
}

/// Signs `authorization` without asking any node. The envelope declares no resources: see
/// [`SignedPayment::with_resources`].
pub async fn sign_payment(
    network: Network,
    signer: &(impl PaymentSigner + ?Sized),
    authorization: &Authorization,
) -> Result<SignedPayment, MakePaymentError> {
    let Authorization { transfer, nonce, expiration_ledger } = *authorization;
    if signer.address() != transfer.from {
        return Err(MakePaymentError::WrongSigner {
            payer: transfer.from,
            signer: signer.address(),
        });
    }
    let entry = auth::sign(network, signer, transfer.call(), nonce, expiration_ledger).await?;
    seal(carrier(&transfer, list([entry])))
}

impl SignedPayment {
    /// Runs the payment on the node's latest ledger, checking its signature.
    pub async fn simulate(
        &self,
        rpc: &Rpc,
    ) -> Result<Result<Simulation, SimulationFailure>, RpcError> {
        rpc.simulate_transaction(self.transaction(), AuthMode::Enforce).await
    }

    /// The same signature, in an envelope that declares the resources and fee it needs.
    pub async fn with_resources(&self, rpc: &Rpc) -> Result<Self, MakePaymentError> {
        let data = self.simulate(rpc).await??.transaction_data;
        let resource_fee = u32::try_from(data.resource_fee).unwrap_or(u32::MAX);
        seal(xdr::Transaction {
            fee: resource_fee.saturating_add(BASE_FEE),
            ext: xdr::TransactionExt::V1(data),
            ..self.transaction().clone()
        })
    }
}

fn carrier(
    transfer: &Transfer,
    auth: xdr::VecM<xdr::SorobanAuthorizationEntry>,
) -> xdr::Transaction {
    xdr::Transaction {
        source_account: muxed_account(NOBODY),
        fee: BASE_FEE,
        seq_num: xdr::SequenceNumber(1),
        // Zero means unbounded. With no bounds at all, the official facilitator throws.
        cond: xdr::Preconditions::Time(xdr::TimeBounds { min_time: 0.into(), max_time: 0.into() }),
        memo: xdr::Memo::None,
        operations: list([operation::invoke_contract(transfer.call(), auth)]),
        ext: xdr::TransactionExt::V0,
    }
}

/// Goes through the seller's own checks, so that we never hand out what they would refuse.
fn seal(transaction: xdr::Transaction) -> Result<SignedPayment, MakePaymentError> {
    Ok(SignedPayment::decode(&to_base64(&unsigned(transaction)))?)
}
