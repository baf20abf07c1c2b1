//! Jobs and the budget in words. Nothing here can read a key, a token or a signed payment.

use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::json;
use stellar_agent_payment_client::{Job, Payment, Refusal};
use stellar_agent_protocol::{Amount, JobId};
use stellar_agent_transport::Causes;

use super::tools::{ListJobs, ShowBudget};
use super::{Answer, Call, local_fault};
use crate::content::{self, fenced};

impl Call<'_> {
    pub(super) async fn list_jobs(&self, arguments: ListJobs) -> Answer<CallToolResult> {
        let journal = self.bridge.client.journal();
        let jobs = journal.latest(arguments.limit.get()).await.map_err(local_fault)?;
        let entries: Vec<_> = jobs.iter().map(entry).collect();
        let text = match entries.len() {
            0 => "This wallet has bought nothing yet.".to_owned(),
            _ => format!("Newest first. collect_job gives a result.\n\n{}", entries.join("\n\n")),
        };
        Ok(CallToolResult::success(vec![ContentBlock::text(text)]))
    }

    pub(super) async fn show_budget(&self, _: ShowBudget) -> Answer<CallToolResult> {
        let (wallet, client) = (&self.bridge.wallet, &self.bridge.client);
        let (policy, budget) = tokio::join!(wallet.policy(), client.budget());
        let (policy, budget) = (policy.map_err(local_fault)?, budget.map_err(local_fault)?);
        let usdc = |amount: Amount| amount.usdc().to_string();
        Ok(CallToolResult::structured(json!({
            "currency": "USDC",
            "network": client.rpc().network(),
            "period": "the last 24 hours",
            "spent": usdc(budget.spent),
            "held": usdc(budget.held),
            "left": usdc(budget.left),
            "maxPerDay": usdc(policy.max_per_day),
            "maxPerPayment": usdc(policy.max_per_payment),
            "autoApprove": usdc(policy.auto_approve),
        })))
    }
}

fn entry(job: &Job) -> String {
    let (state, terms) = (job.state(), &job.terms);
    let source = json!({
        "provider": terms.provider, "manifest_url": terms.manifest_url, "service": terms.service,
    });
    format!(
        "{} Started {}; {state}.\n{}",
        receipt(job),
        job.created_at,
        fenced(&source.to_string())
    )
}

/// What the chain shows of a job's payment.
pub(super) fn receipt(job: &Job) -> String {
    let (price, payee) = (job.terms.price.usdc(), job.terms.pay_to);
    let payment = match job.payment {
        Payment::Paid(settlement) => {
            format!("Paid {price} USDC to {payee} in transaction {}", settlement.transaction)
        }
        Payment::NotCharged => "Not charged".to_owned(),
        Payment::Pending => format!(
            "No payment is confirmed yet; {price} USDC was counted against the daily limit when it \
             was signed"
        ),
        Payment::Unknown(_) => format!("The RPC node cannot tell whether {price} USDC was paid"),
    };
    format!("Job {}: {payment}.", job.id)
}

pub(super) fn refusal(refusal: &Refusal) -> CallToolResult {
    let ours = format!(
        "Nothing was paid: {refusal}. Tell the user, and do not change the wallet's policy yourself."
    );
    // An audit's findings can quote what a provider published.
    match std::error::Error::source(refusal) {
        Some(_) => content::error_quoting(&ours, &Causes(refusal).to_string()),
        None => content::error(ours),
    }
}

pub(super) fn unfinished(id: JobId, step: &str) -> String {
    format!(
        "Job {id} is not finished yet ({step}). It has not failed, so do not buy it elsewhere. \
         Call collect_job with {{\"job_id\": \"{id}\"}}, or repeat this call with the same \
         arguments; neither pays again."
    )
}
