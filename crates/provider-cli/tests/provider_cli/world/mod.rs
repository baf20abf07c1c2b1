//! A devnet, a project folder, and the binary.
#![allow(missing_docs, clippy::new_without_default)]

#[path = "../../../../verifier/tests/verifier/world/authority.rs"]
mod authority;
mod command;
pub mod shop;

use std::fs;
use std::ops::Deref;
use std::path::PathBuf;
use std::time::Duration;

use stellar_agent_chain::{Keypair, Rpc};
use stellar_agent_devnet::{Devnet, DevnetBuilder};
use stellar_agent_protocol::Amount;
use tempfile::TempDir;
use tokio::net::TcpSocket;

pub use self::authority::Authority;
pub use self::command::{Kit, Ran, Running};

pub fn usdc(text: &str) -> Amount {
    Amount::parse_usdc(text).unwrap()
}

/// A port of our own that refuses connections.
pub struct ClosedPort(TcpSocket);

impl ClosedPort {
    pub fn new() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self(socket)
    }

    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}://{}", self.0.local_addr().unwrap())
    }
}

/// An empty project folder.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// `provider-kit` in this folder, with no variable inherited.
    pub fn kit(&self, arguments: &[&str]) -> Kit {
        Kit::new(self.0.path()).and(arguments)
    }
}

/// A [`Folder`] with a devnet and a certificate authority.
pub struct World {
    pub devnet: Devnet,
    pub authority: Authority,
    folder: Folder,
}

impl World {
    pub async fn start() -> Self {
        Self::on(Self::devnet()).await
    }

    /// The usual settings, to change and give to [`on`](Self::on).
    pub fn devnet() -> DevnetBuilder {
        Devnet::builder().ledger_interval(Duration::from_millis(200)).channels(8)
    }

    pub async fn on(devnet: DevnetBuilder) -> Self {
        let devnet = devnet.start().await.unwrap();
        Self { devnet, authority: Authority::new(), folder: Folder::new() }
    }

    /// As [`Folder::kit`], with this world's RPC and certificate authority.
    pub fn kit(&self, arguments: &[&str]) -> Kit {
        let kit = self.folder.kit(arguments).env("STELLAR_RPC_URL", self.devnet.rpc_url());
        kit.env("SSL_CERT_FILE", &self.authority.pem_file)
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
}

impl Deref for World {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.folder
    }
}
