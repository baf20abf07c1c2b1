//! One replica, and requests to it.

use std::time::Duration;

use http::{HeaderMap, Request, request::Builder};
use serde_json::{Value, json};
use stellar_agent_provider_network::{Network, Options, StartError};
use stellar_agent_transport::{Bytes, HttpClient, Limits, Server};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{OPERATOR_TOKEN, REGISTRATION_TOKEN, World};

/// A replica on a port of its own. Dropping it begins a graceful stop.
pub struct Node {
    pub url: String,
    pub network: Network,
    stop: DropGuard,
    served: JoinHandle<()>,
}

/// A registered provider.
#[derive(Clone, Debug)]
pub struct Member {
    pub id: String,
    pub secret: String,
    pub registration: i64,
    /// Empty if it has none.
    pub payout_address: String,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    /// `Null` if it is not JSON.
    pub body: Value,
    pub bytes: Bytes,
}

impl Answer {
    /// The body of a success.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert_eq!((self.status / 100, &self.body["ok"]), (2, &json!(true)), "{}", self.body);
        self.body
    }

    /// The message of a refusal.
    #[track_caller]
    pub fn refused(&self, status: u16, code: &str) -> &str {
        let seen = (self.status, &self.body["ok"], &self.body["error"]);
        assert_eq!(seen, (status, &json!(false), &json!(code)), "{}", self.body);
        self.body["message"].as_str().unwrap()
    }
}

pub async fn send(request: Builder, body: impl Into<Bytes>) -> Answer {
    let limits = Limits { deadline: Duration::from_secs(90), max_body: 32 << 20 };
    let response = HttpClient::trusted().send(request.body(body.into()).unwrap(), limits).await;
    let (head, bytes) = response.unwrap().into_parts();
    let body = serde_json::from_slice(&bytes).unwrap_or_default();
    Answer { status: head.status.as_u16(), headers: head.headers, body, bytes }
}

impl Node {
    pub async fn start(
        world: &World,
        adjust: impl FnOnce(&mut Options),
    ) -> Result<Self, StartError> {
        let server = Server::bind(([127, 0, 0, 1], 0).into(), None).await.unwrap();
        let url = server.url();
        let mut options = world.options(url.clone());
        adjust(&mut options);
        let (network, stop) = (Network::start(options).await?, CancellationToken::new());
        let (serving, stopped) = (network.clone(), stop.clone().cancelled_owned());
        let served = tokio::spawn(async move { serving.serve(server, stopped).await });
        Ok(Self { url, network, stop: stop.drop_guard(), served })
    }

    pub async fn stop(self) {
        drop(self.stop);
        self.served.await.unwrap();
    }

    /// A path without a leading slash is under `/v1/provider-network/`.
    pub fn request(&self, method: &str, path: &str, bearer: Option<&str>) -> Builder {
        let base = if path.starts_with('/') { "" } else { "/v1/provider-network/" };
        let request = Request::builder().method(method).uri(format!("{}{base}{path}", self.url));
        bearer
            .iter()
            .fold(request, |it, token| it.header("authorization", format!("Bearer {token}")))
    }

    pub async fn get(&self, path: &str, bearer: Option<&str>) -> Answer {
        send(self.request("GET", path, bearer), "").await
    }

    pub async fn post(&self, path: &str, bearer: Option<&str>, body: Value) -> Answer {
        let request = self.request("POST", path, bearer).header("content-type", "application/json");
        send(request, body.to_string()).await
    }

    /// A POST with the operator token.
    pub async fn operate(&self, path: &str, body: Value) -> Answer {
        self.post(path, Some(OPERATOR_TOKEN), body).await
    }

    pub async fn set_status(&self, id: &str, status: &str) -> Answer {
        self.operate(&format!("providers/{id}/status"), json!({ "status": status })).await
    }

    /// Registers a new provider, which is left pending.
    pub async fn register(&self, body: Value) -> Member {
        let answer = self.post("register", Some(REGISTRATION_TOKEN), body).await.ok();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Member {
            id: text(&answer["provider_id"]),
            secret: text(&answer["owner_secret"]),
            registration: answer["provider"]["registration"].as_i64().unwrap(),
            payout_address: text(&answer["provider"]["payout_address"]),
        }
    }

    /// Sends `changes` as the provider's owner.
    pub async fn update(&self, member: &Member, mut changes: Value) -> Answer {
        changes["provider_id"] = member.id.as_str().into();
        changes["owner_secret"] = member.secret.as_str().into();
        self.post("register", Some(REGISTRATION_TOKEN), changes).await
    }
}
