//! Questions for a person. They are shown on stderr and answered from the terminal itself, so they
//! work while stdin carries input, and nothing piped in can answer them.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result};
use dialoguer::Password;
use dialoguer::console::Term;
use zeroize::Zeroizing;

const UNREADABLE: &str = "cannot ask on the terminal";

/// Whether somebody would see a question. Check it first, and name the flag to use if not.
pub fn has_terminal() -> bool {
    io::stderr().is_terminal()
}

/// One line, trimmed.
pub fn line(question: &str) -> Result<String> {
    anyhow::ensure!(has_terminal(), UNREADABLE);
    let terminal = Term::stderr();
    let answer = terminal.write_str(&format!("{question} ")).and_then(|()| terminal.read_line());
    Ok(answer.context(UNREADABLE)?.trim().to_owned())
}

/// Anything but a yes is a no.
pub fn confirm(question: &str) -> Result<bool> {
    let answer = line(&format!("{question} [y/N]"))?;
    Ok(matches!(answer.to_lowercase().as_str(), "y" | "yes"))
}

/// One line that is not shown as it is typed.
pub fn secret(label: &str) -> Result<Zeroizing<String>> {
    // Asking again after an empty answer would never end at the end of input.
    let password = Password::new().with_prompt(label).allow_empty_password(true).report(false);
    password.interact().map(Zeroizing::new).context(UNREADABLE)
}

/// A secret that is being chosen, and so is typed twice.
pub fn new_secret(label: &str) -> Result<Zeroizing<String>> {
    let (first, second) = (secret(label)?, secret("Type it again")?);
    anyhow::ensure!(first == second, "the two differ, so nothing was changed; try again");
    Ok(first)
}
