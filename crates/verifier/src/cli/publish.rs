//! `verifier publish`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use stellar_agent_chain::Source;
use stellar_agent_chain::registry::Registries;
use stellar_agent_protocol::Digest;
use stellar_agent_protocol::flags::trimmed;
use stellar_agent_transport::cli::UsageError;
use stellar_agent_verifier::{Answer, PublishError, Publisher};

use super::files;
use super::flags::ChainArgs;

const EXAMPLES: &str = "\
Examples:
  verifier publish receipts/<sha256>.json --request-hash <hex> \\
      --response-uri https://example.com/receipts/<sha256>.json --source verifier";

/// Answer a validation request on chain with a receipt
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Publish {
    /// The receipt that `verifier verify` wrote
    receipt: PathBuf,
    /// The request to answer
    #[arg(long, value_name = "HEX", value_parser = trimmed::<Digest>)]
    request_hash: Digest,
    /// The HTTPS URL that serves exactly the receipt's bytes
    #[arg(long, value_name = "URL")]
    response_uri: String,
    #[command(flatten)]
    validator: ValidatorArgs,
    #[command(flatten)]
    chain: ChainArgs,
}

/// Who answers, and with how old a receipt.
#[derive(Args)]
#[command(about = None, long_about = None)]
pub struct ValidatorArgs {
    /// The validator: a key in the Stellar CLI keychain, or env:VAR for an S… key in that variable
    #[arg(long, value_name = "NAME")]
    source: String,
    /// Publish no receipt that was checked longer ago
    #[arg(long, value_name = "HOURS", default_value = "24", value_parser = hours)]
    max_age: Duration,
}

impl ValidatorArgs {
    pub async fn signer(&self) -> Result<Source> {
        match Source::open(&self.source).await {
            Err(error) if error.is_usage() => Err(UsageError::new(error).into()),
            source => Ok(source?),
        }
    }

    pub fn publisher(&self, registries: Registries, signer: Source) -> Publisher {
        Publisher::new(registries, signer).with_max_age(self.max_age)
    }
}

impl Publish {
    pub async fn run(self, json: bool) -> Result<()> {
        let receipt = files::read_receipt(&self.receipt)?;
        let signer = self.validator.signer().await?;
        let registries = self.chain.registries(receipt.network).await?;
        let (request, response_uri) = (self.request_hash, self.response_uri.trim());
        let answer = Answer { request, receipt: &receipt, response_uri };
        let transaction = match self.validator.publisher(registries, signer).publish(answer).await {
            Err(error @ PublishError::InvalidUri) => return Err(UsageError::new(error).into()),
            published => published?,
        };
        let (hash, score) = (receipt.hash(), receipt.score);
        if json {
            return files::print_json(&json!({
                "requestHash": request,
                "response": score,
                "responseHash": hash,
                "responseUri": response_uri,
                "transaction": transaction,
            }));
        }
        files::print(format_args!(
            "Answered request {request} with a score of {score}\n  \
             receipt      {hash}\n  transaction  {transaction}\n"
        ))
    }
}

pub fn hours(text: &str) -> Result<Duration, &'static str> {
    duration(text, 3600.0).ok_or("expected a number of hours, such as 24 or 0.5")
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let pause = duration(text, 1.0).filter(|pause| !pause.is_zero());
    pause.ok_or("expected a number of seconds above zero, such as 60 or 0.5")
}

fn duration(text: &str, unit_seconds: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(trimmed::<f64>(text).ok()? * unit_seconds).ok()
}
