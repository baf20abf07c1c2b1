//! A devnet, and providers on it that can be made to break one rule.

mod authority;
mod proxy;
mod site;

use std::sync::Arc;
use std::time::Duration;

use stellar_agent_chain::{Keypair, Rpc};
use stellar_agent_devnet::{Devnet, DevnetBuilder};
use stellar_agent_protocol::Amount;
use stellar_agent_verifier::{Options, Payer, PayerLimits};

pub use self::authority::Authority;
pub use self::proxy::{Endpoint, Reply, Seen};
pub use self::site::{Site, SiteBuilder};

pub fn usdc(text: &str) -> Amount {
    Amount::parse_usdc(text).unwrap()
}

pub struct World {
    pub devnet: Arc<Devnet>,
    /// Signs the certificate of every site that has TLS.
    pub authority: Authority,
}

impl World {
    pub async fn start() -> Self {
        Self::on(Self::devnet()).await
    }

    /// The usual settings, to change and give to [`on`](Self::on).
    pub fn devnet() -> DevnetBuilder {
        Devnet::builder().ledger_interval(Duration::from_millis(200)).channels(32)
    }

    pub async fn on(devnet: DevnetBuilder) -> Self {
        Self { devnet: Arc::new(devnet.start().await.unwrap()), authority: Authority::new() }
    }

    /// The example provider, on plain loopback HTTP, paid to an account of its own.
    pub fn provider(&self) -> SiteBuilder<'_> {
        SiteBuilder::new(self)
    }

    pub fn rpc(&self) -> Rpc {
        Rpc::new(self.devnet.rpc_url(), self.devnet.network()).unwrap()
    }

    /// A new account with XLM, a trustline and this much USDC.
    pub async fn account(&self, holding: &str) -> Keypair {
        let key = Keypair::random();
        self.devnet.fund(key.account(), usdc(holding)).await.unwrap();
        key
    }

    /// A new payer with 10 USDC and the default limits.
    pub async fn payer(&self) -> Payer {
        Payer::new(self.account("10").await, PayerLimits::default())
    }

    /// For a site on plain HTTP: development mode, with no payer.
    pub fn options(&self) -> Options {
        Options { dev: true, rpc: Some(self.devnet.rpc_url()), ..Options::default() }
    }

    /// For a site with TLS: production mode, with no payer.
    pub fn tls_options(&self) -> Options {
        let http = Some(self.authority.client());
        Options { dev: false, allow_private: true, http, ..self.options() }
    }
}
