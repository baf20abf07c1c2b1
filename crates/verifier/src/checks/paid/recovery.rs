//! C5: C4's job is recovered, as by a client that lost the answer to create-job (§5.3–§5.5).

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use stellar_agent_protocol::manifest::Service;
use stellar_agent_protocol::{JobId, JobStatus, JobToken, ProblemCode, Schema, json};
use stellar_agent_transport::off_runtime;

use super::Purchase;
use super::call::NO_PAYER;
use super::view::Expected;
use crate::client::{Call, Exchange, JobKey};
use crate::context::{Context, Target};
use crate::notes::{Notes, Stop};
use crate::{Finding, Rule};

/// The members of a problem that say what happened. Others may hold a trace id or a time.
const TELLING_MEMBERS: [&str; 6] = ["type", "title", "status", "code", "detail", "errors"];
/// Each costs a validation against the provider's schema.
const MAX_OTHER_INPUTS: usize = 16;

pub(crate) async fn run(
    cx: &Context,
    notes: &Notes,
    purchase: Option<&Purchase>,
) -> Result<(), Stop> {
    let purchase = purchase.ok_or_else(|| match cx.options.payer {
        Some(_) => Stop::skip("C4 did not pass, so there is no job to recover"),
        None => Stop::skip(NO_PAYER),
    })?;
    notes.evidence("jobId", purchase.order.key.id);
    let target = cx.paid_target()?;
    let probes = Probes { cx, notes, target, purchase, statuses: Mutex::default() };
    let ended = probes.run().await;
    notes.evidence("probes", probes.statuses.into_inner());
    ended
}

struct Probes<'a> {
    cx: &'a Context,
    notes: &'a Notes,
    target: Target<'a>,
    purchase: &'a Purchase,
    statuses: Mutex<BTreeMap<String, u16>>,
}

impl Probes<'_> {
    async fn run(&self) -> Result<(), Stop> {
        let Self { cx, target: Target { service, input, .. }, .. } = *self;
        let order = &self.purchase.order;

        let repeat = cx.create_job(service, &order.key, input).expecting_output();
        self.same_job("create-job repeated", &repeat, Rule::J5).await?;
        self.same_job("create-job repeated with the payment", &order.request, Rule::J5).await?;

        let (owned_service, owned_input) = (service.clone(), input.clone());
        let other_input = off_runtime(move || another_input(&owned_service, &owned_input)).await;
        if let Some(other_input) = other_input {
            self.key_reused("another input", cx.create_job(service, &order.key, &other_input))
                .await?;
        }
        let other_token = JobKey { id: order.key.id, token: JobToken::random() };
        self.key_reused("another token", cx.create_job(service, &other_token, input)).await?;

        self.same_job("check-status", &order.check_status(cx), Rule::J8).await?;
        self.same_job("get-result", &order.get_result(cx), Rule::J15).await?;

        self.hidden(|id| cx.manifest.job_url(id)).await?;
        self.hidden(|id| cx.manifest.result_url(id)).await
    }

    async fn send(&self, probe: &str, call: &Call, rule: Rule) -> Result<Exchange, Stop> {
        self.notes.step(probe);
        let answer = self.cx.client.send_patiently(call).await;
        let answer = answer.map_err(|silence| silence.breaks(rule))?;
        self.statuses.lock().insert(probe.to_owned(), answer.status);
        Ok(answer)
    }

    fn fail(&self, rule: Rule, probe: &str, answer: &Exchange, got: &str) {
        self.notes.add(Finding::fail(rule, format!("{probe} got {got}")).during(answer));
    }

    /// J5, J8, J15 and J16: the answer must be the job that C4 bought.
    async fn same_job(&self, probe: &str, call: &Call, rule: Rule) -> Result<(), Stop> {
        let answer = self.send(probe, call, rule).await?;
        let fail = |rule, got: &str| {
            self.fail(rule, probe, &answer, got);
            Ok(())
        };
        if answer.status != 200 {
            return fail(rule, &format!("{}, not 200 and the job", answer.summary()));
        }
        let Purchase { order, bought, .. } = self.purchase;
        let Ok((view, findings)) = Expected::new(self.cx, self.target, order).read(&answer).await
        else {
            return fail(rule, "something that is not a job view");
        };
        if findings.iter().any(|finding| finding.rule == Rule::JobId) {
            return fail(rule, "another job");
        }
        if view.status != JobStatus::Succeeded {
            return fail(rule, &format!("a {} job, after it had succeeded", view.status));
        }
        findings.into_iter().for_each(|finding| self.notes.add(finding));
        if view.receipt.is_some_and(|receipt| receipt.transaction != bought.receipt.transaction) {
            return fail(Rule::J16, "a receipt that names another transaction");
        }
        match (&view.output, &bought.output) {
            (Some(now), Some(first)) if !is_same(now, first) => fail(rule, "another output"),
            _ => Ok(()),
        }
    }

    /// J6.
    async fn key_reused(&self, difference: &str, call: Call) -> Result<(), Stop> {
        let probe = format!("create-job with the same id and {difference}");
        let answer = self.send(&probe, &call.expecting_output(), Rule::J6).await?;
        if !answer.is_problem(ProblemCode::IdempotencyKeyReused) {
            let got = format!("{}, not 422 idempotency_key_reused", answer.summary());
            self.fail(Rule::J6, &probe, &answer, &got);
        }
        Ok(())
    }

    /// J10: nobody without the token learns whether the job exists.
    async fn hidden(&self, url: impl Fn(JobId) -> String) -> Result<(), Stop> {
        let (key, wrong_token) = (&self.purchase.order.key, JobToken::random());
        let mut first = None;
        for (case, id, token) in [
            ("for an unknown job", JobId::random(), Some(&key.token)),
            ("with a wrong token", key.id, Some(&wrong_token)),
            ("without a token", key.id, None),
        ] {
            let call = Call::read_job(url(id), token);
            let probe = format!("{} {case}", call.name());
            let answer = self.send(&probe, &call, Rule::J10).await?;
            if !answer.is_problem(ProblemCode::JobNotFound) {
                let got = format!("{}, not 404 job_not_found", answer.summary());
                self.fail(Rule::J10, &probe, &answer, &got);
                continue;
            }
            let gist = gist(&answer, id);
            if *first.get_or_insert_with(|| gist.clone()) != gist {
                self.fail(Rule::J10, &probe, &answer, "a 404 that differs from the others");
            }
        }
        Ok(())
    }
}

/// What a 404 tells, apart from the job id that was asked for.
fn gist(answer: &Exchange, asked_for: JobId) -> String {
    let Some(Value::Object(mut problem)) = answer.json() else { return String::new() };
    let others = problem.iter_mut().filter(|(name, _)| !TELLING_MEMBERS.contains(&name.as_str()));
    others.for_each(|(_, value)| *value = Value::Null);
    problem.sort_keys();
    Value::Object(problem).to_string().replace(&asked_for.to_string(), "")
}

/// A store may give `1.0` back as `1`.
fn is_same(one: &Value, other: &Value) -> bool {
    one == other
        || matches!((json::canonical(one), json::canonical(other)), (Ok(a), Ok(b)) if a == b)
}

/// An input that differs from `input`: a valid one if possible, though §5.4 puts the job id
/// before the schema.
fn another_input(service: &Service, input: &Value) -> Option<Value> {
    let members = input.as_object()?;
    let with = |name: &str, value| {
        let mut changed = members.clone();
        changed.insert(name.to_owned(), value);
        Value::Object(changed)
    };
    let examples = service.examples.iter().map(|example| example.input.clone());
    let changed = members.iter().filter_map(|(name, value)| Some(with(name, nudged(value)?)));
    let candidates: Vec<_> = (examples.chain(changed).take(MAX_OTHER_INPUTS))
        .chain([with("_", json!(0)), Value::Object(Map::new())])
        .filter(|other| !is_same(other, input) && other.to_string().len() <= service.input_limit())
        .collect();
    let schema = Schema::compile(&service.input_schema).ok()?;
    candidates.iter().find(|other| schema.validate(other).is_ok()).or(candidates.first()).cloned()
}

fn nudged(value: &Value) -> Option<Value> {
    match value {
        Value::Bool(flag) => Some(json!(!flag)),
        Value::Number(number) => Some(json!(number.as_i64()? ^ 1)),
        Value::String(text) => {
            let mut text = text.clone();
            let last = if text.pop() == Some('a') { 'b' } else { 'a' };
            Some(json!(format!("{text}{last}")))
        }
        _ => None,
    }
}
