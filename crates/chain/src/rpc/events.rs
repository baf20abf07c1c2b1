//! `getEvents`.

use serde::{Deserialize, Serialize, Serializer};
use serde_json::json;
use serde_with::{DefaultOnNull, NoneAsEmptyString, serde_as};
use stellar_agent_protocol::{Address, Digest, Timestamp};

use super::wire::{Number, Xdr};
use super::{Rpc, RpcError, Start};
use crate::convert::{sc_address, symbol, to_base64};
use crate::{Transfer, xdr};

/// Which contract events to list. A node takes five filters, and five items in each list.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(tag = "type", rename = "contract", rename_all = "camelCase")]
pub struct EventFilter {
    /// Events of any of these contracts; of all, if empty.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub contract_ids: Vec<Address>,
    /// Events whose topics fit any of these patterns; all, if empty.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub topics: Vec<Vec<TopicSegment>>,
}

/// One place in a pattern of topics.
#[derive(Debug, Clone)]
pub enum TopicSegment {
    /// This value.
    Is(xdr::ScVal),
    /// Any one value.
    Any,
    /// Any further values. Only at the end; without it, the lengths must match.
    Rest,
}

impl TopicSegment {
    /// The first topic of the event called `name`.
    pub(crate) fn named(name: &'static str) -> Self {
        Self::Is(xdr::ScVal::Symbol(symbol(name)))
    }

    pub(crate) fn holder(address: Address) -> Self {
        Self::Is(xdr::ScVal::Address(sc_address(address)))
    }
}

impl Serialize for TopicSegment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Is(value) => serializer.serialize_str(&to_base64(value)),
            Self::Any => serializer.serialize_str("*"),
            Self::Rest => serializer.serialize_str("**"),
        }
    }
}

/// An event that a contract published.
#[serde_as]
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    /// Unique, and in the order of the chain.
    pub id: String,
    /// The ledger.
    #[serde_as(as = "Number")]
    pub ledger: u32,
    /// When that ledger closed.
    pub ledger_closed_at: Timestamp,
    /// The contract that published it.
    #[serde(default)]
    #[serde_as(as = "NoneAsEmptyString")]
    pub contract_id: Option<Address>,
    /// The hash of the transaction's outermost envelope.
    pub tx_hash: Digest,
    /// Its topics.
    #[serde(default, rename = "topic")]
    #[serde_as(as = "DefaultOnNull<Vec<Xdr>>")]
    pub topics: Vec<xdr::ScVal>,
    /// Its data.
    #[serde_as(as = "Xdr")]
    pub value: xdr::ScVal,
}

impl Event {
    /// The transfer that it reports, as [`Transfer::from_event`] reads it.
    pub fn transfer(&self) -> Option<Transfer> {
        Transfer::from_event_parts(self.contract_id?, &self.topics, &self.value)
    }
}

/// The answer to `getEvents`.
///
/// A node scans at most 10,000 ledgers a call, so a short or empty page is not the end: go on
/// from `cursor` until [`scanned_through`](Self::scanned_through) is far enough.
#[serde_as]
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EventPage {
    /// In the order of the chain.
    #[serde(default)]
    #[serde_as(as = "DefaultOnNull")]
    pub events: Vec<Event>,
    /// Where the next page starts.
    pub cursor: String,
    /// The node's newest ledger.
    #[serde_as(as = "Number")]
    pub latest_ledger: u32,
    /// The oldest ledger that it still has.
    #[serde_as(as = "Number")]
    pub oldest_ledger: u32,
}

impl EventPage {
    /// The last ledger whose events have all been listed, given the `limit` that was asked for.
    /// `None` if the cursor has a form that does not say.
    pub fn scanned_through(&self, limit: u32) -> Option<u32> {
        let ledger = cursor_ledger(&self.cursor)?;
        // A node also ends a page at its limit on bytes, and the cursor is then the last event.
        let stopped_inside = self.events.len() >= limit as usize
            || self.events.last().is_some_and(|event| event.id == self.cursor);
        Some(ledger.saturating_sub(stopped_inside.into()).min(self.latest_ledger))
    }
}

pub(super) fn cursor_ledger(cursor: &str) -> Option<u32> {
    let position: u64 = cursor.split_once('-')?.0.parse().ok()?;
    u32::try_from(position >> 32).ok()
}

impl Rpc {
    /// `getEvents`: up to `limit` events (at most 10,000) that fit any of `filters`.
    ///
    /// `last_ledger` ends the first page's scan early. A node takes no end with a cursor, so later
    /// pages may run past it.
    pub async fn get_events(
        &self,
        start: &Start,
        last_ledger: Option<u32>,
        filters: &[EventFilter],
        limit: u32,
    ) -> Result<EventPage, RpcError> {
        let mut params = start.params(limit);
        params["filters"] = json!(filters);
        if let (Start::Ledger(_), Some(last)) = (start, last_ledger) {
            params["endLedger"] = last.saturating_add(1).into();
        }
        self.call("getEvents", Some(params)).await
    }
}
