//! Where the command serves: stdio, or a port.

use std::env;
use std::io::{self, IsTerminal, Write};
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use serde_json::json;
use stellar_agent_mcp_bridge::http::{self, Access, BearerToken};
use stellar_agent_mcp_bridge::rmcp::ServerHandler;
use stellar_agent_mcp_bridge::stdio;
use stellar_agent_transport::cli::{TlsArgs, UsageError, read_text};
use stellar_agent_transport::{Server, shutdown_signal};

const TOKEN_VARIABLE: &str = "STELLAR_MCP_TOKEN";
/// A longer token would not fit in a request's head.
const MAX_TOKEN_FILE_BYTES: usize = 64 << 10;

#[derive(Args)]
pub struct HttpArgs {
    /// Serve streamable HTTP at /mcp on this port, instead of stdio. 0 picks a free one
    #[arg(long)]
    port: Option<u16>,
    /// The address to listen on
    #[arg(long, value_name = "IP", default_value = "127.0.0.1", requires = "port")]
    host: IpAddr,
    /// A file with the bearer token that callers must send. Required, unless --passthrough
    #[arg(long, value_name = "FILE", requires = "port")]
    token_file: Option<PathBuf>,
    /// Also answer to this name, besides localhost. Repeatable
    #[arg(long, value_name = "NAME[:PORT]", requires = "port")]
    allow_host: Vec<String>,
    /// Also accept this Origin header, besides localhost's. Repeatable
    #[arg(long, value_name = "URL", requires = "port")]
    allow_origin: Vec<String>,
    #[command(flatten)]
    tls: TlsArgs,
    /// Once listening, print {"url": …} on stdout. On stdio it changes nothing
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy)]
pub enum Spending {
    Yes,
    No,
}

pub enum Endpoint {
    Stdio,
    Http { server: Box<Server>, access: Access, json: bool },
}

impl Endpoint {
    pub async fn open(args: &HttpArgs, spending: Spending) -> anyhow::Result<Self> {
        let Some(port) = args.port else { return Ok(Self::Stdio) };
        let token = args.token()?;
        let is_exposed = token.is_some() && !args.host.is_loopback() && args.tls.files().is_none();
        let access = match (token, spending) {
            (Some(token), Spending::Yes) => Access::bearer(token),
            (Some(token), Spending::No) => Access::bearer(token).without_sessions(),
            (None, Spending::No) => Access::anyone(),
            (None, Spending::Yes) => anyhow::bail!(UsageError::new(format!(
                "this bridge can spend, so over HTTP it needs a bearer token; make one with \
                 `openssl rand -hex 32`, and give it in {TOKEN_VARIABLE} or --token-file"
            ))),
        };
        let access = args.widen(access).map_err(UsageError::new)?;
        let server = Server::bind(SocketAddr::new(args.host, port), args.tls.files()).await?;
        if is_exposed {
            tracing::warn!("the token will cross the network unencrypted, unless a proxy adds TLS");
        }
        Ok(Self::Http { server: Box::new(server), access, json: args.json })
    }

    pub async fn serve(self, handler: impl ServerHandler + Clone) -> anyhow::Result<()> {
        let stop = shutdown_signal();
        let Self::Http { server, access, json } = self else {
            if io::stdin().is_terminal() {
                tracing::info!("waiting for an MCP host on stdin; see --help, or press Ctrl-C");
            }
            return Ok(stdio::serve(handler, stop).await?);
        };
        let url = format!("{}{}", server.url(), http::PATH);
        tracing::info!("serving MCP at {url}");
        if json {
            writeln!(io::stdout(), "{}", json!({ "url": url }))?;
        }
        http::serve(*server, http::router(handler, access), stop).await;
        Ok(())
    }
}

impl HttpArgs {
    fn token(&self) -> anyhow::Result<Option<BearerToken>> {
        let (source, text) = match (&self.token_file, env::var_os(TOKEN_VARIABLE)) {
            // The path is left out, in case the token itself was typed there.
            (Some(path), _) => {
                let text = read_text(path, MAX_TOKEN_FILE_BYTES);
                ("--token-file", text.context("cannot read --token-file")?)
            }
            (None, Some(text)) => (TOKEN_VARIABLE, text.to_string_lossy().into_owned()),
            (None, None) => return Ok(None),
        };
        Ok(Some(text.parse().map_err(|error| UsageError::new(format!("{source}: {error}")))?))
    }

    /// An address cannot be rebound, so the one listened on is as safe a name as localhost.
    fn widen(&self, access: Access) -> Result<Access, http::AccessError> {
        let own = match self.host {
            host if host.is_unspecified() => None,
            IpAddr::V4(host) => Some(host.to_string()),
            IpAddr::V6(host) => Some(format!("[{host}]")),
        };
        let mut hosts = self.allow_host.iter().chain(&own);
        let access = hosts.try_fold(access, |access, host| access.allow_host(host))?;
        self.allow_origin.iter().try_fold(access, |access, origin| access.allow_origin(origin))
    }
}
