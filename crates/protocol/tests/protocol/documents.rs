//! The JSON Schema files that the crate ships.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use stellar_agent_protocol::{InputError, Problem, ProblemCode, documents};

use crate::vectors::read;

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("schemas")
}

/// A shipped file, compiled as another program would.
pub fn shipped(name: &str) -> jsonschema::Validator {
    let file = read(&folder().join(format!("{name}.schema.json")));
    jsonschema::validator_for(&serde_json::from_str(&file).expect("JSON")).expect("a schema")
}

#[test]
fn shipped_schemas_match_the_types() {
    let schemas = documents::schemas();
    for (name, schema) in &schemas {
        let path = folder().join(name);
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            std::fs::write(&path, format!("{schema:#}\n")).unwrap();
        }
        assert!(
            serde_json::from_str::<Value>(&read(&path)).unwrap() == *schema,
            "{name} is stale: run UPDATE_SCHEMAS=1 cargo test -p stellar-agent-protocol shipped",
        );
    }
    assert_eq!(std::fs::read_dir(folder()).unwrap().count(), schemas.len());
}

#[test]
fn our_problems_pass_their_schema() {
    let schema = shipped("problem");
    for code in ProblemCode::HTTP {
        let problem = Problem::new(code);
        assert!(schema.is_valid(&json!(problem)));
        assert!(schema.is_valid(&json!(
            problem.with_detail("why").with_errors(vec![InputError::new("", "bad")])
        )));
    }
    assert!(!schema.is_valid(&json!({ "status": 400, "code": "invalid_input" })));
}
