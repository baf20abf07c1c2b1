//! The features: for each, its name, the size that grows, what is timed, and what it must give.

use std::fs;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use stellar_agent_chain::{SignedPayment, sign_payment};
use stellar_agent_protocol::{
    Digest, Hashed, Manifest, Mode, Schema, VerificationReceipt, binding_hash, json,
    x402::ExactTerms,
};
use stellar_agent_provider_network::receipts;
use stellar_agent_transport::http::Request;

use super::{
    Table,
    inputs::*,
    probe::{Checked, Timed, time},
    world::{EARNER, World, many},
};

const MANIFEST: &str = "/.well-known/stellar-agent-services.json";

pub async fn time_all(table: &mut Table<'_>) {
    Box::pin(library(table)).await;
    Box::pin(http(table)).await;
    Box::pin(buyer_commands(table)).await;
    Box::pin(seller_commands(table)).await;
    Box::pin(mcp(table)).await;
}

#[rustfmt::skip]
async fn library(t: &mut Table<'_>) {
    t.interface = "Library";
    t.row("Read and check a manifest", SERVICES, async |w| {
        let (bytes, url) = (w.get(&w.url, MANIFEST).await?.result, w.provider.manifest_url());
        let manifest = time(async || Manifest::read(&bytes, url, Mode::for_url(url))).await?;
        manifest.check(|it| it.services.len() == w.services.len())
    }).await;
    t.row("Compile a schema", FIELDS, async |w| {
        let schema = w.read("schema.json")?;
        let compiled = time(async || Schema::compile(&schema)).await?;
        compiled.map(|it| it.validate(&json!({ "records": 1 }))).check(Result::is_err)
    }).await;
    t.row("Parse an input", RECORDS, async |w| {
        time(async || json::parse_exact(&w.input_text)).await?.check(|it| *it == w.input)
    }).await;
    t.row("Validate an input", RECORDS, async |w| {
        let schema = Schema::compile(&w.provider.manifest().services[0].input_schema)?;
        time(async || anyhow::Ok(schema.validate(&w.input))).await?.check(Result::is_ok)
    }).await;
    t.row("Binding hash", RECORDS, async |w| {
        // These inputs' sorted JSON is already canonical.
        let expected = Digest::of(json!({ "input": w.input, "service": "echo" }).to_string());
        time(async || binding_hash("echo", &w.input)).await?.check(|it| *it == expected)
    }).await;
    t.row("Sign a payment", PAYMENTS, async |w| {
        let order = w.payer.authorize(terms(w)).await?;
        let sign = async |_| Ok(sign_payment(w.devnet.network(), &w.payer.key, &order).await?);
        let signed = time(async || many((0..w.count(PAYMENTS)).map(sign)).await).await?;
        signed.check(|all| all.iter().all(|it| it.authorization() == order))
    }).await;
    t.row("Decode a payment", PAYMENTS, async |w| {
        let signed = w.payer.sign(terms(w)).await?;
        let decode = async |_| Ok(SignedPayment::decode(signed.as_base64())?);
        let decoded = time(async || many((0..w.count(PAYMENTS)).map(decode)).await).await?;
        decoded.check(|all| all.iter().all(|it| it.authorization() == signed.authorization()))
    }).await;
    t.row("Read a verification receipt", FINDINGS, async |w| {
        let bytes = json::canonical(&w.read("receipt.json")?)?;
        let receipt = time(async || Hashed::<VerificationReceipt>::read(&bytes)).await?;
        receipt.check(|it| it.hash() == Digest::of(&bytes))
    }).await;
    t.row("Verify a delivery receipt", RECORDS, async |w| {
        let (job, keys) = (w.read("job.json")?, serde_json::from_value(w.read("keys.json")?)?);
        let receipt = time(async || receipts::verify(&job, &keys)).await?;
        receipt.check(|it| it.check_output(&w.input).is_ok())
    }).await;
    t.row("Quote and pay †", RECORDS, async |w| {
        let input = w.input.clone();
        let job = time(async || w.call(input).await).await?;
        job.map(|it| it.output().map_or("", |it| it.get()).to_owned().into()).has("", &w.input)
    }).await;
}

#[rustfmt::skip]
async fn http(t: &mut Table<'_>) {
    t.interface = "HTTP, provider";
    for (feature, path) in [
        ("Manifest", MANIFEST), ("`/openapi.json`", "/openapi.json"),
        ("`/llms.txt`", "/llms.txt"), ("Root page", "/"),
    ] {
        t.row(feature, SERVICES, async |w| w.get(&w.url, path).await?.names(&w.services)).await;
    }
    t.row("402", RECORDS, async |w| price(w, &echo_at(&w.url)).await).await;
    t.row("Paid call †", RECORDS, async |w| paid_call(w, &echo_at(&w.url)).await).await;
    t.row("Status", RECORDS, async |w| {
        w.get(&w.url, &finished_job(w).await?).await?.has("/status", &json!("succeeded"))
    }).await;
    t.row("Result", RECORDS, async |w| {
        w.get(&w.url, &format!("{}/result", finished_job(w).await?)).await?.has("/output", &w.input)
    }).await;
    t.row("File download", FILE, async |w| {
        let job = w.buy(&format!("{}/services/file/jobs", w.url), "{}".into()).await?;
        w.get(&text(job, "/output/url")?, "").await?.check(|it| *it == w.file)
    }).await;

    t.interface = "HTTP, gateway";
    t.row("402", RECORDS, async |w| price(w, &echo_at(&w.gateway)).await).await;
    t.row("Paid call †", RECORDS, async |w| paid_call(w, &echo_at(&w.gateway)).await).await;

    t.interface = "HTTP, network";
    t.row("Catalog", PROVIDERS, async |w| {
        w.get(&w.network, "/v1/catalog").await?.mentions("credit_call_url", w.count(PROVIDERS))
    }).await;
    t.row("Catalog page, searched", PROVIDERS, async |w| {
        w.get(&w.network, "/catalog?q=sorts").await?.mentions("Sorts ", 25)
    }).await;
    t.row("Earnings", CALLS, async |w| {
        let path = format!("/v1/provider-network/providers/{EARNER}/earnings");
        // The share is 70% of 0.002 USDC for each call, and for the one in `job.json`.
        let accrued = text_of(w.get(&w.network, &path).await?, "/payout_state/accrued_atomic")?;
        accrued.check(|it| *it == ((w.count(CALLS) + 1) * 14_000).to_string())
    }).await;
    t.row("Credit call", RECORDS, async |w| {
        w.spend_credits(w.input_text.clone()).await?.has("/output", &w.input)
    }).await;
    t.row("Paid call †", RECORDS, async |w| {
        paid_call(w, &w.credit_call_url().replace("/v1/credits/calls/", "/p/")).await
    }).await;

    t.interface = "HTTP, facilitator";
    t.row("Verify", PAYMENTS, async |w| facilitate(w, "verify", "isValid").await).await;
    t.row("Settle †", PAYMENTS, async |w| facilitate(w, "settle", "success").await).await;
}

#[rustfmt::skip]
async fn buyer_commands(t: &mut Table<'_>) {
    t.interface = "`stellar-pay`";
    let cli = async |w: &World, line: &str| {
        w.cli(&format!("stellar-pay {}", line.replace("URL", &w.url))).await
    };
    let history = async |w: &World, line: &str| cli(w, &format!("--home history {line}")).await;
    t.row("`services`", SERVICES, async |w| cli(w, "services URL").await?.names(&w.services)).await;
    t.row("`quote`", RECORDS, async |w| {
        cli(w, "quote URL echo @input.json --json").await?.has("/input", &w.input)
    }).await;
    t.row("`pay` †", RECORDS, async |w| {
        cli(w, "pay URL echo @input.json --json").await?.has("/output", &w.input)
    }).await;
    t.row("`pay --out` †", FILE, async |w| {
        let paid = cli(w, "pay URL file {} --out saved").await?;
        let saved = fs::read(w.folder.join("saved/a.png"))?;
        fs::remove_dir_all(w.folder.join("saved"))?;
        paid.check(|_| saved == w.file)
    }).await;
    t.row("`request` †", RECORDS, async |w| {
        cli(w, "request URL/services/echo/jobs --data @input.json").await?.has("/output", &w.input)
    }).await;
    t.row("`recover ID`", RECORDS, async |w| {
        cli(w, &format!("recover {} --json", job_in_wallet(w).await?)).await?.has("/output", &w.input)
    }).await;
    t.row("`recover`, with none unfinished", JOBS, async |w| {
        history(w, "recover --json").await?.has("", &json!([]))
    }).await;
    t.row("`jobs`", JOBS, async |w| history(w, "jobs").await?.mentions("succeeded", 20)).await;
    for (feature, line) in [("`jobs --csv`", "jobs --csv"), ("`jobs --json`", "jobs --json")] {
        t.row(feature, JOBS, async |w| history(w, line).await?.mentions("succeeded", w.count(JOBS))).await;
    }
    t.row("`policy`", JOBS, async |w| {
        let budget = text_of(history(w, "policy --json").await?, "/budget/spent")?;
        budget.check(|spent| spent.parse().is_ok_and(|it: usize| it > w.count(JOBS) / 2 * 100_000))
    }).await;
    for (feature, flag) in [("`search`", ""), ("`search --refresh`", " --refresh")] {
        t.row(feature, PROVIDERS, async |w| {
            cli(w, &format!("search sorting --json{flag}")).await?.mentions("Sorts ", 10)
        }).await;
    }
}

#[rustfmt::skip]
async fn seller_commands(t: &mut Table<'_>) {
    t.interface = "`provider-kit` and `stellar-gateway`";
    t.row("`init --openapi`", OPERATIONS, async |w| {
        let folder = tempfile::tempdir_in(&w.folder)?;
        let config = folder.path().strip_prefix(&w.folder)?.join("config.json");
        let options = format!("--upstream {} --config {}", w.upstream, config.display());
        let init = w.cli(&format!("provider-kit init --openapi openapi.json --json {options}")).await?;
        init.mentions("\"op-", w.count(OPERATIONS))
    }).await;
    t.row("`stellar-gateway check`", SERVICES, async |w| {
        w.cli("stellar-gateway check --json").await?.names(&w.services)
    }).await;
    t.row("`check`", SERVICES, async |w| {
        w.cli("provider-kit check --dev").await?.mentions(&w.gateway, 1)
    }).await;
    t.row("`try`, with its own devnet †", RECORDS, async |w| {
        w.cli("provider-kit try echo @input.json --json").await?.has("/output", &w.input)
    }).await;
    t.row("`earnings`", JOBS, async |w| {
        let earnings = w.cli("provider-kit earnings --store copies.sqlite --json").await?;
        earnings.has("/total/paidJobs", &json!(w.count(JOBS)))
    }).await;
    t.row("`reconcile`", SALES, async |w| {
        let books = format!("--dev --json --store sales.sqlite --manifest {}{MANIFEST}", w.url);
        let report = w.cli(&format!("provider-kit reconcile {books}")).await?;
        report.has("/paymentsConfirmed", &json!(w.count(SALES)))
    }).await;

    t.interface = "`verifier`";
    for (feature, command, level) in [("`check`", "check", 1), ("`verify --pay` †", "verify --pay", 3)] {
        t.row(feature, SERVICES, async |w| {
            let line = format!("verifier {command} {}{MANIFEST} --dev --json", w.url);
            w.cli(&line).await?.has("/level", &json!(level))
        }).await;
    }
    t.row("`badge`", FINDINGS, async |w| {
        w.cli("verifier badge receipt.json").await?.mentions(".svg", 3)
    }).await;

    t.interface = "`provider-network`";
    let cli = async |w: &World, line: &str| w.cli(&format!("provider-network {line}")).await;
    t.row("`list`", PROVIDERS, async |w| {
        cli(w, "list").await?.mentions("provider-", w.count(PROVIDERS))
    }).await;
    t.row("`earnings --csv`", CALLS, async |w| {
        cli(w, &format!("earnings {EARNER} --csv")).await?.mentions("\n", w.count(CALLS))
    }).await;
    t.row("`report`", CALLS, async |w| cli(w, "report").await?.mentions(EARNER, 1)).await;
    t.row("`audit`", CALLS, async |w| {
        cli(w, "audit --dev --json").await?.has("/problems", &json!([]))
    }).await;
    t.row("`sweep --dry-run`", PROVIDERS, async |w| {
        cli(w, "sweep --dev --dry-run --json").await?.has("/payable/0/provider_id", &json!(EARNER))
    }).await;
    t.row("`receipt verify`", RECORDS, async |w| {
        let line = "receipt verify job.json --keys keys.json --input input.json";
        cli(w, line).await?.mentions(EARNER, 1)
    }).await;
}

#[rustfmt::skip]
async fn mcp(t: &mut Table<'_>) {
    t.interface = "MCP";
    t.row("Start, and list the tools", SERVICES, async |w| {
        let list = async || w.start_bridge("wallet").await?.ask("tools/list", json!({})).await;
        time(list).await?.map(|it| it.result).names(&w.services)
    }).await;
    t.row("`tools/list`", SERVICES, async |w| {
        w.mcp("tools/list", json!({})).await?.names(&w.services)
    }).await;
    t.row("A paid tool call †", RECORDS, async |w| {
        w.tool("echo", &w.input).await?.has("/result/structuredContent", &w.input)
    }).await;
    t.row("`collect_job`", RECORDS, async |w| {
        let job = json!({ "job_id": job_in_wallet(w).await? });
        w.tool("collect_job", &job).await?.mentions("colour", w.count(RECORDS))
    }).await;
    t.row("`list_jobs`", JOBS, async |w| {
        let mut host = w.start_bridge("history").await?;
        host.ask("tools/call", json!({ "name": "list_jobs" })).await?.mentions("succeeded", 10)
    }).await;
    t.row("`find_services`", PROVIDERS, async |w| {
        let search = json!({ "query": "sorting", "limit": 10 });
        w.tool("find_services", &search).await?.mentions("0.005 USDC to", 10)
    }).await;
    t.row("A network's `tools/list`", PROVIDERS, async |w| {
        let request = Request::post(format!("{}/mcp", w.network));
        let request = request.header("accept", "application/json, text/event-stream");
        let list = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" });
        w.send(request, list.to_string().into()).await?.mentions("inputSchema", w.count(PROVIDERS))
    }).await;
}

fn terms(w: &World) -> ExactTerms {
    let manifest = w.provider.manifest();
    manifest.terms(&manifest.services[0])
}

fn echo_at(origin: &str) -> String {
    format!("{origin}/services/echo/jobs")
}

fn text_of(answer: Timed, pointer: &str) -> Result<Timed<String>> {
    let text = answer.json()?.pointer(pointer).and_then(Value::as_str).map(str::to_owned);
    let text = text.with_context(|| format!("the answer has no {pointer}"))?;
    Ok(answer.map(|_| text))
}

fn text(answer: Timed, pointer: &str) -> Result<String> {
    Ok(text_of(answer, pointer)?.result)
}

async fn price(w: &World<'_>, url: &str) -> Result<Checked> {
    let challenge = w.ask_price(url, w.input_text.clone()).await?;
    challenge.check(|it| it.accepts.first().is_some_and(|it| it.amount == "100000"))
}

async fn paid_call(w: &World<'_>, url: &str) -> Result<Checked> {
    w.buy(url, w.input_text.clone()).await?.has("/output", &w.input)
}

/// The path of a job that was just bought.
async fn finished_job(w: &World<'_>) -> Result<String> {
    let job = w.buy(&echo_at(&w.url), w.input_text.clone()).await?;
    Ok(format!("/jobs/{}", text(job, "/jobId")?))
}

async fn job_in_wallet(w: &World<'_>) -> Result<String> {
    text(w.cli(&format!("stellar-pay pay {} echo @input.json --json", w.url)).await?, "/jobId")
}

/// Sends the payments at once. `verdict` must be true in each answer.
async fn facilitate(w: &World<'_>, route: &str, verdict: &str) -> Result<Checked> {
    let challenge = w.ask_price(&echo_at(&w.url), "{}".into()).await?.result;
    let payments = many((0..w.count(PAYMENTS)).map(|_| w.payer.pay(&challenge))).await?;
    let url = format!("{}/{route}", w.devnet.facilitator_url());
    let send = async |payment| {
        let asked = &challenge.accepts[0];
        let body =
            json!({ "x402Version": 2, "paymentPayload": payment, "paymentRequirements": asked });
        w.send(Request::post(&url), body.to_string().into()).await?.json()
    };
    let answers = time(async || many(payments.iter().map(send)).await).await?;
    answers.check(|all| all.iter().all(|it| it[verdict] == true))
}
