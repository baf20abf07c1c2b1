//! Authorizing one contract call, and nothing beneath it.

use stellar_agent_protocol::Network;

use crate::convert::sc_address;
use crate::{PaymentSigner, SignerError, xdr};

pub(crate) fn only(call: xdr::InvokeContractArgs) -> xdr::SorobanAuthorizedInvocation {
    xdr::SorobanAuthorizedInvocation {
        function: xdr::SorobanAuthorizedFunction::ContractFn(call),
        sub_invocations: xdr::VecM::default(),
    }
}

/// An entry by which `signer` allows `call` once, in no ledger after `expiration_ledger`.
pub(crate) async fn sign(
    network: Network,
    signer: &(impl PaymentSigner + ?Sized),
    call: xdr::InvokeContractArgs,
    nonce: i64,
    expiration_ledger: u32,
) -> Result<xdr::SorobanAuthorizationEntry, SignerError> {
    let root_invocation = only(call);
    let preimage =
        xdr::HashIdPreimage::SorobanAuthorization(xdr::HashIdPreimageSorobanAuthorization {
            network_id: xdr::Hash(network.id()),
            nonce,
            signature_expiration_ledger: expiration_ledger,
            invocation: root_invocation.clone(),
        });
    // `Address` credentials rather than `AddressV2`, which older facilitators cannot read.
    let credentials = xdr::SorobanCredentials::Address(xdr::SorobanAddressCredentials {
        address: sc_address(signer.address()),
        nonce,
        signature_expiration_ledger: expiration_ledger,
        signature: signer.sign_authorization(&preimage).await?,
    });
    Ok(xdr::SorobanAuthorizationEntry { credentials, root_invocation })
}
