use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use stellar_agent_protocol::Network;
use stellar_agent_transport::TlsFiles;

use crate::{
    Devnet, DevnetError,
    ledger::{
        registries::RegistryCode,
        rules::{MAX_TTL, MinimumTtl},
    },
    service::Service,
};

const MIN_INTERVAL: Duration = Duration::from_millis(1);
const MAX_INTERVAL: Duration = Duration::from_secs(86_400);
/// Keeps a transaction's place in its ledger well within the 20 bits that cursors give it.
const MAX_CAPACITY: usize = 100_000;
/// Bounds start-up time; ten times what a ledger takes by default.
const MAX_CHANNELS: usize = 5_000;

/// The settings of a [`Devnet`] that has not started yet.
#[derive(Clone, Debug)]
#[must_use]
pub struct DevnetBuilder {
    pub(crate) network: Network,
    pub(crate) address: SocketAddr,
    pub(crate) tls: Option<TlsFiles>,
    pub(crate) interval: Option<Duration>,
    pub(crate) data_dir: Option<PathBuf>,
    pub(crate) history: u32,
    pub(crate) capacity: usize,
    pub(crate) channels: usize,
    pub(crate) ttl: MinimumTtl,
    pub(crate) registries: RegistryCode,
}

impl Default for DevnetBuilder {
    fn default() -> Self {
        Self {
            network: Network::Testnet,
            address: (Ipv4Addr::LOCALHOST, 0).into(),
            tls: None,
            interval: Some(Duration::from_secs(5)),
            data_dir: None,
            history: 120_960,
            capacity: 500,
            channels: 500,
            ttl: MinimumTtl { temporary: 17_280, persistent: 120_960 },
            registries: RegistryCode::default(),
        }
    }
}

impl DevnetBuilder {
    /// Closes a ledger this often. The default is the real network's 5 s.
    pub fn ledger_interval(self, interval: Duration) -> Self {
        Self { interval: Some(interval), ..self }
    }

    /// Closes ledgers only on [`Devnet::close_ledger`], and for friendbot.
    pub fn manual_ledgers(self) -> Self {
        Self { interval: None, ..self }
    }

    /// Uses this network's passphrase, USDC and registry ids. The default is testnet.
    ///
    /// What is signed for the devnet is valid on the network it imitates: use throwaway keys.
    pub fn network(self, network: Network) -> Self {
        Self { network, ..self }
    }

    /// Listens on this address. The default is 127.0.0.1.
    pub fn host(mut self, host: IpAddr) -> Self {
        self.address.set_ip(host);
        self
    }

    /// Listens on this port. The default, 0, picks a free one.
    pub fn port(mut self, port: u16) -> Self {
        self.address.set_port(port);
        self
    }

    /// Serves HTTPS.
    pub fn tls(self, files: impl Into<Option<TlsFiles>>) -> Self {
        Self { tls: files.into(), ..self }
    }

    /// Keeps the chain in this folder, and continues the one already there. The default is memory.
    pub fn data_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { data_dir: Some(folder.into()), ..self }
    }

    /// Keeps this many ledgers of transactions and events. The default is 120,960.
    pub fn history(self, ledgers: u32) -> Self {
        Self { history: ledgers, ..self }
    }

    /// Gives a ledger room for this many Soroban transactions, and as many classic ones. The
    /// default is 500.
    pub fn ledger_capacity(self, transactions: usize) -> Self {
        Self { capacity: transactions, ..self }
    }

    /// Gives the facilitator this many channel accounts, so this many settlements per ledger. The
    /// default is 500; 0 turns the facilitator off.
    pub fn channels(self, channels: usize) -> Self {
        Self { channels, ..self }
    }

    /// New temporary entries, such as spent nonces, live at least this many ledgers. The default
    /// is 17,280.
    pub fn min_temporary_ttl(mut self, ledgers: u32) -> Self {
        self.ttl.temporary = ledgers;
        self
    }

    /// New persistent entries live at least this many ledgers. The default is 120,960.
    pub fn min_persistent_ttl(mut self, ledgers: u32) -> Self {
        self.ttl.persistent = ledgers;
        self
    }

    /// Runs this contract at the 8004 identity registry's id instead of the devnet's own. Its
    /// constructor is given an owner, a name and a symbol.
    pub fn identity_registry_wasm(mut self, wasm: impl Into<Vec<u8>>) -> Self {
        self.registries.identity = Some(wasm.into());
        self
    }

    /// Runs this contract at the 8004 validation registry's id instead of the devnet's own. Its
    /// constructor is given an owner and the identity registry.
    pub fn validation_registry_wasm(mut self, wasm: impl Into<Vec<u8>>) -> Self {
        self.registries.validation = Some(wasm.into());
        self
    }

    /// Starts the network, on threads of its own. It is ready on return.
    pub async fn start(self) -> Result<Devnet, DevnetError> {
        let is_life = |ledgers| (1..=MAX_TTL).contains(&ledgers);
        let requirements = [
            (
                self.interval.is_none_or(|it| (MIN_INTERVAL..=MAX_INTERVAL).contains(&it)),
                "the ledger interval must be between a millisecond and a day",
            ),
            (self.history > 0, "the history must hold at least one ledger"),
            (
                (1..=MAX_CAPACITY).contains(&self.capacity),
                "the ledger capacity must be between 1 and 100,000 transactions",
            ),
            (self.channels <= MAX_CHANNELS, "the facilitator can have at most 5,000 channels"),
            (
                is_life(self.ttl.temporary) && is_life(self.ttl.persistent),
                "a minimum TTL must be between 1 and 3,110,400 ledgers",
            ),
        ];
        if let Some((_, requirement)) = requirements.into_iter().find(|(is_met, _)| !is_met) {
            return Err(DevnetError::Setting(requirement));
        }
        let (service, ready) = Service::start(self).await?;
        Ok(Devnet::new(service, ready))
    }
}
