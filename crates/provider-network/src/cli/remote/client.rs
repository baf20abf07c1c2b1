//! Requests to a running network.

use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use http::{HeaderValue, Method, Request, header};
use serde_json::Value;
use stellar_agent_payment_client::terminal;
use stellar_agent_transport::{HttpClient, Limits, cli::UsageError};
use url::{Host, Url};

use super::answer::text;
use crate::{cli::site::variable, providers::rules::check_id, secrets::Secret};

/// A sweep waits for several ledgers, and a page of providers carries their schemas.
const LIMITS: Limits = Limits { deadline: Duration::from_secs(300), max_body: 256 << 20 };
const MAX_MESSAGE_CHARS: usize = 1000;

/// A running network.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct Remote {
    /// The network's URL
    #[arg(long, env = "PROVIDER_NETWORK_URL", value_parser = network_url)]
    url: Url,
}

impl Remote {
    pub(super) fn with(&self, bearer: Option<Secret>) -> Client {
        let base = self.url.as_str().trim_end_matches('/').to_owned();
        Client { http: HttpClient::trusted(), base, bearer }
    }

    pub(super) fn operator(&self) -> Result<Client> {
        let token = variable("OPERATOR_TOKEN")
            .ok_or_else(|| UsageError::new("set OPERATOR_TOKEN to the network's operator token"))?;
        Ok(self.with(Some(token)))
    }
}

fn network_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| format!("{error}; give https://HOST"))?;
    let is_loopback = match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    if !(url.scheme() == "https" || url.scheme() == "http" && is_loopback) {
        return Err("secrets travel to it, so use https://, or http:// on this machine".into());
    }
    let is_bare =
        url.query().is_none() && url.fragment().is_none() && !url.authority().contains('@');
    is_bare.then_some(url).ok_or("give it without credentials, a query or a fragment".into())
}

/// Parses a provider id, which is then safe in a path.
pub(super) fn provider_id(text: &str) -> Result<String, String> {
    check_id(text).map(|()| text.to_owned())
}

/// The network's own word that it did not do what was asked.
#[derive(Debug, thiserror::Error)]
#[error("{message} ({code})")]
pub(super) struct Refusal {
    pub code: String,
    message: String,
}

pub(super) struct Client {
    http: HttpClient,
    base: String,
    bearer: Option<Secret>,
}

impl Client {
    /// A path without a leading slash is under `/v1/provider-network/`.
    pub async fn get(&self, path: &str) -> Result<Value> {
        self.send(Method::GET, path, String::new()).await
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Value> {
        self.send(Method::POST, path, body.to_string()).await
    }

    async fn send(&self, method: Method, path: &str, body: String) -> Result<Value> {
        let base = &self.base;
        let prefix = if path.starts_with('/') { "" } else { "/v1/provider-network/" };
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{base}{prefix}{path}"))
            .header(header::CONTENT_TYPE, "application/json");
        if let Some(bearer) = &self.bearer {
            let value = HeaderValue::try_from(format!("Bearer {}", bearer.expose()))
                .map_err(|_| UsageError::new("the secret or token must be one line of text"))?;
            request = request.header(header::AUTHORIZATION, value);
        }
        let response =
            self.http.send(request.body(body.into())?, LIMITS).await.map_err(|error| {
                let advice = match error.never_sent() {
                    true => "cannot reach the network; check --url",
                    false => "the network's answer was lost, but it may have done what was asked",
                };
                anyhow::Error::new(error).context(advice)
            })?;
        let status = response.status();
        let answer: Value = serde_json::from_slice(response.body()).unwrap_or_default();
        match (answer["ok"].is_boolean(), status.is_success()) {
            (true, true) => Ok(answer),
            (true, false) => {
                let said = |key| terminal::one_line(&text(&answer[key]), MAX_MESSAGE_CHARS);
                Err(Refusal { code: said("error"), message: said("message") }.into())
            }
            _ => bail!("{base} answered {status}, and not as a provider network does; check --url"),
        }
    }
}
