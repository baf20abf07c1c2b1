//! A run's progress on stderr: a line that moves for each check on a terminal, and a log elsewhere.

use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use stellar_agent_protocol::printable;
use stellar_agent_verifier::{Check, Progress};

use super::terminal::{Name, Status};

const TICK: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Live {
    screen: MultiProgress,
    lines: [ProgressBar; Check::ALL.len()],
}

impl Live {
    pub fn new() -> Self {
        let screen = MultiProgress::new();
        let line = |check| {
            let line = ProgressBar::new_spinner().with_style(style("{spinner:7}"));
            screen.add(line.with_prefix(Name(check).to_string()))
        };
        Self { lines: Check::ALL.map(line), screen }
    }

    pub fn tell(&self, progress: &Progress) {
        let is_log = self.screen.is_hidden();
        let line = |check: Check| &self.lines[check as usize];
        match progress {
            Progress::Notice(notice) => self.screen.suspend(|| log(printable(notice))),
            Progress::Started(_) if is_log => {}
            Progress::Started(check) => line(*check).enable_steady_tick(TICK),
            Progress::Step(check, doing) if is_log => log(format!("{check}: {}", printable(doing))),
            Progress::Step(check, doing) => line(*check).set_message(printable(doing)),
            Progress::Finished(outcome) if is_log => {
                log(format!("{}: {}", outcome.check, Status(outcome.status)).trim_end());
            }
            Progress::Finished(outcome) => {
                line(outcome.check).set_style(style(&format!("{:7}", outcome.status)));
                line(outcome.check).finish_with_message("");
            }
        }
    }

    /// Makes way for the report.
    pub fn clear(&self) {
        self.lines.iter().for_each(ProgressBar::finish_and_clear);
    }
}

fn style(status: &str) -> ProgressStyle {
    ProgressStyle::with_template(&format!("  {status}  {{prefix}}  {{wide_msg:.dim}}"))
        .expect("the template is fixed")
}

/// A closed stderr must not stop a run that has paid.
pub fn log(line: impl std::fmt::Display) {
    use std::io::Write;
    let _ = writeln!(anstream::stderr(), "{line}");
}
