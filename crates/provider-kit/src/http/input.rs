//! Checking a job's input, and binding the job to it.

use bytes::Bytes;
use stellar_agent_protocol::{Digest, InputError, Problem, ProblemCode, json::Document};

use super::{answer::Rejection, body};
use crate::{catalog::Offer, offload::Effort};

/// A request body that is I-JSON.
pub(super) struct Input {
    pub verdict: Result<(), Vec<InputError>>,
    /// The binding hash, and the JSON text for the handler. Only worked out if needed.
    pub kept: Option<(Digest, Bytes)>,
}

pub(super) fn read_input(
    offer: &Offer,
    text: &Bytes,
    keep: bool,
    effort: Effort,
) -> Result<Option<Input>, Rejection> {
    let value = Document::parse_exact(text).map_err(|error| {
        if error.is_inexact_number() {
            Problem::new(ProblemCode::InvalidInput).with_errors(vec![error.into()]).into()
        } else {
            Rejection::invalid_request(format!("The body is not I-JSON: {error}."))
        }
    })?;
    let Some(verdict) = effort.validate(&offer.input_check, &value) else { return Ok(None) };
    let verdict =
        verdict.and_then(|()| offer.handler.check(value.root()).map_err(|error| vec![error]));
    let kept = keep.then(|| bind(offer, &value, text)).transpose()?;
    Ok(Some(Input { verdict, kept }))
}

fn bind(offer: &Offer, input: &Document, sent: &Bytes) -> Result<(Digest, Bytes), Rejection> {
    let refuse = |error: &dyn std::error::Error| Rejection::invalid_request(error.to_string());
    let binding = input.binding_hash(&offer.terms.service).map_err(|error| refuse(&error))?;
    if sent.len() > body::SMALL_BYTES && needs_no_rewriting(sent) {
        return Ok((binding, sent.clone()));
    }
    let mut text = Vec::with_capacity(sent.len());
    serde_json::to_writer(&mut text, &input.root()).map_err(|error| refuse(&error))?;
    Ok((binding, text.into()))
}

/// Whether every reader finds in this I-JSON what the schema check did, so that a large input
/// needs no copy. A byte order mark, or an integer spelled `60.0`, `6e1` or `-0`, trips some.
fn needs_no_rewriting(mut json: &[u8]) -> bool {
    let mut is_in_string = false;
    loop {
        json = match (is_in_string, json) {
            (_, []) => return true,
            (true, [b'\\', _, rest @ ..]) => rest,
            (_, [b'"', rest @ ..]) => {
                is_in_string = !is_in_string;
                rest
            }
            (false, [0xEF, ..] | [b'-', b'0', ..] | [b'0'..=b'9', b'.' | b'e' | b'E', ..]) => {
                return false;
            }
            (_, [_, rest @ ..]) => rest,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::needs_no_rewriting;

    #[test]
    fn only_text_that_a_reader_could_take_otherwise_is_rewritten() {
        for kept in [r#"{ "a": [60, -1, true] }"#, r#"{"v1.0":"6e1 \" -0 1.5"}"#] {
            assert!(needs_no_rewriting(kept.as_bytes()), "{kept}");
        }
        for rewritten in [r#"{"a\\":60.0}"#, "[6e1]", "[6E1]", "[-0]", "\u{feff}{}"] {
            assert!(!needs_no_rewriting(rewritten.as_bytes()), "{rewritten}");
        }
    }
}
