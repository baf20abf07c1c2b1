//! J17: whether a browser could have read an answer.

use stellar_agent_protocol::header::{CORS_ALLOWED, CORS_EXPOSED};

use crate::client::{BROWSER_ORIGIN, Endpoint, Exchange};
use crate::{Finding, Rule};

const ALLOW_ORIGIN: &str = "access-control-allow-origin";
const ALLOW_HEADERS: &str = "access-control-allow-headers";
const EXPOSE_HEADERS: &str = "access-control-expose-headers";

pub(super) fn judge(answer: &Exchange) -> Option<Finding> {
    let message = format!("{} {}", answer.call.name(), fault(answer)?);
    let headers = [ALLOW_ORIGIN, ALLOW_HEADERS, EXPOSE_HEADERS]
        .map(|name| format!("{name}: {}", answer.header(name).unwrap_or("(absent)")));
    let seen = format!("{} | {}", answer.status, headers.join(" | "));
    Some(Finding::warn(Rule::J17, message).during(answer).seeing(seen))
}

/// Browsers allow GET and POST whatever methods a preflight lists.
fn fault(answer: &Exchange) -> Option<String> {
    let is_open = matches!(answer.header(ALLOW_ORIGIN), Some("*" | BROWSER_ORIGIN));
    let is_success = (200..300).contains(&answer.status);
    match answer.call.endpoint {
        Endpoint::Document => None,
        Endpoint::Manifest if !is_success => None,
        Endpoint::Preflight if !is_success => Some(format!("answered {}", answer.status)),
        _ if !is_open => Some("does not allow every origin".to_owned()),
        Endpoint::Manifest => None,
        Endpoint::Preflight => unlisted(answer, ALLOW_HEADERS, CORS_ALLOWED)
            .map(|names| format!("does not allow the headers {names}")),
        Endpoint::CreateJob | Endpoint::ReadJob => {
            let sent = CORS_EXPOSED.into_iter().filter(|name| answer.headers.contains_key(*name));
            unlisted(answer, EXPOSE_HEADERS, sent).map(|names| format!("does not expose {names}"))
        }
    }
}

fn unlisted(
    answer: &Exchange,
    header: &str,
    wanted: impl IntoIterator<Item = &'static str>,
) -> Option<String> {
    let listed = answer.header_list(header);
    let is_missing = |name: &&str| !listed.iter().any(|item| item == name || item == "*");
    let missing: Vec<_> = wanted.into_iter().filter(is_missing).collect();
    (!missing.is_empty()).then(|| missing.join(", "))
}
