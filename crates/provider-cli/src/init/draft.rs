//! The config that `init` writes. Fields are in the order that a person would read them.

use serde::Serialize;
use serde_json::Value;
use serde_with::skip_serializing_none;
use stellar_agent_gateway::upstream::UpstreamConfig;
use stellar_agent_protocol::manifest::{Example, ProviderInfo};
use stellar_agent_protocol::{Charge, Network};

use super::env_file::Variable;
use super::source::plain;
use super::terms::Terms;
use crate::openapi::{Api, Offer};

pub const UPSTREAM_URL: &str = "UPSTREAM_URL";
/// The format of the config, saved beside it for editors.
pub const SCHEMA_FILE: &str = "gateway-config.schema.json";

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Draft<'a> {
    #[serde(rename = "$schema")]
    schema: String,
    base_url: &'static str,
    network: Network,
    pay_to: &'static str,
    facilitator: &'static str,
    rpc_url: Option<&'static str>,
    provider: ProviderInfo,
    store: &'static str,
    max_timeout_seconds: Option<u64>,
    pub services: Vec<Service<'a>>,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Service<'a> {
    pub name: &'a str,
    title: Option<&'a str>,
    description: &'a str,
    pub price: String,
    pub charge: Charge,
    expected_duration_seconds: u64,
    timeout_seconds: u64,
    tags: Option<&'a [String]>,
    upstream: UpstreamConfig,
    input_schema: &'a Value,
    output_schema: &'a Value,
    examples: Option<[&'a Example; 1]>,
}

impl<'a> Draft<'a> {
    /// `terms` has one entry for each of the API's offers.
    pub fn new(api: &'a Api, terms: &[Terms], network: Network) -> Self {
        let mut provider =
            ProviderInfo::new(if api.title.is_empty() { "My API" } else { &api.title });
        provider.description = Some(api.description.clone()).filter(|text| !text.is_empty());
        let priced = api.offers.iter().zip(terms);
        Self {
            schema: format!("./{SCHEMA_FILE}"),
            base_url: "env:PUBLIC_ORIGIN",
            network,
            pay_to: "env:PAY_TO",
            facilitator: network.default_facilitator_url().unwrap_or("env:FACILITATOR_URL"),
            rpc_url: network.default_rpc_url().is_none().then_some("env:STELLAR_RPC_URL"),
            provider,
            store: "./jobs.sqlite",
            max_timeout_seconds: terms.iter().map(|terms| terms.payment_seconds()).max(),
            services: priced.map(|(offer, terms)| Service::new(offer, *terms)).collect(),
        }
    }
}

impl<'a> Service<'a> {
    fn new(offer: &'a Offer, terms: Terms) -> Self {
        Self {
            name: &offer.name,
            title: offer.title.as_deref(),
            description: &offer.description,
            price: terms.price.usdc().to_string(),
            charge: terms.charge(),
            expected_duration_seconds: terms.seconds,
            timeout_seconds: terms.timeout_seconds(),
            tags: Some(&offer.tags[..]).filter(|tags| !tags.is_empty()),
            upstream: offer.upstream(
                offer.server.as_ref().map_or_else(|| format!("env:{UPSTREAM_URL}"), plain),
            ),
            input_schema: &offer.request.schema,
            output_schema: &offer.output_schema,
            examples: offer.example.as_ref().map(|example| [example]),
        }
    }
}

/// The variables that the config names, other than the API's credentials.
pub fn variables(upstream: &str, network: Network) -> Vec<Variable> {
    let open = [
        (
            "PUBLIC_ORIGIN",
            "To go live: the gateway's public address, such as https://api.example.com",
            true,
        ),
        ("PAY_TO", "To go live: the Stellar address that is paid (G…). Never a secret key", true),
        (
            "FACILITATOR_URL",
            "To go live: the x402 facilitator that settles payments",
            network.default_facilitator_url().is_none(),
        ),
        (
            "STELLAR_RPC_URL",
            "To go live: a Stellar RPC that you trust",
            network.default_rpc_url().is_none(),
        ),
    ];
    let variable = |name: &str, value: &str, comment: &str| Variable {
        name: name.to_owned(),
        value: value.to_owned(),
        comment: comment.to_owned(),
    };
    let needed = open.into_iter().filter(|(.., is_needed)| *is_needed);
    let mut variables =
        vec![variable(UPSTREAM_URL, upstream, "Where the gateway reaches your API")];
    variables.extend(needed.map(|(name, comment, _)| variable(name, "", comment)));
    variables
}
