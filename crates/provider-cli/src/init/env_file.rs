//! The `.env` beside a new config. One that is there already is only added to.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use super::source;

/// One entry of the file.
pub struct Variable {
    pub name: String,
    /// Empty if the operator must fill it in.
    pub value: String,
    pub comment: String,
}

/// Appends those of `variables` that the file lacks, and returns the names of the others.
pub fn extend<'a>(path: &Path, variables: &'a [Variable]) -> Result<Vec<&'a str>> {
    let (existing, encoding) =
        if path.exists() { source::read(path)? } else { (String::new(), UTF_8) };
    let is_set = |variable: &&Variable| {
        let assigned = existing.lines().filter_map(|line| line.split_once('='));
        assigned
            .map(|(name, _)| name.trim().trim_start_matches("export ").trim())
            .any(|name| name == variable.name)
    };
    let (kept, new): (Vec<_>, Vec<_>) = variables.iter().partition(is_set);

    let mut text = String::new();
    for Variable { name, value, comment } in new {
        let gap = if existing.is_empty() && text.is_empty() { "" } else { "\n" };
        // Single quotes keep a `$` from naming another variable.
        let value = if value.contains(['$', '\'', '#']) {
            format!("'{}'", value.replace('\'', "%27"))
        } else {
            value.clone()
        };
        text += &format!("{gap}# {comment}\n{name}={value}\n");
    }
    if existing.contains("\r\n") {
        text = text.replace('\n', "\r\n");
    }
    let bytes = match encoding {
        _ if encoding == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ if encoding == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => text.into_bytes(),
    };

    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).append(true).open(path)?.write_all(&bytes)?;
    Ok(kept.into_iter().map(|variable| variable.name.as_str()).collect())
}
