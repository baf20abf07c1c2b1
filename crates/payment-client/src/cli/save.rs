//! `--out`: saving the files that an output names.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use stellar_agent_payment_client::{Job, PaymentClient};
use tempfile::NamedTempFile;

use super::output::log;

/// What one job may put on the disk.
const MAX_FILES: usize = 100;
const MAX_TOTAL_BYTES: usize = 1 << 30;

/// Creates the folder, and finds out whether it can be written to while nothing is paid yet.
pub fn prepare(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)
        .and_then(|()| tempfile::tempfile_in(folder))
        .map(drop)
        .with_context(|| format!("cannot write in {}; give --out another folder", folder.display()))
}

/// One file that fails does not stop the others.
pub async fn files(client: &PaymentClient, job: &Job, folder: &Path) -> Result<()> {
    let files = client.files_of(job);
    if files.is_empty() && job.output().is_some() {
        log("The output names no file to save.");
    }
    let (mut room, mut failures) = (MAX_TOTAL_BYTES, 0);
    for file in files.iter().take(MAX_FILES) {
        let save = async {
            let download = client.download_within(&file.url, room).await?;
            room -= download.bytes.len();
            anyhow::Ok(write_new(folder, &file.name, &download.bytes)?)
        };
        match save.await {
            Ok(path) => log(format!("Saved {}", path.display())),
            Err(error) => {
                failures += 1;
                log(format!("Cannot save {}: {error:#}", file.name));
            }
        }
    }
    ensure!(
        failures == 0,
        "{failures} of the job's {} files could not be saved; try again, free, with `stellar-pay \
         recover {} --out <folder>`",
        files.len(),
        job.id,
    );
    ensure!(
        files.len() <= MAX_FILES,
        "only the first {MAX_FILES} of {} files were saved; the output has the URLs of the rest",
        files.len(),
    );
    Ok(())
}

/// Writes a file whole or not at all, as `name`, `name-2` and so on, and replaces nothing. A file
/// that is already there is not saved twice.
fn write_new(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<PathBuf> {
    let mut partial = NamedTempFile::new_in(folder)?;
    partial.write_all(bytes)?;
    partial.as_file().sync_all()?;
    let (stem, extension) = name.split_at(name.rfind('.').unwrap_or(name.len()));
    let (mut path, mut copies) = (folder.join(name), 1);
    loop {
        match partial.persist_noclobber(&path) {
            Ok(_) => return Ok(path),
            Err(taken) if taken.error.kind() == io::ErrorKind::AlreadyExists => {
                partial = taken.file
            }
            Err(failed) => return Err(failed.error),
        }
        let found = fs::symlink_metadata(&path)?;
        let may_be_same = found.is_file() && found.len() == bytes.len() as u64;
        if may_be_same && fs::read(&path).is_ok_and(|content| content == bytes) {
            return Ok(path);
        }
        copies += 1;
        path = folder.join(format!("{stem}-{copies}{extension}"));
    }
}
