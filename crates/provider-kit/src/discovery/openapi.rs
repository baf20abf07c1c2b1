//! The provider's operations as OpenAPI 3.1.

use serde_json::{Map, Value, json};
use stellar_agent_protocol::{
    JobView, Problem,
    manifest::{Manifest, Service},
    problem,
    schema::output_schema_for,
};

const JOB_VIEW: &str = "#/components/schemas/JobView";

pub(super) fn document(manifest: &Manifest, manifest_url: &str) -> Value {
    let mut paths: Map<_, _> = (manifest.services.iter())
        .map(|service| {
            (format!("/services/{}/jobs", service.name), json!({ "post": create_job(service) }))
        })
        .collect();
    // A service's name is lowercase, so these ids cannot clash with one.
    paths.insert("/jobs/{jobId}".into(), read("checkStatus", "Get a job, without its output"));
    paths.insert("/jobs/{jobId}/result".into(), read("getResult", "Get a job and its output"));

    let about = manifest.provider.description.as_deref().unwrap_or_default();
    let description = format!("{about}\n\nThe terms are those of the manifest: {manifest_url}");
    json!({
        "openapi": "3.1.0",
        "info": { "title": manifest.provider.name, "version": "1", "description": description.trim() },
        "servers": [{ "url": manifest.base_url }],
        "paths": paths,
        "components": {
            "schemas": {
                "JobView": embedded(&output_schema_for::<JobView>(), "job-view"),
                "Problem": embedded(&output_schema_for::<Problem>(), "problem"),
            },
            "responses": { "Problem": {
                "description": "Act on `code`. After 409, 429 and 503, wait for `Retry-After` and repeat the request.",
                "content": { problem::CONTENT_TYPE: { "schema": { "$ref": "#/components/schemas/Problem" } } },
            } },
            "securitySchemes": { "jobToken": { "type": "apiKey", "in": "header", "name": "Job-Token" } },
        },
    })
}

fn create_job(service: &Service) -> Value {
    let name = &service.name;
    let mut body = json!({ "schema": embedded(&service.input_schema, &format!("{name}:input")) });
    if let Some(example) = service.examples.first() {
        body["example"] = example.input.clone();
    }
    let output = embedded(&service.output_schema, &format!("{name}:output"));
    let finished =
        json!({ "allOf": [{ "$ref": JOB_VIEW }, { "properties": { "output": output } }] });
    let mut responses = job_responses(finished, &["400", "404", "409", "413", "422", "429", "503"]);
    responses["402"] = json!({
        "description": "Pay, and send the same request again with `PAYMENT-SIGNATURE`.",
        "headers": { "PAYMENT-REQUIRED": { "schema": { "type": "string" } } },
    });
    json!({
        "operationId": name,
        "summary": service.title.as_ref().unwrap_or(name),
        "description": service.description,
        "tags": service.tags,
        "x-payment-info": {
            "price": { "mode": "fixed", "currency": "USD", "amount": service.price.amount.usdc().to_string() },
            "protocols": [{ "x402": {} }],
        },
        "parameters": [
            {
                "name": "Idempotency-Key", "in": "header", "required": false,
                "description": "A lowercase UUID, which becomes the job id. Send it with `Job-Token`.",
                "schema": { "type": "string", "format": "uuid" },
            },
            {
                "name": "Job-Token", "in": "header", "required": false,
                "description": "32 random bytes in base64url. Keep it: it reads the job.",
                "schema": { "type": "string", "pattern": "^[A-Za-z0-9_-]{43}$" },
            },
        ],
        "requestBody": { "required": true, "content": { "application/json": body } },
        "responses": responses,
    })
}

fn read(operation_id: &str, summary: &str) -> Value {
    json!({ "get": {
        "operationId": operation_id,
        "summary": summary,
        "security": [{ "jobToken": [] }],
        "parameters": [
            { "name": "jobId", "in": "path", "required": true, "schema": { "type": "string", "format": "uuid" } },
        ],
        "responses": job_responses(json!({ "$ref": JOB_VIEW }), &["404", "409", "503"]),
    } })
}

fn job_responses(finished: Value, problems: &[&str]) -> Value {
    let mut responses = json!({
        "200": {
            "description": "The job has succeeded or failed.",
            "content": { "application/json": { "schema": finished } },
        },
        "202": {
            "description": "The job is not finished. Ask again after `Retry-After`.",
            "headers": { "Retry-After": { "schema": { "type": "integer" } } },
            "content": { "application/json": { "schema": { "$ref": JOB_VIEW } } },
        },
    });
    for status in problems {
        responses[status] = json!({ "$ref": "#/components/responses/Problem" });
    }
    responses
}

/// With an `$id`, a schema's `#` is still its own root and not the document's.
fn embedded(schema: &Value, name: &str) -> Value {
    let text = schema.to_string();
    let mut schema = schema.clone();
    if let Some(root) = schema.as_object_mut() {
        root.remove("$schema");
        root.remove("$id");
        if text.contains(r#""$ref":"#) || text.contains(r#""$dynamicRef":"#) {
            root.insert("$id".into(), format!("urn:stellar-agent-services:schema:{name}").into());
        }
    }
    schema
}
