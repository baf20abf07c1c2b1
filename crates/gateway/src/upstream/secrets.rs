//! Keeps the upstream's credentials from buyers, should an answer repeat them.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};
use memchr::memmem;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::{Url, form_urlencoded::byte_serialize};

use super::route::escape;

/// Anything shorter would match ordinary text.
const SHORTEST_SECRET_BYTES: usize = 8;
/// Letters and digits in a row. Names such as `llama-3.1-70b-instruct` break sooner.
const SHORTEST_KEY_RUN: usize = 16;
/// The most that stands between a name and its value, as in `": ["`.
const MAX_GAP_BYTES: usize = 32;
pub(super) const REDACTED: &str = "[redacted]";
const CREDENTIAL_WORDS: [&str; 8] =
    ["auth", "cookie", "credential", "key", "pass", "secret", "sig", "token"];

#[derive(Default)]
pub(super) struct Secrets {
    /// Each credential in every spelling that an echo may have, longest first.
    spellings: Vec<String>,
    /// Names with their values.
    short: Vec<(String, String)>,
}

pub(super) fn names_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    CREDENTIAL_WORDS.iter().any(|word| name.contains(word))
}

impl Secrets {
    fn add(&mut self, secret: &str) {
        if secret.len() >= SHORTEST_SECRET_BYTES {
            self.spellings.extend(spellings(secret));
            self.spellings.sort_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
            self.spellings.dedup();
        }
    }

    /// A header's, parameter's or cookie's value. A short one is known only beside its name.
    pub fn add_named(&mut self, name: &str, secret: &str) {
        self.add(secret);
        if (1..SHORTEST_SECRET_BYTES).contains(&secret.len()) {
            self.short.push((name.to_owned(), secret.to_owned()));
        }
    }

    /// Also the token of `Bearer …`, the password of `Basic …`, and each cookie's value.
    pub fn add_header(&mut self, name: &str, value: &str) {
        self.add_named(name, value);
        if name.eq_ignore_ascii_case("cookie") {
            let cookies = value.split(';').filter_map(|cookie| cookie.split_once('='));
            cookies.for_each(|(name, value)| self.add_named(name.trim(), value.trim()));
        } else if let Some((scheme, token)) = value.split_once(' ') {
            self.add_named(scheme, token.trim());
            if scheme.eq_ignore_ascii_case("basic")
                && let Ok(pair) = BASE64_STANDARD.decode(token.trim())
                && let Some((user, password)) = String::from_utf8_lossy(&pair).split_once(':')
            {
                self.add_login(user, password);
            }
        }
    }

    pub fn add_url(&mut self, url: &Url) {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy();
        if !url.username().is_empty() || url.password().is_some() {
            self.add_login(&decode(url.username()), &decode(url.password().unwrap_or_default()));
        }
        let credentials = url.query_pairs().filter(|(name, _)| names_credential(name));
        credentials.for_each(|(name, value)| self.add_named(&name, &value));
    }

    /// What looks like a key in a URL's path or query, where no name need say so.
    pub fn add_keys_in(&mut self, url: &Url) {
        let segments =
            url.path().split('/').map(|part| percent_decode_str(part).decode_utf8_lossy());
        let parts = segments.chain(url.query_pairs().map(|(_, value)| value));
        for part in parts.filter(|part| !part.contains('{')) {
            let runs = part.split(|c: char| !c.is_ascii_alphanumeric()).filter(|run| is_key(run));
            for run in runs {
                self.add(&part);
                self.add(run);
            }
        }
    }

    /// Some APIs take their key as the user name, with no password.
    fn add_login(&mut self, user: &str, password: &str) {
        self.add(if password.is_empty() { user } else { password });
        self.add(&BASE64_STANDARD.encode(format!("{user}:{password}")));
    }

    pub fn are_in(&self, bytes: &[u8]) -> bool {
        self.spellings.iter().any(|secret| holds(bytes, secret))
            || self.short.iter().any(|(name, secret)| after(name, secret, bytes).next().is_some())
    }

    /// False only if redaction would change nothing. JSON can spell any character with a
    /// backslash, and a list can put a short credential any distance from its name.
    pub fn may_be_in_json(&self, json: &[u8]) -> bool {
        let mut all = self.spellings.iter().chain(self.short.iter().map(|(_, secret)| secret));
        let has_any = !self.spellings.is_empty() || !self.short.is_empty();
        has_any && (json.contains(&b'\\') || all.any(|secret| holds(json, secret)))
    }

    /// `text` without its credentials, if it holds any. `member` names what it is the value of.
    pub fn redacted(&self, text: &str, member: Option<&str>) -> Option<String> {
        let is_member = |name| member.is_some_and(|member| is_named(member.as_bytes(), name));
        if self.short.iter().any(|(name, secret)| secret == text && is_member(name)) {
            return Some(REDACTED.to_owned());
        }
        if !self.are_in(text.as_bytes()) {
            return None;
        }
        let mut text = text.to_owned();
        self.spellings.iter().for_each(|secret| text = text.replace(secret, REDACTED));
        for (name, secret) in &self.short {
            let (mut kept, mut from) = (String::new(), 0);
            for at in after(name, secret, text.as_bytes()) {
                kept.extend([&text[from..at], REDACTED]);
                from = at + secret.len();
            }
            text = kept + &text[from..];
        }
        Some(text)
    }
}

fn spellings(secret: &str) -> Vec<String> {
    let quoted = Value::from(secret).to_string();
    let in_json = &quoted[1..quoted.len() - 1];
    let mut all = vec![
        secret.to_owned(),
        escape(secret),
        byte_serialize(secret.as_bytes()).collect(),
        in_json.to_owned(),
        in_json.replace('/', "\\/"),
    ];
    // Base64 works in threes, so a longer text may hold the secret at any of three offsets.
    for skipped in 0..3 {
        let rest = &secret.as_bytes()[skipped..];
        let whole = &rest[..rest.len() / 3 * 3];
        all.extend([BASE64_STANDARD.encode(whole), BASE64_URL_SAFE.encode(whole)]);
    }
    all.retain(|spelling| spelling.len() >= SHORTEST_SECRET_BYTES);
    all
}

fn holds(bytes: &[u8], secret: &str) -> bool {
    memmem::find(bytes, secret.as_bytes()).is_some()
}

fn is_key(run: &str) -> bool {
    run.len() >= SHORTEST_KEY_RUN
        && run.contains(|c: char| c.is_ascii_digit())
        && run.contains(|c: char| c.is_ascii_alphabetic())
}

/// Where `secret` follows `name`, as in `name=secret` or `"Name": "secret"`.
fn after<'a>(name: &'a str, secret: &'a str, text: &'a [u8]) -> impl Iterator<Item = usize> {
    let is_gap = |byte: &&u8| byte.is_ascii_whitespace() || b"=:\"'[\\".contains(byte);
    memmem::find_iter(text, secret.as_bytes()).filter(move |&at| {
        let gap = text[..at].iter().rev().take(MAX_GAP_BYTES).take_while(is_gap).count();
        let goes_on = text.get(at + secret.len()).is_some_and(u8::is_ascii_alphanumeric);
        gap > 0 && !goes_on && is_named(&text[..at - gap], name)
    })
}

/// Frameworks respell a header's name, up to `HTTP_X_API_KEY`.
fn is_named(text: &[u8], name: &str) -> bool {
    let plain = |byte: &u8| if *byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
    let (before, ending) = text.split_at(text.len().saturating_sub(name.len()));
    !before.last().is_some_and(u8::is_ascii_alphanumeric)
        && ending.iter().map(plain).eq(name.as_bytes().iter().map(plain))
}
