//! `verifier audit`.

use std::fmt::{self, Display, Formatter};

use anyhow::{Result, bail};
use axum::body::Bytes;
use clap::Args;
use serde_json::{Value, json};
use stellar_agent_chain::registry::{self, AuditError, FetchError, Mismatch, Validator};
use stellar_agent_protocol::flags::{self, trimmed};
use stellar_agent_protocol::{Digest, Manifest, Mode, Network, json, manifest, printable};
use stellar_agent_transport::{Causes, HttpClient};
use stellar_agent_verifier::{Badge, words};

use super::files;
use super::flags::{ChainArgs, ReachArgs};
use super::terminal::{BOLD, DIM, Name, Status};

const EXAMPLES: &str = "\
Examples:
  verifier audit <request-hash>
  verifier audit <request-hash> --validator G…@https://verifier.example.com

It exits with 0 only if the chain anchors a valid receipt and the live manifest is the one verified.";

/// Read a verification back from the chain, and compare it with the live manifest
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Audit {
    /// The validation request's hash
    #[arg(value_parser = trimmed::<Digest>)]
    request_hash: Digest,
    /// Accept only this validator's answer; repeatable. With its public URL, the receipt is found
    /// after the RPC has forgotten where it is, which takes about a week
    #[arg(long = "validator", value_name = "G…[@URL]")]
    validators: Vec<Validator>,
    /// testnet or mainnet
    #[arg(long, default_value = "testnet", value_parser = flags::network)]
    network: Network,
    /// Accept receipts and providers on this machine, and use a local devnet if no RPC is given
    #[arg(long)]
    dev: bool,
    #[command(flatten)]
    reach: ReachArgs,
    #[command(flatten)]
    chain: ChainArgs,
}

/// What the provider serves now, beside what was verified.
enum LiveManifest {
    Same,
    Changed(Mismatch),
    Unreadable(String),
}

struct Audited {
    audit: registry::Audit,
    live: LiveManifest,
    /// Whether the reader named the validator.
    is_trusted: bool,
}

impl Audit {
    pub async fn run(mut self, json: bool) -> Result<()> {
        if self.dev {
            self.chain.prefer_local_devnet().await;
        }
        let registries = self.chain.registries(self.network).await?;
        let http = self.reach.http_with(self.dev);
        let audit = registry::audit(&registries, &http, self.request_hash, &self.validators).await;
        let audit = audit.map_err(with_next_step)?;
        let live = match fetch(&http, &audit.receipt.manifest.url).await {
            Ok(bytes) => compare(&audit, &bytes),
            Err(error) => LiveManifest::Unreadable(Causes(&*error).to_string()),
        };

        let audited = Audited { audit, live, is_trusted: !self.validators.is_empty() };
        if json { files::print_json(&audited.to_json()) } else { files::print(&audited) }?;
        match audited.live {
            LiveManifest::Same => Ok(()),
            LiveManifest::Changed(how) => {
                bail!("the receipt is genuine, but {how}; the provider must be verified again")
            }
            LiveManifest::Unreadable(why) => {
                bail!("the receipt is genuine, but the live manifest cannot be read: {why}")
            }
        }
    }
}

fn with_next_step(error: AuditError) -> anyhow::Error {
    if matches!(&error, AuditError::Fetch(FetchError::Http(why)) if why.is_blocked()) {
        let next = "the receipt is at a private address; to fetch it anyway, add --allow-private";
        return anyhow::Error::from(error).context(next);
    }
    error.into()
}

async fn fetch(http: &HttpClient, url: &str) -> Result<Bytes> {
    if Mode::Production.check_manifest_url(url).is_err() {
        bail!("its URL is not a plain https:// one");
    }
    Ok(registry::fetch(http, url, manifest::MAX_BYTES).await?.1)
}

fn compare(audit: &registry::Audit, bytes: &[u8]) -> LiveManifest {
    let Ok(sha256) = json::parse(bytes).and_then(|value| json::canonical_hash(&value)) else {
        return LiveManifest::Unreadable("it is not JSON".to_owned());
    };
    let verified = &audit.receipt.manifest;
    let covered = match Manifest::read(bytes, &verified.url, Mode::Production) {
        Ok(manifest) => audit.covers(&verified.url, sha256, &manifest),
        // A receipt can be about a manifest that breaks the rules.
        Err(_) if verified.sha256 == Some(sha256) => Ok(()),
        Err(_) => Err(Mismatch::ManifestChanged),
    };
    covered.map_or_else(LiveManifest::Changed, |()| LiveManifest::Same)
}

impl Audited {
    fn badges(&self) -> impl Iterator<Item = Badge> {
        Badge::earned(&self.audit.receipt, true).into_iter()
    }

    /// The receipt's fields, and `audit`.
    fn to_json(&self) -> Value {
        let registry::Audit { request_hash, status, receipt, receipt_url, .. } = &self.audit;
        let live = match &self.live {
            LiveManifest::Same => json!({ "status": "same" }),
            LiveManifest::Changed(how) => json!({ "status": "changed", "reason": how.to_string() }),
            LiveManifest::Unreadable(why) => json!({ "status": "unreadable", "reason": why }),
        };
        let mut document = json!(**receipt);
        document["audit"] = json!({
            "requestHash": request_hash,
            "ledger": status.last_update,
            "receipt": { "url": receipt_url, "sha256": receipt.hash() },
            "badges": self.badges().map(Badge::slug).collect::<Vec<_>>(),
            "liveManifest": live,
        });
        document
    }
}

impl Display for Audited {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let registry::Audit { status, receipt, receipt_url, .. } = &self.audit;
        let network = words::network(receipt.network);
        let badges: Vec<_> = self.badges().map(Badge::title).collect();
        let trust = if self.is_trusted { "" } else { " (anyone can be one; see --validator)" };
        let live = match &self.live {
            LiveManifest::Same => "still the one that was verified".to_owned(),
            LiveManifest::Changed(how) => format!("NOT covered: {how}"),
            LiveManifest::Unreadable(why) => format!("unknown: {why}"),
        };
        writeln!(f, "{BOLD}{}{BOLD:#} (score {})\n", words::level(receipt.level), receipt.score)?;
        for result in &receipt.results {
            let (status, name) = (Status(result.status), Name(result.check));
            let remark = result.reason.clone().unwrap_or_else(|| result.failed_rules.join(", "));
            writeln!(f, "{}", format!("  {status}  {name}  {}", printable(&remark)).trim_end())?;
        }
        writeln!(f)?;
        for (label, text) in [
            (
                "Record",
                format!("agent {}, {network} ledger {}", status.agent_id, status.last_update),
            ),
            ("Validator", format!("{}{trust}", receipt.validator)),
            ("Receipt", receipt_url.clone()),
            (
                "",
                "its hash and score are those on chain, and its results earn its level".to_owned(),
            ),
            ("Checked", receipt.checked_at.strftime("%Y-%m-%d %H:%M UTC").to_string()),
            ("Badges", if badges.is_empty() { "none".to_owned() } else { badges.join(", ") }),
            ("Manifest", receipt.manifest.url.clone()),
            ("Live manifest", live),
        ] {
            writeln!(f, "{DIM}{label:13}{DIM:#}  {}", printable(&text))?;
        }
        Ok(())
    }
}
