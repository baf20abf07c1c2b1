//! Building and starting the programs that are measured.

use std::{
    fs::{self, File},
    net::SocketAddr,
    path::{Path, PathBuf},
    process::{Output, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

const WORKSPACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
/// Enough to open a large store on a busy machine.
const START_DEADLINE: Duration = Duration::from_secs(60);

/// A binary, and the folder of its package in the repository.
#[derive(Clone, Copy, PartialEq)]
pub struct Program {
    pub name: &'static str,
    folder: &'static str,
}

impl Program {
    pub const BRIDGE: Self = Self::new("stellar-mcp-bridge", "crates/mcp-bridge");
    pub const FACILITATOR: Self = Self::new("stellar-facilitator", "crates/facilitator");
    pub const GATEWAY: Self = Self::new("stellar-gateway", "crates/gateway");
    pub const NETWORK: Self = Self::new("provider-network", "crates/provider-network");
    pub const PAID_SERVICE: Self = Self::new("paid-service", "examples/paid-service");
    pub const PROVIDER_KIT: Self = Self::new("provider-kit", "crates/provider-cli");
    pub const STELLAR_PAY: Self = Self::new("stellar-pay", "crates/payment-client");
    pub const VERIFIER: Self = Self::new("verifier", "crates/verifier");
    pub const X402_AXUM: Self = Self::new("x402-axum-seller", "bench/peers/x402-axum");
    pub const ALL: [Self; 9] = [
        Self::BRIDGE,
        Self::FACILITATOR,
        Self::GATEWAY,
        Self::NETWORK,
        Self::PAID_SERVICE,
        Self::PROVIDER_KIT,
        Self::STELLAR_PAY,
        Self::VERIFIER,
        Self::X402_AXUM,
    ];

    const fn new(name: &'static str, folder: &'static str) -> Self {
        Self { name, folder }
    }

    /// Alone, as `cargo install` does. One build of the workspace would give each binary the
    /// features of all, such as S3 and HTTP/2.
    pub async fn build(self) -> Result<PathBuf> {
        let (Self { name, folder }, target) = (self, target_dir().await?);
        let mut cargo = tool(env!("CARGO"), folder);
        cargo.args(["build", "--release", "--locked", "--bin", name, "--target-dir"]).arg(&target);
        ensure!(cargo.status().await?.success(), "cannot build {name}");
        Ok(target.join("release").join(name))
    }
}

/// Cargo's folder for this workspace's builds.
pub async fn target_dir() -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Metadata {
        target_directory: PathBuf,
    }
    let mut cargo = tool(env!("CARGO"), ".");
    let metadata = output(cargo.args(["metadata", "--no-deps", "--format-version=1"])).await?;
    Ok(serde_json::from_slice::<Metadata>(&metadata)?.target_directory)
}

/// Installs the pinned npm packages, unless they are there.
pub async fn install_npm_packages() -> Result<()> {
    if !Path::new(WORKSPACE).join("interop/node_modules").is_dir() {
        let mut npm = tool("npm", "interop");
        npm.args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"]).stdout(std::io::stderr());
        let status = npm.status().await.context("cannot run `npm`; install Node 20.19 or later")?;
        ensure!(status.success(), "`npm ci` failed in interop/");
    }
    Ok(())
}

fn tool(program: &str, folder: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(Path::new(WORKSPACE).join(folder)).kill_on_drop(true);
    // Build scripts that watch what `cargo run` sets would otherwise all run again.
    for (name, _) in std::env::vars_os() {
        let is_ours = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANI");
        if name.to_str().is_some_and(is_ours) {
            command.env_remove(name);
        }
    }
    command
}

/// A command that inherits no variable, so that none meant for a real network reaches it.
pub fn isolated(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(true);
    command
}

/// What a command printed. It must succeed.
pub async fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().await;
    let Output { status, stdout, stderr } = output.with_context(|| cannot_run(command))?;
    let text = String::from_utf8_lossy;
    ensure!(status.success(), "{:.2000} {:.2000}", text(&stderr), text(&stdout));
    Ok(stdout)
}

/// Starts a program that stays running, and reads its first line as JSON. Its stderr goes to `log`.
pub async fn start<T: DeserializeOwned>(command: &mut Command, log: &Path) -> Result<(Child, T)> {
    let child = command.stderr(File::create(log)?).spawn();
    let mut child = child.with_context(|| cannot_run(command))?;
    let mut lines = BufReader::new(child.stdout.as_mut().context("stdout is not piped")?).lines();
    let Ok(Ok(Some(line))) = tokio::time::timeout(START_DEADLINE, lines.next_line()).await else {
        bail!("{}: {}", cannot_run(command), fs::read_to_string(log)?);
    };
    Ok((child, serde_json::from_str(&line)?))
}

/// Starts a server whose first line is `{"listening": URL}`.
pub async fn serve(mut command: Command, log: &Path) -> Result<(Child, SocketAddr)> {
    #[derive(Deserialize)]
    struct Ready {
        listening: String,
    }
    let (child, Ready { listening }) = start(&mut command, log).await?;
    Ok((child, address_of(&listening)?))
}

fn cannot_run(command: &Command) -> String {
    format!("cannot run {}", command.as_std().get_program().display())
}

/// The socket address of an origin such as `http://127.0.0.1:40123`.
pub fn address_of(origin: &str) -> Result<SocketAddr> {
    Ok(origin.trim_start_matches("http://").parse()?)
}
