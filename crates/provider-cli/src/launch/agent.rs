//! An agent in the identity registry, and whether it is a given provider's.

use anyhow::Result;
use stellar_agent_chain::registry::{Registration, Registries};
use stellar_agent_protocol::Address;
use stellar_agent_transport::{Causes, HttpClient};

use super::standing::MAX_QUOTED_CHARS;
use crate::output::one_line;

#[derive(Debug, Clone)]
pub(super) struct Agent {
    pub id: u32,
    pub owner: Address,
    pub wallet: Option<Address>,
    /// Its registration file, or why that cannot be read.
    pub file: Result<Registration, String>,
}

impl Agent {
    pub async fn read(registries: &Registries, http: &HttpClient, id: u32) -> Result<Option<Self>> {
        let identity = registries.identity();
        let Some(owner) = identity.owner(id).await? else { return Ok(None) };
        let (wallet, uri) = tokio::try_join!(identity.wallet(id), identity.agent_uri(id))?;
        let file = match uri {
            Some(uri) => Registration::fetch(http, &uri).await.map_err(|e| Causes(&e).to_string()),
            None => Err("it has no URI".to_owned()),
        };
        Ok(Some(Self { id, owner, wallet, file }))
    }

    /// Why its registration fails I1.
    pub fn listing_problem(&self, manifest_url: &str) -> Option<String> {
        let id = self.id;
        match self.file.as_ref().map(Registration::manifest_urls) {
            Err(why) => Some(format!("the registration of agent {id} cannot be read: {why} [I1]")),
            Ok(urls) if urls.contains(&manifest_url) => None,
            Ok(urls) => {
                let listed = one_line(urls.first().unwrap_or(&"no manifest"), MAX_QUOTED_CHARS);
                Some(format!("agent {id} lists {listed}, not {manifest_url} [I1]"))
            }
        }
    }

    /// Why it fails I3.
    pub fn wallet_problem(&self, pay_to: Address) -> Option<String> {
        let wallet = self.wallet.map_or("not set".to_owned(), |wallet| wallet.to_string());
        (self.wallet != Some(pay_to)).then(|| {
            format!("the wallet of agent {} is {wallet}, but payTo is {pay_to} [I3]", self.id)
        })
    }
}
