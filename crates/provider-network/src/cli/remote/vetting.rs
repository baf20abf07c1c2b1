//! The operator's decisions on providers.

use anyhow::{Result, bail, ensure};
use clap::Args;
use serde_json::{Value, json};
use stellar_agent_payment_client::terminal;
use stellar_agent_transport::cli::UsageError;

use super::{
    answer::{items, present, text},
    client::{Client, Remote, provider_id},
    describe,
};
use crate::cli::site::variable;

/// A provider that has never changed its terms is at this version.
const FIRST_TERMS: u64 = 1;
/// Half a million providers.
const MAX_PAGES: usize = 1000;

#[derive(Args)]
pub struct List {
    /// Only those with this status. Without OPERATOR_TOKEN, only active ones are listed
    #[arg(long, value_parser = ["pending", "active", "suspended"])]
    status: Option<String>,
    #[command(flatten)]
    remote: Remote,
}

impl List {
    pub async fn run(self, json: bool) -> Result<()> {
        let client = self.remote.with(variable("OPERATOR_TOKEN"));
        let answer = every_provider(&client, self.status.as_deref()).await?;
        present(json, &answer, || match items(&answer["providers"]) {
            [] => "No providers.".into(),
            providers => describe::providers(providers),
        })
    }
}

#[derive(Args)]
pub struct Pending {
    #[command(flatten)]
    remote: Remote,
}

impl Pending {
    pub async fn run(self, json: bool) -> Result<()> {
        let answer = every_provider(&self.remote.operator()?, Some("pending")).await?;
        let entry = |it| format!("{}\n  To accept: {}", describe::provider(it), activation(it));
        present(json, &answer, || match items(&answer["providers"]) {
            [] => "No provider is waiting.".into(),
            providers => providers.iter().map(entry).collect::<Vec<_>>().join("\n\n"),
        })
    }
}

async fn every_provider(client: &Client, status: Option<&str>) -> Result<Value> {
    let filter = status.map(|status| format!("&status={status}")).unwrap_or_default();
    let (mut providers, mut after) = (Vec::new(), String::new());
    for _ in 0..MAX_PAGES {
        let page = client.get(&format!("providers?after={after}{filter}")).await?;
        providers.extend_from_slice(items(&page["providers"]));
        match page["next_after"].as_str() {
            Some(next) => after = url::form_urlencoded::byte_serialize(next.as_bytes()).collect(),
            None => {
                return Ok(json!({ "ok": true, "count": providers.len(), "providers": providers }));
            }
        }
    }
    bail!("the list goes on past {MAX_PAGES} pages; narrow it with --status")
}

fn activation(provider: &Value) -> String {
    let id = terminal::one_line(&text(&provider["provider_id"]), usize::MAX);
    format!("provider-network activate {id} --terms {}", provider["terms_version"])
}

#[derive(Args)]
pub struct Target {
    /// The provider's id
    #[arg(value_parser = provider_id)]
    provider: String,
    #[command(flatten)]
    remote: Remote,
}

impl Target {
    pub async fn suspend(self, json: bool) -> Result<()> {
        self.decide("status", json!({ "status": "suspended" }), json).await
    }

    async fn decide(&self, action: &str, decision: Value, json: bool) -> Result<()> {
        let id = &self.provider;
        let path = format!("providers/{id}/{action}");
        let answer = self.remote.operator()?.post(&path, &decision).await?;
        present(json, &answer, || terminal::fields([(id.as_str(), text(&answer["status"]))]))
    }
}

#[derive(Args)]
pub struct Activate {
    #[command(flatten)]
    target: Target,
    /// The version of the terms that you looked at. Needed once the provider has changed them
    #[arg(long, value_name = "N")]
    terms: Option<u64>,
}

impl Activate {
    pub async fn run(self, json: bool) -> Result<()> {
        let Self { target, terms } = self;
        if terms.is_none() {
            let path = format!("providers/{}", target.provider);
            let provider = &target.remote.operator()?.get(&path).await?["provider"];
            ensure!(
                provider["terms_version"] == FIRST_TERMS,
                "the provider has changed where calls or money go. Its terms are now:\n{}\n\
                 To accept them: {}",
                describe::provider(provider),
                activation(provider),
            );
        }
        let decision = json!({ "status": "active", "terms_version": terms.unwrap_or(FIRST_TERMS) });
        target.decide("status", decision, json).await
    }
}

#[derive(Args)]
pub struct Remove {
    #[command(flatten)]
    target: Target,
    /// Confirm it
    #[arg(long)]
    yes: bool,
}

impl Remove {
    pub async fn run(self, json: bool) -> Result<()> {
        if !self.yes {
            let advice =
                "a removal is final, and frees the id for anyone: add --yes, or suspend it";
            return Err(UsageError::new(advice).into());
        }
        self.target.decide("remove", json!({}), json).await
    }
}
