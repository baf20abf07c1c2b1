//! One seller's turn in a round: a new process, its loads, and the checks on what it answered.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Result, ensure};
use serde::Serialize;

use super::{
    CONNECTIONS, Options, Scenario,
    market::Market,
    queue,
    requests::{ACCEPTED, CHALLENGE, RESULT},
    sellers::{Running, Seller},
    store::{self, Stage},
};
use crate::{
    load::{self, Expected, Extent, Requests},
    machine,
};

/// Node compiles as it runs and answers far fewer calls, so it needs longer to reach its pace.
const NODE_WARM_UPS: u32 = 5;
/// Few enough for a slow machine to buy before the payment expires.
const JOBS_PER_SIGNATURE: u32 = 1000;
/// Lines of a seller's log that are shown when it gave unexpected answers.
const LOG_LINES: usize = 5;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sample {
    pub unpaid: Option<Rate>,
    pub paid: Option<Rate>,
    pub peak_memory_mib: f64,
    /// From starting a network's process until it has everything on sale.
    pub start_seconds: Option<f64>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rate {
    pub per_second: f64,
    /// The seller's processor time for one answer, the warm-up included.
    pub cpu_micros: f64,
    /// Expected answers, the warm-up included.
    pub answers: u32,
    pub unexpected_answers: u32,
}

pub struct Contestant<'a> {
    pub seller: Seller,
    pub program: PathBuf,
    pub options: &'a Options,
    pub market: &'a Market,
    /// Lasts for all rounds.
    pub folder: &'a Path,
}

impl Contestant<'_> {
    pub async fn take_turn(&self) -> Result<Sample> {
        if matches!(self.seller, Seller::Network | Seller::Crowded) {
            return self.take_network_turn().await;
        }
        let scratch = tempfile::tempdir_in(self.folder)?;
        let store = match self.seller {
            Seller::Stored => self.full_store().await?,
            _ => scratch.path().join("jobs.sqlite"),
        };
        let stored_before = store::count(&store, Stage::Succeeded)?;
        let running = self.start(&store).await?;
        if self.seller == Seller::Queued {
            let jobs = self.options.queued_jobs + queue::RUNNING;
            self.buy(&running, queue::BLOCKED_PATH, ACCEPTED, jobs).await?;
        }

        self.market.stub.take_settled();
        let unpaid = self.measure(&running, Scenario::Unpaid).await?;
        let paid = self.measure(&running, Scenario::Paid).await?;
        let peak_memory_mib = machine::peak_memory(running.pid)?;
        running.kill().await?;

        // An unexpected answer, such as a 202, may belong to a job that succeeded later.
        let (counted, others) = paid.map_or((0, 0), |it| (it.answers, it.unexpected_answers));
        let possible = counted..=counted + others;
        let settled = u32::try_from(self.market.stub.take_settled())?;
        ensure!(possible.contains(&settled), "{counted} calls counted, {settled} payments settled");
        if self.seller.is_ours() {
            let stored = store::count(&store, Stage::Succeeded)? - stored_before;
            ensure!(possible.contains(&stored), "{counted} calls counted, {stored} jobs stored");
        }
        if self.seller == Seller::Queued {
            let queued = store::count(&store, Stage::Queued)?;
            ensure!(queued == self.options.queued_jobs, "the queue ended with {queued} jobs");
        }
        Ok(Sample { unpaid, paid, peak_memory_mib, start_seconds: None })
    }

    async fn start(&self, store: &Path) -> Result<Running> {
        self.seller.start(&self.program, self.market, store, &self.log()).await
    }

    pub fn log(&self) -> PathBuf {
        self.folder.join(format!("{:?}.log", self.seller))
    }

    /// Made in the first round, from jobs that were really sold.
    async fn full_store(&self) -> Result<PathBuf> {
        let store = self.folder.join("full.sqlite");
        if !store.exists() {
            eprintln!("  storing {} jobs", self.options.stored_jobs);
            let running = self.start(&store).await?;
            self.buy(&running, self.seller.path(), RESULT, CONNECTIONS).await?;
            running.kill().await?;
            store::fill(&store, self.options.stored_jobs)?;
        }
        store::warm(&store)?;
        Ok(store)
    }

    async fn buy(&self, seller: &Running, path: &str, answer: Expected, jobs: u32) -> Result<()> {
        for done in (0..jobs).step_by(JOBS_PER_SIGNATURE as usize) {
            let batch = JOBS_PER_SIGNATURE.min(jobs - done);
            let buyers = self.market.buyers(seller.address, path).await?;
            let calls = Extent::Calls(batch as usize);
            let tally = load::run(seller.address, buyers, answer, calls).await?;
            let (made, refusal) = (tally.expected, tally.first_unexpected.unwrap_or_default());
            ensure!(made == batch, "only {} of {jobs} jobs were made. {refusal}", done + made);
        }
        Ok(())
    }

    async fn measure(&self, running: &Running, scenario: Scenario) -> Result<Option<Rate>> {
        let (Running { address, pid, .. }, seller) = (running, self.seller);
        let is_possible = seller != Seller::Bare || scenario == Scenario::Unpaid;
        if !is_possible || !self.options.scenarios.contains(&scenario) {
            return Ok(None);
        }
        let (clients, expected) = match scenario {
            Scenario::Unpaid => (self.market.askers(*address, seller.path())?, CHALLENGE),
            Scenario::Paid => (self.market.buyers(*address, seller.path()).await?, RESULT),
        };
        eprintln!("  {}, {scenario:?}: pid {pid}", seller.label(self.options));
        Ok(Some(self.time(running, clients, expected).await?.0))
    }

    /// Puts a timed load on the seller. Also gives each connection's last answer.
    pub async fn time(
        &self,
        Running { address, pid, .. }: &Running,
        clients: Vec<impl Requests>,
        expected: Expected,
    ) -> Result<(Rate, Vec<Vec<u8>>)> {
        let warm_ups = if self.seller == Seller::Hono { NODE_WARM_UPS } else { 1 };
        let warm_up = Duration::from_secs(self.options.turns.warm_up) * warm_ups;
        let window = Duration::from_secs(self.options.turns.seconds);

        let cpu_before = machine::cpu_time(*pid)?;
        let extent = Extent::Timed { warm_up, window };
        let tally = load::run(*address, clients, expected, extent).await?;
        let cpu = machine::cpu_time(*pid)? - cpu_before;

        if let Some(first) = &tally.first_unexpected {
            eprintln!("    {} unexpected answers, such as: {first}", tally.unexpected);
            let log = fs::read_to_string(self.log()).unwrap_or_default();
            log.lines().take(LOG_LINES).for_each(|line| eprintln!("    {line}"));
        }
        ensure!(tally.in_window > 0, "it gave no expected answer in the timed window");
        let rate = Rate {
            per_second: f64::from(tally.in_window) / window.as_secs_f64(),
            cpu_micros: cpu.as_secs_f64() * 1e6 / f64::from(tally.expected),
            answers: tally.expected,
            unexpected_answers: tally.unexpected,
        };
        eprintln!("    {:.0}/s, {:.0} µs of its CPU each", rate.per_second, rate.cpu_micros);
        Ok((rate, tally.last_bodies))
    }
}
