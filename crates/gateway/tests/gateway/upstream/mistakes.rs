use super::*;

fn faults(mut config: Value) -> Vec<Fault> {
    config.as_object_mut().unwrap().entry("url").or_insert("http://127.0.0.1/?fixed=1".into());
    prepare(config, &json!({ "properties": { "city": {} } }), &json!({})).unwrap_err()
}

#[test]
fn each_mistake_has_its_place_and_a_suggestion_and_quotes_no_secret() {
    for (pointer, config) in [
        ("/url", json!({ "url": "localhost:5000/hunter2" })),
        ("/url", json!({ "url": "env:UNSET" })),
        ("/url", json!({ "url": "http://{city}.localhost/hunter2" })),
        ("/url", json!({ "url": "http://127.0.0.1/?key=hunter2&q={city}" })),
        ("/url", json!({ "url": "http://127.0.0.1/hunter2/{city" })),
        ("/path", json!({ "path": "/a?b=1" })),
        ("/path", json!({ "path": "/{town}" })),
        ("/method", json!({ "method": "FETCH" })),
        ("/headers/A B", json!({ "headers": { "A B": "hunter2" } })),
        ("/headers/A", json!({ "headers": { "A": "hunter2\nmore" } })),
        ("/headers/Content-Length", json!({ "headers": { "Content-Length": "1" } })),
        ("/inputHeaders/Host", json!({ "inputHeaders": { "Host": "city" } })),
        ("/inputHeaders/a", json!({ "headers": { "A": "b" }, "inputHeaders": { "a": "city" } })),
        ("/query/fixed", json!({ "query": { "fixed": "city" } })),
        ("/query/k", json!({ "query": { "k": "city" }, "secretQuery": { "k": "hunter2" } })),
        ("/body/field", json!({ "body": { "field": "town" } })),
        ("/maxAnswerBytes", json!({ "maxAnswerBytes": 0 })),
        ("/healthUrl", json!({ "healthUrl": "/healthz" })),
    ] {
        let faults = faults(config);
        assert_eq!(faults.iter().map(|fault| &fault.pointer).collect::<Vec<_>>(), [pointer]);
        assert!(faults[0].suggestion.is_some() && !format!("{faults:?}").contains("hunter2"));
    }
}

#[test]
fn all_mistakes_are_found_in_one_pass() {
    let poll = json!({
        "id": "job.id", "check": { "path": "/jobs" }, "state": "/state", "succeeded": [],
        "failed": [], "intervalSeconds": -1,
    });
    let faults = faults(json!({ "query": { "q": "citty" }, "poll": poll }));
    let pointers: Vec<_> = faults.iter().map(|fault| fault.pointer.as_str()).collect();
    assert_eq!(
        pointers,
        ["/query/q", "/poll/id", "/poll/succeeded", "/poll/intervalSeconds", "/poll/check"]
    );
    assert_eq!(faults[0].suggestion.as_deref(), Some("did you mean \"city\"?"));
    assert_eq!(faults[1].suggestion.as_deref(), Some("write \"/job/id\""));
}
