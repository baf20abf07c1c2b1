//! Which files belong to which job.

use stellar_agent_database::params;
use stellar_agent_protocol::TokenHash;

use super::{
    Result, Store,
    rows::{EXTRA_COLUMN, select_jobs},
};
use crate::state::Record;

impl Store {
    pub async fn add_file(&self, job: i64, key: TokenHash, content_type: String) -> Result<()> {
        let sql = "INSERT INTO job_files (key_hash, job, content_type) VALUES (?1, ?2, ?3)";
        self.write(move |tx, _| tx.execute(sql, params![&key.0, job, &content_type]).map(drop))
            .await
    }

    /// A file's job and content type.
    pub async fn find_file(&self, key: TokenHash) -> Result<Option<(Record, String)>> {
        let sql = select_jobs!(
            ", content_type FROM job_files JOIN jobs ON seq = job WHERE key_hash = ?1"
        );
        self.read(move |tx, shared| {
            tx.one(sql, params![&key.0], |row| {
                Ok((shared.rows.record(tx, row)?, row.get(EXTRA_COLUMN)?))
            })
        })
        .await
    }

    pub async fn expired_files(&self, limit: u32) -> Result<Vec<TokenHash>> {
        let sql = "SELECT key_hash FROM job_files WHERE expired = 1 LIMIT ?1";
        self.read(move |tx, _| tx.all(sql, params![limit], |row| row.get(0).map(TokenHash))).await
    }

    pub async fn forget_file(&self, key: TokenHash) -> Result<()> {
        let sql = "DELETE FROM job_files WHERE key_hash = ?1";
        self.write(move |tx, _| tx.execute(sql, params![&key.0]).map(drop)).await
    }
}
