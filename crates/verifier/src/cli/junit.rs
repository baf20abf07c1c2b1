//! A report as JUnit XML: one suite for the provider, and one case for each check.

use anyhow::Result;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use stellar_agent_protocol::printable;
use stellar_agent_verifier::{CheckStatus, Outcome, Report, words};

use super::terminal::Findings;

pub fn xml(report: &Report) -> Result<String> {
    let took = report.checked_at.duration_since(report.started_at).unsigned_abs();
    let mut suite = TestSuite::new(printable(&report.manifest_url));
    suite.set_time(took).add_property(("level", u8::from(report.level()).to_string().as_str()));
    suite.add_test_cases(report.checks.iter().map(case));

    let mut document = quick_junit::Report::new("Provider Standard v1");
    document.set_time(took).add_test_suite(suite);
    Ok(document.to_string()?)
}

fn case(outcome: &Outcome) -> TestCase {
    // quick-junit drops the colours.
    let findings = Findings(outcome).to_string();
    let mut status = match outcome.status {
        CheckStatus::Passed => TestCaseStatus::success(),
        CheckStatus::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        CheckStatus::Skipped => TestCaseStatus::skipped(),
    };
    let is_failed = outcome.status == CheckStatus::Failed;
    if let Some(first) = outcome.findings.first().filter(|_| is_failed) {
        status.set_type(outcome.failed_rules().join(", ")).set_description(&findings);
        status.set_message(format!("[{}] {}", first.rule.id(), printable(&first.message)));
    } else if let Some(reason) = &outcome.reason {
        status.set_message(printable(reason));
    }

    let name = format!("{} {}", outcome.check, words::check(outcome.check));
    let mut case = TestCase::new(name, status);
    case.set_classname("verifier").set_time(outcome.took);
    if !is_failed && !findings.is_empty() {
        case.set_system_out(findings);
    }
    case
}
