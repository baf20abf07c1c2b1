//! A validator as a reader names it.

use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};
use stellar_agent_protocol::{AccountId, Digest, Mode};
use url::Url;

/// A validator, written `G…` or `G…@https://verifier.example.com`.
#[derive(Debug, Clone, PartialEq, Eq, SerializeDisplay, DeserializeFromStr)]
pub struct Validator {
    /// The account that answers.
    pub account: AccountId,
    /// Where it serves `/receipts/`. Without it, a receipt is found only while the node keeps the
    /// answer's event: about a week.
    pub public_url: Option<String>,
}

/// The text does not name a validator.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum InvalidValidator {
    /// What comes before any `@`.
    #[error("expected a validator's account (G…, with a correct checksum), or G…@https://its-url")]
    Account,
    /// What comes after it.
    #[error("a validator's public URL is https://, with no user, query or fragment")]
    Url,
}

impl Validator {
    /// Where it serves the receipt with this hash.
    pub fn receipt_url(&self, hash: Digest) -> Option<String> {
        Some(format!("{}/receipts/{hash}.json", self.public_url.as_ref()?.trim_end_matches('/')))
    }
}

impl From<AccountId> for Validator {
    fn from(account: AccountId) -> Self {
        Self { account, public_url: None }
    }
}

impl FromStr for Validator {
    type Err = InvalidValidator;

    fn from_str(text: &str) -> Result<Self, InvalidValidator> {
        let (account, url) = text.split_once('@').map_or((text, None), |(a, url)| (a, Some(url)));
        Ok(Self {
            account: account.trim().parse().or(Err(InvalidValidator::Account))?,
            public_url: url.map(|it| public_url(it).ok_or(InvalidValidator::Url)).transpose()?,
        })
    }
}

fn public_url(text: &str) -> Option<String> {
    let url = Url::parse(text).ok()?;
    let is_plain = url.query().is_none() && url.fragment().is_none();
    let is_allowed = Mode::for_url(url.as_str()).check_manifest_url(url.as_str()).is_ok();
    (is_plain && is_allowed).then(|| url.as_str().trim_end_matches('/').to_owned())
}

impl fmt::Display for Validator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.public_url {
            Some(url) => write!(f, "{}@{url}", self.account),
            None => self.account.fmt(f),
        }
    }
}
