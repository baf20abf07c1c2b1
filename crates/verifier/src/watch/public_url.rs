//! Where the world reaches a watcher.

use std::fmt;
use std::str::FromStr;

use stellar_agent_protocol::Digest;
use url::Url;

/// The HTTPS URL under which a watcher's paths are served. Every answer on chain links there.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PublicUrl(String);

/// The text is not a [`PublicUrl`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("expected an https:// URL with no user info, query or fragment")]
pub struct InvalidPublicUrl;

impl PublicUrl {
    pub(super) fn receipt(&self, hash: Digest, extension: &str) -> String {
        format!("{self}/receipts/{hash}.{extension}")
    }
}

impl FromStr for PublicUrl {
    type Err = InvalidPublicUrl;

    fn from_str(text: &str) -> Result<Self, InvalidPublicUrl> {
        let url = Url::parse(text).or(Err(InvalidPublicUrl))?;
        let plain = format!("{}{}", url.origin().ascii_serialization(), url.path());
        if url.scheme() != "https" || plain != url.as_str() {
            return Err(InvalidPublicUrl);
        }
        Ok(Self(plain.trim_end_matches('/').to_owned()))
    }
}

impl fmt::Display for PublicUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_plain_https_however_it_was_typed() {
        let read = |text: &str| text.parse::<PublicUrl>().map(|url| url.to_string());
        assert_eq!(read(" https://V.test/ ").unwrap(), "https://v.test");
        assert_eq!(read("https://v.test:8443/verifier/").unwrap(), "https://v.test:8443/verifier");
        for text in
            ["v.test", "http://v.test", "https://a@v.test", "https://v.test?a", "https://v.test#a"]
        {
            assert_eq!(read(text), Err(InvalidPublicUrl), "{text}");
        }
    }
}
