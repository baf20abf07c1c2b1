//! No log holds a key, a token or a signed payment.

use std::{collections::HashMap, fs};

use anyhow::{Context, Result};

use super::{Report, Verdict};
use crate::evidence::Evidence;
use crate::header::envelope_in_header;

pub(super) fn check(evidence: &Evidence, report: &mut Report) -> Result<()> {
    let per_job = job_secrets(evidence)?;
    for path in &evidence.logs {
        let log = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let log = String::from_utf8_lossy(&log);
        let is_shown = |secret: &String| log.contains(secret);
        let leak = (evidence.secrets.iter().any(is_shown).then_some("a key or a bearer token"))
            .or_else(|| words(&log).find_map(|word| per_job.get(word).copied()));
        if let Some(kind) = leak {
            report.find(Verdict::LoggedSecret, format!("{} holds {kind}", path.display()));
        }
    }
    Ok(())
}

/// There are too many to search for one by one, so each is looked up as a word.
fn job_secrets(evidence: &Evidence) -> Result<HashMap<String, &'static str>> {
    let mut secrets = HashMap::new();
    let mut add =
        |secret: &str, kind| secrets.insert(secret.trim_end_matches('=').to_owned(), kind);
    for exchange in &evidence.exchanges {
        if let Some(token) = exchange.job_token.as_deref().or(exchange.answer["jobToken"].as_str())
        {
            add(token, "a job token");
        }
        if let Some(header) = &exchange.payment
            && add(header, "a signed payment").is_none()
        {
            add(&envelope_in_header(header)?, "a signed payment");
        }
    }
    Ok(secrets)
}

/// Each run of base64, and then each of base64url.
fn words(log: &str) -> impl Iterator<Item = &str> {
    let runs = |extra: [char; 2]| {
        log.split(move |it: char| !it.is_ascii_alphanumeric() && !extra.contains(&it))
    };
    runs(['+', '/']).chain(runs(['-', '_']))
}
