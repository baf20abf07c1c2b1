//! Taking a secret key or a recovery phrase from a person or a pipe.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, ensure};
use dialoguer::console::{Key, Term};
use stellar_agent_chain::Keypair;
use stellar_agent_payment_client::parse_secret;
use zeroize::Zeroizing;

use crate::cli::output::log;
use crate::cli::{input, prompt};

/// Longer than any word of a phrase, so a lone word of this length is meant as a key.
const KEY_LIKE_CHARS: usize = 40;
/// Enough for a phrase, so that no copy is left behind by growing.
const PHRASE_BYTES: usize = 1024;
const CTRL_D: char = '\u{4}';

pub fn read_key(account: u32, has_passphrase: bool) -> Result<Keypair> {
    let text = if io::stdin().is_terminal() {
        ensure!(prompt::has_terminal(), "cannot ask for the secret while stderr is redirected");
        hidden_lines().context("cannot ask on the terminal")?
    } else {
        Zeroizing::new(input::text(io::stdin()).context("cannot read standard input")?)
    };
    let passphrase = has_passphrase.then(|| prompt::secret("The phrase's passphrase"));
    Ok(parse_secret(&text, account, &passphrase.transpose()?.unwrap_or_default())?)
}

/// A line break cannot end a phrase: its first 12 words may be a valid phrase themselves, and the
/// rest of the paste would go to the shell.
fn hidden_lines() -> io::Result<Zeroizing<String>> {
    log(
        "Paste a secret key and press Enter, or a recovery phrase and press Ctrl-D. It is not shown.",
    );
    let (terminal, mut text) =
        (Term::stderr(), Zeroizing::new(String::with_capacity(PHRASE_BYTES)));
    loop {
        let is_key = text.trim().len() >= KEY_LIKE_CHARS && text.split_whitespace().count() == 1;
        match terminal.read_key()? {
            Key::Char(CTRL_D) => return Ok(text),
            Key::Enter if is_key && !text.contains(',') => return Ok(text),
            Key::Enter | Key::Tab => text.push(' '),
            Key::Backspace => _ = text.pop(),
            Key::Char(character) => text.push(character),
            _ => {}
        }
    }
}
