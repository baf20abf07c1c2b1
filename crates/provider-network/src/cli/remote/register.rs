//! `provider-network register`: a registration or an update, from a file and flags.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use serde_json::{Map, Value, json};
use stellar_agent_payment_client::terminal::{self, input};
use stellar_agent_transport::cli::UsageError;

use super::{
    answer::{present, text},
    client::{Remote, provider_id},
    describe,
    owner::OwnerSecret,
};
use crate::{api::read_json, cli::site::variable};

pub const HELP: &str = "\
An update keeps what it leaves out. A new endpoint, capability, share or payout address sends an
active provider back to pending.

Environment:
  REGISTRATION_TOKEN   The operator's invitation, if registration is not open
  PROVIDER_AUTH_TOKEN  A bearer token for the network to present to your endpoint

Examples:
  provider-network register acme --endpoint https://acme.example/execute --tool summarize \\
      --offer summarize=0.002 --payout-address G… --secret-file acme.secret
  provider-network register --file provider.json --secret-file acme.secret";

#[derive(Args)]
pub struct Register {
    #[command(flatten)]
    terms: Terms,
    /// The request's body, in JSON. Flags take precedence
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    #[command(flatten)]
    secret: OwnerSecret,
    #[command(flatten)]
    remote: Remote,
}

/// The flags that are keys of the request.
#[serde_with::skip_serializing_none]
#[derive(Args, Serialize)]
#[command(about = None, long_about = None)]
struct Terms {
    /// The id that you want, or have [default: a random one]
    #[arg(value_name = "PROVIDER", env = "PROVIDER_ID", value_parser = provider_id)]
    provider_id: Option<String>,
    /// A name for people
    #[arg(long)]
    label: Option<String>,
    /// Your /execute URL
    #[arg(long = "endpoint", value_name = "URL")]
    endpoint_url: Option<String>,
    /// A tool that you serve; repeatable
    #[arg(long = "tool", value_name = "NAME")]
    tool_names: Option<Vec<String>>,
    /// A task ref that you serve; repeatable
    #[arg(long = "task-ref", value_name = "REF")]
    task_refs: Option<Vec<String>>,
    /// An integration that you serve; repeatable
    #[arg(long = "integration", value_name = "ID")]
    integration_ids: Option<Vec<String>>,
    /// Your price for one of your tools; repeatable. These replace all your offers
    #[arg(long = "offer", value_name = "TOOL=USD", value_parser = offer)]
    offers: Option<Vec<Value>>,
    /// Your share of each call, in basis points: 7000 is 70%
    #[arg(long = "share-bps", value_name = "N")]
    revenue_share_bps: Option<u16>,
    /// The Stellar address that your share is paid to
    #[arg(long, value_name = "ADDRESS")]
    payout_address: Option<String>,
    /// An ENS name of yours
    #[arg(long, value_name = "NAME")]
    ens_name: Option<String>,
    /// How long the network waits for your answer
    #[arg(long, value_name = "MS")]
    timeout_ms: Option<u64>,
}

fn offer(text: &str) -> Result<Value, &'static str> {
    let (tool, price) = text.rsplit_once('=').ok_or("write it like summarize=0.002")?;
    Ok(json!({ "tool_name": tool, "title": tool, "price_usd": price }))
}

impl Register {
    pub async fn run(self, json: bool) -> Result<()> {
        let mut body = self.file.as_deref().map(read_body).transpose()?.unwrap_or_default();
        body.extend(serde_json::from_value::<Map<_, _>>(json!(self.terms))?);
        if let Some(token) = variable("PROVIDER_AUTH_TOKEN") {
            body.insert("auth_token".into(), token.expose().into());
        }
        let is_file_new = self.secret.secret_file.as_ref().is_some_and(|path| !path.exists());
        let (proof, draft) = match is_file_new {
            true => (variable("OWNER_SECRET"), self.secret.draft()?),
            false => (self.secret.read()?, None),
        };
        if let Some(proof) = proof {
            if !body.contains_key("provider_id") {
                let advice = "an owner secret is given, so name the provider that it belongs to";
                return Err(UsageError::new(advice).into());
            }
            body.insert("owner_secret".into(), proof.expose().into());
        }

        let token = variable("REGISTRATION_TOKEN").or_else(|| variable("OPERATOR_TOKEN"));
        let mut answer = self.remote.with(token).post("register", &body.into()).await?;
        let mut words = describe::provider(&answer["provider"]);
        // A file that was there holds another provider's secret, so it has no draft and stays.
        if answer["owner_secret"].is_string() {
            words = format!("{words}\n\n{}", self.secret.keep(draft, &mut answer)?);
        }
        present(json, &answer, || words)?;
        if answer["status"] == "pending" {
            let id = terminal::one_line(&text(&answer["provider_id"]), usize::MAX);
            terminal::log(format!(
                "Next: run `provider-network self-test {id}`, then ask the operator to activate you."
            ));
        }
        Ok(())
    }
}

fn read_body(path: &Path) -> Result<Map<String, Value>> {
    read_json(input::text_file(path)?.as_bytes())
        .map_err(|problem| UsageError::new(format!("{}: {problem}", path.display())).into())
}
