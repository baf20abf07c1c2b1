//! C4, C5, the paid part of C7, and the test payer.

mod careful;
mod limits;
mod rules;
mod unpaid;

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Map, Value, json};
use stellar_agent_protocol::Amount;
use stellar_agent_provider_kit::{Capacity, Listing, Service, ServiceError};
use stellar_agent_verifier::{
    Badge, Check, CheckStatus, Level, Options, Payer, Report, Severity, Verifier,
};

use crate::world::{Endpoint, Reply, Seen, Site, World, usdc};

type Object = Map<String, Value>;

/// Sells `work` for 0.01 USDC, one job at a time, so that C7 pays for two.
fn selling(work: impl Fn() -> Result<(), ServiceError> + Send + Sync + 'static) -> Service {
    let echo = move |input: Object, _job| std::future::ready(work().map(|()| input));
    let text = json!({ "type": "object", "properties": { "text": { "type": "string" } }, "required": ["text"] });
    Service::new("echo", "Echoes.", "0.01", echo)
        .input_schema(text.clone())
        .output_schema(text)
        .example(json!({ "text": "hi" }), json!({ "text": "hi" }))
        .max_input_bytes(200)
        .expected_duration(Duration::from_secs(1))
        .capacity(Capacity { concurrency: 1, ..Capacity::default() })
}

fn echo() -> Service {
    selling(|| Ok(()))
}

/// Its payments outlive any stall of a loaded machine.
async fn open(world: &World, service: Service) -> Site {
    let listing = |url: &str, pay_to| {
        Listing::new("Echo", url, pay_to).payment_life(Duration::from_secs(200)).service(service)
    };
    world.provider().listing(listing).start().await
}

async fn verify(world: &World, site: &Site) -> Report {
    verify_as(world, site, world.payer().await).await
}

async fn verify_as(world: &World, site: &Site, payer: Payer) -> Report {
    Verifier::new(Options { payer: Some(payer), ..world.options() }).run(&site.manifest_url).await
}

/// Every failure, warning and skip, such as `C4 fails J16, C5 skipped`. C2 has no agent to read.
fn faults(report: &Report) -> String {
    let mut faults = Vec::new();
    for outcome in report.checks.iter().filter(|outcome| outcome.check != Check::Identity) {
        for finding in &outcome.findings {
            let verb = if finding.severity == Severity::Fail { "fails" } else { "warns" };
            faults.push(format!("{} {verb} {}", outcome.check, finding.rule));
        }
        if outcome.status == CheckStatus::Skipped {
            faults.push(format!("{} skipped", outcome.check));
        }
    }
    faults.dedup();
    faults.join(", ")
}

#[track_caller]
fn assert_faults(report: &Report, expected: &str) {
    assert_eq!(faults(report), expected, "{:#?}", report.checks);
}

/// C4 is skipped for a reason that holds `words`, and nothing fails.
#[track_caller]
fn assert_c4_skipped(report: &Report, words: &str) {
    assert_faults(report, "C4 skipped, C5 skipped, C7 skipped");
    assert_reason(report, Check::PaidCall, words);
}

#[track_caller]
fn assert_reason(report: &Report, check: Check, words: &str) {
    let reason = report.outcome(check).reason.as_deref().unwrap_or_default();
    assert!(reason.contains(words), "{reason}");
}

/// How many different payments the provider was sent, and what it earned.
fn takings(world: &World, site: &Site) -> (usize, Amount) {
    let requests = site.requests();
    let payments: HashSet<_> = requests.iter().filter_map(Seen::payment).collect();
    (payments.len(), world.devnet.usdc_balance(site.pay_to))
}

/// Which of the paid checks' requests one is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// C4's first paid request.
    Paying,
    /// The same again.
    PayingAgain,
    /// The same without the payment.
    Repeat,
    OtherInput,
    OtherToken,
    /// The two reads of C4's job.
    Status,
    Result,
    WrongToken,
    NoToken,
    UnknownJob,
    /// A paid request of C7.
    Load,
    /// A read of C4's job during C7.
    ReadUnderLoad,
    Other,
}

/// Tells each request's stage from those before it.
fn stages() -> impl FnMut(&Seen) -> Stage + Send {
    let (mut first, mut is_past_c5) = (None::<Seen>, false);
    move |seen| {
        is_past_c5 |= seen.endpoint == Endpoint::Preflight;
        let Some(first) = &first else {
            first = seen.payment().map(|_| seen.clone());
            return if first.is_some() { Stage::Paying } else { Stage::Other };
        };
        let (same_job, same_token) = (seen.job() == first.job(), seen.token() == first.token());
        match (seen.endpoint, same_job, same_token) {
            (Endpoint::CreateJob, true, false) => Stage::OtherToken,
            (Endpoint::CreateJob, true, _) if seen.body != first.body => Stage::OtherInput,
            (Endpoint::CreateJob, true, _) if seen.payment().is_some() => Stage::PayingAgain,
            (Endpoint::CreateJob, true, _) => Stage::Repeat,
            (Endpoint::CreateJob, ..) if seen.payment().is_some() => Stage::Load,
            (_, true, true) if is_past_c5 => Stage::ReadUnderLoad,
            (Endpoint::CheckStatus, true, true) => Stage::Status,
            (Endpoint::GetResult, true, true) => Stage::Result,
            (_, true, false) if seen.token().is_some() => Stage::WrongToken,
            (_, true, false) => Stage::NoToken,
            (_, false, true) => Stage::UnknownJob,
            _ => Stage::Other,
        }
    }
}

/// Changes the provider's answers at one stage.
fn tamper_at(site: &Site, at: Stage, mut edit: impl FnMut(&mut Reply) + Send + 'static) {
    let mut stage = stages();
    site.tamper(move |seen, reply| {
        if stage(seen) == at {
            edit(reply);
        }
    });
}

/// Answers the first request of one stage in the provider's place.
fn answer_once_at(site: &Site, at: Stage, reply: Reply) {
    let (mut stage, mut reply) = (stages(), Some(reply));
    site.intercept(move |seen| reply.take_if(|_| stage(seen) == at));
}

/// Turns the view of a finished `upfront` job into a faultless one of an earlier state.
fn rewind(reply: &mut Reply, status: &str) {
    let mut view = reply.json();
    view["status"] = json!(status);
    view.as_object_mut().unwrap().remove("output");
    if status == "payment_uncertain" {
        view["charged"] = json!("unknown");
        view.as_object_mut().unwrap().remove("payment");
    }
    (reply.status, reply.body) = (202, view.to_string().into());
    reply.set_header("retry-after", "1");
    reply.set_header("location", &format!("/jobs/{}", view["jobId"].as_str().unwrap()));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_example_reaches_level_3_and_is_load_safe() {
    let world = World::start().await;
    // text-stats is bought once and ten times at once; delayed-report once and three times.
    for (service, jobs, cost) in [(None, 11, "0.11"), (Some("delayed-report"), 4, "0.08")] {
        let (site, payer) = (world.provider().tls().start().await, world.payer().await);
        let service = service.map(String::from);
        let options = Options { payer: Some(payer.clone()), service, ..world.tls_options() };
        let verifier = Verifier::new(options);
        // Spawned, as a server would.
        let url = site.manifest_url.clone();
        let report = tokio::spawn(async move { verifier.run(&url).await }).await.unwrap();

        assert_faults(&report, "");
        assert_eq!(report.level(), Level::Recoverable);
        assert_eq!(takings(&world, &site), (jobs, usdc(cost)));
        let left = payer.balance(&world.rpc()).await.unwrap();
        assert_eq!(left, usdc("10").saturating_sub(usdc(cost)));

        let paid = &report.outcome(Check::Load).evidence["paid"];
        assert_eq!([&paid["accepted"], &paid["finished"]], [jobs - 1; 2]);
        assert_eq!(
            report.outcome(Check::Recovery).evidence["probes"].as_object().unwrap().len(),
            12
        );
        let transaction = report.payment.unwrap().transaction;
        assert!(world.devnet.transfers().iter().any(|transfer| transfer.hash == transaction));

        let receipt = report.receipt(payer.account()).unwrap();
        assert!(Badge::earned(&receipt, false).contains(&Badge::LoadSafe));
        let published = format!("{receipt:?}{report:?}");
        for seen in site.requests() {
            assert!(
                seen.token().into_iter().chain(seen.payment()).all(|it| !published.contains(it))
            );
        }
    }
}
