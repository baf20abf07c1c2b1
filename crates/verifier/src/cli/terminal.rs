//! The report that a developer reads. Every text that a provider could have touched passes
//! through [`printable`].

use std::fmt::{self, Display, Formatter};

use anstyle::{AnsiColor, Style};
use stellar_agent_protocol::printable;
use stellar_agent_verifier::{Check, CheckStatus, Finding, Outcome, Report, Rule, Severity, words};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
const GREEN: Style = AnsiColor::Green.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();
const RED: Style = AnsiColor::Red.on_default().bold();

/// One mistake often shows in every service, and a few cases of it say enough.
const CASES_PER_RULE: usize = 3;
/// About three lines: a request with its headers and the start of its body.
const QUOTE_CHARS: usize = 300;

/// The whole report: findings, then the verdict, where the eye lands when the run ends.
pub struct Readable<'a>(pub &'a Report);

/// One check's findings, each rule once.
pub struct Findings<'a>(pub &'a Outcome);

/// A check's id and name, padded to a column.
pub struct Name(pub Check);

/// A status in its colour, padded to a column.
pub struct Status(pub CheckStatus);

impl Display for Readable<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let report = self.0;
        for outcome in &report.checks {
            Findings(outcome).fmt(f)?;
        }
        if let Some((manifest, network)) = report.manifest.as_ref().zip(report.network) {
            let name = printable(&manifest.provider.name);
            writeln!(f, "{BOLD}{name}{BOLD:#}, on {}", words::network(network))?;
        }
        writeln!(f, "{}\n", printable(&report.manifest_url))?;
        for outcome in &report.checks {
            let (status, name) = (Status(outcome.status), Name(outcome.check));
            let line = format!("  {status}  {name}  {}", remark(outcome));
            writeln!(f, "{}", line.trim_end())?;
        }
        let level = report.level();
        writeln!(f, "\n{BOLD}{}{BOLD:#} (score {})", words::level(level), level.score())
    }
}

/// The rules that a check found broken, or why it did not run.
fn remark(outcome: &Outcome) -> String {
    let mut parts = Vec::new();
    for (verb, rules) in [("breaks", outcome.failed_rules()), ("warns of", outcome.warnings())] {
        if !rules.is_empty() {
            parts.push(format!("{verb} {}", rules.join(", ")));
        }
    }
    parts.extend(outcome.reason.as_deref().map(printable));
    if let Some(reason) = words::unpaid_part(&outcome.evidence) {
        parts.push(format!("without paid jobs: {}", printable(reason)));
    }
    parts.join("; ")
}

impl Display for Findings<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Outcome { check, findings, .. } = self.0;
        let mut shown: Vec<(Rule, Severity)> = Vec::new();
        for &Finding { rule, severity, .. } in findings {
            if shown.contains(&(rule, severity)) {
                continue;
            }
            shown.push((rule, severity));
            let (style, label) = match severity {
                Severity::Fail => (RED, "failure"),
                Severity::Warn => (YELLOW, "warning"),
            };
            let (id, name) = (rule.id(), words::check(*check));
            writeln!(f, "{style}{label} [{id}]{style:#} in {check} {name}")?;
            row(f, "rule", format_args!("{BOLD}{}{BOLD:#}", rule.in_words()))?;

            let mut cases = findings.iter().filter(|it| (it.rule, it.severity) == (rule, severity));
            for case in cases.by_ref().take(CASES_PER_RULE) {
                row(f, "found", printable(&case.message))?;
                for (label, text) in [("sent", &case.sent), ("seen", &case.seen)] {
                    text.iter().try_for_each(|text| row(f, label, quote(text)))?;
                }
            }
            if let more @ 1.. = cases.count() {
                row(f, "", format_args!("and {more} more, which --json lists"))?;
            }
            row(f, "fix", format_args!("{}\n", rule.fix()))?;
        }
        Ok(())
    }
}

fn quote(text: &str) -> String {
    match text.char_indices().nth(QUOTE_CHARS) {
        Some((end, _)) => printable(&text[..end]) + "…",
        None => printable(text),
    }
}

fn row(f: &mut Formatter<'_>, label: &str, text: impl Display) -> fmt::Result {
    writeln!(f, "  {DIM}{label:5}{DIM:#}  {text}")
}

impl Display for Name {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:9}", self.0, words::check(self.0))
    }
}

impl Display for Status {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (style, padding) = match self.0 {
            CheckStatus::Passed => (GREEN, " "),
            CheckStatus::Failed => (RED, " "),
            CheckStatus::Skipped => (DIM, ""),
        };
        write!(f, "{style}{}{style:#}{padding}", self.0)
    }
}
