mod batch;
mod driver;
mod queue;

use std::{
    error::Error,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use rusqlite::{Connection, ErrorCode, OpenFlags};
use tokio::sync::oneshot;

use self::{
    batch::Request,
    queue::{Receiver, Sender},
};
use crate::{DatabaseError, Transaction};

/// How long a write waits for another process to finish its own.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a scrub, which holds up every write, waits for readers.
const SCRUB_TIMEOUT: Duration = Duration::from_millis(50);
/// More than any of our programs has statements.
const STATEMENT_CACHE: usize = 128;

/// `FULL` syncs every commit, and `fullfsync` makes that true on macOS. `secure_delete` zeroes what
/// is deleted. A random key dirties a page of its own, so small pages mean less to write and sync.
/// A checkpoint of a large index is scattered writes, and every writer waits for it. With a log of
/// 160 MB, many keys share each of those writes.
const WRITER_SETTINGS: &str = "
    PRAGMA page_size = 2048;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA wal_autocheckpoint = 80000;
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA foreign_keys = ON;";

#[derive(Clone)]
pub(crate) struct Sqlite {
    writer: Arc<Sender<Request>>,
    reader: Arc<Sender<Request>>,
}

impl Sqlite {
    pub(crate) fn in_memory() -> Result<Self, DatabaseError> {
        let writer = spawn("sqlite-writer", Connection::open_in_memory()?, batch::write_forever)?;
        Ok(Self { reader: writer.clone(), writer })
    }

    pub(crate) async fn open(path: PathBuf) -> Result<Self, DatabaseError> {
        let opening = tokio::task::spawn_blocking(move || {
            connect(&path).map_err(|cause| DatabaseError::Open { path, cause: cause.into() })
        });
        let (writer, reader) = opening.await.map_err(DatabaseError::failed)??;
        Ok(Self {
            writer: spawn("sqlite-writer", writer, batch::write_forever)?,
            reader: spawn("sqlite-reader", reader, batch::read_forever)?,
        })
    }

    pub(crate) async fn write<T, E, F>(&self, work: F) -> Result<T, E>
    where
        F: Fn(&Transaction<'_>) -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: From<DatabaseError> + Send + 'static,
    {
        ask(&self.writer, batch::task(work)).await
    }

    pub(crate) async fn read<T, E, F>(&self, work: F) -> Result<T, E>
    where
        F: Fn(&Transaction<'_>) -> Result<T, E> + Send + 'static,
        T: Send + 'static,
        E: From<DatabaseError> + Send + 'static,
    {
        ask(&self.reader, batch::task(work)).await
    }

    pub(crate) async fn scrub(&self) -> Result<bool, DatabaseError> {
        let (caller, answer) = oneshot::channel();
        ask(&self.writer, (Request::Scrub(caller), answer)).await
    }
}

async fn ask<T, E: From<DatabaseError>>(
    thread: &Sender<Request>,
    (request, answer): (Request, oneshot::Receiver<Result<T, E>>),
) -> Result<T, E> {
    // A refused request drops its sender, which the line below reports.
    thread.send(request).await;
    answer.await.map_err(|_| DatabaseError::failed("its thread has stopped"))?
}

fn spawn(
    name: &str,
    connection: Connection,
    serve: fn(&Connection, &Receiver<Request>),
) -> Result<Arc<Sender<Request>>, DatabaseError> {
    connection.set_prepared_statement_cache_capacity(STATEMENT_CACHE);
    let (sender, requests) = queue::queue();
    thread::Builder::new()
        .name(name.to_owned())
        .spawn(move || serve(&connection, &requests))
        .map_err(DatabaseError::failed)?;
    Ok(Arc::new(sender))
}

fn connect(path: &Path) -> Result<(Connection, Connection), Box<dyn Error + Send + Sync>> {
    // An absolute path cannot be taken for one of SQLite's special names, such as `:memory:`.
    let path = std::path::absolute(path)?;
    create_private_file(&path)?;
    let open = || {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(&path, flags)?;
        connection.busy_timeout(BUSY_TIMEOUT).map(|()| connection)
    };
    let writer = open()?;
    // Switching to WAL ignores the busy timeout when two processes do it at once.
    let started = Instant::now();
    while let Err(error) = writer.execute_batch(WRITER_SETTINGS) {
        let busy = error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
        if !busy || started.elapsed() > BUSY_TIMEOUT {
            return Err(error.into());
        }
        thread::sleep(Duration::from_millis(10));
    }
    let reader = open()?;
    reader.execute_batch("PRAGMA query_only = ON")?;
    Ok((writer, reader))
}

/// Never opens a file that exists: closing it would drop this process's SQLite locks on it.
fn create_private_file(path: &Path) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    let mut options = fs::File::options();
    options.write(true).create_new(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

fn truncate_log(connection: &Connection) -> Result<bool, DatabaseError> {
    connection.busy_timeout(SCRUB_TIMEOUT)?;
    let busy = connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0));
    connection.busy_timeout(BUSY_TIMEOUT)?;
    Ok(busy.map(|busy: bool| !busy)?)
}
