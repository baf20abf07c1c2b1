//! What must never come back from a provider, and never enter a report.

use std::sync::LazyLock;

use memchr::memmem;
use parking_lot::RwLock;
use regex::Regex;
use stellar_agent_chain::Keypair;
use stellar_agent_protocol::x402::{self, PaymentPayload};

use crate::text::one_line;

const SECRET_KEY_CHARS: usize = 56;
/// How much of a text is searched before it is cut to a line. Redacting shortens it, so this is
/// far more than a line.
const MAX_REDACTED_BYTES: usize = 16 * 1024;

/// The job tokens and signed payments that this run has sent.
#[derive(Default)]
pub(crate) struct Secrets(RwLock<Vec<(&'static str, String)>>);

impl Secrets {
    pub(super) fn add_token(&self, token: &str) {
        self.add("job token", token);
    }

    pub(super) fn add_payment(&self, header: &str) {
        self.add("signed payment", header);
        let payment = x402::decode_header::<PaymentPayload>(header).ok();
        if let Some(transaction) = payment.as_ref().and_then(PaymentPayload::transaction) {
            self.add("signed payment", transaction);
        }
    }

    fn add(&self, kind: &'static str, secret: &str) {
        let mut secrets = self.0.write();
        if !secret.is_empty() && secrets.iter().all(|(_, known)| known != secret) {
            secrets.push((kind, secret.to_owned()));
        }
    }

    /// The kind of secret that `bytes` repeat, if any.
    pub(crate) fn echoed_in(&self, bytes: &[u8]) -> Option<&'static str> {
        let secrets = self.0.read().clone();
        let echoed =
            secrets.iter().find(|(_, secret)| memmem::find(bytes, secret.as_bytes()).is_some());
        echoed.map(|(kind, _)| *kind)
    }

    /// `text` as one line for a report.
    pub(crate) fn printable(&self, text: &str, max_chars: usize) -> String {
        // An address or a hash is shorter. A longer run may be a payment, cut or encoded again.
        static ENCODED: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(?:[A-Za-z0-9+]|\\?/){100,}=*"));
        static KEY: LazyLock<Regex> = LazyLock::new(|| pattern("[A-Z2-7]*S[A-D][A-Z2-7]{54,}"));

        let mut text = text[..text.floor_char_boundary(MAX_REDACTED_BYTES)].to_owned();
        for (kind, secret) in self.0.read().iter() {
            if text.contains(secret) {
                text = text.replace(secret, &format!("[{kind}]"));
            }
        }
        let text = ENCODED.replace_all(&text, "[encoded data]");
        one_line(&KEY.replace_all(&text, "[secret key]"), max_chars)
    }
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is a valid constant")
}

/// Whether `bytes` hold an `S…` key with a correct checksum.
pub(crate) fn holds_secret_key(bytes: &[u8]) -> bool {
    let is_base32 = |byte: &u8| matches!(byte, b'A'..=b'Z' | b'2'..=b'7');
    memchr::memchr_iter(b'S', bytes)
        .filter_map(|start| bytes.get(start..start + SECRET_KEY_CHARS))
        .filter(|key| (b'A'..=b'D').contains(&key[1]) && key.iter().all(is_base32))
        .any(|key| String::from_utf8_lossy(key).parse::<Keypair>().is_ok())
}
