//! `search` and `catalog`.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand, value_parser};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use stellar_agent_payment_client::{
    Effort, Freshness, Hit, Index, IndexError, PaymentClient, Refreshing, catalog_url,
};
use stellar_agent_protocol::verification::Level;
use stellar_agent_protocol::{Timestamp, printable};
use stellar_agent_transport::Causes;

use super::output::{self, log, one_line, print, print_json};
use super::session::Session;

const SEARCH_EXAMPLES: &str = "\
Examples:
  stellar-pay search translate pdf
  stellar-pay search --refresh --limit 30 weather
  stellar-pay search --refresh

The first search reads every agent, which can take minutes. Stop it at any time: the next goes on
from there. Later searches spend at most half a second on keeping the index up to date.";
const CATALOG_EXAMPLES: &str = "\
Examples:
  stellar-pay catalog add https://network.example.com
  stellar-pay catalog list
  stellar-pay catalog remove https://network.example.com";

const NAME_CHARS: usize = 60;
const DESCRIPTION_CHARS: usize = 200;
/// Pages between two lines of progress, where there is no terminal.
const PAGES_PER_LINE: u64 = 500;

/// Find services by their own text, in the 8004 registry and in your catalogs
#[derive(Args)]
#[command(after_help = SEARCH_EXAMPLES)]
pub struct Search {
    /// What the service should do
    #[arg(required_unless_present = "refresh")]
    words: Vec<String>,
    /// Show at most this many services
    #[arg(long, short = 'n', default_value_t = 10, value_parser = value_parser!(u32).range(1..))]
    limit: u32,
    /// First read every manifest and level again, those of dead agents too
    #[arg(long)]
    refresh: bool,
}

impl Search {
    pub async fn run(self, session: &Session) -> Result<()> {
        let wallet = session.wallet().await?;
        let (client, index) = (session.client(&wallet).await?, Index::open(&wallet).await?);
        let words = self.words.join(" ");
        let refreshed = self.bring_up_to_date(&index, &client, &words).await;
        let freshness = index.freshness().await?;
        match refreshed {
            Err(error @ IndexError::Registry(_)) if !self.refresh && freshness.services > 0 => {
                log(format!("warning: the results may be out of date: {}", Causes(&error)));
            }
            result => result?,
        }
        let hits = index.search(&words, self.limit as usize).await?;

        for catalog in &freshness.failing_catalogs {
            log(format!("warning: cannot read the catalog {}: {}", catalog.url, catalog.problem));
        }
        let now = Timestamp::now();
        if session.json {
            return print_json(&json!({ "hits": hits, "index": freshness }));
        } else if !hits.is_empty() {
            let has_validators = !wallet.policy().await?.validators.is_empty();
            let entries: Vec<_> = hits.iter().map(|hit| entry(hit, has_validators, now)).collect();
            print(entries.join("\n\n") + "\n")?;
        } else if !self.words.is_empty() {
            log(
                "No service matches. Try other words, or add a network: stellar-pay catalog add URL",
            );
        }
        log(summary(&freshness, now));
        Ok(())
    }

    async fn bring_up_to_date(
        &self,
        index: &Index,
        client: &PaymentClient,
        words: &str,
    ) -> Result<(), IndexError> {
        if self.refresh {
            return read_with_progress(index, client, Effort::All).await;
        }
        if index.freshness().await?.is_built {
            index.refresh_quickly(client, words).await?;
        }
        // That may have found that the index has to be built again.
        if !index.freshness().await?.is_built {
            log("Building the search index. If you stop this, the next search goes on from there.");
            read_with_progress(index, client, Effort::Due).await?;
        }
        Ok(())
    }
}

async fn read_with_progress(
    index: &Index,
    client: &PaymentClient,
    effort: Effort,
) -> Result<(), IndexError> {
    let style = ProgressStyle::with_template("{elapsed:>3}  {wide_bar} {pos} of {len} read");
    let bar = ProgressBar::new(0).with_style(style.expect("the template is fixed"));
    let report = |Refreshing { done, total }| {
        bar.set_length(total);
        bar.set_position(done);
        if bar.is_hidden() && done % PAGES_PER_LINE == 0 {
            log(format!("[{} s] {done} of {total} read", bar.elapsed().as_secs()));
        }
    };
    let result = index.refresh_with(client, effort, report).await;
    bar.finish_and_clear();
    result
}

/// What we vouch for comes before the provider's text, and on a line that it cannot write.
fn entry(hit: &Hit, has_validators: bool, now: Timestamp) -> String {
    let level = match hit.level {
        Level::None if has_validators => "not verified".to_owned(),
        Level::None => "not verified (your policy names no validator)".to_owned(),
        level => format!("verified level {}", u8::from(level)),
    };
    let silence = if hit.is_answering { "" } else { ", not answering" };
    format!(
        "{}  {} {}  {level}  read {}{silence}\n  {}\n  > {}: {}",
        hit.service,
        output::usdc(hit.price),
        hit.charge,
        age(hit.read_at, now),
        printable(&hit.manifest_url),
        one_line(&hit.provider, NAME_CHARS),
        one_line(&hit.description, DESCRIPTION_CHARS),
    )
}

fn summary(index: &Freshness, now: Timestamp) -> String {
    let Freshness { services, agents, unread, failing, .. } = index;
    let mut parts = vec![format!("{services} services"), format!("{agents} agents")];
    parts.extend(index.registry_read_at.map(|time| format!("registry read {}", age(time, now))));
    parts.extend(index.oldest_read_at.map(|time| format!("oldest manifest {}", age(time, now))));
    parts.extend((*unread > 0).then(|| format!("{unread} not read yet")));
    parts.extend((*failing > 0).then(|| format!("{failing} failing")));
    format!("Index: {}. --refresh reads everything again.", parts.join(", "))
}

fn age(time: Timestamp, now: Timestamp) -> String {
    match now.duration_since(time).as_secs() / 60 {
        ..1 => "just now".to_owned(),
        minutes @ ..120 => format!("{minutes} min ago"),
        minutes @ ..2880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1440),
    }
}

/// Choose the provider networks that `search` covers
#[derive(Args)]
#[command(after_help = CATALOG_EXAMPLES)]
pub struct Catalog {
    #[command(subcommand)]
    change: Change,
}

#[derive(Subcommand)]
enum Change {
    /// Search a network's catalog too
    Add {
        /// The catalog, or the network's origin
        #[arg(value_parser = catalog_url)]
        url: String,
    },
    /// Stop searching a catalog
    Remove {
        /// The catalog, or the network's origin
        #[arg(value_parser = catalog_url)]
        url: String,
    },
    /// List the catalogs
    List,
}

impl Catalog {
    pub async fn run(self, session: &Session) -> Result<()> {
        let wallet = session.wallet().await?;
        let mut config = wallet.config().await?;
        match &self.change {
            Change::Add { url } if !config.catalogs.contains(url) => {
                config.catalogs.push(url.clone());
                wallet.set_config(config.clone(), None).await?;
            }
            Change::Remove { url } => {
                let unknown = "is not among your catalogs; see `stellar-pay catalog list`";
                ensure!(config.catalogs.contains(url), "{url} {unknown}");
                config.catalogs.retain(|other| other != url);
                wallet.set_config(config.clone(), None).await?;
            }
            Change::Add { .. } | Change::List => {}
        }
        if session.json {
            return print_json(&json!({ "catalogs": config.catalogs }));
        } else if config.catalogs.is_empty() {
            log("No catalogs: search covers the 8004 registry alone.");
        }
        config.catalogs.iter().try_for_each(print)
    }
}
