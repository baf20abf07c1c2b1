//! `provider-network report`.

use anyhow::Result;
use clap::Args;
use jiff::{Timestamp, civil::Date, tz::Offset};
use serde_json::Value;
use stellar_agent_payment_client::terminal::{fields, table};

use super::{
    answer::{items, present, text, usdc},
    client::Remote,
    describe,
};

#[derive(Args)]
pub struct Report {
    /// The UTC day: today, yesterday, or a date such as 2027-01-31
    #[arg(long, value_parser = day)]
    day: Option<Date>,
    #[command(flatten)]
    remote: Remote,
}

fn day(text: &str) -> Result<Date, jiff::Error> {
    let today = Offset::UTC.to_datetime(Timestamp::now()).date();
    match text {
        "today" => Ok(today),
        "yesterday" => today.yesterday(),
        date => date.parse(),
    }
}

impl Report {
    pub async fn run(self, json: bool) -> Result<()> {
        let query = self.day.map(|day| format!("?day={day}")).unwrap_or_default();
        let report = self.remote.operator()?.get(&format!("report{query}")).await?;
        present(json, &report, || words(&report))
    }
}

fn words(report: &Value) -> String {
    let now = &report["now"];
    let money = |atomic| format!("{} USDC", usdc(atomic));
    let day = fields([
        ("Day (UTC)", text(&report["day"])),
        ("Paid calls", text(&report["calls"])),
        ("Collected on chain", money(&report["collected_atomic"])),
        ("Providers earned", money(&report["provider_share_atomic"])),
        ("You earned", money(&report["revenue_atomic"])),
        ("Paid out", money(&report["paid_out_atomic"])),
    ]);
    let state = fields([
        ("Owed to providers now", money(&now["owed_atomic"])),
        ("Unspent credits", money(&now["unspent_credits_atomic"])),
        ("Providers", format!("{} active, {} suspended", now["active"], now["suspended"])),
    ]);
    let earner = |it: &Value| {
        [text(&it["provider_id"]), text(&it["calls"]), usdc(&it["provider_share_atomic"])]
    };
    let some = |key| Some(items(&report[key])).filter(|rows| !rows.is_empty());
    let self_test = |it: &Value| describe::self_test(&it["last_self_test"]);
    let sections = [
        Some(day),
        some("top_earners").map(|it| table(["TOP EARNER", "CALLS", "USDC"], it.iter().map(earner))),
        some("payouts").map(describe::payouts),
        section(["SELF-TESTED", "OUTCOME"], &report["self_tested"], self_test),
        Some(state),
        section(["PENDING", "SELF-TEST"], &now["pending"], self_test),
        section(["FAILING", "FAILURES IN A ROW"], &now["failing"], |it| {
            text(&it["health"]["consecutive_failures"])
        }),
        section(["NAME NOT BOUND", "VERDICT"], &now["unbound_names"], |it| {
            describe::name_binding(&it["name_binding"]).unwrap_or_default()
        }),
    ];
    sections.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

fn section(header: [&str; 2], list: &Value, detail: impl Fn(&Value) -> String) -> Option<String> {
    let providers = items(&list["providers"]);
    let unlisted = list["count"].as_u64()?.saturating_sub(providers.len() as u64);
    let more = (unlisted > 0).then(|| [format!("and {unlisted} more"), String::new()]);
    let rows = providers.iter().map(|it| [text(&it["provider_id"]), detail(it)]);
    (!providers.is_empty()).then(|| table(header, rows.chain(more)))
}
