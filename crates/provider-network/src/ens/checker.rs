//! Checks one claim against the chain, in bounded time.

use std::time::Duration;

use stellar_agent_protocol::Timestamp;
use stellar_agent_transport::HttpClient;
use url::Url;

use super::{
    NameBinding, Reason,
    abi::Account,
    ethereum::{Block, ReadError},
    records::{self, Ens, Records},
    verdict::{Claim, fault_in},
};
use crate::{StartError, config::EnsConfig};

/// For all the reads of one check. A registration waits for it.
const DEADLINE: Duration = Duration::from_secs(8);

pub(crate) struct NameChecker {
    client: HttpClient,
    rpc: Option<Url>,
    registry: Account,
}

impl NameChecker {
    pub fn new(config: &EnsConfig) -> Result<Self, StartError> {
        let web_url = |text| {
            let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            url.ok_or_else(|| StartError::Setting("ens.rpc_url must be an http(s) URL".into()))
        };
        let rpc = config.rpc_url.as_deref().map(web_url).transpose()?;
        let mut registry = Account::default();
        hex::decode_to_slice(config.registry.strip_prefix("0x").unwrap_or_default(), &mut registry)
            .map_err(|_| StartError::Setting("ens.registry must be 0x and 40 hex digits".into()))?;
        Ok(Self { client: HttpClient::trusted(), rpc, registry })
    }

    pub(super) fn has_rpc(&self) -> bool {
        self.rpc.is_some()
    }

    pub(super) async fn check(&self, claim: &Claim) -> NameBinding {
        let (name, now) = (&claim.name, Timestamp::now());
        if let Some((reason, rule)) = fault_in(name) {
            return NameBinding::unread(name, reason, rule.to_owned(), now);
        }
        let read = tokio::time::timeout(DEADLINE, self.read(name)).await;
        match read.unwrap_or(Err(ReadError::Unreachable)) {
            Ok(records) => NameBinding::of(claim, &records, now),
            Err(cause) => {
                NameBinding::unread(name, Reason::ResolutionFailed, cause.to_string(), now)
            }
        }
    }

    async fn read(&self, name: &str) -> Result<Records, ReadError> {
        let block = Block::latest(&self.client, self.rpc.as_ref().ok_or(ReadError::NoRpc)?).await?;
        records::read(&Ens { block, registry: self.registry }, name).await
    }
}
