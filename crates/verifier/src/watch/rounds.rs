//! Three loops that never wait for each other: find requests, check providers, publish answers.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use stellar_agent_chain::registry::{MAX_REQUESTS_PER_PAGE, RegistryError};
use stellar_agent_protocol::{Digest, Timestamp};
use tokio::sync::Notify;
use tokio::task::{Id, JoinSet};
use tokio::time::sleep;

use super::health::Problem;
use super::request::{Request, Stage};
use super::retry::Setback;
use super::{Shared, answer, examine};

const PAGES_PER_ROUND: u32 = 10;
/// Requests whose owners are looked up at once.
const LOOKUPS: usize = 4;
/// Turns that start in one round, and answers that are tried in one.
const TURNS_PER_ROUND: u32 = 100;

pub(super) async fn run(shared: &Arc<Shared>) -> Infallible {
    let (round, receipt) = (Notify::new(), Notify::new());
    tokio::select! {
        never = find_requests(shared, &round) => never,
        never = check_providers(shared, &round, &receipt) => never,
        never = publish_answers(shared, &receipt) => never,
    }
}

async fn find_requests(shared: &Shared, round: &Notify) -> Infallible {
    loop {
        if read_new_requests(shared).await.is_ok() {
            shared.health.set(Problem::Registry, false);
        }
        round.notify_one();
        sleep(shared.settings.interval).await;
    }
}

async fn read_new_requests(shared: &Shared) -> Result<(), Problem> {
    let (validation, validator) = (shared.registries().validation(), shared.publisher.validator());
    let mut position = shared.stored(shared.store.next_position().await)?;
    for _ in 0..PAGES_PER_ROUND {
        let page =
            validation.requests_of_validator(validator, position, MAX_REQUESTS_PER_PAGE).await;
        let hashes = shared.read(page)?;
        let is_last_page = hashes.len() < MAX_REQUESTS_PER_PAGE as usize;
        let mut found = stream::iter(hashes).map(|hash| describe(shared, hash)).buffered(LOOKUPS);
        while let Some(request) = found.next().await {
            let request = request?;
            tracing::info!(request = %request.hash, agent = request.agent_id, "found a request");
            shared.stored(shared.store.insert(position, request).await)?;
            position += 1;
        }
        if is_last_page {
            break;
        }
    }
    Ok(())
}

/// Only an outage fails: one record that cannot be read must not hide those after it.
async fn describe(shared: &Shared, hash: Digest) -> Result<Request, Problem> {
    let mut request = Request::new(hash, Timestamp::now());
    let registries = shared.registries();
    let looked_up = async {
        let Some(status) = registries.validation().status(hash).await? else { return Ok(()) };
        request.agent_id = Some(status.agent_id);
        if status.has_response {
            request.answered_elsewhere();
        } else {
            request.owner = registries.identity().owner(status.agent_id).await?;
        }
        Ok(())
    };
    let looked_up: Result<(), RegistryError> = looked_up.await;
    shared.read(looked_up.or_else(|error| if error.is_outage() { Err(error) } else { Ok(()) }))?;
    Ok(request)
}

async fn check_providers(shared: &Arc<Shared>, round: &Notify, receipt: &Notify) -> Infallible {
    let mut tasks = JoinSet::new();
    let mut turns: HashMap<Id, Request> = HashMap::new();
    let mut turns_left = 0;
    loop {
        tokio::select! {
            () = round.notified() => turns_left = TURNS_PER_ROUND,
            Some(ended) = tasks.join_next_with_id() => {
                let (id, examined) = match ended {
                    Ok((id, request)) => (id, Some(request)),
                    Err(error) => (error.id(), None),
                };
                let before = turns.remove(&id).expect("each task is a turn");
                let request = examined.unwrap_or_else(|| broke_down(shared, before));
                if shared.stored(shared.store.end_turn(&request, Timestamp::now()).await).is_err() {
                    turns_left = 0;
                } else {
                    shared.health.set(Problem::Storage, false);
                    shared.note(&request);
                }
                if request.stage == Stage::Publishing {
                    receipt.notify_one();
                }
            }
        }
        for request in next_turns(shared, &turns, turns_left).await.unwrap_or_default() {
            turns_left -= 1;
            let task = tasks.spawn(examine::take_turn(shared.clone(), request.clone()));
            turns.insert(task.id(), request);
        }
    }
}

/// A run panicked. That must neither stop the watcher nor be repeated without end.
fn broke_down(shared: &Shared, mut request: Request) -> Request {
    let setback = Setback::Inconclusive("The verifier failed while checking this provider.".into());
    setback.apply(&mut request, &shared.settings.limits, Timestamp::now());
    request
}

/// The front of the line, without the owners who are being served.
async fn next_turns(
    shared: &Shared,
    turns: &HashMap<Id, Request>,
    turns_left: u32,
) -> Result<Vec<Request>, Problem> {
    let limits = &shared.settings.limits;
    let max_spend = shared.payer.limits().max_spend;
    let funds = shared.funds().await?;
    shared.health.set(Problem::PayerLow, funds.balance < max_spend);
    shared.health.set(Problem::DailyLimit, funds.left_today < max_spend);
    if shared.health.stoppage().is_some() {
        return Ok(Vec::new());
    }
    let places = limits.concurrency.get();
    let line = shared.store.line(Timestamp::now(), places.try_into().unwrap_or(u32::MAX)).await;
    let line = shared.stored(line)?.into_iter();
    let unserved = line.filter(|request| turns.values().all(|turn| turn.owner != request.owner));
    Ok(unserved.take((places - turns.len()).min(turns_left as usize)).collect())
}

/// One at a time, since an account has one transaction in the queue at most.
async fn publish_answers(shared: &Shared, receipt: &Notify) -> Infallible {
    loop {
        for _ in 0..TURNS_PER_ROUND {
            let next = shared.stored(shared.store.next_to_publish(Timestamp::now()).await);
            let Ok(Some(mut request)) = next else { break };
            if let Err(problem) = answer::advance(shared, &mut request).await {
                Setback::from(problem).apply(
                    &mut request,
                    &shared.settings.limits,
                    Timestamp::now(),
                );
            }
            if shared.stored(shared.store.save(&request).await).is_err() {
                break;
            }
            shared.note(&request);
        }
        tokio::select! {
            () = receipt.notified() => {}
            () = sleep(shared.settings.interval) => {}
        }
    }
}
