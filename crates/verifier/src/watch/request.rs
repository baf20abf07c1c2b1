//! What the watcher remembers of one validation request.
//!
//! ```text
//! waiting ──a run gives a receipt──► publishing ──the registry shows it──► answered
//!    │  ◄──the receipt grew too old──────┘
//!    ├──someone else answered─────────────────────────────────────────────► answered
//!    └──► refused
//! ```

use std::time::Duration;

use serde::{Deserialize, Serialize};
use stellar_agent_protocol::{Address, Digest, Timestamp};

/// Where a request stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Stage {
    Waiting,
    Publishing,
    Answered,
    Refused,
}

impl Stage {
    pub const ALL: [Self; 4] = [Self::Waiting, Self::Publishing, Self::Answered, Self::Refused];

    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Publishing => "publishing",
            Self::Answered => "answered",
            Self::Refused => "refused",
        }
    }
}

/// A signed response that may have reached the network.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Sent {
    pub envelope: String,
    /// The latest ledger before it was first sent.
    pub since_ledger: u32,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Request {
    pub hash: Digest,
    pub agent_id: Option<u32>,
    /// The agent's owner when the request was found. Owners take turns.
    pub owner: Option<Address>,
    pub stage: Stage,
    pub found_at: Timestamp,
    pub next_try: Timestamp,
    /// Tries in this stage that led nowhere. Each doubles the pause.
    pub tries: u32,
    /// Runs that gave no result worth publishing.
    pub runs: u32,
    /// The manifest that the request's document names, kept because RPC nodes forget the document.
    pub asked_url: Option<String>,
    /// Why it is not answered. Public, so it never quotes a stranger or one of our own errors.
    pub reason: Option<String>,
    /// The receipt being published or, once answered, the one of ours that the registry anchors.
    pub receipt: Option<Digest>,
    pub sent: Option<Sent>,
}

impl Request {
    pub fn new(hash: Digest, now: Timestamp) -> Self {
        Self {
            hash,
            agent_id: None,
            owner: None,
            stage: Stage::Waiting,
            found_at: now,
            next_try: now,
            tries: 0,
            runs: 0,
            asked_url: None,
            reason: None,
            receipt: None,
            sent: None,
        }
    }

    pub fn wait_until(&mut self, next_try: Timestamp, reason: impl Into<String>) {
        (self.next_try, self.reason) = (next_try, Some(reason.into()));
    }

    pub fn refuse(&mut self, reason: impl Into<String>) {
        self.enter(Stage::Refused, None);
        self.reason = Some(reason.into());
    }

    pub fn publish(&mut self, receipt: Digest, now: Timestamp) {
        self.enter(Stage::Publishing, Some(receipt));
        self.next_try = now;
    }

    pub fn check_again(&mut self, next_try: Timestamp, reason: &str) {
        self.enter(Stage::Waiting, None);
        self.runs = 0;
        self.wait_until(next_try, reason);
    }

    pub fn answered_with(&mut self, receipt: Digest) {
        self.enter(Stage::Answered, Some(receipt));
    }

    pub fn answered_elsewhere(&mut self) {
        self.enter(Stage::Answered, None);
        self.reason = Some("The registry holds an answer that this watcher did not send.".into());
    }

    fn enter(&mut self, stage: Stage, receipt: Option<Digest>) {
        (self.stage, self.receipt) = (stage, receipt);
        (self.tries, self.reason, self.sent) = (0, None, None);
    }
}

/// `pause` after `time`, or the end of time.
pub(super) fn after(time: Timestamp, pause: Duration) -> Timestamp {
    time.checked_add(pause).unwrap_or(Timestamp::MAX)
}
