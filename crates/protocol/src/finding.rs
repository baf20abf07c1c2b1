//! Broken rules, each with its id and its place.

use std::fmt;

use crate::pointer;
use crate::wire::string_enum;

/// The most findings of one severity that are kept. A document can be wrong in endless ways.
const MAX_FINDINGS: usize = 100;

string_enum! {
    /// How much a broken rule matters.
    pub enum Severity {
        /// A MUST is broken: the document cannot be used.
        Fail = "fail",
        /// A SHOULD is not met.
        Warn = "warn",
    }
}

/// One broken rule.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct Finding {
    /// The rule's id, such as `P4`, or its section, such as `§3.3`.
    pub rule: &'static str,
    /// How much it matters.
    pub severity: Severity,
    /// A JSON Pointer to the value at fault; empty for the whole document.
    pub pointer: String,
    /// What is wrong there.
    pub message: String,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}] {}{}", self.rule, pointer::prefix(&self.pointer), self.message)
    }
}

/// Everything that a check found. As an error, it shows its failures.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize)]
pub struct Findings(Vec<Finding>);

impl Findings {
    /// Every finding, in the order found.
    pub fn iter(&self) -> std::slice::Iter<'_, Finding> {
        self.0.iter()
    }

    /// The broken MUST rules.
    pub fn failures(&self) -> impl Iterator<Item = &Finding> {
        self.of(Severity::Fail)
    }

    /// The unmet SHOULD rules.
    pub fn warnings(&self) -> impl Iterator<Item = &Finding> {
        self.of(Severity::Warn)
    }

    /// Whether any MUST rule is broken.
    pub fn has_failures(&self) -> bool {
        self.failures().next().is_some()
    }

    /// `Err` if any MUST rule is broken, else the warnings.
    pub fn into_result(self) -> Result<Self, Self> {
        if self.has_failures() { Err(self) } else { Ok(self) }
    }

    fn of(&self, severity: Severity) -> impl Iterator<Item = &Finding> {
        self.iter().filter(move |finding| finding.severity == severity)
    }

    pub(crate) fn failure(rule: &'static str, pointer: &str, message: impl Into<String>) -> Self {
        let mut findings = Self::default();
        findings.fail(rule, pointer, message);
        findings
    }

    /// Records a failure, unless the value has one already: the first says the most.
    pub(crate) fn fail(&mut self, rule: &'static str, pointer: &str, message: impl Into<String>) {
        if !self.failures().any(|failure| !pointer.is_empty() && failure.pointer == pointer) {
            self.push(rule, Severity::Fail, pointer, message.into());
        }
    }

    pub(crate) fn warn(&mut self, rule: &'static str, pointer: &str, message: impl Into<String>) {
        self.push(rule, Severity::Warn, pointer, message.into());
    }

    fn push(&mut self, rule: &'static str, severity: Severity, pointer: &str, message: String) {
        if self.of(severity).count() < MAX_FINDINGS {
            self.0.push(Finding { rule, severity, pointer: pointer::shortened(pointer), message });
        }
    }
}

impl<'a> IntoIterator for &'a Findings {
    type Item = &'a Finding;
    type IntoIter = std::slice::Iter<'a, Finding>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let failures: Vec<_> = self.failures().map(Finding::to_string).collect();
        f.write_str(&failures.join("; "))
    }
}

impl std::error::Error for Findings {}
