//! Reading what a person gives: JSON in an argument, a file or stdin, and secrets in files.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use stellar_agent_protocol::json;
use stellar_agent_transport::cli::UsageError;
use zeroize::Zeroizing;

use super::log;

/// The 10 MiB that a service may take, as indented UTF-16.
const MAX_FILE_BYTES: u64 = 40 << 20;

/// JSON itself, `@file`, or stdin for `-`, `@-` or no argument.
pub fn json(argument: Option<&str>) -> Result<Value> {
    let (text, hint) = match argument.map(str::trim) {
        None if io::stdin().is_terminal() => {
            let way = "give the input as JSON, as @file, or as - to read standard input";
            return Err(UsageError::new(way).into());
        }
        None | Some("-" | "@-") => {
            if io::stdin().is_terminal() {
                log("Type the input, then Ctrl-D.");
            }
            (text(io::stdin()).context("cannot read standard input")?, "")
        }
        Some(argument) => match argument.strip_prefix('@') {
            Some(path) => (text_file(Path::new(path))?, ""),
            None => (argument.to_owned(), "; check the shell's quoting, or name a file as @FILE"),
        },
    };
    if text.trim().is_empty() {
        return Err(UsageError::new("the input is empty; give {} if the service takes none").into());
    }
    let refuse = |error| UsageError::new(format!("cannot use the input: {error}{hint}"));
    Ok(json::parse_exact(text.as_bytes()).map_err(refuse)?)
}

/// A file's [`text`].
pub fn text_file(path: &Path) -> Result<String> {
    let read = || text(File::open(path)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// A file's one line, without its line ending.
pub fn secret_file(path: &Path) -> Result<Zeroizing<String>> {
    let text = Zeroizing::new(text_file(path)?);
    Ok(Zeroizing::new(text.trim_end_matches(['\r', '\n']).to_owned()))
}

/// UTF-8, or the UTF-16 that a byte order mark announces, as in PowerShell's files.
pub fn text(source: impl Read) -> Result<String> {
    let mut bytes = Zeroizing::new(Vec::new());
    source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is over {} MiB", MAX_FILE_BYTES >> 20);
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, "it is not valid {}; save it as UTF-8", encoding.name());
    Ok(text.into_owned())
}
