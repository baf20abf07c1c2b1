//! The terms that a model was last shown for each service. No others are paid unasked.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use stellar_agent_database::{Database, DatabaseError, Migrations, Transaction, params};
use stellar_agent_payment_client::Terms;
use stellar_agent_protocol::manifest::Service;
use stellar_agent_protocol::{Address, Amount, Charge, Manifest};
use stellar_agent_transport::Causes;
use tokio::sync::OnceCell;

use crate::catalog::tool::when_charged;

const MIGRATIONS: Migrations = Migrations {
    component: "shown_terms",
    sqlite: &["
        CREATE TABLE shown_terms (
            manifest_url TEXT NOT NULL,
            service TEXT NOT NULL,
            deal TEXT NOT NULL,
            PRIMARY KEY (manifest_url, service)
        ) STRICT
    "],
    postgres: &[],
};

/// One service of one provider.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Target {
    pub(super) manifest_url: String,
    pub(super) service: String,
}

impl Target {
    pub(super) fn new(manifest_url: &str, service: &str) -> Self {
        Self { manifest_url: manifest_url.to_owned(), service: service.to_owned() }
    }
}

/// The part of a service's terms that is about money.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Deal {
    pub(super) price: Amount,
    pub(super) pay_to: Address,
    pub(super) charge: Charge,
}

impl Deal {
    pub(super) fn listed(manifest: &Manifest, service: &Service) -> Self {
        let pay_to = manifest.payment_option().pay_to;
        Self { price: service.price.amount, pay_to, charge: service.charge }
    }

    pub(super) fn quoted(terms: &Terms) -> Self {
        Self { price: terms.price, pay_to: terms.pay_to, charge: terms.charge }
    }
}

impl fmt::Display for Deal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} USDC to {}, {}", self.price.usdc(), self.pay_to, when_charged(self.charge))
    }
}

/// What this bridge has shown comes first. The file is for a host that kept its list of tools
/// through a restart.
pub(super) struct Shown {
    here: Mutex<HashMap<Target, Deal>>,
    path: PathBuf,
    database: OnceCell<Database>,
}

impl Shown {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { here: Mutex::default(), path, database: OnceCell::new() }
    }

    pub(super) async fn note(&self, mut deals: Vec<(Target, Deal)>) {
        deals
            .retain(|(target, deal)| self.here.lock().insert(target.clone(), *deal) != Some(*deal));
        if deals.is_empty() {
            return;
        }
        let store = move |tx: &Transaction<'_>| {
            deals.iter().try_for_each(|(Target { manifest_url, service }, deal)| {
                let sql = "INSERT OR REPLACE INTO shown_terms VALUES (?1, ?2, ?3)";
                let deal = serde_json::json!(deal).to_string();
                tx.execute(sql, params![manifest_url, service, &deal]).map(drop)
            })
        };
        if let Err(error) = async { self.database().await?.write(store).await }.await {
            tracing::warn!("cannot record the prices that were shown: {}", Causes(&error));
        }
    }

    pub(super) async fn last(&self, target: &Target) -> Result<Option<Deal>, DatabaseError> {
        if let Some(deal) = self.here.lock().get(target) {
            return Ok(Some(*deal));
        }
        let Target { manifest_url, service } = target.clone();
        let read = move |tx: &Transaction<'_>| {
            let sql = "SELECT deal FROM shown_terms WHERE manifest_url = ?1 AND service = ?2";
            tx.one(sql, params![&manifest_url, &service], |row| {
                let deal = serde_json::from_str(row.get(0)?);
                deal.map_err(|_| DatabaseError::Corrupt("a price that was shown".to_owned()))
            })
        };
        self.database().await?.read(read).await
    }

    async fn database(&self) -> Result<&Database, DatabaseError> {
        let location = self.path.clone().into();
        self.database.get_or_try_init(|| Database::open(&location, &MIGRATIONS)).await
    }
}
