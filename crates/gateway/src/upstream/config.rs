//! The `upstream` key of a service, as it is written.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

/// The API that does a service's work, and how a buyer's input becomes a request to it.
#[skip_serializing_none]
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
pub struct UpstreamConfig {
    /// Where to send the request, or `env:NAME`. `{field}` in its path is filled from the input.
    pub url: String,
    /// Appended to the path of `url`. It may hold `{field}` too.
    pub path: Option<String>,
    /// The HTTP method. Default `POST`.
    pub method: Option<String>,
    /// Headers for every request. A value may be `env:NAME`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// Query parameters, each with the input field that fills it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub query: BTreeMap<String, String>,
    /// Query parameters for every request, such as an API key. A value may be `env:NAME`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub secret_query: BTreeMap<String, String>,
    /// Headers, each with the input field that fills it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub input_headers: BTreeMap<String, String>,
    /// What the body holds. Default: `rest` for POST, PUT and PATCH, else `none`.
    pub body: Option<BodySource>,
    /// How the body is written. Default `json`.
    pub encoding: Option<Encoding>,
    /// Whether sending one job's request twice does no harm. It is then retried after any outage.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub idempotent: bool,
    /// The largest answer. Default 10 MiB; at most 256 MiB.
    pub max_answer_bytes: Option<usize>,
    /// A URL that answers a GET with 2xx while the API works, or `env:NAME`.
    pub health_url: Option<String>,
    /// For an API that answers with a job id: how to follow that job.
    pub poll: Option<PollConfig>,
}

/// Shows nothing, since a URL or header may be a credential.
impl std::fmt::Debug for UpstreamConfig {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("UpstreamConfig").finish_non_exhaustive()
    }
}

/// What a request's body holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum BodySource {
    /// The input, without the fields used in the path, query and headers.
    Rest,
    /// Nothing.
    None,
    /// The value of this input field.
    Field(String),
}

/// How a request's body is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Encoding {
    /// `application/json`.
    #[default]
    Json,
    /// `application/x-www-form-urlencoded`.
    Form,
}

/// How to follow a job at the API. Places in an answer are JSON Pointers, such as `/job/id`.
#[skip_serializing_none]
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
pub struct PollConfig {
    /// Where the first answer holds the job's id.
    pub id: String,
    /// Where to ask how the job is doing.
    pub check: JobEndpoint,
    /// Where that answer holds the job's state.
    pub state: String,
    /// The states of a job that has succeeded.
    pub succeeded: Vec<Value>,
    /// The states of a job that has failed. Any other state is waited on.
    pub failed: Vec<Value>,
    /// Where the last answer holds the output. Default: all of it.
    pub output: Option<String>,
    /// Where to fetch the output, if the last answer does not hold it.
    pub result: Option<JobEndpoint>,
    /// Seconds between checks, from 0.05 to 3600. Default 1.
    pub interval_seconds: Option<f64>,
}

/// A GET about one job. Its id fills `{id}` in the path, or the query parameter `idQuery`.
#[skip_serializing_none]
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
pub struct JobEndpoint {
    /// A URL or `env:NAME`. Default: the upstream's `url`.
    pub url: Option<String>,
    /// Appended to the path of the URL.
    pub path: Option<String>,
    /// The query parameter that takes the id.
    pub id_query: Option<String>,
}
