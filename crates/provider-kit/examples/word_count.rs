//! Counts words for a cent, paid to the account in `PAY_TO`.
use std::time::Duration;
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

    let pay_to: Address = std::env::var("PAY_TO")?.parse()?;
    let listing = Listing::new("Word tools", "http://localhost:8787", pay_to).service(service);
    let provider = Provider::start(Settings::from_env(Network::Testnet)?, listing).await?;
    Ok(provider.listen(([127, 0, 0, 1], 8787)).await?)
}
