//! Whether the upstream is known to be down.
//!
//! An error answer to a job never counts: a buyer could cause one, and close the service to all.

use std::time::Duration;

use bytes::Bytes;
use http::Request;
use parking_lot::Mutex;
use stellar_agent_transport::{Causes, HttpClient, Limits};
use tokio::{net::TcpStream, sync::Notify, time::Instant};

use super::call::Exchange;

const PROBE_LIMITS: Limits = Limits { deadline: Duration::from_secs(5), max_body: 1 << 20 };
/// Outlasts a probe and its pause. Without a watch, buyers are then let through to try.
const VERDICT_LIFE: Duration = Duration::from_secs(15);
const RETRY_AFTER: Duration = Duration::from_secs(5);

pub(super) enum Probe {
    /// `host:port` of a plain HTTP upstream, which then sees no request.
    Connect(String),
    /// Any answer will do. A request also tries the certificate, and goes through any proxy.
    Reach(Request<Bytes>),
    /// `healthUrl`, which must answer 2xx.
    Ask(Request<Bytes>),
}

impl Probe {
    /// The pauses while up and while down. A request may count against somebody's quota.
    fn pauses(&self) -> (Duration, Duration) {
        match self {
            Self::Connect(_) => (Duration::from_secs(2), Duration::from_millis(100)),
            Self::Reach(_) => (Duration::from_secs(30), Duration::from_secs(2)),
            Self::Ask(_) => (Duration::from_secs(2), Duration::from_millis(500)),
        }
    }

    async fn run(&self, client: &HttpClient) -> Result<(), String> {
        match self {
            Self::Connect(address) => {
                let connect = TcpStream::connect(address);
                let connected = tokio::time::timeout(PROBE_LIMITS.deadline, connect).await;
                let connected = connected.unwrap_or_else(|late| Err(late.into()));
                connected.map(drop).map_err(|error| format!("cannot connect to {address}: {error}"))
            }
            Self::Reach(request) => match client.send(request.clone(), PROBE_LIMITS).await {
                Err(error) if error.never_sent() => Err(Causes(&error).to_string()),
                _ => Ok(()),
            },
            Self::Ask(request) => match client.send(request.clone(), PROBE_LIMITS).await {
                Ok(answer) if answer.status().is_success() => Ok(()),
                Ok(answer) => Err(format!("healthUrl answered {}", answer.status())),
                Err(error) => Err(Causes(&error).to_string()),
            },
        }
    }
}

pub(super) struct Health {
    probe: Probe,
    down_until: Mutex<Option<Instant>>,
    call_failed: Notify,
}

impl Health {
    pub fn new(probe: Probe) -> Self {
        Self { probe, down_until: Mutex::new(None), call_failed: Notify::new() }
    }

    pub fn unavailable_for(&self) -> Option<Duration> {
        self.down_until.lock().filter(|until| Instant::now() < *until).map(|_| RETRY_AFTER)
    }

    pub fn observe(&self, exchange: &Exchange) {
        if let Err(error) = exchange
            && error.never_sent()
        {
            self.record(Err(Causes(error).to_string()));
            self.call_failed.notify_one();
        }
    }

    pub async fn probe(&self, client: &HttpClient) {
        self.record(self.probe.run(client).await);
    }

    pub async fn watch(&self, client: &HttpClient) {
        let (while_up, while_down) = self.probe.pauses();
        loop {
            if self.unavailable_for().is_none() {
                let _ = tokio::time::timeout(while_up, self.call_failed.notified()).await;
            }
            if self.unavailable_for().is_some() {
                tokio::time::sleep(while_down).await;
            }
            self.probe(client).await;
        }
    }

    fn record(&self, verdict: Result<(), String>) {
        let until = verdict.is_err().then(|| Instant::now() + VERDICT_LIFE);
        let was_down = std::mem::replace(&mut *self.down_until.lock(), until).is_some();
        match verdict {
            Err(cause) if !was_down => {
                tracing::warn!(cause, "the upstream is down; buyers get 503 until it is back");
            }
            Ok(()) if was_down => tracing::info!("the upstream is back"),
            _ => {}
        }
    }
}
