//! x402's headers, which are JSON in base64.

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

pub fn encode(message: &Value) -> String {
    BASE64_STANDARD.encode(message.to_string())
}

pub fn decode(header: impl AsRef<[u8]>) -> Result<Value> {
    Ok(serde_json::from_slice(&BASE64_STANDARD.decode(header)?)?)
}

/// The base64 envelope in a `PAYMENT-SIGNATURE` header.
pub fn envelope_in_header(header: &str) -> Result<String> {
    let message = decode(header)?;
    let envelope = message["payload"]["transaction"].as_str();
    Ok(envelope.context("it has no payload.transaction")?.to_owned())
}
