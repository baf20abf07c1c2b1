//! What a run leaves for the next run of its job.

use stellar_agent_database::params;

use super::{Result, Store, tallies};
use crate::state::{Record, Stage};

impl Store {
    /// False if the job has ended or changed hands.
    pub async fn save_checkpoint(&self, job: &Record, checkpoint: String) -> Result<bool> {
        let sql = "UPDATE job_work SET checkpoint = ?4 WHERE seq = ?1 AND EXISTS \
                   (SELECT 1 FROM jobs WHERE jobs.seq = ?1 AND attempt = ?2 AND stage = ?3)";
        let (seq, attempt, terms) = (job.seq, job.attempt, job.terms.clone());
        self.write(move |tx, _| {
            tallies::lock_pool(tx, &terms)?;
            Ok(tx.execute(sql, params![seq, attempt, Stage::Running as i64, &checkpoint])? > 0)
        })
        .await
    }

    pub async fn checkpoint(&self, job: i64) -> Result<Option<String>> {
        let sql = "SELECT checkpoint FROM job_work WHERE seq = ?1";
        self.read(move |tx, _| Ok(tx.one(sql, params![job], |row| row.get(0))?.flatten())).await
    }
}
