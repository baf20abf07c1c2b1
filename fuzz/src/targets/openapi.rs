//! OpenAPI documents, as `provider-kit init` reads them.

// The module is private to provider-cli, and does no I/O. A link, so that it is packaged too.
#[allow(dead_code, unused_imports)]
#[path = "../../borrowed/openapi/mod.rs"]
mod reader;

use std::collections::HashSet;

use stellar_agent_protocol::Schema;

use self::reader::{Api, Choice, Document};
use super::bytes;
use crate::Target;

const LIBRARY: &str = include_str!("../../borrowed/library.yaml");

/// Each offer has a name of its own, schemas that compile, and an example that they allow.
pub const OPENAPI: Target = Target {
    name: "openapi",
    samples: || {
        let older = Document::parse(LIBRARY).expect("a document").root().clone();
        let mut newer = older.clone();
        newer["openapi"] = "3.1.0".into();
        vec![LIBRARY.into(), bytes(&older), bytes(&newer)]
    },
    check: |input| {
        let Ok(document) = Document::parse(&String::from_utf8_lossy(input)) else { return false };
        let base = "https://api.example/openapi.json".parse().expect("a URL");
        let api = Api::read(&document, &base, &Choice::default()).expect("nothing was chosen");
        let mut names = HashSet::new();
        for offer in &api.offers {
            assert!(names.insert(&offer.name), "{} is offered twice", offer.name);
            let input = Schema::compile(&offer.request.schema).expect("the input schema compiles");
            Schema::compile(&offer.output_schema).expect("the output schema compiles");
            if let Some(example) = &offer.example {
                input.validate(&example.input).expect("the example is allowed");
            }
        }
        !api.offers.is_empty()
    },
};
