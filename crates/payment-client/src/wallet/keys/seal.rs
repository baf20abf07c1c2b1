//! A key encrypted under a passphrase: Argon2id, then XChaCha20-Poly1305.

use argon2::{Algorithm, Argon2, Params, Version};
use chacha20poly1305::XChaCha20Poly1305;
use chacha20poly1305::aead::{Aead, KeyInit};
use serde::{Deserialize, Serialize};
use stellar_agent_chain::Keypair;
use zeroize::Zeroizing;

/// RFC 9106's second recommended setting. A bridge pays for it once, at its first signature.
const COST: Cost = Cost { memory_kib: 64 * 1024, passes: 3, lanes: 4 };
/// What a file may ask for, so that a damaged one cannot exhaust the machine.
const HIGHEST_COST: Cost = Cost { memory_kib: 2 * 1024 * 1024, passes: 16, lanes: 16 };

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cost {
    memory_kib: u32,
    passes: u32,
    lanes: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Sealed {
    argon2id: Cost,
    #[serde(with = "hex")]
    salt: [u8; 16],
    #[serde(with = "hex")]
    nonce: [u8; 24],
    /// The seed and its 16-byte tag.
    #[serde(with = "hex")]
    ciphertext: [u8; 48],
}

impl Sealed {
    pub(super) fn new(key: &Keypair, passphrase: &str) -> Self {
        let (salt, nonce) = (random(), random());
        let cipher = cipher(COST, &salt, passphrase).expect("our own cost is valid");
        let ciphertext = cipher.encrypt(&nonce.into(), key.expose_seed().as_slice());
        let ciphertext = ciphertext.ok().and_then(|bytes| bytes.try_into().ok());
        Self { argon2id: COST, salt, nonce, ciphertext: ciphertext.expect("a seed has 32 bytes") }
    }

    /// `None` for another passphrase, or changed bytes.
    pub(super) fn open(&self, passphrase: &str) -> Option<Keypair> {
        let cipher = cipher(self.argon2id, &self.salt, passphrase)?;
        let seed = cipher.decrypt(&self.nonce.into(), self.ciphertext.as_slice()).ok()?;
        Some(Keypair::from_seed(Zeroizing::new(seed).as_slice().try_into().ok()?))
    }
}

fn cipher(cost: Cost, salt: &[u8], passphrase: &str) -> Option<XChaCha20Poly1305> {
    let Cost { memory_kib, passes, lanes } = cost;
    let highest = HIGHEST_COST;
    if memory_kib > highest.memory_kib || passes > highest.passes || lanes > highest.lanes {
        return None;
    }
    let params = Params::new(memory_kib, passes, lanes, None).ok()?;
    let mut key = Zeroizing::new([0; 32]);
    let argon2 = Argon2::new(Algorithm::Argon2id, Version::V0x13, params);
    argon2.hash_password_into(passphrase.as_bytes(), salt, &mut *key).ok()?;
    XChaCha20Poly1305::new_from_slice(&*key).ok()
}

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system provides randomness");
    bytes
}
