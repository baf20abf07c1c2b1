//! `provider-kit init`.

mod calls;
mod command;
mod documents;
mod mutants;

use serde_json::{Value, json};
use stellar_agent_gateway::config::Environment;
use stellar_agent_gateway::{ConfigFile, Overrides};
use stellar_agent_protocol::{Address, Manifest};

use crate::world::Folder;

const LIBRARY: &str = include_str!("library.yaml");
const CONFIG: &str = "provider.config.json";

/// A 3.1 document with these paths and schemas.
fn document(paths: Value, schemas: Value) -> String {
    json!({ "openapi": "3.1.0", "paths": paths, "components": { "schemas": schemas } }).to_string()
}

fn json_content(schema: Value) -> Value {
    json!({ "content": { "application/json": { "schema": schema } } })
}

/// The folder after `init`, and what it reported.
async fn init(document: impl AsRef<[u8]>, flags: &[&str]) -> (Folder, Value) {
    let folder = Folder::new();
    folder.write("api", document);
    let ran = folder.kit(&["init", "--json", "--openapi", "api"]).and(flags).exits(0).await;
    (folder, ran.json())
}

/// The manifest that the gateway makes of the config, once the open variables are filled in.
fn manifest(folder: &Folder) -> Manifest {
    let pay_to = Address::Account([7; 32]).to_string();
    let written = folder.read(".env");
    let variables = written.lines().filter_map(|line| line.split_once('='));
    let environment: Environment = variables
        .map(|(name, value)| match name {
            "PAY_TO" => (name, pay_to.as_str()),
            _ if value.is_empty() => (name, "https://api.example.com"),
            _ => (name, value),
        })
        .collect();
    let file = ConfigFile::read(folder.path(CONFIG)).unwrap().with_environment(environment);
    file.resolve(&Overrides::default()).unwrap().manifest().clone()
}

fn names(report: &Value) -> Vec<&str> {
    let services = report["services"].as_array().unwrap();
    services.iter().map(|service| service["name"].as_str().unwrap()).collect()
}

#[track_caller]
fn assert_skipped(report: &Value, operation: &str, words: &str) {
    let mut skipped = report["skipped"].as_array().unwrap().iter();
    let entry = skipped.find(|entry| entry["operation"] == operation);
    let reason = entry.and_then(|entry| entry["reason"].as_str());
    assert!(reason.is_some_and(|reason| reason.contains(words)), "{operation}: {reason:?}");
}
