//! Asking the caller to pay.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::CallToolResult;
use serde_json::{Value, json};
use stellar_agent_payment_client::Trouble;
use stellar_agent_protocol::x402::{self, PaymentRequired, Resource};
use stellar_agent_protocol::{challenge, header, manifest};
use stellar_agent_transport::http::header::CONTENT_TYPE;
use stellar_agent_transport::http::{Request, StatusCode};
use stellar_agent_transport::{Bytes, Limits};
use tokio::time::timeout;

use super::link::Link;
use super::ticket;
use crate::{Catalog, Listed, content};

const LIMITS: Limits = Limits { deadline: Duration::from_secs(30), max_body: manifest::MAX_BYTES };
/// What reading a manifest again may add to a call.
pub(super) const REFRESH_WAIT: Duration = Duration::from_secs(5);
/// Longer than any reason that x402 defines.
const MAX_REASON_BYTES: usize = 100;

/// The answer to an unpaid call. The provider sees the input first, so that nobody signs for a job
/// that it would refuse.
pub(super) async fn ask(
    catalog: &Catalog,
    link: &Link,
    listed: Arc<Listed>,
    input: Bytes,
) -> CallToolResult {
    let limit = listed.service().input_limit();
    if input.len() > limit {
        let size = input.len();
        return content::error(format!("The arguments are {size} bytes; this tool takes {limit}."));
    }
    let asked = match providers_challenge(link, &listed, input).await {
        Ok(asked) => asked,
        Err(Trouble::Problem(problem)) => {
            return content::problem("The provider will not take this call.", &problem);
        }
        Err(trouble) => return content::error(format!("No price was given: {trouble}.")),
    };
    let agrees = |listed: &Arc<Listed>| {
        challenge::check(&asked, &listed.manifest, listed.service()).into_result().is_ok()
    };
    if agrees(&listed) {
        return of(&listed, "Payment required");
    }
    let _ = timeout(REFRESH_WAIT, catalog.refresh_provider(&listed.manifest_url)).await;
    match catalog.get(&listed.tool.name).filter(agrees) {
        Some(listed) => of(&listed, "Payment required; the terms have changed"),
        None => content::error("The provider asks for other terms than it publishes. Do not pay."),
    }
}

async fn providers_challenge(link: &Link, listed: &Listed, input: Bytes) -> Result<Value, Trouble> {
    let unreadable = || Trouble::Unexpected(StatusCode::PAYMENT_REQUIRED.as_u16());
    let request = Request::post(listed.manifest.create_job_url(&listed.service().name));
    let request = request.header(CONTENT_TYPE, "application/json").body(input);
    let response = link.send(request.map_err(|_| unreadable())?, LIMITS).await?;
    if response.status() != StatusCode::PAYMENT_REQUIRED {
        return Err(Trouble::of(&response));
    }
    let asked = response.headers().get(header::PAYMENT_REQUIRED).ok_or_else(unreadable)?;
    x402::decode_header(asked).map_err(Trouble::InvalidChallenge)
}

/// A challenge on the listed terms. It cannot be fenced, so a provider's `reason` is repeated only
/// if it looks like a code.
pub(super) fn refusing(listed: &Listed, reason: &str) -> CallToolResult {
    let is_code = reason.len() <= MAX_REASON_BYTES
        && reason.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    of(listed, if is_code { reason } else { "payment_refused" })
}

fn of(listed: &Listed, error: &str) -> CallToolResult {
    let resource = Resource::new(format!("mcp://tool/{}", listed.tool.name));
    let mut challenge =
        PaymentRequired::new(resource, listed.manifest.requirements(listed.service()));
    challenge.error = Some(error.to_owned());
    challenge.extensions = Some(ticket::offer_secret(&listed.manifest_url));
    CallToolResult::structured_error(json!(challenge))
}
