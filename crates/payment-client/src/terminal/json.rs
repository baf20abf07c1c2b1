//! The results of `--json`.

use std::io::{self, Write};

use anyhow::Result;
use serde::Serialize;

use super::{print, write_stdout};

/// Deeper JSON is not indented further, so that its size cannot be squared.
const MAX_INDENT: usize = 12;

/// Prints the result of `--json`.
pub fn print_json(value: &(impl Serialize + ?Sized)) -> Result<()> {
    let text = serde_json::to_string(value)?;
    write_stdout(|out| write_json(out, &text, 0).and_then(|()| writeln!(out)))
}

/// A JSON array on stdout that is printed item by item, so that it may be of any length.
#[derive(Default)]
pub struct JsonList {
    is_open: bool,
}

impl JsonList {
    /// Prints the next item.
    pub fn push(&mut self, item: &impl Serialize) -> Result<()> {
        let text = serde_json::to_string(item)?;
        let lead = if std::mem::replace(&mut self.is_open, true) { ",\n  " } else { "[\n  " };
        write_stdout(|out| out.write_all(lead.as_bytes()).and_then(|()| write_json(out, &text, 1)))
    }

    /// Closes the array.
    pub fn end(self) -> Result<()> {
        print(if self.is_open { "\n]" } else { "[]" })
    }
}

/// Lays out valid JSON text, `depth` levels in. It works on the text because parsing would round
/// large numbers. What a terminal acts on is escaped, which changes no value.
fn write_json(out: &mut dyn Write, json: &str, mut depth: usize) -> io::Result<()> {
    let (mut in_string, mut is_escaped, mut previous) = (false, false, ' ');
    let mut rest = json.chars();
    while let Some(character) = rest.next() {
        if in_string {
            in_string = is_escaped || character != '"';
            is_escaped = !is_escaped && character == '\\';
        } else if character.is_ascii_whitespace() {
            continue;
        } else {
            let (opened, closes) = (matches!(previous, '{' | '['), matches!(character, '}' | ']'));
            depth = depth + usize::from(opened) - usize::from(closes);
            if opened != closes || previous == ',' {
                out.write_all(b"\n")?;
                out.write_all(&[b' '; 2 * MAX_INDENT][..2 * depth.min(MAX_INDENT)])?;
            } else if previous == ':' {
                out.write_all(b" ")?;
            }
            (in_string, previous) = (character == '"', character);
        }
        if matches!(character, ' '..='~') || character.escape_debug().len() == 1 {
            out.write_all(character.encode_utf8(&mut [0; 4]).as_bytes())?;
        } else {
            let mut units = [0; 2];
            character
                .encode_utf16(&mut units)
                .iter()
                .try_for_each(|u| write!(out, "\\u{u:04x}"))?;
        }
        if in_string && !is_escaped {
            let (plain, after) = split_plain(rest.as_str());
            out.write_all(plain.as_bytes())?;
            rest = after.chars();
        }
    }
    Ok(())
}

/// The start of a string that can be copied as it is, which is most of a document, and the rest.
fn split_plain(text: &str) -> (&str, &str) {
    let end = text.bytes().position(|byte| matches!(byte, ..b' ' | b'"' | b'\\' | 0x7f..));
    text.split_at(end.unwrap_or(text.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_its_values_and_loses_what_a_terminal_acts_on() {
        let json =
            "{\"a\\\\\":\r[18446744073709551617,{ },[]],\t\"b\":\"é\\\" ,\u{9b}\u{202e}\u{7f}\"}";
        let mut out = Vec::new();
        write_json(&mut out, json, 0).unwrap();
        let expected = r#"{
  "a\\": [
    18446744073709551617,
    {},
    []
  ],
  "b": "é\" ,\u009b\u202e\u007f"
}"#;
        assert_eq!(String::from_utf8(out).unwrap(), expected);
    }
}
