//! The operator's terms: one JSON file, in which every key is optional.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use stellar_agent_protocol::Amount;

pub use self::check::ConfigError;
use crate::usd;

mod check;

/// The terms of a network. It holds no secret.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The name that buyers see.
    pub name: String,
    /// The Stellar network on which buyers pay and providers are paid.
    pub network: stellar_agent_protocol::Network,
    /// Who may register, and on what terms.
    pub registration: RegistrationConfig,
    /// How a call finds its provider.
    pub routing: RoutingConfig,
    /// What the network sells at its own prices.
    pub catalog: Vec<CatalogEntry>,
    /// The operator's endpoints, which take precedence over registered providers.
    pub pinned_targets: Vec<PinnedTarget>,
    /// The least that one x402 payment is challenged at. It covers the settlement's fee.
    #[serde(with = "usd")]
    pub min_payment_usd: Amount,
    /// Prepaid credits.
    pub credits: CreditsConfig,
    /// Payouts to providers.
    pub payouts: PayoutsConfig,
    /// The ENS name check.
    pub ens: EnsConfig,
}

/// Who may register, and on what terms.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct RegistrationConfig {
    /// Whether anyone may register. If not, it takes the registration token.
    pub open: bool,
    /// Registrations and updates that one caller without the token may send in a window.
    pub rate_limit: u32,
    /// That window.
    pub rate_window_seconds: u32,
    /// The header in which your own proxy names the caller, such as `X-Forwarded-For`.
    pub caller_header: Option<String>,
    /// Open registration pauses while this many providers are pending.
    pub max_pending: u32,
    /// The highest share that a provider may ask for.
    pub max_revenue_share_bps: u16,
    /// The share of a provider that names none; never above the highest.
    pub default_revenue_share_bps: u16,
    /// The ids of the operator's own providers. Only the operator token registers them.
    pub operator_provider_ids: Vec<String>,
}

/// How a call finds its provider.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct RoutingConfig {
    /// Failures in a row after which a provider is left out.
    pub unhealthy_threshold: u32,
    /// How long it is left out, before it gets one retry.
    pub unhealthy_cooldown_ms: u64,
    /// What earlier outcomes weigh after each new one. 1 turns decay off.
    pub recency_decay: f64,
    /// How many providers one call may try.
    pub failover_max_candidates: usize,
    /// The time for one call, retries and failover included.
    pub execution_budget_ms: u64,
    /// The time for one attempt, unless the provider names its own.
    pub timeout_ms_default: u64,
    /// The most that a provider may name.
    pub timeout_ms_max: u64,
}

/// A capability that the network sells at its own price. It names at least one selector.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct CatalogEntry {
    /// The tool that is called.
    pub tool_name: Option<String>,
    /// The task ref that is invoked.
    pub task_ref: Option<String>,
    /// The integration that it belongs to.
    pub integration_id: Option<String>,
    /// A name for people.
    pub title: Option<String>,
    /// What it does.
    pub description: Option<String>,
    /// The price of a call.
    #[serde(with = "usd")]
    pub price_usd: Amount,
    /// The JSON Schema of its input.
    pub input_schema: Option<Value>,
    /// The JSON Schema of its output.
    pub output_schema: Option<Value>,
}

/// An endpoint of the operator's that serves a capability ahead of the registry. It earns no share.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct PinnedTarget {
    /// Its name in receipts. No provider can register under it.
    pub id: String,
    /// Its `/execute` URL.
    pub endpoint_url: String,
    /// The tools that it serves.
    #[serde(default)]
    pub tool_names: Vec<String>,
    /// The task refs that it serves.
    #[serde(default)]
    pub task_refs: Vec<String>,
    /// The integrations that it serves.
    #[serde(default)]
    pub integration_ids: Vec<String>,
    /// The environment variable that holds the bearer token it expects.
    pub auth_token_env: Option<String>,
    /// The time for one attempt.
    pub timeout_ms: Option<u64>,
}

/// Prepaid credits.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct CreditsConfig {
    /// What one credit is worth.
    #[serde(with = "usd")]
    pub value_usd: Amount,
    /// The numbers of credits that can be bought with one payment.
    pub packs: Vec<u64>,
}

/// Payouts to providers.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct PayoutsConfig {
    /// The balance, in cents, from which a sweep pays a provider.
    pub sweep_min_minor: u64,
    /// The time between sweeps, in a process that holds the payout key.
    pub sweep_interval_seconds: u64,
}

/// The ENS name check.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct EnsConfig {
    /// An Ethereum JSON-RPC URL. Without one, every check is inconclusive.
    pub rpc_url: Option<String>,
    /// The address of the ENS registry.
    pub registry: String,
    /// The time between checks of one name.
    pub recheck_seconds: u64,
}

impl Config {
    /// Reads and checks a config file.
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        check::read(path)
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            name: "Provider network".into(),
            network: stellar_agent_protocol::Network::Testnet,
            registration: RegistrationConfig::default(),
            routing: RoutingConfig::default(),
            catalog: Vec::new(),
            pinned_targets: Vec::new(),
            min_payment_usd: Amount::from_units(50_000),
            credits: CreditsConfig::default(),
            payouts: PayoutsConfig::default(),
            ens: EnsConfig::default(),
        }
    }
}

impl Default for RegistrationConfig {
    fn default() -> Self {
        Self {
            open: true,
            rate_limit: 20,
            rate_window_seconds: 600,
            caller_header: None,
            max_pending: 200,
            max_revenue_share_bps: 8000,
            default_revenue_share_bps: 7000,
            operator_provider_ids: Vec::new(),
        }
    }
}

impl Default for RoutingConfig {
    fn default() -> Self {
        Self {
            unhealthy_threshold: 3,
            unhealthy_cooldown_ms: 60_000,
            recency_decay: 0.95,
            failover_max_candidates: 3,
            execution_budget_ms: 50_000,
            timeout_ms_default: 10_000,
            timeout_ms_max: 30_000,
        }
    }
}

impl Default for CreditsConfig {
    fn default() -> Self {
        Self { value_usd: Amount::from_units(10_000), packs: vec![1_000, 10_000, 100_000] }
    }
}

impl Default for PayoutsConfig {
    fn default() -> Self {
        Self { sweep_min_minor: 100, sweep_interval_seconds: 3600 }
    }
}

impl Default for EnsConfig {
    fn default() -> Self {
        Self {
            rpc_url: None,
            registry: "0x00000000000C2E074eC69A0dFb2997BA6C7d2e1e".into(),
            recheck_seconds: 86_400,
        }
    }
}
