//! Reading and filling a seller's SQLite file. All that the benchmark knows of its tables is here.

use std::{fs::File, io, path::Path};

use anyhow::{Context, Result, ensure};
use rusqlite::Connection;

#[derive(Clone, Copy)]
pub enum Stage {
    Queued = 1,
    Succeeded = 5,
}

pub fn count(path: &Path, stage: Stage) -> Result<u32> {
    if !path.exists() {
        return Ok(0);
    }
    let sql = "SELECT count(*) FROM jobs WHERE stage = ?1";
    Ok(Connection::open(path)?.query_row(sql, [stage as i64], |row| row.get(0))?)
}

/// Copies the succeeded jobs until there are `total`, each with its own random id, token, payment
/// and transaction. Rows go in one by one, so the indexes are as scattered as real ones.
pub fn fill(path: &Path, total: u32) -> Result<()> {
    let mut stored = count(path, Stage::Succeeded)?;
    ensure!(stored > 0, "the store has no job to copy");
    let store = Connection::open(path)?;
    store.execute_batch(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -500000",
    )?;
    let columns: Vec<String> = store
        .prepare("SELECT name FROM pragma_table_info('jobs') WHERE pk = 0")?
        .query_map([], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    let values = columns.iter().map(|column| match column.as_str() {
        "id" | "token_hash" | "binding" | "tx_hash" => format!("randomblob(length({column}))"),
        "nonce" => "random()".to_owned(),
        _ => column.clone(),
    });
    let copy = format!(
        "INSERT INTO jobs ({}) SELECT {} FROM jobs WHERE stage = ?1 LIMIT ?2",
        columns.join(", "),
        values.collect::<Vec<_>>().join(", ")
    );
    while stored < total {
        stored += u32::try_from(store.execute(&copy, (Stage::Succeeded as i64, total - stored))?)?;
    }
    store.execute_batch("PRAGMA journal_mode = WAL")?;
    drop(store);
    // Otherwise the kernel would write it out during somebody's round.
    Ok(File::open(path)?.sync_all()?)
}

/// Copies a store as it is now.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    let target = to.to_str().context("the data folder's name is not UTF-8")?;
    Connection::open(from)?.execute("VACUUM INTO ?1", [target])?;
    // Otherwise the kernel would write it out during the turn.
    Ok(File::open(to)?.sync_all()?)
}

/// Brings the file into the operating system's cache, where a running seller's would be.
pub fn warm(path: &Path) -> Result<()> {
    io::copy(&mut File::open(path)?, &mut io::sink())?;
    Ok(())
}
