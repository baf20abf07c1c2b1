use axum::http::StatusCode;
use stellar_agent_gateway::upstream::{file_output_schema, result_output_schema};

use super::*;

fn with_output(name: &str, api: &Api, schema: Value) -> Service {
    let upstream = prepare(json!({ "url": api.url }), &json!({}), &schema).unwrap();
    upstream.service(name, "Calls an API.", "0.01").output_schema(schema)
}

#[tokio::test]
async fn every_answer_becomes_an_object() {
    const ANSWERS: [(&str, &[u8], &str); 8] = [
        ("application/json", b"\xEF\xBB\xBF {\"a\":1}\r\n", r#"{"a":1}"#),
        ("text/html", br#"{"a":1}"#, r#"{"a":1}"#),
        ("application/vnd.api+json", b"[1]", r#"{"result":[1]}"#),
        ("application/json", b"null", r#"{"result":null}"#),
        ("text/plain", b"12", r#"{"result":"12"}"#),
        ("text/plain; charset=ISO-8859-1", b"caf\xE9", r#"{"result":"café"}"#),
        ("text/plain", b"\xFF\xFEh\0i\0", r#"{"result":"hi"}"#),
        ("application/json", b"", "{}"),
    ];
    let api = Api::start(|_, at| typed(ANSWERS[at].0, ANSWERS[at].1));
    let market = sell(json!({ "url": api.url })).await;
    for (.., output) in ANSWERS {
        assert_eq!(market.call("api", json!({})).await.unwrap().to_string(), output);
    }
}

#[tokio::test]
async fn a_binary_answer_is_served_as_a_file() {
    const IMAGE: &[u8] = b"\xFF\xD8\xFF\0picture";
    let api = Api::start(|_, _| typed("image/jpeg", IMAGE));
    let market = Market::start([with_output("api", &api, file_output_schema())]).await.unwrap();
    let file = market.call("api", json!({})).await.unwrap()["file"].take();

    assert_eq!((&file["contentType"], &file["bytes"]), (&json!("image/jpeg"), &json!(IMAGE.len())));
    let url = file["url"].as_str().unwrap();
    assert!(url.ends_with("/result.jpg"));
    let request = http::Request::get(url).body(Bytes::new()).unwrap();
    assert_eq!(HttpClient::trusted().send(request, LIMITS).await.unwrap().body(), IMAGE);
}

#[tokio::test]
async fn the_output_schema_settles_whether_text_that_looks_like_json_is_text_or_a_file() {
    let api = Api::start(|_, _| typed("text/plain", r#"{"a":1}"#));
    let text = with_output("text", &api, result_output_schema(json!({ "type": "string" })));
    let market =
        Market::start([text, with_output("file", &api, file_output_schema())]).await.unwrap();
    assert_eq!(market.call("text", json!({})).await.unwrap()["result"], r#"{"a":1}"#);
    assert_eq!(market.call("file", json!({})).await.unwrap()["file"]["bytes"], 7);
}

#[tokio::test]
async fn a_bad_answer_fails_the_job_uncharged_and_its_body_is_withheld() {
    let api = Api::start(|_, at| match at {
        0 => (StatusCode::UNPROCESSABLE_ENTITY, "internals").into_response(),
        1 => (StatusCode::UNAUTHORIZED, "internals").into_response(),
        2 => (StatusCode::TEMPORARY_REDIRECT, [("location", "/internals")]).into_response(),
        3 => typed("application/json", "{internals"),
        4 => typed("application/json", "internals"),
        5 => ([("content-encoding", "gzip")], "internals").into_response(),
        _ => typed("text/plain", "internals".repeat(20)),
    });
    let service = service("api", json!({ "url": api.url, "maxAnswerBytes": 100 }));
    let market = Market::start([service.on_success(Duration::from_secs(1))]).await.unwrap();
    for at in 0..7 {
        let view = failure(&market, "api", json!({})).await.to_string();
        assert!(!view.contains("internals") && !view.contains(&api.url[7..]), "{view}");
        assert_eq!(view.contains("refused this input (422"), at == 0);
        assert_eq!(api.seen().len(), at + 1);
    }
    assert_eq!(market.earnings().units(), 0);
}

#[tokio::test]
async fn an_echoed_credential_never_reaches_the_buyer() {
    let api = Api::start(|seen, at| match at {
        0 => typed("application/json", json!({ KEY: [format!("is {KEY}!")] }).to_string()),
        1 => typed("application/json", r#"{"a":"\u0073k\/live+0123456789","b":"text/plain"}"#),
        2 => typed("text/plain", seen.line.clone()),
        3 => typed("text/plain", seen.headers["authorization"].as_bytes().to_vec()),
        _ => typed("text/csv", format!("key\n{KEY}")),
    });
    let market = sell(json!({
        "url": api.url.replace("//", "//user:long-password@"),
        "headers": { "X-Access": "env:BEARER", "Accept": "text/plain" },
        "secretQuery": { "api_key": "literal/secret" },
    }))
    .await;
    for expected in [
        json!({ "[redacted]": ["is [redacted]!"] }),
        json!({ "a": "[redacted]", "b": "text/plain" }),
        json!({ "result": "POST /?api_key=[redacted]" }),
        json!({ "result": "Basic [redacted]" }),
    ] {
        assert_eq!(market.call("api", json!({})).await.unwrap(), expected);
    }
    failure(&market, "api", json!({})).await;
}

#[tokio::test]
async fn long_numbers_keep_their_digits() {
    const ANSWERS: [&str; 2] =
        ["[123456789012345678901234567890]", r#"{"rate":0.1234567890123456789012,"note":"a\nb"}"#];
    let api = Api::start(|_, at| typed("application/json", ANSWERS[at]));
    let market = sell(json!({ "url": api.url, "headers": { "X-Access": "env:KEY" } })).await;
    for expected in [&format!(r#"{{"result":{}}}"#, ANSWERS[0]), ANSWERS[1]] {
        let job = market.pay("api", json!({})).await.unwrap();
        assert_eq!(job.output().unwrap().get(), expected);
    }
}
