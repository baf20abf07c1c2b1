//! A payment buys a result, and nothing else does.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::Value;

use super::{
    Report, Verdict,
    jobs::{Job, Run},
};

pub(super) fn check(run: &Run<'_>, report: &mut Report) {
    for (id, job) in &run.jobs {
        if let Some(why) = lost(job) {
            report.find(Verdict::LostResult, format!("job {id}: {why}"));
        }
        if let Some(why) = unpaid(job) {
            report.find(Verdict::UnpaidOutput, format!("job {id}: {why}"));
        }
    }
    one_job_per_payment(run, report);
    upfront_work_is_paid(run, report);
}

fn lost(job: &Job<'_>) -> Option<&'static str> {
    let purchase = job.purchase?;
    let has_failed = |view: &Value| view["status"] == "failed";
    let is_right = |output| purchase.expected_output.as_ref().is_some_and(|it| has_all(output, it));
    if job.views().any(|view| view["status"] == "succeeded" && !is_right(&view["output"])) {
        return Some("it succeeded with the wrong output");
    }
    if job.succeeded() && job.served.iter().copied().any(has_failed) {
        return Some("the seller said both that it succeeded and that it failed");
    }
    if job.told.iter().any(|view| view["status"] == "succeeded") {
        None
    } else if job.token_was_lost_on_the_way() && !job.views().any(has_failed) {
        // The seller cannot know, and promises nothing.
        None
    } else if job.uses_credits() {
        let is_over = job.served.is_empty() || job.views().any(has_failed);
        (!is_over).then_some("it was accepted for credits, and its buyer never saw it end")
    } else {
        let is_owed = job.is_paid() && !job.is_refunded();
        is_owed.then_some("it was paid for, and its buyer has neither the output nor a refund")
    }
}

fn has_all(output: &Value, expected: &Value) -> bool {
    match expected {
        Value::Object(members) => {
            output.is_object() && members.iter().all(|(name, value)| output[name] == *value)
        }
        _ => output == expected,
    }
}

fn unpaid(job: &Job<'_>) -> Option<&'static str> {
    if job.uses_credits() {
        return None;
    }
    if job.is_paid() {
        let receipts = job.views().map(|view| &view["payment"]["transaction"]);
        let is_own = |hash| job.charges.iter().any(|charge| charge.transaction == hash);
        let is_true = receipts.filter_map(Value::as_str).all(is_own);
        return (!is_true).then_some("its receipt names a transaction that did not pay for it");
    }
    if job.is_replay && !job.served.is_empty() {
        Some("it was accepted with another job's payment")
    } else if job.views().any(|view| !view["output"].is_null()) {
        Some("its output was given out, and no transfer paid for it")
    } else if job.views().any(|view| view["charged"] == true)
        || job.journal.is_some_and(|entry| entry["payment"] == "paid")
    {
        Some("it was shown as paid, and no transfer paid for it")
    } else {
        None
    }
}

fn one_job_per_payment(run: &Run<'_>, report: &mut Report) {
    let mut taken_by = HashMap::new();
    for (id, job) in run.jobs.iter().filter(|(_, job)| !job.served.is_empty()) {
        for payment in &job.payments {
            if let Some(other) = taken_by.insert(payment, id) {
                report.find(Verdict::UnpaidOutput, format!("job {id}: it has {other}'s payment"));
            }
        }
    }
}

fn upfront_work_is_paid(run: &Run<'_>, report: &mut Report) {
    let paid = run.jobs.values().filter(|job| job.is_paid() || job.uses_credits());
    let paid: HashSet<_> = paid.filter_map(|job| Some(&job.purchase?.marker)).collect();
    let done: BTreeSet<_> = run.evidence.deliveries.iter().map(|it| &it.marker).collect();
    for purchase in run.evidence.purchases.iter().filter(|purchase| purchase.upfront) {
        let marker = &purchase.marker;
        if done.contains(marker) && !paid.contains(marker) {
            let detail = format!("purchase {marker}: upfront work was done, and never paid for");
            report.find(Verdict::UnpaidOutput, detail);
        }
    }
}
