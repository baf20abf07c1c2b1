//! The rules that every job view is held to. No I/O.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use stellar_agent_chain::Transfer;
use stellar_agent_protocol::{
    Charge, Charged, FailureCode, JobId, JobStatus, JobView, Network, PaymentReceipt, Problem,
};
use stellar_agent_transport::off_runtime;
use url::Url;

use super::order::Order;
use crate::client::{Endpoint, Exchange};
use crate::context::{Context, Target};
use crate::{Finding, Rule};

/// What the verifier knows of a job without being told.
#[derive(Clone)]
pub(super) struct Expected {
    id: JobId,
    service: String,
    charge: Charge,
    network: Network,
    transfer: Transfer,
    location: String,
}

/// What a view says.
pub(super) struct View {
    pub status: JobStatus,
    pub charged: Charged,
    pub failure: Option<FailureCode>,
    pub output: Option<Value>,
    pub receipt: Option<PaymentReceipt>,
    pub has_queue: bool,
}

impl Expected {
    pub fn new(cx: &Context, target: Target<'_>, order: &Order) -> Self {
        Self {
            id: order.key.id,
            service: target.service.name.clone(),
            charge: target.service.charge,
            network: cx.network(),
            transfer: order.authorization.transfer,
            location: cx.manifest.job_url(order.key.id),
        }
    }

    /// The view in a 200 or 202 and the rules that it breaks, or why there is no view.
    pub async fn read(&self, answer: &Exchange) -> Result<(View, Vec<Finding>), Finding> {
        let (expected, answer) = (self.clone(), answer.clone());
        off_runtime(move || {
            let mut faults = Faults { answer: &answer, found: Vec::new() };
            let view = expected.judge(&mut faults).map_err(|error| {
                let finding = faults.finding(Rule::JobView, "something that is not a job view");
                finding.seeing(format!("{error} | {}", answer.seen()))
            })?;
            Ok((view, faults.found))
        })
        .await
    }

    fn judge(&self, faults: &mut Faults<'_>) -> serde_json::Result<View> {
        // These three have rules of their own, so a fault in them does not spoil the rest.
        let mut members: Map<String, Value> = serde_json::from_slice(&faults.answer.body)?;
        let mut take = |name| members.remove(name).filter(|value| !value.is_null());
        let (output, receipt) = (take("output"), take("payment"));
        let id = members.insert("jobId".to_owned(), json!(self.id));
        let view = JobView::deserialize(Value::Object(members))?;

        if id != Some(json!(self.id)) {
            faults.add(Rule::JobId, "a jobId that is not the Idempotency-Key");
        }
        if view.service != self.service {
            faults.add(Rule::JobView, "a job of another service");
        }
        if view.charge != self.charge {
            let what = format!("charge {}, and the manifest says {}", view.charge, self.charge);
            faults.add(Rule::ChargeMode, &what);
        }
        let failure = view.error.as_ref().and_then(Problem::failure);
        if view.status == JobStatus::Failed && view.error.is_none() {
            faults.add(Rule::JobView, "a failed job with no error");
        }
        let fitting = Charged::of(view.status, view.charge, failure);
        if view.charged != fitting {
            let (charged, fitting) = (json!(view.charged), json!(fitting));
            let what = format!("a {} job with charged {charged}, not {fitting}", view.status);
            faults.add(Rule::JobState, &what);
        }
        self.judge_http(view.status, faults);
        judge_output(view.status, output.is_some(), faults);
        let receipt = self.judge_receipt(receipt, [view.charged, fitting], faults);

        let JobView { status, charged, queue, .. } = view;
        Ok(View { status, charged, failure, output, receipt, has_queue: queue.is_some() })
    }

    /// J8.
    fn judge_http(&self, status: JobStatus, faults: &mut Faults<'_>) {
        let answer = faults.answer;
        let fitting = if status.is_final() { 200 } else { 202 };
        if answer.status != fitting {
            faults.add(Rule::J8, &format!("a {status} job, which takes {fitting}"));
        } else if !status.is_final() {
            if answer.retry_after().is_none() {
                faults.add(Rule::J8, "no Retry-After in whole seconds");
            }
            if answer.call.endpoint == Endpoint::CreateJob && !self.is_located_by(answer) {
                faults.add(Rule::J8, "no Location that is the job's URL");
            }
        }
    }

    fn is_located_by(&self, answer: &Exchange) -> bool {
        let (Ok(job), Some(location)) = (Url::parse(&self.location), answer.header("location"))
        else {
            return false;
        };
        // A bare relative path would be resolved from the create-job URL.
        let named = if location.starts_with('/') { job.join(location) } else { location.parse() };
        named == Ok(job)
    }

    /// §5.7. `charged` is what the view says, and what its state implies.
    fn judge_receipt(
        &self,
        receipt: Option<Value>,
        charged: [Charged; 2],
        faults: &mut Faults<'_>,
    ) -> Option<PaymentReceipt> {
        let Some(receipt) = receipt else {
            if charged == [Charged::Yes; 2] {
                faults.add(Rule::PaymentReceipt, "a charged job with no receipt");
            }
            return None;
        };
        if !charged.contains(&Charged::Yes) {
            faults.add(Rule::PaymentReceipt, "a receipt for a job that is not charged");
        }
        let Ok(receipt) = PaymentReceipt::deserialize(receipt) else {
            faults.add(Rule::PaymentReceipt, "a receipt with a missing or malformed field");
            return None;
        };
        let terms = [
            ("network", receipt.network == self.network),
            ("asset", receipt.asset == self.transfer.asset),
            ("amount", receipt.amount == self.transfer.amount),
            ("payTo", receipt.pay_to == self.transfer.to),
            ("payer", receipt.payer == self.transfer.from),
        ];
        for (term, _) in terms.iter().filter(|(_, is_same)| !is_same) {
            faults
                .add(Rule::PaymentReceipt, &format!("a receipt whose {term} is not the payment's"));
        }
        Some(receipt)
    }
}

fn judge_output(status: JobStatus, has_output: bool, faults: &mut Faults<'_>) {
    let missing = "a succeeded job without its output";
    match (status == JobStatus::Succeeded, has_output, faults.answer.call.name()) {
        (false, true, _) => faults.add(Rule::J14, &format!("the output of a {status} job")),
        (true, true, "check-status") => faults.add(Rule::J14, "the job's output"),
        (true, false, "get-result") => faults.add(Rule::J15, missing),
        (true, false, "create-job") => faults.add(Rule::JobView, missing),
        _ => {}
    }
}

struct Faults<'a> {
    answer: &'a Exchange,
    found: Vec<Finding>,
}

impl Faults<'_> {
    fn add(&mut self, rule: Rule, what: &str) {
        self.found.push(self.finding(rule, what));
    }

    fn finding(&self, rule: Rule, what: &str) -> Finding {
        let (operation, status) = (self.answer.call.name(), self.answer.status);
        Finding::fail(rule, format!("{operation} answered {status} with {what}"))
            .during(self.answer)
    }
}
