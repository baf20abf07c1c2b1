//! When a name is checked again, and by which replica.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use stellar_agent_database::{DatabaseError, Migrations, params};
use stellar_agent_protocol::Timestamp;
use stellar_agent_transport::Causes;

use super::{CHECK_PAUSE, Reason, check};
use crate::{
    Network,
    providers::{Provider, Registration},
};

pub(crate) const MIGRATIONS: Migrations = Migrations {
    component: "network_names",
    sqlite: &[
        "CREATE TABLE name_checks (registration INTEGER PRIMARY KEY, started_at INTEGER NOT NULL) STRICT",
    ],
    postgres: &[
        "CREATE TABLE name_checks (registration BIGINT PRIMARY KEY, started_at BIGINT NOT NULL)",
    ],
};
/// A short outage of the RPC must not cost a provider its name for a day.
const RETRY_AFTER_FAILURE: Duration = Duration::from_secs(3600);
/// Few enough for a free RPC plan.
const CHECKS_AT_ONCE: usize = 2;

/// Claims a check of this provider for the caller, or says how much of `pause` is left since the
/// last one on any replica.
pub(super) async fn take_turn(
    network: &Network,
    registration: Registration,
    pause: Duration,
) -> Result<Option<Duration>, DatabaseError> {
    let pause_ms = pause.as_millis() as i64;
    let turn = network.database.write(move |tx| {
        let now = tx.now_ms()?;
        let claim = "INSERT INTO name_checks AS latest VALUES (?1, ?2) ON CONFLICT (registration) \
                     DO UPDATE SET started_at = ?2 WHERE latest.started_at <= ?3";
        if tx.execute(claim, params![registration, now, now - pause_ms])? == 1 {
            return Ok(None);
        }
        let sql = "SELECT started_at FROM name_checks WHERE registration = ?1";
        let started = tx.one(sql, params![registration], |row| row.get(0))?.unwrap_or(now);
        Ok(Some(Duration::from_millis((started + pause_ms - now).clamp(1, pause_ms) as u64)))
    });
    turn.await
}

pub(crate) async fn recheck_forever(network: Network) {
    let pause = CHECK_PAUSE.min(Duration::from_secs(network.config.ens.recheck_seconds));
    loop {
        tokio::time::sleep(pause).await;
        let providers = network.directory.all().into_iter();
        let named: Vec<_> =
            providers.filter(|it| it.ens_name.is_some()).map(|it| it.registration).collect();
        let network = &network;
        let each = |registration| async move {
            if let Err(error) = recheck(network, registration, pause).await {
                tracing::warn!(error = %Causes(&error), "a name check was not saved, and will run again");
            }
        };
        stream::iter(named).for_each_concurrent(CHECKS_AT_ONCE, each).await;
    }
}

async fn recheck(
    network: &Network,
    registration: Registration,
    pause: Duration,
) -> Result<(), DatabaseError> {
    // Read afresh: a pass can be long, and other replicas share its work.
    let provider = network.directory.registration(registration);
    if let Some(provider) = provider.filter(|provider| is_due(network, provider))
        && take_turn(network, registration, pause).await?.is_none()
    {
        check(network, &provider).await?;
    }
    Ok(())
}

fn is_due(network: &Network, provider: &Provider) -> bool {
    let usual = Duration::from_secs(network.config.ens.recheck_seconds);
    let (since, wait) = match &provider.name_binding {
        // The check at its registration is still running, or was cut short.
        None => (provider.updated_at, CHECK_PAUSE),
        Some(last) if last.reason == Reason::ResolutionFailed && network.names.has_rpc() => {
            (last.checked_at, RETRY_AFTER_FAILURE)
        }
        Some(last) => (last.checked_at, usual),
    };
    let age = Duration::try_from(Timestamp::now().duration_since(since)).unwrap_or_default();
    age >= wait.min(usual)
}
