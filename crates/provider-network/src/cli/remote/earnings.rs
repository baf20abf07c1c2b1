//! `provider-network earnings`.

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::Value;
use stellar_agent_payment_client::terminal::{self, fields, table};
use stellar_agent_protocol::spreadsheet_text;
use stellar_agent_transport::cli::UsageError;

use super::{
    answer::{items, present, text, usdc},
    client::Client,
    describe,
    owner::Owner,
};

/// The most that the network sends at once.
const PAGE_ROWS: u32 = 1000;

#[derive(Clone, Copy)]
enum Cell {
    Text,
    Usdc,
}

/// Each column's name, the field that fills it, and how.
const COLUMNS: [(&str, &str, Cell); 10] = [
    ("at", "at", Cell::Text),
    ("kind", "kind", Cell::Text),
    ("job_id", "job_id", Cell::Text),
    ("service", "service", Cell::Text),
    ("paid_with", "paid_with", Cell::Text),
    ("transaction", "transaction", Cell::Text),
    ("settlement_basis", "settlement_basis", Cell::Text),
    ("gross_usdc", "gross_atomic", Cell::Usdc),
    ("revenue_share_bps", "revenue_share_bps", Cell::Text),
    ("share_usdc", "provider_share_atomic", Cell::Usdc),
];

#[derive(Args)]
pub struct Earnings {
    #[command(flatten)]
    owner: Owner,
    /// How many days to show
    #[arg(long, value_name = "N", default_value_t = 30, conflicts_with = "csv")]
    days: u32,
    /// Print every sale that was ever booked, newest first, for a spreadsheet
    #[arg(long)]
    csv: bool,
}

impl Earnings {
    pub async fn run(self, json: bool) -> Result<()> {
        ensure!(!(self.csv && json), UsageError::new("give --csv or --json, not both"));
        let (client, path) = (self.owner.client()?, self.owner.path("/earnings"));
        if self.csv {
            return terminal::until_reader_leaves(export(&client, &path).await);
        }
        let answer = client.get(&format!("{path}?days={}", self.days)).await?;
        present(json, &answer, || words(&answer))
    }
}

fn words(answer: &Value) -> String {
    let money = |key: &str| format!("{} USDC", usdc(&answer["payout_state"][key]));
    let balance = fields([
        ("Available", money("available_atomic")),
        ("Being paid", money("pending_atomic")),
        ("Paid", money("paid_atomic")),
        ("Earned in all", money("accrued_atomic")),
    ]);
    let day = |it: &Value| {
        let [gross, share] = ["gross_atomic", "provider_share_atomic"].map(|key| usdc(&it[key]));
        [text(&it["date"]), text(&it["calls"]), gross, share]
    };
    let some = |key| Some(items(&answer[key])).filter(|rows| !rows.is_empty());
    let days = some("days").map(|it| table(["DAY", "CALLS", "SOLD", "YOURS"], it.iter().map(day)));
    let sections = [Some(balance), days, some("payouts").map(describe::payouts)];
    sections.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

/// Prints page by page, so that the books may be of any length.
async fn export(client: &Client, path: &str) -> Result<()> {
    let mut header = Some(COLUMNS.map(|(name, ..)| name.to_owned()));
    let mut before = i64::MAX;
    loop {
        let page = client.get(&format!("{path}?days=1&limit={PAGE_ROWS}&before={before}")).await?;
        let mut csv = csv::Writer::from_writer(Vec::new());
        let rows = header.take().into_iter().chain(items(&page["settlements"]).iter().map(row));
        rows.into_iter().try_for_each(|row| csv.write_record(row))?;
        let bytes = csv.into_inner()?;
        terminal::write_stdout(|out| out.write_all(&bytes))?;
        let Some(next) = page["next_before"].as_i64() else { return Ok(()) };
        ensure!(next < before, "the network repeats a page, so the export is not complete");
        before = next;
    }
}

fn row(sale: &Value) -> [String; COLUMNS.len()] {
    COLUMNS.map(|(_, key, cell)| match (&sale[key], cell) {
        (Value::Null, _) => String::new(),
        (value, Cell::Text) => spreadsheet_text(&text(value)),
        (value, Cell::Usdc) => usdc(value),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_stays_text_and_a_reversal_stays_a_number() {
        let row = row(&json!({ "service": "=1+1", "provider_share_atomic": "-8000" }));
        assert_eq!([&row[3], &row[5], &row[9]], ["'=1+1", "", "-0.0008"]);
    }
}
