//! Where a provider stands: can it be paid, is it registered, live and verified?

use anyhow::Result;
use futures_util::future::try_join_all;
use serde::Serialize;
use stellar_agent_chain::Trustline;
use stellar_agent_chain::registry::{
    Registries, ValidationStatus, Validator, fetch, verified_level,
};
use stellar_agent_protocol::verification::Level;
use stellar_agent_protocol::{Address, Digest, Manifest, Mode, Network, json, manifest};
use stellar_agent_transport::{Causes, HttpClient};

use super::agent::Agent;

/// Enough of someone else's text to recognize it.
pub(super) const MAX_QUOTED_CHARS: usize = 300;
/// An owner can add requests without end. This is years of daily ones.
const MAX_REQUESTS: u32 = 1_000;
/// Registry reads at once, to stay within a public node's rate limit.
pub(super) const CONCURRENT_READS: usize = 8;

/// What a provider says of itself.
#[derive(Debug, Clone)]
pub struct Subject {
    /// Where buyers find its manifest.
    pub manifest_url: String,
    /// Who is paid.
    pub pay_to: Address,
    /// Its id in the identity registry.
    pub agent_id: Option<u32>,
}

/// Whether `payTo` can receive USDC (P2).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Payee {
    /// It has a trustline, or is a contract and needs none.
    Ready,
    /// The account does not exist.
    NoAccount,
    /// The account has no USDC trustline.
    NoTrustline,
    /// The issuer has frozen its trustline.
    Frozen,
}

/// Whether the registration passes I1 to I3.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case", tag = "state", content = "problem")]
pub enum Registered {
    /// It does.
    Yes,
    /// There is no `provider.agentId`.
    No,
    /// The agent is missing, or is not this provider.
    Mismatched(String),
}

/// Whether the manifest URL serves this provider.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case", tag = "state", content = "problem")]
pub enum Live {
    /// It does.
    Yes,
    /// It serves no valid manifest.
    No(String),
    /// It serves one with another agent id, payee or network: redeploy.
    Outdated(String),
}

/// Whether a validator vouches for the live manifest.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case", tag = "state")]
pub enum Verified {
    /// Its receipt was audited, and covers the manifest that is served now.
    Yes {
        /// What it earned.
        level: Level,
        /// Who says so.
        validator: Address,
    },
    /// Nobody was asked.
    NotRequested,
    /// The latest request has no answer yet.
    Waiting {
        /// Who was asked.
        validator: Address,
    },
    /// The latest request was answered, but gives the live manifest no level.
    No {
        /// Who answered.
        validator: Address,
        /// Why not.
        problem: String,
    },
}

/// All four facts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Standing {
    /// Whether it can be paid.
    pub trustline: Payee,
    /// Whether it is registered.
    pub registered: Registered,
    /// Whether it is deployed.
    pub live: Live,
    /// Whether it is verified.
    pub verified: Verified,
}

/// Reads where `subject` stands. It fails only if the chain cannot be read.
///
/// `guarded` fetches the URLs that the chain names: registration files and receipts.
pub async fn standing(
    registries: &Registries,
    guarded: &HttpClient,
    subject: &Subject,
) -> Result<Standing> {
    let (trustline, registered, served) = tokio::join!(
        payee(registries, subject.pay_to),
        registered(registries, guarded, subject),
        Served::fetch(&subject.manifest_url),
    );
    let live = Live::judge(&served, subject, registries.rpc().network());
    let verified = verified(registries, guarded, subject, served.as_ref().ok()).await?;
    Ok(Standing { trustline: trustline?, registered: registered?, live, verified })
}

pub(super) async fn payee(registries: &Registries, pay_to: Address) -> Result<Payee> {
    let Some(account) = pay_to.account() else { return Ok(Payee::Ready) };
    Ok(match registries.rpc().trustline(account).await? {
        Trustline::Ready { .. } => Payee::Ready,
        Trustline::NoAccount => Payee::NoAccount,
        Trustline::Missing => Payee::NoTrustline,
        Trustline::Frozen => Payee::Frozen,
    })
}

async fn registered(
    registries: &Registries,
    http: &HttpClient,
    subject: &Subject,
) -> Result<Registered> {
    let Some(id) = subject.agent_id else { return Ok(Registered::No) };
    let problem = match Agent::read(registries, http, id).await? {
        None => Some(format!("there is no agent {id} on {} [I2]", registries.rpc().network())),
        Some(agent) => agent
            .listing_problem(&subject.manifest_url)
            .or_else(|| agent.wallet_problem(subject.pay_to)),
    };
    Ok(problem.map_or(Registered::Yes, Registered::Mismatched))
}

/// The manifest that a URL serves now.
pub(super) struct Served {
    manifest: Manifest,
    sha256: Digest,
}

impl Served {
    /// `url` is the operator's own, so it may be anywhere.
    pub async fn fetch(url: &str) -> Result<Self, String> {
        let fetched = fetch(&HttpClient::trusted(), url, manifest::MAX_BYTES).await;
        let (_, body) = fetched.map_err(|error| Causes(&error).to_string())?;
        let manifest =
            Manifest::read(&body, url, Mode::for_url(url)).map_err(|error| error.to_string())?;
        let sha256 = json::parse(&body).and_then(|document| json::canonical_hash(&document));
        Ok(Self { manifest, sha256: sha256.map_err(|error| error.to_string())? })
    }
}

impl Live {
    pub(super) fn judge(
        served: &Result<Served, String>,
        subject: &Subject,
        network: Network,
    ) -> Self {
        let manifest = match served {
            Ok(served) => &served.manifest,
            Err(problem) => return Self::No(problem.clone()),
        };
        let payment = manifest.payment_option();
        if payment.network != network {
            Self::Outdated(format!("the live manifest is for {}", payment.network))
        } else if payment.pay_to != subject.pay_to {
            Self::Outdated(format!("the live manifest's payTo is {}", payment.pay_to))
        } else if manifest.provider.agent_id != subject.agent_id {
            let named = manifest.provider.agent_id.map(|id| format!("agent {id}"));
            Self::Outdated(format!(
                "the live manifest names {}",
                named.as_deref().unwrap_or("no agent")
            ))
        } else {
            Self::Yes
        }
    }
}

/// The agent's latest request, or its latest to `validator`.
pub(super) async fn latest_request(
    registries: &Registries,
    agent_id: u32,
    validator: Option<Address>,
) -> Result<Option<(Digest, ValidationStatus)>> {
    let validation = registries.validation();
    let hashes = validation.requests_of_agent(agent_id, 0, MAX_REQUESTS).await?;
    for batch in hashes.rchunks(CONCURRENT_READS) {
        let records = try_join_all(batch.iter().map(|hash| validation.status(*hash))).await?;
        let mut known = batch.iter().zip(records).filter_map(|(hash, it)| Some((*hash, it?)));
        if let Some(found) = known.rfind(|(_, it)| validator.is_none_or(|v| v == it.validator)) {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

async fn verified(
    registries: &Registries,
    http: &HttpClient,
    subject: &Subject,
    served: Option<&Served>,
) -> Result<Verified> {
    let Some(id) = subject.agent_id else { return Ok(Verified::NotRequested) };
    let Some((_, request)) = latest_request(registries, id, None).await? else {
        return Ok(Verified::NotRequested);
    };
    let validator = request.validator;
    let mut problem = "there is no live manifest to hold the answer to".to_owned();
    if let Some(Served { manifest, sha256 }) = served {
        let validators = Vec::from_iter(validator.account().map(Validator::from));
        let url = &subject.manifest_url;
        problem = match verified_level(registries, http, url, *sha256, manifest, &validators).await
        {
            Ok(Level::None) => format!(
                "the answer (score {}) earned no level, or the manifest has changed since",
                request.response
            ),
            Ok(level) => return Ok(Verified::Yes { level, validator }),
            Err(error) => format!("the answer cannot be audited: {}", Causes(&error)),
        };
    }
    Ok(match request.has_response {
        true => Verified::No { validator, problem },
        false => Verified::Waiting { validator },
    })
}
