//! Every paid service on Stellar as an MCP tool.
//!
//! A [`Catalog`] turns providers' manifests into tools. A [`Bridge`] serves them and pays from a
//! wallet, within its policy; a [`Passthrough`] has its callers pay. Either is an rmcp handler for
//! every protocol version, to serve over [`stdio`] or [`http`].
//!
//! ```
//! use rmcp::{ServiceExt, model::CallToolRequestParams};
//! use stellar_agent_mcp_bridge::{Bridge, Catalog};
//! use stellar_agent_payment_client::{Connection, Wallet};
//! use stellar_agent_protocol::{Amount, Mode};
//! # use stellar_agent_chain::Keypair;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let ledger = std::time::Duration::from_millis(100);
//! # let devnet = stellar_agent_devnet::Devnet::builder().ledger_interval(ledger).channels(4).start().await?;
//! # let (key, seller) = (Keypair::random(), Keypair::random().account());
//! # devnet.fund(key.account(), Amount::parse_usdc("1")?).await?;
//! # devnet.fund(seller, Amount::ZERO).await?;
//! # let folder = tempfile::tempdir()?;
//! # use stellar_agent_provider_kit::{Listing, Provider, Service, Settings};
//! # type Object = serde_json::Map<String, serde_json::Value>;
//! # let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
//! # let origin = format!("http://{}", listener.local_addr()?);
//! # let echo = Service::new("echo", "Echoes.", "0.01", async |input: Object, _job| Ok(input));
//! # let settings = Settings::new(devnet.network()).rpc_url(devnet.rpc_url())
//! #     .facilitator_url(devnet.facilitator_url()).database(folder.path().join("jobs.sqlite"));
//! # let provider = Provider::start(settings, Listing::new("Echo", &origin, seller).service(echo)).await?;
//! # tokio::spawn(axum::serve(listener, provider.site()).into_future());
//! # let manifest_url = provider.manifest_url().to_string();
//! let wallet = Wallet::open(folder.path().join("wallet")).await?;
//! let mut policy = wallet.policy().await?;
//! policy.auto_approve = Amount::parse_usdc("0.05")?;
//! wallet.set_policy(policy, None).await?;
//! let connection = Connection { rpc: Some(devnet.rpc_url()), dev: true };
//! let client = wallet.client(connection).await?.with_signer(key);
//!
//! let names = wallet.home().join("tool-names.sqlite");
//! let catalog = Catalog::open(client.http().clone(), Mode::Development, names).await?;
//! catalog.add([manifest_url]).await?;
//! let bridge = Bridge::new(wallet, client, catalog);
//!
//! // A host in this process. For a real one, use `stdio::serve` or `http::router`.
//! let (near, far) = tokio::io::duplex(1 << 16);
//! let (host, server) = tokio::join!(().serve(near), bridge.clone().serve(far));
//! let (host, _server) = (host?, server?);
//!
//! let input = rmcp::object!({ "text": "hi" });
//! let result = host.call_tool(CallToolRequestParams::new("echo").with_arguments(input)).await?;
//! assert_eq!(result.structured_content, Some(serde_json::json!({ "text": "hi" })));
//! assert_eq!(devnet.usdc_balance(seller), Amount::parse_usdc("0.01")?);
//! bridge.close().await;
//! # Ok(())
//! # }
//! ```

mod bridge;
mod catalog;
pub mod content;
mod greeting;
mod handover;
pub mod http;
mod passthrough;
pub mod stdio;

pub use bridge::Bridge;
pub use catalog::{Catalog, CatalogError, Listed};
pub use handover::confirming;
pub use passthrough::Passthrough;
pub use rmcp;
pub use stellar_agent_database::Location;
