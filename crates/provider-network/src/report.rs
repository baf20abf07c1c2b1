//! The operator's daily report: one UTC day's money, and what needs a decision now.

use axum::{Json, Router, extract::State, middleware::map_response, routing::get};
use jiff::{Timestamp, civil::Date, tz::Offset};
use serde::Deserialize;
use serde_json::{Value, json};
use stellar_agent_database::DatabaseError;

use crate::{
    Network,
    api::{ApiError, ApiResult, Operator, Params, forbid_caching},
    ens::Reason,
    ledger::{self, DAY_MS},
    payouts,
    providers::{Provider, Status},
};

/// The longest that any list gets. The counts cover the rest.
const MAX_LISTED: u32 = 200;
const TOP_EARNERS: u32 = 10;

pub(crate) fn routes(network: &Network) -> Router {
    Router::new()
        .route("/v1/provider-network/report", get(report))
        .layer(map_response(forbid_caching))
        .with_state(network.clone())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Query {
    day: Option<Date>,
}

async fn report(
    State(network): State<Network>,
    _: Operator,
    Params(Query { day }): Params<Query>,
) -> ApiResult {
    let now = Timestamp::now();
    let today = Offset::UTC.to_datetime(now).date();
    let day = day.unwrap_or(today);
    let start = Offset::UTC.to_timestamp(day.into()).ok().filter(|_| day <= today);
    let refusal = || ApiError::invalid_request("day: name today or an earlier UTC day.");
    let start = start.ok_or_else(refusal)?.as_millisecond();
    let period = start..start + DAY_MS;

    network.directory.refresh().await?;
    let during = period.clone();
    let books = network.database.read(move |tx| {
        Ok::<_, DatabaseError>((
            ledger::totals(tx, during.clone())?,
            ledger::debts(tx)?,
            ledger::top_earners(tx, during.start, TOP_EARNERS)?,
            payouts::recent(tx, during.clone(), MAX_LISTED)?,
        ))
    });
    let (moved, (owed, unspent_credits), top_earners, payouts) = books.await?;
    let top_earners = top_earners.iter().map(|(registration, day)| {
        let provider = network.directory.registration(*registration);
        json!({
            "provider_id": provider.as_ref().map(|it| &it.provider_id),
            "calls": day.calls,
            "provider_share_atomic": day.share.to_string(),
        })
    });

    let providers = network.directory.all();
    let count = |status| providers.iter().filter(|it| it.status == status).count();
    let list = |keep: &dyn Fn(&Provider) -> bool| {
        let kept = || providers.iter().filter(|it| keep(it));
        let listed = kept().take(MAX_LISTED as usize).map(|it| summary(&network, it));
        json!({ "count": kept().count(), "providers": listed.collect::<Vec<_>>() })
    };
    // A provider whose cooldown has run out has still not delivered.
    let threshold = u64::from(network.config.routing.unhealthy_threshold);
    let is_failing = |it: &Provider| {
        network.routing.standing(it.registration).health.consecutive_failures >= threshold
    };
    Ok(Json(json!({
        "ok": true,
        "day": day,
        "generated_at": now,
        "calls": moved.calls,
        "collected_atomic": moved.collected.to_string(),
        "provider_share_atomic": moved.accrued.to_string(),
        "revenue_atomic": moved.revenue.to_string(),
        "paid_out_atomic": moved.paid_out.to_string(),
        "top_earners": top_earners.collect::<Vec<_>>(),
        "payouts": payouts,
        "self_tested": list(&|it| {
            it.last_self_test.as_ref().is_some_and(|test| period.contains(&test.at.as_millisecond()))
        }),
        "now": {
            "owed_atomic": owed.to_string(),
            "unspent_credits_atomic": unspent_credits.to_string(),
            "active": count(Status::Active),
            "suspended": count(Status::Suspended),
            "pending": list(&|it| it.status == Status::Pending),
            "failing": list(&|it| it.is_active() && is_failing(it)),
            "unbound_names": list(&|it| {
                it.name_binding.as_ref().is_some_and(|name| name.reason != Reason::PayeeBound)
            }),
        },
    })))
}

fn summary(network: &Network, provider: &Provider) -> Value {
    json!({
        "provider_id": provider.provider_id,
        "status": provider.status,
        "health": network.routing.standing(provider.registration).health,
        "last_self_test": provider.last_self_test,
        "name_binding": provider.name_binding,
    })
}
