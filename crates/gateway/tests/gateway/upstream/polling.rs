use axum::{Json, http::StatusCode};

use super::*;

pub(super) fn config(api: &Api) -> Value {
    json!({
        "url": api.url,
        "path": "/jobs",
        "poll": {
            "id": "/job/id",
            "check": { "path": "/jobs/{id}" },
            "state": "/state",
            "succeeded": ["done"],
            "failed": ["error"],
            "output": "/data",
            "intervalSeconds": 0.05,
        },
    })
}

#[tokio::test]
async fn a_job_is_submitted_once_and_followed_through_an_outage() {
    let api = Api::start(|_, at| match at {
        0 => Json(json!({ "job": { "id": 41 } })).into_response(),
        1 => StatusCode::NOT_FOUND.into_response(),
        2 => StatusCode::BAD_GATEWAY.into_response(),
        3 => Json(json!({ "state": "working" })).into_response(),
        _ => Json(json!({ "state": "done", "data": [KEY] })).into_response(),
    });
    let mut config = config(&api);
    config["headers"] = json!({ "Authorization": "env:BEARER" });
    let output = sell(config).await.call("api", json!({})).await.unwrap();

    assert_eq!(output, json!({ "result": ["[redacted]"] }));
    assert_eq!(api.lines()[0], "POST /jobs");
    assert_eq!(api.lines()[1..], ["GET /jobs/41"; 4]);
    assert!(api.seen().iter().all(|seen| seen.headers.contains_key("authorization")));
}

#[tokio::test]
async fn an_id_and_an_output_in_the_last_check_keep_their_digits() {
    const OUTPUT: &str = r#"{"wei":123456789012345678901234567890}"#;
    const ID: &str = "98765432109876543210987654321";
    let answer = format!(r#"{{"job":{{"id":{ID}}},"state":"done","a/b":[0,{OUTPUT}]}}"#);
    let api = Api::start(move |_, _| typed("application/json", answer.clone()));
    let mut config = config(&api);
    config["poll"]["output"] = json!("/a~1b/1");
    let job = sell(config).await.pay("api", json!({})).await.unwrap();
    assert_eq!(job.output().unwrap().get(), OUTPUT);
    assert_eq!(api.lines()[1], format!("GET /jobs/{ID}"));
}

#[tokio::test]
async fn the_result_may_be_a_file_at_another_url() {
    let api = Api::start(|_, at| match at {
        0 | 1 => Json(json!({ "job": { "id": "a/b" }, "state": "done" })).into_response(),
        _ => typed("application/pdf", "%PDF"),
    });
    let mut config = config(&api);
    config["poll"]["check"] = json!({ "path": "/state", "idQuery": "job" });
    config["poll"]["result"] = json!({ "url": format!("{}/file", api.url), "idQuery": "of" });
    config["poll"]["output"] = Value::Null;
    let output = sell(config).await.call("api", json!({})).await.unwrap();

    assert_eq!(output["file"]["contentType"], "application/pdf");
    assert_eq!(api.lines(), ["POST /jobs", "GET /state?job=a%2Fb", "GET /file?of=a%2Fb"]);
}

#[tokio::test]
async fn a_job_that_fails_is_lost_or_has_no_usable_id_fails_with_a_refund_owed() {
    let api = Api::start(|seen, _| match seen.line.as_str() {
        "POST /jobs" => typed("application/json", seen.body.clone()),
        "GET /jobs/bad" => Json(json!({ "state": "error", "why": "internals" })).into_response(),
        "GET /jobs/mute" => Json(json!({})).into_response(),
        _ => StatusCode::NOT_FOUND.into_response(),
    });
    let market = sell(config(&api)).await;
    for id in [json!("bad"), json!("mute"), json!("lost"), json!(".."), Value::Null] {
        let view = failure(&market, "api", json!({ "job": { "id": id } })).await;
        assert_eq!(view["error"]["code"], "service_failed");
        assert!(!view.to_string().contains("internals"));
    }
    assert!(api.lines().iter().all(|line| !line.contains("..")));
    assert_eq!(market.provider.books().refunds_owed(0, 10).await.unwrap().len(), 5);
}
