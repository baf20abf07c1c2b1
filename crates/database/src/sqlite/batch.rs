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
    work: F,
    result: Option<Result<T, E>>,
    caller: oneshot::Sender<Result<T, E>>,
}

pub(super) fn task<F, T, E>(work: F) -> (Request, oneshot::Receiver<Result<T, E>>)
where
    F: Fn(&Transaction<'_>) -> Result<T, E> + Send + 'static,
    T: Send + 'static,
    E: From<DatabaseError> + Send + 'static,
{
    let (caller, answer) = oneshot::channel();
    (Request::Run(Box::new(Call { work, result: None, caller })), answer)
}

impl<F, T, E> Task for Call<F, T, E>
where
    F: Fn(&Transaction<'_>) -> Result<T, E> + Send,
    T: Send,
    E: From<DatabaseError> + Send,
{
    fn run(&mut self, tx: &Transaction<'_>) -> bool {
        self.result = catch_unwind(AssertUnwindSafe(|| (self.work)(tx))).ok();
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

/// A savepoint copies every page that a task touches, which costs a fifth of the writer's time. So
/// a batch first runs without them, and starts over with them only if a task fails.
fn commit_together(
    connection: &Connection,
    tasks: &mut [Box<dyn Task>],
) -> Result<(), DatabaseError> {
    run(connection, "BEGIN IMMEDIATE")?;
    if !tasks
        .iter_mut()
        .all(|task| task.run(&Transaction(connection)) && !connection.is_autocommit())
    {
        if !connection.is_autocommit() {
            run(connection, "ROLLBACK")?;
        }
        run(connection, "BEGIN IMMEDIATE")?;
        tasks.iter_mut().try_for_each(|task| run_in_savepoint(connection, task.as_mut()))?;
    }
    run(connection, "COMMIT")
}

fn run_in_savepoint(connection: &Connection, task: &mut dyn Task) -> Result<(), DatabaseError> {
    run(connection, "SAVEPOINT task")?;
    if !task.run(&Transaction(connection)) {
        if connection.is_autocommit() {
            return Err(DatabaseError::failed("the disk is full or cannot be written"));
        }
        run(connection, "ROLLBACK TO task")?;
    }
    run(connection, "RELEASE task")
}

fn run(connection: &Connection, sql: &str) -> Result<(), DatabaseError> {
    Driver::execute(connection, sql, &[]).map(drop)
}
