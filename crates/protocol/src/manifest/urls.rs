//! Which URLs a manifest may be served from and may name (M1, M5, M6).

use url::{Host, Url};

use crate::{Findings, printable};

/// Enough of a URL to recognize it.
const SHOWN_CHARS: usize = 100;

/// Whether plain HTTP is accepted on this machine's own addresses (M6).
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Mode {
    /// Every URL is HTTPS.
    #[default]
    Production,
    /// `http://` is accepted too, for `localhost`, `127.0.0.0/8` and `[::1]`.
    Development,
}

impl Mode {
    /// `Development` for a loopback `http://` URL. Use it on a URL that the operator gave, never
    /// on one that a stranger chose.
    pub fn for_url(url: &str) -> Self {
        if Url::parse(url).is_ok_and(|url| is_loopback_http(&url)) {
            Self::Development
        } else {
            Self::Production
        }
    }

    /// Whether a manifest may be fetched from `url` (M1, M6). Ask before fetching it.
    pub fn check_manifest_url(self, url: &str) -> Result<(), Findings> {
        let mut findings = Findings::default();
        manifest_url(url, self, &mut findings);
        findings.into_result().map(drop)
    }
}

fn is_loopback_http(url: &Url) -> bool {
    url.scheme() == "http"
        && match url.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        }
}

/// The parsed URL, if a manifest may be served from it.
pub(super) fn manifest_url(text: &str, mode: Mode, findings: &mut Findings) -> Option<Url> {
    let (rule, message) = match Url::parse(text) {
        Err(_) => ("M1", "the manifest's URL is not an absolute URL"),
        Ok(url) if !url.username().is_empty() || url.password().is_some() => {
            ("M6", "the manifest's URL must not hold a user name or password")
        }
        Ok(url)
            if url.scheme() == "https" || (mode == Mode::Development && is_loopback_http(&url)) =>
        {
            return Some(url);
        }
        Ok(url) if is_loopback_http(&url) => {
            ("M1", "the manifest must be served over HTTPS; loopback HTTP needs development mode")
        }
        Ok(_) => ("M1", "the manifest must be served over HTTPS"),
    };
    findings.fail(rule, "", message);
    None
}

pub(super) fn check_base_url(text: &str, manifest_url: Option<&Url>, findings: &mut Findings) {
    // URL parsers disagree on where the host ends when these are present.
    let is_ambiguous = text.contains(|c: char| c == '\\' || c.is_control());
    match (Url::parse(text).ok().filter(|_| !is_ambiguous), manifest_url) {
        (None, _) => fail_base_url(text, "must be a valid URL", findings),
        (Some(base_url), Some(manifest_url)) if base_url.origin() != manifest_url.origin() => {
            let origin = manifest_url.origin().ascii_serialization();
            fail_base_url(text, &format!("must be on the manifest's origin, {origin}"), findings);
        }
        (Some(_), _) => {}
    }
}

/// Records an M5 failure that quotes `found`, without the parts of a URL that may hold a secret.
pub(super) fn fail_base_url(found: &str, advice: &str, findings: &mut Findings) {
    // Text with nothing of a URL about it may be a key in the wrong place.
    if !found.contains(['.', ':']) {
        return findings.fail("M5", "/baseUrl", advice);
    }
    let mut shown = found.to_owned();
    if let Some(at) = found.rfind('@') {
        let user_from = found[..at].find("://").map_or(0, |scheme_end| scheme_end + "://".len());
        // After a `?`, nothing says whether the `@` is in a query or ends a password.
        let hidden_to = if found[..at].contains(['?', '#']) { found.len() } else { at };
        shown.replace_range(user_from..hidden_to, "…");
    }
    if let Some(mark) = shown.find(['?', '#']) {
        shown.replace_range(mark + 1.., "…");
    }
    if let Some((end, _)) = shown.char_indices().nth(SHOWN_CHARS) {
        shown.replace_range(end.., "…");
    }
    findings.fail("M5", "/baseUrl", format!("is \"{}\", but {advice}", printable(&shown)));
}
