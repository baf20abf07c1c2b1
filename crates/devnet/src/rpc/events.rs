//! `getEvents`.

use serde::Deserialize;
use serde_json::{Value, json};
use stellar_xdr::{ContractEvent, ContractEventBody, ContractEventType, ContractId, ScVal};

use super::{
    Answer, RpcError, merge,
    paging::{self, Paging, Start},
    transactions::encode_all,
};
use crate::{
    codec,
    history::{ClosedLedger, Position, RecordedEvent},
    node::Node,
};

// Stellar RPC's limits.
const DEFAULT_EVENTS: usize = 100;
const MAX_EVENTS: usize = 10_000;
const MAX_SCANNED_LEDGERS: u32 = 10_000;
/// Filters in a request; also contract ids, and topic patterns, in a filter.
const MAX_ALTERNATIVES: usize = 5;
const MAX_SEGMENTS: usize = 4;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    #[serde(flatten)]
    paging: Paging,
    end_ledger: Option<u32>,
    filters: Option<Vec<FilterText>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FilterText {
    r#type: Option<String>,
    contract_ids: Option<Vec<String>>,
    topics: Option<Vec<Vec<String>>>,
}

/// An empty list matches anything.
struct Filter {
    types: Vec<ContractEventType>,
    contracts: Vec<ContractId>,
    topics: Vec<Pattern>,
}

struct Pattern {
    /// `None` is `*`.
    segments: Vec<Option<ScVal>>,
    /// Ends in `**`.
    is_open: bool,
}

pub fn list(node: &Node, request: Request) -> Answer {
    let limit = node.faults.page_limit(request.paging.limit(DEFAULT_EVENTS, MAX_EVENTS)?);
    let filters = alternatives("filters", request.filters, Filter::parse);
    let filters = filters.map_err(RpcError::invalid_params)?;
    let end_ledger = request.end_ledger.filter(|ledger| *ledger > 0);
    let (first, after) = match (request.paging.start(read_cursor)?, end_ledger) {
        (Start::Ledger(first), Some(end)) if end < first => {
            return Err(RpcError::invalid_params("endLedger must not be before startLedger"));
        }
        (Start::Ledger(first), _) => (first, None),
        (Start::After(cursor), None) => (cursor.ledger, Some(cursor)),
        (Start::After(_), Some(_)) => {
            return Err(RpcError::invalid_params("ledger ranges and cursor cannot both be set"));
        }
    };
    let end = first.saturating_add(MAX_SCANNED_LEDGERS).min(end_ledger.unwrap_or(u32::MAX));
    let (view, ledgers) = node.read(|history, view| {
        let scanned = history.range(first, view.latest.sequence().min(end - 1));
        scanned.filter(|ledger| !ledger.events.is_empty()).cloned().collect::<Vec<_>>()
    });
    paging::check_in_window(&view, first)?;

    let page: Vec<_> = ledgers
        .iter()
        .flat_map(|ledger| ledger.events.iter().map(move |event| (ledger, event)))
        .filter(|(_, it)| Some(it.position) > after)
        .filter(|(_, it)| any_or_empty(&filters, |filter| filter.matches(&it.event)))
        .take(limit)
        .collect();
    let cursor = match page.last().filter(|_| page.len() == limit) {
        Some((_, event)) => event.position,
        None => Position::end_of(view.latest.sequence().min(end - 1)),
    };
    let events = Value::from_iter(page.iter().map(|(ledger, event)| describe(ledger, event)));
    Ok(merge(json!({ "events": events, "cursor": write_cursor(cursor) }), paging::window(&view)))
}

fn describe(ledger: &ClosedLedger, recorded: &RecordedEvent) -> Value {
    let RecordedEvent { position, transaction, event } = recorded;
    let transaction = &ledger.transactions[*transaction];
    let ContractEventBody::V0(body) = &event.body;
    json!({
        "type": event.type_.name().to_lowercase(),
        "ledger": position.ledger,
        "ledgerClosedAt": codec::timestamp(ledger.close_time()).to_string(),
        "contractId": event.contract_id.as_ref().map(ContractId::to_string).unwrap_or_default(),
        "id": write_cursor(*position),
        "transactionIndex": position.transaction,
        "operationIndex": position.operation,
        "txHash": hex::encode(transaction.hash.0),
        "inSuccessfulContractCall": transaction.succeeded,
        "topic": encode_all(body.topics.iter()),
        "value": codec::to_base64(&body.data),
    })
}

fn write_cursor(position: Position) -> String {
    format!("{:019}-{:010}", position.id(), position.event)
}

fn read_cursor(text: &str) -> Option<Position> {
    let (id, event) = text.split_once('-')?;
    Some(Position::from_id(id.parse().ok()?, event.parse().ok()?))
}

fn any_or_empty<T>(options: &[T], matches: impl Fn(&T) -> bool) -> bool {
    options.is_empty() || options.iter().any(matches)
}

fn alternatives<T, U>(
    name: &str,
    given: Option<Vec<T>>,
    parse: impl Fn(T) -> Result<U, String>,
) -> Result<Vec<U>, String> {
    let given = given.unwrap_or_default();
    if given.len() > MAX_ALTERNATIVES {
        return Err(format!("maximum {MAX_ALTERNATIVES} {name}"));
    }
    given.into_iter().map(parse).collect()
}

impl Filter {
    fn parse(text: FilterText) -> Result<Self, String> {
        let names = text.r#type.iter().flat_map(|names| names.split_terminator(','));
        let types = names.map(|name| match name {
            "contract" => Ok(ContractEventType::Contract),
            "system" => Ok(ContractEventType::System),
            _ => Err("filter type must be either 'system' or 'contract'"),
        });
        Ok(Self {
            types: types.collect::<Result<_, _>>()?,
            contracts: alternatives("contract IDs per filter", text.contract_ids, |id| {
                id.parse().map_err(|_| "a contract ID is invalid".to_owned())
            })?,
            topics: alternatives("topics per filter", text.topics, Pattern::parse)?,
        })
    }

    fn matches(&self, event: &ContractEvent) -> bool {
        let ContractEventBody::V0(body) = &event.body;
        any_or_empty(&self.types, |kind| *kind == event.type_)
            && any_or_empty(&self.contracts, |id| Some(id) == event.contract_id.as_ref())
            && any_or_empty(&self.topics, |pattern| pattern.matches(&body.topics))
    }
}

impl Pattern {
    fn parse(mut segments: Vec<String>) -> Result<Self, String> {
        let is_open = segments.pop_if(|last| last == "**").is_some();
        if segments.len() > MAX_SEGMENTS || (segments.is_empty() && !is_open) {
            return Err(format!("a topic must have 1 to {MAX_SEGMENTS} segments"));
        }
        let segments = segments.iter().map(|segment| match segment.as_str() {
            "*" => Ok(None),
            value => codec::from_base64(value)
                .map(Some)
                .map_err(|_| "a topic segment must be a base64 ScVal, `*`, or a final `**`"),
        });
        Ok(Self { segments: segments.collect::<Result<_, _>>()?, is_open })
    }

    fn matches(&self, topics: &[ScVal]) -> bool {
        let wanted = self.segments.len();
        (topics.len() == wanted || self.is_open && topics.len() > wanted)
            && (self.segments.iter().zip(topics))
                .all(|(segment, topic)| segment.as_ref().is_none_or(|value| value == topic))
    }
}
