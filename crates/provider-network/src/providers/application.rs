//! The body of a registration, and what it makes of a record. No I/O.

use std::collections::HashSet;

use serde::Deserialize;
use serde_with::rust::double_option;
use stellar_agent_chain::Receiver;
use stellar_agent_protocol::{Digest, Timestamp, printable};

use super::{Offer, Provider, Status, rules};
use crate::{
    Config,
    api::{ApiError, ApiResult},
    secrets::{Secret, Secrets},
};

/// A key that is left out (`None`) keeps its value, and `null` (`Some(None)`) clears it.
type Clearable<T> = Option<Option<T>>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Application {
    pub provider_id: Option<String>,
    pub owner_secret: Option<Secret>,
    #[serde(with = "double_option")]
    label: Clearable<String>,
    pub endpoint_url: Option<String>,
    task_refs: Option<Vec<String>>,
    tool_names: Option<Vec<String>>,
    integration_ids: Option<Vec<String>>,
    revenue_share_bps: Option<u64>,
    offers: Option<Vec<Offer>>,
    /// Read last, so that another chain is refused by its name and not by its address.
    #[serde(with = "double_option")]
    payout_address: Clearable<String>,
    payout_network: Option<String>,
    payout_asset: Option<String>,
    #[serde(with = "double_option")]
    auth_token: Clearable<Secret>,
    #[serde(with = "double_option")]
    ens_name: Clearable<String>,
    timeout_ms: Option<u64>,
}

/// Checks one key if it was sent. Its refusal has the code `invalid_<key>`.
macro_rules! check {
    ($key:literal, $value:expr, $rule:expr) => {
        $value.map_or(Ok(()), $rule).map_err(|problem: String| {
            ApiError::invalid(concat!("invalid_", $key), format!("{}: {problem}.", $key))
        })?
    };
}

impl Application {
    /// Checks each key by itself.
    pub fn check(&self, config: &Config) -> ApiResult<()> {
        check!("provider_id", self.provider_id.as_deref(), rules::check_id);
        check!("label", sent(&self.label), |it| rules::check_text(it, 0..=rules::MAX_TITLE_CHARS));
        check!("endpoint_url", self.endpoint_url.as_deref(), |url| {
            rules::check_text(url, 1..=rules::MAX_URL_CHARS)
        });
        check!("task_refs", self.task_refs.as_deref(), rules::check_selectors);
        check!("tool_names", self.tool_names.as_deref(), rules::check_selectors);
        check!("integration_ids", self.integration_ids.as_deref(), rules::check_selectors);
        let cap = config.registration.max_revenue_share_bps;
        check!("revenue_share_bps", self.revenue_share_bps, |share| {
            (share <= cap.into()).then_some(()).ok_or(format!("use 0 to {cap}"))
        });
        check!("timeout_ms", self.timeout_ms, |timeout| {
            (timeout > 0).then_some(()).ok_or("use 1 or more".into())
        });
        check!("auth_token", sent(&self.auth_token), |it| rules::check_token(it.expose()));
        check!("ens_name", sent(&self.ens_name), |name| rules::check_ens_name(name));
        self.payee(config)?;
        check!("offers", self.offers.as_deref(), rules::check_offers);
        Ok(())
    }

    fn payee(&self, config: &Config) -> ApiResult<Clearable<Receiver>> {
        let network = config.network;
        let unsupported = |code, asked: &str, offered: &str| {
            let asked: String = asked.chars().take(rules::MAX_ID_CHARS).collect();
            let asked = printable(&asked);
            Err(ApiError::invalid(code, format!("Payouts are in {offered} only, not {asked}.")))
        };
        if let Some(asked) = self.payout_network.as_deref().filter(|it| *it != network.as_str()) {
            return unsupported("unsupported_payout_network", asked, network.as_str());
        }
        if let Some(asked) = self.payout_asset.as_deref().filter(|it| *it != "USDC") {
            return unsupported("unsupported_payout_asset", asked, "USDC");
        }
        let read = |text: &str| {
            let problem = match text.parse::<Receiver>() {
                Ok(payee) if !payee.is_asset(network) => return Ok(payee),
                Ok(_) => "money sent to an asset's issuer or contract is lost; name your own",
                Err(_) => "use a Stellar G…, M… or C… address with a correct checksum",
            };
            Err(ApiError::invalid("invalid_payout_address", format!("payout_address: {problem}.")))
        };
        self.payout_address.as_ref().map(|it| it.as_deref().map(read).transpose()).transpose()
    }

    /// The record as this [checked](Self::check) application leaves it.
    pub fn apply(
        &self,
        before: &Provider,
        config: &Config,
        secrets: &Secrets,
        now: Timestamp,
    ) -> ApiResult<Provider> {
        let mut after = Provider { updated_at: now, ..before.clone() };
        set(&mut after.label, self.label.clone());
        set(&mut after.endpoint_url, self.endpoint_url.clone());
        set(&mut after.task_refs, self.task_refs.as_deref().map(distinct));
        set(&mut after.tool_names, self.tool_names.as_deref().map(distinct));
        set(&mut after.integration_ids, self.integration_ids.as_deref().map(distinct));
        set(&mut after.revenue_share_bps, self.revenue_share_bps.and_then(|it| it.try_into().ok()));
        set(&mut after.offers, self.offers.clone());
        set(&mut after.payout_address, self.payee(config)?);
        set(&mut after.ens_name, self.ens_name.clone());
        set(&mut after.timeout_ms, self.timeout_ms.map(|it| it.min(config.routing.timeout_ms_max)));
        if let Some(token) = &self.auth_token {
            after.seal_token(token.as_ref(), secrets);
        }
        check_whole(&after)?;

        if !after.has_terms_of(before) {
            after.terms_version = after.terms_version.saturating_add(1);
            // A suspension is the operator's to lift.
            if after.is_active() {
                after.status = Status::Pending;
            }
        }
        let has_moved = after.endpoint_url != before.endpoint_url;
        if has_moved {
            after.last_self_test = None;
        }
        if has_moved
            || after.payout_address != before.payout_address
            || after.ens_name != before.ens_name
        {
            after.name_binding = None;
        }
        Ok(after)
    }
}

/// What a first application is applied to.
pub(super) fn blank(id: &str, owner_hash: Digest, config: &Config, now: Timestamp) -> Provider {
    let terms = &config.registration;
    Provider {
        registration: 0,
        change: 0,
        provider_id: id.to_owned(),
        status: Status::Pending,
        terms_version: 0,
        label: None,
        endpoint_url: String::new(),
        task_refs: Vec::new(),
        tool_names: Vec::new(),
        integration_ids: Vec::new(),
        revenue_share_bps: terms.default_revenue_share_bps.min(terms.max_revenue_share_bps),
        offers: Vec::new(),
        payout_address: None,
        approved_payout_address: None,
        timeout_ms: config.routing.timeout_ms_default,
        ens_name: None,
        name_binding: None,
        last_self_test: None,
        operator_owned: terms.operator_provider_ids.iter().any(|own| own == id),
        owner_hash,
        sealed_auth_token: None,
        auth_token: None,
        created_at: now,
        updated_at: now,
    }
}

fn check_whole(provider: &Provider) -> ApiResult<()> {
    let Provider { task_refs, tool_names, integration_ids, .. } = provider;
    if provider.endpoint_url.is_empty() {
        let message = "endpoint_url: give the https URL of your /execute.";
        return Err(ApiError::invalid("invalid_endpoint_url", message));
    }
    if task_refs.is_empty() && tool_names.is_empty() && integration_ids.is_empty() {
        let message = "List what you serve in task_refs, tool_names or integration_ids.";
        return Err(ApiError::invalid("capability_required", message));
    }
    for offer in &provider.offers {
        for (key, name, declared) in [
            ("tool_names", &offer.tool_name, tool_names),
            ("task_refs", &offer.task_ref, task_refs),
        ] {
            if let Some(name) = name.as_ref().filter(|name| !declared.contains(name)) {
                let message = format!("offers: add {name} to {key}, or send offers without it.");
                return Err(ApiError::invalid("invalid_offers", message));
            }
        }
    }
    Ok(())
}

fn sent<T>(key: &Clearable<T>) -> Option<&T> {
    key.as_ref()?.as_ref()
}

fn set<T>(field: &mut T, sent: Option<T>) {
    if let Some(value) = sent {
        *field = value;
    }
}

fn distinct(names: &[String]) -> Vec<String> {
    let mut seen = HashSet::new();
    names.iter().filter(|name| seen.insert(*name)).cloned().collect()
}
