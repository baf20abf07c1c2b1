//! `setup`: from nothing to an agent that can spend. Each step is skipped once it is done.

mod host;
mod limits;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::json;
use stellar_agent_chain::{Keypair, Rpc, local_devnet};
use stellar_agent_payment_client::{Config, KeyStore, WalletError};
use stellar_agent_protocol::Network;
use stellar_agent_transport::cli::UsageError;
use zeroize::Zeroizing;

use self::host::{Host, Launch};
use self::limits::Limits;
use super::output::{self, log, print, print_json};
use super::wallet::key::Storage;
use super::wallet::{UNGUARDED, fund, place};
use super::{Session, flags, input, prompt};

/// Get a key, limits, an owner passphrase, funds and your MCP host's configuration
///
/// At a terminal it asks for what the flags leave out. Run it again to go on after an interruption.
/// To use a key that you have, run `stellar-pay wallet import` first.
#[derive(Args)]
#[command(after_help = "Examples:
  stellar-pay setup
  stellar-pay setup --max-per-day 5 --auto-approve 0.10 --passphrase-file owner.txt --yes
  stellar-pay setup --network mainnet --rpc https://rpc.example.com --allow-pubnet")]
pub struct Setup {
    /// testnet or mainnet [default: the wallet's, at first testnet]
    #[arg(long, value_parser = flags::network)]
    network: Option<Network>,
    /// Agree to spend real money on mainnet
    #[arg(long)]
    allow_pubnet: bool,
    #[command(flatten)]
    storage: Storage,
    #[command(flatten)]
    limits: Limits,
    /// Leave funding to `stellar-pay wallet fund`
    #[arg(long)]
    no_fund: bool,
    /// The form of the MCP host's configuration
    #[arg(long, default_value = "json")]
    host: Host,
    /// A provider whose services the agent gets as tools; repeat for more
    #[arg(long, value_name = "URL")]
    manifest: Vec<String>,
    /// Ask nothing but passphrases, and keep what the flags leave out as it is
    #[arg(long, short)]
    yes: bool,
}

impl Setup {
    pub async fn run(self, session: &Session) -> Result<()> {
        let wallet = session.wallet().await?;
        let asks = prompt::has_terminal() && !self.yes;

        // Every answer comes first, so that a refusal leaves the wallet as it was.
        let (old_config, is_damaged) = match wallet.config().await {
            Err(WalletError::DamagedConfig) => (Config::default(), true),
            config => (config?, false),
        };
        let old_policy = wallet.policy().await?;
        let (stored, is_guarded) = (wallet.keys().stored()?, wallet.has_passphrase().await?);
        let config = self.config(session, &old_config, asks && stored.is_none()).await?;
        let is_pubnet = config.network == Network::Pubnet;
        let mut policy = self.limits.apply(old_policy.clone(), asks && !is_guarded)?;
        if is_pubnet && !policy.allow_pubnet {
            let question = "On mainnet the agent spends real money. Allow that?";
            if !(self.allow_pubnet || asks && prompt::confirm(question)?) {
                return Err(
                    UsageError::new("mainnet is real money; agree with --allow-pubnet").into()
                );
            }
            policy.allow_pubnet = true;
        }
        let passphrase = if is_guarded { None } else { new_passphrase(session, is_pubnet)? };

        let needs_key = stored.is_none() && !wallet.keys().is_overridden();
        let is_exposed = is_pubnet && matches!(stored, Some((_, KeyStore::File)));
        let is_new_config = is_damaged || config != old_config;
        let changes = needs_key || is_exposed || is_new_config || policy != old_policy;
        let mut owner = None;
        if let Some(passphrase) = &passphrase {
            owner = Some(wallet.set_passphrase(passphrase, None).await?);
        } else if changes {
            owner = session.owner(&wallet, "change its settings").await?;
        }
        let keys = if needs_key {
            let key = Keypair::random();
            self.storage.keep(wallet.keys(), key, config.network, owner.as_ref()).await?
        } else if is_exposed {
            self.storage.protect(&wallet, owner.as_ref()).await?
        } else {
            wallet.keys()
        };
        if is_new_config {
            wallet.set_config(config.clone(), owner.as_ref()).await?;
        }
        if policy != old_policy {
            wallet.set_policy(policy.clone(), owner.as_ref()).await?;
        }

        let (address, is_guarded) = (keys.address()?, is_guarded || passphrase.is_some());
        log(format!("The wallet is {address}, on {}.", output::network(config.network)));
        if let Some((_, store)) = keys.stored()?.filter(|_| !keys.is_overridden()) {
            log(format!("Its key is {}. `stellar-pay wallet export` backs it up.", place(store)));
        }
        log(limits::describe(&policy));
        log(if is_guarded { "Raising a limit needs the owner passphrase." } else { UNGUARDED });
        let funded = if self.no_fund {
            None
        } else {
            Some(fund::fund(session, &wallet, keys, flags::usdc(fund::DEFAULT_TEST_USDC)?).await)
        };
        let balances = funded.as_ref().and_then(|funded| funded.as_ref().ok());
        if let Some(funded) = balances {
            log(funded.text());
        }

        let launch = Launch::new(&wallet, &self.manifest, session.dev)?;
        if session.json {
            print_json(&json!({
                "address": address,
                "network": config.network,
                "limits": limits::json(&policy),
                "ownerPassphrase": is_guarded,
                "funding": balances.map(fund::Funded::json),
                "mcpServers": launch.json(),
            }))?;
        } else {
            log("\nAdd this to your MCP host (--host gives other forms):\n");
            print(launch.text(self.host)?)?;
        }
        let unfunded = "the wallet is set up but not funded; `stellar-pay wallet fund` tries again";
        funded.transpose().map(drop).context(unfunded)
    }

    /// The network, and an RPC node that has said it serves it.
    async fn config(&self, session: &Session, old: &Config, asks: bool) -> Result<Config> {
        let network = match self.network {
            Some(network) => network,
            None if asks && old.network == Network::Testnet && !session.dev => {
                let question = "Network: testnet (play money) or mainnet? [testnet]";
                ask(question, Network::Testnet, flags::network)?
            }
            None => old.network,
        };
        // Another network's node, catalogs and registries are of no use.
        let mut config = if network == old.network {
            old.clone()
        } else {
            Config { network, ..Config::default() }
        };
        let mut given = session.rpc();
        if given.is_none() && config.rpc_url.is_none() && network.default_rpc_url().is_none() {
            if !prompt::has_terminal() || self.yes {
                return Err(
                    UsageError::new("mainnet has no default RPC; name one with --rpc").into()
                );
            }
            given = Some(prompt::line("The URL of your mainnet RPC provider:")?);
        }
        // Only the node that its owner chose can free a wallet's budget, so the devnet is named.
        if given.is_none() && config.rpc_url.is_none() && session.dev {
            given = local_devnet(network).await.map(|origin| format!("{origin}/rpc"));
        }
        if let Some(url) = given.filter(|url| config.rpc_url.as_ref() != Some(url)) {
            Rpc::connect(&url, network)
                .await
                .context("cannot use that RPC; nothing was changed")?;
            config.rpc_url = Some(url);
        }
        Ok(config)
    }
}

fn new_passphrase(session: &Session, is_pubnet: bool) -> Result<Option<Zeroizing<String>>> {
    if let Some(path) = &session.passphrase_file {
        log("Delete the passphrase's file afterwards: an agent that reads it is the owner.");
        return input::secret_file(path).map(Some);
    }
    let mut passphrase = None;
    if prompt::has_terminal() {
        let skip = if is_pubnet { "" } else { " Leave it empty to go without." };
        log(format!(
            "The owner passphrase keeps an agent from raising its limits or taking the money. \
             Never tell it to one.{skip}"
        ));
        passphrase = Some(prompt::new_secret("New owner passphrase")?).filter(|it| !it.is_empty());
    }
    ensure!(
        passphrase.is_some() || !is_pubnet,
        "a mainnet wallet needs an owner passphrase; type one at a terminal, or give --passphrase-file"
    );
    Ok(passphrase)
}

/// Asks until the answer parses. An empty one means `default`.
fn ask<T, E: std::fmt::Display>(
    question: &str,
    default: T,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<T> {
    loop {
        match prompt::line(question)?.as_str() {
            "" => return Ok(default),
            answer => match parse(answer) {
                Ok(value) => return Ok(value),
                Err(error) => log(error),
            },
        }
    }
}
