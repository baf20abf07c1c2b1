//! A URL with holes for input, which can never change its host or route.

use std::borrow::Cow;

use http::Uri;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use stellar_agent_protocol::json::pointer_to;
use stellar_agent_protocol::{InputError, json::Node};
use url::{Position, Url};

/// What common servers accept in a request line or a header.
pub(super) const MAX_LINE_BYTES: usize = 8000;
/// A proxy, a server and a framework may each decode a path once.
const DECODINGS: usize = 3;
/// All but RFC 3986's unreserved characters.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) struct Route {
    /// Each field in the path, with the text before it.
    holes: Vec<(String, String)>,
    /// The rest of the path, and the query that every request has.
    tail: String,
    /// Escaped parameter names, each with its field.
    query: Vec<(String, String)>,
}

impl Route {
    /// `url` has `{` and `}` escaped, as parsing leaves them.
    pub fn new(url: &Url, query: Vec<(String, String)>) -> Result<Self, &'static str> {
        let (mut holes, mut before) = (Vec::new(), url[..Position::BeforePath].to_owned());
        let mut rest = url.path();
        while let Some((text, opened)) = rest.split_once("%7B") {
            let (field, after) = opened
                .split_once("%7D")
                .filter(|(field, _)| !field.is_empty() && !field.contains("%7B"))
                .ok_or("write a field in the path as {name}")?;
            let field = percent_decode_str(field).decode_utf8_lossy().into_owned();
            holes.push((std::mem::take(&mut before) + text, field));
            rest = after;
        }
        let tail = before + rest + &url[Position::AfterPath..Position::AfterQuery];
        let query = query.into_iter().map(|(name, field)| (escape(&name), field)).collect();
        Ok(Self { holes, tail, query })
    }

    pub fn path_fields(&self) -> impl Iterator<Item = &str> {
        self.holes.iter().map(|(_, field)| field.as_str())
    }

    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.path_fields().chain(self.query.iter().map(|(_, field)| field.as_str()))
    }

    pub fn fill(&self, input: Node<'_>) -> Result<Uri, InputError> {
        let mut url = String::new();
        for (before, field) in &self.holes {
            let text = segment(input.get(field)).map_err(|problem| refusal(field, problem))?;
            url.push_str(before);
            append(&mut url, &text, field)?;
        }
        url.push_str(&self.tail);
        let mut separator = if self.tail.contains('?') { '&' } else { '?' };
        for (name, field) in &self.query {
            for item in items(input.get(field)) {
                let problem = "must be a string, number or boolean, or a list of them";
                let text = scalar(item).ok_or_else(|| refusal(field, problem))?;
                url.extend([std::mem::replace(&mut separator, '&')]);
                url.extend([name, "="]);
                append(&mut url, &text, field)?;
            }
        }
        let message = || "does not make a valid URL".to_owned();
        url.try_into().map_err(|_| InputError { pointer: String::new(), message: message() })
    }
}

fn append(url: &mut String, text: &str, field: &str) -> Result<(), InputError> {
    if text.len() <= MAX_LINE_BYTES {
        url.extend(utf8_percent_encode(text, ESCAPED));
        if url.len() <= MAX_LINE_BYTES {
            return Ok(());
        }
    }
    Err(refusal(field, &format!("is too long for a URL of {MAX_LINE_BYTES} bytes")))
}

/// Escaping is not enough here: many servers decode `%2F` and `%2E` before they route.
fn segment(value: Node<'_>) -> Result<Cow<'_, str>, &'static str> {
    let text = scalar(value).ok_or("is required, as a string, number or boolean")?;
    let mut seen = text.to_string();
    for _ in 0..DECODINGS {
        // Java servers drop what follows a semicolon.
        let name = seen.split(';').next().unwrap_or_default().trim();
        if matches!(name, "" | "." | "..") {
            return Err("goes into a URL's path, so it cannot be empty, \".\" or \"..\"");
        }
        if seen.contains(|c: char| c == '/' || c == '\\' || c.is_control()) {
            return Err("goes into a URL's path, so it cannot hold a slash or control character");
        }
        seen = percent_decode_str(&seen).decode_utf8_lossy().into_owned();
    }
    Ok(text)
}

pub(super) fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

pub(super) fn scalar(value: Node<'_>) -> Option<Cow<'_, str>> {
    if value.is_null() || value.is_array() || value.is_object() {
        return None;
    }
    Some(text(value))
}

/// A string as it is, and anything else as JSON.
pub(super) fn text(value: Node<'_>) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::Borrowed)
}

/// A list's items, or the one value. Null stands for a value that is left out.
pub(super) fn items(value: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let only = (!value.is_array()).then_some(value);
    value.items().chain(only).filter(|item| !item.is_null())
}

pub(super) fn refusal(field: &str, problem: &str) -> InputError {
    InputError { pointer: pointer_to(field), message: problem.to_owned() }
}
