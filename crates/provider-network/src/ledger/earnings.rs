//! A provider's view of its own money.

use axum::{Json, Router, extract::State, middleware::map_response, routing::get};
use jiff::{Timestamp, tz::Offset};
use serde::Deserialize;
use serde_json::{Value, json};
use stellar_agent_database::DatabaseError;

use super::{Account, Balance, Booked, DAY_MS, Day, balance, cents, days, sales_of};
use crate::{
    Network,
    api::{ApiError, ApiResult, OwnerOrOperator, Params, forbid_caching},
    payouts,
    usd::minor,
};

const MAX_ROWS: u32 = 1000;
/// Ten years.
const MAX_DAYS: u32 = 3660;

pub(crate) fn routes(network: &Network) -> Router {
    Router::new()
        .route("/v1/provider-network/providers/{provider_id}/earnings", get(earnings))
        .layer(map_response(forbid_caching))
        .with_state(network.clone())
}

#[derive(Deserialize)]
#[serde(default)]
struct Page {
    /// The `next_before` of the page before.
    before: i64,
    /// The `next_payouts_before` of the page before.
    payouts_before: i64,
    limit: u32,
    days: u32,
}

impl Default for Page {
    fn default() -> Self {
        Self { before: i64::MAX, payouts_before: i64::MAX, limit: 100, days: 30 }
    }
}

async fn earnings(
    State(network): State<Network>,
    OwnerOrOperator(provider): OwnerOrOperator,
    Params(page): Params<Page>,
) -> ApiResult {
    for (name, count, most) in [("limit", page.limit, MAX_ROWS), ("days", page.days, MAX_DAYS)] {
        if !(1..=most).contains(&count) {
            let message = format!("{name}: must be from 1 to {most}");
            return Err(ApiError::invalid_request(message));
        }
    }
    let (registration, limit) = (provider.registration, page.limit as usize);
    let since = Timestamp::now().as_millisecond() - i64::from(page.days - 1) * DAY_MS;
    let books = network.database.read(move |tx| {
        let sales = sales_of(tx, registration, page.before, page.limit + 1)?;
        Ok::<_, DatabaseError>((balance(tx, registration)?, days(tx, registration, since)?, sales))
    });
    let (balance, days, mut sales) = books.await?;
    let next_before = cut(&mut sales, limit).map(|last| last.seq);
    let history = network
        .database
        .read(move |tx| payouts::history(tx, registration, page.payouts_before, page.limit + 1));
    let mut payouts = history.await?;
    let next_payouts_before = cut(&mut payouts, limit).map(|last| last.id);
    Ok(Json(json!({
        "ok": true,
        "provider_id": provider.provider_id,
        "payout_state": payout_state(balance),
        "settlements": sales.iter().filter_map(settlement).collect::<Vec<_>>(),
        "next_before": next_before,
        "payouts": payouts,
        "next_payouts_before": next_payouts_before,
        "days": days.iter().map(day).collect::<Vec<_>>(),
    })))
}

/// Cuts `rows` to a page, and gives its last row if more follow.
fn cut<T>(rows: &mut Vec<T>, limit: usize) -> Option<&T> {
    let has_more = rows.len() > limit;
    rows.truncate(limit);
    rows.last().filter(|_| has_more)
}

/// A balance as the API shows it: each part in whole cents, and exactly in base units.
fn payout_state(balance: Balance) -> Value {
    let mut state = json!({ "currency": "USD_CENTS" });
    for (part, amount) in [
        ("accrued", balance.accrued),
        ("paid", balance.paid),
        ("pending", balance.pending),
        ("available", balance.available()),
        ("owed", balance.owed()),
    ] {
        state[format!("{part}_minor")] = json!(minor(amount));
        state[format!("{part}_atomic")] = json!(amount);
    }
    state
}

fn settlement(Booked { seq, entry }: &Booked) -> Option<Value> {
    let share = entry.share?;
    let basis = if share.gross.abs() == share.price { "provider_price" } else { "settled_amount" };
    Some(json!({
        "entry": seq,
        "kind": if entry.amount > 0 { "sale" } else { "reversal" },
        "at": Timestamp::from_millisecond(entry.at).ok(),
        "job_id": entry.job_id,
        "service": entry.service,
        "paid_with": if entry.debit == Account::Holdings { "x402" } else { "credits" },
        "transaction": entry.transaction,
        "collected_atomic": entry.amount.to_string(),
        "settlement_basis": basis,
        "gross_minor": cents(share.gross),
        "gross_atomic": share.gross.to_string(),
        "revenue_share_bps": share.bps,
        "provider_share_minor": cents(share.amount),
        "provider_share_atomic": share.amount.to_string(),
    }))
}

fn day(day: &Day) -> Value {
    let start = Timestamp::from_millisecond(day.start).ok();
    json!({
        "date": start.map(|start| Offset::UTC.to_datetime(start).date()),
        "calls": day.calls,
        "gross_atomic": day.gross.to_string(),
        "provider_share_atomic": day.share.to_string(),
    })
}
