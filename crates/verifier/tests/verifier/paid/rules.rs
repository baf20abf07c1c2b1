//! Providers that break one rule each.

use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::{StreamExt, stream};
use stellar_agent_protocol::{Address, Digest, JobId, ProblemCode};

use super::Stage::*;
use super::*;

/// A rule's id, and the change to the answers of one stage that breaks it.
type Case = (&'static str, Stage, fn(&mut Reply));

const AFTER_C4: &str = ", C5 skipped, C7 skipped";

async fn assert_each(cases: &[Case], expected: impl Fn(&str) -> String) {
    let world = World::start().await;
    let run = async |(index, &(rule, stage, edit)): (usize, &Case)| {
        let site = open(&world, echo()).await;
        tamper_at(&site, stage, edit);
        let report = verify(&world, &site).await;
        assert_eq!(faults(&report), expected(rule), "case {index}: {:#?}", report.checks);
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

#[tokio::test(flavor = "multi_thread")]
async fn each_fault_in_a_paid_job_fails_c4_alone() {
    let cases: &[Case] = &[
        ("§5.2", Paying, |reply| set(reply, "/jobId", JobId::random())),
        ("§3.2", Paying, |reply| set(reply, "/charge", "on-success")),
        ("§5.5", Paying, |reply| remove(reply, "createdAt")),
        ("§5.5", Paying, |reply| remove(reply, "output")),
        ("§5.6", Paying, |reply| set(reply, "/charged", false)),
        ("§5.6", Paying, |reply| *reply = Reply::problem(ProblemCode::InvalidInput)),
        ("§5.7", Paying, |reply| remove(reply, "payment")),
        ("§5.7", Paying, |reply| set(reply, "/payment/amount", "1")),
        ("§5.7", Paying, |reply| set(reply, "/payment/payer", Address::Account([1; 32]))),
        ("J8", Paying, |reply| reply.status = 202),
        ("J8", Paying, |reply| running_without(reply, "retry-after")),
        ("J8", Paying, |reply| running_without(reply, "location")),
        ("J14", Paying, |reply| {
            rewind(reply, "payment_uncertain");
            add(reply, "output", json!({ "text": "hi" }));
        }),
        ("S1", Paying, |reply| set(reply, "/output/text", 7)),
        ("J16", Paying, |reply| set(reply, "/payment/transaction", Digest([7; 32]))),
    ];
    assert_each(cases, |rule| format!("C4 fails {rule}{AFTER_C4}")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn each_fault_in_recovery_fails_c5_alone() {
    let cases: &[Case] = &[
        ("J5", Repeat, |reply| *reply = Reply::new(402, &json!({}))),
        ("J5", Repeat, |reply| set(reply, "/output/text", "done again")),
        ("J5", PayingAgain, |reply| set(reply, "/jobId", JobId::random())),
        ("J16", PayingAgain, |reply| set(reply, "/payment/transaction", Digest([7; 32]))),
        ("J6", OtherInput, |reply| *reply = Reply::new(402, &json!({}))),
        ("J6", OtherToken, |reply| *reply = Reply::problem(ProblemCode::JobNotFound)),
        ("J8", Status, |reply| rewind(reply, "running")),
        ("J14", Status, |reply| add(reply, "output", json!({ "text": "hi" }))),
        ("J15", Result, |reply| remove(reply, "output")),
        ("J15", Result, |reply| *reply = Reply::problem(ProblemCode::JobNotFound)),
        ("J10", NoToken, |reply| *reply = Reply::problem(ProblemCode::InvalidRequest)),
        ("J10", WrongToken, |reply| set(reply, "/detail", "Wrong token.")),
        ("J10", UnknownJob, |reply| add(reply, "exists", json!(false))),
    ];
    assert_each(cases, |rule| format!("C5 fails {rule}")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn each_fault_under_load_fails_c7_alone_and_an_unmet_should_warns() {
    let cases: &[Case] = &[
        ("C7 fails Q3", Load, |reply| *reply = Reply::problem(ProblemCode::Unavailable)),
        // The standard has no code for a 500, so one always breaks E1 too.
        ("C6 fails E1, C7 fails Q3", Load, |reply| *reply = Reply::new(500, &json!({}))),
        ("C7 fails Q5", Load, |reply| rewind(reply, "queued")),
        ("C7 warns Q7", ReadUnderLoad, |reply| *reply = Reply::problem(ProblemCode::RateLimited)),
        ("C4 warns P10", Paying, |reply| drop(reply.headers.remove("payment-response"))),
    ];
    assert_each(cases, str::to_owned).await;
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
    assert_faults(&verify(&world, &site).await, "C7 fails Q4");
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
    assert_unsigned("C4 fails P7").await;

    site.edit_challenge(overcharge);
    assert_unsigned("C3 fails P4, C4 skipped").await;

    site.edit_manifest(|manifest| manifest["services"][0]["examples"][0]["output"] = json!({}));
    assert_unsigned("C1 fails S9, C4 skipped").await;
}
