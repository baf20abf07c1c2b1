//! What callers rely on: atomic, durable writes and versioned schemas.
#![allow(clippy::unwrap_used)]

use stellar_agent_database::{Database, DatabaseError, Location, Migrations, params};
use tokio::task::JoinSet;

const FIRST: &str = "CREATE TABLE notes (seq INTEGER PRIMARY KEY, body TEXT NOT NULL UNIQUE)";
const SECOND: &str = "ALTER TABLE notes ADD COLUMN author TEXT NOT NULL DEFAULT 'nobody'";
const FIRST_ON_POSTGRES: &str =
    "CREATE TABLE notes (seq BIGSERIAL PRIMARY KEY, body TEXT NOT NULL UNIQUE)";
const V1: Migrations =
    Migrations { component: "notes", sqlite: &[FIRST], postgres: &[FIRST_ON_POSTGRES] };
const V2: Migrations =
    Migrations { sqlite: &[FIRST, SECOND], postgres: &[FIRST_ON_POSTGRES, SECOND], ..V1 };

/// On PostgreSQL if `TEST_DATABASE_URL` is set.
async fn new_database() -> (tempfile::TempDir, Location) {
    let folder = tempfile::tempdir().unwrap();
    let location = Location::for_test(&folder.path().join("notes.sqlite")).await.unwrap();
    (folder, location)
}

fn new_file() -> (tempfile::TempDir, Location) {
    let folder = tempfile::tempdir().unwrap();
    let location = folder.path().join("data/notes.sqlite").into();
    (folder, location)
}

async fn add(database: &Database, body: String) -> Result<Option<i64>, DatabaseError> {
    let sql = "INSERT INTO notes (body) VALUES (?1) ON CONFLICT DO NOTHING";
    database.write(move |tx| tx.insert(sql, params![&body])).await
}

async fn bodies(database: &Database) -> Vec<String> {
    let sql = "SELECT body FROM notes ORDER BY body";
    database.read(|tx| tx.all(sql, params![], |row| row.get(0))).await.unwrap()
}

#[tokio::test]
async fn a_failed_or_panicking_write_spoils_none_that_share_its_commit() {
    let (_folder, location) = new_database().await;
    let database = Database::open(&location, &V1).await.unwrap();
    let mut writes = JoinSet::new();
    for n in 0..30 {
        let database = database.clone();
        writes.spawn(async move {
            let write = database.write(move |tx| {
                tx.execute("INSERT INTO notes (body) VALUES (?1)", params![&format!("{n:02}")])?;
                match n % 3 {
                    0 => Ok(()),
                    1 => Err(DatabaseError::Corrupt("changed my mind".into())),
                    _ => panic!("a bug"),
                }
            });
            assert_eq!(write.await.is_ok(), n % 3 == 0);
        });
    }
    writes.join_all().await;
    let kept: Vec<_> = (0..30).step_by(3).map(|n| format!("{n:02}")).collect();
    assert_eq!(bodies(&database).await, kept);
}

#[tokio::test]
async fn handles_that_open_one_database_at_once_agree_on_a_unique_key() {
    let (_folder, location) = new_database().await;
    let mut handles = JoinSet::new();
    for _ in 0..8 {
        let location = location.clone();
        handles.spawn(async move {
            add(&Database::open(&location, &V1).await.unwrap(), "once".into()).await.unwrap()
        });
    }
    assert_eq!(handles.join_all().await.into_iter().flatten().count(), 1);
}

#[tokio::test]
async fn migrations_keep_data_and_an_older_program_is_refused() {
    let (_folder, location) = new_database().await;
    add(&Database::open(&location, &V1).await.unwrap(), "kept".into()).await.unwrap();

    let upgraded = Database::open(&location, &V2).await.unwrap();
    let sql = "SELECT body || ' by ' || author FROM notes";
    let note = upgraded.read(|tx| tx.one(sql, params![], |row| row.get::<String>(0))).await;
    assert_eq!(note.unwrap().as_deref(), Some("kept by nobody"));

    let refusal = Database::open(&location, &V1).await.unwrap_err();
    assert!(matches!(refusal, DatabaseError::TooNew { found: 2, known: 1, .. }), "{refusal}");
}

#[tokio::test]
async fn a_full_disk_fails_the_write_and_keeps_earlier_ones() {
    let (_folder, location) = new_file();
    let database = Database::open(&location, &V1).await.unwrap();
    add(&database, "before".into()).await.unwrap();

    database.write(|tx| tx.script("PRAGMA max_page_count = 20")).await.unwrap();
    let refusal = add(&database, "x".repeat(1 << 20)).await.unwrap_err();
    assert!(refusal.to_string().contains("full"), "{refusal}");

    add(&database, "later".into()).await.unwrap();
    assert_eq!(bodies(&database).await, ["before", "later"]);
}

#[tokio::test]
async fn scrubbing_leaves_no_trace_of_deleted_rows() {
    let (folder, location) = new_file();
    let database = Database::open(&location, &V1).await.unwrap();
    let on_disk = || {
        std::fs::read_dir(folder.path().join("data")).unwrap().any(|file| {
            let bytes = std::fs::read(file.unwrap().path()).unwrap();
            bytes.windows(6).any(|window| window == b"secret")
        })
    };
    add(&database, "secret ".repeat(2000)).await.unwrap();
    database.write(|tx| tx.execute("DELETE FROM notes", params![])).await.unwrap();
    assert!(on_disk());

    assert!(database.scrub().await.unwrap());
    assert!(!on_disk());
}

#[tokio::test]
async fn a_file_that_is_no_database_is_named_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("letter.txt");
    let letter = "Dear reader, this is not a database. ".repeat(50);
    std::fs::write(&path, &letter).unwrap();

    let refusal = Database::open(&path.as_path().into(), &V1).await.unwrap_err();
    assert!(refusal.to_string().contains("letter.txt"), "{refusal}");
    assert_eq!(std::fs::read_to_string(path).unwrap(), letter);
}

#[cfg(unix)]
#[tokio::test]
async fn only_the_owner_can_read_the_files() {
    use std::os::unix::fs::PermissionsExt;

    let (folder, location) = new_file();
    let _database = Database::open(&location, &V1).await.unwrap();
    let modes: Vec<_> = std::fs::read_dir(folder.path().join("data"))
        .unwrap()
        .map(|file| file.unwrap().metadata().unwrap().permissions().mode() & 0o777)
        .collect();
    assert_eq!(modes, [0o600; 3]);
}

#[tokio::test]
async fn a_lock_keeps_read_then_write_from_losing_an_update() {
    let (_folder, location) = new_database().await;
    let mut writes = JoinSet::new();
    for _ in 0..2 {
        let database = Database::open(&location, &V1).await.unwrap();
        for _ in 0..20 {
            let database = database.clone();
            writes.spawn(async move {
                let write = database.write(|tx| {
                    tx.lock("notes")?;
                    let count =
                        tx.one("SELECT COUNT(*) FROM notes", params![], |row| row.get::<i64>(0))?;
                    tx.execute(
                        "INSERT INTO notes (body) VALUES (?1)",
                        params![&format!("{count:?}")],
                    )
                });
                write.await.unwrap()
            });
        }
    }
    assert_eq!(writes.join_all().await.into_iter().sum::<u64>(), 40);
}

#[tokio::test]
async fn errors_quote_neither_rows_nor_passwords() {
    let (_folder, location) = new_database().await;
    let database = Database::open(&location, &V1).await.unwrap();
    add(&database, "secret".into()).await.unwrap();
    let again =
        database.write(|tx| tx.execute("INSERT INTO notes (body) VALUES (?1)", params!["secret"]));
    let mut errors = vec![again.await.unwrap_err()];

    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for scheme in ["postgres", "mysql"] {
        let location = Location::from(format!("{scheme}://me:secret@{closed}/jobs"));
        assert!(!format!("{location:?}").contains("secret"));
        errors.push(Database::open(&location, &V1).await.unwrap_err());
    }
    assert!(!format!("{errors:?}").contains("secret"), "{errors:?}");
    assert!(format!("{:?}", errors[2]).contains("must start with postgres://"));
}
