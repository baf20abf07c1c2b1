//! The vectors, receipts and manifests that the standard's authors publish.

use std::path::PathBuf;

use serde_json::Value;
use stellar_agent_protocol::{Hashed, Manifest, Mode, VerificationReceipt, json, manifest};

use crate::documents::shipped;
use crate::vectors::{self, checkout, list, patched, read, text};

fn reference(path: &str) -> PathBuf {
    checkout().join("../shared/reference").join(path)
}

fn published(name: &str) -> Value {
    json::parse(read(&reference(&format!("vectors/{name}.json"))).as_bytes()).expect("I-JSON")
}

fn entries(folder: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(reference(folder)).expect("the reference data is present");
    let paths: Vec<_> = entries.map(|entry| entry.expect("readable").path()).collect();
    assert!(!paths.is_empty());
    paths
}

#[test]
#[ignore = "needs ../shared/reference"]
fn every_vector_file() {
    for path in entries("vectors") {
        let name = path.file_stem().unwrap().to_str().unwrap();
        match name {
            "binding-hash" => vectors::run_binding_hash(&published(name)),
            "canonical-json" => vectors::run_canonical_json(&published(name)),
            "challenges" => drop(vectors::run_challenges(&published(name))),
            "headers" => vectors::run_headers(&published(name)),
            "job-states" => vectors::run_job_states(&published(name)),
            "manifests" => run_manifests(&read(&path)),
            "problems" => vectors::run_problems(&published(name)),
            "validation-requests" => vectors::run_validation_requests(&published(name)),
            _ => panic!("no runner for {name}"),
        }
    }
}

/// The last case holds a lone surrogate, which no `Value` can, so it runs as text.
fn run_manifests(file: &str) {
    const SURROGATE: &str = r"\ud800";
    const STAND_IN: &str = "<lone surrogate>";
    let mut vectors = json::parse(file.replace(SURROGATE, STAND_IN).as_bytes()).expect("I-JSON");
    let case = vectors["cases"].as_array_mut().and_then(Vec::pop).expect("cases");
    vectors::run_manifests(&vectors);

    let base = &vectors["bases"][text(&case["base"])];
    let body = patched(&base["manifest"], &case).to_string().replace(STAND_IN, SURROGATE);
    let refusal = Manifest::read(body.as_bytes(), text(&base["manifestUrl"]), Mode::Production)
        .expect_err("invalid");
    let found: Vec<_> =
        refusal.failures().map(|finding| (finding.rule, &*finding.pointer)).collect();
    let expected = &list(&case["violations"])[0];
    assert_eq!(found, [(text(&expected["rule"]), text(&expected["pointer"]))]);
}

#[test]
#[ignore = "needs ../shared/reference"]
fn receipts_are_valid_and_named_by_their_hash() {
    for path in entries("receipts") {
        let file = read(&path);
        let receipt = Hashed::<VerificationReceipt>::read(file.as_bytes()).unwrap();
        assert_eq!(receipt.canonical(), file.as_bytes());
        assert_eq!(path.file_stem().unwrap().to_str().unwrap(), receipt.hash().to_string());
        let document = json::parse(file.as_bytes()).unwrap();
        assert!(shipped("verification-receipt").is_valid(&document));
        assert!(shipped("payment-receipt").is_valid(&document["payment"]));
    }
}

#[test]
#[ignore = "needs ../shared/reference"]
fn live_manifests_are_valid_only_in_development() {
    for folder in entries("live") {
        let file = read(&folder.join("provider-manifest.json"));
        let document = json::parse(file.as_bytes()).unwrap();
        let url = format!("{}{}", text(&document["baseUrl"]), manifest::DEFAULT_PATH);
        let manifest = Manifest::read(file.as_bytes(), &url, Mode::for_url(&url)).unwrap();
        assert_eq!(serde_json::json!(manifest), document);
        assert!(Manifest::read(file.as_bytes(), &url, Mode::Production).is_err());
    }
}
