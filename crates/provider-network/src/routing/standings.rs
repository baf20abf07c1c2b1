//! Every provider's history: kept in memory for routing, and saved in batches for other replicas
//! and for restarts. A crash loses at most the last second of it, and no money depends on it.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use stellar_agent_database::{Database, DatabaseError, Migrations, Row, Transaction, params};
use stellar_agent_protocol::Timestamp;
use stellar_agent_provider_kit::Payer;

use super::history::{HealthState, History, Rules, Standing};
use crate::credits::Spender;

pub(super) const SYNC_INTERVAL: Duration = Duration::from_secs(1);
/// Weights are stored in billionths.
const WEIGHT_SCALE: f64 = 1e9;
/// The buyers whose refused input is remembered, for each provider.
const REFUSED_BUYERS: usize = 16;

const MIGRATIONS: Migrations = Migrations {
    component: "network_standings",
    sqlite: &[include_str!("../../migrations/sqlite/standings_1.sql")],
    postgres: &[include_str!("../../migrations/postgres/standings_1.sql")],
};

macro_rules! select {
    ($condition:literal) => {
        concat!(
            "SELECT registration, change_number, successes, failures, success_weight, \
             failure_weight, consecutive_failures, last_success_ms, last_failure_ms \
             FROM network_standings WHERE ",
            $condition
        )
    };
}

pub(super) struct Standings {
    database: Database,
    pub rules: Rules,
    memory: Mutex<Memory>,
    /// The last change read. Holding it is the right to sync.
    seen: tokio::sync::Mutex<i64>,
}

#[derive(Default)]
struct Memory {
    /// What the database held at the last sync, followed by this replica's calls since.
    current: HashMap<i64, History>,
    unsaved: HashMap<i64, History>,
    /// Until when a half-open provider's one trial is taken.
    trials: HashMap<i64, i64>,
    /// The latest buyers whose input a provider has refused, each with its deliveries until then.
    refused: HashMap<i64, VecDeque<(Payer, u64)>>,
}

struct Saved {
    registration: i64,
    change: i64,
    history: History,
}

pub(super) fn now_ms() -> i64 {
    Timestamp::now().as_millisecond()
}

impl Standings {
    pub async fn open(database: Database, rules: Rules) -> Result<Arc<Self>, DatabaseError> {
        database.migrate(&MIGRATIONS).await?;
        let standings = Self { database, rules, memory: Mutex::default(), seen: 0.into() };
        standings.sync().await?;
        Ok(Arc::new(standings))
    }

    pub fn history(&self, registration: i64) -> History {
        self.memory.lock().current.get(&registration).copied().unwrap_or_default()
    }

    pub fn standing(&self, registration: i64) -> Standing {
        self.history(registration).standing(&self.rules, now_ms())
    }

    pub fn record(&self, registration: i64, call: History) {
        let Memory { current, unsaved, trials, .. } = &mut *self.memory.lock();
        for runs in [current, unsaved] {
            let run = runs.entry(registration).or_default();
            *run = run.then(call, &self.rules);
        }
        trials.remove(&registration);
    }

    /// Counts a refused input once for each buyer until the provider next delivers. If the call was
    /// a trial, the next call gets another.
    pub fn record_refusal(&self, registration: i64, buyer: Payer) {
        let buyer = match buyer {
            // A key can be rotated for free.
            Payer::Account(spender) => Payer::Account(Spender::account_of(&spender).into()),
            stellar => stellar,
        };
        let refusal = (buyer, self.history(registration).successes);
        let mut memory = self.memory.lock();
        let refused = memory.refused.entry(registration).or_default();
        let is_new = !refused.contains(&refusal);
        if is_new {
            refused.push_front(refusal);
            refused.truncate(REFUSED_BUYERS);
        }
        drop(memory);
        self.record(registration, if is_new { History::refusal() } else { History::default() });
    }

    /// Whether a call may go to the provider now. Of all the calls on all replicas that find it
    /// half-open, one may, and has `trial` to report back.
    pub async fn admit(self: &Arc<Self>, registration: i64, trial: Duration) -> bool {
        let now = now_ms();
        match self.history(registration).state(&self.rules, now) {
            HealthState::Healthy => return true,
            HealthState::Unhealthy => return false,
            HealthState::HalfOpen => {}
        }
        let until = now.saturating_add(i64::try_from(trial.as_millis()).unwrap_or(i64::MAX));
        {
            let mut memory = self.memory.lock();
            let taken_until = memory.trials.entry(registration).or_default();
            if now < *taken_until {
                return false;
            }
            *taken_until = until;
        }
        // In a task of its own, since a sync must not be dropped halfway.
        let this = self.clone();
        let claim = tokio::spawn(async move { this.claim_trial(registration, now, until).await });
        let is_ours = matches!(claim.await, Ok(Ok(true)));
        if !is_ours {
            let next_sync = now + SYNC_INTERVAL.as_millis() as i64;
            self.memory.lock().trials.insert(registration, next_sync);
        }
        is_ours || self.history(registration).state(&self.rules, now) == HealthState::Healthy
    }

    async fn claim_trial(&self, id: i64, now: i64, until: i64) -> Result<bool, DatabaseError> {
        self.sync().await?;
        let cooled = now.saturating_sub(self.rules.cooldown_ms);
        let claim = "UPDATE network_standings SET trial_until_ms = ?2 \
                     WHERE registration = ?1 AND trial_until_ms <= ?3 AND last_failure_ms <= ?4";
        self.database
            .write(move |tx| Ok(tx.execute(claim, params![id, until, now, cooled])? == 1))
            .await
    }

    /// Saves this replica's calls and learns of the others'.
    pub async fn sync(&self) -> Result<(), DatabaseError> {
        let mut seen = self.seen.lock().await;
        let batch = Arc::new(std::mem::take(&mut self.memory.lock().unsaved));
        let (after, rules, runs) = (*seen, self.rules, batch.clone());
        let changes = move |tx: &Transaction<'_>| {
            save(tx, &runs, &rules)?;
            tx.all(select!("change_number > ?1"), params![after], saved)
        };
        let changes = match batch.is_empty() {
            true => self.database.read(changes).await,
            false => self.database.write(changes).await,
        };
        let Memory { current, unsaved, .. } = &mut *self.memory.lock();
        let changes = changes.inspect_err(|_| {
            for (&registration, run) in batch.iter() {
                let since = unsaved.entry(registration).or_default();
                *since = run.then(*since, &rules);
            }
        })?;
        for Saved { registration, change, history } in changes {
            let since = unsaved.get(&registration).copied().unwrap_or_default();
            current.insert(registration, history.then(since, &rules));
            *seen = change.max(*seen);
        }
        Ok(())
    }
}

fn save(
    tx: &Transaction<'_>,
    runs: &HashMap<i64, History>,
    rules: &Rules,
) -> Result<(), DatabaseError> {
    if runs.is_empty() {
        return Ok(());
    }
    // Under the lock, changes commit in the order of their numbers, so a reader misses none.
    tx.lock("network_standings")?;
    let next = "SELECT COALESCE(MAX(change_number), 0) + 1 FROM network_standings";
    let change: i64 = tx.one(next, params![], |row| row.get(0))?.unwrap_or(1);
    for (&registration, run) in runs {
        let before = tx.one(select!("registration = ?1"), params![registration], saved)?;
        let all = before.map(|before| before.history).unwrap_or_default().then(*run, rules);
        tx.execute(
            "INSERT INTO network_standings VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, 0, ?9) \
             ON CONFLICT (registration) DO UPDATE SET successes = ?2, failures = ?3, \
             success_weight = ?4, failure_weight = ?5, consecutive_failures = ?6, \
             last_success_ms = ?7, last_failure_ms = ?8, trial_until_ms = 0, change_number = ?9",
            params![
                registration,
                all.successes.cast_signed(),
                all.failures.cast_signed(),
                (all.success_weight * WEIGHT_SCALE).round() as i64,
                (all.failure_weight * WEIGHT_SCALE).round() as i64,
                all.consecutive_failures.cast_signed(),
                all.last_success_ms,
                all.last_failure_ms,
                change
            ],
        )?;
    }
    Ok(())
}

fn saved(row: &Row<'_>) -> Result<Saved, DatabaseError> {
    let history = History {
        successes: row.get(2)?,
        failures: row.get(3)?,
        success_weight: row.get::<i64>(4)? as f64 / WEIGHT_SCALE,
        failure_weight: row.get::<i64>(5)? as f64 / WEIGHT_SCALE,
        consecutive_failures: row.get(6)?,
        last_success_ms: row.get(7)?,
        last_failure_ms: row.get(8)?,
    };
    Ok(Saved { registration: row.get(0)?, change: row.get(1)?, history })
}
