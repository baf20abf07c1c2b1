//! Finding the files that an output names.

use std::collections::HashSet;
use std::fmt;

use data_url::DataUrl;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use stellar_agent_protocol::JobToken;
use stellar_agent_protocol::json::pointer_to;
use url::Url;

use crate::{Job, PaymentClient};

/// Leaves room for a suffix within the 255 bytes that file systems allow.
const MAX_STEM_BYTES: usize = 120;
const MAX_EXTENSION_BYTES: usize = 16;

/// A file that an output names.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct OutputFile {
    /// A JSON Pointer to where the output first names it.
    pub pointer: String,
    /// An `http(s)` or `data:` URL. Whoever has it may be able to read the file.
    pub url: String,
    /// The provider's name for it, made safe to create in a folder on any system.
    pub name: String,
    /// What its URL suggests that it is, such as `image/png`.
    pub media_type: Option<String>,
}

impl OutputFile {
    /// The files that `output` names, each once: strings that are `data:` URLs, provider-kit's file
    /// URLs, or URLs whose extension is that of a known kind of file other than a web page.
    pub fn all_in(output: &Value) -> Vec<Self> {
        let mut files = Vec::new();
        collect(output, &mut String::new(), &mut HashSet::new(), &mut files);
        files
    }

    fn named_by(text: &str, pointer: &str) -> Option<Self> {
        let (name, media_type) = if let Some(rest) = text.strip_prefix("data:") {
            // Prose can start with "data:" too, but not with a media type after it.
            let declared = rest.split([';', ',']).next()?;
            let media_type = media_type_of(declared)?;
            DataUrl::process(text).ok()?;
            let key = pointer.rsplit('/').next().unwrap_or_default();
            (format!("{key}.{}", extension_of(&media_type)), Some(media_type))
        } else {
            let is_link = text.starts_with("http") && !text.contains(char::is_whitespace);
            let url = is_link.then(|| Url::parse(text).ok())??;
            let mut path =
                url.path_segments().filter(|_| matches!(url.scheme(), "http" | "https"))?;
            let name = percent_decode_str(path.next_back()?).decode_utf8_lossy().into_owned();
            let is_stored =
                path.next_back().is_some_and(|secret| secret.parse::<JobToken>().is_ok())
                    && path.next_back() == Some("files");
            let media_type = mime_guess::from_path(&name).first_raw();
            let is_file =
                media_type.is_some_and(|kind| !kind.contains("html") && !kind.contains("php"));
            (is_stored || is_file).then(|| (name, media_type.map(str::to_owned)))?
        };
        Some(Self {
            pointer: pointer.to_owned(),
            url: text.to_owned(),
            name: safe_name(&name),
            media_type,
        })
    }
}

impl fmt::Debug for OutputFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OutputFile").field("name", &self.name).finish_non_exhaustive()
    }
}

impl PaymentClient {
    /// The [files](OutputFile::all_in) in a job's output. Nothing is fetched.
    pub fn files_of(&self, job: &Job) -> Vec<OutputFile> {
        let output = job.output().and_then(|output| serde_json::from_str(output.get()).ok());
        output.as_ref().map(OutputFile::all_in).unwrap_or_default()
    }
}

fn collect<'a>(
    value: &'a Value,
    pointer: &mut String,
    seen: &mut HashSet<&'a str>,
    files: &mut Vec<OutputFile>,
) {
    /// Each file gets a copy of its pointer, which a provider could make megabytes long.
    const MAX_POINTER_BYTES: usize = 1024;

    let mut enter = |key: &str, child: &'a Value| {
        let length = pointer.len();
        pointer.push_str(&pointer_to(key));
        if pointer.len() <= MAX_POINTER_BYTES {
            collect(child, pointer, seen, files);
        }
        pointer.truncate(length);
    };
    match value {
        Value::Object(members) => members.iter().for_each(|(key, child)| enter(key, child)),
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(at, child)| enter(&at.to_string(), child))
        }
        Value::String(text) => {
            files.extend(OutputFile::named_by(text, pointer).filter(|_| seen.insert(text)));
        }
        _ => {}
    }
}

pub(crate) fn media_type_of(content_type: &str) -> Option<String> {
    let parsed: mime_guess::Mime = content_type.split(';').next()?.trim().parse().ok()?;
    Some(parsed.essence_str().to_owned())
}

fn extension_of(media_type: &str) -> &'static str {
    let known = mime_guess::get_mime_extensions_str(media_type).unwrap_or_default();
    // The table is alphabetical, so its first entry is often a rare spelling.
    let is_usual = |extension: &&str| {
        ["txt", "mp3", "bin"].contains(extension) || media_type.ends_with(&format!("/{extension}"))
    };
    known.iter().copied().find(is_usual).or(known.first().copied()).unwrap_or("bin")
}

/// A name that is not a path, a hidden file, an option or a Windows device.
fn safe_name(name: &str) -> String {
    let keep = |c: char| if c.is_alphanumeric() || matches!(c, '.' | '-') { c } else { '_' };
    let name: String = name.chars().map(keep).collect();
    let name = name.trim_matches(['.', '-', '_']);
    let dot = name.rfind('.').filter(|dot| name.len() - dot <= MAX_EXTENSION_BYTES);
    let (stem, extension) = name.split_at(dot.unwrap_or(name.len()));
    let stem = stem[..stem.floor_char_boundary(MAX_STEM_BYTES)].trim_end_matches('.');
    let device = stem.split('.').next().unwrap_or_default().to_uppercase();
    let is_device = matches!(
        device.trim_end_matches(char::is_numeric),
        "CON" | "PRN" | "AUX" | "NUL" | "COM" | "LPT"
    );
    match stem {
        "" => format!("file{extension}"),
        _ if is_device => format!("file-{stem}{extension}"),
        _ => format!("{stem}{extension}"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn files_are_told_from_pages_and_prose() {
        let stored = format!("https://a.example/v1/files/{}/notes", JobToken::random().expose());
        let output = json!({
            "a/b": [stored, stored, "https://cdn.example/x/caf%C3%A9%20menu.PDF?signed=1"],
            "chart": "data:image/png;base64,AAAA",
            "links": ["https://example.com", "https://example.com/a.html", "https://example.com/a"],
            "prose": ["data: none, so far", "https://example.com/a.png is nice", "file:///a.png"],
        });
        let files = OutputFile::all_in(&output);
        let found: Vec<_> =
            files.iter().map(|f| (&*f.pointer, &*f.name, f.media_type.as_deref())).collect();
        assert_eq!(
            found,
            [
                ("/a~1b/0", "notes", None),
                ("/a~1b/2", "café_menu.PDF", Some("application/pdf")),
                ("/chart", "chart.png", Some("image/png")),
            ]
        );
    }

    #[test]
    fn a_name_is_one_plain_part_of_a_path() {
        for (chosen, safe) in [
            ("../../.ssh/authorized_keys", "ssh_authorized_keys"),
            ("C:\\a.txt:b", "C__a.txt_b"),
            ("..", "file"),
            ("-rf", "rf"),
            ("nul.tar.gz", "file-nul.tar.gz"),
            ("a\u{202e}gnp.exe\u{1b}", "a_gnp.exe"),
        ] {
            assert_eq!(safe_name(chosen), safe);
        }
        assert_eq!(safe_name(&("語".repeat(200) + ".png")), "語".repeat(40) + ".png");
    }
}
