//! Secrets that are only compared are kept as hashes. Those that are needed again are sealed.

use std::{
    fmt, fs,
    io::{self, Write},
    path::Path,
};

use chacha20poly1305::{
    XChaCha20Poly1305,
    aead::{Aead, KeyInit, Payload},
};
use serde::{Deserialize, Deserializer};
use stellar_agent_protocol::Digest;
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

const NONCE_BYTES: usize = 24;

/// Text that must not reach a log. It has no `Display` and no `Serialize`.
#[derive(Clone)]
pub struct Secret(Zeroizing<String>);

impl Secret {
    /// `prefix` and 256 random bits.
    pub fn random(prefix: &str) -> Self {
        format!("{prefix}{}", hex::encode(random::<32>())).into()
    }

    /// The text.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// What is stored in its place.
    pub fn hash(&self) -> Digest {
        Digest::of(self.expose())
    }

    /// Whether `hash` is this secret's, in constant time.
    pub fn matches(&self, hash: &Digest) -> bool {
        self.hash().0.ct_eq(&hash.0).into()
    }

    /// The secret in a file. A missing file is made with a new one, readable by its owner alone.
    pub fn from_file(path: &Path) -> io::Result<Self> {
        if !path.try_exists()? {
            // A bare file name has an empty parent, which cannot be opened.
            let path = &std::path::absolute(path)?;
            let folder = path.parent().unwrap_or(path);
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            writeln!(draft, "{}", Self::random("").expose())?;
            draft.as_file().sync_all()?;
            match draft.persist_noclobber(path) {
                Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => {
                    return Err(lost.error);
                }
                _ => {}
            }
            #[cfg(unix)]
            fs::File::open(folder)?.sync_all()?;
        }
        let bytes = Zeroizing::new(fs::read(path)?);
        Ok(encoding_rs::UTF_8.decode(&bytes).0.trim().into())
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(Zeroizing::new(text))
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Into::into)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// Encrypts what is stored, under the key that every replica shares.
#[derive(Clone)]
pub struct Secrets(XChaCha20Poly1305);

impl Secrets {
    /// Derives the key from a long random secret.
    pub fn new(secret: &Secret) -> Self {
        Self(XChaCha20Poly1305::new(&secret.hash().0.into()))
    }

    /// Encrypts `plain`. It opens only for the same `purpose`, so it is of no use in another row.
    pub fn seal(&self, purpose: &str, plain: &[u8]) -> Vec<u8> {
        let nonce = random::<NONCE_BYTES>();
        let sealed = self.0.encrypt(&nonce.into(), Payload { msg: plain, aad: purpose.as_bytes() });
        [&nonce[..], &sealed.expect("it is under the cipher's limit of 256 GiB")].concat()
    }

    /// Decrypts, unless the key or the purpose differs or the bytes were changed.
    pub fn open(&self, purpose: &str, sealed: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        let (nonce, msg) = sealed.split_first_chunk::<NONCE_BYTES>()?;
        let plain = self.0.decrypt(&(*nonce).into(), Payload { msg, aad: purpose.as_bytes() });
        plain.ok().map(Zeroizing::new)
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secrets(..)")
    }
}

/// Bytes from the operating system's generator.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system provides randomness");
    bytes
}
