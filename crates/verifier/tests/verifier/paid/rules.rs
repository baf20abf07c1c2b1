//! Providers that break one rule each.

use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::{StreamExt, stream};
use stellar_agent_protocol::{Address, Digest, JobId, ProblemCode};
use stellar_agent_verifier::Rule;

use super::Stage::*;
use super::*;

/// A rule, and the change to the answers of one stage that breaks it.
type Case = (Rule, Stage, fn(&mut Reply));

const AFTER_C4: &str = ", C5 skipped, C7 skipped";

async fn assert_each(cases: &[Case], expected: impl Fn(Rule) -> String) {
    let world = World::start().await;
    let run = async |(index, &(rule, stage, edit)): (usize, &Case)| {
        let site = open(&world, echo()).await;
        tamper_at(&site, stage, edit);
        let report = verify(&world, &site).await;
        assert_eq!(faults(&report), expected(rule), "case {index}: {:#?}", report.checks);
        // Rules may share an id.
        let mut findings = report.checks.iter().flat_map(|outcome| &outcome.findings);
        assert!(findings.any(|finding| finding.rule == rule), "case {index}");
    };
    stream::iter(cases.iter().enumerate()).for_each_concurrent(6, run).await;
}

fn set(reply: &mut Reply, pointer: &str, value: impl serde::Serialize) {
    reply.edit_json(|body| *body.pointer_mut(pointer).unwrap() = json!(value));
}

fn add(reply: &mut Reply, member: &str, value: Value) {
    reply.edit_json(|body| body[member] = value);
}

fn remove(reply: &mut Reply, member: &str) {
    reply.edit_json(|body| drop(body.as_object_mut().unwrap().remove(member)));
}

fn running_without(reply: &mut Reply, header: &str) {
    rewind(reply, "running");
    reply.headers.remove(header);
}

const FAILING_C4: &[Case] = &[
    (Rule::JobId, Paying, |reply| set(reply, "/jobId", JobId::random())),
    (Rule::ChargeMode, Paying, |reply| set(reply, "/charge", "on-success")),
    (Rule::JobView, Paying, |reply| remove(reply, "createdAt")),
    (Rule::JobView, Paying, |reply| remove(reply, "output")),
    (Rule::JobState, Paying, |reply| set(reply, "/charged", false)),
    (Rule::JobState, Paying, |reply| *reply = Reply::problem(ProblemCode::InvalidInput)),
    (Rule::PaymentReceipt, Paying, |reply| remove(reply, "payment")),
    (Rule::PaymentReceipt, Paying, |reply| set(reply, "/payment/amount", "1")),
    (Rule::PaymentReceipt, Paying, |reply| set(reply, "/payment/payer", Address::Account([1; 32]))),
    (Rule::J8, Paying, |reply| reply.status = 202),
    (Rule::J8, Paying, |reply| running_without(reply, "retry-after")),
    (Rule::J8, Paying, |reply| running_without(reply, "location")),
    (Rule::J14, Paying, |reply| {
        rewind(reply, "payment_uncertain");
        add(reply, "output", json!({ "text": "hi" }));
    }),
    (Rule::S1, Paying, |reply| set(reply, "/output/text", 7)),
    (Rule::J16, Paying, |reply| set(reply, "/payment/transaction", Digest([7; 32]))),
];

const FAILING_C5: &[Case] = &[
    (Rule::J5, Repeat, |reply| *reply = Reply::new(402, &json!({}))),
    (Rule::J5, Repeat, |reply| set(reply, "/output/text", "done again")),
    (Rule::J5, PayingAgain, |reply| set(reply, "/jobId", JobId::random())),
    (Rule::J16, PayingAgain, |reply| set(reply, "/payment/transaction", Digest([7; 32]))),
    (Rule::J6, OtherInput, |reply| *reply = Reply::new(402, &json!({}))),
    (Rule::J6, OtherToken, |reply| *reply = Reply::problem(ProblemCode::JobNotFound)),
    (Rule::J8, Status, |reply| rewind(reply, "running")),
    (Rule::J14, Status, |reply| add(reply, "output", json!({ "text": "hi" }))),
    (Rule::J15, Result, |reply| remove(reply, "output")),
    (Rule::J15, Result, |reply| *reply = Reply::problem(ProblemCode::JobNotFound)),
    (Rule::J10, NoToken, |reply| *reply = Reply::problem(ProblemCode::InvalidRequest)),
    (Rule::J10, WrongToken, |reply| set(reply, "/detail", "Wrong token.")),
    (Rule::J10, UnknownJob, |reply| add(reply, "exists", json!(false))),
];

const FAILING_C7: &[Case] = &[
    (Rule::Q3, Load, |reply| *reply = Reply::problem(ProblemCode::Unavailable)),
    (Rule::Q5, Load, |reply| rewind(reply, "queued")),
];

const WARNING_IN_C4: Case =
    (Rule::P10, Paying, |reply| drop(reply.headers.remove("payment-response")));
const WARNING_IN_C7: Case =
    (Rule::Q7, ReadUnderLoad, |reply| *reply = Reply::problem(ProblemCode::RateLimited));

/// Their providers change over time, so each has a test of its own below.
const BROKEN_BY_A_LATER_CHALLENGE: Rule = Rule::P7;
const BROKEN_BY_LATER_WORK: Rule = Rule::Q4;

#[test]
fn every_rule_has_a_provider_that_breaks_it() {
    let cases = [FAILING_C4, FAILING_C5, FAILING_C7, &[WARNING_IN_C4, WARNING_IN_C7]].concat();
    let mut paid: Vec<_> = cases.iter().map(|(rule, ..)| *rule).collect();
    paid.extend([BROKEN_BY_A_LATER_CHALLENGE, BROKEN_BY_LATER_WORK]);
    for rule in Rule::ALL {
        assert!(paid.contains(&rule) || crate::unpaid::breaks(rule), "nothing breaks {rule:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_fault_in_a_paid_job_fails_c4_alone() {
    assert_each(FAILING_C4, |rule| format!("C4 fails {rule}{AFTER_C4}")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn each_fault_in_recovery_fails_c5_alone() {
    assert_each(FAILING_C5, |rule| format!("C5 fails {rule}")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn each_fault_under_load_fails_c7_alone_and_an_unmet_should_warns() {
    // The standard has no code for a 500, so one always breaks E1 too.
    let crash: [Case; 1] = [(Rule::Q3, Load, |reply| *reply = Reply::new(500, &json!({})))];
    tokio::join!(
        assert_each(FAILING_C7, |rule| format!("C7 fails {rule}")),
        assert_each(&crash, |rule| format!("C6 fails E1, C7 fails {rule}")),
        assert_each(&[WARNING_IN_C4], |rule| format!("C4 warns {rule}")),
        assert_each(&[WARNING_IN_C7], |rule| format!("C7 warns {rule}")),
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn work_that_fails_is_held_against_the_check_that_paid_for_it() {
    let world = World::start().await;
    let broken = || ServiceError::public("out of order");
    let site = open(&world, selling(move || Err(broken()))).await;
    assert_faults(&verify(&world, &site).await, &format!("C4 fails §5.6{AFTER_C4}"));

    let has_worked = AtomicBool::new(false);
    let once = move || if has_worked.swap(true, Ordering::SeqCst) { Err(broken()) } else { Ok(()) };
    let site = open(&world, selling(once)).await;
    assert_faults(&verify(&world, &site).await, &format!("C7 fails {BROKEN_BY_LATER_WORK}"));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_equal_transfer_for_another_job_proves_nothing() {
    let world = World::start().await;
    let site = open(&world, echo()).await;
    let (mut stage, mut first_receipt) = (stages(), Value::Null);
    site.tamper(move |seen, reply| match stage(seen) {
        Paying => first_receipt = reply.json()["payment"].take(),
        Load => set(reply, "/payment", &first_receipt),
        _ => {}
    });
    assert_faults(&verify(&world, &site).await, "C7 fails J16");
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_signed_unless_the_manifest_and_the_challenge_are_sound() {
    let world = World::start().await;
    let site = open(&world, echo()).await;
    let overcharge = |challenge: &mut Value| challenge["accepts"][0]["amount"] = json!("200000");
    let assert_unsigned = async |fault: &str| {
        assert_faults(&verify(&world, &site).await, &format!("{fault}{AFTER_C4}"));
        assert_eq!(takings(&world, &site), (0, Amount::ZERO));
        site.reset();
    };

    let mut challenges = 0;
    site.tamper(move |_, reply| {
        challenges += usize::from(reply.status == 402);
        if challenges > 1 {
            reply.edit_challenge(overcharge);
        }
    });
    assert_unsigned(&format!("C4 fails {BROKEN_BY_A_LATER_CHALLENGE}")).await;

    site.edit_challenge(overcharge);
    assert_unsigned("C3 fails P4, C4 skipped").await;

    site.edit_manifest(|manifest| manifest["services"][0]["examples"][0]["output"] = json!({}));
    assert_unsigned("C1 fails S9, C4 skipped").await;
}
