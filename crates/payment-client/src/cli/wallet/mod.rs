//! `wallet`: the key, and the money that it holds.

pub mod fund;
pub mod key;
mod paste;
mod send;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use stellar_agent_chain::Trustline;
use stellar_agent_payment_client::{Holdings, KeyStore};
use stellar_agent_protocol::Amount;

use super::Session;
use super::output::{self, fields, log, print, print_json};

const EXAMPLES: &str = "\
Examples:
  stellar-pay wallet create
  stellar-pay wallet fund
  stellar-pay wallet show
  stellar-pay wallet send G… 2.5";

/// Create, fund and empty the wallet that pays
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct WalletCommand {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    Create(key::Create),
    Import(key::Import),
    /// Show the address, where the key is, and the balances
    #[command(
        after_help = "Examples:\n  stellar-pay wallet show\n  stellar-pay wallet show --offline --json"
    )]
    Show {
        /// Leave out the balances, and ask no server
        #[arg(long)]
        offline: bool,
    },
    Fund(fund::Fund),
    Send(send::SendCommand),
    Export(key::Export),
    Protect(key::Protect),
}

impl WalletCommand {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self.action {
            Action::Create(create) => create.run(session).await,
            Action::Import(import) => import.run(session).await,
            Action::Show { offline } => show(session, offline).await,
            Action::Fund(fund) => fund.run(session).await,
            Action::Send(send) => send.run(session).await,
            Action::Export(export) => export.run(session).await,
            Action::Protect(protect) => protect.run(session).await,
        }
    }
}

async fn show(session: &Session, offline: bool) -> Result<()> {
    let wallet = session.wallet().await?;
    let (keys, network) = (wallet.keys(), wallet.config().await?.network);
    let (address, has_passphrase) = (keys.address()?, wallet.has_passphrase().await?);
    let store = if keys.is_overridden() { None } else { keys.stored()?.map(|(_, store)| store) };
    let holdings = if offline {
        None
    } else {
        let read = async {
            let client = session.client(&wallet).await?;
            client.rpc().check_network().await?;
            anyhow::Ok(Holdings::of(client.rpc(), address).await?)
        };
        let hint = || format!("cannot read the balances of {address}; --offline shows the rest");
        Some(read.await.map_err(|error| error.context(hint()))?)
    };
    if !has_passphrase {
        log(UNGUARDED);
    }
    if session.json {
        return print_json(&json!({
            "address": address,
            "network": network,
            "store": store.map_or(json!("environment"), |store| json!(store)),
            "home": wallet.home().to_string_lossy(),
            "ownerPassphrase": has_passphrase,
            "balances": holdings.map(balances_json),
        }));
    }
    let mut lines = vec![
        ("Address", address.to_string()),
        ("Network", output::network(network).to_owned()),
        ("Key", store.map_or("in STELLAR_PAY_SECRET", place).to_owned()),
        ("Folder", wallet.home().display().to_string()),
    ];
    lines.extend(holdings.map(|holdings| ("Balance", balances(holdings))));
    print(fields(lines))
}

pub const UNGUARDED: &str = "No owner passphrase is set, so any program that runs as you can \
    raise the limits or empty the wallet. Set one with `stellar-pay passphrase`.";

pub fn place(store: KeyStore) -> &'static str {
    match store {
        KeyStore::Keychain => "in the OS keychain",
        KeyStore::Encrypted => "in an encrypted file",
        KeyStore::File => "in a plain file that only you can read",
    }
}

pub fn balances(holdings: Option<Holdings>) -> String {
    let Some(holdings) = holdings else {
        return "none: the account does not exist yet (`stellar-pay wallet fund`)".to_owned();
    };
    let usdc = match holdings.trustline {
        Trustline::Ready { balance, .. } => output::usdc(balance),
        Trustline::Frozen => "USDC frozen by its issuer".to_owned(),
        _ => "no USDC trustline (`stellar-pay wallet fund`)".to_owned(),
    };
    format!("{usdc}, {} XLM ({} spendable)", holdings.xlm.usdc(), holdings.spendable_xlm.usdc())
}

pub fn balances_json(holdings: Option<Holdings>) -> Value {
    let decimal = |of: fn(&Holdings) -> Amount| {
        let amount = holdings.as_ref().map(of).unwrap_or_default();
        amount.usdc().to_string()
    };
    json!({
        "account": holdings.is_some(),
        "trustline": holdings.is_some_and(|it| matches!(it.trustline, Trustline::Ready { .. })),
        "usdc": decimal(Holdings::usdc),
        "xlm": decimal(|it| it.xlm),
        "spendableXlm": decimal(|it| it.spendable_xlm),
    })
}
