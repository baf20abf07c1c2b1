//! What the checks after C1 work with.

use std::sync::Arc;

use serde_json::Value;
use stellar_agent_chain::{Rpc, local_devnet};
use stellar_agent_protocol::manifest::Service;
use stellar_agent_protocol::{Manifest, Network};
use tokio::sync::OnceCell;

use crate::client::{Call, Client, JobKey};
use crate::inputs::{InputSource, Inputs, Plan};
use crate::notes::Stop;
use crate::{Options, Progress};

/// A provider whose manifest is sound enough to probe it.
pub(crate) struct Context {
    pub(crate) options: Arc<Options>,
    pub(crate) client: Client,
    pub(crate) manifest_url: String,
    pub(crate) manifest: Manifest,
    /// Whether C1 passed. Nothing is paid otherwise.
    pub(crate) manifest_passed: bool,
    pub(crate) plan: Plan,
    pub(crate) rpc: OnceCell<Rpc>,
}

/// A service with an input that matches its schema.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub(crate) service: &'a Service,
    pub(crate) input: &'a Value,
    pub(crate) source: InputSource,
}

impl Context {
    pub(crate) fn network(&self) -> Network {
        self.manifest.payment_option().network
    }

    /// The operator's node, once it has said that it serves the provider's network.
    pub(crate) async fn rpc(&self) -> Result<&Rpc, Stop> {
        let connect = async || Ok(Rpc::connect(self.rpc_url().await?, self.network()).await?);
        self.rpc.get_or_try_init(connect).await
    }

    async fn rpc_url(&self) -> Result<String, Stop> {
        if let Some(url) = &self.options.rpc {
            return Ok(url.clone());
        }
        if self.options.dev
            && let Some(origin) = local_devnet(self.network()).await
        {
            self.options.tell(&Progress::Notice(format!("using the devnet at {origin}")));
            return Ok(format!("{origin}/rpc"));
        }
        let url = self.network().default_rpc_url().map(String::from);
        url.ok_or_else(|| Stop::skip("pubnet has no default RPC node; name one with --rpc"))
    }

    /// Each service, with what there is to send it.
    pub(crate) fn services(&self) -> impl Iterator<Item = (&Service, &Inputs)> {
        self.manifest.services.iter().zip(&self.plan.inputs)
    }

    /// The service to load.
    pub(crate) fn target(&self) -> Result<Target<'_>, Stop> {
        let index = self.plan.target.clone().map_err(Stop::Skip)?;
        let service = &self.manifest.services[index];
        let Some((input, source)) = &self.plan.inputs[index].valid else {
            return Err(Stop::skip(format!(
                "there is no input for {}; add an example to it, or pass --input",
                service.name
            )));
        };
        Ok(Target { service, input, source: *source })
    }

    /// The service to pay for. An input made up from a schema may mean nothing to the service, and
    /// a job that fails on one would prove nothing.
    pub(crate) fn paid_target(&self) -> Result<Target<'_>, Stop> {
        if !self.manifest_passed {
            return Err(Stop::skip("C1 did not pass, so nothing is paid"));
        }
        let target = self.target()?;
        if target.source == InputSource::Sample {
            return Err(Stop::skip(format!(
                "{} has no example to pay for; add one, or pass --input",
                target.service.name
            )));
        }
        Ok(target)
    }

    /// create-job for `service`, without a payment.
    pub(crate) fn create_job(&self, service: &Service, key: &JobKey, input: &Value) -> Call {
        Call::create_job(self.manifest.create_job_url(&service.name), key, input)
    }
}
