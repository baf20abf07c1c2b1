//! `services`: what a provider sells.

use anyhow::Result;
use clap::Args;
use serde_json::json;
use stellar_agent_payment_client::QuoteError;
use stellar_agent_protocol::manifest::{Manifest, Service};

use super::Session;
use super::output::{self, fields, log, one_line, print, print_json, table};

const SUMMARY_CHARS: usize = 60;
/// The most that the standard allows.
const DESCRIPTION_CHARS: usize = 1000;

const EXAMPLES: &str = "\
Examples:
  stellar-pay services api.example.com
  stellar-pay services https://api.example.com text-stats     # with its input schema
  stellar-pay services http://localhost:8787 --dev --json";

/// List a provider's services and prices
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Services {
    /// The provider's manifest, or its origin
    #[arg(value_parser = provider_url)]
    url: String,
    /// Describe this service, with its schema and examples
    service: Option<String>,
}

/// A URL as people type it, with or without its scheme.
pub fn provider_url(text: &str) -> Result<String, std::convert::Infallible> {
    let text = text.trim();
    let is_local = ["localhost", "127.0.0.1", "[::1]"].iter().any(|host| {
        text.strip_prefix(host).is_some_and(|rest| rest.is_empty() || rest.starts_with([':', '/']))
    });
    Ok(match text.contains("://") {
        true => text.to_owned(),
        false => format!("{}://{text}", if is_local { "http" } else { "https" }),
    })
}

/// Adds this command's way out to the library's error.
pub fn explain(error: QuoteError) -> anyhow::Error {
    let next = match &error {
        QuoteError::InvalidUrl => "cannot use this URL; for a provider on this machine, add --dev",
        QuoteError::ManifestUnreachable(why) if why.is_blocked() => {
            "cannot use this address; for a provider on this machine, add --dev"
        }
        QuoteError::InvalidInput(_) => {
            "nothing was paid; `stellar-pay services <url> <service>` shows what the service takes"
        }
        _ => return error.into(),
    };
    anyhow::Error::new(error).context(next)
}

impl Services {
    pub async fn run(self, session: &Session) -> Result<()> {
        let client = session.client(&session.wallet().await?).await?;
        let offer = client.offer(&self.url).await.map_err(explain)?;
        let manifest = offer.manifest();
        if let Some(name) = self.service {
            let offered = manifest.services.iter().map(|service| service.name.clone()).collect();
            let service =
                manifest.service(&name).ok_or(QuoteError::UnknownService { name, offered })?;
            return if session.json { print_json(service) } else { describe(service) };
        }
        let payment = manifest.payment_option();
        if session.json {
            return print_json(&json!({
                "manifestUrl": offer.url(),
                "provider": manifest.provider,
                "network": payment.network,
                "payTo": payment.pay_to,
                "services": manifest.services,
            }));
        }
        print(list(manifest))?;
        log("\nAdd a service's name to see its input.");
        Ok(())
    }
}

fn list(manifest: &Manifest) -> String {
    let payment = manifest.payment_option();
    let heading = fields([
        ("Provider", one_line(&manifest.provider.name, SUMMARY_CHARS)),
        ("Payee", payment.pay_to.to_string()),
        ("Network", output::network(payment.network).to_owned()),
    ]);
    let rows = manifest.services.iter().map(|service| {
        [
            service.name.clone(),
            output::usdc(service.price.amount),
            service.charge.to_string(),
            one_line(&service.description, SUMMARY_CHARS),
        ]
    });
    format!("{heading}\n\n{}", table(["SERVICE", "PRICE", "CHARGE", "DESCRIPTION"], rows))
}

fn describe(service: &Service) -> Result<()> {
    let mut lines = vec![
        ("Service", service.name.clone()),
        ("About", one_line(&service.description, DESCRIPTION_CHARS)),
        ("Price", output::usdc(service.price.amount)),
        ("Charge", output::charge(service.charge).to_owned()),
    ];
    lines.extend(service.expected_duration_seconds.map(|s| ("Takes", format!("about {s} s"))));
    lines.extend(service.examples.iter().map(|example| ("Example", example.input.to_string())));
    print(fields(lines) + "\n\nInput schema:")?;
    print_json(&service.input_schema)
}
