//! Putting a key into the wallet, and getting it out.

use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;
use stellar_agent_chain::Keypair;
use stellar_agent_payment_client::{KeyError, KeyStore, Keys, Owner, Wallet, WalletSigner};
use stellar_agent_protocol::Network;
use stellar_agent_transport::Causes;
use stellar_agent_transport::cli::UsageError;

use super::paste::read_key;
use super::place;
use crate::cli::output::{log, print, print_json};
use crate::cli::{Session, prompt};

/// Make a new key, unless the wallet has one
#[derive(Args)]
#[command(after_help = "Examples:
  stellar-pay wallet create
  STELLAR_PAY_KEY_PASSPHRASE_FILE=/run/secrets/key stellar-pay wallet create --store encrypted")]
pub struct Create {
    #[command(flatten)]
    storage: Storage,
}

/// Store an S… secret key or a SEP-5 recovery phrase, from a prompt or standard input
#[derive(Args)]
#[command(after_help = "Examples:
  stellar-pay wallet import
  stellar keys secret agent | stellar-pay wallet import
  stellar-pay wallet import --account 1 < phrase.txt")]
pub struct Import {
    #[command(flatten)]
    storage: Storage,
    /// Which of the phrase's accounts, counted from 0
    #[arg(long, value_name = "N", default_value_t = 0)]
    account: u32,
    /// Ask for the extra passphrase that some wallets add to a phrase
    #[arg(long)]
    phrase_passphrase: bool,
    /// Taken only to be refused without being printed, as clap would.
    #[arg(hide = true)]
    secret: Vec<String>,
}

/// Show the stored secret key, on a terminal only
#[derive(Args)]
#[command(after_help = "Examples:\n  stellar-pay wallet export")]
pub struct Export {}

/// Move the stored key to the keychain or an encrypted file, or change its key passphrase
#[derive(Args)]
#[command(after_help = "Examples:
  stellar-pay wallet protect
  stellar-pay wallet protect --store encrypted")]
pub struct Protect {
    #[command(flatten)]
    storage: Storage,
}

#[derive(Args, Clone, Copy)]
#[command(about = None, long_about = None)]
pub struct Storage {
    /// Where to keep the key [default: the keychain; without one a file, encrypted on mainnet]
    #[arg(long, value_name = "STORE", env = "STELLAR_PAY_STORE")]
    pub store: Option<KeyStore>,
}

impl Create {
    pub async fn run(self, session: &Session) -> Result<()> {
        let wallet = session.wallet().await?;
        if let Some((address, _)) = wallet.keys().stored()? {
            return Err(KeyError::Exists(address).into());
        }
        let (owner, network) =
            (session.owner(&wallet, "add a key").await?, network(&wallet).await?);
        self.storage.keep(wallet.keys(), Keypair::random(), network, owner.as_ref()).await?;
        log("Back it up with `stellar-pay wallet export`. Next: `stellar-pay wallet fund`.");
        report(session, &wallet)
    }
}

impl Import {
    pub async fn run(self, session: &Session) -> Result<()> {
        if !self.secret.is_empty() {
            let why = "a secret is never taken as an argument, where other programs can see it; \
                       clear it from your shell's history, and run this again without it";
            return Err(UsageError::new(why).into());
        }
        let wallet = session.wallet().await?;
        let key = read_key(self.account, self.phrase_passphrase)?;
        let stored = wallet.keys().stored()?;
        if let Some((other, _)) = stored.filter(|&(address, _)| address != key.account()) {
            return Err(KeyError::Exists(other).into());
        }
        let (owner, network) =
            (session.owner(&wallet, "add a key").await?, network(&wallet).await?);
        let storage = Storage { store: self.storage.store.or(stored.map(|(_, store)| store)) };
        storage.keep(wallet.keys(), key, network, owner.as_ref()).await?;
        report(session, &wallet)
    }
}

impl Export {
    pub async fn run(self, session: &Session) -> Result<()> {
        ensure!(
            io::stdin().is_terminal() && io::stdout().is_terminal() && prompt::has_terminal(),
            "the key is shown only on a terminal; run this in one, with no pipe or redirection"
        );
        let wallet = session.wallet().await?;
        let (address, _) = wallet.keys().stored()?.ok_or(KeyError::NoKey)?;
        let owner = session.owner(&wallet, "show the secret key").await?;
        log(format!("Whoever sees the secret key of {address} can spend all that it holds."));
        ensure!(owner.is_some() || prompt::confirm("Show it?")?, "the key was not shown");
        let secret = opened(wallet.keys())?.export(owner.as_ref()).await?.expose_secret();
        if session.json {
            return print_json(&json!({"address": address, "secret": *secret}));
        }
        print(&*secret)
    }
}

impl Protect {
    pub async fn run(self, session: &Session) -> Result<()> {
        let wallet = session.wallet().await?;
        let owner = session.owner(&wallet, "move the key").await?;
        self.storage.protect(&wallet, owner.as_ref()).await?;
        report(session, &wallet)
    }
}

impl Storage {
    /// Stores `key` in a way that suits `network`. Returns `keys` able to open it.
    pub async fn keep(
        self,
        keys: Keys,
        key: Keypair,
        network: Network,
        owner: Option<&Owner>,
    ) -> Result<Keys> {
        let store = match (self.store, network) {
            (Some(KeyStore::File), Network::Pubnet) => return Err(KeyError::ClearOnPubnet.into()),
            (Some(store), _) => store,
            (None, _) => match keys.import(key.clone(), KeyStore::Keychain, owner).await {
                Err(KeyError::Keychain(why)) => {
                    log(format!("Using a file, for want of an OS keychain: {}", Causes(&*why)));
                    if network == Network::Pubnet { KeyStore::Encrypted } else { KeyStore::File }
                }
                kept => return Ok(kept.map(|_| keys)?),
            },
        };
        let keys = if store == KeyStore::Encrypted && can_ask(&keys) {
            log("The key passphrase encrypts the key. It must differ from the owner passphrase.");
            keys.with_passphrase(&prompt::new_secret("New key passphrase")?)
        } else {
            keys
        };
        keys.import(key, store, owner).await?;
        Ok(keys)
    }

    /// Stores the key anew, fit for pubnet.
    pub async fn protect(self, wallet: &Wallet, owner: Option<&Owner>) -> Result<Keys> {
        let was = wallet.keys().stored()?.map(|(_, store)| store);
        let key = opened(wallet.keys())?.export(owner).await?;
        let keys = self.keep(wallet.keys(), key, Network::Pubnet, owner).await?;
        match was {
            Some(KeyStore::File) => log("Backups made before now still hold the key in the clear."),
            Some(KeyStore::Keychain) if self.store == Some(KeyStore::Encrypted) => {
                log("The keychain keeps its copy, under `stellar-pay`, until you delete that.");
            }
            _ => {}
        }
        Ok(keys)
    }
}

/// The wallet's signer, with its key loaded. A person is asked for the key passphrase if need be.
pub async fn signer(wallet: &Wallet) -> Result<WalletSigner> {
    let signer = signing_keys(wallet.keys())?.signer()?;
    signer.load(network(wallet).await?).await?;
    Ok(signer)
}

pub fn signing_keys(keys: Keys) -> Result<Keys> {
    if keys.is_overridden() { Ok(keys) } else { opened(keys) }
}

fn opened(keys: Keys) -> Result<Keys> {
    if matches!(keys.stored()?, Some((_, KeyStore::Encrypted))) && can_ask(&keys) {
        return Ok(keys.with_passphrase(&prompt::secret("Key passphrase")?));
    }
    Ok(keys)
}

fn can_ask(keys: &Keys) -> bool {
    !keys.has_passphrase() && prompt::has_terminal()
}

async fn network(wallet: &Wallet) -> Result<Network> {
    Ok(wallet.config().await?.network)
}

fn report(session: &Session, wallet: &Wallet) -> Result<()> {
    let (address, store) = wallet.keys().stored()?.ok_or(KeyError::NoKey)?;
    log(format!("The key is {}.", place(store)));
    if wallet.keys().is_overridden() {
        log("STELLAR_PAY_SECRET is set, and pays in this key's place until you unset it.");
    }
    if session.json {
        print_json(&json!({"address": address, "store": store}))
    } else {
        print(address)
    }
}
