//! `provider-network credits`: a buyer's key, and what is on it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use stellar_agent_payment_client::terminal::{fields, table};

use super::{
    answer::{items, present, text, usdc},
    client::{Refusal, Remote},
    secret_file,
};
use crate::secrets::Secret;

const BALANCE: &str = "/v1/credits/balance";

#[derive(Subcommand)]
pub enum Credits {
    /// Make a key unless the file has one, and show how to buy credits for it
    #[command(after_help = "Example:\n  provider-network credits key credits.key")]
    Key(Holder),
    /// Show what a key can spend
    #[command(after_help = "Example:\n  provider-network credits balance credits.key")]
    Balance(Holder),
    /// Move the credits to a new key, in the same file. If it is cut short, run it again
    #[command(after_help = "Example:\n  provider-network credits rotate credits.key")]
    Rotate(Holder),
}

#[derive(Args)]
pub struct Holder {
    /// The file that holds the key
    #[arg(value_name = "FILE", env = "CREDIT_KEY_FILE")]
    file: PathBuf,
    #[command(flatten)]
    remote: Remote,
}

impl Credits {
    pub async fn run(self, json: bool) -> Result<()> {
        match self {
            Self::Key(holder) => holder.key(json).await,
            Self::Balance(Holder { file, remote }) => {
                let answer = remote.with(Some(secret_file::read(&file)?)).get(BALANCE).await;
                let answer = answer.map_err(|error| match error.downcast_ref::<Refusal>() {
                    Some(refusal) if refusal.code == "invalid_credit_key" => anyhow!(
                        "this key has bought no credits here, or was replaced; \
                         `provider-network credits key` shows how to buy some"
                    ),
                    _ => error,
                })?;
                present(json, &answer, || balance(&answer))
            }
            Self::Rotate(holder) => holder.rotate(json).await,
        }
    }
}

impl Holder {
    async fn key(self, json: bool) -> Result<()> {
        let mut answer = self.remote.with(None).get("/v1/credits").await?;
        let key_hash = key_in(&self.file)?.hash();
        answer["key_hash"] = json!(key_hash);
        let pack = |it: &Value| ["service", "credits", "price_usd"].map(|key| text(&it[key]));
        let command = format!(
            "stellar-pay pay {} SERVICE '{}'",
            text(&answer["manifest_url"]),
            json!({ "key_hash": key_hash })
        );
        present(json, &answer, || match items(&answer["packs"]) {
            [] => "This network sells no credits.".into(),
            packs => format!(
                "The key is in {}. Whoever has it can spend its credits; lost, so are they.\n\n{}\n\n{}",
                self.file.display(),
                table(["SERVICE", "CREDITS", "USDC"], packs.iter().map(pack)),
                fields([("To buy", command)]),
            ),
        })
    }

    /// The new key is on disk before the network hears of it, so one of the two files always works.
    async fn rotate(self, json: bool) -> Result<()> {
        let old = self.remote.with(Some(secret_file::read(&self.file)?));
        let file = self.file.canonicalize()?;
        let next_file = file.with_added_extension("next");
        let next = key_in(&next_file)?;
        let request = json!({ "key_hash": next.hash() });
        let new = self.remote.with(Some(next));
        let answer = match old.post("/v1/credits/rotate", &request).await {
            Ok(_) => new.get(BALANCE).await,
            // An earlier run may have gone through without its answer.
            Err(refusal) if refusal.is::<Refusal>() => new.get(BALANCE).await.map_err(|_| refusal),
            Err(error) => Err(error),
        };
        let advice =
            || format!("the rotation is not done; keep {} and run it again", next_file.display());
        let answer = answer.with_context(advice)?;
        fs::rename(&next_file, &file).with_context(advice)?;
        present(json, &answer, || {
            format!(
                "The new key is in {}, and the old one is void.\n{}",
                file.display(),
                balance(&answer)
            )
        })
    }
}

fn key_in(file: &Path) -> Result<Secret> {
    if file.exists() {
        return secret_file::read(file);
    }
    Secret::from_file(file).with_context(|| format!("cannot write {}", file.display()))
}

fn balance(answer: &Value) -> String {
    let money = |key: &str| format!("{} USDC", usdc(&answer[key]));
    fields([
        ("Account", text(&answer["account_id"])),
        ("Credits", format!("{} ({})", answer["credits"], money("available_atomic"))),
        ("Held by running calls", money("reserved_atomic")),
    ])
}
