//! The key, funding and sending. No test reaches the OS keychain.

#[cfg(all(feature = "cli", target_os = "linux"))]
mod command;
mod fund;
mod keys;
mod send;

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use stellar_agent_chain::Keypair;
use stellar_agent_devnet::{Devnet, DevnetBuilder};
use stellar_agent_payment_client::{Config, Connection, KeyStore, Keychain, PaymentClient, Wallet};
use stellar_agent_protocol::{AccountId, Amount, Network};
use tempfile::TempDir;
use zeroize::Zeroizing;

const OWNER_PASSPHRASE: &str = "only the owner knows this";
const KEY_PASSPHRASE: &str = "the bridge knows this too";

#[derive(Default)]
struct MemoryKeychain(Mutex<HashMap<AccountId, String>>);

type Failure = Box<dyn Error + Send + Sync>;

impl Keychain for MemoryKeychain {
    fn get(&self, account: AccountId) -> Result<Option<Zeroizing<String>>, Failure> {
        Ok(self.0.lock().get(&account).cloned().map(Zeroizing::new))
    }

    fn set(&self, account: AccountId, secret: &str) -> Result<(), Failure> {
        self.0.lock().insert(account, secret.to_owned());
        Ok(())
    }
}

fn usdc(text: &str) -> Amount {
    Amount::parse_usdc(text).unwrap()
}

fn chain() -> DevnetBuilder {
    Devnet::builder().ledger_interval(Duration::from_millis(50)).channels(0)
}

async fn empty_wallet() -> (Wallet, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    (Wallet::open(folder.path()).await.unwrap(), folder)
}

async fn switch(wallet: &Wallet, network: Network) -> Result<(), impl Error> {
    wallet.set_config(Config { network, ..Config::default() }, None).await
}

/// A wallet with a key, on a devnet of its own.
struct Purse {
    devnet: Devnet,
    wallet: Wallet,
    client: PaymentClient,
    key: Keypair,
    _folder: TempDir,
}

impl Purse {
    async fn on(chain: DevnetBuilder) -> Self {
        let (devnet, key) = (chain.start().await.unwrap(), Keypair::random());
        let (wallet, _folder) = empty_wallet().await;
        switch(&wallet, devnet.network()).await.unwrap();
        let keys = wallet.keys().with_keychain(Arc::new(MemoryKeychain::default()));
        keys.import(key.clone(), KeyStore::Keychain, None).await.unwrap();
        let connection = Connection { rpc: Some(devnet.rpc_url()), dev: true };
        let client = wallet.client(connection).await.unwrap();
        Self { devnet, wallet, client, key, _folder }
    }
}

fn folder_holds(wallet: &Wallet, secret: &str) -> bool {
    let files = std::fs::read_dir(wallet.home()).unwrap();
    let mut contents = files.filter_map(|file| std::fs::read(file.unwrap().path()).ok());
    contents.any(|bytes| String::from_utf8_lossy(&bytes).contains(secret))
}
