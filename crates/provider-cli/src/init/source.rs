//! Getting a document's text from a file or a URL.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use stellar_agent_transport::{Bytes, HttpClient, Limits, http};
use url::Url;

/// The largest public APIs describe themselves in about half of this.
const MAX_BYTES: usize = 32 << 20;
const DEADLINE: Duration = Duration::from_secs(30);

pub fn parse_url(text: &str) -> Result<Url, String> {
    Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| "expected a URL such as http://127.0.0.1:8000".to_owned())
}

/// `url` without the parts that may hold a secret, and without a final slash.
pub fn plain(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path().trim_end_matches('/'))
}

pub async fn fetch(url: &Url) -> Result<String> {
    let request = http::Request::get(url.as_str()).body(Bytes::new())?;
    let limits = Limits { deadline: DEADLINE, max_body: MAX_BYTES };
    let response = HttpClient::trusted().send(request, limits).await?;
    let status = response.status();
    ensure!(!status.is_redirection(), "it redirects ({status}); give the URL that it leads to");
    ensure!(status.is_success(), "the server answered {status}");
    Ok(decode(response.body())?.0)
}

pub fn read(path: &Path) -> Result<(String, &'static encoding_rs::Encoding)> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= MAX_BYTES, "it is over {} MiB", MAX_BYTES >> 20);
    decode(&bytes)
}

fn decode(bytes: &[u8]) -> Result<(String, &'static encoding_rs::Encoding)> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!is_malformed, "it is not valid {}; save it as UTF-8", encoding.name());
    Ok((text.into_owned(), encoding))
}
