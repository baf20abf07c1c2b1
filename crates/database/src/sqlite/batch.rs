//! The threads that own the connections. Each takes whatever has queued up and runs it in one
//! transaction, so a hundred writers share one sync and a hundred readers one snapshot.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rusqlite::Connection;
use tokio::sync::oneshot;

use super::queue::Receiver;
use crate::{DatabaseError, Transaction, transaction::Driver};

pub(super) enum Request {
    Run(Box<dyn Task>),
    Scrub(oneshot::Sender<Result<bool, DatabaseError>>),
}

/// A caller's closure, whose result is held back until the commit is known.
pub(super) trait Task: Send {
    /// Returns whether its changes are to be kept.
    fn run(&mut self, tx: &Transaction<'_>) -> bool;
    fn answer(self: Box<Self>, commit: Result<(), DatabaseError>);
}

struct Call<F, T, E> {
    work: Option<F>,
    result: Option<Result<T, E>>,
    caller: oneshot::Sender<Result<T, E>>,
}

pub(super) fn task<F, T, E>(work: F) -> (Request, oneshot::Receiver<Result<T, E>>)
where
    F: FnOnce(&Transaction<'_>) -> Result<T, E> + Send + 'static,
    T: Send + 'static,
    E: From<DatabaseError> + Send + 'static,
{
    let (caller, answer) = oneshot::channel();
    (Request::Run(Box::new(Call { work: Some(work), result: None, caller })), answer)
}

impl<F, T, E> Task for Call<F, T, E>
where
    F: FnOnce(&Transaction<'_>) -> Result<T, E> + Send,
    T: Send,
    E: From<DatabaseError> + Send,
{
    fn run(&mut self, tx: &Transaction<'_>) -> bool {
        self.result =
            self.work.take().and_then(|work| catch_unwind(AssertUnwindSafe(|| work(tx))).ok());
        matches!(self.result, Some(Ok(_)))
    }

    fn answer(self: Box<Self>, commit: Result<(), DatabaseError>) {
        // Even a refusal is void if the commit failed: it may rest on an earlier write of its batch.
        let result = match (commit, self.result) {
            (Err(error), _) => Err(error.into()),
            (Ok(()), Some(result)) => result,
            (Ok(()), None) => Err(DatabaseError::failed("a transaction panicked").into()),
        };
        let _ = self.caller.send(result);
    }
}

pub(super) fn write_forever(connection: &Connection, requests: &Receiver<Request>) {
    while let Some(mut tasks) = next_batch(connection, requests) {
        let commit = commit_together(connection, &mut tasks);
        if !connection.is_autocommit() {
            let _ = connection.script("ROLLBACK");
        }
        tasks.into_iter().for_each(|task| task.answer(commit.clone()));
    }
}

pub(super) fn read_forever(connection: &Connection, requests: &Receiver<Request>) {
    while let Some(mut tasks) = next_batch(connection, requests) {
        let begun = run(connection, "BEGIN");
        for task in &mut tasks {
            task.run(&Transaction(connection));
        }
        let _ = run(connection, "ROLLBACK");
        tasks.into_iter().for_each(|task| task.answer(begun.clone()));
    }
}

/// Waits for work. `None` means that every handle is gone.
fn next_batch(connection: &Connection, requests: &Receiver<Request>) -> Option<Vec<Box<dyn Task>>> {
    let mut tasks = Vec::new();
    while tasks.is_empty() {
        for request in requests.next_batch()? {
            match request {
                Request::Run(task) => tasks.push(task),
                Request::Scrub(caller) => drop(caller.send(super::truncate_log(connection))),
            }
        }
    }
    Some(tasks)
}

fn commit_together(
    connection: &Connection,
    tasks: &mut [Box<dyn Task>],
) -> Result<(), DatabaseError> {
    run(connection, "BEGIN IMMEDIATE")?;
    for task in tasks {
        run(connection, "SAVEPOINT task")?;
        if !task.run(&Transaction(connection)) {
            if connection.is_autocommit() {
                return Err(DatabaseError::failed("the disk is full or cannot be written"));
            }
            run(connection, "ROLLBACK TO task")?;
        }
        run(connection, "RELEASE task")?;
    }
    run(connection, "COMMIT")
}

fn run(connection: &Connection, sql: &str) -> Result<(), DatabaseError> {
    Driver::execute(connection, sql, &[]).map(drop)
}
