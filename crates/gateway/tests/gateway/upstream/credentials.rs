//! Echoes of a credential that are not its plain text.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

#[tokio::test]
async fn a_short_credential_is_redacted_beside_its_name_and_nowhere_else() {
    let api = Api::start(|seen, at| match at {
        0 => typed("application/json", r#"{"HTTP_X_API_KEY": ["dev"], "pin": 42, "a": "dev 42"}"#),
        1 => typed("text/plain", format!("{}\nX-Api-Key: dev\npin=421 spin=42", seen.line)),
        _ => typed("text/html", "<p>x-api-key: dev</p>"),
    });
    let (headers, query) = (json!({ "X-Api-Key": "dev" }), json!({ "pin": "env:PIN" }));
    let config = json!({ "url": api.url, "headers": headers, "secretQuery": query });
    let market = sell_with(config, ("PIN", "42")).await;
    for expected in [
        json!({ "HTTP_X_API_KEY": ["[redacted]"], "pin": "[redacted]", "a": "dev 42" }),
        json!({ "result": "POST /?pin=[redacted]\nX-Api-Key: [redacted]\npin=421 spin=42" }),
    ] {
        assert_eq!(market.call("api", json!({})).await.unwrap(), expected);
    }
    failure(&market, "api", json!({})).await;
}

#[tokio::test]
async fn a_short_credential_is_redacted_anywhere_in_the_list_under_its_name() {
    let api = Api::start(|_, _| typed("application/json", r#"{"X-Api-Key":["other","dev"]}"#));
    let market = sell(json!({ "url": api.url, "headers": { "X-Api-Key": "dev" } })).await;
    let output = market.call("api", json!({})).await.unwrap();
    assert_eq!(output, json!({ "X-Api-Key": ["other", "[redacted]"] }));
}

#[tokio::test]
async fn a_large_answer_loses_its_credentials_and_nothing_else() {
    const ROWS: usize = 20_000;
    fn list(echo: &str) -> String {
        let row = |at| {
            let note = if at % (ROWS / 2) == 0 { echo } else { "plain" };
            format!(r#"{{"at":{at},"rate":1.50,"note":"{note}"}}"#)
        };
        format!("[{}]", (0..=ROWS).map(row).collect::<Vec<_>>().join(","))
    }
    let api = Api::start(|_, at| match at {
        0 => typed("application/json", list("none")),
        1 => typed("application/json", list(KEY)),
        2 => typed("application/json", list(&KEY.replace('k', "\\u006b"))),
        _ => typed("text/plain", list(KEY)),
    });
    let market = sell(json!({ "url": api.url, "headers": { "X-Access": "env:KEY" } })).await;
    let redacted = list("[redacted]");
    let results = [&list("none"), &redacted, &redacted, &json!(redacted).to_string()];
    for (at, result) in results.into_iter().enumerate() {
        let job = market.pay("api", json!({})).await.unwrap();
        assert!(job.output().unwrap().get() == format!(r#"{{"result":{result}}}"#), "answer {at}");
    }
}

#[tokio::test]
async fn a_key_in_the_url_is_redacted_and_a_name_is_not() {
    let api = Api::start(|seen, _| seen.line.clone());
    let (key, other) = ("bot12:AAHdqTcvCH1vGWJxfSe-ofS", "0123456789abcdef01");
    let url = format!("{}/{key}/llama-3.1-70b-instruct?appid={other}", api.url);
    let market = sell_with(json!({ "url": "env:URL" }), ("URL", &url)).await;
    assert_eq!(
        market.call("api", json!({})).await.unwrap()["result"],
        "POST /[redacted]/llama-3.1-70b-instruct?appid=[redacted]"
    );
}

#[tokio::test]
async fn a_file_that_holds_an_encoded_credential_is_withheld() {
    let api = Api::start(|_, at| match at {
        0..3 => typed("text/csv", BASE64_STANDARD.encode(format!("{}{KEY}.", "x".repeat(at)))),
        3 => typed("application/x-ndjson", format!("[\"{}\"]\n[]", KEY.replace('/', "\\/"))),
        _ => typed("text/csv", "harmless"),
    });
    let market = sell(json!({ "url": api.url, "headers": { "X-Access": "env:KEY" } })).await;
    for _ in 0..4 {
        failure(&market, "api", json!({})).await;
    }
    assert_eq!(market.call("api", json!({})).await.unwrap()["file"]["bytes"], 8);
}

#[tokio::test]
async fn redaction_changes_nothing_but_the_credential() {
    const ANSWERS: [&str; 3] = [
        r#"{"z": 123456789012345678901234567890, "seen":"a KEY", "a":[1.50,-1E+2,"\u00e9\""]}"#,
        r#"[0.1234567890123456789012, {"KEY": null}, "KEY", true]"#,
        r#"{"pin": [[PIN], {"n": PIN}, "PIN", 421], "n": PIN}"#,
    ];
    let api = Api::start(|_, at| {
        typed("application/json", ANSWERS[at].replace("KEY", KEY).replace("PIN", "42"))
    });
    let config = json!({ "url": api.url, "secretQuery": { "key": "env:KEY", "pin": "env:PIN" } });
    let market = sell_with(config, ("PIN", "42")).await;
    for expected in [
        ANSWERS[0],
        &format!(r#"{{"result":{}}}"#, ANSWERS[1]),
        r#"{"pin": [["KEY"], {"n": 42}, "KEY", 421], "n": 42}"#,
    ] {
        let job = market.pay("api", json!({})).await.unwrap();
        assert_eq!(job.output().unwrap().get(), expected.replace("KEY", "[redacted]"));
    }
}

#[tokio::test]
async fn a_credential_that_is_a_long_number_is_redacted_whole() {
    const ACCOUNT: &str = "123456789012345678901234567890";
    let api = Api::start(|_, _| typed("application/json", format!(r#"{{"id":{ACCOUNT}}}"#)));
    let config = json!({ "url": api.url, "headers": { "X-Account": "env:ACCOUNT" } });
    let market = sell_with(config, ("ACCOUNT", ACCOUNT)).await;
    assert_eq!(market.call("api", json!({})).await.unwrap(), json!({ "id": "[redacted]" }));
}

#[tokio::test]
async fn two_members_that_redaction_would_give_one_name_fail_the_job() {
    let api = Api::start(|_, _| json!({ KEY: 1, "[redacted]": 2 }).to_string());
    let market = sell(json!({ "url": api.url, "headers": { "X-Access": "env:KEY" } })).await;
    failure(&market, "api", json!({})).await;
}

async fn sell_with(config: Value, variable: (&str, &str)) -> Market {
    let (config, any) = (serde_json::from_value(config).unwrap(), json!({}));
    let environment = [("KEY", KEY), variable].into_iter().collect();
    let upstream = Upstream::new(&config, &any, &any, &environment).unwrap();
    Market::start([upstream.service("api", "Calls an API.", "0.01")]).await.unwrap()
}
