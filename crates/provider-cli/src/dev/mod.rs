//! `provider-kit dev` and `try`: selling and buying with money that is not real.

mod call;
mod child;
mod gateway;
mod network;
mod sandbox;
mod session;
mod upstreams;

use std::path::Path;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use stellar_agent_payment_client::Offer;
use stellar_agent_protocol::Mode;
use stellar_agent_transport::HttpClient;

pub use self::call::Try;
use self::child::stop_requested;
use self::sandbox::{Ports, Sandbox, SandboxArgs};
use self::session::{Presence, Session, Slot};
use crate::flags::config_flag;
use crate::output::{fields, log, print, usdc};

const EXAMPLES: &str = "\
Examples:
  provider-kit dev                            # the gateway of provider.config.json
  provider-kit dev --with 'uvicorn app:app'   # and your API beside it
  provider-kit dev -- cargo run               # a provider that needs no gateway
  provider-kit dev --testnet

The config's network, payee, store, RPC and facilitator are replaced, so nothing real is touched.";

/// Run a provider on a local Stellar network, paid to a throwaway account
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Dev {
    /// The provider's port on 127.0.0.1; 0 picks a free one [default: the config's, or 8787]
    #[arg(long)]
    port: Option<u16>,
    /// The devnet's port; if it is taken, or 0, a free one is used
    #[arg(long, value_name = "PORT", default_value_t = stellar_agent_devnet::DEFAULT_PORT)]
    devnet_port: u16,
    #[command(flatten)]
    sandbox: SandboxArgs,
}

impl Dev {
    /// Runs until it is told to stop, or a command that it started ends.
    pub async fn run(self, json: bool) -> Result<()> {
        let mut stop = Box::pin(stop_requested()?);
        let claim = Slot::of(&self.sandbox.config).claim().await?;
        let ports = Ports { provider: self.port, devnet: self.devnet_port };
        let mut sandbox = tokio::select! {
            () = &mut stop => return Ok(()),
            started = Sandbox::start(&self.sandbox, ports) => started?,
        };
        let session = sandbox.session.clone();
        let serve = async {
            claim.announce(&session)?;
            self.introduce(&session, json).await?;
            let on_reload = |manifest_url, upstreams| {
                let session = Session { manifest_url, upstreams, ..session.clone() };
                if let Err(error) = claim.announce(&session) {
                    log(format!("{error:#}"));
                }
            };
            Err(sandbox.run(on_reload).await)
        };
        let result = tokio::select! {
            () = stop => Ok(()),
            result = serve => result,
        };
        drop(claim);
        sandbox.stop().await;
        result
    }

    async fn introduce(&self, session: &Session, json: bool) -> Result<()> {
        let Session { manifest_url, pay_to, endpoints, upstreams } = session;
        for address in upstreams.down().await {
            log(format!("warning: {}", upstreams::advice(address)));
        }
        let offer = Offer::fetch(&HttpClient::trusted(), manifest_url, Mode::Development).await?;
        let services = &offer.manifest().services;
        // An RPC that the owner named may hold an API key.
        let devnet = endpoints.faucet_url.is_some().then_some(endpoints);
        if json {
            let names: Vec<_> = services.iter().map(|service| &service.name).collect();
            return print(json!({
                "manifestUrl": manifest_url, "payTo": pay_to, "services": names, "devnet": devnet,
            }));
        }
        let (network, rpc) = match devnet {
            Some(it) => (format!("a devnet at {}", it.rpc_url), format!(" --rpc {}", it.rpc_url)),
            None => ("Stellar testnet".to_owned(), String::new()),
        };
        let sold = services.iter().enumerate().map(|(index, service)| {
            let label = if index == 0 { "Services" } else { "" };
            (label, format!("{} ({})", service.name, usdc(service.price.amount)))
        });
        let facts = [
            ("Manifest", manifest_url.clone()),
            ("Network", format!("{network} (not real money)")),
            ("Paid to", format!("{pay_to} (a throwaway)")),
        ];
        let config = config_flag(&self.sandbox.config);
        print(format!(
            "{}\n\nNext, in another terminal:\n  provider-kit try{config}\n  \
             verifier check {manifest_url} --dev{rpc}\n\nReady. Ctrl-C stops it.",
            fields(facts.into_iter().chain(sold)),
        ))
    }
}

/// The manifest URL of the `dev` that is running for `config`, if one is.
pub fn running(config: &Path) -> Result<Option<String>> {
    Ok(match Slot::of(config).presence()? {
        Presence::Running(session) => Some(session.manifest_url),
        Presence::Absent | Presence::Starting => None,
    })
}
