//! An unfinished job's input and payment.

use stellar_agent_database::{Transaction, params};

use super::{Result, Store, Work};

/// A database makes two copies of a value to write it, so a large input goes in parts.
const PART_BYTES: usize = 256 << 10;

impl Work {
    pub(super) fn insert(&self, tx: &Transaction<'_>, seq: i64) -> Result<()> {
        let mut parts = self.input.chunks(PART_BYTES);
        tx.execute(
            "INSERT INTO job_work (seq, payment, input) VALUES (?1, ?2, ?3)",
            params![seq, self.payment.as_deref(), parts.next().unwrap_or_default()],
        )?;
        for (part, bytes) in (1_i64..).zip(parts) {
            let sql = "INSERT INTO job_input_parts (seq, part, bytes) VALUES (?1, ?2, ?3)";
            tx.execute(sql, params![seq, part, bytes])?;
        }
        Ok(())
    }
}

impl Store {
    pub async fn work(&self, seq: i64) -> Result<Option<Work>> {
        self.read(move |tx, _| {
            // The parts are read first: if their row is still there afterwards, none was missing.
            let sql = "SELECT bytes FROM job_input_parts WHERE seq = ?1 ORDER BY part";
            let rest = tx.all(sql, params![seq], |row| row.get(0).map(<[u8]>::to_vec))?;
            tx.one("SELECT input, payment FROM job_work WHERE seq = ?1", params![seq], |row| {
                let parts: Vec<&[u8]> =
                    [row.get(0)?].into_iter().chain(rest.iter().map(Vec::as_slice)).collect();
                let payment = row.get::<Option<&str>>(1)?.map(Into::into);
                Ok(Work { input: parts.concat().into(), payment })
            })
        })
        .await
    }
}
