//! `verifier badge`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use serde_json::json;
use stellar_agent_chain::registry::{AuditError, anchors};
use stellar_agent_protocol::flags::trimmed;
use stellar_agent_protocol::{Digest, Hashed, VerificationReceipt};
use stellar_agent_verifier::watch::PublicUrl;
use stellar_agent_verifier::{Badge, page, words};

use super::files;
use super::flags::ChainArgs;
use super::progress::log;

const EXAMPLES: &str = "\
Examples:
  verifier badge evidence/receipts/<sha256>.json
  verifier badge evidence/receipts/<sha256>.json --request-hash <hex> --public-url https://example.com";

/// Write the SVG badges that a receipt earns, next to it
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Badges {
    /// The receipt's file
    receipt: PathBuf,
    /// The validation request that the receipt answers; "8004 validated" needs its record
    #[arg(long, value_name = "HEX", value_parser = trimmed::<Digest>)]
    request_hash: Option<Digest>,
    /// Also write the receipt's page, for a site that serves these files at URL/receipts/
    #[arg(long, value_name = "URL")]
    public_url: Option<PublicUrl>,
    /// Use a local devnet if no RPC is given
    #[arg(long)]
    dev: bool,
    #[command(flatten)]
    chain: ChainArgs,
}

impl Badges {
    pub async fn run(mut self, json: bool) -> Result<()> {
        let receipt = files::read_receipt(&self.receipt)?;
        if let Some(request_hash) = self.request_hash {
            self.ensure_anchored(request_hash, &receipt).await?;
        }
        let (hash, is_anchored) = (receipt.hash(), self.request_hash.is_some());

        let mut badges = Vec::new();
        for badge in Badge::earned(&receipt, is_anchored) {
            let path = self.receipt.with_file_name(badge.file_name(hash));
            files::write(&path, badge.svg(&receipt))?;
            badges.push((badge, path));
        }
        let mut page = None;
        if let Some(url) = &self.public_url {
            let path = self.receipt.with_file_name(format!("{hash}.html"));
            files::write(&path, page::receipt(&receipt, is_anchored, &url.to_string()))?;
            page = Some(path);
        }

        if badges.is_empty() {
            log("This receipt earns no badge.");
        } else if is_anchored && badges.iter().all(|(badge, _)| *badge != Badge::Validated) {
            log("The receipt is on chain, but \"8004 validated\" also needs C2 to have passed.");
        }
        if json {
            let badge = |(badge, path): &(Badge, PathBuf)| json!({ "badge": badge.slug(), "title": badge.title(), "file": path.to_string_lossy() });
            return files::print_json(&json!({
                "receipt": hash,
                "network": receipt.network,
                "level": receipt.level,
                "anchored": is_anchored,
                "badges": badges.iter().map(badge).collect::<Vec<_>>(),
                "page": page.as_ref().map(|path| path.to_string_lossy()),
            }));
        }
        log(format!("{}, on {}", words::level(receipt.level), words::network(receipt.network)));
        let titled = badges.iter().map(|(badge, path)| (badge.title(), path));
        let mut lines = titled.chain(page.iter().map(|path| ("Page", path)));
        lines
            .try_for_each(|(title, path)| files::print(format!("{title:17}  {}\n", path.display())))
    }

    async fn ensure_anchored(
        &mut self,
        request_hash: Digest,
        receipt: &Hashed<VerificationReceipt>,
    ) -> Result<()> {
        if self.dev {
            self.chain.prefer_local_devnet().await;
        }
        let registry = self.chain.registries(receipt.network).await?.validation();
        let status = registry.status(request_hash).await?.ok_or(AuditError::NoRequest)?;
        anchors(&status, receipt).context(
            "the chain does not anchor this receipt; publish it first, or leave out --request-hash",
        )
    }
}
