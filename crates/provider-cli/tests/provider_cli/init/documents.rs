//! What is made of a document.

use serde_json::{Map, Value, json};
use stellar_agent_protocol::Schema;

use super::{CONFIG, LIBRARY, assert_skipped, document, init, json_content, manifest, names};

fn allows(schema: &Value, value: Value) -> bool {
    Schema::compile(schema).unwrap().validate(&value).is_ok()
}

fn taking(schema: Value) -> Value {
    json!({ "post": { "requestBody": json_content(schema) } })
}

fn reference(name: impl std::fmt::Display) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

#[tokio::test]
async fn a_3_0_schema_keeps_its_meaning_in_both_directions() {
    let (folder, report) = init(LIBRARY, &[]).await;
    assert_eq!(report["upstream"], "https://eu.example.com/v1");
    let manifest = manifest(&folder);
    let service = manifest.service("add-book").unwrap();
    let takes = |extra: Value| {
        let mut input = json!({ "shelf": "a", "title": "Emma", "password": "p" });
        input.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        allows(&service.input_schema, input)
    };
    assert!(takes(json!({ "binding": null, "sequel": null, "price": 0.5 })));
    assert!(takes(json!({ "sequel": { "title": "II", "password": "p", "sequel": null } })));
    assert!(!takes(json!({ "sequel": { "title": 2, "password": "p" } })));
    assert!(!takes(json!({ "title": null })));
    assert!(!takes(json!({ "price": 0 })));
    assert!(!takes(json!({ "binding": "spiral" })));
    assert!(service.input_schema["properties"].get("id").is_none());

    assert!(allows(&service.output_schema, json!({ "id": 1, "title": "Emma" })));
    assert!(!allows(&service.output_schema, json!({ "title": "Emma" })));
    assert!(!service.output_schema.to_string().contains("password"));
    assert_eq!(service.tags, ["rare-books"]);
    assert_eq!(
        service.examples[0].input,
        json!({ "shelf": "top", "title": "Emma", "password": "open" })
    );
}

#[tokio::test]
async fn a_document_reads_the_same_however_it_was_saved() {
    let clean = init(LIBRARY, &[]).await.0.read(CONFIG);
    let marked = format!("\u{feff}{}", LIBRARY.replace('\n', "\r\n"));
    let wide = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let as_json =
        serde_saphyr::from_str::<Value>(&LIBRARY.replace("NO", "'NO'")).unwrap().to_string();
    for saved in [marked.into_bytes(), wide, as_json.into_bytes()] {
        assert_eq!(init(saved, &[]).await.0.read(CONFIG), clean);
    }
}

#[tokio::test]
async fn each_skipped_operation_has_its_reason_and_the_rest_load() {
    let needs = |place: &str, name: &str, kind: &str| {
        let parameter =
            json!({ "in": place, "name": name, "required": true, "schema": { "type": kind } });
        json!({ "post": { "parameters": [parameter] } })
    };
    let cases = [
        (
            "/upload",
            json!({ "post": { "requestBody": { "content": { "multipart/form-data": {} } } } }),
            "multipart/form-data",
        ),
        ("/old", json!({ "post": { "deprecated": true } }), "--include post-old"),
        ("/later", json!({ "post": { "responses": { "202": {} } } }), "upstream.poll"),
        ("/moved", json!({ "post": { "responses": { "302": {} } } }), "redirect"),
        ("/far", taking(json!({ "$ref": "other.yaml#/A" })), "another file"),
        ("/lost", taking(reference("Lost")), "the document lacks"),
        ("/circle", taking(reference("A")), "circle"),
        ("/itself", taking(reference("C")), "contains itself"),
        ("/pattern", taking(json!({ "type": "string", "pattern": "(" })), "cannot be used"),
        ("/cookie", needs("cookie", "session", "string"), "cookie parameter session"),
        ("/filter", needs("query", "where", "object"), "query parameter where"),
        ("/routed", needs("header", "X-Original-URL", "string"), "change the route"),
        ("/{id}", json!({ "post": {} }), "path parameter id"),
        ("/a/../b", json!({ "post": {} }), "plain URL path"),
        ("/locked", json!({ "post": { "security": [{ "none": [] }] } }), "not defined"),
    ];
    let mut paths: Value = cases.iter().map(|(path, item, _)| (*path, item.clone())).collect();
    paths["/good"] = json!({ "post": {} });
    let schemas =
        json!({ "A": reference("B"), "B": reference("A"), "C": { "allOf": [reference("C")] } });
    let (folder, report) = init(document(paths, schemas), &[]).await;
    for (path, _, words) in cases {
        assert_skipped(&report, &format!("POST {path}"), words);
    }
    assert_eq!(manifest(&folder).services.len(), 1);
}

#[tokio::test]
async fn what_changes_stored_data_is_sold_only_by_name() {
    let (_, report) = init(LIBRARY, &[]).await;
    assert_skipped(&report, "DELETE /shelves/{shelf}/books", "--include clear-shelf");
    let (_, report) = init(LIBRARY, &["--include", "clear-shelf"]).await;
    assert_eq!(names(&report).len(), 5);
    let (_, report) = init(LIBRARY, &["--only", "clearShelf,count-words"]).await;
    assert_eq!(names(&report), ["count-words", "clear-shelf"]);
}

#[tokio::test]
async fn a_parameter_and_a_body_field_of_one_name_stay_apart() {
    let mut item =
        taking(json!({ "type": "object", "properties": { "id": { "type": "string" } } }));
    item["parameters"] = json!([
        { "in": "path", "name": "id", "schema": { "type": "integer" } },
        { "in": "query", "name": "id", "schema": { "type": "boolean" } },
        { "in": "query", "name": "api_key", "required": true },
    ]);
    let (folder, _) = init(document(json!({ "/{id}": item }), json!({})), &[]).await;
    let config: Value = serde_json::from_str(&folder.read(CONFIG)).unwrap();
    let upstream = &config["services"][0]["upstream"];
    assert_eq!(upstream["query"], json!({ "id": "query_id" }));
    assert_eq!(upstream["body"], json!({ "field": "body" }));
    assert_eq!(upstream["secretQuery"], json!({ "api_key": "env:UPSTREAM_API_KEY" }));
    let input = json!({ "id": 1, "query_id": true, "body": { "id": "x" } });
    assert!(allows(&manifest(&folder).services[0].input_schema, input));
}

#[tokio::test]
async fn a_large_document_is_cut_to_what_a_manifest_holds() {
    // Written out, the first of these would have 2¹⁸ parts.
    let doubled = |level: u32| json!({ "allOf": [reference(level + 1), reference(level + 1)] });
    let mut schemas: Map<_, _> = (0..18).map(|level| (level.to_string(), doubled(level))).collect();
    schemas.insert("18".to_owned(), json!({ "type": "object" }));
    let mut paths: Value = (0..40)
        .map(|n| (format!("/op{n}"), json!({ "post": { "operationId": "same" } })))
        .collect();
    paths["/doubled"] = taking(reference(0));
    paths["/a-wordy"] = taking(json!({ "type": "object", "description": "x".repeat(40_000) }));
    let (folder, report) = init(document(paths, schemas.into()), &[]).await;
    assert_skipped(&report, "POST /doubled", "over 32 KiB");
    assert_skipped(&report, "POST /op9", "limit of 25");
    assert_eq!(manifest(&folder).services[0].input_schema, json!({ "type": "object" }));

    let heavy = taking(json!({ "type": "object", "description": "x".repeat(30_000) }));
    let paths = (0..10).map(|n| (format!("/op{n}"), heavy.clone())).collect();
    let (folder, report) = init(document(paths, json!({})), &[]).await;
    assert_skipped(&report, "POST /op9", "does not fit");
    assert_eq!(manifest(&folder).services.len(), 8);
}

#[tokio::test]
async fn an_anchor_can_be_merged_and_used_hundreds_of_times() {
    let fields: String = (0..300).map(|n| format!("f{n}: *text, ")).collect();
    let yaml = format!(
        "openapi: 3.1.0
x-text: &text {{ type: string }}
x-body: &body {{ content: {{ application/json: {{ schema: {{ properties: {{ {fields} }} }} }} }} }}
paths: {{ /a: {{ post: {{ requestBody: {{ <<: *body, required: true }} }} }} }}"
    );
    let (folder, _) = init(yaml, &[]).await;
    let schema = &manifest(&folder).services[0].input_schema;
    assert_eq!(schema["properties"]["f299"], json!({ "type": "string" }));
}

#[tokio::test]
#[ignore = "reads ../shared/reference beside the checkout"]
async fn the_reference_document_yields_eight_services() {
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../../shared/reference/gateway/fastapi-openapi.json"
    );
    let (folder, report) = init(std::fs::read(path).unwrap(), &[]).await;
    let sold =
        "classify-tree summarize-document languages random-fact render search summarize translate";
    assert_eq!(names(&report).join(" "), sold);
    assert_eq!(manifest(&folder).services.len(), 8);
    assert_eq!(report["skipped"].as_array().unwrap().len(), 3);
}

#[tokio::test]
async fn a_path_value_cannot_reach_a_neighbouring_operation() {
    let id = json!([{ "in": "path", "name": "id", "schema": { "type": "string" } }]);
    let paths = json!({
        "/users/{id}": { "get": { "operationId": "user", "parameters": id } },
        "/users/me": { "get": { "x-internal": true } },
        "/users/{name}.csv": { "get": {} },
        "/{any}/all": { "get": {} },
        "/users/import": { "post": {} },
        "/users/staff/list": { "get": {} },
        "/teams/own": { "get": {} },
    });
    let (folder, _) = init(document(paths, json!({})), &["--only", "user"]).await;
    let config: Value = serde_json::from_str(&folder.read(CONFIG)).unwrap();
    let schema = stellar_agent_protocol::Schema::compile(&config["services"][0]["inputSchema"]);
    let schema = schema.unwrap();
    for id in ["me", "ann.csv", "all"] {
        assert!(schema.validate(&json!({ "id": id })).is_err(), "{id}");
    }
    for id in ["meg", "name", "annxcsv", "import", "staff", "own"] {
        assert!(schema.validate(&json!({ "id": id })).is_ok(), "{id}");
    }
    assert_eq!(manifest(&folder).services.len(), 1);
}
