//! The APIs on this machine that a gateway calls: the ones that its owner has to start.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use tokio::time::timeout;
use url::{Host, Url};

const CONNECT_PATIENCE: Duration = Duration::from_secs(3);

/// Each service's `host:port`. A URL's other parts may be secret.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Upstreams(BTreeMap<String, String>);

impl Upstreams {
    /// Keeps the services whose URL is on loopback.
    pub fn new(services: impl IntoIterator<Item = (String, Url)>) -> Self {
        let local = |(name, url): (String, Url)| {
            let is_local = match url.host()? {
                Host::Domain(name) => name == "localhost",
                Host::Ipv4(address) => address.is_loopback(),
                Host::Ipv6(address) => address.is_loopback(),
            };
            let address = format!("{}:{}", url.host()?, url.port_or_known_default()?);
            is_local.then_some((name, address))
        };
        Self(services.into_iter().filter_map(local).collect())
    }

    /// The addresses at which nothing listens.
    pub async fn down(&self) -> Vec<&str> {
        let mut down = Vec::new();
        for address in self.0.values().collect::<BTreeSet<_>>() {
            if !is_up(address).await {
                down.push(address.as_str());
            }
        }
        down
    }

    pub async fn ensure_up(&self, service: &str) -> Result<()> {
        match self.0.get(service) {
            Some(address) if !is_up(address).await => bail!(advice(address)),
            _ => Ok(()),
        }
    }
}

pub fn advice(address: &str) -> String {
    format!("your API is not listening on {address}; start it, or give its command as --with 'CMD'")
}

async fn is_up(address: &str) -> bool {
    matches!(timeout(CONNECT_PATIENCE, TcpStream::connect(address)).await, Ok(Ok(_)))
}
