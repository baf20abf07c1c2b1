//! The identity registry.

use stellar_agent_protocol::Address;

use super::contract::Contract;
use super::value::{FromValue, address, get, text};
use super::{Call, Refusal, RegistryError};
use crate::rpc::{Event, Start, TopicSegment};

/// An event holds a whole URI, of up to 16 KiB, so a page of these stays near 4 MiB at worst.
const EVENTS_PER_PAGE: u32 = 200;

/// The registry of agents. Their ids count from 0.
#[derive(Debug, Clone)]
pub struct IdentityRegistry(pub(super) Contract);

/// An agent was registered, or given another URI.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AgentChange {
    /// The agent.
    pub agent_id: u32,
    /// Its URI from then on; empty if it was registered without one.
    pub uri: String,
    /// The owner that registered it, or the controller that changed it.
    pub by: Address,
    /// Whether this is its registration.
    pub is_new: bool,
    /// When.
    pub ledger: u32,
}

/// One page of [`IdentityRegistry::changes`].
#[derive(Debug, Clone)]
pub struct AgentChanges {
    /// In the order of the chain.
    pub changes: Vec<AgentChange>,
    /// Where to go on, now or later.
    pub next: Start,
    /// Whether the page reaches the node's latest ledger. An empty page may not.
    pub is_caught_up: bool,
}

impl IdentityRegistry {
    /// The contract.
    pub fn id(&self) -> Address {
        self.0.id
    }

    /// Whether there is such an agent.
    pub async fn exists(&self, id: u32) -> Result<bool, RegistryError> {
        self.0.read("agent_exists", [id.into()]).await
    }

    /// Where the agent's [`Registration`](super::Registration) is, if it exists and has one.
    pub async fn agent_uri(&self, id: u32) -> Result<Option<String>, RegistryError> {
        match self.0.read("agent_uri", [id.into()]).await {
            Err(RegistryError::Refused(Refusal::UriNotSet | Refusal::AgentNotFound)) => Ok(None),
            uri => uri.map(Some),
        }
    }

    /// The agent's owner, if it exists.
    pub async fn owner(&self, id: u32) -> Result<Option<Address>, RegistryError> {
        self.0.read("find_owner", [id.into()]).await
    }

    /// Where the agent is paid, if it exists and says so.
    pub async fn wallet(&self, id: u32) -> Result<Option<Address>, RegistryError> {
        self.0.read("get_agent_wallet", [id.into()]).await
    }

    /// How many agents there are, which is also the next id.
    pub async fn total_agents(&self) -> Result<u32, RegistryError> {
        self.0.read("total_agents", []).await
    }

    /// Whether `who` is the agent's owner, its approved address or an operator of its owner's.
    pub async fn is_controller(
        &self,
        who: impl Into<Address>,
        id: u32,
    ) -> Result<bool, RegistryError> {
        self.0.read("is_authorized_or_owner", [address(who), id.into()]).await
    }

    /// A page of registrations and URI changes from `start` on. A start that the node no longer
    /// has gives [`RegistryError::Forgotten`]: read the agents one by one then.
    pub async fn changes(&self, start: &Start) -> Result<AgentChanges, RegistryError> {
        let topics = ["registered", "uri_updated"]
            .map(|it| vec![TopicSegment::named(it), TopicSegment::Rest]);
        let page = self.0.events(start, None, topics.into(), EVENTS_PER_PAGE).await?;
        let is_short = page.events.len() < EVENTS_PER_PAGE as usize;
        let scanned = page.scanned_through(EVENTS_PER_PAGE);
        let changes: Option<_> = page.events.iter().map(AgentChange::from_event).collect();
        Ok(AgentChanges {
            changes: changes.ok_or(RegistryError::Unexpected("event"))?,
            is_caught_up: is_short && scanned.is_none_or(|it| it >= page.latest_ledger),
            next: Start::Cursor(page.cursor),
        })
    }

    /// Registers a new agent each time it is sent, and gives its id. `caller` becomes its owner
    /// and its wallet.
    pub fn register(&self, caller: impl Into<Address>, uri: &str) -> Call<u32> {
        self.0.call("register_with_uri", [address(caller), text(uri)]).appending()
    }

    /// Points the agent at another registration file.
    pub fn set_agent_uri(&self, caller: impl Into<Address>, id: u32, uri: &str) -> Call<()> {
        self.0.call("set_agent_uri", [address(caller), id.into(), text(uri)])
    }

    /// Changes where the agent is paid. `caller` and `wallet` must both authorize it: either is
    /// the source, and the other a [cosigner](Call::cosigned_by).
    pub fn set_agent_wallet(
        &self,
        caller: impl Into<Address>,
        id: u32,
        wallet: impl Into<Address>,
    ) -> Call<()> {
        self.0.call("set_agent_wallet", [address(caller), id.into(), address(wallet)])
    }
}

impl AgentChange {
    fn from_event(event: &Event) -> Option<Self> {
        let [_, id, by] = event.topics.as_slice() else { return None };
        let first_uri: Option<String> = get(&event.value, "agent_uri");
        Some(Self {
            agent_id: u32::from_value(id)?,
            is_new: first_uri.is_some(),
            uri: first_uri.or_else(|| get(&event.value, "new_uri"))?,
            by: Address::from_value(by)?,
            ledger: event.ledger,
        })
    }
}
