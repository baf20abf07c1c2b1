//! What is on sale, with price, health and reputation.

use std::{cmp::Reverse, sync::Arc};

use askama::Template;
use axum::{
    extract::{RawQuery, State},
    response::Response,
};
use stellar_agent_protocol::Amount;
use url::form_urlencoded;

use super::{Site, render};
use crate::{
    Network,
    routing::{HealthState, Reputation},
    shop::Item,
};

const PAGE_ITEMS: usize = 25;
/// Each word is looked for in each item.
const MAX_QUERY_CHARS: usize = 100;
const MAX_QUERY_WORDS: usize = 8;

#[derive(Clone, Copy, Default, PartialEq)]
enum Order {
    #[default]
    Listed,
    Price,
    Deliveries,
}

impl Order {
    const ALL: [Self; 3] = [Self::Listed, Self::Price, Self::Deliveries];

    fn name(self) -> &'static str {
        match self {
            Self::Listed => "listed",
            Self::Price => "price",
            Self::Deliveries => "deliveries",
        }
    }

    fn label(self) -> &'static str {
        match self {
            Self::Listed => "Oldest first",
            Self::Price => "Cheapest first",
            Self::Deliveries => "Most delivered",
        }
    }
}

#[derive(Default)]
struct Search {
    q: String,
    sort: Order,
    page: usize,
}

impl Search {
    /// A mangled link still shows a page.
    fn read(query: &str) -> Self {
        let mut search = Self::default();
        for (key, value) in form_urlencoded::parse(query.as_bytes()) {
            match &*key {
                "q" => search.q = value.trim().chars().take(MAX_QUERY_CHARS).collect(),
                "sort" => {
                    let named = Order::ALL.into_iter().find(|order| order.name() == value);
                    search.sort = named.unwrap_or_default();
                }
                "page" => search.page = value.parse().unwrap_or_default(),
                _ => {}
            }
        }
        search
    }

    fn link(&self, page: usize) -> String {
        let q: String = form_urlencoded::byte_serialize(self.q.as_bytes()).collect();
        format!("catalog?q={q}&sort={}&page={page}", self.sort.name())
    }

    fn results(&self, network: &Network) -> Vec<Arc<Item>> {
        let query = self.q.to_lowercase();
        let words: Vec<_> = query.split_whitespace().take(MAX_QUERY_WORDS).collect();
        let mut items = network.shop.search(&words);
        match self.sort {
            Order::Listed => {}
            Order::Price => items.sort_by_key(|item| item.price),
            Order::Deliveries => items.sort_by_cached_key(|item| {
                let standing =
                    item.seller.as_ref().map(|it| network.routing.standing(it.registration));
                Reverse(standing.map(|standing| standing.reputation.success))
            }),
        }
        items
    }
}

#[derive(Template)]
#[template(path = "catalog.html")]
struct Catalog<'a> {
    site: Site<'a>,
    search: Search,
    items: Vec<Row>,
    /// The place of the page's first item among all results, from 1.
    first: usize,
    total: usize,
    page: usize,
    pages: usize,
}

struct Row {
    title: String,
    description: String,
    capability: String,
    seller: String,
    credit_price: Amount,
    x402_price: Amount,
    health: HealthState,
    /// A catalog entry has no provider of its own.
    reputation: Option<Reputation>,
    manifest_url: String,
    service: String,
}

impl Row {
    fn new(network: &Network, item: &Item) -> Self {
        let standing = item.seller.as_ref().map(|it| network.routing.standing(it.registration));
        let of_entry = || match network.routing.unavailable_for(&item.capability, None) {
            None => HealthState::Healthy,
            Some(_) => HealthState::Unhealthy,
        };
        Self {
            title: item.title.clone(),
            description: item.description.clone().unwrap_or_default(),
            capability: capability(item),
            seller: seller(network, item),
            credit_price: item.credit_price,
            x402_price: item.x402_price,
            health: standing.map_or_else(of_entry, |standing| standing.health.state),
            reputation: standing.map(|standing| standing.reputation),
            manifest_url: item.manifest_url(&network.public_url),
            service: item.service.clone(),
        }
    }

    /// Its style, and its name.
    fn health(&self) -> (&'static str, &'static str) {
        match self.health {
            HealthState::Healthy => ("good", "Healthy"),
            HealthState::HalfOpen => ("doubtful", "On trial"),
            HealthState::Unhealthy => ("bad", "Down"),
        }
    }
}

fn capability(item: &Item) -> String {
    let it = &item.capability;
    let names = [&it.tool_name, &it.task_ref, &it.integration_id];
    names.into_iter().flatten().cloned().collect::<Vec<_>>().join(" ")
}

/// The id comes first: a label can change without the operator's leave.
fn seller(network: &Network, item: &Item) -> String {
    let Some(seller) = &item.seller else { return "routed by the network".into() };
    let provider = network.directory.registration(seller.registration);
    match provider.as_ref().and_then(|it| it.label.as_ref()).filter(|label| !label.is_empty()) {
        Some(label) => format!("{} ({label})", seller.provider_id),
        None => seller.provider_id.clone(),
    }
}

pub(super) async fn show(State(network): State<Network>, RawQuery(query): RawQuery) -> Response {
    let search = Search::read(&query.unwrap_or_default());
    let results = search.results(&network);
    let pages = results.len().div_ceil(PAGE_ITEMS).max(1);
    let page = search.page.clamp(1, pages);
    let skipped = (page - 1) * PAGE_ITEMS;
    let items = results.iter().skip(skipped).take(PAGE_ITEMS);
    render(&Catalog {
        site: Site::of(&network),
        search,
        items: items.map(|item| Row::new(&network, item)).collect(),
        first: skipped + 1,
        total: results.len(),
        page,
        pages,
    })
}
