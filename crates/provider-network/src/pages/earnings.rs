//! A provider's earnings. Its secret comes in a form's body, and is in no URL, cookie or page.

use askama::Template;
use axum::{
    body::{Body, to_bytes},
    extract::State,
    response::{IntoResponse, Response},
};
use http::StatusCode;
use stellar_agent_database::DatabaseError;
use stellar_agent_protocol::{Amount, Timestamp};

use super::{
    Site,
    chart::{Chart, HEIGHT},
    render,
};
use crate::{
    Network,
    api::{ApiError, ApiResult},
    ledger::{self, Balance, DAY_MS, Day, signed_usdc},
    payouts::{self, Payout},
    providers::{Provider, rules::check_id},
    secrets::Secret,
    usd::from_minor,
};

/// Far more than an id and a secret take.
const MAX_FORM_BYTES: usize = 4096;
const CHART_DAYS: [i64; 3] = [30, 90, YEAR_DAYS];
const YEAR_DAYS: i64 = 365;
const TABLE_ROWS: u32 = 14;

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn<'a> {
    site: Site<'a>,
    provider_id: &'a str,
    refusal: Option<&'a str>,
}

#[derive(Template)]
#[template(path = "earnings.html")]
struct Earnings<'a> {
    site: Site<'a>,
    provider_id: &'a str,
    terms: String,
    balance: Balance,
    charts: [Chart; 3],
    days: Vec<Day>,
    payouts: Vec<PayoutRow>,
}

struct PayoutRow {
    day: String,
    amount: Amount,
    status: &'static str,
    transaction: String,
}

pub(super) async fn ask(State(network): State<Network>) -> Response {
    render(&SignIn { site: Site::of(&network), provider_id: "", refusal: None })
}

pub(super) async fn show(State(network): State<Network>, body: Body) -> Response {
    let form = to_bytes(body, MAX_FORM_BYTES).await.unwrap_or_default();
    let field = |name| {
        let found = url::form_urlencoded::parse(&form).find(|(key, _)| key == name);
        found.map(|(_, value)| value.trim().to_owned()).unwrap_or_default()
    };
    let provider_id = &field("provider_id");
    let secret = field("owner_secret").as_str().into();
    earnings(&network, provider_id, secret).await.unwrap_or_else(|refusal| {
        let page =
            SignIn { site: Site::of(&network), provider_id, refusal: Some(&refusal.message) };
        (refusal.status, render(&page)).into_response()
    })
}

async fn earnings(network: &Network, provider_id: &str, secret: Secret) -> ApiResult<Response> {
    let refusal = || {
        let message = "No provider has this id and this owner secret. Check both.";
        ApiError::new(StatusCode::FORBIDDEN, "owner_secret_required", message)
    };
    check_id(provider_id).map_err(|_| refusal())?;
    let provider =
        network.directory.fetch_owned(provider_id, &secret).await?.ok_or_else(refusal)?;

    let (registration, now) = (provider.registration, Timestamp::now().as_millisecond());
    let books = network.database.read(move |tx| {
        Ok::<_, DatabaseError>((
            ledger::balance(tx, registration)?,
            ledger::days(tx, registration, now - YEAR_DAYS * DAY_MS)?,
            payouts::history(tx, registration, i64::MAX, TABLE_ROWS)?,
        ))
    });
    let (balance, days, payouts) = books.await?;
    Ok(render(&Earnings {
        site: Site::of(network),
        provider_id,
        terms: terms(network, &provider),
        balance,
        charts: CHART_DAYS.map(|span| Chart::new(&days, span, now)),
        days: days.into_iter().rev().take(TABLE_ROWS as usize).collect(),
        payouts: payouts.iter().map(PayoutRow::from).collect(),
    }))
}

fn terms(network: &Network, provider: &Provider) -> String {
    let (status, share) = (provider.status.as_str(), f64::from(provider.revenue_share_bps) / 100.0);
    let minimum = from_minor(network.config.payouts.sweep_min_minor);
    let payment = provider.approved_payout_address.as_ref().map(|payee| {
        format!(" From {} USDC, a sweep pays it in whole cents to {payee}.", minimum.usdc())
    });
    format!("You are {status}, and earn {share}% of each call.{}", payment.unwrap_or_default())
}

impl From<&Payout> for PayoutRow {
    fn from(payout: &Payout) -> Self {
        Self {
            day: date(payout.created_at.as_millisecond()),
            amount: payout.amount,
            status: payout.status.name(),
            transaction: payout.transaction().map(|hash| hash.to_string()).unwrap_or_default(),
        }
    }
}

fn date(ms: i64) -> String {
    Timestamp::from_millisecond(ms).unwrap_or_default().strftime("%F").to_string()
}
