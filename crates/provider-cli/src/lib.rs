//! The commands of `provider-kit`, which take an API from a laptop to a live, verified service.
//!
//! [`cli::Arguments`] is the whole command line. Running it sets the process's logger, so a
//! program runs one command.
//!
//! ```
//! use clap::Parser;
//! use stellar_agent_gateway::ConfigFile;
//! use stellar_agent_provider_cli::cli::Arguments;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let config = format!("{}/provider.config.json", folder.path().display());
//! let command = ["provider-kit", "init", "--config", &config, "--price", "0.05", "--yes"];
//! Arguments::try_parse_from(command)?.run().await?;
//!
//! assert_eq!(ConfigFile::read(&config)?.written().services.len(), 1);
//! # Ok(())
//! # }
//! ```

pub mod approval;
mod books;
pub mod cli;
mod dev;
mod flags;
mod init;
pub mod launch;
mod openapi;
mod project;
mod state_folder;
mod status;

pub use stellar_agent_payment_client::terminal as output;
