//! Erases expired jobs, and reports how many are open.

use std::{error::Error, sync::Arc, time::Duration};

use stellar_agent_transport::Causes;

use super::Core;
use crate::{telemetry, time};

/// A job stops being readable on time; this is how long its data may linger after that.
const SWEEP_INTERVAL: Duration = Duration::from_secs(15);
/// Small enough that live writes hardly wait behind it.
const ERASE_BATCH: u32 = 200;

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
        self.store.database().scrub().await?;
        Ok(())
    }
}
