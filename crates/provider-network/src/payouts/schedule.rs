//! The work that needs no operator: finishing stored transactions, and sweeping on time.

use std::time::Duration;

use stellar_agent_chain::{EnvelopeSigner, Rpc};
use stellar_agent_database::{Database, DatabaseError, Transaction, params};
use stellar_agent_protocol::Address;
use stellar_agent_transport::Causes;

use super::{PayoutError, Payouts, Sweep, from_minor, transfer};
use crate::{Network, config::PayoutsConfig};

/// The longest that a dead process's transaction waits for another to see it through.
const LOOK_EVERY: Duration = Duration::from_secs(15);

/// Sweeps every `sweep_interval_seconds`, counted across restarts and across processes.
pub struct Schedule<'a> {
    /// The network's database.
    pub database: &'a Database,
    /// The chain.
    pub rpc: &'a Rpc,
    /// Where buyers pay.
    pub pay_to: Address,
    /// The interval and the minimum.
    pub terms: &'a PayoutsConfig,
    /// Without a key, it only finishes what others have signed.
    pub signer: Option<&'a dyn EnvelopeSigner>,
}

impl Schedule<'_> {
    /// Hands each sweep to `report`. It can be dropped at any moment.
    pub async fn run_forever(&self, mut report: impl FnMut(Sweep)) {
        let pause = LOOK_EVERY.min(Duration::from_secs(self.terms.sweep_interval_seconds));
        loop {
            match self.look().await {
                Ok(sweep) => sweep.into_iter().for_each(&mut report),
                Err(error) => {
                    tracing::warn!(error = %Causes(&error), "payouts are waiting; will try again");
                }
            }
            tokio::time::sleep(pause).await;
        }
    }

    async fn look(&self) -> Result<Option<Sweep>, PayoutError> {
        let payouts = || Payouts::new(self.database.clone(), self.rpc.clone(), self.pay_to);
        if self.database.read(transfer::any_open).await? {
            payouts().await?.follow_all(false).await?;
        }
        let Some(signer) = self.signer else { return Ok(None) };
        let interval = self.terms.sweep_interval_seconds.saturating_mul(1000);
        let interval = interval.try_into().unwrap_or(i64::MAX);
        if !self.database.write(move |tx| take_turn(tx, interval)).await? {
            return Ok(None);
        }
        Ok(Some(payouts().await?.sweep(signer, from_minor(self.terms.sweep_min_minor)).await))
    }
}

impl std::fmt::Debug for Schedule<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Schedule").field("terms", self.terms).finish_non_exhaustive()
    }
}

/// True for one caller in each interval. The first interval starts with the first call.
fn take_turn(tx: &Transaction<'_>, interval_ms: i64) -> Result<bool, DatabaseError> {
    let now = tx.now_ms()?;
    tx.execute("INSERT INTO payout_schedule VALUES (1, ?1) ON CONFLICT DO NOTHING", params![now])?;
    let sql = "UPDATE payout_schedule SET started_at = ?1 WHERE started_at <= ?2";
    Ok(tx.execute(sql, params![now, now.saturating_sub(interval_ms)])? == 1)
}

pub(crate) async fn run_forever(network: Network) {
    let schedule = Schedule {
        database: &network.database,
        rpc: &network.rpc,
        pay_to: network.pay_to,
        terms: &network.config.payouts,
        signer: network.source.as_deref().map(|source| source as _),
    };
    schedule.run_forever(|sweep| sweep.log()).await;
}
