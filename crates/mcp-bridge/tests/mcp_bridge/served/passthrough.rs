use std::time::Duration;

use serde_json::{Value, json};

use super::market::{Fault, Market, call, call_of, exchange, request, serve_openly};

const UNPAID: &Value = &Value::Null;

/// A passthrough's URL, and a payment for one call of `tool`.
async fn ready_to_pay(market: &Market, tool: &str) -> (String, Value) {
    let url = serve_openly(market.passthrough().await).await;
    let payment = market.sign(&call(&url, call_of(tool, "hi", UNPAID)).await).await;
    (url, payment)
}

/// The text of an error that no x402 client would take for a challenge.
#[track_caller]
fn refusal(result: &Value) -> &str {
    assert_eq!(result["isError"], true, "{result}");
    assert!(!result.to_string().contains("x402Version"), "{result}");
    assert!(result["structuredContent"].is_null(), "{result}");
    result["content"][0]["text"].as_str().unwrap()
}

#[tokio::test]
async fn an_unpaid_call_gets_a_challenge_if_its_input_is_valid() {
    let market = Market::start().await;
    let url = serve_openly(market.passthrough().await).await;
    let result = call(&url, call_of("echo", "hi", UNPAID)).await;
    let challenge = &result["structuredContent"];
    assert_eq!(result["isError"], true);
    assert_eq!(challenge["resource"]["url"], "mcp://tool/echo");
    assert_eq!(challenge["accepts"][0]["amount"], "100000");
    let text = result["content"][0]["text"].as_str().unwrap();
    assert_eq!(&serde_json::from_str::<Value>(text).unwrap(), challenge);

    let invalid = call(&url, json!({ "name": "echo", "arguments": { "text": 7 } })).await;
    assert!(refusal(&invalid).contains("/text"));
    let unknown = exchange(request(&url, "tools/call", call_of("nothing", "hi", UNPAID))).await;
    assert_eq!(unknown[0]["error"]["code"], -32602);
    market.assert_moved(0);
}

#[tokio::test]
async fn a_repeated_payment_finds_its_job_on_any_replica() {
    let market = Market::start().await;
    let (url, payment) = ready_to_pay(&market, "echo").await;
    let replica = serve_openly(market.passthrough().await).await;
    let paid = call_of("echo", "hi", &payment);
    let (first, second) = tokio::join!(call(&url, paid.clone()), call(&replica, paid.clone()));
    let later = call(&serve_openly(market.passthrough().await).await, paid).await;
    for result in [first, second, later] {
        market.assert_receipted(&result, "hi");
    }
    market.assert_moved(1);
}

#[tokio::test]
async fn the_public_part_of_a_payment_opens_nothing() {
    let market = Market::start().await;
    let (url, payment) = ready_to_pay(&market, "echo").await;
    market.assert_receipted(&call(&url, call_of("echo", "hi", &payment)).await, "hi");

    let mut public = payment.clone();
    public["extensions"].take();
    assert!(refusal(&call(&url, call_of("echo", "hi", &public)).await).contains("job-secret"));
    let mut rewrapped = payment.clone();
    let challenge = call(&url, call_of("echo", "hi", UNPAID)).await;
    rewrapped["extensions"] = challenge["structuredContent"]["extensions"].clone();
    for (text, replay) in [("hi", &rewrapped), ("other", &payment)] {
        let result = call(&url, call_of("echo", text, replay)).await;
        assert!(refusal(&result).contains("payment_already_used"), "{result}");
    }
    market.assert_moved(1);
}

#[tokio::test]
async fn a_payment_is_not_spent_until_it_echoes_the_secret() {
    let market = Market::start().await;
    let (url, payment) = ready_to_pay(&market, "echo").await;
    let mut bare = payment.clone();
    bare.as_object_mut().unwrap().remove("extensions");
    assert!(refusal(&call(&url, call_of("echo", "hi", &bare)).await).contains("job-secret"));
    market.assert_moved(0);

    market.assert_receipted(&call(&url, call_of("echo", "hi", &payment)).await, "hi");
    market.assert_moved(1);
}

#[tokio::test]
async fn a_payment_that_was_not_taken_gets_a_new_challenge() {
    let market = Market::start().await;
    let url = serve_openly(market.passthrough().await).await;
    let mut cheaper = call(&url, call_of("echo", "hi", UNPAID)).await;
    cheaper["structuredContent"]["accepts"][0]["amount"] = json!("1");
    for payment in [market.sign(&cheaper).await, json!({ "x402Version": 2 }), json!("text")] {
        let result = call(&url, call_of("echo", "hi", &payment)).await;
        assert_eq!(result["structuredContent"]["accepts"][0]["amount"], "100000", "{result}");
        assert!(result["structuredContent"]["error"].as_str().unwrap().contains('_'));
    }
    market.assert_moved(0);
}

#[tokio::test]
async fn a_lost_or_false_answer_still_ends_in_the_result() {
    let market = Market::start().await;
    for (paid, status) in [(1, 502), (2, 402)] {
        let (url, payment) = ready_to_pay(&market, "echo").await;
        market.faults.lock().push_back(Fault::Replace(status));
        market.assert_receipted(&call(&url, call_of("echo", "hi", &payment)).await, "hi");
        market.assert_moved(paid);
    }
}

#[tokio::test]
async fn an_unknown_outcome_is_never_a_challenge() {
    let market = Market::start().await;
    let (url, payment) = ready_to_pay(&market, "echo").await;
    let paid = call_of("echo", "hi", &payment);
    market.faults.lock().extend([Fault::Replace(502), Fault::Answer(402), Fault::Answer(404)]);
    assert!(refusal(&call(&url, paid.clone()).await).contains("do not pay again"));

    let hasty =
        serve_openly(market.passthrough().await.with_patience(Duration::from_secs(1))).await;
    market.faults.lock().extend([Fault::Answer(402)].into_iter().chain([Fault::Answer(500); 50]));
    assert!(refusal(&call(&hasty, paid.clone()).await).contains("do not pay again"));
    let elsewhere = call(&url, call_of("not-listed-here", "hi", &payment)).await;
    assert!(refusal(&elsewhere).contains("do not pay again"));

    market.faults.lock().clear();
    market.assert_receipted(&call(&url, paid).await, "hi");
    market.assert_moved(1);
}

#[tokio::test]
async fn a_job_that_fails_after_charging_gives_its_receipt_and_no_challenge() {
    let market = Market::start().await;
    let (url, payment) = ready_to_pay(&market, "echo").await;
    let result = call(&url, call_of("echo", "fail", &payment)).await;
    assert!(refusal(&result).contains("as asked"));
    assert_eq!(result["_meta"]["x402/payment-response"]["success"], true);
    market.assert_moved(1);
}

#[tokio::test]
async fn a_long_job_reports_progress_and_is_collected_by_its_ticket() {
    let market = Market::start().await;
    let (patient, payment) = ready_to_pay(&market, "gated").await;
    let hasty =
        serve_openly(market.passthrough().await.with_patience(Duration::from_secs(2))).await;
    let mut paid = call_of("gated", "hi", &payment);
    paid["_meta"]["progressToken"] = json!("p");
    let messages = loop {
        let messages = exchange(request(&hasty, "tools/call", paid.clone())).await;
        if refusal(&messages.last().unwrap()["result"]).starts_with("The job is") {
            break messages;
        }
    };
    let (answer, progress) = messages.split_last().unwrap();
    assert_eq!(progress[0]["params"]["progressToken"], "p");
    let text = refusal(&answer["result"]);
    let arguments = &text[text.find('{').unwrap()..=text.find('}').unwrap()];
    let arguments: Value = serde_json::from_str(arguments).unwrap();

    market.gate.add_permits(1);
    let result = call(&patient, json!({ "name": "collect_job", "arguments": arguments })).await;
    market.assert_receipted(&result, "hi");
    market.assert_moved(1);

    let (named, _) = arguments["ticket"].as_str().unwrap().rsplit_once('.').unwrap();
    let guess = json!({ "ticket": format!("{named}.{}", "0".repeat(64)) });
    let guessed = call(&patient, json!({ "name": "collect_job", "arguments": guess })).await;
    assert!(refusal(&guessed).contains("knows no job"));
}
