//! Stands in front of the provider, to lose, delay and falsify its answers.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde_json::Value;
use stellar_agent_protocol::{header, x402};
use tokio::sync::Notify;

type Edit = Arc<dyn Fn(&mut Value) + Send + Sync>;

#[derive(Clone)]
pub enum Fault {
    /// Answers this status in the provider's place.
    Answer(u16),
    /// Answers this status and JSON in the provider's place.
    Invent(u16, Value),
    /// Lets the provider work, then answers this status.
    Replace(u16),
    /// Lets the provider work, then cuts the connection.
    Cut,
    /// Lets the provider work, then tells `Proxy::swallowed` and never answers.
    Swallow,
    /// Edits the provider's JSON.
    EditBody(Edit),
    /// Answers 402 with this challenge in the provider's place.
    Challenge(Value),
    /// Edits the provider's challenge.
    EditChallenge(Edit),
}

#[derive(Default)]
pub struct Proxy {
    /// Faults for the next unpaid create-job requests.
    pub on_quote: Mutex<VecDeque<Fault>>,
    /// Faults for the next requests that carry a job's token.
    pub on_job: Mutex<VecDeque<Fault>>,
    /// The fault for every such request after those.
    pub ever_after: Mutex<Option<Fault>>,
    /// The `PAYMENT-SIGNATURE` of each paid request.
    pub payments: Mutex<Vec<String>>,
    /// The `Job-Token` of each request.
    pub tokens: Mutex<Vec<String>>,
    pub swallowed: Notify,
}

pub async fn intercept(State(proxy): State<Arc<Proxy>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap().to_owned());
    let (payment, token) = (text(header::PAYMENT_SIGNATURE), text(header::JOB_TOKEN));
    let fault = if token.is_some() {
        proxy.on_job.lock().pop_front().or_else(|| proxy.ever_after.lock().clone())
    } else if request.method() == Method::POST {
        proxy.on_quote.lock().pop_front()
    } else {
        None
    };
    proxy.payments.lock().extend(payment);
    proxy.tokens.lock().extend(token);

    let answer = |code, body: String| {
        (StatusCode::from_u16(code).unwrap(), [("retry-after", "1")], body).into_response()
    };
    let mut response = match &fault {
        Some(Fault::Answer(code)) => return answer(*code, String::new()),
        Some(Fault::Invent(code, body)) => return answer(*code, body.to_string()),
        Some(Fault::Challenge(challenge)) => {
            let challenge = [(header::PAYMENT_REQUIRED, x402::encode_header(challenge))];
            return (StatusCode::PAYMENT_REQUIRED, challenge).into_response();
        }
        _ => next.run(request).await,
    };
    match fault {
        Some(Fault::Replace(code)) => answer(code, String::new()),
        Some(Fault::Cut) => {
            let broken = futures_util::stream::iter([Err::<String, _>(io::Error::other("cut"))]);
            Body::from_stream(broken).into_response()
        }
        Some(Fault::Swallow) => {
            proxy.swallowed.notify_one();
            std::future::pending().await
        }
        Some(Fault::EditBody(edit)) => {
            let code = response.status().as_u16();
            let body = to_bytes(response.into_body(), usize::MAX).await.unwrap();
            let mut body = serde_json::from_slice(&body).unwrap();
            edit(&mut body);
            answer(code, body.to_string())
        }
        Some(Fault::EditChallenge(edit)) => {
            let value = response.headers_mut().get_mut(header::PAYMENT_REQUIRED).unwrap();
            let mut challenge = x402::decode_header(&*value).unwrap();
            edit(&mut challenge);
            *value = x402::encode_header(&challenge).try_into().unwrap();
            response
        }
        _ => response,
    }
}
