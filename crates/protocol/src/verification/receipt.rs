//! The verification receipt, and the level that its results earn.

use std::sync::LazyLock;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Map, Value, json};
use serde_with::skip_serializing_none;

use super::Document;
use crate::wire::{inline_schema, integer, optional_integer, string_enum, time_schema};
use crate::{
    AccountId, Digest, InputError, Network, PaymentReceipt, STANDARD, Severity, documents,
    schema::Schema,
};

const RULE: &str = r"^([A-Z][0-9]{1,2}|§[0-9]{1,2}(\.[0-9]{1,2})?)$";

string_enum! {
    /// One of a verifier's seven checks.
    pub enum Check {
        /// The manifest follows §2.
        Manifest = "C1",
        /// The 8004 registration names this manifest and payee.
        Identity = "C2",
        /// Each 402 matches the manifest.
        Challenge = "C3",
        /// A paid job succeeds, and the chain shows its payment.
        PaidCall = "C4",
        /// That job can be fetched again without paying.
        Recovery = "C5",
        /// Errors are well formed and leak nothing.
        Hygiene = "C6",
        /// Load is turned away before payment, never after.
        Load = "C7",
    }
}

string_enum! {
    /// How a check ended.
    pub enum CheckStatus {
        /// No MUST rule was broken.
        Passed = "passed",
        /// The provider broke a MUST rule.
        Failed = "failed",
        /// The check did not run to its end, and earns nothing.
        Skipped = "skipped",
    }
}

string_enum! {
    /// How to read a score.
    #[derive(Default)]
    pub enum ScoreDirection {
        /// 100 is best.
        #[default]
        HigherIsBetter = "higher-is-better",
    }
}

/// A conformance level, 0 to 3 on the wire. Each includes those below it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(into = "u8")]
pub enum Level {
    /// Level 1 was not reached.
    None,
    /// C1 and C6 passed.
    Described,
    /// C3 and C4 passed too.
    Payable,
    /// C5 passed too.
    Recoverable,
}

impl Level {
    /// Every level, lowest first.
    pub const ALL: [Self; 4] = [Self::None, Self::Described, Self::Payable, Self::Recoverable];

    /// The highest level whose checks all passed.
    pub fn earned_by(results: &[CheckResult]) -> Self {
        let passed = |check: &Check| {
            results
                .iter()
                .any(|result| result.check == *check && result.status == CheckStatus::Passed)
        };
        let reached = Self::ALL.into_iter().take_while(|level| level.adds().iter().all(passed));
        reached.last().unwrap_or(Self::None)
    }

    /// The score that goes on chain.
    pub const fn score(self) -> u8 {
        match self {
            Self::None => 0,
            Self::Described => 33,
            Self::Payable => 67,
            Self::Recoverable => 100,
        }
    }

    const fn adds(self) -> &'static [Check] {
        match self {
            Self::None => &[],
            Self::Described => &[Check::Manifest, Check::Hygiene],
            Self::Payable => &[Check::Challenge, Check::PaidCall],
            Self::Recoverable => &[Check::Recovery],
        }
    }
}

impl From<Level> for u8 {
    fn from(level: Level) -> Self {
        level as Self
    }
}

impl<'de> Deserialize<'de> for Level {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let level: usize = integer(deserializer)?;
        Self::ALL
            .get(level)
            .copied()
            .ok_or_else(|| de::Error::custom("expected a level from 0 to 3"))
    }
}

inline_schema!(Level, { "enum": Level::ALL });

/// What a verifier found in one run.
#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("allOf" = Level::ALL.map(|level| {
    when("level", json!(level), json!({ "properties": { "score": { "const": level.score() } } }))
})))]
pub struct VerificationReceipt {
    /// The standard that was checked against.
    #[schemars(extend("const" = STANDARD))]
    pub standard: String,
    /// The provider's id in the Stellar 8004 identity registry. Publishing on chain needs it.
    #[serde(default, deserialize_with = "optional_integer")]
    pub agent_id: Option<u32>,
    /// The provider's network.
    pub network: Network,
    /// The verifier's account.
    pub validator: AccountId,
    /// When the run began.
    #[schemars(schema_with = "time_schema")]
    pub started_at: Timestamp,
    /// When it ended.
    #[schemars(schema_with = "time_schema")]
    pub checked_at: Timestamp,
    /// The highest level whose checks all passed.
    pub level: Level,
    /// That level's score.
    #[serde(deserialize_with = "integer")]
    pub score: u8,
    /// How to read the score.
    pub score_direction: ScoreDirection,
    /// The manifest that was checked.
    pub manifest: CheckedManifest,
    /// C1 to C7, in order.
    #[schemars(transform = checks_in_order)]
    pub results: [CheckResult; 7],
    /// The payment of C4, confirmed on chain.
    pub payment: Option<PaymentReceipt>,
    /// The software that ran the checks.
    pub tool: Option<Tool>,
}

/// `then` applies when the member `field` is `value`.
fn when(field: &str, value: Value, then: Value) -> Value {
    json!({ "if": { "properties": { field: { "const": value } }, "required": [field] }, "then": then })
}

fn checks_in_order(schema: &mut schemars::Schema) {
    let order = Check::ALL.map(|check| json!({ "properties": { "check": { "const": check } } }));
    // Beside `items`, `prefixItems` would exempt these seven from it.
    schema.insert("allOf".to_owned(), json!([{ "prefixItems": order }]));
}

/// The manifest that a receipt is about.
#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CheckedManifest {
    /// Where it was fetched from.
    #[schemars(length(min = 1, max = 2048))]
    pub url: String,
    /// The SHA-256 of its canonical JSON. Absent if it was not JSON.
    pub sha256: Option<Digest>,
}

/// The outcome of one check.
#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("allOf" = CheckStatus::ALL.map(|status| when("status", json!(status), match status {
    CheckStatus::Passed => json!({ "properties": { "failedRules": { "maxItems": 0 } } }),
    CheckStatus::Failed => json!({ "properties": { "failedRules": { "minItems": 1 } } }),
    CheckStatus::Skipped => {
        json!({ "properties": { "failedRules": { "maxItems": 0 } }, "required": ["reason"] })
    }
}))))]
pub struct CheckResult {
    /// Which check.
    pub check: Check,
    /// How it ended.
    pub status: CheckStatus,
    /// The MUST rules that were broken: some exactly when the check failed.
    #[schemars(inner(pattern(RULE)), extend("uniqueItems" = true))]
    pub failed_rules: Vec<String>,
    /// The SHOULD rules that were not met.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(inner(pattern(RULE)), extend("uniqueItems" = true))]
    pub warnings: Vec<String>,
    /// Why the check was skipped.
    #[schemars(length(min = 1, max = 500))]
    pub reason: Option<String>,
    /// What was seen for each rule.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 50))]
    pub findings: Vec<Observation>,
    /// What the check saw, in a shape of its own.
    pub evidence: Option<Map<String, Value>>,
}

/// What a verifier saw of one broken rule.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Observation {
    /// The rule's id, or its section.
    #[schemars(pattern(RULE))]
    pub rule: String,
    /// How much it matters.
    pub severity: Severity,
    /// What was seen.
    #[schemars(length(min = 1, max = 500))]
    pub message: String,
}

/// The software that issued a receipt.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Tool {
    /// Its name.
    #[schemars(length(min = 1, max = 100))]
    pub name: String,
    /// Its version.
    #[schemars(length(min = 1, max = 50))]
    pub version: String,
}

impl Document for VerificationReceipt {
    fn schema() -> &'static Schema {
        static SCHEMA: LazyLock<Schema> = LazyLock::new(documents::compiled::<VerificationReceipt>);
        &SCHEMA
    }

    fn check(&self) -> Result<(), InputError> {
        let earned = Level::earned_by(&self.results);
        if self.level == earned {
            return Ok(());
        }
        Err(InputError::new("/level", format!("the results earn level {}", u8::from(earned))))
    }
}
