//! One broken rule.

use stellar_agent_protocol::{self as protocol, Severity};

use crate::Rule;
use crate::client::Exchange;

/// The members of a manifest and a challenge. Any other name in a JSON Pointer is the provider's.
const KNOWN_MEMBERS: &str = "accepts agentId amount areFeesSponsored asset baseUrl bazaar capacity \
    charge concurrency dataUse description examples expectedDurationSeconds extensions extra \
    homepage input inputSchema jobs maxInputBytes maxQueueWaitSeconds maxTimeoutSeconds name \
    network output outputSchema payTo payment price protocol provider resource retentionSeconds \
    scheme services standard storesInputs tags termsUrl title trainsOnInputs url x402Version";

/// One broken rule. In a [`Report`](crate::Report), each text is one printable line, and holds no
/// job token, payment or secret key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    /// The rule.
    pub rule: Rule,
    /// Whether it fails the check.
    pub severity: Severity,
    /// What was wrong, in the verifier's own words. This is what a receipt holds.
    pub message: String,
    /// The request, for the developer.
    pub sent: Option<String>,
    /// The answer, for the developer. It quotes the provider, so it is never published.
    pub seen: Option<String>,
}

impl Finding {
    /// A broken MUST. `message` may quote a provider only through [`plain`](crate::text::plain).
    pub(crate) fn fail(rule: Rule, message: impl Into<String>) -> Self {
        Self { rule, severity: Severity::Fail, message: message.into(), sent: None, seen: None }
    }

    /// An unmet SHOULD.
    pub(crate) fn warn(rule: Rule, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warn, ..Self::fail(rule, message) }
    }

    /// Adds the request and answer that show it.
    pub(crate) fn during(self, exchange: &Exchange) -> Self {
        Self { sent: Some(exchange.sent()), seen: Some(exchange.seen()), ..self }
    }

    /// Says what was seen, in words that may be the provider's.
    pub(crate) fn seeing(self, seen: impl Into<String>) -> Self {
        Self { seen: Some(seen.into()), ..self }
    }

    /// A finding of the protocol's rules about `document`, a manifest or a challenge.
    pub(crate) fn in_document(found: &protocol::Finding, document: &serde_json::Value) -> Self {
        let rule = Rule::from_id(found.rule).unwrap_or(Rule::M9);
        // These messages can quote the document.
        let what = match rule {
            Rule::M3 => "is not I-JSON of at most 256 KiB",
            Rule::M5 => "is not a plain HTTPS URL on the manifest's origin",
            Rule::M9 if found.pointer.contains("Schema") => "is not valid JSON Schema 2020-12",
            Rule::S5 => "is not self-contained JSON Schema 2020-12",
            Rule::S9 => "does not match the service's schema",
            Rule::SchemaCompiles => "does not compile",
            Rule::P5 => "is not the create-job URL",
            _ => &found.message,
        };
        let message = match known_part(&found.pointer).as_str() {
            "" if what == found.message => what.to_owned(),
            "" => format!("the document {what}"),
            pointer => format!("{pointer} {what}"),
        };
        let mut seen = Vec::new();
        let in_full = format!("{} {}", found.pointer, found.message);
        if in_full.trim_start() != message {
            seen.push(in_full.trim_start().to_owned());
        }
        if let Some(value) = document.pointer(&found.pointer).filter(|value| !value.is_null()) {
            seen.push(format!("the value is {value}"));
        }
        let seen = (!seen.is_empty()).then(|| seen.join("; "));
        Self { rule, severity: found.severity, message, sent: None, seen }
    }
}

/// `pointer` as far as the standard chose its names.
fn known_part(pointer: &str) -> String {
    let is_known = |name: &str| {
        name.parse::<u8>().is_ok() || KNOWN_MEMBERS.split(' ').any(|known| known == name)
    };
    let mut known = String::new();
    for name in pointer.split('/').skip(1) {
        if !is_known(name) {
            return known + "/…";
        }
        known.extend(["/", name]);
    }
    known
}
