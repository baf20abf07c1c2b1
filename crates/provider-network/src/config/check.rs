//! Reads a config, and refuses terms that cannot be kept.

use std::{collections::HashSet, fs::File, io::Read, path::Path};

use stellar_agent_protocol::{Amount, Schema, printable};

use super::Config;
use crate::{
    api::read_json,
    providers::rules::{check_id, check_selector},
};

const MAX_FILE_BYTES: u64 = 16 << 20;
const WHOLE_BPS: u16 = 10_000;
/// A million USDC. Sums of prices under it fit the ledger's 64 bits.
const MAX_PRICE: Amount = Amount::from_units(10_000_000_000_000);

/// What is wrong with a config, and where.
#[derive(Debug, thiserror::Error)]
#[error("the config is not usable: {}", printable(.0))]
pub struct ConfigError(String);

pub(super) fn read(path: &Path) -> Result<Config, ConfigError> {
    let refuse = |problem: String| ConfigError(format!("{}: {problem}", path.display()));
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| refuse(error.to_string()))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(refuse(format!("the file is over {MAX_FILE_BYTES} bytes")));
    }
    let config: Config = read_json(&bytes).map_err(refuse)?;
    config.first_mistake().map_err(refuse)?;
    Ok(config)
}

impl Config {
    /// Whether the terms can be kept.
    pub fn check(&self) -> Result<(), ConfigError> {
        self.first_mistake().map_err(ConfigError)
    }

    fn first_mistake(&self) -> Result<(), String> {
        let Self { registration, routing, credits, payouts, ens, .. } = self;
        let counts = [
            ("registration.rate_limit", registration.rate_limit.into()),
            ("registration.rate_window_seconds", registration.rate_window_seconds.into()),
            ("routing.unhealthy_threshold", routing.unhealthy_threshold.into()),
            ("routing.failover_max_candidates", routing.failover_max_candidates as u64),
            ("routing.execution_budget_ms", routing.execution_budget_ms),
            ("routing.timeout_ms_default", routing.timeout_ms_default),
            ("payouts.sweep_min_minor", payouts.sweep_min_minor),
            ("payouts.sweep_interval_seconds", payouts.sweep_interval_seconds),
            ("ens.recheck_seconds", ens.recheck_seconds),
        ];
        for (key, count) in counts {
            let fits = (1..=u32::MAX.into()).contains(&count);
            require(fits, key, &format!("must be from 1 to {}", u32::MAX))?;
        }
        require(!self.name.trim().is_empty(), "name", "must not be empty")?;
        let share = registration.max_revenue_share_bps;
        require(share <= WHOLE_BPS, "registration.max_revenue_share_bps", "is at most 10000")?;
        let decays = routing.recency_decay > 0.0 && routing.recency_decay <= 1.0;
        require(decays, "routing.recency_decay", "must be above 0 and at most 1")?;
        let is_within = routing.timeout_ms_default <= routing.timeout_ms_max;
        require(is_within, "routing.timeout_ms_default", "must not exceed timeout_ms_max")?;
        check_price("min_payment_usd", Some(self.min_payment_usd))?;
        check_price("credits.value_usd", Some(credits.value_usd))?;
        for (index, &pack) in credits.packs.iter().enumerate() {
            let (key, price) =
                (format!("credits.packs[{index}]"), credits.value_usd.checked_mul(pack));
            check_price(&key, price)?;
            require(price >= Some(self.min_payment_usd), &key, "costs less than min_payment_usd")?;
            require(!credits.packs[..index].contains(&pack), &key, "is listed twice")?;
        }
        self.check_catalog()?;
        self.check_pinned_targets()
    }

    fn check_catalog(&self) -> Result<(), String> {
        let mut seen = HashSet::new();
        for (index, entry) in self.catalog.iter().enumerate() {
            let key = format!("catalog[{index}]");
            let selectors = [&entry.tool_name, &entry.task_ref, &entry.integration_id];
            check_selectors(&key, selectors.into_iter().flatten())?;
            require(seen.insert(selectors), &key, "repeats an earlier entry")?;
            check_price(&format!("{key}.price_usd"), Some(entry.price_usd))?;
            for schema in [&entry.input_schema, &entry.output_schema].into_iter().flatten() {
                Schema::compile(schema).map_err(|error| format!("{key}: {error}"))?;
            }
        }
        Ok(())
    }

    fn check_pinned_targets(&self) -> Result<(), String> {
        let mut seen = HashSet::new();
        for (index, target) in self.pinned_targets.iter().enumerate() {
            let key = format!("pinned_targets[{index}]");
            check_id(&target.id).map_err(|problem| format!("{key}.id: {problem}"))?;
            require(seen.insert(&target.id), &key, "repeats an earlier id")?;
            let selectors = [&target.tool_names, &target.task_refs, &target.integration_ids];
            check_selectors(&key, selectors.into_iter().flatten())?;
            let url = url::Url::parse(&target.endpoint_url);
            let is_http = url.is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
            require(is_http, &format!("{key}.endpoint_url"), "must be an http or https URL")?;
        }
        Ok(())
    }
}

fn check_selectors<'a>(key: &str, names: impl Iterator<Item = &'a String>) -> Result<(), String> {
    let mut names = names.peekable();
    require(names.peek().is_some(), key, "must name a tool, a task ref or an integration")?;
    names.try_for_each(|name| check_selector(name).map_err(|problem| format!("{key}: {problem}")))
}

fn check_price(key: &str, price: Option<Amount>) -> Result<(), String> {
    let is_sane = price.is_some_and(|price| price > Amount::ZERO && price <= MAX_PRICE);
    require(is_sane, key, &format!("must come to more than 0 and at most {} USD", MAX_PRICE.usdc()))
}

fn require(holds: bool, key: &str, problem: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(format!("{key}: {problem}")) }
}
