//! The memory that a gateway takes to pass the largest input on.

use std::{fmt, future::pending, path::Path};

use anyhow::{Context, Result, ensure};
use axum::{Json, Router, body::Bytes, extract::DefaultBodyLimit, routing::post};
use serde::Serialize;
use serde_json::json;
use stellar_agent_protocol::Charge;

use crate::{
    http::Connection,
    load::Requests,
    local, machine,
    seller::{
        market::Market,
        requests::{CHALLENGE, Calls, RESULT},
        sellers::Running,
    },
    target::{Target, yes_or_no},
};

const INPUT_MIB: usize = 10;
const INPUT_BYTES: usize = INPUT_MIB << 20;
const TARGET: Target = Target::AtMost(5.0);
const PATH: &str = "/services/large/jobs";

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
enum Shape {
    OneString,
    Records,
    Zeros,
    Fractions,
    Keys,
}

#[derive(Serialize)]
pub struct Report(Vec<Row>);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    shape: Shape,
    charge: Charge,
    extra_mib: f64,
    ratio: f64,
    target: Target,
    met: bool,
}

impl Shape {
    /// JSON of at most `bytes`, and within one item of it.
    fn input(self, bytes: usize) -> String {
        let (start, item, end) = match self {
            Self::OneString => (r#"{"text":""#, "word ", r#""}"#),
            Self::Records => (r#"{"rows":["#, r#"{"id":1234,"name":"An item"},"#, "{}]}"),
            Self::Zeros => (r#"{"numbers":["#, "0,", "0]}"),
            Self::Fractions => (r#"{"numbers":["#, "0.1,", "0]}"),
            Self::Keys => {
                let count = (bytes - 1) / r#""000000":0,"#.len();
                let members: Vec<_> = (0..count).map(|key| format!(r#""{key:06}":0"#)).collect();
                return format!("{{{}}}", members.join(","));
            }
        };
        format!("{start}{}{end}", item.repeat((bytes - start.len() - end.len()) / item.len()))
    }
}

pub async fn measure(program: &Path, market: &Market, folder: &Path) -> Result<Report> {
    let server = local::server().await?;
    let upstream = server.url();
    let count = async |body: Bytes| Json(json!({ "received": body.len() }));
    let api = Router::new().route("/", post(count)).layer(DefaultBodyLimit::max(INPUT_BYTES));
    tokio::spawn(server.serve(api, pending()));

    let mut rows = Vec::new();
    for shape in [Shape::OneString, Shape::Records, Shape::Zeros, Shape::Fractions, Shape::Keys] {
        for charge in Charge::ALL {
            let scratch = tempfile::tempdir_in(folder)?;
            let (store, log) = (scratch.path().join("jobs.sqlite"), scratch.path().join("log"));
            let service = json!({
                "name": "large",
                "description": "Counts the bytes of its input.",
                "price": market.terms.amount.usdc().to_string(),
                "charge": charge,
                "expectedDurationSeconds": 10,
                "maxInputBytes": INPUT_BYTES,
                "inputSchema": {
                    "type": "object",
                    "properties": {
                        "text": { "type": "string" },
                        "rows": { "type": "array", "items": { "type": "object" } },
                        "numbers": { "type": "array", "items": { "type": "number" } },
                    },
                },
                "outputSchema": { "type": "object" },
                "upstream": { "url": upstream },
            });
            let gateway = super::sell(service, program, market, &store, &log).await?;
            buy(&gateway, market, &shape.input(100)).await?;
            machine::reset_peak_memory(gateway.pid)?;
            let before = machine::peak_memory(gateway.pid)?;
            buy(&gateway, market, &shape.input(INPUT_BYTES)).await?;
            let extra_mib = machine::peak_memory(gateway.pid)? - before;
            gateway.kill().await?;
            let ratio = extra_mib / INPUT_MIB as f64;
            rows.push(Row {
                shape,
                charge,
                extra_mib,
                ratio,
                target: TARGET,
                met: TARGET.is_met_by(ratio),
            });
        }
    }
    Ok(Report(rows))
}

async fn buy(gateway: &Running, market: &Market, input: &str) -> Result<()> {
    let buyer = market.buyers(gateway.address, PATH).await?.pop().context("there is no buyer")?;
    let mut connection = Connection::open(gateway.address).await?;
    let mut asker = Calls::unpaid(gateway.address, PATH)?.with_body(input)?;
    let asked = connection.call(asker.next(), CHALLENGE.header).await?;
    ensure!(asked.header.is_some(), "no challenge: {} {}", asked.status, asked.body.escape_ascii());
    let paid = connection.call(buyer.with_body(input)?.next(), RESULT.header).await?;
    let (body, whole) =
        (String::from_utf8_lossy(paid.body), format!(r#""received":{}}}"#, input.len()));
    ensure!(paid.status == 200 && body.contains(&whole), "the input did not arrive whole: {body}");
    Ok(())
}

/// Markdown.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| {INPUT_MIB} MiB input | Charge | Extra MiB | Ratio | Target | Met |")?;
        writeln!(f, "|---|---|--:|--:|--:|---|")?;
        for Row { shape, charge, extra_mib, ratio, target, met } in &self.0 {
            let shape = match shape {
                Shape::OneString => "One string",
                Shape::Records => "Short records",
                Shape::Zeros => "Zeros",
                Shape::Fractions => "Fractions",
                Shape::Keys => "Many keys",
            };
            let met = yes_or_no(*met);
            writeln!(f, "| {shape} | {charge} | {extra_mib:.0} | {ratio:.1} | {target} | {met} |")?;
        }
        Ok(())
    }
}
