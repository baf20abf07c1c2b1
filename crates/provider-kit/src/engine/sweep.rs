//! Erases expired jobs, and reports how many are open.

use std::{error::Error, sync::Arc, time::Duration};

use stellar_agent_transport::Causes;

use super::Core;
use crate::{telemetry, time};

/// A job stops being readable on time; this is how long its data may linger after that.
const SWEEP_INTERVAL: Duration = Duration::from_secs(15);
/// Small enough that live writes hardly wait behind it.
const ERASE_BATCH: u32 = 200;
/// With this many writes between sweeps, SQLite soon overwrites its log anyway, and emptying it
/// would only slow the writes down.
const BUSY_WRITES: u32 = 20_000;

impl Core {
    pub(super) async fn sweep_forever(self: Arc<Self>) {
        loop {
            if let Err(error) = self.sweep().await {
                tracing::warn!(error = %Causes(&*error), "cannot erase expired jobs");
            }
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }

    async fn sweep(&self) -> Result<(), Box<dyn Error + Send + Sync>> {
        telemetry::census(self.store.census().await?);
        loop {
            let expired = self.store.expired(time::now(), ERASE_BATCH).await?;
            if expired.is_empty() {
                break;
            }
            self.store.erase(expired).await?;
        }
        if self.store.take_write_count() < BUSY_WRITES {
            self.store.database().scrub().await?;
        }
        if let Some(limiter) = &self.limiter {
            limiter.forget_idle_callers();
        }
        self.files.delete_expired().await
    }
}
