//! Tells that a job id is new without searching the index, which in a large store is a read from a
//! random page. Nearly every request brings a new id.

use std::hash::RandomState;

use fastbloom::BloomFilter;
use stellar_agent_database::{Transaction, params};
use stellar_agent_protocol::JobId;

use super::Result;

/// In a full filter, about one new id in fifty is looked up all the same.
const BITS_PER_JOB: usize = 8;
const LEAST_ROOM: i64 = 1 << 16;
/// The most rows that one lookup reads, so that filling the filter holds nobody up.
const ROWS_PER_LOOKUP: usize = 256;
/// SQLite would plan the query anew for each limit given as a parameter.
const NEXT_ROWS: &str = "SELECT seq, id FROM jobs WHERE seq > ?1 ORDER BY seq LIMIT 256";

/// A Bloom filter of the ids up to some row.
///
/// It reads on from that row at each use, and so knows what other processes wrote. That needs rows
/// to become visible in the order of their numbers, and only once committed: true of a SQLite
/// file, but not of PostgreSQL.
pub(super) struct IdFilter {
    ids: BloomFilter<RandomState>,
    last_seq: i64,
    room: i64,
}

impl IdFilter {
    pub fn new() -> Self {
        Self::with_room(LEAST_ROOM)
    }

    fn with_room(room: i64) -> Self {
        let jobs = room as usize;
        let size = BloomFilter::with_num_bits(jobs * BITS_PER_JOB);
        Self { ids: size.hasher(RandomState::new()).expected_items(jobs), last_seq: 0, room }
    }

    /// False only if no job has this id.
    pub fn may_hold(&mut self, tx: &Transaction<'_>, id: JobId) -> Result<bool> {
        if self.last_seq > self.room {
            let newest = tx.one("SELECT MAX(seq) FROM jobs", params![], |row| row.get(0))?;
            *self = Self::with_room(newest.unwrap_or(self.last_seq) * 3 / 2);
        }
        let read = tx.all(NEXT_ROWS, params![self.last_seq], |row| {
            self.ids.insert(&JobId::from_bytes(row.get(1)?));
            self.last_seq = row.get(0)?;
            Ok(())
        })?;
        Ok(read.len() == ROWS_PER_LOOKUP || self.ids.contains(&id))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parking_lot::Mutex;
    use stellar_agent_database::{Database, Location, Migrations};

    use super::*;

    const JOBS: Migrations = Migrations {
        component: "ids",
        sqlite: &["CREATE TABLE jobs (seq INTEGER PRIMARY KEY, id BLOB NOT NULL)"],
        postgres: &[],
    };

    #[tokio::test]
    async fn no_stored_id_is_called_new_while_the_filter_fills_and_grows() {
        let folder = tempfile::tempdir().unwrap();
        let file = Location::File(folder.path().join("jobs.sqlite"));
        let ours = Database::open(&file, &JOBS).await.unwrap();
        let other_process = Database::open(&file, &JOBS).await.unwrap();
        let filter = Arc::new(Mutex::new(IdFilter::with_room(100)));
        let held = async |ids: Vec<JobId>| {
            let filter = filter.clone();
            let count = move |tx: &Transaction<'_>| {
                let held = ids.iter().map(|&id| filter.lock().may_hold(tx, id).map(usize::from));
                held.sum::<Result<usize>>()
            };
            ours.read(count).await.unwrap()
        };

        let mut stored = Vec::new();
        for added in [1, 99, 1, 256, 257, 3000] {
            let ids: Vec<_> = (0..added).map(|_| JobId::random()).collect();
            stored.extend(&ids);
            let sql = "INSERT INTO jobs (id) VALUES (?1)";
            let insert = move |tx: &Transaction<'_>| {
                ids.iter().try_for_each(|id| tx.execute(sql, params![id.as_bytes()]).map(drop))
            };
            other_process.write(insert).await.unwrap();
            assert_eq!(held(stored.iter().rev().copied().collect()).await, stored.len());
        }
        let mistaken = held((0..1000).map(|_| JobId::random()).collect()).await;
        assert!(mistaken < 100, "{mistaken} new ids of 1000 would be looked up");
    }
}
