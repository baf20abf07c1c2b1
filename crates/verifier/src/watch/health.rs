//! The watcher's own problems, in words fit to publish. The details go to the log.

use std::collections::BTreeSet;
use std::error::Error;

use parking_lot::Mutex;
use stellar_agent_transport::Causes;

use super::retry::Setback;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Problem {
    Registry,
    PayerLow,
    DailyLimit,
    PublicUrl,
    Signer,
    Submission,
    Storage,
}

impl Problem {
    pub const fn in_words(self) -> &'static str {
        match self {
            Self::Registry => "The verifier cannot read the chain.",
            Self::PayerLow => "The verifier's test payer holds too little USDC and needs funding.",
            Self::DailyLimit => "The verifier has reached its daily spend limit.",
            Self::PublicUrl => "The verifier's public URL does not serve its receipts.",
            Self::Signer => "The verifier cannot sign with its validator key.",
            Self::Submission => "The network has not accepted the verifier's response.",
            Self::Storage => "The verifier cannot use its data folder.",
        }
    }
}

impl From<Problem> for Setback {
    fn from(problem: Problem) -> Self {
        Self::Later(problem.in_words().to_owned())
    }
}

#[derive(Debug, Default)]
pub(super) struct Health(Mutex<BTreeSet<Problem>>);

impl Health {
    /// Notes `problem`, and logs what caused it.
    pub fn fail(&self, problem: Problem, error: &(dyn Error + Send + Sync + 'static)) -> Problem {
        tracing::warn!(error = %Causes(error), "{}", problem.in_words());
        self.0.lock().insert(problem);
        problem
    }

    pub fn set(&self, problem: Problem, is_present: bool) {
        if !is_present {
            self.0.lock().remove(&problem);
        } else if self.0.lock().insert(problem) {
            tracing::warn!("{}", problem.in_words());
        }
    }

    /// An answer is on chain, so whatever kept it off no longer matters.
    pub fn clear_publishing(&self) {
        let ended = [Problem::PublicUrl, Problem::Signer, Problem::Submission];
        self.0.lock().retain(|problem| !ended.contains(problem));
    }

    pub fn problems(&self) -> Vec<Problem> {
        self.0.lock().iter().copied().collect()
    }

    /// The problem that keeps every waiting request from its turn, if there is one.
    pub fn stoppage(&self) -> Option<Problem> {
        let problems = self.0.lock();
        [Problem::PayerLow, Problem::DailyLimit].into_iter().find(|it| problems.contains(it))
    }
}
