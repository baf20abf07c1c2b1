//! `passphrase`: setting and changing the owner's.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use serde_json::json;

use super::output::{print, print_json};
use super::{Session, input, prompt};

const EXAMPLES: &str = "\
Examples:
  stellar-pay passphrase
  stellar-pay passphrase --passphrase-file old.txt --new-passphrase-file new.txt

Loosening the policy, approving a call, sending and exporting then need it. It cannot be recovered.";

/// Set or change the owner's passphrase, which keeps an agent from lifting its own limits
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Passphrase {
    /// Read the new passphrase from this file instead of asking for it
    #[arg(long, value_name = "FILE")]
    new_passphrase_file: Option<PathBuf>,
}

impl Passphrase {
    pub async fn run(self, session: &Session) -> Result<()> {
        let wallet = session.wallet().await?;
        let owner = session.owner(&wallet, "change it").await?;
        let new = match self.new_passphrase_file {
            Some(path) => input::secret_file(&path)?,
            None if prompt::has_terminal() => prompt::new_secret("New owner passphrase")?,
            None => bail!("there is no terminal to ask on; give --new-passphrase-file FILE"),
        };
        wallet.set_passphrase(&new, owner.as_ref()).await?;
        if session.json {
            return print_json(&json!({ "hasPassphrase": true }));
        }
        print("The owner's passphrase is set. Keep it where no agent can read it.")
    }
}
