//! Printing, for commands. Results go to stdout and the rest to stderr, and neither lets
//! through a character that a terminal would act on, whoever wrote the text.

pub mod input;
mod json;

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result};
use comfy_table::{Table, presets};
use stellar_agent_protocol::{Amount, Charge, JobStatus, Network, printable};
use stellar_agent_transport::cli::UsageError;
use url::Url;

pub use self::json::{JsonList, print_json};
use crate::{Ending, Job};

const REASON_CHARS: usize = 500;

/// Prints a result, and ends its line. Line breaks stay, so pass a stranger's text through
/// [`one_line`] first: it could pose as a line of ours.
pub fn print(text: impl Display) -> Result<()> {
    write_stdout(|out| writeln!(out, "{}", printable_lines(&text.to_string())))
}

/// Prints progress or a notice. A closed stderr must not stop a command that has paid.
pub fn log(text: impl Display) {
    let _ = io::stderr().write_all((printable_lines(&text.to_string()) + "\n").as_bytes());
}

/// Fails if the reader has gone: a result that nobody got is no success.
pub fn write_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    write(&mut out).and_then(|()| out.flush()).context("cannot write to standard output")
}

/// For a listing: a reader that has had enough, as `head` does, is no failure.
pub fn until_reader_leaves(listed: Result<()>) -> Result<()> {
    let kind = |error: &anyhow::Error| error.downcast_ref().map(io::Error::kind);
    listed.or_else(|error| {
        if kind(&error) == Some(io::ErrorKind::BrokenPipe) { Ok(()) } else { Err(error) }
    })
}

/// Columns without rules. Each cell is kept to one line.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 1)));
    table.trim_fmt()
}

/// Labels and their values, one pair to a line.
pub fn fields<'a>(pairs: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let pairs: Vec<_> = pairs.into_iter().collect();
    let width = pairs.iter().map(|(label, _)| label.len()).max().unwrap_or_default();
    let lines = pairs.iter().map(|(label, value)| format!("{label:width$}  {}", printable(value)));
    lines.collect::<Vec<_>>().join("\n")
}

/// A stranger's text as one line, cut after `max_chars`. Runs of spaces are closed up, since they
/// could push words to the start of the terminal's next row.
pub fn one_line(text: &str, max_chars: usize) -> String {
    let mut characters =
        text.split_whitespace().flat_map(|word| [' '].into_iter().chain(word.chars())).skip(1);
    let start: String = characters.by_ref().take(max_chars).collect();
    printable(&start) + if characters.next().is_some() { "…" } else { "" }
}

/// Who a URL belongs to, which unlike a provider's name cannot be freely chosen.
pub fn host(url: &str) -> String {
    Url::parse(url).map(|url| url.authority().to_owned()).unwrap_or_default()
}

/// An amount with its unit.
pub fn usdc(amount: Amount) -> String {
    format!("{} USDC", amount.usdc())
}

/// A network, and whether its money is real.
pub fn network(network: Network) -> &'static str {
    match network {
        Network::Testnet => "Stellar testnet (not real money)",
        Network::Pubnet => "Stellar mainnet (real money)",
    }
}

/// When a buyer pays, in words.
pub fn charge(charge: Charge) -> &'static str {
    match charge {
        Charge::Upfront => "upfront: you pay before the work starts, even if it then fails",
        Charge::OnSuccess => "on-success: you pay only if the work succeeds",
    }
}

/// Why an ended job has no output. The provider's words are quoted, so they cannot pass for ours.
pub fn failure(job: &Job) -> Option<String> {
    let quoted = |text: &str| format!("\"{}\"", one_line(text, REASON_CHARS).replace('"', "'"));
    match job.ending.as_ref()? {
        Ending::Finished(view) if view.status == JobStatus::Succeeded => None,
        Ending::Finished(view) => {
            let said = view.error.as_ref().map(|problem| {
                format!("{}: {}", problem.code, problem.detail.as_ref().unwrap_or(&problem.title))
            });
            Some(format!("it failed, and the provider says {}", quoted(&said.unwrap_or_default())))
        }
        Ending::Refused { reason } => Some(format!("the provider refused it: {}", quoted(reason))),
        Ending::Lapsed => Some("its payment expired before the provider gave a result".to_owned()),
    }
}

/// The same error with printable messages, since any of its causes may quote a provider.
pub fn defused(error: anyhow::Error) -> anyhow::Error {
    let mut messages = error.chain().rev().map(|cause| printable_lines(&cause.to_string()));
    let root = messages.next().unwrap_or_default();
    let is_usage = error.chain().any(|cause| cause.is::<UsageError>());
    let root = if is_usage { UsageError::new(root).into() } else { anyhow::Error::msg(root) };
    messages.fold(root, anyhow::Error::context)
}

fn printable_lines(text: &str) -> String {
    text.lines().map(printable).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_short_and_printable() {
        assert_eq!(one_line(" a \r\n  b\u{1b}c", 5), r"a b\u{1b}c");
        assert_eq!(one_line("abcde", 4), "abcd…");
    }
}
