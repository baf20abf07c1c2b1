//! `provider-network receipt verify`.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use stellar_agent_protocol::printable;

use crate::{
    api::read_json,
    receipts::{self, KEYS_PATH, KeySet, Receipt},
};

/// Room for a job with the largest output, indented and saved as UTF-16.
const MAX_FILE_BYTES: u64 = 64 << 20;
const EXAMPLES: &str = "\
Examples:
  curl -o keys.json https://network.example/.well-known/delivery-receipt-keys
  provider-network receipt verify job.json --keys keys.json
  provider-network receipt verify receipt.json --keys keys.json --input in.json --output out.json";

/// Work with signed delivery receipts
#[derive(Subcommand)]
#[command(after_help = EXAMPLES)]
pub(super) enum ReceiptCommand {
    /// Check a receipt against a network's published keys, offline
    #[command(after_help = EXAMPLES)]
    Verify(Verify),
}

#[derive(Args)]
pub(super) struct Verify {
    /// A succeeded job, or its `deliveryReceipt` alone; `-` reads standard input
    file: PathBuf,
    /// A copy of the network's /.well-known/delivery-receipt-keys
    #[arg(long, value_name = "FILE")]
    keys: PathBuf,
    /// Also check that the job had this input
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// Also check that the job had this output
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl ReceiptCommand {
    pub fn run(self, as_json: bool) -> Result<()> {
        let Self::Verify(files) = self;
        let document: Value = read(&files.file)?;
        let keys: KeySet =
            read(&files.keys).with_context(|| format!("--keys needs a copy of {KEYS_PATH}"))?;
        let input = files.input.as_deref().map(read::<Value>).transpose()?;
        let output = files.output.as_deref().map(read::<Value>).transpose()?;

        let outcome = receipts::verify(&document, &keys).and_then(|receipt| {
            input.iter().try_for_each(|input| receipt.check_input(input))?;
            output.iter().try_for_each(|output| receipt.check_output(output))?;
            Ok(receipt)
        });
        let is_whole_job =
            ["deliveryReceipt", "output"].iter().all(|key| document.get(key).is_some());
        let (input_checked, output_checked) = (input.is_some(), output.is_some() || is_whole_job);
        let report = match &outcome {
            Ok(receipt) if as_json => json!({
                "ok": true,
                "input_checked": input_checked,
                "output_checked": output_checked,
                "receipt": receipt,
            })
            .to_string(),
            Ok(receipt) => describe(receipt, input_checked, output_checked),
            Err(fault) if as_json => {
                json!({ "ok": false, "error": fault.code(), "message": fault.to_string() })
                    .to_string()
            }
            Err(_) => String::new(),
        };
        if !report.is_empty() {
            writeln!(io::stdout(), "{report}")?;
        }
        outcome.map(drop).context("the receipt is not valid")
    }
}

fn describe(receipt: &Receipt, input_checked: bool, output_checked: bool) -> String {
    let Receipt { delivery, payment, .. } = receipt;
    let name = delivery.provider_name.as_ref().map(|bound| format!(" ({})", bound.name));
    let settlement = payment.transaction.map_or("from credits".into(), |hash| format!("in {hash}"));
    let compared = |checked| if checked { "matches" } else { "not compared" };
    let lines = [
        format!("Valid receipt from {}", receipt.issuer),
        format!("  Job       {} ({})", receipt.job_id, receipt.service),
        format!("  Provider  {}{}", delivery.provider_id, name.unwrap_or_default()),
        format!("  Time      {}", delivery.delivered_at),
        format!("  Paid      {} USDC on {}, {settlement}", payment.amount.usdc(), payment.network),
        format!("  Input     {} ({})", delivery.request_sha256, compared(input_checked)),
        format!("  Output    {} ({})", delivery.output_sha256, compared(output_checked)),
    ];
    lines.map(|line| printable(&line).to_string()).join("\n")
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let parse = || {
        let source: Box<dyn Read> =
            if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let mut bytes = Vec::new();
        let length = source.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(length as u64 <= MAX_FILE_BYTES, "it is larger than {} MiB", MAX_FILE_BYTES >> 20);
        read_json(&bytes).map_err(anyhow::Error::msg)
    };
    parse().with_context(|| format!("cannot read {}", path.display()))
}
