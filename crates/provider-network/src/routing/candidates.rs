//! Who may take a call, best first.

use std::sync::Arc;

use stellar_agent_protocol::Amount;

use super::{
    Capability, Router,
    capability::{Declared, Fit},
    history::HealthState,
    standings::now_ms,
    target::{Target, offered_price},
};
use crate::{
    config::{CatalogEntry, PinnedTarget},
    providers::{Provider, Registration},
};

/// When more providers than this declare a capability, calls rank only the best this many, which
/// are picked anew each second. A call then costs the same however many there are.
const SHORTLIST: usize = 16;

pub(super) struct Shortlist {
    /// The directory's change number when it was picked.
    change: i64,
    best: Vec<Match>,
}

#[derive(Clone)]
struct Match {
    provider: Arc<Provider>,
    fit: Fit,
}

impl Router {
    /// The provider whose offer was bought, if it still serves it.
    pub(super) fn offerer(
        &self,
        capability: &Capability,
        offered_by: Option<Registration>,
    ) -> Option<Arc<Provider>> {
        let provider = self.0.directory.registration(offered_by?)?;
        (provider.is_active() && capability.fit((&*provider).into()).is_some()).then_some(provider)
    }

    /// Pinned targets and then registered providers, without the unhealthy and the offerer.
    pub(super) fn others(
        &self,
        capability: &Capability,
        offered_by: Option<Registration>,
    ) -> impl Iterator<Item = Target> + Send {
        let config = &self.0.config;
        let pins = config.pinned_targets.iter().zip(&self.0.pinned);
        let mut pinned: Vec<_> =
            pins.filter_map(|(pin, target)| Some((capability.fit(pin.into())?, target))).collect();
        pinned.sort_by_key(|&(fit, _)| fit);

        let mut ranked = self.ranked(self.matches(capability));
        ranked.retain(|found| Some(found.provider.registration) != offered_by);
        // A call on a catalog entry already has the catalog's price.
        let listed = offered_by.and_then(|_| catalog_price(&config.catalog, capability));
        let registered = ranked.into_iter().map(move |Match { provider, .. }| Target {
            price: offered_price(&provider, capability).or(listed),
            ..Target::registered(&provider, &config.routing)
        });
        pinned.into_iter().map(|(_, target)| target.clone()).chain(registered)
    }

    fn matches(&self, capability: &Capability) -> Vec<Match> {
        let (directory, change) = (&self.0.directory, *self.0.directory_change.borrow());
        if let Some(list) = self.0.shortlists.lock().get(capability)
            && list.change == change
        {
            return list.best.clone();
        }
        let (Capability { tool_name, integration_id, .. }, lane) = (capability, capability.lane());
        let indexes = [
            (Fit::Tool, tool_name.as_ref().and_then(|it| directory.serving_tool(it))),
            (Fit::Task, lane.and_then(|it| directory.serving_task_ref(it))),
            (
                Fit::Integration,
                integration_id.as_ref().and_then(|it| directory.serving_integration(it)),
            ),
        ];
        let is_operators_lane = lane.is_some_and(|it| self.operator_serves(it));
        let (mut found, mut declarers) = (Vec::new(), 0);
        for (fit, serving) in indexes {
            for provider in serving.iter().flat_map(|serving| serving.values()) {
                declarers += 1;
                // One that is in several indexes is taken from that of its best fit.
                if capability.fit((&**provider).into()) == Some(fit)
                    && (provider.operator_owned || capability.is_open_to(fit, is_operators_lane))
                {
                    found.push(Match { provider: provider.clone(), fit });
                }
            }
        }
        if declarers > SHORTLIST {
            let keep = SHORTLIST.max(self.0.config.routing.failover_max_candidates);
            found = self.ranked(found).into_iter().take(keep).collect();
            let list = Shortlist { change, best: found.clone() };
            self.0.shortlists.lock().insert(capability.clone(), list);
        }
        found
    }

    /// By fit, then reputation, then seniority.
    fn ranked(&self, matches: Vec<Match>) -> Vec<Match> {
        let (standings, now) = (&self.0.standings, now_ms());
        let scored = matches.into_iter().filter_map(|found| {
            let history = standings.history(found.provider.registration);
            let is_routable = history.state(&standings.rules, now) != HealthState::Unhealthy;
            is_routable.then(|| (history.score(), found))
        });
        let mut scored: Vec<_> = scored.collect();
        scored.sort_by(|(score_a, a), (score_b, b)| {
            let seniority = a.provider.registration.cmp(&b.provider.registration);
            a.fit.cmp(&b.fit).then(score_b.total_cmp(score_a)).then(seniority)
        });
        scored.into_iter().map(|(_, found)| found).collect()
    }

    fn operator_serves(&self, task_ref: &str) -> bool {
        let lists = |task_refs: &[String]| task_refs.iter().any(|listed| listed == task_ref);
        let config = &self.0.config;
        let ids = config.registration.operator_provider_ids.iter();
        config.pinned_targets.iter().any(|pin| lists(&pin.task_refs))
            || ids
                .filter_map(|id| self.0.directory.get(id))
                .any(|own| own.operator_owned && own.is_active() && lists(&own.task_refs))
    }
}

fn catalog_price(catalog: &[CatalogEntry], capability: &Capability) -> Option<Amount> {
    let prices = |entry: &&CatalogEntry| {
        entry.tool_name == capability.tool_name
            && (entry.tool_name.is_some() || entry.task_ref == capability.task_ref)
    };
    catalog.iter().find(prices).map(|entry| entry.price_usd)
}

impl<'a> From<&'a Provider> for Declared<'a> {
    fn from(Provider { tool_names, task_refs, integration_ids, .. }: &'a Provider) -> Self {
        Self { tool_names, task_refs, integration_ids }
    }
}

impl<'a> From<&'a PinnedTarget> for Declared<'a> {
    fn from(PinnedTarget { tool_names, task_refs, integration_ids, .. }: &'a PinnedTarget) -> Self {
        Self { tool_names, task_refs, integration_ids }
    }
}
