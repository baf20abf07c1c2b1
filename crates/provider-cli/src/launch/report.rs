//! What a run did, and what comes next.

use std::fmt;

use serde::Serialize;
use stellar_agent_protocol::{AccountId, Address, Amount, Digest, Hashed, Network};

use super::plan::{Action, Goal};
use super::run::Launch;
use super::standing::{Live, MAX_QUOTED_CHARS, Served};
use crate::output;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Step {
    pub action: Action,
    /// None in a dry run.
    pub transaction: Option<Digest>,
    /// None for a step that cannot be simulated before an earlier one, or without a signature.
    pub max_fee_stroops: Option<u64>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    pub dry_run: bool,
    pub network: Network,
    pub manifest_url: String,
    pub pay_to: Address,
    pub agent_id: Option<u32>,
    pub validator: Option<AccountId>,
    pub request_hash: Option<Digest>,
    pub steps: Vec<Step>,
    pub live: Option<Live>,
    /// Whether the provider must be deployed, or deployed again, before it can be verified.
    pub redeploy: bool,
    pub next: Vec<String>,
}

impl Launch {
    pub(super) async fn report(self) -> Report {
        let Self { order, project, subject, .. } = &self;
        let (mut next, mut live) = (Vec::new(), None);
        if order.common.dry_run {
            next.push("This was a dry run: nothing was signed, sent or saved.".to_owned());
        } else if let (Some(id), false) = (subject.agent_id, order.goal == Goal::Trustline) {
            let served = Served::fetch(&subject.manifest_url).await;
            next.extend(match live.insert(Live::judge(&served, subject, project.network)) {
                Live::Yes => None,
                Live::No(why) => Some(format!(
                    "Deploy now, with provider.agentId {id}: {} is not live ({}).",
                    subject.manifest_url,
                    output::one_line(why, MAX_QUOTED_CHARS)
                )),
                Live::Outdated(why) => {
                    Some(format!("Redeploy now, with provider.agentId {id}: {why}."))
                }
            });
            let ask = project.command_line("request-validation");
            next.push(match (order.validator, self.earlier_request) {
                (None, _) => format!("To be verified: {ask} --validator <its G… account>"),
                (Some(it), Some(_)) => {
                    format!("The verifier was asked before. To ask again: {ask} --validator {it}")
                }
                (Some(_), None) => {
                    "The verifier finds the request on chain, and waits a day for the deploy."
                        .into()
                }
            });
        }
        if !order.common.dry_run {
            next.push(format!("To see where it stands: {}", project.command_line("status")));
        }
        Report {
            dry_run: order.common.dry_run,
            network: project.network,
            manifest_url: subject.manifest_url.clone(),
            pay_to: subject.pay_to,
            agent_id: subject.agent_id,
            validator: order.validator,
            request_hash: self.earlier_request.or(self.request.as_ref().map(Hashed::hash)),
            redeploy: live.as_ref().is_some_and(|live| *live != Live::Yes),
            live,
            next,
            steps: self.steps,
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.steps.is_empty() {
            writeln!(f, "Nothing to send: it is all on chain already.")?;
        }
        for Step { action, transaction, max_fee_stroops } in &self.steps {
            let title = action.title();
            match (transaction, max_fee_stroops.map(Amount::from_units)) {
                (Some(hash), _) => writeln!(f, "Done: {title} (transaction {hash})")?,
                (None, Some(fee)) => writeln!(f, "To do: {title}, for at most {} XLM", fee.usdc())?,
                (None, None) => writeln!(f, "To do: {title}")?,
            }
        }
        let facts = [
            ("Network", Some(output::network(self.network).to_owned())),
            ("Paid to", Some(self.pay_to.to_string())),
            ("Agent id", self.agent_id.map(|id| id.to_string())),
            ("Request hash", self.request_hash.map(|hash| hash.to_string())),
        ];
        let known = facts.into_iter().filter_map(|(label, value)| Some((label, value?)));
        writeln!(f, "\n{}", output::fields(known))?;
        self.next.iter().try_for_each(|line| write!(f, "\n{line}"))
    }
}
