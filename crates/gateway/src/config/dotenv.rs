//! The lines of a `.env` file.
//!
//! Nothing in it is expanded. The usual parser reads `$` as a substitution, which silently
//! shortens a password that holds one.

use std::ops::Range;

use super::{
    environment::is_name,
    mistake::{Fault, Mistake},
    source::Source,
};

/// One `NAME=value` of a `.env` file.
pub(super) struct Entry<'a> {
    pub name: &'a str,
    /// Inside the quotes, if it has any.
    pub value: Range<usize>,
}

pub(super) fn entries(source: &Source) -> Result<Vec<Entry<'_>>, Mistake> {
    const LINE_ENDS: [char; 2] = ['\n', '\r'];
    let mut entries = Vec::new();
    let mut rest = source.text.trim_start();
    while !rest.is_empty() {
        let (line, mut after) = rest.split_at(rest.find(LINE_ENDS).unwrap_or(rest.len()));
        let start = source.range_of(line).start;
        let refuse =
            |message, help| source.mistake_at(start, Fault::new("", message).suggest(help));
        if !line.starts_with('#') {
            let (name, value) = (line.split_once('='))
                .map(|(name, value)| (name.trim_start_matches("export ").trim(), value))
                .filter(|(name, _)| is_name(name))
                .ok_or_else(|| {
                    refuse("this line sets no variable", "write NAME=value, or start it with #")
                })?;
            let value = match value.trim_start().chars().next() {
                Some(quote @ ('"' | '\'')) => {
                    let inside = &source.text[source.range_of(value.trim_start()).start + 1..];
                    let (value, tail) = (inside.split_once(quote))
                        .ok_or_else(|| refuse("this quote is never closed", "close it"))?;
                    let tail = tail.split_at(tail.find(LINE_ENDS).unwrap_or(tail.len()));
                    if !matches!(tail.0.trim_start().chars().next(), None | Some('#')) {
                        let help = "put a value that holds one kind of quote inside the other kind";
                        return Err(refuse("text follows the closing quote", help));
                    }
                    after = tail.1;
                    value
                }
                _ => {
                    let comment = [" #", "\t#"].into_iter().filter_map(|mark| value.find(mark));
                    value[..comment.min().unwrap_or(value.len())].trim_end()
                }
            };
            entries.push(Entry { name, value: source.range_of(value) });
        }
        rest = after.trim_start();
    }
    Ok(entries)
}
