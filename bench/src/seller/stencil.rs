//! Turning one real payment into many, by writing another payer and nonce into its XDR.

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use memchr::memmem;
use stellar_agent_protocol::AccountId;

/// What tells one payment from another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Identity {
    pub payer: AccountId,
    pub nonce: i64,
}

/// XDR, and every place in it that holds a payment's payer or nonce.
#[derive(Clone)]
pub struct Stencil {
    xdr: Vec<u8>,
    payers: Vec<usize>,
    nonces: Vec<usize>,
}

impl Stencil {
    pub fn new(xdr: Vec<u8>, original: Identity) -> Result<Self> {
        let places = |bytes: &[u8]| memmem::find_iter(&xdr, bytes).collect::<Vec<_>>();
        let (payers, nonces) = (places(&original.payer.0), places(&original.nonce.to_be_bytes()));
        ensure!(!payers.is_empty() && !nonces.is_empty(), "the XDR is not of this payment");
        Ok(Self { xdr, payers, nonces })
    }

    pub fn from_base64(text: &str, original: Identity) -> Result<Self> {
        Self::new(BASE64_STANDARD.decode(text)?, original)
    }

    /// The same XDR for another payment.
    pub fn stamp(&mut self, Identity { payer, nonce }: Identity) -> &[u8] {
        for (places, bytes) in [(&self.payers, &payer.0[..]), (&self.nonces, &nonce.to_be_bytes())]
        {
            for &place in places {
                self.xdr[place..place + bytes.len()].copy_from_slice(bytes);
            }
        }
        &self.xdr
    }

    /// What was stamped into `xdr`.
    pub fn read(&self, xdr: &[u8]) -> Result<Identity> {
        let read = || {
            let payer = AccountId(*xdr.get(self.payers[0]..)?.first_chunk()?);
            let nonce = i64::from_be_bytes(*xdr.get(self.nonces[0]..)?.first_chunk()?);
            Some(Identity { payer, nonce })
        };
        read().filter(|_| xdr.len() == self.xdr.len()).context("the payment has another shape")
    }
}

/// Overwrites the start of `text` with the base64 of `bytes`.
pub fn write_base64(bytes: &[u8], text: &mut [u8]) {
    BASE64_STANDARD.encode_slice(bytes, text).expect("it replaces base64 of the same length");
}

/// Where `part` starts in `whole`, which was made from it.
pub fn place_in(whole: &[u8], part: &str) -> Result<usize> {
    memmem::find(whole, part.as_bytes()).context("a message lacks one of its own parts")
}
