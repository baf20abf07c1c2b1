use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use http::header::CONTENT_TYPE;
use metrics_exporter_prometheus::{BuildError, Matcher, PrometheusBuilder, PrometheusHandle};

use crate::{Server, ServerError};

/// From a database write to a job that waits several ledgers.
const SECONDS_BUCKETS: &[f64] =
    &[0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 7.5, 10.0, 15.0, 30.0, 60.0, 300.0];
/// How often samples are folded into histograms; unfolded, they grow until the next scrape.
const UPKEEP_INTERVAL: Duration = Duration::from_secs(5);

/// Why metrics are not being served.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MetricsError {
    /// The process already has a recorder.
    #[error("cannot install the metrics recorder")]
    Recorder(#[from] BuildError),
    /// The metrics address cannot be used.
    #[error("cannot serve metrics")]
    Server(#[from] ServerError),
}

/// Collects what the process reports through the `metrics` crate, for Prometheus.
///
/// Metrics reveal a seller's takings, so they get a listener of their own, not a public route.
#[derive(Clone, Debug)]
pub struct Metrics(PrometheusHandle);

impl Metrics {
    /// Installs the process's recorder. Histograms named `…_seconds` get buckets.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    pub fn install() -> Result<Self, MetricsError> {
        let handle = PrometheusBuilder::new()
            .set_buckets_for_metric(Matcher::Suffix("_seconds".into()), SECONDS_BUCKETS)?
            .install_recorder()?;
        let upkeep = handle.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(UPKEEP_INTERVAL).await;
                upkeep.run_upkeep();
            }
        });
        Ok(Self(handle))
    }

    /// `GET /metrics`, without authentication.
    pub fn router(&self) -> Router {
        let handle = self.0.clone();
        let render =
            || async move { ([(CONTENT_TYPE, "text/plain; version=0.0.4")], handle.render()) };
        Router::new().route("/metrics", get(render))
    }

    /// Serves `/metrics` on `address` until the runtime ends, and returns the address bound.
    pub async fn listen(&self, address: SocketAddr) -> Result<SocketAddr, MetricsError> {
        let server = Server::bind(address, None).await?;
        let address = server.local_addr();
        tokio::spawn(server.serve(self.router(), std::future::pending()));
        Ok(address)
    }
}
