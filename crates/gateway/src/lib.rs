//! Sell an existing HTTP API to AI agents for USDC on Stellar, from a config file.
//!
//! The gateway takes the payment, keeps the job and calls the API. It holds no key.
//!
//! ```no_run
//! use stellar_agent_gateway::{ConfigFile, Gateway, Overrides};
//! use stellar_agent_transport::{Server, shutdown_signal};
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let config = ConfigFile::read("provider.config.json")?.resolve(&Overrides::default())?;
//! let server = Server::bind(config.listen(), None).await?;
//! Gateway::start(config).await?.serve(server, shutdown_signal()).await;
//! # Ok(())
//! # }
//! ```

pub mod config;
mod gateway;
pub mod upstream;

pub use crate::{
    config::{Config, ConfigErrors, ConfigFile, Overrides},
    gateway::{Gateway, ReloadError},
};
