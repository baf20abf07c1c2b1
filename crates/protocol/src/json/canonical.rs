//! Writing RFC 8785 canonical JSON.
//!
//! `serde_jcs` writes the numbers. It would buffer each object once for every level above it, so
//! the structure is streamed here, straight into the hash.

use std::io::Write;

use serde_json::Value;
use sha2::{Digest as _, Sha256};

use super::{Document, JsonError, JsonErrorKind, Kind, MAX_DEPTH, Node, number};
use crate::Digest;

/// The canonical bytes of `value`. As RFC 8785 says, every number is written as the nearest
/// double. Fails only on nesting deeper than [`MAX_DEPTH`].
pub fn canonical(value: &Value) -> Result<Vec<u8>, JsonError> {
    let mut writer = Writer { out: Vec::new(), distinct_numbers_only: false };
    writer.value(Document::of(value).root(), 0)?;
    Ok(writer.out)
}

/// The SHA-256 of the [`canonical`] bytes: how a manifest or a receipt is named. Pass the document
/// as it was read, since unknown fields count.
pub fn canonical_hash(value: &Value) -> Result<Digest, JsonError> {
    Document::of(value).canonical_hash()
}

/// What a job id is tied to (§5.3): the SHA-256 of the canonical `{"input": …, "service": …}`.
///
/// Refuses a number beyond ±[`MAX_SAFE_INTEGER`](super::MAX_SAFE_INTEGER), which would share its
/// hash with its neighbours, unless it is a float of at most 15 significant digits. The error's
/// pointer starts at `input`.
pub fn binding_hash(service: &str, input: &Value) -> Result<Digest, JsonError> {
    Document::of(input).binding_hash(service)
}

impl Document {
    /// The [`canonical_hash`] of this document.
    pub fn canonical_hash(&self) -> Result<Digest, JsonError> {
        let mut writer = Writer { out: Sha256::new(), distinct_numbers_only: false };
        writer.value(self.root(), 0)?;
        Ok(Digest(writer.out.finalize().into()))
    }

    /// The [`binding_hash`] of this input.
    pub fn binding_hash(&self, service: &str) -> Result<Digest, JsonError> {
        let mut writer = Writer { out: Sha256::new(), distinct_numbers_only: true };
        writer.raw(br#"{"input":"#);
        writer.value(self.root(), 0)?;
        writer.raw(br#","service":"#);
        writer.string(service);
        writer.raw(b"}");
        Ok(Digest(writer.out.finalize().into()))
    }
}

const IN_MEMORY: &str = "writing a JSON scalar to memory does not fail";

struct Writer<W> {
    out: W,
    distinct_numbers_only: bool,
}

impl<W: Write> Writer<W> {
    fn raw(&mut self, bytes: &[u8]) {
        self.out.write_all(bytes).expect(IN_MEMORY);
    }

    /// `serde_json` escapes exactly the characters that RFC 8785 does, in the same way.
    fn string(&mut self, text: &str) {
        serde_json::to_writer(&mut self.out, text).expect(IN_MEMORY);
    }

    fn value(&mut self, value: Node<'_>, depth: usize) -> Result<(), JsonError> {
        match (value.kind, value.as_number()) {
            (Kind::Array | Kind::Object, _) if depth == MAX_DEPTH => {
                return Err(JsonErrorKind::TooDeep.into());
            }
            (Kind::Array, _) => {
                self.raw(b"[");
                for (index, item) in value.items().enumerate() {
                    if index > 0 {
                        self.raw(b",");
                    }
                    self.value(item, depth + 1)
                        .map_err(|error| error.within(&index.to_string()))?;
                }
                self.raw(b"]");
            }
            (Kind::Object, _) => {
                let key = |entry: &_| value.member(*entry).0.text().encode_utf16();
                let mut entries = value.index().to_vec();
                entries.sort_unstable_by(|a, b| key(a).cmp(key(b)));
                self.raw(b"{");
                for (index, entry) in entries.into_iter().enumerate() {
                    let (key, member) = value.member(entry);
                    let key = key.text();
                    if index > 0 {
                        self.raw(b",");
                    }
                    self.string(key);
                    self.raw(b":");
                    self.value(member, depth + 1).map_err(|error| error.within(key))?;
                }
                self.raw(b"}");
            }
            (_, Some(value)) if self.distinct_numbers_only && !number::is_distinct(&value) => {
                return Err(JsonErrorKind::NumberTooLarge.into());
            }
            (_, Some(value)) if value.is_f64() || !number::is_safe(&value) => {
                serde_jcs::to_writer(&mut self.out, &value).expect(IN_MEMORY);
            }
            _ => serde_json::to_writer(&mut self.out, &value).expect(IN_MEMORY),
        }
        Ok(())
    }
}
