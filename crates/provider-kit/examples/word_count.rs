//! Counts words for a cent, paid to the account in `PAY_TO`.
use std::{env::var, time::Duration};
use stellar_agent_provider_kit::{Address, Listing, Network, Provider, Service, Settings};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Text {
    text: String,
}

#[derive(serde::Serialize, schemars::JsonSchema)]
struct Count {
    words: usize,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let count =
        async |input: Text, _job| Ok(Count { words: input.text.split_whitespace().count() });
    let service = Service::new("word-count", "Counts the words in a text.", "0.01", count)
        .on_success(Duration::from_secs(1));

    let pay_to: Address = var("PAY_TO")?.parse()?;
    let port = var("PORT").map_or(Ok(8787), |port| port.parse())?;
    let origin = var("PUBLIC_ORIGIN").unwrap_or(format!("http://localhost:{port}"));
    let listing = Listing::new("Word tools", origin, pay_to).service(service);
    let provider = Provider::start(Settings::from_env(Network::Testnet)?, listing).await?;
    Ok(provider.listen(([127, 0, 0, 1], port)).await?)
}
