//! What `init` tells the operator.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use serde::Serialize;
use stellar_agent_protocol::{Charge, printable};

use super::source::plain;
use crate::openapi::{Credential, Offer, Skipped};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report<'a> {
    pub config: &'a Path,
    pub env_file: &'a Path,
    pub upstream: String,
    pub services: Vec<Sold<'a>>,
    pub skipped: &'a [Skipped],
    pub credentials: Vec<&'a Credential>,
    pub notes: Vec<String>,
    pub next: [String; 2],
}

#[derive(Serialize)]
pub struct Sold<'a> {
    pub name: &'a str,
    pub operation: String,
    pub price: &'a str,
    pub charge: Charge,
}

/// Each note on `offers` once, after the names of those that it is about.
pub fn notes(offers: &[Offer]) -> impl Iterator<Item = String> {
    let mut subjects: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for offer in offers {
        let server = offer.server.iter().map(|url| format!("calls its own server, {}", plain(url)));
        for note in offer.notes.iter().cloned().chain(server) {
            subjects.entry(note).or_default().push(&offer.name);
        }
    }
    subjects.into_iter().map(|(note, names)| format!("{}: {note}", names.join(", ")))
}

/// One line for each skipped operation.
pub fn skipped_lines(skipped: &[Skipped]) -> impl Iterator<Item = String> {
    skipped
        .iter()
        .map(|skip| format!("  {}: {}", printable(&skip.operation), printable(&skip.reason)))
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Wrote {}, which sells from {}:", self.config.display(), self.upstream)?;
        let width = self.services.iter().map(|sold| sold.name.len()).max().unwrap_or_default();
        for Sold { name, operation, price, charge } in &self.services {
            writeln!(
                f,
                "  {name:width$}  {price} USDC  {:10}  {}",
                charge.as_str(),
                printable(operation)
            )?;
        }
        let mut section = |title: &str, lines: Vec<String>| {
            if lines.is_empty() { Ok(()) } else { write!(f, "\n{title}:\n{}\n", lines.join("\n")) }
        };
        let indented = |line: &String| format!("  {}", printable(line));
        let credential = |key: &&Credential| indented(&format!("{}: {}", key.variable, key.hint));
        section("Skipped", skipped_lines(self.skipped).collect())?;
        section("Notes", self.notes.iter().map(indented).collect())?;
        let title = format!("Fill in your API's credentials in {}", self.env_file.display());
        section(&title, self.credentials.iter().map(credential).collect())?;
        let [dev, pay] = &self.next;
        write!(
            f,
            "\nNext, with your API running:\n  {dev}   # sell it on a local network\n  {pay}   # pay for one call"
        )
    }
}
