//! An API to sell, and a config that sells it.

use std::future::pending;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use stellar_agent_gateway::Gateway;
use stellar_agent_transport::http::Request;
use stellar_agent_transport::{Bytes, HttpClient, Limits, Server};
use tower::ServiceExt;

pub struct Shop {
    pub url: String,
    calls: Arc<AtomicUsize>,
}

impl Shop {
    /// It shouts `text` back, and fails on "fail".
    pub async fn open() -> Self {
        let calls = Arc::new(AtomicUsize::new(0));
        let counter = calls.clone();
        let shout = async move |Json(input): Json<Value>| {
            counter.fetch_add(1, Ordering::SeqCst);
            match input["text"].as_str().unwrap() {
                "fail" => Err(StatusCode::INTERNAL_SERVER_ERROR),
                text => Ok(Json(json!({ "text": text.to_uppercase() }))),
            }
        };
        let server = Server::bind(([127, 0, 0, 1], 0).into(), None).await.unwrap();
        let url = format!("{}/shout", server.url());
        tokio::spawn(server.serve(Router::new().route("/shout", post(shout)), pending()));
        Self { url, calls }
    }

    pub fn calls(&self) -> usize {
        self.calls.load(Ordering::SeqCst)
    }

    /// Its payee, address and facilitator are variables.
    pub fn config(&self) -> Value {
        let text = json!({
            "type": "object",
            "properties": { "text": { "type": "string", "maxLength": 100 } },
            "required": ["text"],
        });
        json!({
            "baseUrl": "env:BASE_URL",
            "network": "stellar:testnet",
            "payTo": "env:PAY_TO",
            "facilitator": "env:FACILITATOR_URL",
            "provider": { "name": "Shop" },
            "listen": { "host": "127.0.0.1", "port": 0 },
            "services": [{
                "name": "shout",
                "description": "Shouts a text.",
                "price": "0.01",
                "charge": "on-success",
                "expectedDurationSeconds": 5,
                "inputSchema": text,
                "outputSchema": text,
                "examples": [{ "input": { "text": "hello" }, "output": { "text": "HELLO" } }],
                "upstream": { "url": self.url },
            }],
        })
    }
}

/// A public address, which answers 404 until a gateway is deployed behind it.
pub struct Host(Arc<OnceLock<Router>>);

impl Host {
    pub fn serve(server: Server) -> Self {
        let site = Arc::new(OnceLock::<Router>::new());
        let served = site.clone();
        let front = Router::new().fallback(async move |request: axum::extract::Request| {
            served.get().cloned().unwrap_or_default().oneshot(request).await
        });
        tokio::spawn(server.serve(front, pending()));
        Self(site)
    }

    pub fn deploy(&self, gateway: &Gateway) {
        self.0.set(gateway.router()).unwrap();
    }
}

/// The body of a 200 answer.
pub async fn get(http: &HttpClient, url: &str) -> Option<Bytes> {
    let limits = Limits { deadline: std::time::Duration::from_secs(60), max_body: 1 << 20 };
    let answer = http.send(Request::get(url).body(Bytes::new()).unwrap(), limits).await.ok()?;
    (answer.status() == 200).then(|| answer.into_body())
}
