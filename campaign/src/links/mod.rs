//! The proxies that stand on every link, and drop, delay and repeat what crosses it.

mod lag;
mod lies;
mod message;
pub mod postgres;
mod witness;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, bail};
use fastrand::Rng;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

pub use lag::Past;
use message::{Answer, Request};

use crate::run::Run;
use crate::schedule::{Fault, Weather, dice};
use crate::supervisor::Address;

/// What is behind a link, and so what else can go wrong on it.
pub enum Behind {
    Rpc(Arc<Past>),
    Facilitator(lies::Memory),
    /// The seller of this name, and the link to its facilitators.
    Seller(&'static str, Arc<Link>),
    Api,
}

impl Behind {
    pub fn facilitator() -> Self {
        Self::Facilitator(lies::Memory::default())
    }
}

/// An HTTP proxy with a fixed address, which spreads requests over the servers that are alive.
pub struct Link {
    pub url: String,
    run: Arc<Run>,
    name: String,
    behind: Behind,
    servers: Mutex<Vec<Address>>,
    requests: AtomicU64,
}

impl Link {
    pub async fn open(run: &Arc<Run>, name: &str, behind: Behind) -> Result<Arc<Self>> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let link = Arc::new(Self {
            url: format!("http://{}", listener.local_addr()?),
            run: run.clone(),
            name: name.to_owned(),
            behind,
            servers: Mutex::default(),
            requests: AtomicU64::new(0),
        });
        run.spawn(link.clone().accept(listener));
        Ok(link)
    }

    pub fn lead_to(&self, server: &Address) {
        self.servers.lock().push(server.clone());
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        loop {
            let stream = match listener.accept().await {
                Ok((stream, _)) => stream,
                Err(error) => return self.run.trouble(format!("link {}: {error}", self.name)),
            };
            let _ = stream.set_nodelay(true);
            let link = self.clone();
            // An error from the service closes the connection without an answer.
            let service = service_fn(move |request| {
                let link = link.clone();
                async move {
                    let answer = link.carry(Request::read(request).await?).await?;
                    anyhow::Ok(answer.into_response())
                }
            });
            let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
            self.run.spawn(async move { drop(connection.await) });
        }
    }

    async fn carry(self: Arc<Self>, request: Request) -> Result<Answer> {
        if matches!(self.behind, Behind::Facilitator(_)) && request.path == "/settle" {
            self.run.evidence.lock().settling.extend(lies::envelope_in(&request));
        }
        let seed = self.run.options.seed;
        let mut dice = dice(seed, &self.name, self.requests.fetch_add(1, Ordering::Relaxed));
        let weather = Weather::at(seed, &format!("{} weather", self.name), self.run.storm_age());
        let fault = weather.fault(&mut dice);
        if let Some(fault) = fault {
            self.run.count(fault.name());
        }
        let deceives = weather.deceives(&mut dice);
        let deliver = |dice: Rng| self.clone().deliver(request.clone(), deceives, dice);
        match fault {
            None => deliver(dice).await,
            Some(Fault::DropRequest) => {
                if let Behind::Seller(seller, _) = self.behind {
                    witness::note(&self.run, seller, &request, None, false, None);
                }
                bail!("dropped")
            }
            Some(Fault::DropAnswer) => deliver(dice).await.and_then(|_| bail!("dropped")),
            Some(Fault::HangUp(after)) => timeout(after, deliver(dice)).await?,
            Some(Fault::DelayRequest(wait)) => self.later(wait, deliver(dice)).await?,
            Some(Fault::DelayAnswer(wait)) => {
                let answer = deliver(dice).await;
                sleep(wait).await;
                answer
            }
            Some(Fault::Repeat(wait)) => {
                drop(self.later(wait, deliver(dice.fork())));
                deliver(dice).await
            }
        }
    }

    /// A message that is on its way arrives even if its sender has died.
    fn later(
        &self,
        wait: std::time::Duration,
        delivery: impl Future<Output = Result<Answer>> + Send + 'static,
    ) -> oneshot::Receiver<Result<Answer>> {
        let (answer, receiver) = oneshot::channel();
        self.run.spawn(async move {
            sleep(wait).await;
            let _ = answer.send(delivery.await);
        });
        receiver
    }

    async fn deliver(
        self: Arc<Self>,
        request: Request,
        deceives: bool,
        mut dice: Rng,
    ) -> Result<Answer> {
        match &self.behind {
            Behind::Rpc(past) => lag::answer(&self, past, &request, deceives, &mut dice).await,
            Behind::Facilitator(memory) => {
                lies::answer(&self, memory, &request, deceives, &mut dice).await
            }
            Behind::Seller(seller, facilitator) => {
                witness::answer(&self, seller, facilitator, &request, deceives, &mut dice).await
            }
            Behind::Api => self.forward(&request, &mut dice).await,
        }
    }

    async fn forward(&self, request: &Request, dice: &mut Rng) -> Result<Answer> {
        request.send(&self.run.http, &self.any_server(dice)?).await
    }

    fn any_server(&self, dice: &mut Rng) -> Result<String> {
        let alive: Vec<_> =
            self.servers.lock().iter().filter_map(|server| server.borrow().clone()).collect();
        dice.choice(alive).context("no server is alive")
    }
}
