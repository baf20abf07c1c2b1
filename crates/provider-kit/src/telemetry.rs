//! Metrics, reported through the `metrics` crate. They cost next to nothing without a recorder.

use std::time::Duration;

use axum::http::StatusCode;
use metrics::{SharedString, counter, gauge, histogram};

use crate::{state::Record, store::Census, terms::Terms};

pub(crate) fn create_job_answered(status: StatusCode) {
    counter!("provider_create_job_total", "status" => status_label(status)).increment(1);
}

fn status_label(status: StatusCode) -> SharedString {
    match status {
        StatusCode::OK => "200".into(),
        StatusCode::PAYMENT_REQUIRED => "402".into(),
        rarer => rarer.as_str().to_owned().into(),
    }
}

pub(crate) fn job_finished(job: &Record) {
    let outcome = job.failure.as_ref().map_or("succeeded", |failure| failure.code.as_str());
    tracing::debug!(job = %job.id, service = job.terms.service, outcome, "job finished");
    counter!("provider_jobs_total", "service" => job.terms.service.clone(), "outcome" => outcome)
        .increment(1);
}

pub(crate) fn handler_ran(terms: &Terms, took: Duration) {
    histogram!("provider_run_seconds", "service" => terms.service.clone()).record(took);
}

pub(crate) fn settling_took(took: Duration) {
    histogram!("provider_settle_seconds").record(took);
}

pub(crate) fn offer_unsettled() {
    counter!("provider_unsettled_offers_total").increment(1);
}

pub(crate) fn census(census: Census) {
    gauge!("provider_jobs_queued").set(census.queued);
    gauge!("provider_jobs_running").set(census.running);
    gauge!("provider_payments_uncertain").set(census.uncertain);
    gauge!("provider_refunds_owed").set(census.refunds_owed);
}
