//! `earnings`: what was paid, by day and service.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use clap::Args;
use futures_util::TryStreamExt;
use jiff::{civil::Date, tz::Offset};
use serde_json::{Value, json};
use stellar_agent_protocol::flags::trimmed;
use stellar_agent_protocol::{Amount, spreadsheet_text};
use stellar_agent_provider_kit::{PaymentState, Sale};
use stellar_agent_transport::cli::UsageError;

use super::{BooksArgs, Sales};
use crate::output::{self, log, print, print_json, table, write_stdout};

const EXAMPLES: &str = "\
Examples:
  provider-kit earnings
  provider-kit earnings --since 2027-01-01 --until 2027-01-31 --csv > january.csv
  provider-kit earnings --store jobs.sqlite --json

A sale counts on the day (UTC) when it was paid, and so does its refund.";

const CSV_COLUMNS: [&str; 7] =
    ["day", "service", "paid_jobs", "received_usdc", "refunded_usdc", "owed_usdc", "net_usdc"];

/// Show what you have earned, by day and service
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Earnings {
    /// The first day to count
    #[arg(long, value_name = "YYYY-MM-DD", value_parser = trimmed::<Date>)]
    since: Option<Date>,
    /// The last day to count
    #[arg(long, value_name = "YYYY-MM-DD", value_parser = trimmed::<Date>)]
    until: Option<Date>,
    /// Print CSV, for a spreadsheet
    #[arg(long)]
    csv: bool,
    #[command(flatten)]
    books: BooksArgs,
}

#[derive(Clone, Copy)]
struct Tally {
    jobs: u64,
    received: Amount,
    refunded: Amount,
    owed: Amount,
}

struct Summary {
    days: BTreeMap<(Date, String), Tally>,
    services: BTreeMap<String, Tally>,
    total: Tally,
}

impl Earnings {
    /// Reads the store, and nothing else.
    pub async fn run(self, json: bool) -> Result<()> {
        if self.csv && json {
            return Err(UsageError::new("give --csv or --json, not both").into());
        }
        let period = self.since.unwrap_or(Date::MIN)..=self.until.unwrap_or(Date::MAX);
        if period.is_empty() {
            return Err(UsageError::new("--since is after --until; swap them").into());
        }
        let books = self.books.books().await?;
        let mut summary =
            Summary { days: BTreeMap::new(), services: BTreeMap::new(), total: Tally::NONE };
        let mut sales = Sales::All.of(&books);
        while let Some(sale) = sales.try_next().await? {
            let day = Offset::UTC.to_datetime(sale.settled_at.unwrap_or(sale.created_at)).date();
            if sale.payment == PaymentState::Paid && period.contains(&day) {
                summary.add(day, &sale).context("the amounts are too large to add up")?;
            }
        }
        output::until_reader_leaves(match (self.csv, json) {
            (true, _) => summary.print_csv(),
            (_, true) => print_json(&summary.json()),
            _ => summary.print_table(),
        })
    }
}

impl Summary {
    fn add(&mut self, day: Date, sale: &Sale) -> Option<()> {
        self.days.entry((day, sale.service.clone())).or_insert(Tally::NONE).add(sale)?;
        self.services.entry(sale.service.clone()).or_insert(Tally::NONE).add(sale)?;
        self.total.add(sale)
    }

    fn json(&self) -> Value {
        let days = (self.days.iter())
            .map(|((day, service), tally)| tally.json(json!({"day": day, "service": service})));
        let services = self.services.iter().map(|(name, it)| it.json(json!({"service": name})));
        json!({
            "days": days.collect::<Vec<_>>(),
            "services": services.collect::<Vec<_>>(),
            "total": self.total.json(json!({})),
        })
    }

    fn print_csv(&self) -> Result<()> {
        let mut csv = csv::Writer::from_writer(Vec::new());
        csv.write_record(CSV_COLUMNS)?;
        for ((day, service), tally) in &self.days {
            csv.write_record(tally.row(day, &spreadsheet_text(service)))?;
        }
        let bytes = csv.into_inner()?;
        write_stdout(|out| out.write_all(&bytes))
    }

    fn print_table(&self) -> Result<()> {
        if self.days.is_empty() {
            log("No paid job to count.");
            return Ok(());
        }
        let days = self.days.iter().map(|((day, service), tally)| tally.row(day, service));
        let services = self.services.iter().map(|(service, tally)| tally.row("all", service));
        let rows = days.chain(services).chain([self.total.row("all", "(total)")]);
        let header = ["DAY (UTC)", "SERVICE", "JOBS", "RECEIVED", "REFUNDED", "OWED", "NET USDC"];
        print(table(header, rows))?;
        if self.total.owed > Amount::ZERO {
            log("Some buyers paid and got no result. `provider-kit refund` pays them back.");
        }
        Ok(())
    }
}

impl Tally {
    const NONE: Self =
        Self { jobs: 0, received: Amount::ZERO, refunded: Amount::ZERO, owed: Amount::ZERO };

    fn add(&mut self, sale: &Sale) -> Option<()> {
        self.jobs += 1;
        self.received = self.received.checked_add(sale.amount)?;
        if sale.refund.is_some() {
            self.refunded = self.refunded.checked_add(sale.amount)?;
        } else if sale.refund_owed {
            self.owed = self.owed.checked_add(sale.amount)?;
        }
        Some(())
    }

    /// Received, refunded, owed and net.
    fn usdc(&self) -> [String; 4] {
        let net = self.received.saturating_sub(self.refunded).saturating_sub(self.owed);
        [self.received, self.refunded, self.owed, net].map(|amount| amount.usdc().to_string())
    }

    fn row(&self, day: impl ToString, service: &str) -> [String; 7] {
        let [received, refunded, owed, net] = self.usdc();
        [day.to_string(), service.to_owned(), self.jobs.to_string(), received, refunded, owed, net]
    }

    fn json(&self, mut object: Value) -> Value {
        object["paidJobs"] = self.jobs.into();
        let keys = ["receivedUsdc", "refundedUsdc", "owedUsdc", "netUsdc"];
        for (key, amount) in keys.into_iter().zip(self.usdc()) {
            object[key] = amount.into();
        }
        object
    }
}
