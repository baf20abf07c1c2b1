//! A provider network's delivery receipts.

use std::sync::LazyLock;

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use ed25519_dalek::{Signer as _, SigningKey};
use serde_json::{Value, json};
use stellar_agent_protocol::{Address, Digest, Network, json};
use stellar_agent_provider_network::receipts::{FORMAT, KeySet, verify};

use super::{accepted, bytes};
use crate::Target;

const TIME: &str = "2027-03-04T09:00:00Z";

/// Only what the key signed is genuine, and only for its own job and output.
pub const DELIVERY_RECEIPT: Target = Target {
    name: "delivery_receipt",
    samples: || vec![bytes(&JOB.0), bytes(&JOB.0["deliveryReceipt"])],
    check: |input| {
        let (job, keys) = &*JOB;
        let Ok(document) = json::parse(input) else { return false };
        if accepted(verify(&document, keys)).is_none() {
            return false;
        }
        let Some(receipt) = document.get("deliveryReceipt") else {
            assert_eq!(document, job["deliveryReceipt"]);
            return true;
        };
        assert_eq!((receipt, &document["jobId"]), (&job["deliveryReceipt"], &job["jobId"]));
        assert!(document.get("output").is_none_or(|output| *output == job["output"]));
        true
    },
};

static JOB: LazyLock<(Value, KeySet)> = LazyLock::new(|| {
    let key = SigningKey::from_bytes(&[3; 32]);
    let (id, paid_in) = ("3b9e0c52-61d7-4f08-9a3c-d41e7b25c6fa", Digest::of("transaction"));
    let output = json!({ "text": "bonjour" });
    let mut receipt = json!({
        "format": FORMAT, "issuer": "https://network.example", "job_id": id, "key_id": "k",
        "service": "translate",
        "delivery": {
            "delivered_at": TIME, "provider_id": "house",
            "output_sha256": Digest::of(bytes(&output)), "request_sha256": Digest::of("{}"),
        },
        "payment": {
            "amount": "100000", "asset": Network::Testnet.usdc(), "method": "x402",
            "network": Network::Testnet, "pay_to": Address::Account([2; 32]),
            "payer": Address::Account([1; 32]), "transaction": paid_in,
        },
    });
    let signature = key.sign(&json::canonical(&receipt).expect("it has a form"));
    receipt["signature"] = BASE64.encode(signature.to_bytes()).into();
    let keys = json!({ "keys": [{
        "kid": "k", "kty": "OKP", "crv": "Ed25519", "x": BASE64.encode(key.verifying_key()),
        "created_at": TIME, "revoked": false,
    }] });
    let job = json!({
        "jobId": id, "output": output, "payment": { "transaction": paid_in },
        "deliveryReceipt": receipt,
    });
    (job, serde_json::from_value(keys).expect("a key set"))
});
