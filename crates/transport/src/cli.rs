//! What every binary shares: flags, logging, completions and exit codes.
//!
//! A command exits with 0, with 1 on failure, and with 2 on bad usage. Results go to stdout;
//! progress and errors go to stderr.
//!
//! ```no_run
//! use std::process::ExitCode;
//!
//! use clap::Parser;
//! use stellar_agent_transport::{Server, cli, health_router, shutdown_signal};
//!
//! #[derive(Parser)]
//! struct Args {
//!     #[command(flatten)]
//!     tls: cli::TlsArgs,
//!     #[command(flatten)]
//!     metrics: cli::MetricsArgs,
//! }
//!
//! #[tokio::main]
//! async fn main() -> ExitCode {
//!     cli::init_logging("info");
//!     cli::exit_code(run(Args::parse()).await)
//! }
//!
//! async fn run(args: Args) -> anyhow::Result<()> {
//!     args.metrics.start().await?;
//!     let server = Server::bind("127.0.0.1:8080".parse()?, args.tls.files()).await?;
//!     server.serve(health_router(), shutdown_signal()).await;
//!     Ok(())
//! }
//! ```

use std::error::Error;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, CommandFactory};
pub use clap_complete::Shell;
use tracing_subscriber::EnvFilter;

use crate::{Metrics, MetricsError, TlsFiles, causes};

/// `--tls-cert` and `--tls-key`.
#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct TlsArgs {
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", env = "TLS_CERT", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", env = "TLS_KEY", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

impl TlsArgs {
    /// The files to give [`Server::bind`](crate::Server::bind).
    pub fn files(&self) -> Option<TlsFiles> {
        Some(TlsFiles { cert: self.tls_cert.clone()?, key: self.tls_key.clone()? })
    }
}

/// `--metrics-addr`.
#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct MetricsArgs {
    /// Serve Prometheus metrics at /metrics on this private address, such as 127.0.0.1:9090
    #[arg(long, value_name = "IP:PORT", env = "METRICS_ADDR")]
    metrics_addr: Option<SocketAddr>,
}

impl MetricsArgs {
    /// Records and serves metrics if the flag was given. Call it before anything reports one.
    pub async fn start(&self) -> Result<(), MetricsError> {
        if let Some(address) = self.metrics_addr {
            let address = Metrics::install()?.listen(address).await?;
            tracing::info!("metrics at http://{address}/metrics");
        }
        Ok(())
    }
}

/// The arguments of a `completions` subcommand.
#[derive(Args, Clone, Debug)]
#[command(about = "Print a shell completion script", long_about = None)]
pub struct CompletionsArgs {
    /// The shell to print it for
    pub shell: Shell,
}

impl CompletionsArgs {
    /// Prints the script for the command `C` to stdout.
    pub fn print<C: CommandFactory>(&self) -> io::Result<()> {
        let mut command = C::command();
        let name = command.get_name().to_owned();
        // The generator panics on a write error, so it writes to memory.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, name, &mut script);
        io::stdout().write_all(&script)
    }
}

/// Sends logs to stderr, filtered by `RUST_LOG` or else by `default_filter`, such as `"info"`.
///
/// # Panics
///
/// If the process already has a subscriber.
pub fn init_logging(default_filter: &str) {
    let filter = std::env::var(EnvFilter::DEFAULT_ENV).unwrap_or_else(|_| default_filter.into());
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(filter))
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none())
        .with_target(false)
        .init();
}

/// The UTF-8 text of a file that a flag names. An error leaves the path out.
pub fn read_text(path: &Path, max_bytes: usize) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    anyhow::ensure!(bytes.len() <= max_bytes, "it is over {max_bytes} bytes");
    Ok(String::from_utf8(bytes)?)
}

/// Bad usage that the argument parser could not see. [`exit_code`] turns it into status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(String);

impl UsageError {
    /// An error with a message that says what to type instead.
    pub fn new(message: impl Display) -> Self {
        Self(message.to_string())
    }
}

/// The status for `main` to return, after printing any error and its causes to stderr.
pub fn exit_code(result: Result<(), impl Into<anyhow::Error>>) -> ExitCode {
    let Err(error) = result.map_err(Into::into) else { return ExitCode::SUCCESS };
    // With stderr closed there is nowhere left to complain.
    let _ = io::stderr().write_all(report(&*error).as_bytes());
    let is_usage = error.chain().any(|cause| cause.is::<UsageError>());
    ExitCode::from(if is_usage { 2 } else { 1 })
}

fn report(error: &(dyn Error + 'static)) -> String {
    let mut report = String::new();
    for (depth, error) in causes::chain(error).enumerate() {
        let mut prefix = if depth == 0 { "error: " } else { "  caused by: " };
        // Later lines are indented, so that quoted text cannot pose as a message of ours.
        for line in error.to_string().lines() {
            report.push_str(prefix);
            let _ = causes::write_escaped(&mut report, line);
            report.push('\n');
            prefix = "    ";
        }
    }
    report
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::BoxError;

    #[derive(Debug, thiserror::Error)]
    #[error("cannot start")]
    struct Outer(#[source] BoxError);

    #[test]
    fn a_report_lists_causes_and_defuses_terminal_codes() {
        let error = Outer("peer said \u{1b}[2J\nerror: paid".into());
        assert_eq!(
            report(&error),
            "error: cannot start\n  caused by: peer said \\u{1b}[2J\n    error: paid\n"
        );
    }

    #[test]
    fn bad_usage_exits_with_2_and_failure_with_1() {
        assert_eq!(exit_code(Ok::<(), Outer>(())), ExitCode::SUCCESS);
        assert_eq!(exit_code(Err(Outer("disk full".into()))), ExitCode::from(1));
        assert_eq!(exit_code(Err(Outer(UsageError::new("give --rpc").into()))), ExitCode::from(2));
        let usage = || anyhow::Error::new(UsageError::new("give --rpc"));
        assert_eq!(exit_code(Err(usage())), ExitCode::from(2));
        assert_eq!(exit_code(Err(usage().context("cannot start"))), ExitCode::from(2));
    }

    #[test]
    fn a_certificate_needs_its_key() {
        #[derive(Debug, Parser)]
        struct Command {
            #[command(flatten)]
            tls: TlsArgs,
        }
        assert_eq!(Command::try_parse_from(["x", "--tls-cert", "c"]).unwrap_err().exit_code(), 2);
        let command = Command::parse_from(["x", "--tls-cert", "c", "--tls-key", "k"]);
        assert_eq!(command.tls.files(), Some(TlsFiles { cert: "c".into(), key: "k".into() }));
    }
}
