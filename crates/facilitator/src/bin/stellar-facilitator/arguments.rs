//! The command line, and what it means.

use std::env::{self, VarError};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::{Args, Parser, Subcommand, value_parser};
use stellar_agent_chain::Keypair;
use stellar_agent_facilitator::provision::{MAX_CHANNELS, Xlm};
use stellar_agent_facilitator::{Access, ApiKeys, Settings};
use stellar_agent_protocol::{Address, Amount, Network, flags};
use stellar_agent_transport::cli::{CompletionsArgs, MetricsArgs, TlsArgs, UsageError, read_text};
use zeroize::Zeroizing;

const KEYS_VARIABLE: &str = "FACILITATOR_API_KEYS";
/// Room for thousands of keys with comments.
const MAX_KEY_FILE_BYTES: usize = 1024 * 1024;
/// 0.01 USDC: well above a settlement's fee.
const OPEN_MIN_AMOUNT: Amount = Amount::from_units(100_000);
/// Settlements a minute: two in each ledger of a public network.
const OPEN_PAYER_RATE_LIMIT: u32 = 24;

const MORE_HELP: &str = "\
Also read from the environment:
  FACILITATOR_API_KEYS  The keys that sellers may use, separated by commas

Examples:
  export FEE_KEY=S…                                # an account that holds XLM
  stellar-facilitator --source env:FEE_KEY --dev   # on this machine, without API keys
  stellar-facilitator new-key >> keys.txt
  stellar-facilitator --source env:FEE_KEY --api-keys-file keys.txt --channels 50 \\
      --network stellar:pubnet --rpc https://rpc.example,https://spare.example
  stellar-facilitator merge --source env:FEE_KEY   # take the channels' XLM back";

/// An x402 facilitator for Stellar: verifies and settles payments, and pays their fees
#[derive(Parser)]
#[command(name = "stellar-facilitator", version, after_help = MORE_HELP)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Arguments {
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    pub serve: Serve,
    /// Print the result, or the address once ready, as one line of JSON
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Delete the channel accounts and return their XLM to the source. Stop the facilitator first
    Merge(Common),
    /// Print a new API key
    NewKey,
    Completions(CompletionsArgs),
}

#[derive(Args)]
pub struct Common {
    /// The environment variable that holds the S… key of the account that pays for everything
    // Read by hand, because the parser would print a secret that was put here by mistake.
    #[arg(long, value_name = "env:VAR", required = true)]
    source: Option<String>,
    /// Where settlements are recorded
    #[arg(long, value_name = "DIR", default_value = "facilitator-data")]
    pub data: PathBuf,
    /// stellar:testnet or stellar:pubnet
    #[arg(long, env = "NETWORK", default_value_t = Network::Testnet, value_parser = flags::network)]
    pub network: Network,
    /// Stellar RPC URLs; after an outage the next is used [default: the public testnet's]
    #[arg(long, value_name = "URL", value_delimiter = ',')]
    #[arg(env = "STELLAR_RPC_URL", hide_env_values = true)]
    pub rpc: Vec<String>,
    /// Need no API keys, listen on loopback, and use a running devnet. Not on pubnet
    #[arg(long)]
    pub dev: bool,
}

#[derive(Args)]
pub struct Serve {
    /// Address to listen on [default: 0.0.0.0; with --dev, 127.0.0.1]
    #[arg(long)]
    host: Option<IpAddr>,
    /// Port to listen on; 0 picks a free one
    #[arg(long, env = "PORT", default_value_t = 8403)]
    port: u16,
    /// Channel accounts, and so settlements per ledger. Each holds 1 XLM
    #[arg(long, value_name = "N", default_value_t = 20)]
    #[arg(value_parser = value_parser!(u16).range(1..=i64::from(MAX_CHANNELS)))]
    pub channels: u16,
    /// On pubnet, create missing channels without asking
    #[arg(long)]
    pub yes: bool,
    /// A file of API keys, one to a line, used instead of FACILITATOR_API_KEYS
    #[arg(long, value_name = "FILE")]
    api_keys_file: Option<PathBuf>,
    /// Serve everyone, without API keys
    #[arg(long)]
    open: bool,
    /// The smallest payment to settle [default: any; with --open, 0.01]
    #[arg(long, value_name = "USDC", value_parser = flags::usdc)]
    min_amount: Option<Amount>,
    /// Settlements a minute for each payer [default: unlimited; with --open, 24]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    payer_rate_limit: Option<u32>,
    /// Ledgers that a payer's node may be ahead of ours, beyond the usual five. A seller on the
    /// provider kit still keeps to five, unless it trusts its facilitator
    #[arg(long, value_name = "N", default_value_t = Settings::default().extra_expiry_ledgers)]
    extra_expiry_ledgers: u32,
    /// The most that one settlement may cost
    #[arg(long, value_name = "STROOPS", default_value_t = Settings::default().max_fee)]
    max_fee: u32,
    /// The most to spend on fees in a day
    #[arg(long, value_name = "XLM", value_parser = stroops, default_value = default_budget())]
    daily_budget: u64,
    /// Asset contracts to settle besides USDC
    #[arg(long, value_name = "C…", value_delimiter = ',', value_parser = flags::contract)]
    asset: Vec<Address>,
    #[command(flatten)]
    pub tls: TlsArgs,
    #[command(flatten)]
    pub metrics: MetricsArgs,
}

impl Common {
    /// The source's key, if these flags go together.
    pub fn source(&self) -> Result<Keypair, UsageError> {
        if self.dev && self.network == Network::Pubnet {
            return Err(UsageError::new("--dev is refused on pubnet; use API keys or --open"));
        }
        let name = self.source.as_deref().and_then(|source| source.strip_prefix("env:"));
        let name = name.ok_or_else(|| {
            UsageError::new("--source takes env:VAR; put the S… key in that environment variable")
        })?;
        // The name is not repeated: `env:$KEY` makes it the secret.
        let secret = env::var(name).map(Zeroizing::new).map_err(|_| {
            UsageError::new("the variable that --source names is not set; export the S… key in it")
        })?;
        secret.trim().parse().map_err(|error| {
            UsageError::new(format!("the variable that --source names holds no key: {error}"))
        })
    }
}

impl Serve {
    pub fn address(&self, dev: bool) -> SocketAddr {
        let default = if dev { Ipv4Addr::LOCALHOST } else { Ipv4Addr::UNSPECIFIED };
        SocketAddr::new(self.host.unwrap_or(default.into()), self.port)
    }

    pub fn settings(&self) -> Settings {
        Settings {
            other_assets: self.asset.clone(),
            max_fee: self.max_fee,
            extra_expiry_ledgers: self.extra_expiry_ledgers,
            daily_budget: self.daily_budget,
            min_amount: self
                .min_amount
                .or(self.open.then_some(OPEN_MIN_AMOUNT))
                .unwrap_or_default(),
            payer_rate_limit: self.payer_rate_limit.or(self.open.then_some(OPEN_PAYER_RATE_LIMIT)),
            ..Settings::default()
        }
    }

    pub fn access(&self, dev: bool) -> anyhow::Result<Access> {
        match self.api_keys()? {
            Some(_) if self.open => {
                bail!(UsageError::new("--open would ignore the API keys; give one or the other"))
            }
            Some(keys) => Ok(Access::Keys(keys)),
            None if self.open || dev => Ok(Access::Open),
            None => bail!(UsageError::new(format!(
                "every settlement costs you a fee, so callers need an API key. Make one with \
                 `stellar-facilitator new-key` and put it in {KEYS_VARIABLE} or --api-keys-file; \
                 or pass --dev on a test network, or --open to serve everyone"
            ))),
        }
    }

    fn api_keys(&self) -> anyhow::Result<Option<ApiKeys>> {
        let (place, text) = match (&self.api_keys_file, env::var(KEYS_VARIABLE)) {
            (Some(path), _) => {
                let place = path.display().to_string();
                let text = read_text(path, MAX_KEY_FILE_BYTES)
                    .with_context(|| format!("cannot read {place}"))?;
                (place, text)
            }
            (None, Ok(text)) => (KEYS_VARIABLE.to_owned(), text),
            (None, Err(VarError::NotPresent)) => return Ok(None),
            (None, Err(_)) => bail!(UsageError::new(format!("{KEYS_VARIABLE} is not UTF-8"))),
        };
        let keys = ApiKeys::parse(&Zeroizing::new(text)).map_err(|error| {
            UsageError::new(format!("{place}: {error}; `stellar-facilitator new-key` makes one"))
        })?;
        Ok(Some(keys))
    }
}

fn default_budget() -> &'static str {
    let budget = Xlm(Settings::default().daily_budget.cast_signed()).to_string();
    budget.leak().trim_end_matches(" XLM")
}

fn stroops(xlm: &str) -> Result<u64, &'static str> {
    // XLM has seven decimals, like USDC.
    let stroops = flags::usdc(xlm).ok().and_then(|it| u64::try_from(it.units()).ok());
    stroops.filter(|stroops| *stroops > 0).ok_or("expected XLM above zero, such as 100 or 2.5")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(flags: &str) -> Serve {
        let line = format!("stellar-facilitator --source env:KEY --port 1 {flags}");
        Arguments::try_parse_from(line.split_whitespace()).unwrap().serve
    }

    #[test]
    fn without_keys_the_defaults_are_cautious() {
        assert!(parse("").address(true).ip().is_loopback());
        assert!(parse("").address(false).ip().is_unspecified());
        let limits = |flags| {
            let settings = parse(flags).settings();
            (settings.min_amount.units(), settings.payer_rate_limit)
        };
        assert_eq!(limits(""), (0, None));
        assert_eq!(limits("--open"), (100_000, Some(24)));
        assert_eq!(limits("--open --min-amount 0 --payer-rate-limit 7"), (0, Some(7)));
    }

    #[test]
    fn the_expiry_tolerance_can_be_extended() {
        assert_eq!(parse("--extra-expiry-ledgers 7").settings().extra_expiry_ledgers, 7);
    }

    #[test]
    fn the_budget_is_given_in_xlm() {
        assert_eq!(parse("").settings().daily_budget, Settings::default().daily_budget);
        assert_eq!(parse("--daily-budget 2.5").settings().daily_budget, 25_000_000);
    }
}
