//! Filling a wallet's journal. All that the benchmark knows of its tables is here.

use std::fs::File;
use std::path::Path;

use anyhow::Result;
use rusqlite::Connection;

/// Leaves an hour for the run, before any recent job is a day old.
const RECENT_MS: i64 = 23 * 60 * 60 * 1000;
/// The older jobs end this long before the recent ones begin.
const GAP_MS: i64 = 2 * 60 * 60 * 1000;

/// Makes `?1` copies, oldest first. The last `?2` are spread over `?3` ms, after a gap of `?4`.
const COPY: &str = "
    WITH RECURSIVE copies (age) AS (SELECT ?1 UNION ALL SELECT age - 1 FROM copies WHERE age > 1)
    INSERT INTO purchases (id, created_at_ms, terms, authorization, since_ledger, payment,
        settlement, ending, ending_detail, signed_payment, request)
    SELECT printf('%08x-%04x-4%03x-8%03x-%012x', random() & 0xffffffff, random() & 0xffff,
            random() & 0xfff, random() & 0xfff, random() & 0xffffffffffff),
        created_at_ms - age * ?3 / ?2 - iif(age > ?2, ?4, 0), terms, authorization, since_ledger,
        payment, settlement, ending, ending_detail, signed_payment, request
    FROM copies CROSS JOIN original";

const COUNT_SPENDING: &str = "
    DELETE FROM spending;
    INSERT INTO spending
        SELECT terms ->> 'network', created_at_ms / 60000, sum(CAST(terms ->> 'price' AS INTEGER))
        FROM purchases GROUP BY 1, 2";

/// Copies the wallet's one job until there are `total`, and says how many are from the last day.
/// Rows go in one by one, so the index of ids is as scattered as a real one.
pub fn fill(home: &Path, total: u32) -> Result<u32> {
    let (path, recent_copies) = (home.join("journal.sqlite"), total / 2);
    let journal = Connection::open(&path)?;
    journal.execute_batch(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -200000;
         CREATE TEMP TABLE original AS SELECT * FROM purchases",
    )?;
    journal.execute(COPY, (total - 1, recent_copies, RECENT_MS, GAP_MS))?;
    journal.execute_batch(COUNT_SPENDING)?;
    journal.execute_batch("PRAGMA journal_mode = WAL")?;
    drop(journal);
    // Otherwise the kernel would write it out during the timed calls.
    File::open(path)?.sync_all()?;
    Ok(recent_copies + 1)
}
