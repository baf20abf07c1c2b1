//! The API behind a service.

use std::{collections::BTreeMap, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use stellar_agent_provider_kit::{Job, Service, ServiceError};
use stellar_agent_transport::{Bytes, HttpClient, Limits, http::Request};

use crate::config::{Environment, Fault, ServiceConfig};

const LIMITS: Limits = Limits { deadline: Duration::from_secs(600), max_body: 1024 * 1024 };

/// The API call that does a service's work.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
pub struct UpstreamConfig {
    /// Where the input is sent, or `env:NAME`.
    pub url: String,
    /// Headers for every call. A value may be `env:NAME`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
}

impl UpstreamConfig {
    /// A service with `entry`'s name, description and price that calls this upstream. The caller
    /// adds the other terms. Faults point into the `upstream` object. It starts no task.
    pub(crate) fn service(
        &self,
        entry: &ServiceConfig,
        _input_schema: &Value,
        environment: &Environment,
    ) -> Result<Service, Vec<Fault>> {
        let resolve = |pointer, text| environment.resolve(pointer, text).map_err(|f| vec![f]);
        let url = resolve("/url", &self.url)?;
        let headers = (self.headers.iter())
            .map(|(name, value)| Ok((name.clone(), resolve("/headers", value)?)))
            .collect::<Result<Vec<_>, Vec<Fault>>>()?;
        let client = HttpClient::trusted();
        let call = move |input: Value, job: Job| {
            let request = (headers.iter())
                .fold(Request::post(&url), |request, (name, value)| request.header(name, value))
                .header("content-type", "application/json")
                .header("idempotency-key", job.id().to_string())
                .body(Bytes::from(input.to_string()));
            let client = client.clone();
            async move {
                let answer = client.send(request?, LIMITS).await?;
                if !answer.status().is_success() {
                    return Err(ServiceError::public("The upstream refused the job."));
                }
                Ok(serde_json::from_slice::<Value>(answer.body())?)
            }
        };
        Ok(Service::new(&entry.name, &entry.description, &entry.price, call))
    }
}
