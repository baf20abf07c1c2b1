//! `test-vectors/`. The standard's published vectors have the same layout, and share the runners.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use stellar_agent_protocol::verification::{Document, DocumentError};
use stellar_agent_protocol::x402::{self, PaymentPayload, PaymentRequired, SettleResponse};
use stellar_agent_protocol::{
    Amount, Charge, Charged, Digest, FailureCode, Finding, Hashed, JobId, JobStatus, JobToken,
    JobView, Manifest, Mode, ProblemCode, ValidationRequest, VerificationReceipt, binding_hash,
    challenge, header, json, manifest,
};

use crate::documents::shipped;

pub fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

pub fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

pub fn ours(name: &str) -> Value {
    json::parse(read(&checkout().join(format!("test-vectors/{name}.json"))).as_bytes())
        .expect("I-JSON")
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().filter(|items| !items.is_empty()).expect("a list with entries")
}

pub fn text(value: &Value) -> &str {
    value.as_str().expect("a string")
}

pub fn bytes(value: &Value) -> Vec<u8> {
    value.to_string().into_bytes()
}

pub fn patched(base: &Value, case: &Value) -> Value {
    let patch: json_patch::Patch = serde_json::from_value(case["patch"].clone()).expect("a patch");
    let mut document = base.clone();
    json_patch::patch(&mut document, &patch).expect("the patch applies");
    document
}

fn canonical(value: &Value) -> String {
    String::from_utf8(json::canonical(value).expect("shallow")).expect("UTF-8")
}

fn assert_findings<'a>(found: impl Iterator<Item = &'a Finding>, case: &Value, key: &str) {
    let found: Vec<_> = found.collect();
    let expected = case[key].as_array().into_iter().flatten();
    assert_eq!(
        found.iter().map(|finding| (finding.rule, &*finding.pointer)).collect::<BTreeSet<_>>(),
        expected.map(|finding| (text(&finding["rule"]), text(&finding["pointer"]))).collect(),
        "{key} of {}: {found:?}",
        case["name"],
    );
}

pub fn run_canonical_json(vectors: &Value) {
    let double = |case: &Value| {
        f64::from_bits(u64::from_str_radix(text(&case["ieee754"]), 16).expect("hex"))
    };
    for case in list(&vectors["cases"]) {
        let value = json::parse(text(&case["json"]).as_bytes()).expect("I-JSON");
        assert_eq!(canonical(&value), case["canonical"]);
        assert_eq!(json::canonical_hash(&value).expect("shallow").to_string(), case["sha256"]);
        let document = json::Document::parse(text(&case["json"]).as_bytes()).expect("I-JSON");
        assert_eq!(document.canonical_hash().expect("shallow").to_string(), case["sha256"]);
    }
    for case in list(&vectors["numbers"]) {
        assert_eq!(canonical(&json!(double(case))), case["canonical"]);
    }
    for case in list(&vectors["invalid"]) {
        let written = case["json"].as_str().map_or_else(|| double(case).to_string(), str::to_owned);
        assert!(json::parse(written.as_bytes()).is_err(), "{}", case["name"]);
    }
}

pub fn run_binding_hash(vectors: &Value) {
    for case in list(&vectors["cases"]) {
        let input = json::parse_exact(&bytes(&case["input"])).expect("exact");
        let hash = binding_hash(text(&case["service"]), &input).expect("safe numbers");
        assert_eq!(hash.to_string(), case["bindingHash"], "{}", case["name"]);
        assert_eq!(hash, Digest::of(text(&case["canonical"])));
    }
}

pub fn run_headers(vectors: &Value) {
    for (kind, is_valid) in [("valid", true), ("invalid", false)] {
        for key in list(&vectors["idempotencyKey"][kind]).iter().map(text) {
            let read_back = key.parse::<JobId>().ok().map(|id| id.to_string());
            assert_eq!(read_back.as_deref(), is_valid.then_some(key));
        }
        for token in list(&vectors["jobToken"][kind]).iter().map(text) {
            assert_eq!(token.parse::<JobToken>().is_ok(), is_valid, "{token}");
        }
    }
}

pub fn run_job_states(vectors: &Value) {
    for charge in Charge::ALL {
        let listed = |from: &str, to: JobStatus| {
            vectors["transitions"][charge.as_str()][from]
                .as_array()
                .expect("a list")
                .contains(&json!(to))
        };
        for to in JobStatus::ALL {
            assert_eq!(to.may_be_first(), listed("(new)", to), "{charge}: new to {to}");
            for from in JobStatus::ALL {
                assert_eq!(
                    from.may_become(to, charge),
                    listed(from.as_str(), to),
                    "{charge}: {from} to {to}"
                );
            }
        }
    }
    for row in list(&vectors["charged"]) {
        let charged = Charged::of(
            text(&row["status"]).parse().expect("a status"),
            text(&row["charge"]).parse().expect("a charge"),
            row["failureCode"].as_str().map(|code| code.parse().expect("a failure code")),
        );
        assert_eq!(json!(charged), row["charged"], "{row}");
    }
}

pub fn run_problems(vectors: &Value) {
    let problems = ProblemCode::HTTP.map(|code| {
        (code.to_string(), json!({ "status": code.status(), "retryAfter": code.is_retryable() }))
    });
    assert_eq!(Value::from_iter(problems), vectors["problems"]);
    assert_eq!(json!(FailureCode::ALL), vectors["jobFailures"]);
}

pub fn run_manifests(vectors: &Value) {
    let shipped = shipped("manifest");
    for case in list(&vectors["cases"]) {
        let base = &vectors["bases"][text(&case["base"])];
        let document = patched(&base["manifest"], case);
        let url = text(case.get("manifestUrl").unwrap_or(&base["manifestUrl"]));
        let mode = if case["development"] == true { Mode::Development } else { Mode::Production };

        let findings = manifest::check(&document, url, mode);
        assert_findings(findings.failures(), case, "violations");
        assert_findings(findings.warnings(), case, "warnings");
        match Manifest::read(&bytes(&document), url, mode) {
            Ok(manifest) => {
                assert_eq!(manifest.check(url, mode), findings.into_result().expect("valid"))
            }
            Err(refusal) => assert_eq!(refusal, findings.into_result().expect_err("invalid")),
        }
        if mode == Mode::Production {
            assert_eq!(
                shipped.is_valid(&document),
                case["checkedBy"] != "schema",
                "{}",
                case["name"]
            );
        }
    }
}

/// Returns each case with its warnings, which only our vectors list.
pub fn run_challenges(vectors: &Value) -> Vec<(&Value, Vec<Finding>)> {
    let url = text(&vectors["manifest"]["baseUrl"]);
    let manifest =
        Manifest::read(&bytes(&vectors["manifest"]), url, Mode::Production).expect("valid");
    let service = manifest.service(text(&vectors["service"])).expect("listed");
    let run = |case| {
        let document = patched(&vectors["challenge"], case);
        let findings = challenge::check(&document, &manifest, service);
        assert_findings(findings.failures(), case, "violations");
        if !findings.has_failures() {
            let typed: PaymentRequired = serde_json::from_value(document).expect("a challenge");
            assert_eq!(typed.accepts[0].exact(), Ok(manifest.terms(service)));
        }
        (case, findings.warnings().cloned().collect())
    };
    list(&vectors["cases"]).iter().map(run).collect()
}

pub fn run_validation_requests(vectors: &Value) {
    for case in list(&vectors["cases"]) {
        let request = Hashed::<ValidationRequest>::read(&bytes(&case["document"])).expect("valid");
        assert_eq!(request.canonical(), text(&case["canonical"]).as_bytes());
        assert_eq!(request.hash().to_string(), case["requestHash"]);
        assert_eq!(request.data_uri(), case["requestUri"]);
        assert_eq!(Hashed::from_data_uri(text(&case["requestUri"])).expect("valid"), request);
    }
    run_invalid::<ValidationRequest>(vectors);
}

fn run_invalid<T: Document>(vectors: &Value) {
    for case in list(&vectors["invalid"]) {
        let document = patched(&vectors["cases"][0]["document"], case);
        let Err(DocumentError::Invalid(errors)) = Hashed::<T>::read(&bytes(&document)) else {
            panic!("{} should be invalid", case["name"]);
        };
        if let Some(pointer) = case["pointer"].as_str() {
            assert_eq!(errors[0].pointer, pointer, "{}", case["name"]);
        }
    }
}

#[test]
fn canonical_json() {
    run_canonical_json(&ours("canonical-json"));
}

#[test]
fn binding_hashes() {
    run_binding_hash(&ours("binding-hash"));
}

#[test]
fn headers() {
    run_headers(&ours("headers"));
}

#[test]
fn job_states() {
    run_job_states(&ours("job-states"));
}

#[test]
fn problems() {
    run_problems(&ours("problems"));
}

#[test]
fn manifests() {
    run_manifests(&ours("manifests"));
}

#[test]
fn challenges() {
    for (case, warnings) in run_challenges(&ours("challenges")) {
        assert_findings(warnings.iter(), case, "warnings");
    }
}

#[test]
fn validation_requests() {
    run_validation_requests(&ours("validation-requests"));
}

#[test]
fn verification_receipts() {
    let vectors = ours("verification-receipts");
    for case in list(&vectors["cases"]) {
        let receipt = Hashed::<VerificationReceipt>::read(&bytes(&case["document"])).unwrap();
        assert_eq!(receipt.hash().to_string(), case["sha256"]);
        assert_eq!(*Hashed::new(&*receipt).unwrap(), *receipt);
    }
    run_invalid::<VerificationReceipt>(&vectors);
}

#[test]
fn input_numbers() {
    let vectors = ours("input-numbers");
    for case in list(&vectors["accepted"]) {
        let value = json::parse_exact(text(&case["literal"]).as_bytes()).unwrap();
        assert_eq!(canonical(&value), case["canonical"]);
    }
    for literal in list(&vectors["refused"]).iter().map(text) {
        let input = format!(r#"{{"a\"1.5": "2.5\\", "n": [7, 0.5, -3, {literal}]}}"#);
        let error = json::parse_exact(input.as_bytes()).expect_err(literal);
        assert!(error.is_inexact_number(), "{literal}: {error}");
        assert_eq!(error.pointer(), "/n/3");
    }
}

#[test]
fn amounts() {
    let vectors = ours("amounts");
    for case in list(&vectors["valid"]) {
        let amount = Amount::parse_usdc(text(&case["usdc"])).unwrap();
        assert_eq!(json!({ "usdc": amount.usdc().to_string(), "units": amount }), *case);
        assert_eq!(text(&case["units"]).parse(), Ok(amount));
    }
    for usdc in list(&vectors["invalidUsdc"]) {
        assert!(Amount::parse_usdc(text(usdc)).is_err(), "{usdc}");
    }
    for units in list(&vectors["invalidUnits"]) {
        assert!(text(units).parse::<Amount>().is_err(), "{units}");
    }
}

#[test]
fn job_views() {
    let shipped = shipped("job-view");
    for case in list(&ours("job-views")["cases"]) {
        let view: JobView = serde_json::from_slice(&bytes(&case["view"])).unwrap();
        assert_eq!(json!(view), case["view"]);
        assert!(shipped.is_valid(&case["view"]), "{}", case["name"]);
    }
}

#[test]
fn x402_headers() {
    fn round_trip<T: serde::Serialize + serde::de::DeserializeOwned>(value: &str) -> Value {
        x402::decode_header(x402::encode_header(&x402::decode_header::<T>(value).unwrap())).unwrap()
    }
    for case in list(&ours("x402-headers")["cases"]) {
        let value = text(&case["value"]);
        let message = match text(&case["header"]) {
            header::PAYMENT_REQUIRED => round_trip::<PaymentRequired>(value),
            header::PAYMENT_SIGNATURE => round_trip::<PaymentPayload>(value),
            _ => round_trip::<SettleResponse>(value),
        };
        assert_eq!(message, case["message"]);
    }
}
