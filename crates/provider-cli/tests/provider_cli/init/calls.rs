//! Paid calls through a config that `init` wrote.

use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderMap, Method, Uri};
use parking_lot::Mutex;
use serde_json::{Value, json};
use stellar_agent_transport::Server;

use super::LIBRARY;
use crate::world::Folder;

#[tokio::test(flavor = "multi_thread")]
async fn each_service_reaches_its_operation_as_the_document_describes() {
    let seen = Arc::new(Mutex::new(String::new()));
    let record = seen.clone();
    let api = move |method: Method, uri: Uri, headers: HeaderMap, body: String| async move {
        let sent = ["x-api-key", "authorization", "x-language"].map(|name| headers.get(name));
        let sent: Vec<_> =
            sent.into_iter().flatten().map(|value| value.to_str().unwrap()).collect();
        *record.lock() = format!("{method} {uri} {sent:?} {body}");
        let (kind, answer) = match (method, uri.path()) {
            (_, "/docs/api.yaml") => {
                ("text/yaml", LIBRARY.replace("https://{region}.example.com", ""))
            }
            (_, "/v1/covers") => ("image/png", "PNG".to_owned()),
            (_, "/v1/count") => ("text/plain", "2".to_owned()),
            (Method::GET, _) => ("application/json", json!(["Emma"]).to_string()),
            _ => ("application/json", json!({ "id": 1, "title": "Emma" }).to_string()),
        };
        ([("content-type", kind)], answer)
    };
    let server = Server::bind("127.0.0.1:0".parse().unwrap(), None).await.unwrap();
    let document = format!("{}/docs/api.yaml", server.url());
    tokio::spawn(server.serve(Router::new().fallback(api), std::future::pending()));

    let folder = Folder::new();
    folder.kit(&["init", "--openapi", &document]).exits(0).await;
    let filled = folder
        .read(".env")
        .replace("UPSTREAM_KEY=", "UPSTREAM_KEY=header-secret")
        .replace("UPSTREAM_QUERY_KEY=", "UPSTREAM_QUERY_KEY=query-secret")
        .replace("UPSTREAM_TOKEN=", "UPSTREAM_TOKEN=\"Bearer token-secret\"");
    folder.write(".env", filled);

    for (service, input, request, (at, output)) in [
        (
            "list-books",
            json!({ "shelf": "a b", "tag": ["x", "y&"], "X-Language": "NO" }),
            r#"GET /v1/shelves/a%20b/books?tag=x&tag=y%26 ["header-secret", "NO"] "#,
            ("/result", json!(["Emma"])),
        ),
        (
            "add-book",
            json!({ "shelf": "top", "title": "Emma", "password": "p" }),
            r#"POST /v1/shelves/top/books ["Bearer token-secret"] {"password":"p","title":"Emma"}"#,
            ("/id", json!(1)),
        ),
        (
            "draw-cover",
            json!({ "title": "A B" }),
            "POST /v1/covers?key=query-secret [] title=A+B",
            ("/file/bytes", json!(3)),
        ),
        (
            "count-words",
            json!({ "body": ["a", "b"] }),
            r#"POST /v1/count [] ["a","b"]"#,
            ("/result", json!("2")),
        ),
    ] {
        let job: Value =
            folder.kit(&["try", "--json", service, &input.to_string()]).exits(0).await.json();
        assert_eq!(*seen.lock(), request);
        assert_eq!(job["output"].pointer(at), Some(&output), "{job}");
    }
}
