//! The provider network: its replicas, its providers and the commands that pay them.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::market::Market;
use crate::evidence::Provider;
use crate::process::Program;
use crate::run::Run;
use crate::workload::{CENT, Offer, PACK_CREDITS, Ware, Work, usdc};

const NAME: &str = "network";
const CREDIT: i128 = CENT / 10;
/// What one x402 payment costs at least.
const LEAST_PAYMENT: i128 = CENT / 2;
/// Every provider offers it, so that a call can fail over.
const TOOL: &str = "echo";
/// Each provider's id, with its price and its share.
const PROVIDERS: [(&str, i128, i128); 3] =
    [("ant", 2 * CREDIT, 7000), ("bee", 7 * CREDIT, 3333), ("cat", 13 * CREDIT, 8000)];

pub struct Network {
    pub url: String,
    pub sweep: Program,
    /// The network's own audit of its books.
    pub audit: Program,
}

impl Network {
    pub async fn open(market: &mut Market<'_>, api: &str) -> Result<Self> {
        let (run, stall) = (market.run, market.stall(NAME).await?);
        let config = json!({
            "min_payment_usd": usdc(LEAST_PAYMENT),
            "credits": { "value_usd": usdc(CREDIT), "packs": [PACK_CREDITS] },
            "payouts": { "sweep_min_minor": 1 },
            "routing": { "unhealthy_cooldown_ms": 1000 },
        });
        std::fs::write(run.path("network.json"), config.to_string())?;
        let database = market.new_database(NAME).await?;
        let command = |name: &str| {
            Program::new(run, "provider-network", &format!("network-{name}"))
                .serving(NAME)
                .args([name, "--dev", "--json", "--data", NAME, "--config", "network.json"])
                .env("PAY_TO", &stall.account.address)
                .env("STELLAR_RPC_URL", &stall.rpc)
                .env("DATABASE_URL", database.as_deref().unwrap_or_default())
        };
        let (url, operator) = (stall.front.url.clone(), run.secret());
        let serve = command("serve").args(["--public-url", &url]).env("OPERATOR_TOKEN", &operator);
        market.staff(&stall, serve.env("NETWORK_SECRET", run.secret())).await?;

        // With one replica's own address, each step sees the one before it.
        let replica = market.servers.last().context("no replica")?.url().await?;
        for (id, price, share_bps) in PROVIDERS {
            let payout_address = market.chain.account().await?.address;
            let provider = Provider { id: id.to_owned(), payout_address, price, share_bps };
            admit(run, &replica, &operator, &provider, api).await?;
            run.evidence.lock().network.providers.push(provider);
        }
        let wares = read_catalog(run, &replica).await?;
        let packs = wares.last().context("no packs")?;
        let store = database.clone().unwrap_or_else(|| market.file("network/network.sqlite"));
        market.enrol(&stall, &packs.manifest_url, &store);
        market.wares.extend(wares);

        let treasury = market.chain.account().await?;
        let sweep = command("sweep").args(["--source", "env:KEY"]).env("KEY", treasury.secret);
        let audit = command("audit").args(["--reserve", &treasury.address]);
        run.evidence.lock().network.treasury = treasury.address;
        Ok(Self { url, sweep, audit })
    }
}

async fn admit(run: &Run, url: &str, operator: &str, provider: &Provider, api: &str) -> Result<()> {
    let id = &provider.id;
    let application = json!({
        "provider_id": id,
        "endpoint_url": format!("{api}/execute/{id}"),
        "auth_token": run.secret(),
        "tool_names": [TOOL],
        "offers": [{ "tool_name": TOOL, "title": id, "price_usd": usdc(provider.price) }],
        "revenue_share_bps": provider.share_bps,
        "payout_address": provider.payout_address,
    });
    let activation = (format!("providers/{id}/status"), json!({ "status": "active" }));
    for (path, body) in [("register".to_owned(), application), activation] {
        let request = run.http.post(format!("{url}/v1/provider-network/{path}"));
        let answer: Value = request.bearer_auth(operator).json(&body).send().await?.json().await?;
        anyhow::ensure!(answer["ok"] == true, "the network refuses {path}: {answer}");
        run.evidence.lock().secrets.extend(answer["owner_secret"].as_str().map(str::to_owned));
    }
    Ok(())
}

/// The providers' offers, and then the pack of credits.
async fn read_catalog(run: &Run, url: &str) -> Result<Vec<Ware>> {
    let get = async |path| run.http.get(format!("{url}{path}")).send().await?.json::<Value>().await;
    let text = |row: &Value, key: &str| {
        row[key].as_str().map(str::to_owned).with_context(|| format!("the catalog has no {key}"))
    };
    let ware = |row: &Value, service, work, price, offer| {
        let manifest_url = text(row, "manifest_url")?;
        anyhow::Ok(Ware {
            seller: NAME,
            manifest_url,
            service,
            work,
            price,
            upfront: false,
            offer,
            weight: 3,
        })
    };
    let (catalog, mut wares) = (get("/v1/catalog").await?, Vec::new());
    for (id, price, _) in PROVIDERS {
        let mut offers = catalog["provider_offers"].as_array().into_iter().flatten();
        let row = offers.find(|row| row["provider_id"] == id).context("an offer is not listed")?;
        let credit_call_url = text(row, "credit_call_url")?;
        let offer = Offer { provider: id.to_owned(), credit_call_url, credit_price: price };
        wares.push(ware(
            row,
            text(row, "service")?,
            Work::Echo,
            price.max(LEAST_PAYMENT),
            Some(offer),
        )?);
    }
    let (packs, service) = (get("/v1/credits").await?, format!("credits-{PACK_CREDITS}"));
    wares.push(ware(&packs, service, Work::CreditPack, PACK_CREDITS * CREDIT, None)?);
    Ok(wares)
}
