//! Whether a 402 asks for what the manifest promised (P3–P7).

use jsonschema::json::cmp;
use serde_json::{Value, json};

use crate::manifest::{Manifest, Service};
use crate::{Findings, x402};

/// The fields of a payment requirement that P4 fixes. Any others are ignored.
const FIXED_TERMS: [&str; 7] = [
    "/scheme",
    "/network",
    "/asset",
    "/amount",
    "/payTo",
    "/maxTimeoutSeconds",
    "/extra/areFeesSponsored",
];

/// Checks a decoded `PAYMENT-REQUIRED` header against the approved manifest. A buyer signs only
/// if no finding is a failure (P7).
pub fn check(challenge: &Value, manifest: &Manifest, service: &Service) -> Findings {
    let mut findings = Findings::default();
    if !cmp::equal(&challenge["x402Version"], &json!(x402::VERSION)) {
        findings.fail("P3", "/x402Version", format!("must be {}", x402::VERSION));
    }

    if let Some([offered]) = challenge["accepts"].as_array().map(Vec::as_slice) {
        let promised = json!(manifest.requirements(service));
        for field in FIXED_TERMS {
            let promised = promised.pointer(field).unwrap_or(&Value::Null);
            if !offered.pointer(field).is_some_and(|offered| cmp::equal(offered, promised)) {
                let message = format!("differs from the manifest, which says {promised}");
                findings.fail("P4", &format!("/accepts/0{field}"), message);
            }
        }
    } else {
        findings.fail("P4", "/accepts", "must list exactly one way to pay");
    }

    let url = manifest.create_job_url(&service.name);
    if challenge["resource"]["url"] != url {
        findings.fail("P5", "/resource/url", format!("must be the create-job URL, {url}"));
    }
    if !challenge["extensions"]["bazaar"].is_object() {
        findings.warn(
            "P6",
            "/extensions/bazaar",
            "is absent, so x402 catalogues cannot list the service",
        );
    }
    findings
}
