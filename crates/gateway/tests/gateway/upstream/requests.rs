use super::*;

#[tokio::test]
async fn the_published_form_posts_the_input_with_the_job_id_and_no_payment() {
    let api = Api::start(ok);
    let market =
        sell(json!({ "url": api.url, "headers": { "Authorization": "env:BEARER" } })).await;
    let job = market.pay("api", json!({ "text": "é" })).await.unwrap();

    assert_eq!(job.output().unwrap().get(), r#"{"ok":true}"#);
    assert_eq!(market.earnings().usdc().to_string(), "0.01");
    assert_eq!(api.lines(), ["POST /"]);
    let Seen { headers, body, .. } = &api.seen()[0];
    assert_eq!(body, r#"{"text":"é"}"#);
    assert_eq!(headers["idempotency-key"], job.id.to_string());
    assert_eq!(headers["authorization"], format!("Bearer {KEY}"));
    let mut names: Vec<_> = headers.keys().map(|name| name.as_str()).collect();
    names.sort_unstable();
    let expected = "authorization content-length content-type host idempotency-key user-agent";
    assert_eq!(names.join(" "), expected);
}

#[tokio::test]
async fn fields_fill_the_path_query_and_headers_and_the_rest_is_the_body() {
    let api = Api::start(ok);
    let market = sell(json!({
        "url": format!("{}/v1/?fixed=1", api.url),
        "path": "/users/{user id}/notes/{n}.json",
        "method": "put",
        "query": { "tag[]": "tags", "q": "q", "absent": "absent" },
        "secretQuery": { "key": "env:KEY" },
        "inputHeaders": { "X-Trace": "trace" },
    }))
    .await;
    let input = json!({
        "user id": "a b?c#d@é", "n": 7, "tags": ["x", true], "q": "&key=mine", "trace": "t-1",
        "note": { "deep": [1] },
    });
    market.call("api", input).await.unwrap();

    let Seen { line, headers, body } = &api.seen()[0];
    assert_eq!(
        line,
        "PUT /v1/users/a%20b%3Fc%23d%40%C3%A9/notes/7.json?fixed=1&key=sk%2Flive%2B0123456789\
         &q=%26key%3Dmine&tag%5B%5D=x&tag%5B%5D=true"
    );
    assert_eq!(headers["x-trace"], "t-1");
    assert_eq!(body, r#"{"note":{"deep":[1]}}"#);
}

#[tokio::test]
async fn a_body_is_one_field_a_form_or_nothing() {
    let api = Api::start(ok);
    let cases = [
        (json!({ "body": { "field": "list" } }), "POST /", "[1,2]"),
        (json!({ "encoding": "form" }), "POST /", "list=1&list=2&text=a+%26+b"),
        (json!({ "body": "none" }), "POST /", ""),
        (json!({ "method": "GET" }), "GET /", ""),
        (json!({ "method": "DELETE" }), "DELETE /", ""),
    ];
    let services = cases.iter().enumerate().map(|(at, (config, ..))| {
        let mut config = config.clone();
        config["url"] = json!(api.url);
        service(&format!("api-{at}"), config)
    });
    let market = Market::start(services).await.unwrap();
    for (at, (_, line, body)) in cases.iter().enumerate() {
        market
            .call(&format!("api-{at}"), json!({ "list": [1, 2], "text": "a & b" }))
            .await
            .unwrap();
        let seen = &api.seen()[at];
        assert_eq!((seen.line.as_str(), &*seen.body), (*line, body.as_bytes()));
        assert_eq!(seen.headers.contains_key("content-type"), !body.is_empty());
    }
    assert_eq!(api.seen()[1].headers["content-type"], "application/x-www-form-urlencoded");
}

#[tokio::test]
async fn input_that_does_not_fit_the_request_is_refused_before_payment() {
    let api = Api::start(ok);
    let market = sell(json!({
        "url": format!("{}/items/{{id}}", api.url),
        "query": { "q": "q" },
        "inputHeaders": { "X-Trace": "trace" },
        "encoding": "form",
    }))
    .await;
    let url = market.provider.manifest_url();
    let ids =
        ["", ".", "..", "..;x", "a/b", "a\\b", "%2e%2e", "a%252Fb", "a\nb", &"x".repeat(9000)];
    let mut inputs: Vec<_> = ids.iter().map(|id| ("/id", json!({ "id": id }))).collect();
    inputs.extend([
        ("/id", json!({})),
        ("/id", json!({ "id": [1] })),
        ("/q", json!({ "id": 1, "q": { "a": 1 } })),
        ("/q", json!({ "id": 1, "q": vec![""; 5000] })),
        ("/trace", json!({ "id": 1, "trace": "a\r\nHost: b" })),
        ("", json!({ "id": 1, "n".repeat(20_000): vec![0; 1000] })),
    ]);
    for (pointer, input) in inputs {
        let problem: Value = serde_json::from_slice(ask(url, &input).await.body()).unwrap();
        assert_eq!(problem["code"], "invalid_input", "{problem}");
        assert_eq!(problem["errors"][0]["pointer"], pointer);
    }
    for id in ["v1.2", "100%", "...", "a;b"] {
        assert_eq!(ask(url, &json!({ "id": id })).await.status(), 402, "{id}");
    }
    assert!(api.seen().is_empty());
}
