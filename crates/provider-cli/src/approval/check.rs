//! What comes back from a wallet must be the transaction that was shown, signed by its account.

use ed25519_dalek::{Signature, VerifyingKey};
use stellar_agent_chain::xdr::{
    self, DecoratedSignature, Limits, TransactionEnvelope, TransactionV1Envelope, WriteXdr,
};
use stellar_agent_chain::{SignedTransaction, TransactionError};
use stellar_agent_protocol::{AccountId, Network, Timestamp};

/// Why a wallet's answer was not taken. The text is never repeated: it may be a secret key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(super) enum Mismatch {
    #[error("That is not a transaction. Paste the signed XDR: base64 text that starts with AAAA.")]
    Unreadable,
    #[error("That is another transaction. Sign the one shown here, and keep its fee as it is.")]
    Changed,
    #[error("That transaction has no signature yet. Sign it in your wallet first.")]
    Unsigned,
    #[error("That was signed for another network. Switch your wallet's network, and sign again.")]
    WrongNetwork,
    #[error("That is not signed by {0}. Choose that account in your wallet, and sign again.")]
    WrongSigner(AccountId),
}

/// A transaction, and the account that must sign it.
#[derive(Clone)]
pub(super) struct Request {
    pub network: Network,
    pub signer: AccountId,
    pub envelope: TransactionV1Envelope,
    pub base64: String,
    pub valid_until: Timestamp,
}

impl Request {
    pub fn new(
        network: Network,
        unsigned: &TransactionEnvelope,
        signer: AccountId,
    ) -> Result<Self, TransactionError> {
        let TransactionEnvelope::Tx(envelope) = unsigned else {
            return Err(xdr::Error::Unsupported.into());
        };
        Ok(Self {
            network,
            signer,
            envelope: envelope.clone(),
            base64: unsigned.to_xdr_base64(Limits::none())?,
            valid_until: SignedTransaction::new(network, unsigned.clone())?.valid_until(),
        })
    }

    pub fn with_signature(
        &self,
        signature: DecoratedSignature,
    ) -> Result<SignedTransaction, TransactionError> {
        self.with_signatures(&[signature])
    }

    /// Reads a wallet's answer. Other signatures in it are kept, for an account that needs several.
    pub fn accept(&self, answer: &str) -> Result<SignedTransaction, Mismatch> {
        // Terminals and mail wrap long lines, and editors add a byte order mark.
        let base64 = answer.replace(|c: char| c.is_whitespace() || c == '\u{feff}', "");
        let returned = SignedTransaction::from_base64(self.network, &base64);
        let returned = returned.map_err(|error| match error {
            TransactionError::NoTimeBound => Mismatch::Changed,
            _ => Mismatch::Unreadable,
        })?;
        let signatures = match returned.envelope() {
            TransactionEnvelope::Tx(it) if it.tx == self.envelope.tx => it.signatures.as_slice(),
            _ => return Err(Mismatch::Changed),
        };
        let is_signed_on = |network| signatures.iter().any(|it| self.verifies(network, it));
        if is_signed_on(self.network) {
            self.with_signatures(signatures).or(Err(Mismatch::Unreadable))
        } else if signatures == self.envelope.signatures.as_slice() {
            Err(Mismatch::Unsigned)
        } else if [Network::Testnet, Network::Pubnet].into_iter().any(is_signed_on) {
            Err(Mismatch::WrongNetwork)
        } else {
            Err(Mismatch::WrongSigner(self.signer))
        }
    }

    /// The network finds a signature by its hint, so that must be right too.
    fn verifies(&self, network: Network, signature: &DecoratedSignature) -> bool {
        let (Ok(key), Ok(hash), Ok(bytes)) = (
            VerifyingKey::from_bytes(&self.signer.0),
            self.envelope.hash(network.id()),
            Signature::from_slice(&signature.signature),
        ) else {
            return false;
        };
        self.signer.0.ends_with(&signature.hint.0) && key.verify_strict(&hash, &bytes).is_ok()
    }

    /// The network refuses a signature that is there twice.
    fn with_signatures(
        &self,
        added: &[DecoratedSignature],
    ) -> Result<SignedTransaction, TransactionError> {
        let mut all = self.envelope.signatures.to_vec();
        for signature in added {
            if !all.contains(signature) {
                all.push(signature.clone());
            }
        }
        let (tx, signatures) = (self.envelope.tx.clone(), all.try_into()?);
        let signed = TransactionEnvelope::Tx(TransactionV1Envelope { tx, signatures });
        SignedTransaction::new(self.network, signed)
    }
}
