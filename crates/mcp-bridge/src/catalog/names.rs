//! Which service has which tool name. A host remembers permissions by name, so one never moves.

use std::collections::HashMap;

use stellar_agent_database::{Database, DatabaseError, Location, Migrations, Transaction, params};
use stellar_agent_protocol::Digest;

/// The most that model APIs take.
const MAX_NAME_BYTES: usize = 64;
const SUFFIX_DIGITS: usize = 8;
/// The paying bridge's own tools.
pub(crate) const RESERVED: [&str; 5] =
    ["find_services", "call_service", "list_jobs", "collect_job", "show_budget"];

const TABLE: &str = "
    CREATE TABLE tool_names (
        name TEXT PRIMARY KEY,
        manifest_url TEXT NOT NULL,
        service TEXT NOT NULL,
        UNIQUE (manifest_url, service)
    )";
const MIGRATIONS: Migrations =
    Migrations { component: "tool_names", sqlite: &[TABLE], postgres: &[TABLE] };

pub(super) struct Names(Database);

impl Names {
    pub(super) async fn open(location: &Location) -> Result<Self, DatabaseError> {
        Database::open(location, &MIGRATIONS).await.map(Self)
    }

    /// The name of each (manifest URL, service), in order.
    pub(super) async fn assign(
        &self,
        services: Vec<(String, String)>,
    ) -> Result<Vec<String>, DatabaseError> {
        let assign_all = move |tx: &Transaction<'_>| {
            tx.lock("tool_names")?;
            let mut claims = HashMap::<&str, usize>::new();
            for (_, service) in &services {
                *claims.entry(service).or_default() += 1;
            }
            let names = services.iter().map(|(url, service)| {
                let is_contested = claims[service.as_str()] > 1 || RESERVED.contains(&&**service);
                assign(tx, url, service, is_contested)
            });
            names.collect()
        };
        self.0.write(assign_all).await
    }

    /// The manifest URL and service that were given `name`.
    pub(super) async fn holder(
        &self,
        name: &str,
    ) -> Result<Option<(String, String)>, DatabaseError> {
        let name = name.to_owned();
        let sql = "SELECT manifest_url, service FROM tool_names WHERE name = ?1";
        self.0
            .read(move |tx| tx.one(sql, params![&name], |row| Ok((row.get(0)?, row.get(1)?))))
            .await
    }
}

fn assign(
    tx: &Transaction<'_>,
    url: &str,
    service: &str,
    is_contested: bool,
) -> Result<String, DatabaseError> {
    let sql = "SELECT name FROM tool_names WHERE manifest_url = ?1 AND service = ?2";
    if let Some(name) = tx.one(sql, params![url, service], |row| row.get(0))? {
        return Ok(name);
    }
    let sql = "INSERT INTO tool_names VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING";
    let mut attempt = u32::from(is_contested);
    loop {
        let name = candidate(url, service, attempt);
        if tx.execute(sql, params![&name, url, service])? == 1 {
            return Ok(name);
        }
        attempt += 1;
    }
}

/// The service's own name first. A suffix starts with a capital, which no service's name has, so
/// a provider cannot take another's suffixed name.
fn candidate(url: &str, service: &str, attempt: u32) -> String {
    if attempt == 0 {
        return service.to_owned();
    }
    let digest = Digest::of(format!("{attempt} {service} {url}")).to_string();
    let stem: String = service.chars().take(MAX_NAME_BYTES - SUFFIX_DIGITS - 2).collect();
    format!("{stem}_P{}", &digest[..SUFFIX_DIGITS])
}
