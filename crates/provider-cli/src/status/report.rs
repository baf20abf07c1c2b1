//! The status, for people and as JSON.

use std::fmt::{self, Display, Formatter};

use serde::Serialize;
use stellar_agent_protocol::{Address, Network};
use stellar_agent_verifier::words;

use super::next::Next;
use crate::launch::{Live, Payee, Registered, Standing, Verified};
use crate::output::{fields, network, one_line};

/// Room for two URLs. A problem may quote a server or the chain.
const PROBLEM_CHARS: usize = 400;

#[derive(Serialize)]
pub struct Report {
    pub running: Option<Running>,
    #[serde(flatten)]
    pub stage: Stage,
    pub next: Next,
}

/// What answers, and where.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case", tag = "as", content = "url")]
pub enum Running {
    Dev(String),
    Provider(String),
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Stage {
    /// It has no payee or no public address yet.
    Local { missing: Vec<String> },
    OnChain {
        network: Network,
        manifest_url: String,
        pay_to: Address,
        agent_id: Option<u32>,
        #[serde(flatten)]
        standing: Standing,
    },
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let is_live =
            matches!(&self.stage, Stage::OnChain { standing, .. } if standing.live == Live::Yes);
        let running = match &self.running {
            Some(Running::Dev(url)) => format!("yes, under `provider-kit dev`: {url}"),
            Some(Running::Provider(url)) => format!("yes, at {url}"),
            None if is_live => "yes, at its public address".to_owned(),
            None => "no".to_owned(),
        };
        let mut rows = Vec::new();
        let facts = match &self.stage {
            Stage::Local { .. } => ["not yet"; 4].map(str::to_owned),
            Stage::OnChain { network: on, manifest_url, pay_to, agent_id, standing } => {
                rows.push(("Network", network(*on).to_owned()));
                [
                    trustline(standing.trustline, *pay_to),
                    registered(&standing.registered, *agent_id),
                    live(&standing.live, manifest_url),
                    verified(&standing.verified),
                ]
            }
        };
        rows.push(("Running", running));
        rows.extend(["Trustline", "Registered", "Live", "Verified"].into_iter().zip(facts));
        write!(f, "{}\n\nNext, {}:\n  {}", fields(rows), self.next.why, self.next.command)
    }
}

fn no(problem: &str) -> String {
    format!("no: {}", one_line(problem, PROBLEM_CHARS))
}

fn trustline(payee: Payee, pay_to: Address) -> String {
    match payee {
        Payee::Ready => format!("yes, {pay_to} can receive USDC"),
        Payee::NoAccount => format!("no: the account {pay_to} does not exist"),
        Payee::NoTrustline => format!("no: {pay_to} cannot receive USDC"),
        Payee::Frozen => format!("no: the issuer of USDC has frozen {pay_to}"),
    }
}

fn registered(registered: &Registered, agent_id: Option<u32>) -> String {
    match (registered, agent_id) {
        (Registered::Yes, Some(id)) => format!("yes, as agent {id}"),
        (Registered::Mismatched(problem), _) => no(problem),
        _ => "no".to_owned(),
    }
}

fn live(live: &Live, manifest_url: &str) -> String {
    match live {
        Live::Yes => format!("yes, at {manifest_url}"),
        Live::No(problem) => no(problem),
        Live::Outdated(problem) => format!("out of date: {}", one_line(problem, PROBLEM_CHARS)),
    }
}

fn verified(verified: &Verified) -> String {
    match verified {
        Verified::Yes { level, validator } => {
            format!("yes, by {validator}: {}", words::level(*level))
        }
        Verified::NotRequested => "no: no validator was asked".to_owned(),
        Verified::Waiting { validator } => format!("waiting for {validator}"),
        Verified::No { problem, .. } => no(problem),
    }
}
