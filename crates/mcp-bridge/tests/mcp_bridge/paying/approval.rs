use rmcp::model::{CallToolResponse, CallToolResult, ElicitResult, ElicitationAction};
use serde_json::json;
use stellar_agent_protocol::Amount;

use super::host::{Era, Host, assert_echoed, assert_error, request, text, yes};
use super::world::{Shop, World, usdc};

in_both_eras!(
    each_payment_above_auto_approve_takes_a_yes,
    a_yes_does_not_pay_terms_that_changed_meanwhile,
    a_host_without_forms_gets_a_command_for_one_call,
    a_form_cannot_stand_in_for_the_passphrase,
    nobody_is_asked_past_a_limit,
);

async fn always_asking() -> (World, Shop) {
    let world = World::start().await;
    world.change_policy(|policy| policy.auto_approve = Amount::ZERO).await;
    let shop = world.shop().await;
    (world, shop)
}

async fn each_payment_above_auto_approve_takes_a_yes(era: Era) {
    let (world, shop) = always_asking().await;
    let host = Host::with_forms(&world.bridge(&[&shop]).await.0, era).await;
    host.person().answer.send_replace(Some(yes()));
    assert_echoed(&host.say("echo", "hi").await, "hi");
    let form = host.person().forms.borrow()[0]["message"].to_string();
    for part in ["0.01 USDC", "echo", &shop.pay_to.to_string(), "stellar:testnet", "upfront", "hi"]
    {
        assert!(form.contains(part), "{form}");
    }

    let accept = || ElicitResult::new(ElicitationAction::Accept);
    for no in [
        ElicitResult::new(ElicitationAction::Decline).with_content(json!({"approve": true})),
        ElicitResult::new(ElicitationAction::Cancel),
        accept().with_content(json!({"approve": false})),
        accept().with_content(json!({})),
    ] {
        host.person().answer.send_replace(Some(no));
        assert_error(&host.say("echo", "hi").await, "did not approve");
    }
    assert_eq!(host.person().forms.borrow().len(), 5);
    world.assert_paid(shop.pay_to, "0.01");
}

async fn a_yes_does_not_pay_terms_that_changed_meanwhile(era: Era) {
    let (world, shop) = always_asking().await;
    let host = Host::with_forms(&world.bridge(&[&shop]).await.0, era).await;
    let person = async {
        host.person().forms.subscribe().wait_for(|forms| forms.len() == 1).await.unwrap();
        shop.sell(&world, "0.03", shop.pay_to).await;
        host.person().answer.send_replace(Some(yes()));
    };
    let (result, ()) = tokio::join!(host.say("echo", "hi"), person);
    assert_echoed(&result, "hi");
    let forms = host.person().forms.borrow();
    assert_eq!(forms.len(), 2);
    assert!(forms[1]["message"].to_string().contains("Pay 0.03 USDC"));
    world.assert_paid(shop.pay_to, "0.03");
}

#[tokio::test]
async fn a_carried_answer_is_good_once_and_for_its_own_arguments() {
    let (world, shop) = always_asking().await;
    let host = Host::with_forms(&world.bridge(&[&shop]).await.0, Era::Modern).await;
    let call = async |said: &str, state: &str| {
        let answer = [("approve".to_owned(), json!(yes()))].into();
        let request = request("echo", json!({"text": said})).with_input_responses(answer);
        match host.0.call_tool_once(request.with_request_state(state)).await.unwrap() {
            CallToolResponse::InputRequired(question) => Err(question.request_state.unwrap()),
            CallToolResponse::Complete(result) => Ok(result),
            other => panic!("{other:?}"),
        }
    };
    let state = call("hi", "made up").await.unwrap_err();
    call("other words", &state).await.unwrap_err();
    world.assert_paid(shop.pay_to, "0");

    let state = call("hi", "made up").await.unwrap_err();
    assert_echoed(&call("hi", &state).await.unwrap(), "hi");
    call("hi", &state).await.unwrap_err();
    world.assert_paid(shop.pay_to, "0.01");
}

#[track_caller]
fn approval_id<Id: std::str::FromStr>(result: &CallToolResult) -> Id {
    assert_error(result, "stellar-pay approve ");
    let text = text(result);
    let rest = text.split("stellar-pay approve ").nth(1).unwrap();
    rest.split_whitespace().next().and_then(|id| id.parse().ok()).expect(&text)
}

async fn a_host_without_forms_gets_a_command_for_one_call(era: Era) {
    let (world, shop) = always_asking().await;
    let host = Host::without_forms(&world.bridge(&[&shop]).await.0, era).await;
    world.wallet.grant(approval_id(&host.say("echo", "hi").await), None).await.unwrap();
    assert_error(&host.say("echo", "other words").await, "stellar-pay approve ");
    assert_echoed(&host.say("echo", "hi").await, "hi");

    world.wallet.grant(approval_id(&host.say("echo", "hi").await), None).await.unwrap();
    shop.sell(&world, "0.02", shop.pay_to).await;
    assert_error(&host.say("echo", "hi").await, "stellar-pay approve ");
    world.assert_paid(shop.pay_to, "0.01");
}

async fn a_form_cannot_stand_in_for_the_passphrase(era: Era) {
    const PASSPHRASE: &str = "seven green herons at dusk";
    let (world, shop) = always_asking().await;
    world.wallet.set_passphrase(PASSPHRASE, None).await.unwrap();
    let host = Host::with_forms(&world.bridge(&[&shop]).await.0, era).await;
    host.person().answer.send_replace(Some(yes()));
    let id = approval_id(&host.say("echo", "hi").await);
    world.assert_paid(shop.pay_to, "0");

    let owner = world.wallet.unlock(PASSPHRASE).await.unwrap();
    world.wallet.grant(id, Some(&owner)).await.unwrap();
    assert_echoed(&host.say("echo", "hi").await, "hi");
    assert!(host.person().forms.borrow().is_empty());
    world.assert_paid(shop.pay_to, "0.01");
}

async fn nobody_is_asked_past_a_limit(era: Era) {
    let (world, shop) = always_asking().await;
    world.change_policy(|policy| policy.max_per_day = usdc("0.015")).await;
    let host = Host::with_forms(&world.bridge(&[&shop]).await.0, era).await;
    host.person().answer.send_replace(Some(yes()));
    assert_echoed(&host.say("echo", "one").await, "one");
    assert_error(&host.say("echo", "two").await, "--max-per-day");
    assert_eq!(host.person().forms.borrow().len(), 1);

    assert_error(&host.call("show_budget", json!({"max_per_day": "9"})).await, "max_per_day");
    let budget = host.call("show_budget", json!({})).await.structured_content.unwrap();
    assert_eq!(
        [&budget["spent"], &budget["left"], &budget["maxPerDay"]],
        ["0.01", "0.005", "0.015"]
    );
    world.assert_paid(shop.pay_to, "0.01");
}
