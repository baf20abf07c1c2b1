//! Every rule that can be judged from a manifest and its URL (§2.4).

use std::collections::HashSet;
use std::sync::LazyLock;

use serde_json::Value;

use super::{Manifest, Mode, urls};
use crate::schema::{Budget, Schema, SchemaErrorKind, shape};
use crate::{Address, Charge, Findings, STANDARD, documents, json, pointer};

const URL_FIELDS: [&str; 3] = ["/baseUrl", "/provider/homepage", "/provider/termsUrl"];

static FIELDS: LazyLock<Schema> = LazyLock::new(documents::compiled::<Manifest>);

/// Compiles the schemas that the first [`check`] would, which takes some milliseconds. A short-lived
/// program can have a thread do it while the manifest is on its way.
pub fn prepare() {
    LazyLock::force(&FIELDS);
}

/// Checks a manifest that was served from `manifest_url`. It may be used if no finding is a
/// failure.
pub fn check(document: &Value, manifest_url: &str, mode: Mode) -> Findings {
    let mut findings = Findings::default();
    let manifest_url = urls::manifest_url(manifest_url, mode, &mut findings);
    if let Err(error) = json::canonical(document) {
        findings.fail("M3", error.pointer(), error.kind().to_string());
        return findings;
    }
    if document["standard"].as_str().is_some_and(is_another_version) {
        findings.fail("M8", "/standard", format!("is another version than {STANDARD}"));
        return findings;
    }

    check_fields(document, mode, &mut findings);
    if let Some(base_url) = document["baseUrl"].as_str() {
        urls::check_base_url(base_url, manifest_url.as_ref(), &mut findings);
    }
    let option = &document["payment"]["accepts"][0];
    if option["payTo"].as_str().is_some_and(|pay_to| pay_to.parse::<Address>().is_err()) {
        findings.fail(
            "P11",
            "/payment/accepts/0/payTo",
            "has a wrong checksum; copy the address again",
        );
    }
    check_extensions(document, "", &mut findings);

    let mut names = HashSet::new();
    let mut budget = Budget::for_value(document);
    let services = document["services"].as_array().into_iter().flatten();
    // A manifest with more has failed already, and compiling all their schemas would take long.
    for (index, service) in services.take(super::MAX_SERVICES).enumerate() {
        let at = format!("/services/{index}");
        if service["name"].as_str().is_some_and(|name| !names.insert(name)) {
            findings.fail("M7", &format!("{at}/name"), "is the name of an earlier service");
        }
        check_duration(service, option, &at, &mut findings);
        check_extensions(service, &at, &mut findings);
        for side in ["input", "output"] {
            check_side(service, side, &at, &mut budget, &mut findings);
        }
    }
    findings
}

fn is_another_version(standard: &str) -> bool {
    let name = |standard: &str| standard.split_once('@').map(|(name, _)| name.to_owned());
    standard != STANDARD && name(standard) == name(STANDARD)
}

/// M9: the field tables, which the types state as a JSON Schema.
fn check_fields(written: &Value, mode: Mode, findings: &mut Findings) {
    let mut document = written.clone();
    for field in URL_FIELDS {
        if let Some(Value::String(url)) = document.pointer_mut(field)
            && mode == Mode::Development
            && Mode::for_url(url) == Mode::Development
        {
            *url = url.replacen("http://", "https://", 1);
        }
    }
    for error in FIELDS.validate(&document).err().unwrap_or_default() {
        let is_present = document.pointer(&error.pointer).is_some();
        match explain(&error.pointer).filter(|_| is_present) {
            Some(("M5", advice)) => {
                urls::fail_base_url(
                    written["baseUrl"].as_str().unwrap_or_default(),
                    advice,
                    findings,
                );
            }
            Some((rule, message)) => findings.fail(rule, &error.pointer, message),
            None => findings.fail("M9", &error.pointer, error.message),
        }
    }
}

/// The rule and the advice for fields that have a rule of their own, or an unreadable pattern.
fn explain(pointer: &str) -> Option<(&'static str, &'static str)> {
    let path: Vec<_> = pointer.split('/').skip(1).collect();
    Some(match path.as_slice() {
        ["baseUrl"] => (
            "M5",
            "must be an https:// URL of at most 300 characters, with no user info, query, fragment, \
             empty segment or final slash; loopback http:// needs development mode",
        ),
        ["provider", "homepage" | "termsUrl"] => {
            ("M6", "must be an https:// URL of at most 300 characters, with no user info")
        }
        ["payment", "accepts"] => ("P1", "must list exactly one payment option"),
        ["payment", "accepts", _, "amount"] => {
            ("P1", "is not allowed; each service states its price")
        }
        ["payment", "accepts", _, "payTo"] => ("M9", "must be an account (G…) or a contract (C…)"),
        ["provider", "name"] | ["services", _, "title"] => {
            ("M9", "must be one line of 1 to 120 characters")
        }
        ["services", _, "name"] => {
            ("M9", "must be 1 to 64 of a-z, 0-9, - and _, and start with a letter or a digit")
        }
        ["services", _, "price", "amount"] => {
            ("M9", r#"must be a string of base units above zero, such as "100000" for 0.01 USDC"#)
        }
        _ => return None,
    })
}

/// S4–S7 and S9 for the input or the output of a service.
fn check_side(
    service: &Value,
    side: &str,
    service_at: &str,
    budget: &mut Budget,
    findings: &mut Findings,
) {
    let Some(source) = service.get(format!("{side}Schema")) else { return };
    let at = format!("{service_at}/{side}Schema");
    if source["type"] != "object" {
        return findings.fail("S4", &at, r#"must have "type": "object" at its root"#);
    }
    let schema = match Schema::compile(source) {
        Ok(schema) => schema,
        Err(error) => {
            let rule = match error.kind {
                SchemaErrorKind::NotSelfContained => "S5",
                SchemaErrorKind::TooLarge => "S6",
                SchemaErrorKind::Invalid => "M9",
                SchemaErrorKind::Unusable => "§3.3",
            };
            return findings.fail(rule, &(at + &error.pointer), error.message);
        }
    };
    check_portability(source, &at, findings);

    for (index, example) in service["examples"].as_array().into_iter().flatten().enumerate() {
        let Some(example) = example.get(side) else { continue };
        if let Err(errors) = schema.validate_within(example, budget)
            && let Some(first) = errors.first()
        {
            let at = format!("{service_at}/examples/{index}/{side}");
            findings.fail("S9", &at, format!("fails {side}Schema: {first}"));
        }
    }
}

/// S7.
fn check_portability(schema: &Value, schema_at: &str, findings: &mut Findings) {
    for (at, subschema) in shape::subschemas(schema).unwrap_or_default() {
        let at_root: &[&str] = if at.is_empty() { &["oneOf", "allOf"] } else { &[] };
        for keyword in ["if", "then", "else", "patternProperties"].iter().chain(at_root) {
            if subschema.schema.get(keyword).is_some() {
                let at = format!("{schema_at}{at}/{keyword}");
                findings.warn(
                    "S7",
                    &at,
                    "is better avoided: many tool-calling models cannot use it",
                );
            }
        }
    }
}

/// S2.
fn check_duration(service: &Value, option: &Value, at: &str, findings: &mut Findings) {
    if service["charge"] == Charge::OnSuccess.as_str()
        && let Some(duration) = service["expectedDurationSeconds"].as_f64()
        && let Some(timeout) = option["maxTimeoutSeconds"].as_f64()
        && duration > timeout / 2.0
    {
        findings.warn(
            "S2",
            &format!("{at}/expectedDurationSeconds"),
            "is over half of maxTimeoutSeconds, so the payment may lapse before the work ends; \
             raise the timeout or charge upfront",
        );
    }
}

/// X1.
fn check_extensions(owner: &Value, at: &str, findings: &mut Findings) {
    let is_label = |label: &str| {
        label.starts_with(|c: char| c.is_ascii_alphanumeric())
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
    };
    for (key, _) in owner["extensions"].as_object().into_iter().flatten() {
        if !key.contains('.') || !key.split('.').all(is_label) {
            let at = pointer::child(&format!("{at}/extensions"), key);
            findings.warn("X1", &at, "should be a reverse-DNS name, such as com.example.sla");
        }
    }
}
