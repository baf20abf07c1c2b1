//! Takes credentials out of JSON text. Every other token stays as it was written, since reading
//! the whole and writing it anew would round long numbers.

use std::rc::Rc;

use serde_json::Deserializer;

use super::secrets::{REDACTED, Secrets};

/// `json`, which must be valid, without its credentials. `None` if it holds none.
pub(super) fn redact(json: &[u8], secrets: &Secrets) -> serde_json::Result<Option<Vec<u8>>> {
    if !secrets.may_be_in_json(json) {
        return Ok(None);
    }
    let (mut redacted, mut copied, mut at) = (Vec::new(), 0, 0);
    // For each open object or array, the name of the member that is being read.
    let mut members: Vec<Option<Rc<str>>> = Vec::new();
    while let Some(&byte) = json.get(at) {
        let (start, member) = (at, members.last().and_then(Option::as_deref));
        at += 1;
        let mut replacement = None;
        match byte {
            b'{' => members.push(None),
            b'[' => members.push(members.last().cloned().flatten()),
            b'}' | b']' => drop(members.pop()),
            b'"' => {
                let mut strings = Deserializer::from_slice(&json[start..]).into_iter();
                let text: String = strings.next().transpose()?.unwrap_or_default();
                at = start + strings.byte_offset();
                let is_name = json[at..].trim_ascii_start().starts_with(b":");
                replacement = secrets.redacted(&text, member.filter(|_| !is_name));
                if is_name && let Some(member) = members.last_mut() {
                    *member = Some(text.into());
                }
            }
            _ if is_in_literal(&byte) => {
                at += json[at..].iter().take_while(|byte| is_in_literal(byte)).count();
                let text = String::from_utf8_lossy(&json[start..at]);
                replacement = secrets.redacted(&text, member).map(|_| REDACTED.to_owned());
            }
            _ => {}
        }
        if let Some(text) = replacement {
            redacted.extend_from_slice(&json[copied..start]);
            serde_json::to_writer(&mut redacted, &text)?;
            copied = at;
        }
    }
    Ok((copied > 0).then(|| [&redacted, &json[copied..]].concat()))
}

/// Whether a number, `true`, `false` or `null` can hold this byte.
fn is_in_literal(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+-.".contains(byte)
}
