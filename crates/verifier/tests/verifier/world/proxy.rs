//! Stands in front of a provider, to record its requests and falsify its answers.

use std::io;
use std::sync::Arc;

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};
use stellar_agent_protocol::{Problem, ProblemCode, header, manifest, problem, x402};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Endpoint {
    Manifest,
    CreateJob,
    CheckStatus,
    GetResult,
    Preflight,
    Other,
}

/// A request.
#[derive(Debug, Clone)]
pub struct Seen {
    pub endpoint: Endpoint,
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Seen {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn payment(&self) -> Option<&str> {
        self.header(header::PAYMENT_SIGNATURE)
    }

    pub fn token(&self) -> Option<&str> {
        self.header(header::JOB_TOKEN)
    }

    /// The job that it creates or reads.
    pub fn job(&self) -> Option<&str> {
        let read = || self.path.split_once("/jobs/")?.1.split('/').next();
        self.header(header::IDEMPOTENCY_KEY).or_else(read)
    }
}

/// An answer, for a test to change or make up.
#[derive(Debug, Clone, Default)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// The connection breaks instead.
    pub is_lost: bool,
}

impl Reply {
    /// An error as a conforming provider gives it.
    pub fn problem(code: ProblemCode) -> Self {
        let mut reply = Self::new(code.status(), &json!(Problem::new(code.clone())));
        reply.set_header("content-type", problem::CONTENT_TYPE);
        if code.is_retryable() {
            reply.set_header("retry-after", "1");
        }
        reply
    }

    /// JSON, with open CORS.
    pub fn new(status: u16, body: &Value) -> Self {
        let mut reply = Self { status, body: body.to_string().into(), ..Self::default() };
        reply.set_header("content-type", "application/json");
        reply.set_header("access-control-allow-origin", "*");
        reply.set_header("access-control-expose-headers", &header::CORS_EXPOSED.join(", "));
        reply
    }

    pub fn lost() -> Self {
        Self { is_lost: true, ..Self::default() }
    }

    pub fn set_header(&mut self, name: &'static str, value: &str) {
        self.headers.insert(name, value.try_into().unwrap());
    }

    /// `null` if the body is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn edit_json(&mut self, edit: impl FnOnce(&mut Value)) {
        let mut body = serde_json::from_slice(&self.body).unwrap();
        edit(&mut body);
        self.body = body.to_string().into();
    }

    /// Does nothing unless there is a challenge.
    pub fn edit_challenge(&mut self, edit: impl FnOnce(&mut Value)) {
        if let Some(value) = self.headers.get(header::PAYMENT_REQUIRED) {
            let mut challenge = x402::decode_header(value).unwrap();
            edit(&mut challenge);
            self.set_header(header::PAYMENT_REQUIRED, &x402::encode_header(&challenge));
        }
    }
}

impl IntoResponse for Reply {
    fn into_response(mut self) -> Response {
        if self.is_lost {
            let broken = futures_util::stream::iter([Err::<Bytes, _>(io::Error::other("lost"))]);
            return Body::from_stream(broken).into_response();
        }
        self.headers.remove("content-length");
        let mut response = Response::new(self.body.into());
        *response.status_mut() = StatusCode::from_u16(self.status).unwrap();
        *response.headers_mut() = self.headers;
        response
    }
}

type Intercept = Box<dyn FnMut(&mut Seen) -> Option<Reply> + Send>;
type Tamper = Box<dyn FnMut(&Seen, &mut Reply) + Send>;

#[derive(Default)]
pub(super) struct Proxy {
    pub requests: Mutex<Vec<Seen>>,
    pub intercepts: Mutex<Vec<Intercept>>,
    pub tampers: Mutex<Vec<Tamper>>,
}

pub(super) async fn relay(State(proxy): State<Arc<Proxy>>, request: Request, next: Next) -> Reply {
    let (mut head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, usize::MAX).await else { return Reply::lost() };
    let path = head.uri.path().to_owned();
    let endpoint = match head.method {
        Method::OPTIONS => Endpoint::Preflight,
        Method::POST => Endpoint::CreateJob,
        _ if path == manifest::DEFAULT_PATH => Endpoint::Manifest,
        _ if path.ends_with("/result") => Endpoint::GetResult,
        _ if path.contains("/jobs/") => Endpoint::CheckStatus,
        _ => Endpoint::Other,
    };
    let seen = Seen { endpoint, path, headers: head.headers.clone(), body };
    proxy.requests.lock().push(seen.clone());

    let mut passed = seen.clone();
    if let Some(reply) = proxy.intercepts.lock().iter_mut().find_map(|hook| hook(&mut passed)) {
        return reply;
    }
    head.headers = passed.headers;
    if passed.body != seen.body {
        head.headers.insert("content-length", passed.body.len().into());
    }
    let (head, body) = next.run(Request::from_parts(head, passed.body.into())).await.into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap().into();
    let mut reply =
        Reply { status: head.status.into(), headers: head.headers, body, is_lost: false };
    proxy.tampers.lock().iter_mut().for_each(|hook| hook(&seen, &mut reply));
    reply
}
