//! Jobs as a buyer sees them: states, the job view and the payment receipt (§5.5–§5.7).

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Map, Value, value::RawValue};

use crate::wire::{inline_schema, integer, string_enum, time_schema};
use crate::{Address, Amount, Digest, JobId, JobToken, Network, Problem};

string_enum! {
    /// When a service takes its price (§3.2).
    #[derive(Default)]
    pub enum Charge {
        /// Before the work. Failed work is charged.
        #[default]
        Upfront = "upfront",
        /// After the work, once its output has passed the output schema. Failed work is free.
        OnSuccess = "on-success",
    }
}

string_enum! {
    /// Where a job stands (§5.6).
    pub enum JobStatus {
        /// Waiting for its turn.
        Queued = "queued",
        /// Being worked on.
        Running = "running",
        /// Nobody knows yet whether the payment landed. The chain will decide (J13).
        PaymentUncertain = "payment_uncertain",
        /// Paid for, with an output. Final.
        Succeeded = "succeeded",
        /// Over, with no output. Final.
        Failed = "failed",
    }
}

string_enum! {
    /// Why a job failed (§6).
    pub enum FailureCode {
        /// The service reported an error.
        ServiceFailed = "service_failed",
        /// The service's output did not match its output schema.
        OutputInvalid = "output_invalid",
        /// The job did not start or finish in time.
        Timeout = "timeout",
        /// The payment did not settle.
        PaymentFailed = "payment_failed",
    }
}

impl JobStatus {
    /// Whether the job is over (J12).
    pub const fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }

    /// Whether a job may be created in this state.
    pub const fn may_be_first(self) -> bool {
        !matches!(self, Self::Succeeded)
    }

    /// Whether a job may go from this state to `next` in one step.
    pub const fn may_become(self, next: Self, charge: Charge) -> bool {
        matches!(
            (self, next, charge),
            (Self::Queued, Self::Running, _)
                | (Self::Running, Self::Succeeded | Self::Failed, _)
                | (Self::Running, Self::PaymentUncertain, Charge::OnSuccess)
                | (Self::PaymentUncertain, Self::Queued | Self::Succeeded | Self::Failed, _)
        )
    }
}

/// Whether the buyer has paid: `false`, `true` or `"unknown"` on the wire.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Charged {
    /// No money has moved.
    No,
    /// The payment settled.
    Yes,
    /// The payment may or may not have settled.
    Unknown,
}

impl Charged {
    /// What a job in this state must report (§5.6). `failure` is the code of a failed job.
    pub const fn of(status: JobStatus, charge: Charge, failure: Option<FailureCode>) -> Self {
        match (status, charge, failure) {
            (JobStatus::PaymentUncertain, ..) => Self::Unknown,
            (JobStatus::Failed, _, Some(FailureCode::PaymentFailed)) => Self::No,
            (JobStatus::Succeeded, ..) | (_, Charge::Upfront, _) => Self::Yes,
            (_, Charge::OnSuccess, _) => Self::No,
        }
    }
}

impl Serialize for Charged {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::No => serializer.serialize_bool(false),
            Self::Yes => serializer.serialize_bool(true),
            Self::Unknown => serializer.serialize_str("unknown"),
        }
    }
}

impl<'de> Deserialize<'de> for Charged {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Bool(false) => Ok(Self::No),
            Value::Bool(true) => Ok(Self::Yes),
            Value::String(text) if text == "unknown" => Ok(Self::Unknown),
            _ => Err(de::Error::custom(r#"expected true, false or "unknown""#)),
        }
    }
}

inline_schema!(Charged, { "enum": [true, false, "unknown"] });

/// A job, as all three job endpoints show it (§5.5).
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobView {
    /// The job's id.
    pub job_id: JobId,
    /// The name of the service.
    pub service: String,
    /// Where the job stands.
    pub status: JobStatus,
    /// When the service takes its price.
    pub charge: Charge,
    /// Whether the buyer has paid.
    pub charged: Charged,
    /// When the job was accepted.
    #[schemars(schema_with = "time_schema")]
    pub created_at: Timestamp,
    /// When the job last changed.
    #[schemars(schema_with = "time_schema")]
    pub updated_at: Timestamp,
    /// The job stays readable until then.
    #[schemars(schema_with = "time_schema")]
    pub expires_at: Timestamp,
    /// The result of a succeeded job. check-status leaves it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Map<String, Value>>")]
    pub output: Option<Box<RawValue>>,
    /// Why a failed job failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Problem>,
    /// The provider's receipt, once the job is charged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub payment: Option<PaymentReceipt>,
    /// The provider's claim to have given the price back. The standard has no such field, so it
    /// is not in the schema, and one of another shape is ignored.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "own_refund")]
    #[schemars(skip)]
    pub refund: Option<RefundReceipt>,
    /// A provider network's signed statement of who delivered the output. The standard has no
    /// such field, so it is not in the schema, and it is passed on unread.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub delivery_receipt: Option<Box<RawValue>>,
    /// A queued job's place in line (Q5).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<QueuePlace>,
    /// The token that the provider made for a buyer who sent none. Shown once (J2).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job_token: Option<JobToken>,
}

/// A queued job's place in line.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QueuePlace {
    /// 1 is next.
    #[serde(deserialize_with = "integer")]
    #[schemars(range(min = 1))]
    pub position: u64,
    /// When the job is expected to start.
    #[schemars(schema_with = "time_schema")]
    pub estimated_start_at: Timestamp,
}

/// A provider's claim that a job was paid (§5.7). Only the chain can confirm it (J16).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PaymentReceipt {
    /// The network that the transfer is on.
    pub network: Network,
    /// The asset contract.
    #[schemars(pattern("^C[A-D][A-Z2-7]{54}$"))]
    pub asset: Address,
    /// The price paid, in base units.
    pub amount: Amount,
    /// Who was paid.
    pub pay_to: Address,
    /// Who paid.
    pub payer: Address,
    /// The hash of the transaction that holds the transfer.
    pub transaction: Digest,
    /// When the transfer settled.
    #[schemars(schema_with = "time_schema")]
    pub settled_at: Timestamp,
}

/// A provider's claim that a job's price was given back. Only the chain can confirm it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct RefundReceipt {
    /// The hash of the transaction that holds the transfer.
    pub transaction: Digest,
    /// What was given back, in base units.
    pub amount: Amount,
}

fn own_refund<'de, D: Deserializer<'de>>(from: D) -> Result<Option<RefundReceipt>, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(from)?).ok())
}
