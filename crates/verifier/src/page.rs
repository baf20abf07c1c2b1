//! A receipt as a web page, for someone who followed a badge.

use askama::Template;
use stellar_agent_protocol::verification::{Check, CheckResult, CheckStatus, Level};
use stellar_agent_protocol::{Digest, Hashed, Network, Severity, VerificationReceipt, printable};
use url::Url;

use crate::badge::Badge;
use crate::words;

/// The page carries this itself, since any static host may serve it.
pub(crate) const CONTENT_SECURITY_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";

/// The page for `<public_url>/receipts/<sha256>.html`, beside the receipt and its badges.
///
/// It has no script and loads nothing. Its links are relative; `public_url` is for the snippets
/// that a provider pastes elsewhere. `is_anchored` is as for [`Badge::earned`].
pub fn receipt(
    receipt: &Hashed<VerificationReceipt>,
    is_anchored: bool,
    public_url: &str,
) -> String {
    let url = Url::parse(&receipt.manifest.url).ok();
    let host = url.as_ref().and_then(Url::host_str).unwrap_or("Unknown service");
    // A parenthesis would end a Markdown link.
    let public_url = public_url.trim_end_matches('/').replace('(', "%28").replace(')', "%29");
    let page = Page {
        receipt,
        hash: receipt.hash(),
        host: printable(host),
        network: words::network(receipt.network),
        is_anchored,
        badges: Badge::earned(receipt, is_anchored),
        public_url,
    };
    page.render().expect("the template only prints text")
}

#[derive(Template)]
#[template(path = "receipt.html")]
struct Page<'a> {
    receipt: &'a Hashed<VerificationReceipt>,
    hash: Digest,
    host: String,
    network: &'static str,
    is_anchored: bool,
    badges: Vec<Badge>,
    public_url: String,
}

impl Page<'_> {
    fn count(&self, status: CheckStatus) -> usize {
        self.receipt.results.iter().filter(|result| result.status == status).count()
    }

    /// Such as "5 checks passed, 1 failed, 1 skipped".
    fn tally(&self) -> String {
        let passed = self.count(CheckStatus::Passed);
        let mut tally = format!("{passed} of 7 checks passed");
        for status in [CheckStatus::Failed, CheckStatus::Skipped] {
            if let count @ 1.. = self.count(status) {
                tally += &format!(", {count} {status}");
            }
        }
        tally
    }

    /// The style of the verdict. A high level does not hide a failure beside it.
    fn tone(&self) -> CheckStatus {
        match self.receipt.level {
            _ if self.count(CheckStatus::Failed) > 0 => CheckStatus::Failed,
            Level::Recoverable => CheckStatus::Passed,
            _ => CheckStatus::Skipped,
        }
    }

    fn meaning(&self) -> &'static str {
        match self.receipt.level {
            Level::None => "This test did not show that the service follows the standard.",
            Level::Described => {
                "The service describes itself correctly. This test did not show that paying it works."
            }
            Level::Payable => {
                "The service took a test payment and delivered the result. This test did not show \
                 that a lost result can be fetched again."
            }
            Level::Recoverable => {
                "The service took a test payment, delivered the result, and delivered it again \
                 without a second charge."
            }
        }
    }

    fn question(&self, result: &CheckResult) -> &'static str {
        match result.check {
            Check::Manifest => "Does it publish a valid list of its services and prices?",
            Check::Identity => "Does its registration on Stellar name this site and this payee?",
            Check::Challenge => "Does it ask for exactly the price that it lists?",
            Check::PaidCall => "Does a payment buy a result, and show on Stellar?",
            Check::Recovery => "Can a buyer fetch a lost result without paying again?",
            Check::Hygiene => "Are its errors clear, and free of secrets?",
            Check::Load => "When it is busy, does it turn buyers away before they pay?",
        }
    }

    /// What there is to say of a check: a label and a text for each point.
    fn notes(&self, result: &CheckResult) -> Vec<(String, String)> {
        let mut notes = Vec::new();
        let label = |severity, rule: &str| match severity {
            Severity::Fail => format!("Breaks rule {rule}"),
            Severity::Warn => format!("Warning, rule {rule}"),
        };
        for finding in &result.findings {
            notes.push((label(finding.severity, &finding.rule), printable(&finding.message)));
        }
        let listed = [(Severity::Fail, &result.failed_rules), (Severity::Warn, &result.warnings)];
        for (severity, rules) in listed {
            let has_no_finding = |rule: &&String| result.findings.iter().all(|f| f.rule != **rule);
            let bare = rules.iter().filter(has_no_finding);
            notes.extend(bare.map(|rule| (label(severity, rule), String::new())));
        }
        if let Some(reason) = &result.reason {
            notes.push(("Not tested".to_owned(), printable(reason)));
        } else if let Some(reason) = result.evidence.as_ref().and_then(words::unpaid_part) {
            notes.push(("Not tested with paid jobs".to_owned(), printable(reason)));
        }
        notes
    }

    fn explorer(&self) -> &'static str {
        match self.receipt.network {
            Network::Testnet => "https://stellar.expert/explorer/testnet",
            Network::Pubnet => "https://stellar.expert/explorer/public",
        }
    }

    fn snippet(&self, line: impl Fn(Link) -> String) -> String {
        let link = |badge: &Badge| Link {
            alt: format!("{}: {}", badge.title(), self.network),
            image: format!("{}/receipts/{}", self.public_url, badge.file_name(self.hash)),
            page: format!("{}/receipts/{}.html", self.public_url, self.hash),
        };
        self.badges.iter().map(link).map(line).collect::<Vec<_>>().join("\n")
    }

    fn markdown(&self) -> String {
        self.snippet(|Link { alt, image, page }| format!("[![{alt}]({image})]({page})"))
    }

    fn html(&self) -> String {
        self.snippet(|link| link.render().expect("the template only prints text"))
    }
}

/// A badge that leads to the page.
#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<a href="{{ page }}"><img src="{{ image }}" alt="{{ alt }}"></a>"#
)]
struct Link {
    alt: String,
    image: String,
    page: String,
}
