//! What a run found, for the developer and as a receipt.

mod finding;

use std::time::Duration;

use serde_json::{Map, Value, json};
use stellar_agent_protocol::verification::{
    CheckResult, CheckedManifest, DocumentError, Observation, ScoreDirection, Tool,
};
use stellar_agent_protocol::{
    AccountId, Digest, Hashed, Manifest, Mode, Network, PaymentReceipt, STANDARD, Timestamp,
    VerificationReceipt,
};

pub use finding::Finding;

use crate::{Check, CheckStatus, Level, Severity, words};

/// The most findings that a receipt may hold for one check.
const MAX_PUBLISHED_FINDINGS: usize = 50;

/// What one run found.
#[derive(Debug, Clone)]
pub struct Report {
    /// The URL that was checked, without any user name or password.
    pub manifest_url: String,
    /// The manifest, if it was sound enough to probe the provider.
    pub manifest: Option<Manifest>,
    /// The SHA-256 of its canonical JSON, if it was JSON.
    pub manifest_sha256: Option<Digest>,
    /// The network that it names. A receipt needs one: set it if the manifest does not say.
    pub network: Option<Network>,
    /// The 8004 agent that it names.
    pub agent_id: Option<u32>,
    /// When the run began.
    pub started_at: Timestamp,
    /// When it ended.
    pub checked_at: Timestamp,
    /// C1 to C7, in order.
    pub checks: [Outcome; 7],
    /// The payment of C4, confirmed on chain.
    pub payment: Option<PaymentReceipt>,
    /// The manifest URL gave no answer, or 404, 408, 425, 429 or 5xx: it may not be live yet.
    pub unreachable: bool,
    /// The run was in development mode.
    pub dev: bool,
    /// Why the `service` or `input` option does not fit this provider. That is the operator's
    /// mistake, so the checks that need them were skipped.
    pub bad_option: Option<String>,
}

/// How one check ended.
#[derive(Debug, Clone)]
pub struct Outcome {
    /// Which check.
    pub check: Check,
    /// How it ended.
    pub status: CheckStatus,
    /// Why it was skipped.
    pub reason: Option<String>,
    /// The rules that were broken, failures first.
    pub findings: Vec<Finding>,
    /// What it saw, in a shape of its own.
    pub evidence: Map<String, Value>,
    /// How long it ran.
    pub took: Duration,
}

/// Why a run has no receipt.
#[derive(Debug, thiserror::Error)]
pub enum ReceiptError {
    /// The run was in development mode.
    #[error(
        "a run in development mode earns no receipt; verify the HTTPS deployment without --dev"
    )]
    Development,
    /// The manifest URL is not HTTPS.
    #[error("receipts are issued only for a manifest at an https:// URL")]
    NotHttps,
    /// The manifest names no network.
    #[error("the manifest names no network, which a receipt needs; fix what C1 reports first")]
    NoNetwork,
    /// The receipt would not be valid.
    #[error("the receipt would not be valid")]
    Invalid(#[from] DocumentError),
}

impl Report {
    /// How `check` ended.
    pub fn outcome(&self, check: Check) -> &Outcome {
        &self.checks[check as usize]
    }

    /// The highest level whose checks all passed.
    pub fn level(&self) -> Level {
        Level::earned_by(&self.results())
    }

    /// Whether any check failed.
    pub fn has_failures(&self) -> bool {
        self.checks.iter().any(|outcome| outcome.status == CheckStatus::Failed)
    }

    /// Whether any check was skipped.
    pub fn has_skips(&self) -> bool {
        self.checks.iter().any(|outcome| outcome.status == CheckStatus::Skipped)
    }

    /// The receipt that `validator` can publish. It holds nothing of what was sent and seen.
    pub fn receipt(
        &self,
        validator: AccountId,
    ) -> Result<Hashed<VerificationReceipt>, ReceiptError> {
        if self.dev {
            return Err(ReceiptError::Development);
        }
        Mode::Production.check_manifest_url(&self.manifest_url).or(Err(ReceiptError::NotHttps))?;
        let level = self.level();
        Ok(Hashed::new(&VerificationReceipt {
            standard: STANDARD.to_owned(),
            agent_id: self.agent_id,
            network: self.network.ok_or(ReceiptError::NoNetwork)?,
            validator,
            started_at: self.started_at,
            checked_at: self.checked_at,
            level,
            score: level.score(),
            score_direction: ScoreDirection::HigherIsBetter,
            manifest: self.checked_manifest(),
            results: self.checks.each_ref().map(Outcome::published),
            payment: self.payment,
            tool: Some(tool()),
        })?)
    }

    /// The receipt's fields but `validator`, and for each finding also `inWords`, `fix`, `sent`
    /// and `seen`. It quotes the provider, so it is for the developer and not for publishing.
    pub fn to_json(&self) -> Value {
        let level = self.level();
        without_nulls(json!({
            "standard": STANDARD,
            "agentId": self.agent_id,
            "network": self.network,
            "startedAt": self.started_at,
            "checkedAt": self.checked_at,
            "level": level,
            "score": level.score(),
            "scoreDirection": ScoreDirection::HigherIsBetter,
            "manifest": self.checked_manifest(),
            "results": self.checks.each_ref().map(Outcome::to_json),
            "payment": self.payment,
            "tool": tool(),
        }))
    }

    fn checked_manifest(&self) -> CheckedManifest {
        CheckedManifest { url: self.manifest_url.clone(), sha256: self.manifest_sha256 }
    }

    fn results(&self) -> [CheckResult; 7] {
        self.checks.each_ref().map(Outcome::result)
    }
}

impl Outcome {
    /// The ids of the MUST rules that were broken.
    pub fn failed_rules(&self) -> Vec<&'static str> {
        self.rules(Severity::Fail)
    }

    /// The ids of the SHOULD rules that were not met.
    pub fn warnings(&self) -> Vec<&'static str> {
        self.rules(Severity::Warn)
    }

    fn rules(&self, severity: Severity) -> Vec<&'static str> {
        let mut ids = Vec::new();
        for finding in self.findings.iter().filter(|finding| finding.severity == severity) {
            if !ids.contains(&finding.rule.id()) {
                ids.push(finding.rule.id());
            }
        }
        ids
    }

    fn result(&self) -> CheckResult {
        let observation = |finding: &Finding| Observation {
            rule: finding.rule.id().to_owned(),
            severity: finding.severity,
            message: finding.message.clone(),
        };
        CheckResult {
            check: self.check,
            status: self.status,
            failed_rules: self.failed_rules().into_iter().map(String::from).collect(),
            warnings: self.warnings().into_iter().map(String::from).collect(),
            reason: self.reason.clone(),
            findings: self.findings.iter().take(MAX_PUBLISHED_FINDINGS).map(observation).collect(),
            evidence: (!self.evidence.is_empty()).then(|| self.evidence.clone()),
        }
    }

    /// A passed C7 earns Load-safe, which speaks of paid jobs. Its burst alone cannot show that.
    fn published(&self) -> CheckResult {
        let result = self.result();
        match words::unpaid_part(&self.evidence) {
            Some(why) if self.status == CheckStatus::Passed => CheckResult {
                status: CheckStatus::Skipped,
                reason: Some(format!("only the unpaid burst ran, and passed: {why}")),
                ..result
            },
            _ => result,
        }
    }

    fn to_json(&self) -> Value {
        let explained = |finding: &Finding| {
            without_nulls(json!({
                "rule": finding.rule.id(),
                "severity": finding.severity,
                "message": finding.message,
                "inWords": finding.rule.in_words(),
                "fix": finding.rule.fix(),
                "sent": finding.sent,
                "seen": finding.seen,
            }))
        };
        let mut result = json!(self.result());
        if !self.findings.is_empty() {
            result["findings"] = self.findings.iter().map(explained).collect();
        }
        result
    }
}

fn tool() -> Tool {
    Tool { name: env!("CARGO_PKG_NAME").to_owned(), version: env!("CARGO_PKG_VERSION").to_owned() }
}

fn without_nulls(mut object: Value) -> Value {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
    object
}
