use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stellar_agent_provider_kit::{Capacity, Job, Service, ServiceError};
use tokio::sync::{Semaphore, SemaphorePermit, watch};

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Text {
    #[schemars(length(max = 1000))]
    text: String,
}

/// Returns its input, unless that asks for trouble.
async fn respond(Text { text }: Text, job: Job) -> Result<Text, ServiceError> {
    match text.as_str() {
        "fail" => Err("the upstream key sk-secret was refused".into()),
        "explain" => Err(ServiceError::public("Only English is spoken.")),
        "panic" => panic!("a bug in the handler"),
        "invalid" => Ok(Text { text: "x".repeat(1001) }),
        "run" => Ok(Text { text: job.run().to_string() }),
        _ => Ok(Text { text }),
    }
}

/// Charged up front.
pub fn echo() -> Service {
    Service::new("echo", "Returns its input.", "0.01", respond)
}

pub fn on_success(service: Service) -> Service {
    service.on_success(Duration::from_secs(1)).timeout(Duration::from_secs(120))
}

pub fn slots(concurrency: u32, max_queued: u32) -> Capacity {
    Capacity { concurrency, max_queued, ..Capacity::default() }
}

/// Holds handlers until a test lets them through.
#[derive(Clone)]
pub struct Gate {
    passes: Arc<Semaphore>,
    arrivals: watch::Sender<Vec<Job>>,
}

impl Gate {
    pub fn closed() -> Self {
        Self { passes: Arc::new(Semaphore::new(0)), arrivals: watch::Sender::default() }
    }

    /// Like [`echo`], behind this gate. create-job answers without waiting for it.
    pub fn service(&self, name: &str) -> Service {
        let gate = self.clone();
        let handler = move |input: Text, job: Job| {
            let gate = gate.clone();
            async move {
                gate.pass(&job).await?;
                respond(input, job).await
            }
        };
        Service::new(name, "Returns its input, in time.", "0.01", handler).hold(Duration::ZERO)
    }

    pub async fn pass(&self, job: &Job) -> Result<(), ServiceError> {
        self.arrivals.send_modify(|arrivals| arrivals.push(job.clone()));
        tokio::select! {
            pass = self.passes.acquire() => Ok(pass.map(SemaphorePermit::forget)?),
            () = job.stopped() => Err("told to stop".into()),
        }
    }

    pub fn echo(&self) -> Service {
        self.service("echo")
    }

    pub fn let_through(&self, handlers: usize) {
        self.passes.add_permits(handlers);
    }

    /// Every run that has begun, in order.
    pub fn arrivals(&self) -> Vec<Job> {
        self.arrivals.borrow().clone()
    }

    pub async fn wait_for_arrivals(&self, count: usize) {
        self.arrivals.subscribe().wait_for(|arrivals| arrivals.len() >= count).await.unwrap();
    }
}
