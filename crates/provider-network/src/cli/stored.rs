//! A network's store and chain, for a command that works beside its servers.

use anyhow::{Context, ensure};
use stellar_agent_chain::Rpc;
use stellar_agent_database::{Database, Location};
use stellar_agent_protocol::Address;
use stellar_agent_provider_kit::Books;

use super::site::Site;
use crate::{Config, network::open_tables};

const NO_STORE: &str =
    "no network has run on this store; give the --data or DATABASE_URL of `serve`";

pub(super) struct Stored {
    pub config: Config,
    pub pay_to: Address,
    pub database: Database,
    pub books: Books,
    pub rpc: Rpc,
}

impl Stored {
    pub async fn open(site: &Site) -> anyhow::Result<Self> {
        let (config, pay_to, location) = (site.config()?, site.pay_to()?, site.database());
        // An empty store owes nothing and passes any audit.
        if let Location::File(path) = &location {
            ensure!(path.exists(), "{}: {NO_STORE}", path.display());
        }
        let books = Books::open(location.clone()).await.context("cannot open the store")?;
        let (served, named) = (books.network().await?.context(NO_STORE)?, config.network);
        // A payment on another network would be booked as a real one.
        ensure!(
            served == named.to_string(),
            "this store is on {served}, not on {named}; give the --config of `serve`"
        );
        let database = open_tables(&location).await?;
        let urls = site.chain(&config).await?.rpc_url;
        let rpc = Rpc::connect_all(urls.split(',').map(str::trim), named).await;
        let rpc = rpc.context("the Stellar RPC is not usable; check --rpc")?;
        Ok(Self { config, pay_to, database, books, rpc })
    }
}
