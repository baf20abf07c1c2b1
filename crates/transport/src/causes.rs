use std::error::Error;
use std::fmt::{self, Write};

/// Displays an error and its causes on one line: `outer: inner: root`.
///
/// Unprintable characters are escaped, because a cause may quote a peer and end up in a terminal.
#[derive(Clone, Copy, Debug)]
pub struct Causes<'a>(pub &'a (dyn Error + Send + Sync + 'static));

impl fmt::Display for Causes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, error) in chain(self.0).enumerate() {
            if depth > 0 {
                f.write_str(": ")?;
            }
            write_escaped(f, &error.to_string())?;
        }
        Ok(())
    }
}

/// The error itself, then each of its causes.
pub(crate) fn chain<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

pub(crate) fn write_escaped(out: &mut impl Write, text: &str) -> fmt::Result {
    text.chars().try_for_each(|character| match character {
        '"' | '\'' | '\\' => out.write_char(character),
        _ => write!(out, "{}", character.escape_debug()),
    })
}
