//! The seller's side of an x402 facilitator.

use std::time::Duration;

use axum::http::{
    HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri, header,
};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use stellar_agent_protocol::{
    Network,
    x402::{self, PaymentRequired, SettleResponse, Supported, VerifyResponse, reason},
};
use stellar_agent_transport::{Causes, HttpClient, HttpError, Limits};

use crate::{StartError, text::shortened};

/// Verifying is one simulation. A buyer who waits longer is better served by a 503.
const VERIFY_DEADLINE: Duration = Duration::from_secs(15);
/// Answers are a few hundred bytes; `/supported` may list many networks and signers.
const MAX_ANSWER_BYTES: usize = 1 << 20;

/// The bodies of `/verify` and `/settle` for one service, lacking only the transaction.
///
/// They carry our own resource and extensions, never the buyer's echo of them, since catalogs fill
/// themselves from settled payments.
pub(crate) struct RequestTemplate {
    verify: String,
    settle: String,
}

impl RequestTemplate {
    pub fn new(challenge: &PaymentRequired) -> Self {
        let accepted = json!(challenge.accepts.first());
        let (version, resource) = (x402::VERSION, json!(challenge.resource));
        let start = |extensions: Value| {
            format!(
                r#"{{"x402Version":{version},"paymentRequirements":{accepted},"paymentPayload":{{"x402Version":{version},"resource":{resource},"accepted":{accepted},"extensions":{extensions},"payload":{{"transaction":""#
            )
        };
        let extensions = challenge.extensions.clone().unwrap_or_default();
        Self { verify: start(json!({})), settle: start(extensions.into()) }
    }

    /// `transaction` has been decoded as base64, so it needs no escaping.
    fn complete(start: &str, transaction: &str) -> Bytes {
        [start, transaction, r#""}}}"#].concat().into()
    }
}

/// The facilitator gave no verdict.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Outage {
    #[error(transparent)]
    Http(#[from] HttpError),
    #[error("it answered {0}; give it a valid API key (FACILITATOR_API_KEY)")]
    Unauthorized(StatusCode),
    #[error("it answered {0} without a verdict")]
    NoVerdict(StatusCode),
}

/// Checks the facilitator at `url` as a starting provider does: it must settle `exact` payments on
/// `network`, and pay their fees.
pub async fn check_facilitator(
    url: &str,
    headers: &[(String, String)],
    network: Network,
) -> Result<(), StartError> {
    Facilitator::connect(url, headers, network).await.map(drop)
}

pub(crate) struct Facilitator {
    http: HttpClient,
    headers: HeaderMap,
    supported: Uri,
    verify: Uri,
    settle: Uri,
}

impl Facilitator {
    /// Checks that the facilitator at `url` settles `exact` payments on `network`.
    pub async fn connect(
        url: &str,
        headers: &[(String, String)],
        network: Network,
    ) -> Result<Self, StartError> {
        let facilitator = Self {
            http: HttpClient::trusted(),
            headers: header_map(headers)?,
            supported: endpoint(url, "supported")?,
            verify: endpoint(url, "verify")?,
            settle: endpoint(url, "settle")?,
        };
        let answer =
            facilitator.call(Method::GET, &facilitator.supported, Bytes::new(), VERIFY_DEADLINE);
        let supported = answer.await.and_then(|answer| verdict::<Supported>(&answer));
        let problem = match supported.as_ref().map(|supported| supported.exact(network)) {
            Ok(Some(kind)) if kind.are_fees_sponsored() => return Ok(facilitator),
            Ok(Some(_)) => "it does not pay the network's fees; choose one that does".to_owned(),
            Ok(None) => format!("it does not settle exact payments on {network}; choose another"),
            Err(outage @ Outage::Unauthorized(_)) => outage.to_string(),
            Err(outage) => format!("{}; check its URL (FACILITATOR_URL)", Causes(outage)),
        };
        Err(StartError::Facilitator(problem))
    }

    pub async fn verify(
        &self,
        template: &RequestTemplate,
        transaction: &str,
    ) -> Result<VerifyResponse, Outage> {
        let request = RequestTemplate::complete(&template.verify, transaction);
        let answer = self.call(Method::POST, &self.verify, request, VERIFY_DEADLINE).await?;
        let status = answer.status();
        let verdict: VerifyResponse = verdict(&answer)?;
        // Stock facilitators report their own RPC outage as an invalid payment. Passed on as a 402,
        // that would have the buyer sign another.
        let is_own_fault = verdict.invalid_reason.as_deref()
            == Some(reason::UNEXPECTED_VERIFY_ERROR)
            || status.is_server_error()
            || status == StatusCode::TOO_MANY_REQUESTS;
        if is_own_fault || (verdict.is_valid && !status.is_success()) {
            return Err(Outage::NoVerdict(status));
        }
        Ok(verdict)
    }

    pub async fn settle(
        &self,
        template: &RequestTemplate,
        transaction: &str,
        deadline: Duration,
    ) -> Result<SettleResponse, Outage> {
        let request = RequestTemplate::complete(&template.settle, transaction);
        let answer = self.call(Method::POST, &self.settle, request, deadline).await?;
        if let Some(reason) = listing_rejection(answer.headers()) {
            tracing::warn!(%reason, "the facilitator's Bazaar catalog rejected the listing");
        }
        verdict(&answer)
    }

    async fn call(
        &self,
        method: Method,
        uri: &Uri,
        body: Bytes,
        deadline: Duration,
    ) -> Result<Response<Bytes>, Outage> {
        let mut request = Request::new(body);
        *request.method_mut() = method;
        *request.uri_mut() = uri.clone();
        *request.headers_mut() = self.headers.clone();
        Ok(self.http.send(request, Limits { deadline, max_body: MAX_ANSWER_BYTES }).await?)
    }
}

/// A verdict counts whatever the status: some facilitators refuse with 200, others with 400.
fn verdict<T: DeserializeOwned>(answer: &Response<Bytes>) -> Result<T, Outage> {
    match answer.status() {
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
            Err(Outage::Unauthorized(status))
        }
        status => serde_json::from_slice(answer.body()).map_err(|_| Outage::NoVerdict(status)),
    }
}

/// Why a Bazaar catalog will not list the service, if it says so.
fn listing_rejection(headers: &HeaderMap) -> Option<String> {
    let responses: Value = x402::decode_header(headers.get("extension-responses")?).ok()?;
    let bazaar = responses.get("bazaar").filter(|bazaar| bazaar["status"] == "rejected")?;
    Some(shortened(bazaar["rejectedReason"].as_str().unwrap_or("none given"), 200).into_owned())
}

fn endpoint(url: &str, name: &str) -> Result<Uri, StartError> {
    let join = || {
        let mut url = url::Url::parse(url).ok()?;
        url.path_segments_mut().ok()?.pop_if_empty().push(name);
        url.as_str().parse().ok()
    };
    join().ok_or_else(|| StartError::Setting("the facilitator URL is not a URL".into()))
}

fn header_map(headers: &[(String, String)]) -> Result<HeaderMap, StartError> {
    let json = (header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let mut map = HeaderMap::from_iter([json]);
    for (name, value) in headers {
        let (Ok(key), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value))
        else {
            let problem = format!("the facilitator header {name:?} has an invalid name or value");
            return Err(StartError::Setting(problem));
        };
        value.set_sensitive(true);
        map.append(key, value);
    }
    Ok(map)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rejected_listing_is_reported_with_its_reason_as_plain_text() {
        let rejection = |bazaar| {
            let value = x402::encode_header(&json!({ "bazaar": bazaar })).try_into().unwrap();
            listing_rejection(&HeaderMap::from_iter([(
                HeaderName::from_static("extension-responses"),
                value,
            )]))
        };
        assert_eq!(rejection(json!({ "status": "success" })), None);
        let rejected = json!({ "status": "rejected", "rejectedReason": "bad\u{1b}schema" });
        assert_eq!(rejection(rejected).as_deref(), Some("bad schema"));
    }
}
