//! `verifier check` and `verifier verify`.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use clap::Args;
use serde_json::Value;
use stellar_agent_protocol::flags::trimmed;
use stellar_agent_protocol::verification::Check as CheckId;
use stellar_agent_protocol::{AccountId, Hashed, JsonError, VerificationReceipt, json};
use stellar_agent_transport::cli::UsageError;
use stellar_agent_verifier::{CheckStatus, Options, Payer, ReceiptError, Report, Verifier};
use url::Url;

use super::flags::{ChainArgs, PayerArgs, ReachArgs};
use super::progress::{Live, log};
use super::terminal::Readable;
use super::{files, junit};

const CHECK_EXAMPLES: &str = "\
Examples:
  verifier check http://localhost:8787/.well-known/stellar-agent-services.json --dev
  verifier check https://api.example.com/.well-known/stellar-agent-services.json --junit verifier.xml";

const VERIFY_EXAMPLES: &str = "\
Examples:
  export VERIFIER_PAYER_SECRET=S…
  verifier verify http://localhost:8787/.well-known/stellar-agent-services.json --dev --pay
  verifier verify https://api.example.com/.well-known/stellar-agent-services.json --pay \\
    --validator $(stellar keys address verifier) --out evidence/receipts";

/// Run every check that needs no payment and no key
#[derive(Args)]
#[command(after_help = CHECK_EXAMPLES)]
pub struct Check {
    #[command(flatten)]
    run: Run,
}

/// Run every check, paying with the test payer, and issue a receipt
#[derive(Args)]
#[command(after_help = VERIFY_EXAMPLES)]
pub struct Verify {
    /// Pay for C4, C5 and C7's jobs with the key in VERIFIER_PAYER_SECRET
    #[arg(long)]
    pay: bool,
    /// Issue a receipt in this account's name; --json then prints its exact bytes
    #[arg(long, value_name = "G…", value_parser = trimmed::<AccountId>)]
    validator: Option<AccountId>,
    /// Write the receipt to DIR/<sha256>.json
    #[arg(long, value_name = "DIR", requires = "validator")]
    out: Option<PathBuf>,
    #[command(flatten)]
    run: Run,
    #[command(flatten)]
    payer: PayerArgs,
}

#[derive(Args)]
#[command(about = None, long_about = None)]
struct Run {
    /// The URL of the provider's manifest
    manifest_url: String,
    /// Accept a provider on http://localhost, and use a local devnet if no RPC is given
    #[arg(long)]
    dev: bool,
    /// The service to load and pay for [default: the cheapest with an example]
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    /// That service's input [default: its example]
    #[arg(long, value_name = "JSON", value_parser = input)]
    input: Option<Value>,
    /// Also write the result as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    reach: ReachArgs,
    #[command(flatten)]
    chain: ChainArgs,
}

impl Check {
    pub async fn run(self, json: bool) -> Result<()> {
        let report = self.run.report(None).await?;
        self.run.show(&report, json, None)?;
        verdict(&report)
    }
}

impl Verify {
    pub async fn run(self, json: bool) -> Result<()> {
        // Whatever would lose the receipt is found before anything is paid.
        if self.validator.is_some() {
            self.ensure_a_receipt_can_be_issued(json)?;
        }
        let payer = self.pay.then(|| self.payer.payer()).transpose()?;
        self.out.as_deref().map(files::prepare_folder).transpose()?;

        let report = self.run.report(payer).await?;
        // A mistyped option is not the provider's doing, so it goes into no evidence.
        let validator = self.validator.filter(|_| report.bad_option.is_none());
        let receipt = validator.map(|validator| report.receipt(validator)).transpose();
        let issued = receipt.as_ref().ok().and_then(Option::as_ref);
        let saved = issued.zip(self.out.as_deref()).map(|(receipt, out)| save(receipt, out));
        let shown = self.run.show(&report, json, issued);
        if let Some(path) = saved.transpose()? {
            log(format!("Wrote the receipt to {}", path.display()));
        }
        shown?;
        receipt.context("no receipt was issued")?;
        verdict(&report)
    }

    fn ensure_a_receipt_can_be_issued(&self, json: bool) -> Result<(), UsageError> {
        if self.run.dev {
            Err(UsageError::new(ReceiptError::Development))
        } else if self.run.url()?.scheme() != "https" {
            Err(UsageError::new(ReceiptError::NotHttps))
        } else if self.out.is_none() && !json {
            Err(UsageError::new("say where the receipt goes, with --out DIR or --json"))
        } else {
            Ok(())
        }
    }
}

impl Run {
    fn url(&self) -> Result<Url, UsageError> {
        let url = Url::parse(self.manifest_url.trim()).ok();
        url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            UsageError::new(
                "expected the manifest's whole URL, such as \
                 https://api.example.com/.well-known/stellar-agent-services.json",
            )
        })
    }

    async fn report(&self, payer: Option<Payer>) -> Result<Report> {
        self.url()?;
        self.chain.ensure_rpc_is_a_url()?;
        if let Some(folder) = self.junit.as_deref().and_then(Path::parent) {
            fs::create_dir_all(folder)
                .with_context(|| format!("cannot create {}", folder.display()))?;
        }
        let live = Live::new();
        let options = Options {
            dev: self.dev,
            allow_private: self.reach.allow_private,
            rpc: self.chain.rpc.clone(),
            identity_registry: self.chain.ids.identity_registry,
            validation_registry: self.chain.ids.validation_registry,
            service: self.service.clone(),
            input: self.input.clone(),
            payer,
            progress: Some(Arc::new({
                let live = live.clone();
                move |progress| live.tell(progress)
            })),
            ..Options::default()
        };
        let report = Verifier::new(options).run(&self.manifest_url).await;
        live.clear();
        Ok(report)
    }

    fn show(
        &self,
        report: &Report,
        json: bool,
        receipt: Option<&Hashed<VerificationReceipt>>,
    ) -> Result<()> {
        match (json, receipt) {
            (true, Some(receipt)) => files::print(String::from_utf8_lossy(receipt.canonical()))?,
            (true, None) => files::print_json(&report.to_json())?,
            (false, _) => files::print(Readable(report))?,
        }
        let Some(path) = &self.junit else { return Ok(()) };
        fs::write(path, junit::xml(report)?)
            .with_context(|| format!("cannot write {}", path.display()))
    }
}

fn save(receipt: &Hashed<VerificationReceipt>, folder: &Path) -> Result<PathBuf> {
    let path = folder.join(format!("{}.json", receipt.hash()));
    files::write(&path, receipt.canonical())?;
    Ok(path)
}

fn verdict(report: &Report) -> Result<()> {
    if let Some(mistake) = &report.bad_option {
        bail!(UsageError::new(mistake));
    }
    let failed = report.checks.iter().filter(|outcome| outcome.status == CheckStatus::Failed);
    let failed: Vec<_> = failed.map(|outcome| outcome.check.as_str()).collect();
    if !failed.is_empty() {
        bail!("the provider failed {}", failed.join(", "));
    }
    // A run that saw nothing must not turn a pipeline green.
    if let Some(reason) = &report.outcome(CheckId::Manifest).reason {
        bail!("nothing was checked: {reason}");
    }
    Ok(())
}

fn input(text: &str) -> Result<Value, JsonError> {
    json::parse_exact(text.as_bytes())
}
