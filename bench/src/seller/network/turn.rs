//! A network's turn in a round: a new process on a copy of a prepared store, its load, and the
//! checks on its receipts and books.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Result, ensure};

use super::{
    CREDITS_PER_PACK, PACKS, PRICE, SHARE,
    calls::{self, DELIVERED},
    server::{SECRET, STORE, Server},
    store::{self, Books, FIRST_PROVIDER, FIRST_TOOL},
};
use crate::{
    machine,
    seller::{
        round::{Contestant, Sample},
        sellers::Seller,
        store::{Stage, copy, count},
    },
};

impl Contestant<'_> {
    pub async fn take_network_turn(&self) -> Result<Sample> {
        let (prepared, providers) = match self.seller {
            Seller::Crowded => (self.crowded_store().await?, self.options.providers),
            _ => (self.first_store().await?, 1),
        };
        let data = tempfile::tempdir_in(self.folder)?;
        let file = data.path().join(STORE);
        copy(&prepared, &file)?;

        let started = Instant::now();
        let server = self.serve(data.path()).await?;
        let start_seconds = Some(started.elapsed().as_secs_f64());
        let paths = server.offer_paths().await?;
        ensure!(paths.len() == providers as usize, "the catalog has {} offers", paths.len());

        let buyers = calls::buyers(server.running.address, paths, &SECRET)?;
        eprintln!("  {}: pid {}", self.seller.label(self.options), server.running.pid);
        self.market.stub.take_executed();
        let (rate, jobs) = self.time(&server.running, buyers, DELIVERED).await?;
        let peak_memory_mib = machine::peak_memory(server.running.pid)?;
        ensure!(rate.unexpected_answers == 0, "not every answer was a delivered job");
        server.verify(&self.program, &jobs, data.path()).await?;
        server.running.kill().await?;

        let (calls, executed) = (rate.answers, self.market.stub.take_executed());
        ensure!(executed == calls, "{calls} calls counted, {executed} reached a provider");
        let stored = count(&file, Stage::Succeeded)? - u32::from(PACKS);
        ensure!(stored == calls, "{calls} calls counted, {stored} jobs stored");
        let (found, expected) = (store::books(&file)?, books_after(calls.into(), providers.into()));
        ensure!(found == expected, "{calls} calls should leave {expected:?}, not {found:?}");
        Ok(Sample { unpaid: None, paid: Some(rate), peak_memory_mib, start_seconds })
    }

    async fn serve(&self, data: &Path) -> Result<Server> {
        Server::start(&self.program, self.market, data, &self.log()).await
    }

    /// One provider and a funded credit key, made over HTTP when it is first needed.
    async fn first_store(&self) -> Result<PathBuf> {
        let data = self.folder.join("one-provider");
        if !data.exists() {
            eprintln!("  registering a provider, and buying credits");
            let server = self.serve(&data).await?;
            server.enrol(self.market, FIRST_PROVIDER, FIRST_TOOL).await?;
            server.buy_credits(self.market).await?;
            server.running.kill().await?;
        }
        Ok(data.join(STORE))
    }

    /// The same with copies of that provider, once a process has put their offers on sale.
    async fn crowded_store(&self) -> Result<PathBuf> {
        let data = self.folder.join("many-providers");
        let file = data.join(STORE);
        if !data.exists() {
            let first = self.first_store().await?;
            eprintln!("  storing {} providers", self.options.providers);
            fs::create_dir(&data)?;
            copy(&first, &file)?;
            store::fill(&file, self.options.providers)?;
            self.serve(&data).await?.running.kill().await?;
        }
        Ok(file)
    }
}

fn books_after(calls: i64, providers: i64) -> Books {
    Books {
        credits_left: (i64::from(PACKS) * CREDITS_PER_PACK - calls) * PRICE,
        credits_reserved: 0,
        shares_accrued: calls * SHARE,
        entries_with_a_share: calls,
        providers_that_earned: calls.min(providers),
    }
}
