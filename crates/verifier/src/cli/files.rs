//! Reading receipts, and writing what the commands make.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;
use stellar_agent_protocol::verification::MAX_BYTES;
use stellar_agent_protocol::{Hashed, VerificationReceipt};

use super::progress::log;

/// Reads a receipt, and refuses one whose level or score is not what its results earn.
pub fn read_receipt(path: &Path) -> Result<Hashed<VerificationReceipt>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    let receipt = Hashed::<VerificationReceipt>::read(&bytes)
        .with_context(|| format!("{} is not a valid verification receipt", path.display()))?;
    if receipt.canonical() != bytes {
        log(format!(
            "warning: {} was reformatted, so its own hash is not the receipt's; serve the file \
             as the verifier wrote it",
            path.display()
        ));
    }
    Ok(receipt)
}

/// Creates a folder, and finds out whether it can be written to.
pub fn prepare_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)
        .and_then(|()| tempfile::tempfile_in(folder))
        .map(drop)
        .with_context(|| format!("cannot write in {}", folder.display()))
}

/// Writes a file whole or not at all, since a web server may be serving its folder.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    let mut partial = path.as_os_str().to_owned();
    partial.push(format!(".{}.part", std::process::id()));
    let write = || {
        let mut file = File::create(&partial)?;
        file.write_all(contents.as_ref())?;
        file.sync_all()?;
        fs::rename(&partial, path)
    };
    write()
        .inspect_err(|_| drop(fs::remove_file(&partial)))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Prints a result to stdout, in colour only on a terminal.
pub fn print(text: impl std::fmt::Display) -> Result<()> {
    match anstream::stdout().write_all(text.to_string().as_bytes()) {
        // The reader had enough, as `head` does. The exit code still tells how the checks went.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Prints the result of `--json`.
pub fn print_json(value: &Value) -> Result<()> {
    let mut text = String::new();
    // JSON leaves some characters bare that a terminal acts on. Escaped, they mean the same.
    for character in format!("{value:#}\n").chars() {
        if character < '\u{7f}' {
            text.push(character);
        } else {
            let mut units = [0; 2];
            text.extend(character.encode_utf16(&mut units).iter().map(|u| format!("\\u{u:04x}")));
        }
    }
    print(text)
}
