//! A job as its buyer knows it.

use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;
use stellar_agent_chain::{Authorization, Settlement, Uncertainty};
use stellar_agent_protocol::{
    Address, Amount, Charge, Charged, JobId, JobStatus, JobView, Network, PaymentReceipt,
    RefundReceipt, Timestamp,
};

/// What a buyer approves. Nothing else is ever signed for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Terms {
    /// Where the provider's manifest was read.
    pub manifest_url: String,
    /// The provider's name for itself, which anyone can choose.
    pub provider: String,
    /// The service's name.
    pub service: String,
    /// The price, in USDC.
    pub price: Amount,
    /// Who is paid.
    pub pay_to: Address,
    /// The network of the payment.
    pub network: Network,
    /// Whether failed work is charged (S3).
    pub charge: Charge,
    /// About how long the signed payment stays valid.
    pub max_timeout_seconds: u32,
}

impl Terms {
    /// Whether they are a plain x402 resource's, whose `service` is a method and a path.
    /// Recovering such a job sends its request again.
    pub fn is_resource(&self) -> bool {
        self.service.contains(' ')
    }
}

/// One purchase. It holds neither the job's token nor its signed payment.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Job {
    /// Its id, here and at the provider.
    pub id: JobId,
    /// When it was approved.
    pub created_at: Timestamp,
    /// What was approved.
    pub terms: Terms,
    /// The one payment that may be signed for it.
    pub authorization: Authorization,
    /// What the chain says of that payment.
    pub payment: Payment,
    /// How it ended at the provider, if it has.
    pub ending: Option<Ending>,
    /// The transaction that gave its price back, once the chain has
    /// [shown it](crate::PaymentClient::check_refund).
    pub refund: Option<Settlement>,
}

/// The provider's claims about payment are left out: `payment` and `receipt` are the chain's.
impl Serialize for Job {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Record<'a> {
            job_id: JobId,
            created_at: Timestamp,
            #[serde(flatten)]
            terms: &'a Terms,
            payer: Address,
            payment: &'static str,
            receipt: Option<PaymentReceipt>,
            refund: Option<Settlement>,
            ending: Option<&'static str>,
            refusal: Option<&'a str>,
            view: Option<JobView>,
        }
        let record = Record {
            job_id: self.id,
            created_at: self.created_at,
            terms: &self.terms,
            payer: self.authorization.payer(),
            payment: self.payment.name(),
            receipt: self.receipt(),
            refund: self.refund,
            ending: self.ending.as_ref().map(Ending::name),
            refusal: match &self.ending {
                Some(Ending::Refused { reason }) => Some(reason),
                _ => None,
            },
            view: self.view(),
        };
        record.serialize(serializer)
    }
}

/// What the chain says of a job's payment. The provider has no say in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Payment {
    /// Not seen on the chain, and not yet shown to have expired.
    /// [`confirm`](crate::PaymentClient::confirm) waits for one or the other.
    Pending,
    /// This job's own payment is on the chain.
    Paid(Settlement),
    /// It expired unspent.
    NotCharged,
    /// This node cannot tell, however long it is given.
    Unknown(Uncertainty),
}

impl Payment {
    /// Whether it is paid or not charged, for good.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Paid(_) | Self::NotCharged)
    }

    /// `pending`, `paid`, `not_charged` or `unknown`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Paid(_) => "paid",
            Self::NotCharged => "not_charged",
            Self::Unknown(_) => "unknown",
        }
    }
}

/// How a job ended at the provider. [`Job::payment`] says what it cost.
#[derive(Debug, Clone)]
pub enum Ending {
    /// It ran, and succeeded or failed. The view's word on payment is only the provider's:
    /// [`Job::view`] has the chain's.
    Finished(Box<JobView>),
    /// The provider turned the paid request down, and is not offered the payment again.
    Refused {
        /// Its x402 reason or problem code.
        reason: String,
    },
    /// The payment expired unspent before the provider gave a final answer.
    Lapsed,
}

impl Ending {
    /// `finished`, `refused` or `lapsed`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Finished(_) => "finished",
            Self::Refused { .. } => "refused",
            Self::Lapsed => "lapsed",
        }
    }
}

impl Job {
    /// How it stands at the provider, in one word: `unfinished`, `succeeded`, `failed`,
    /// `refused` or `lapsed`.
    pub fn state(&self) -> &'static str {
        match &self.ending {
            None => "unfinished",
            Some(Ending::Finished(view)) if view.status == JobStatus::Succeeded => "succeeded",
            Some(Ending::Finished(_)) => "failed",
            Some(Ending::Refused { .. }) => "refused",
            Some(Ending::Lapsed) => "lapsed",
        }
    }

    /// The output, if the job succeeded. It is the provider's text.
    pub fn output(&self) -> Option<&RawValue> {
        self.providers_view()?.output.as_deref()
    }

    /// The provider's final view, with `charged`, `payment` and `refund` as the chain shows them
    /// (J16).
    pub fn view(&self) -> Option<JobView> {
        let (charged, payment) = match self.payment {
            Payment::Paid(_) => (Charged::Yes, self.receipt()),
            Payment::NotCharged => (Charged::No, None),
            Payment::Pending | Payment::Unknown(_) => (Charged::Unknown, None),
        };
        let refund = self.refund.map(|refund| RefundReceipt {
            transaction: refund.transaction,
            amount: self.terms.price,
        });
        Some(JobView { charged, payment, refund, ..self.providers_view()?.clone() })
    }

    /// The transfer that paid for the job, once the chain has shown it.
    pub fn receipt(&self) -> Option<PaymentReceipt> {
        let Payment::Paid(settlement) = self.payment else { return None };
        let transfer = self.authorization.transfer;
        Some(PaymentReceipt {
            network: self.terms.network,
            asset: transfer.asset,
            amount: transfer.amount,
            pay_to: transfer.to,
            payer: transfer.from,
            transaction: settlement.transaction,
            settled_at: settlement.closed_at,
        })
    }

    pub(crate) fn providers_view(&self) -> Option<&JobView> {
        match &self.ending {
            Some(Ending::Finished(view)) => Some(view),
            _ => None,
        }
    }
}
