//! HTTP messages held whole, so that they can be kept and sent again.

use std::net::Shutdown;

use anyhow::{Result, anyhow};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::header::{
    CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, HOST, HeaderValue, TRANSFER_ENCODING,
};
use hyper::{HeaderMap, Method, StatusCode, body::Incoming};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpStream;

/// Above the RPC's limit, which is the largest of any request here.
const MAX_REQUEST_BYTES: usize = 1024 * 1024;

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Request {
    pub async fn read(request: hyper::Request<Incoming>) -> Result<Self> {
        let (head, body) = request.into_parts();
        let body = Limited::new(body, MAX_REQUEST_BYTES).collect().await;
        Ok(Self {
            method: head.method,
            path: head.uri.to_string(),
            headers: end_to_end(head.headers),
            body: body.map_err(|error| anyhow!(error))?.to_bytes(),
        })
    }

    pub fn header(&self, name: &str) -> Option<String> {
        Some(self.headers.get(name)?.to_str().ok()?.to_owned())
    }

    pub async fn send(&self, http: &reqwest::Client, origin: &str) -> Result<Answer> {
        let request = http.request(self.method.clone(), format!("{origin}{}", self.path));
        let response = request.headers(self.headers.clone()).body(self.body.clone()).send().await?;
        let (status, headers) = (response.status(), end_to_end(response.headers().clone()));
        Ok(Answer { status, headers, body: response.bytes().await? })
    }

    /// Hangs up once `sender_left`, but only in one direction: the server sees its client go, and
    /// an answer that it writes all the same is still read.
    pub async fn send_until(&self, origin: &str, sender_left: impl Future) -> Result<Answer> {
        let host = origin.trim_start_matches("http://");
        let socket = TcpStream::connect(host).await?.into_std()?;
        let io = TokioIo::new(TcpStream::from_std(socket.try_clone()?)?);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(io).await?;
        let request = hyper::Request::builder().method(&self.method).uri(&self.path);
        let mut request = request.body(Full::new(self.body.clone()))?;
        *request.headers_mut() = self.headers.clone();
        request.headers_mut().insert(HOST, host.parse()?);
        let exchange = async {
            let (head, body) = sender.send_request(request).await?.into_parts();
            let (status, headers) = (head.status, end_to_end(head.headers));
            Ok(Answer { status, headers, body: body.collect().await?.to_bytes() })
        };
        let hang_up = async {
            sender_left.await;
            socket.shutdown(Shutdown::Write)
        };
        let plumbing = async {
            let _ = tokio::join!(connection, hang_up);
            std::future::pending().await
        };
        tokio::select! {
            answer = exchange => answer,
            never = plumbing => never,
        }
    }
}

impl Answer {
    pub fn of(json: &Value) -> Self {
        let headers = [(CONTENT_TYPE, HeaderValue::from_static("application/json"))];
        let headers = headers.into_iter().collect();
        Self { status: StatusCode::OK, headers, body: json.to_string().into() }
    }

    /// Null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn into_response(self) -> hyper::Response<Full<Bytes>> {
        let mut response = hyper::Response::new(Full::new(self.body));
        (*response.status_mut(), *response.headers_mut()) = (self.status, self.headers);
        response
    }
}

fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    for name in [CONNECTION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING] {
        headers.remove(name);
    }
    headers
}
