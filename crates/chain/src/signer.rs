//! Who signs: a key in memory, or anything behind the two traits.

use std::error::Error;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use async_trait::async_trait;
use ed25519_dalek::{Signer, SigningKey};
use stellar_agent_protocol::{AccountId, Address, Digest, Network};
use stellar_strkey::ed25519::PrivateKey;
use zeroize::Zeroizing;

use crate::convert::{list, symbol, to_bytes};
use crate::xdr::{self, ScVal};

/// Authorizes payments from one address, which may be a contract account.
#[async_trait]
pub trait PaymentSigner: Send + Sync {
    /// The payer.
    fn address(&self) -> Address;

    /// The signature value that the address accepts for the SHA-256 of `preimage`'s XDR.
    async fn sign_authorization(
        &self,
        preimage: &xdr::HashIdPreimage,
    ) -> Result<ScVal, SignerError>;
}

/// Signs transactions for one account.
#[async_trait]
pub trait EnvelopeSigner: Send + Sync {
    /// The account that signs.
    fn account(&self) -> AccountId;

    /// One signature over `envelope`'s hash on `network`.
    async fn sign_envelope(
        &self,
        network: Network,
        envelope: &xdr::TransactionEnvelope,
    ) -> Result<xdr::DecoratedSignature, SignerError>;
}

/// A signer did not sign.
#[derive(Debug, thiserror::Error)]
#[error("the signer did not sign")]
pub struct SignerError(#[source] Box<dyn Error + Send + Sync>);

impl SignerError {
    /// Wraps the cause, which must hold no secret.
    pub fn new(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self(cause.into())
    }
}

/// The text is not a secret key. It is not repeated here, since it may be most of one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("expected a Stellar secret key: 56 characters, starting with S, with a correct checksum")]
pub struct InvalidSecretKey;

/// An Ed25519 key. Clones share one copy of the secret, which is wiped with the last of them.
#[derive(Clone)]
pub struct Keypair(Arc<SigningKey>);

impl Keypair {
    /// A new key from the operating system's randomness.
    pub fn random() -> Self {
        let mut seed = Zeroizing::new([0; 32]);
        getrandom::fill(&mut *seed).expect("the operating system provides randomness");
        Self::from_seed(&seed)
    }

    /// The key with these secret bytes.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(Arc::new(SigningKey::from_bytes(seed)))
    }

    /// The account that this key controls.
    pub fn account(&self) -> AccountId {
        AccountId(self.0.verifying_key().to_bytes())
    }

    /// The secret bytes.
    pub fn expose_seed(&self) -> &[u8; 32] {
        self.0.as_bytes()
    }

    /// The secret as `S…` text.
    pub fn expose_secret(&self) -> Zeroizing<String> {
        let mut text = Zeroizing::default();
        PrivateKey(*self.expose_seed()).as_unredacted().write_string(&mut text);
        Zeroizing::new(text.as_str().to_owned())
    }

    fn sign(&self, hash: &[u8; 32]) -> [u8; 64] {
        self.0.sign(hash).to_bytes()
    }
}

impl FromStr for Keypair {
    type Err = InvalidSecretKey;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        PrivateKey::from_string(text).map(|key| Self::from_seed(&key.0)).or(Err(InvalidSecretKey))
    }
}

impl fmt::Debug for Keypair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Keypair({})", self.account())
    }
}

#[async_trait]
impl PaymentSigner for Keypair {
    fn address(&self) -> Address {
        self.account().into()
    }

    async fn sign_authorization(
        &self,
        preimage: &xdr::HashIdPreimage,
    ) -> Result<ScVal, SignerError> {
        let signature = self.sign(&Digest::of(to_bytes(preimage)).0);
        let entry = |name, bytes: &[u8]| {
            let val = ScVal::Bytes(xdr::ScBytes(bytes.try_into().map_err(SignerError::new)?));
            Ok::<_, SignerError>(xdr::ScMapEntry { key: ScVal::Symbol(symbol(name)), val })
        };
        let fields = [entry("public_key", &self.account().0)?, entry("signature", &signature)?];
        Ok(ScVal::Vec(Some(xdr::ScVec(list([ScVal::Map(Some(xdr::ScMap(list(fields))))])))))
    }
}

#[async_trait]
impl EnvelopeSigner for Keypair {
    fn account(&self) -> AccountId {
        Keypair::account(self)
    }

    async fn sign_envelope(
        &self,
        network: Network,
        envelope: &xdr::TransactionEnvelope,
    ) -> Result<xdr::DecoratedSignature, SignerError> {
        let signature = self.sign(&envelope.hash(network.id()).map_err(SignerError::new)?);
        let [.., a, b, c, d] = self.account().0;
        Ok(xdr::DecoratedSignature {
            hint: xdr::SignatureHint([a, b, c, d]),
            signature: xdr::Signature(signature.try_into().map_err(SignerError::new)?),
        })
    }
}
