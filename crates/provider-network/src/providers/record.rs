use serde::{Deserialize, Serialize};
use serde_json::Value;
use stellar_agent_chain::Receiver;
use stellar_agent_protocol::{Amount, Digest, Timestamp};

use crate::{
    ens::NameBinding,
    secrets::{Secret, Secrets},
    usd,
};

/// The number of one registration. Unlike a provider id, it is never used again.
pub type Registration = i64;

/// Where a provider stands with the operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Waiting for the operator.
    Pending,
    /// Calls are routed to it.
    Active,
    /// Stopped by the operator.
    Suspended,
    /// Gone for good. Its id is free, and its books are kept.
    Removed,
}

impl Status {
    /// Its name in the API and in the store.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Active => "active",
            Self::Suspended => "suspended",
            Self::Removed => "removed",
        }
    }
}

/// A provider as it is stored. Callers are shown its [`public_view`](super::public_view).
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Provider {
    /// What its books and health hang on.
    #[serde(skip)]
    pub registration: Registration,
    /// The network's change number when this record was last written.
    #[serde(skip)]
    pub change: i64,
    /// Its public name.
    pub provider_id: String,
    /// Where it stands.
    pub status: Status,
    /// Rises when [what the operator vets](Self::has_terms_of) changes.
    pub terms_version: u32,
    /// A name for people.
    pub label: Option<String>,
    /// Its `/execute` URL.
    pub endpoint_url: String,
    /// The task refs that it serves.
    pub task_refs: Vec<String>,
    /// The tools that it serves.
    pub tool_names: Vec<String>,
    /// The integrations that it serves.
    pub integration_ids: Vec<String>,
    /// Its share of each call, in basis points.
    pub revenue_share_bps: u16,
    /// Its own prices.
    pub offers: Vec<Offer>,
    /// Where it asks to be paid.
    pub payout_address: Option<Receiver>,
    /// The payout address at its last activation. A stolen owner secret cannot change this one.
    pub approved_payout_address: Option<Receiver>,
    /// The time for one attempt.
    pub timeout_ms: u64,
    /// The ENS name that it claims.
    pub ens_name: Option<String>,
    /// The last check of that name. Cleared when the name, endpoint or payout address changes.
    pub name_binding: Option<NameBinding>,
    /// Its last self-test. Cleared when the endpoint changes.
    pub last_self_test: Option<SelfTest>,
    /// Whether it is one of the operator's own.
    pub operator_owned: bool,
    /// The hash of its owner secret.
    pub owner_hash: Digest,
    /// The bearer token for its endpoint, sealed, in hex.
    pub sealed_auth_token: Option<String>,
    /// That token, in a record that came from the [`Directory`](crate::Directory).
    #[serde(skip)]
    pub auth_token: Option<Secret>,
    /// When it registered.
    pub created_at: Timestamp,
    /// When its owner or the operator last changed it.
    pub updated_at: Timestamp,
}

/// A provider's price for one tool or one task ref.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Offer {
    /// The tool, unless it is for a task ref.
    pub tool_name: Option<String>,
    /// The task ref, unless it is for a tool.
    pub task_ref: Option<String>,
    /// A name for people.
    pub title: String,
    /// What it does.
    pub description: Option<String>,
    /// The price of a call.
    #[serde(with = "usd")]
    pub price_usd: Amount,
    /// The JSON Schema of its input.
    pub input_schema: Option<Value>,
    /// The JSON Schema of its output.
    pub output_schema: Option<Value>,
}

/// How an endpoint answered a synthetic job.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct SelfTest {
    /// Whether it delivered.
    pub ok: bool,
    /// When it was asked.
    pub at: Timestamp,
    /// The HTTP status, if it answered.
    pub status: Option<u16>,
    /// How long it took.
    pub duration_ms: u64,
    /// What was wrong.
    pub error: Option<String>,
}

impl Provider {
    /// Whether calls are routed to it.
    pub fn is_active(&self) -> bool {
        self.status == Status::Active
    }

    /// Whether calls and money go where they do for `other`.
    pub fn has_terms_of(&self, other: &Self) -> bool {
        let same = |ours: &[String], theirs: &[String]| {
            ours.len() == theirs.len() && ours.iter().all(|name| theirs.contains(name))
        };
        self.endpoint_url == other.endpoint_url
            && self.payout_address == other.payout_address
            && self.revenue_share_bps == other.revenue_share_bps
            && same(&self.task_refs, &other.task_refs)
            && same(&self.tool_names, &other.tool_names)
            && same(&self.integration_ids, &other.integration_ids)
    }

    pub(super) fn seal_token(&mut self, token: Option<&Secret>, secrets: &Secrets) {
        let seal = |token: &Secret| secrets.seal(&self.token_purpose(), token.expose().as_bytes());
        self.sealed_auth_token = token.map(seal).map(hex::encode);
    }

    /// Fills in [`auth_token`](Self::auth_token). One that was damaged is left out.
    pub(crate) fn with_token_opened(mut self, secrets: &Secrets) -> Self {
        if let Some(sealed) = &self.sealed_auth_token {
            let plain =
                hex::decode(sealed).ok().and_then(|it| secrets.open(&self.token_purpose(), &it));
            self.auth_token = plain.and_then(|plain| str::from_utf8(&plain).ok().map(Into::into));
            if self.auth_token.is_none() {
                let provider = &self.provider_id;
                tracing::error!(
                    provider,
                    "a stored auth_token is damaged; its owner must resend it"
                );
            }
        }
        self
    }

    fn token_purpose(&self) -> String {
        format!("auth_token of {}", self.provider_id)
    }
}
