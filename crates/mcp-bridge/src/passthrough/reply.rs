//! What the caller is told about a job. Nothing here asks for a payment.

use rmcp::model::{CallToolResult, ContentBlock, JsonObject};
use serde_json::{Value, json};
use stellar_agent_payment_client::Trouble;
use stellar_agent_protocol::x402::SettleResponse;
use stellar_agent_protocol::{Charged, JobView};

use super::relay::{Outcome, describe};
use super::ticket::Ticket;
use super::tools::COLLECT;
use crate::content;

/// Where a result carries its receipt.
const RECEIPT_KEY: &str = "x402/payment-response";
const DELIVERY_RECEIPT_KEY: &str = "stellar-agent-services/delivery-receipt";
const REPEAT: &str = "repeat the call with the same payment and arguments";

/// `schema` is the tool's output schema, if it declares one.
pub(super) async fn of(
    outcome: Outcome,
    ticket: &Ticket,
    schema: Option<&Value>,
) -> CallToolResult {
    let job = ticket.job_id();
    let collect = || format!("call {COLLECT} with {}", json!({ "ticket": ticket.to_string() }));
    match outcome {
        Outcome::Finished(view) => {
            let result = match (&view.output, &view.error) {
                (Some(output), _) => content::output(output, schema, Vec::new()).await,
                (None, Some(problem)) => content::problem("The job failed.", problem),
                (None, None) => content::error("The job failed."),
            };
            with_receipt(result, &view)
        }
        Outcome::Working(view) => {
            let (state, collect) = (describe(&view), collect());
            let text =
                format!("{state}. Do not pay again. For its result, {collect}, or {REPEAT}.");
            with_receipt(content::error(text), &view)
        }
        Outcome::Unknown(trouble) => {
            let cause = match trouble {
                Some(Trouble::Problem(_)) | None => "the provider gave no clear answer".to_owned(),
                Some(trouble) => trouble.to_string(),
            };
            content::error(format!(
                "The outcome of job {job} is unknown: {cause}. The payment may have been taken, so \
                 do not pay again: {REPEAT}, or {}.",
                collect()
            ))
        }
        Outcome::NotFound => content::error(format!(
            "The provider knows no job {job}. It has expired, or the payment never arrived: \
             {REPEAT} to find out."
        )),
        Outcome::PaymentUsed => content::error(
            "This payment belongs to another job (payment_already_used). To get that job's result, \
             send the first call again unchanged: the same arguments, and the whole payment with \
             its extensions.",
        ),
        Outcome::PaymentRefused { reason } | Outcome::Refused { reason } => content::error_quoting(
            "The provider refused this call, and has no job for it.",
            &reason,
        ),
    }
}

pub(super) fn provider_not_listed() -> CallToolResult {
    content::error(
        "This tool's provider is not listed here now, so nothing was sent. An earlier copy of the \
         call may have been paid for: do not pay again, but repeat it unchanged later.",
    )
}

/// Without the secret, a job would open to anyone who read its payment on the chain.
pub(super) fn secret_not_echoed() -> CallToolResult {
    content::error(
        "The payment lacks the challenge's `job-secret` extension, which keeps the result private, \
         so it was not sent (extension_echo_mismatch). Do not pay again: repeat the call with the \
         challenge's `extensions` copied into this payment.",
    )
}

/// A receipt is the provider's claim. The payer's own wallet can check it on the chain.
fn with_receipt(mut result: CallToolResult, view: &JobView) -> CallToolResult {
    let charge = match (view.charged, view.payment) {
        (_, Some(paid)) => {
            let receipt = SettleResponse::settled(paid.network, paid.transaction, paid.payer);
            let mut meta = JsonObject::from_iter([(RECEIPT_KEY.to_owned(), json!(receipt))]);
            let delivery = view.delivery_receipt.as_ref().and_then(|it| it.get().parse().ok());
            meta.extend(delivery.map(|delivery| (DELIVERY_RECEIPT_KEY.to_owned(), delivery)));
            result.meta = Some(meta.into());
            format!("it charged {} USDC in transaction {}", paid.amount.usdc(), paid.transaction)
        }
        (Charged::Yes, None) => "it has charged".to_owned(),
        (Charged::No, None) => "it has not charged".to_owned(),
        (Charged::Unknown, None) => "the payment is not decided yet".to_owned(),
    };
    let note = format!("Job {}. The provider says that {charge}.", view.job_id);
    result.content.push(ContentBlock::text(note));
    result
}
