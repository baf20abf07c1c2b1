//! Telling the bookkeeper of a job's end, also when a process without one brought it about.

use stellar_agent_database::{Transaction, params};

use super::{
    Result, Shared, Store,
    rows::{self, select_jobs},
    tallies,
};
use crate::{Sale, state::Record};

impl Shared {
    pub(super) fn book_finish(&self, tx: &Transaction<'_>, job: &Record) -> Result<()> {
        match &self.bookkeeper {
            Some(bookkeeper) => bookkeeper.finish(tx, &Sale::of(job)),
            None => leave_word(tx, job, true),
        }
    }

    pub(super) fn book_revision(&self, tx: &Transaction<'_>, job: &Record) -> Result<()> {
        let Some(bookkeeper) = &self.bookkeeper else { return leave_word(tx, job, false) };
        let is_finish = word_left(tx, job)?.unwrap_or(false);
        tx.execute("DELETE FROM job_unbooked WHERE job = ?1", params![job.seq])?;
        let sale = Sale::of(job);
        if is_finish { bookkeeper.finish(tx, &sale) } else { bookkeeper.revise(tx, &sale) }
    }
}

fn leave_word(tx: &Transaction<'_>, job: &Record, is_finish: bool) -> Result<()> {
    if job.terms.has_bookkeeper {
        let sql = "INSERT INTO job_unbooked VALUES (?1, ?2) ON CONFLICT DO NOTHING";
        tx.execute(sql, params![job.seq, i64::from(is_finish)])?;
    }
    Ok(())
}

fn word_left(tx: &Transaction<'_>, job: &Record) -> Result<Option<bool>> {
    let sql = "SELECT is_finish FROM job_unbooked WHERE job = ?1";
    tx.one(sql, params![job.seq], |row| Ok(row.get::<i64>(0)? == 1))
}

impl Store {
    /// Tells this process's bookkeeper of up to `limit` jobs that changed without one.
    pub async fn catch_up_books(&self, limit: u32) -> Result<()> {
        if self.shared.bookkeeper.is_none() {
            return Ok(());
        }
        let sql = select_jobs!(
            " FROM jobs WHERE seq IN (SELECT job FROM job_unbooked ORDER BY job LIMIT ?1)"
        );
        let jobs = self
            .read(move |tx, shared| tx.all(sql, params![limit], |row| shared.rows.record(tx, row)));
        let bookings = jobs.await?.into_iter().map(|job| {
            self.write(move |tx, shared| {
                tallies::lock_pool(tx, &job.terms)?;
                if word_left(tx, &job)?.is_none() {
                    return Ok(());
                }
                let job = shared.rows.by_id(tx, job.id)?.ok_or_else(|| rows::corrupt("row"))?;
                shared.book_revision(tx, &job)
            })
        });
        futures_util::future::join_all(bookings).await.into_iter().collect()
    }
}
