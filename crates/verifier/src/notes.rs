//! What a check writes down as it runs, and how that becomes its outcome.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Map, Value, json};
use stellar_agent_chain::RpcError;

use crate::client::{Client, Secrets};
use crate::{Check, CheckStatus, Finding, Options, Outcome, Progress, Severity};

/// A provider can be wrong in endless ways, and the first few of each rule say enough.
const MAX_FINDINGS_PER_RULE: usize = 25;
/// What a receipt allows a message or a reason.
const MAX_MESSAGE_CHARS: usize = 500;
const MAX_QUOTE_CHARS: usize = 800;

/// Why a check ended early.
#[derive(Debug, Clone)]
pub(crate) enum Stop {
    /// For a reason of the verifier's own, which is published.
    Skip(String),
    /// The provider broke a rule that the rest of the check depends on.
    Broken(Finding),
}

impl Stop {
    pub(crate) fn skip(reason: impl Into<String>) -> Self {
        Self::Skip(reason.into())
    }
}

impl From<Finding> for Stop {
    fn from(finding: Finding) -> Self {
        Self::Broken(finding)
    }
}

impl From<RpcError> for Stop {
    fn from(error: RpcError) -> Self {
        Self::Skip(format!("the chain could not be read: {error}"))
    }
}

/// Findings, each once and in bounded memory.
#[derive(Default)]
pub(crate) struct Findings(Vec<Finding>);

impl Findings {
    pub(crate) fn add(&mut self, finding: Finding) {
        let is_alike =
            |known: &&Finding| (known.rule, known.severity) == (finding.rule, finding.severity);
        let alike: Vec<_> = self.0.iter().filter(is_alike).collect();
        if alike.len() < MAX_FINDINGS_PER_RULE
            && alike.iter().all(|known| known.message != finding.message)
        {
            self.0.push(finding);
        }
    }

    pub(crate) fn take(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.0)
    }
}

/// The notes of one running check. Its concurrent probes share them.
pub(crate) struct Notes {
    check: Check,
    started: Instant,
    options: Arc<Options>,
    secrets: Arc<Secrets>,
    findings: Mutex<Findings>,
    evidence: Mutex<Map<String, Value>>,
}

impl Notes {
    pub(crate) fn start(check: Check, options: &Arc<Options>, client: &Client) -> Self {
        options.tell(&Progress::Started(check));
        Self {
            check,
            started: Instant::now(),
            options: Arc::clone(options),
            secrets: client.secrets(),
            findings: Mutex::default(),
            evidence: Mutex::default(),
        }
    }

    /// Records a broken rule; the check goes on.
    pub(crate) fn add(&self, finding: Finding) {
        let quote = |text: String| self.secrets.printable(&text, MAX_QUOTE_CHARS);
        self.findings.lock().add(Finding {
            message: self.secrets.printable(&finding.message, MAX_MESSAGE_CHARS),
            sent: finding.sent.map(quote),
            seen: finding.seen.map(quote),
            ..finding
        });
    }

    /// Records what was seen. It is published, so a provider's text must be `plain`.
    pub(crate) fn evidence(&self, name: &str, value: impl Serialize) {
        let mut value = json!(value);
        self.redact(&mut value);
        self.evidence.lock().insert(name.to_owned(), value);
    }

    /// Tells whoever is watching what the check is doing.
    pub(crate) fn step(&self, doing: impl AsRef<str>) {
        let doing = self.secrets.printable(doing.as_ref(), MAX_MESSAGE_CHARS);
        self.options.tell(&Progress::Step(self.check, doing));
    }

    pub(crate) fn has_failures(&self) -> bool {
        self.findings.lock().0.iter().any(|finding| finding.severity == Severity::Fail)
    }

    /// A failure stands even if the check was cut short afterwards.
    pub(crate) fn finish(self, stop: Option<Stop>) -> Outcome {
        let mut reason = None;
        match stop {
            Some(Stop::Broken(finding)) => self.add(finding),
            Some(Stop::Skip(why)) => reason = Some(self.secrets.printable(&why, MAX_MESSAGE_CHARS)),
            None => {}
        }
        let (status, reason) = match reason {
            _ if self.has_failures() => (CheckStatus::Failed, None),
            Some(reason) => (CheckStatus::Skipped, Some(reason)),
            None => (CheckStatus::Passed, None),
        };
        let mut findings = self.findings.into_inner().0;
        findings.sort_by_key(|finding| finding.severity != Severity::Fail);
        let (evidence, took) = (self.evidence.into_inner(), self.started.elapsed());
        let outcome = Outcome { check: self.check, status, reason, findings, evidence, took };
        self.options.tell(&Progress::Finished(outcome.clone()));
        outcome
    }

    fn redact(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.secrets.printable(text, MAX_MESSAGE_CHARS),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact(item)),
            Value::Object(members) => members.values_mut().for_each(|member| self.redact(member)),
            _ => {}
        }
    }
}
