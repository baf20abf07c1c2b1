//! The standard's documents.

use serde_json::{Value, json};
use stellar_agent_protocol::verification::{Document, Level};
use stellar_agent_protocol::x402::{PaymentRequired, Resource};
use stellar_agent_protocol::{
    Digest, Hashed, JobView, Manifest, Mode, Schema, ValidationRequest, VerificationReceipt,
    challenge, json,
};

use super::{accepted, bytes, cases, vectors};
use crate::Target;

const MANIFEST_URL: &str = "https://tides.example/.well-known/stellar-agent-services.json";

/// What is read has the canonical form that `serde_json` and `serde_jcs` give it, and keeps it.
pub const JSON: Target = Target {
    name: "json",
    samples: || cases("job-views", "view"),
    check: |input| {
        let Some(value) = accepted(json::parse(input)) else { return false };
        let canonical = |value: &Value| json::canonical(value).expect("what was read has a form");
        let form = canonical(&value);
        assert_eq!(form, canonical_by_others(input));
        assert_eq!(form, canonical(&json::parse(&form).expect("the canonical form is I-JSON")));
        true
    },
};

fn canonical_by_others(input: &[u8]) -> Vec<u8> {
    let unmarked = input.strip_prefix("\u{feff}".as_bytes()).unwrap_or(input);
    let value: Value = serde_json::from_slice(unmarked).expect("I-JSON is JSON");
    serde_jcs::to_vec(&value).expect("it has a form")
}

/// A manifest that is accepted can be served again, and each of its services can be bought.
pub const MANIFEST: Target = Target {
    name: "manifest",
    samples: || vec![bytes(&vectors("manifests")["bases"]["tides"]["manifest"])],
    check: |input| {
        let read = |input: &[u8]| Manifest::read(input, MANIFEST_URL, Mode::Production);
        let Some(manifest) = accepted(read(input)) else { return false };
        let written = json!(manifest);
        assert_eq!(json!(read(&bytes(&written)).expect("it reads back")), written);
        for service in &manifest.services {
            let url = manifest.create_job_url(&service.name);
            let origin = |url: &str| url::Url::parse(url).expect("a URL").origin();
            assert_eq!(origin(&url), origin(MANIFEST_URL));
            let requirements = manifest.requirements(service);
            assert_eq!(requirements.exact().ok(), Some(manifest.terms(service)));
            let asked = json!(PaymentRequired::new(Resource::new(url), requirements));
            challenge::check(&asked, &manifest, service).into_result().expect("its own terms");
            Schema::compile(&service.input_schema).expect("the input schema compiles");
            Schema::compile(&service.output_schema).expect("the output schema compiles");
        }
        true
    },
};

/// A view that is read can be kept and read again unchanged, and no log of it holds its token.
pub const JOB_VIEW: Target = Target {
    name: "job_view",
    samples: || cases("job-views", "view"),
    check: |input| {
        let Ok(view) = serde_json::from_slice::<JobView>(input) else { return false };
        let write = |view: &JobView| serde_json::to_string(view).expect("a view has a JSON form");
        let kept = write(&view);
        assert_eq!(write(&serde_json::from_str(&kept).expect("it reads back")), kept);
        if let Some(token) = &view.job_token
            && kept.matches(token.expose()).count() == 1
        {
            assert!(!format!("{view:?}").contains(token.expose()));
        }
        true
    },
};

/// A request keeps its hash however it travels.
pub const VALIDATION_REQUEST: Target = Target {
    name: "validation_request",
    samples: || cases("validation-requests", "document"),
    check: |input| hashed::<ValidationRequest>(input).is_some(),
};

/// A receipt keeps its hash however it travels, and claims only what its results earn.
pub const VERIFICATION_RECEIPT: Target = Target {
    name: "verification_receipt",
    samples: || cases("verification-receipts", "document"),
    check: |input| {
        let Some(receipt) = hashed::<VerificationReceipt>(input) else { return false };
        assert_eq!(receipt.level, Level::earned_by(&receipt.results));
        assert_eq!(json!(*receipt)["score"], receipt.level.score());
        true
    },
};

fn hashed<T: Document>(input: &[u8]) -> Option<Hashed<T>> {
    let document = accepted(Hashed::<T>::read(input))?;
    assert_eq!(document.hash(), Digest::of(canonical_by_others(input)));
    let carried = Hashed::<T>::from_data_uri(&document.data_uri()).expect("it reads back");
    assert_eq!(carried.hash(), document.hash());
    Some(document)
}
