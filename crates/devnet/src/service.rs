//! The devnet's threads. It has a runtime of its own, so it neither blocks its caller's nor needs it.

use std::{
    sync::{Arc, atomic::Ordering},
    thread::{self, JoinHandle},
    time::Duration,
};

use axum::{Router, extract::Request, middleware::map_request};
use stellar_agent_transport::{Server, health_router_with};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::{
    DevnetBuilder, DevnetError,
    closer::{Closer, CloserHandle},
    facilitator, funding,
    ledger::rules::Rules,
    node::Node,
    rpc,
};

/// The host recurses through 100 nested contract calls, which unoptimised builds need room for.
const STACK_BYTES: usize = 64 << 20;
/// These only move bytes; host work runs on the blocking pool.
const NETWORK_THREADS: usize = 2;
/// Calls being worked on at once; the rest wait their turn.
const MAX_BLOCKING_THREADS: usize = 64;

/// What a started devnet offers.
pub struct Ready {
    pub node: Arc<Node>,
    pub closer: CloserHandle,
    pub url: String,
}

#[derive(Clone, Default)]
struct Signals {
    /// Stop listening, and finish running requests.
    drain: CancellationToken,
    /// Stop at once.
    abort: CancellationToken,
    finished: CancellationToken,
}

/// Dropping it waits until the port and the data folder are free again.
pub struct Service {
    signals: Signals,
    thread: Option<JoinHandle<()>>,
}

impl Service {
    pub async fn start(settings: DevnetBuilder) -> Result<(Self, Ready), DevnetError> {
        let (report, outcome) = oneshot::channel();
        let signals = Signals::default();
        let thread = spawn("devnet", {
            let signals = signals.clone();
            move || {
                let _finished = signals.finished.drop_guard_ref();
                let mut report = Some(report);
                let mut tell = |outcome| drop(report.take().map(|report| report.send(outcome)));
                if let Err(error) = run(settings, &signals, |ready| tell(Ok(ready))) {
                    tell(Err(error));
                }
            }
        })?;
        let service = Self { signals, thread: Some(thread) };
        Ok((service, outcome.await.map_err(DevnetError::start)??))
    }

    pub async fn drain(&self) {
        self.signals.drain.cancel();
        self.signals.finished.cancelled().await;
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.signals.abort.cancel();
        drop(self.thread.take().map(JoinHandle::join));
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>, DevnetError> {
    let thread = thread::Builder::new().name(name.to_owned()).stack_size(STACK_BYTES);
    thread.spawn(work).map_err(DevnetError::start)
}

fn run(
    settings: DevnetBuilder,
    signals: &Signals,
    on_ready: impl FnOnce(Ready),
) -> Result<(), DevnetError> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(NETWORK_THREADS)
        .max_blocking_threads(MAX_BLOCKING_THREADS)
        .thread_name("devnet-rpc")
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()
        .map_err(DevnetError::start)?;
    let server = runtime.block_on(Server::bind(settings.address, settings.tls.clone()))?;
    let rules = Rules::new(settings.network, settings.capacity, settings.ttl, settings.interval);
    let rules = rules.map_err(DevnetError::start)?;
    let (closer, handle) =
        Closer::open(rules, &settings.registries, settings.history, settings.data_dir.as_deref())?;
    let ready = Ready { node: closer.node.clone(), closer: handle.clone(), url: server.url() };
    let interval = settings.interval;
    let closer_thread = spawn("devnet-closer", move || closer.run(interval))?;

    let serving = serve(&settings, server, ready, signals, on_ready);
    let outcome = runtime.block_on(signals.abort.run_until_cancelled(serving));
    handle.stop();
    runtime.shutdown_timeout(Duration::ZERO);
    drop(closer_thread.join());
    outcome.unwrap_or(Ok(()))
}

async fn serve(
    settings: &DevnetBuilder,
    server: Server,
    ready: Ready,
    signals: &Signals,
    on_ready: impl FnOnce(Ready),
) -> Result<(), DevnetError> {
    let Ready { node, closer, url } = &ready;
    let rpc = rpc::router(node.clone(), format!("{url}/friendbot"));
    let mut router = counted(rpc.clone(), node.clone())
        .merge(funding::router(node.clone(), closer.clone()))
        .merge(health(node.clone()));
    if settings.channels > 0 {
        let routes = facilitator::start(settings.network, settings.channels, rpc, closer).await?;
        router = router.nest("/facilitator", routes);
    }
    on_ready(ready);
    server.serve(router, signals.drain.cancelled()).await;
    Ok(())
}

fn counted(rpc: Router, node: Arc<Node>) -> Router {
    rpc.route_layer(map_request(move |request: Request| {
        node.rpc_requests.fetch_add(1, Ordering::Relaxed);
        async { request }
    }))
}

fn health(node: Arc<Node>) -> Router {
    health_router_with(move || {
        let is_halted = *node.halted.borrow();
        async move { if is_halted { Err(DevnetError::Stopped.to_string()) } else { Ok(()) } }
    })
}
