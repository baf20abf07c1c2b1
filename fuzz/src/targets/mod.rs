//! The readers.

mod configs;
mod delivery;
mod documents;
mod openapi;
mod payments;

use std::fmt::Display;

use serde_json::Value;

pub use self::{
    configs::{DOTENV, GATEWAY_CONFIG, NETWORK_CONFIG},
    delivery::DELIVERY_RECEIPT,
    documents::{JOB_VIEW, JSON, MANIFEST, VALIDATION_REQUEST, VERIFICATION_RECEIPT},
    openapi::OPENAPI,
    payments::{CHALLENGE, PAYMENT, PAYMENT_HEADER},
};
use crate::Target;

/// Every target.
pub const ALL: [Target; 13] = [
    JSON,
    MANIFEST,
    CHALLENGE,
    PAYMENT_HEADER,
    PAYMENT,
    JOB_VIEW,
    VALIDATION_REQUEST,
    VERIFICATION_RECEIPT,
    DELIVERY_RECEIPT,
    GATEWAY_CONFIG,
    DOTENV,
    NETWORK_CONFIG,
    OPENAPI,
];

/// The content of a file in `test-vectors/`.
fn vectors(name: &str) -> Value {
    let path = format!("{}/../test-vectors/{name}.json", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_slice(&std::fs::read(path).expect("a file of vectors")).expect("JSON")
}

/// One field of each case in a file of vectors.
fn cases(name: &str, field: &str) -> Vec<Vec<u8>> {
    let vectors = vectors(name);
    vectors["cases"].as_array().into_iter().flatten().map(|case| bytes(&case[field])).collect()
}

fn bytes(value: &Value) -> Vec<u8> {
    value.to_string().into_bytes()
}

/// What was read. A refusal must say something, and nothing that a terminal would obey.
fn accepted<T>(result: Result<T, impl Display>) -> Option<T> {
    let check = |refusal: &dyn Display| {
        let shown = refusal.to_string();
        assert!(!shown.is_empty(), "a refusal with no cause");
        assert!(!shown.contains(|c: char| c.is_control() && c != '\n'), "unescaped: {shown:?}");
    };
    result.map_err(|refusal| check(&refusal)).ok()
}
