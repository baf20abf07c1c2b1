//! Finding images and audio in an output's strings, as data URLs or as bare base64.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use regex::{Captures, Regex};
use rmcp::model::ContentBlock;
use serde_json::Value;

/// Enough base64 for the longest signature.
const SIGNATURE_CHARS: usize = 16;

static DATA_URL: LazyLock<Regex> = LazyLock::new(|| {
    let head = r"data:((?:image|audio)/[\w.+-]{1,40})(?:;[\w=.-]{1,40}){0,3};base64,";
    Regex::new(&format!(r"(?i-u)({head})([\w+/=-]+)")).expect("the pattern is valid")
});

/// One image or sound in a string.
pub(super) struct Found<'a> {
    /// The start of its data URL, if it has one.
    head: &'a str,
    base64: &'a str,
    media_type: String,
    bytes: Vec<u8>,
}

impl<'a> Found<'a> {
    fn decode(head: &'a str, base64: &'a str, declared: Option<&str>) -> Option<Self> {
        let bytes = decode(base64)?;
        let media_type = image_type(&bytes).or(declared)?.to_ascii_lowercase();
        Some(Self { head, base64, media_type, bytes })
    }

    pub(super) fn content(&self) -> ContentBlock {
        let data = BASE64_STANDARD.encode(&self.bytes);
        if self.media_type.starts_with("audio/") {
            ContentBlock::audio(data, &self.media_type)
        } else {
            ContentBlock::image(data, &self.media_type)
        }
    }

    /// As it was written, but with at most `kept` characters of base64.
    pub(super) fn cut_to(&self, kept: usize) -> String {
        format!("{}{}", self.head, self.base64.get(..kept).unwrap_or(self.base64))
    }
}

/// `value`, with each image and sound replaced by what `with` gives for it.
pub(super) fn replace(value: &Value, with: &mut dyn FnMut(Found<'_>) -> String) -> Value {
    match value {
        Value::String(text) => replace_in(text, with).into(),
        Value::Array(items) => items.iter().map(|item| replace(item, with)).collect(),
        Value::Object(members) => {
            members.iter().map(|(key, member)| (key.clone(), replace(member, with))).collect()
        }
        other => other.clone(),
    }
}

fn replace_in(text: &str, with: &mut dyn FnMut(Found<'_>) -> String) -> String {
    if let Some(found) = whole(text) {
        return with(found);
    }
    let replaced = DATA_URL.replace_all(text, |url: &Captures<'_>| {
        Found::decode(&url[1], &url[3], Some(&url[2])).map_or_else(|| url[0].to_owned(), &mut *with)
    });
    replaced.into_owned()
}

/// A string that is nothing else may be broken into lines, and needs no data URL.
fn whole(text: &str) -> Option<Found<'_>> {
    if text.starts_with("data:") {
        let url = DATA_URL.captures(text)?;
        let head = url.get(1).filter(|head| head.start() == 0)?;
        return Found::decode(head.as_str(), &text[head.end()..], Some(&url[2]));
    }
    image_type(&decode(text.get(..SIGNATURE_CHARS)?)?)?;
    Found::decode("", text, None)
}

/// Takes either alphabet, with or without padding and line breaks.
fn decode(base64: &str) -> Option<Vec<u8>> {
    let digits = base64.bytes().filter_map(|byte| match byte {
        b'\r' | b'\n' | b'=' => None,
        b'-' => Some(b'+'),
        b'_' => Some(b'/'),
        digit => Some(digit),
    });
    BASE64_STANDARD_NO_PAD.decode(digits.collect::<Vec<_>>()).ok()
}

/// `file` as image content, if it is an image.
pub(super) fn image(file: &[u8]) -> Option<ContentBlock> {
    image_type(file).map(|media_type| ContentBlock::image(BASE64_STANDARD.encode(file), media_type))
}

/// The formats that models read. They refuse an image under the wrong type, so the bytes decide.
fn image_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', b'\r', b'\n', 0x1a, b'\n', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, 0xc0..=0xfe, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}
