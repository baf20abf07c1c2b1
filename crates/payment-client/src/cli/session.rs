//! The flags that every command takes, and the wallet and client that they name.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::Args;
use stellar_agent_payment_client::{Connection, Owner, PaymentClient, Wallet, WalletSigner};

use super::{input, prompt};

#[derive(Args, Clone)]
#[command(about = None, long_about = None, next_help_heading = "Global options")]
pub struct Session {
    /// Print the result as JSON on standard output; progress stays on standard error
    #[arg(long, global = true)]
    pub json: bool,
    /// The wallet's folder [default: STELLAR_PAY_HOME, else stellar-pay in your data folder]
    #[arg(long, global = true, value_name = "DIR")]
    pub home: Option<PathBuf>,
    /// The Stellar RPC [default: the wallet's, else the public one on testnet]
    #[arg(
        long,
        global = true,
        value_name = "URL",
        env = "STELLAR_RPC_URL",
        hide_env_values = true
    )]
    rpc: Option<String>,
    /// Also reach providers on this machine, over http:// too, and use a local devnet if one runs
    #[arg(long, global = true)]
    pub dev: bool,
    /// Read the owner's passphrase from this file instead of asking for it
    #[arg(long, global = true, value_name = "FILE")]
    pub passphrase_file: Option<PathBuf>,
}

impl Session {
    pub async fn wallet(&self) -> Result<Wallet> {
        let home = match &self.home {
            Some(home) => home.clone(),
            None => Wallet::default_home()?,
        };
        let wallet = Wallet::open(&home).await;
        wallet.with_context(|| format!("cannot open the wallet in {}", home.display()))
    }

    /// A client with the wallet's policy and no key.
    pub async fn client(&self, wallet: &Wallet) -> Result<PaymentClient> {
        Ok(wallet.client(Connection { rpc: self.rpc(), dev: self.dev }).await?)
    }

    /// The node named for this run. A variable that is set to nothing names none.
    pub fn rpc(&self) -> Option<String> {
        self.rpc.as_deref().map(str::trim).filter(|url| !url.is_empty()).map(str::to_owned)
    }

    /// The wallet's key, for the commands that pay.
    pub async fn signer(&self, wallet: &Wallet) -> Result<WalletSigner> {
        super::wallet::key::signer(wallet).await
    }

    /// Whether there is a way to get the owner's passphrase.
    pub fn can_reach_owner(&self) -> bool {
        self.passphrase_file.is_some() || prompt::has_terminal()
    }

    /// The owner, if a passphrase is set. `purpose` completes "needs the owner's passphrase to …".
    pub async fn owner(&self, wallet: &Wallet, purpose: &str) -> Result<Option<Owner>> {
        if !wallet.has_passphrase().await? {
            return Ok(None);
        }
        let passphrase = match &self.passphrase_file {
            Some(path) => input::secret_file(path)?,
            None if prompt::has_terminal() => {
                prompt::secret(&format!("Owner passphrase, to {purpose}"))?
            }
            None => bail!(
                "this wallet needs its owner's passphrase to {purpose}; the owner can run this \
                 command in a terminal"
            ),
        };
        Ok(Some(wallet.unlock(&passphrase).await?))
    }
}
