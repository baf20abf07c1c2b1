//! The validation registry.

use stellar_agent_protocol::{Address, Digest};

use super::contract::Contract;
use super::value::{self, FromValue, address, get, text};
use super::{Call, Refusal, RegistryError};
use crate::rpc::{Start, TopicSegment};
use crate::xdr::ScVal;

/// The most hashes that one read lists: each is a ledger entry, and a call may read only so many.
pub const MAX_REQUESTS_PER_PAGE: u32 = 100;

/// A validator can answer a request only a few times in one ledger.
const EVENTS_PER_PAGE: u32 = 20;
/// A node scans 10,000 ledgers a call, so this covers two months of history.
const MAX_EVENT_PAGES: u32 = 100;

/// The registry of requests to be verified, and their answers.
#[derive(Debug, Clone)]
pub struct ValidationRegistry(pub(super) Contract);

/// The record of one request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ValidationStatus {
    /// The only address that may answer.
    pub validator: Address,
    /// The agent to be verified.
    pub agent_id: u32,
    /// Whether it has been answered. Until then the next three fields are zero or empty.
    pub has_response: bool,
    /// The score, from 0 to 100.
    pub response: u32,
    /// The SHA-256 of the receipt.
    pub response_hash: Digest,
    /// The kind of validation. Its validator chose this text.
    pub tag: String,
    /// The ledger of the latest answer, or else of the request.
    pub last_update: u32,
}

impl FromValue for ValidationStatus {
    fn from_value(value: &ScVal) -> Option<Self> {
        Some(Self {
            validator: get(value, "validator_address")?,
            agent_id: get(value, "agent_id")?,
            has_response: get(value, "has_response")?,
            response: get(value, "response")?,
            response_hash: get(value, "response_hash")?,
            tag: get(value, "tag")?,
            last_update: get(value, "last_update")?,
        })
    }
}

impl ValidationRegistry {
    /// The contract.
    pub fn id(&self) -> Address {
        self.0.id
    }

    /// The record of the request `hash`, if there is one.
    pub async fn status(&self, hash: Digest) -> Result<Option<ValidationStatus>, RegistryError> {
        match self.0.read("get_validation_status", [value::hash(hash)]).await {
            Err(RegistryError::Refused(Refusal::RequestNotFound)) => Ok(None),
            status => status.map(Some),
        }
    }

    /// The requests that name `validator`, oldest first: `limit` of them, or as many as there are
    /// from position `start`. The list only grows, and any agent's owner can add to it.
    pub async fn requests_of_validator(
        &self,
        validator: impl Into<Address>,
        start: u32,
        limit: u32,
    ) -> Result<Vec<Digest>, RegistryError> {
        self.list("get_validator_requests_paginated", address(validator), start, limit).await
    }

    /// As [`requests_of_validator`](Self::requests_of_validator), for the agent `id`.
    pub async fn requests_of_agent(
        &self,
        id: u32,
        start: u32,
        limit: u32,
    ) -> Result<Vec<Digest>, RegistryError> {
        self.list("get_agent_validations_paginated", id.into(), start, limit).await
    }

    async fn list(
        &self,
        function: &'static str,
        of: ScVal,
        start: u32,
        limit: u32,
    ) -> Result<Vec<Digest>, RegistryError> {
        let (mut hashes, end) = (Vec::new(), start.saturating_add(limit));
        for from in (start..end).step_by(MAX_REQUESTS_PER_PAGE as usize) {
            let count = MAX_REQUESTS_PER_PAGE.min(end - from);
            let page: Vec<Digest> =
                self.0.read(function, [of.clone(), from.into(), count.into()]).await?;
            let is_last = page.len() < count as usize;
            hashes.extend(page);
            if is_last {
                break;
            }
        }
        Ok(hashes)
    }

    /// Where the request's document is. Only its event says: `None` once the node has forgotten it.
    pub async fn request_uri(
        &self,
        hash: Digest,
        status: &ValidationStatus,
    ) -> Result<Option<String>, RegistryError> {
        // An answer overwrites the record's note of the request's ledger.
        let since = if status.has_response { 1 } else { status.last_update };
        let data = self.last_event("validation_request", hash, status, since).await?;
        Ok(data.and_then(|data| get(&data, "request_uri")))
    }

    /// Where the receipt of the answer in `status` is. Only its event says: `None` once the node
    /// has forgotten it, and without an answer.
    pub async fn response_uri(
        &self,
        hash: Digest,
        status: &ValidationStatus,
    ) -> Result<Option<String>, RegistryError> {
        if !status.has_response {
            return Ok(None);
        }
        let data = self.last_event("validation_response", hash, status, status.last_update).await?;
        Ok(data.and_then(|data| get(&data, "response_uri")))
    }

    /// The data of the request's last event called `name`, from `since` to its latest update.
    async fn last_event(
        &self,
        name: &'static str,
        hash: Digest,
        status: &ValidationStatus,
        since: u32,
    ) -> Result<Option<ScVal>, RegistryError> {
        let about = [address(status.validator), status.agent_id.into(), value::hash(hash)];
        let topics: Vec<_> =
            [TopicSegment::named(name)].into_iter().chain(about.map(TopicSegment::Is)).collect();
        let (mut start, mut found, last) = (Start::Ledger(since), None, status.last_update);
        for _ in 0..MAX_EVENT_PAGES {
            let page = self.0.events(&start, Some(last), vec![topics.clone()], EVENTS_PER_PAGE);
            let page = match page.await {
                Err(RegistryError::Forgotten { oldest_ledger }) if oldest_ledger > last => break,
                Err(RegistryError::Forgotten { oldest_ledger }) => {
                    start = Start::Ledger(oldest_ledger);
                    continue;
                }
                page => page?,
            };
            if page.latest_ledger < last {
                return Err(RegistryError::Behind(last));
            }
            let is_done = page.scanned_through(EVENTS_PER_PAGE).is_none_or(|it| it >= last);
            found = page.events.into_iter().rfind(|event| event.ledger <= last).or(found);
            if is_done {
                break;
            }
            start = Start::Cursor(page.cursor);
        }
        Ok(found.map(|event| event.value))
    }

    /// Asks `validator` to verify the agent `agent_id`, which `caller` must control.
    pub fn request(
        &self,
        caller: impl Into<Address>,
        validator: impl Into<Address>,
        agent_id: u32,
        request_uri: &str,
        request_hash: Digest,
    ) -> Call<()> {
        let (uri, hash) = (text(request_uri), value::hash(request_hash));
        let args = [address(caller), address(validator), agent_id.into(), uri, hash];
        self.0.call("validation_request", args).appending()
    }

    /// Answers a request that names `caller`, replacing any earlier answer.
    pub fn respond(
        &self,
        caller: impl Into<Address>,
        request_hash: Digest,
        response: u32,
        response_uri: &str,
        response_hash: Digest,
        tag: &str,
    ) -> Call<()> {
        let [request, receipt] = [request_hash, response_hash].map(value::hash);
        let args =
            [address(caller), request, response.into(), text(response_uri), receipt, text(tag)];
        self.0.call("validation_response", args)
    }
}
