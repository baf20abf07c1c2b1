//! C3: what each service asks for before it is paid (§4).

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use stellar_agent_chain::Trustline;
use stellar_agent_protocol::manifest::Service;
use stellar_agent_protocol::{Manifest, ProblemCode, challenge};

use super::openapi;
use crate::client::{Exchange, JobKey};
use crate::context::Context;
use crate::inputs::Inputs;
use crate::notes::{Notes, Stop};
use crate::{Finding, Rule, Severity};

/// Few enough not to be a load test.
const SERVICES_AT_ONCE: usize = 4;
/// For all services together, so that a provider cannot hold a run by answering slowly.
const TIME_TO_PROBE: Duration = Duration::from_secs(180);

pub(crate) async fn run(cx: &Context, notes: &Notes) -> Result<(), Stop> {
    let services = async {
        let probed = tokio::time::timeout(TIME_TO_PROBE, probe_services(cx, notes)).await;
        probed.unwrap_or_else(|_| Err(Stop::skip("the provider was too slow to probe in full")))
    };
    let (services, document, payee) =
        tokio::join!(services, openapi::run(cx, notes), check_payee(cx, notes));
    services.and(document).and(payee)
}

async fn probe_services(cx: &Context, notes: &Notes) -> Result<(), Stop> {
    let probes: Vec<_> =
        cx.services().map(|(service, inputs)| probe(cx, notes, service, inputs)).collect();
    let evidence: Vec<_> = stream::iter(probes).buffered(SERVICES_AT_ONCE).try_collect().await?;
    notes.evidence("services", evidence);
    if cx.services().all(|(_, inputs)| inputs.valid.is_none()) {
        return Err(Stop::skip("no service has a usable input; add an example, or pass --input"));
    }
    cx.plan.target.clone().map(drop).map_err(Stop::Skip)
}

async fn probe(
    cx: &Context,
    notes: &Notes,
    service: &Service,
    inputs: &Inputs,
) -> Result<Value, Stop> {
    let name = &service.name;
    notes.step(format!("asking the price of {name}"));
    let send = async |input: &Value, rule: Rule| {
        let call = cx.create_job(service, &JobKey::random(), input);
        cx.client.send_patiently(&call).await.map_err(|silence| silence.breaks(rule))
    };

    if let Some(input) = &inputs.invalid {
        let answer = send(input, Rule::P8).await?;
        if !answer.is_problem(ProblemCode::InvalidInput) {
            let got = answer.summary();
            let message = format!("{name}: an invalid input got {got}, not 400 invalid_input");
            notes.add(Finding::fail(Rule::P8, message).during(&answer));
        }
    }

    let Some((input, source)) = &inputs.valid else {
        return Ok(json!({ "service": name, "input": "none" }));
    };
    let answer = send(input, Rule::P3).await?;
    let findings = judge(&answer, &cx.manifest, service);
    let evidence = json!({
        "service": name,
        "input": source,
        "amount": service.price.amount,
        "matches": findings.iter().all(|finding| finding.severity == Severity::Warn),
        "bazaar": answer.challenge().is_some_and(|asked| asked["extensions"]["bazaar"].is_object()),
    });
    findings.into_iter().for_each(|finding| notes.add(finding));
    Ok(evidence)
}

/// P3–P6 for the answer to a valid request without a payment.
pub(crate) fn judge(answer: &Exchange, manifest: &Manifest, service: &Service) -> Vec<Finding> {
    let name = &service.name;
    let no_challenge = |what: &str| {
        vec![Finding::fail(Rule::P3, format!("{name}: a valid input got {what}")).during(answer)]
    };
    if answer.status != 402 {
        return no_challenge(&format!("{}, not 402", answer.summary()));
    }
    let Some(asked) = answer.challenge().filter(Value::is_object) else {
        return no_challenge("a 402 with no readable PAYMENT-REQUIRED header");
    };
    let in_challenge = |found| {
        let finding = Finding::in_document(found, &asked);
        let message = format!("{name}: the challenge's {}", finding.message);
        Finding { message, sent: Some(answer.sent()), ..finding }
    };
    challenge::check(&asked, manifest, service).iter().map(in_challenge).collect()
}

/// P2. A contract holds USDC without a trustline.
async fn check_payee(cx: &Context, notes: &Notes) -> Result<(), Stop> {
    let Some(account) = cx.manifest.payment_option().pay_to.account() else {
        notes.evidence("payTo", "contract");
        return Ok(());
    };
    let (state, fault) = match cx.rpc().await?.trustline(account).await? {
        Trustline::Ready { .. } => ("authorized", None),
        Trustline::NoAccount => ("no-account", Some("does not exist")),
        Trustline::Missing => ("no-trustline", Some("has no USDC trustline")),
        Trustline::Frozen => ("not-authorized", Some("has a USDC trustline that is frozen")),
    };
    notes.evidence("payTo", state);
    if let Some(fault) = fault {
        notes.add(Finding::fail(Rule::P2, format!("on {}, {account} {fault}", cx.network())));
    }
    Ok(())
}
