//! One turn of a waiting request: find its manifest, check the provider, store the receipt.

use std::sync::Arc;

use data_url::DataUrl;
use stellar_agent_chain::registry::{Registration, ValidationStatus, fetch};
use stellar_agent_protocol::verification::MAX_BYTES;
use stellar_agent_protocol::{Address, Manifest, Mode, Timestamp};
use stellar_agent_transport::{Causes, off_runtime};
use tokio::time::timeout;

use super::Shared;
use super::choose::{self, Subject};
use super::health::Problem;
use super::purse::Allowance;
use super::request::Request;
use super::retry::{self, Setback};
use super::screen::{self, Claim, Plan};
use crate::checks::manifest::{self, Reading};
use crate::client::Client;
use crate::inputs::{self, InputSource};
use crate::notes::Notes;
use crate::{Badge, Check, CheckStatus, Options, Outcome, Report, Verifier};

/// Returns the request as it stands afterwards, for the caller to save.
pub(super) async fn take_turn(shared: Arc<Shared>, mut request: Request) -> Request {
    if let Err(setback) = examine(&shared, &mut request).await {
        setback.apply(&mut request, &shared.settings.limits, Timestamp::now());
    }
    request
}

async fn examine(shared: &Arc<Shared>, request: &mut Request) -> Result<(), Setback> {
    let status = shared.status(request.hash).await?;
    request.agent_id = Some(status.agent_id);
    if status.has_response {
        request.answered_elsewhere();
        return Ok(());
    }
    let (network, validator) = (shared.network(), shared.publisher.validator());
    let subject = Subject { hash: request.hash, agent_id: status.agent_id, network, validator };
    let wallet = check_owner(shared, subject).await?;
    let url = find_manifest(shared, request, subject, &status).await?;
    let plan = preview(shared, request, subject, wallet, &url).await?;

    let mut report = run(shared, subject, &url, plan).await?;
    // The run fetched the manifest for itself, and may have been given another.
    let would_be_probed = report.manifest.is_some();
    let claim = Claim { agent_id: report.agent_id, network: report.network, would_be_probed };
    check_reading(shared, request, report.outcome(Check::Manifest), report.unreachable)?;
    screen::check_claim(claim, subject)?;
    if plan
        != plan_for(shared, wallet, report.manifest.clone(), report.outcome(Check::Manifest))
            .await?
    {
        return Err(Setback::Inconclusive(screen::CHANGED.into()));
    }
    let run_time = report.checked_at.duration_since(report.started_at).unsigned_abs();
    let paid_call = report.outcome(Check::PaidCall).status;
    screen::check_waited_out(paid_call, run_time, &shared.settings.limits)?;
    if report.has_skips() && shared.funds().await?.balance < plan.cost {
        return Err(Problem::PayerLow.into());
    }

    (report.agent_id, report.network) = (Some(subject.agent_id), Some(network));
    let receipt = report.receipt(validator).map_err(|error| {
        tracing::error!(request = %request.hash, error = %Causes(&error), "a run gave no receipt");
        Setback::Inconclusive("The verifier could not write a receipt for this provider.".into())
    })?;
    retry::accept(&receipt.results, request)?;
    shared.stored(shared.evidence.write(&receipt, &Badge::earned(&receipt, false)).await)?;
    request.publish(receipt.hash(), Timestamp::now());
    Ok(())
}

/// Gives the agent's wallet.
async fn check_owner(shared: &Shared, subject: Subject) -> Result<Option<Address>, Setback> {
    let (identity, id) = (shared.registries().identity(), subject.agent_id);
    let (owner, wallet) = shared.read(tokio::try_join!(identity.owner(id), identity.wallet(id)))?;
    let owner = owner.ok_or_else(|| Setback::NotReady("The agent does not exist.".into()))?;
    let validator = Address::from(subject.validator);
    if owner == validator || wallet == Some(validator) {
        Err(Setback::Refused(
            "The validator is the agent's owner or wallet, so its answer would prove nothing."
                .into(),
        ))
    } else if !shared.settings.limits.serves(owner) {
        Err(Setback::Refused("This verifier does not serve the agent's owner.".into()))
    } else {
        Ok(wallet)
    }
}

async fn find_manifest(
    shared: &Shared,
    request: &mut Request,
    subject: Subject,
    status: &ValidationStatus,
) -> Result<String, Setback> {
    let registries = shared.registries();
    if request.asked_url.is_none()
        && let Some(uri) =
            shared.read(registries.validation().request_uri(subject.hash, status).await)?
        && let Some(document) = read_document(shared, &uri).await
    {
        request.asked_url = choose::asked_url(&document, subject)?;
    }
    let uri = shared.read(registries.identity().agent_uri(subject.agent_id).await)?;
    let uri = uri.ok_or_else(|| Setback::NotReady("The agent has no registration file.".into()))?;
    let registration = Registration::fetch(&shared.settings.http, &uri).await;
    let registration = registration
        .map_err(|error| Setback::NotReady(format!("The registration cannot be read: {error}.")))?;
    let listed = registration.manifest_urls();
    choose::manifest_url(request.asked_url.as_deref(), &listed).map(String::from)
}

async fn read_document(shared: &Shared, uri: &str) -> Option<Vec<u8>> {
    if let Ok(inline) = DataUrl::process(uri) {
        return Some(inline.decode_to_vec().ok()?.0);
    }
    Mode::Production.check_manifest_url(uri).ok()?;
    Some(fetch(&shared.settings.http, uri, MAX_BYTES).await.ok()?.1.into())
}

/// Reads the manifest alone, to decide whether its server may be sent anything else.
async fn preview(
    shared: &Shared,
    request: &Request,
    subject: Subject,
    wallet: Option<Address>,
    url: &str,
) -> Result<Plan, Setback> {
    let client = Client::new(shared.settings.http.clone(), url);
    let notes = Notes::start(Check::Manifest, &Arc::default(), &client);
    let mut reading = Reading::default();
    let read = manifest::run(&client, url, Mode::Production, &notes, &mut reading).await;
    let c1 = notes.finish(read.err());

    check_reading(shared, request, &c1, reading.unreachable)?;
    let Reading { manifest, agent_id, network, .. } = reading;
    screen::check_claim(Claim { agent_id, network, would_be_probed: manifest.is_some() }, subject)?;
    plan_for(shared, wallet, manifest, &c1).await
}

fn check_reading(
    shared: &Shared,
    request: &Request,
    c1: &Outcome,
    is_unreachable: bool,
) -> Result<(), Setback> {
    if is_unreachable && retry::is_patient(request, &shared.settings.limits, Timestamp::now()) {
        return Err(Setback::Later("The manifest URL is not reachable yet.".into()));
    }
    // The verifier would not fetch it, as with a private address. That earns no score of 0.
    if c1.status == CheckStatus::Skipped {
        let reason = c1.reason.as_deref().unwrap_or_default();
        return Err(Setback::NotReady(format!("The manifest was not read: {reason}.")));
    }
    Ok(())
}

async fn plan_for(
    shared: &Shared,
    wallet: Option<Address>,
    manifest: Option<Manifest>,
    c1: &Outcome,
) -> Result<Plan, Setback> {
    let Some(manifest) = manifest.filter(|_| c1.status == CheckStatus::Passed) else {
        return Ok(Plan::unpaid(&shared.settings.limits));
    };
    let (plan, manifest) =
        off_runtime(move || (inputs::Plan::new(&manifest, &Options::default()), manifest)).await;
    let has_example =
        |&index: &usize| matches!(plan.inputs[index].valid, Some((_, InputSource::Example)));
    let Some(index) = plan.target.as_ref().ok().copied().filter(has_example) else {
        return Ok(Plan::unpaid(&shared.settings.limits));
    };
    let (service, payment) = (&manifest.services[index], manifest.payment_option());
    screen::plan(service, payment, wallet, shared.payer.limits(), &shared.settings.limits)
}

async fn run(
    shared: &Arc<Shared>,
    subject: Subject,
    url: &str,
    plan: Plan,
) -> Result<Report, Setback> {
    let allowance = Arc::new(Allowance::take(shared, subject.hash, plan).await?);
    let verifier = Verifier::new(Options {
        rpc: Some(shared.settings.rpc_url.clone()),
        identity_registry: Some(shared.registries().identity().id()),
        validation_registry: Some(shared.registries().validation().id()),
        http: Some(shared.settings.http.clone()),
        payer: Some(shared.payer.clone().with_budget(allowance.clone())),
        max_job_time: Some(shared.settings.limits.max_job_time),
        ..Options::default()
    });
    tracing::info!(request = %subject.hash, agent = subject.agent_id, "checking a provider");
    let report = timeout(plan.deadline, verifier.run(url)).await.map_err(|_| {
        let seconds = plan.deadline.as_secs();
        Setback::Inconclusive(format!("The checks did not end within {seconds} s."))
    })?;
    allowance.refusal().map_or(Ok(report), Err)
}
