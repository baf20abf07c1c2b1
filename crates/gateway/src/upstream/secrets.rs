//! Keeps the upstream's credentials from buyers, should an answer repeat them.

use base64::prelude::{BASE64_STANDARD, Engine};
use memchr::memmem;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::{Url, form_urlencoded::byte_serialize};

use super::route::escape;

/// Anything shorter would match ordinary text.
const SHORTEST_SECRET_BYTES: usize = 8;
const REDACTED: &str = "[redacted]";
const CREDENTIAL_WORDS: [&str; 8] =
    ["auth", "cookie", "credential", "key", "pass", "secret", "sig", "token"];

/// Each credential in every spelling that an echo may have, longest first.
#[derive(Default)]
pub(super) struct Secrets(Vec<String>);

pub(super) fn names_credential(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    CREDENTIAL_WORDS.iter().any(|word| name.contains(word))
}

impl Secrets {
    pub fn add(&mut self, secret: &str) {
        if secret.len() >= SHORTEST_SECRET_BYTES {
            let as_form = byte_serialize(secret.as_bytes()).collect();
            self.0.extend([secret.to_owned(), escape(secret), as_form]);
            self.0.sort_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
            self.0.dedup();
        }
    }

    /// Also the token of `Bearer …`, the password of `Basic …`, and each cookie's value.
    pub fn add_header(&mut self, name: &str, value: &str) {
        self.add(value);
        if name.eq_ignore_ascii_case("cookie") {
            let cookies = value.split(';').filter_map(|cookie| cookie.split_once('='));
            cookies.for_each(|(_, value)| self.add(value.trim()));
        } else if let Some((scheme, token)) = value.split_once(' ') {
            self.add(token.trim());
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
        credentials.for_each(|(_, value)| self.add(&value));
    }

    /// Some APIs take their key as the user name, with no password.
    fn add_login(&mut self, user: &str, password: &str) {
        self.add(if password.is_empty() { user } else { password });
        self.add(&BASE64_STANDARD.encode(format!("{user}:{password}")));
    }

    pub fn are_in(&self, bytes: &[u8]) -> bool {
        self.0.iter().any(|secret| memmem::find(bytes, secret.as_bytes()).is_some())
    }

    /// JSON can spell any character with a backslash.
    pub fn may_be_in_json(&self, json: &[u8]) -> bool {
        !self.0.is_empty() && (json.contains(&b'\\') || self.are_in(json))
    }

    /// Whether there was anything to redact.
    pub fn redact(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) => self.redact_text(text),
            Value::Number(number) if self.are_in(number.to_string().as_bytes()) => {
                *value = REDACTED.into();
                true
            }
            Value::Array(items) => {
                items.iter_mut().fold(false, |any, item| any | self.redact(item))
            }
            Value::Object(members) => {
                let mut any = false;
                for (mut name, mut member) in std::mem::take(members) {
                    any |= self.redact_text(&mut name) | self.redact(&mut member);
                    members.insert(name, member);
                }
                any
            }
            _ => false,
        }
    }

    fn redact_text(&self, text: &mut String) -> bool {
        let is_found = self.are_in(text.as_bytes());
        if is_found {
            self.0.iter().for_each(|secret| *text = text.replace(secret, REDACTED));
        }
        is_found
    }
}
