//! Bringing the index up to date, thoroughly or in the time that a search can spare.

use std::collections::{HashSet, VecDeque};
use std::pin::pin;
use std::time::Duration;

use futures_util::future::FusedFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use stellar_agent_database::{DatabaseError, Transaction};
use tokio::time::timeout;

use super::pages::{self, Page, Target};
use super::query::Words;
use super::visit::Visitor;
use super::{Index, IndexError, key_of, registry};
use crate::PaymentClient;

/// Pages being read at once. It stays well under the 256 open files that macOS allows.
const CONCURRENT_VISITS: usize = 64;
/// Pages chosen by one query.
const BATCH: u32 = 512;
/// Half of the second that a search may take.
const QUICK_TIME: Duration = Duration::from_millis(500);
/// The pages that a quick refresh chooses at a time, and in all.
const QUICK_BATCH: u32 = 24;
const QUICK_PAGES: usize = 72;
/// How many of them may be pages that failed last time.
const QUICK_RETRIES: usize = 4;

/// How much a refresh reads, besides what is new in the registry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// What is new, or was read over an hour ago, or has waited out its failure.
    Due,
    /// Every hosted registration, catalog, manifest and level, dead or not.
    All,
}

/// How far a refresh has come. The total grows as agents and catalogs name their manifests.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Refreshing {
    /// Registrations, catalogs and manifests tried so far.
    pub done: u64,
    /// Those and the ones known to be left.
    pub total: u64,
}

impl Index {
    /// Reads all that is [due](Effort::Due), which the first time is everything. Dropping the
    /// future keeps what has been read.
    pub async fn refresh(&self, client: &PaymentClient) -> Result<(), IndexError> {
        self.refresh_with(client, Effort::Due, |_| {}).await
    }

    /// As [`refresh`](Self::refresh), calling `report` as it goes.
    pub async fn refresh_with(
        &self,
        client: &PaymentClient,
        effort: Effort,
        mut report: impl FnMut(Refreshing),
    ) -> Result<(), IndexError> {
        let visitor = self.visitor(client).await?;
        registry::follow(&self.database, &client.registries()).await?;
        let start = move |tx: &Transaction<'_>| {
            if effort == Effort::All {
                pages::make_all_due(tx)?;
            }
            tx.now_ms()
        };
        let started = self.database.write(start).await?;

        let (mut waiting, mut visits) = (VecDeque::new(), FuturesUnordered::new());
        let mut chosen = HashSet::new();
        let mut progress = Refreshing { done: 0, total: 0 };
        loop {
            if waiting.is_empty() {
                let choose = move |tx: &Transaction<'_>| {
                    let due = pages::due(tx, started, BATCH)?;
                    Ok::<_, DatabaseError>((due, pages::count_due(tx, started)?))
                };
                let (due, left) = self.database.read(choose).await?;
                waiting.extend(due.into_iter().filter(|(page, _)| chosen.insert(page.seq)));
                progress.total = progress.done + left.max(chosen.len() as u64);
            }
            report(progress);
            let room = (CONCURRENT_VISITS - visits.len()).min(waiting.len());
            for (page, target) in waiting.drain(..room) {
                visits.push(visitor.visit(page, target).map(move |result| (page, result)));
            }
            let Some((page, result)) = visits.next().await else { break };
            result?;
            chosen.remove(&page.seq);
            progress.done += 1;
        }
        self.database.write(|tx| tx.script("UPDATE state SET is_built = 1")).await?;
        // Every later search would otherwise begin by reading a long log.
        self.database.scrub().await?;
        Ok(())
    }

    /// Spends at most half a second on what is new in the registry and on a few due pages,
    /// starting with those that match `words`. Hosts that are known to hang are left out.
    pub async fn refresh_quickly(
        &self,
        client: &PaymentClient,
        words: &str,
    ) -> Result<(), IndexError> {
        let visitor = self.visitor(client).await?;
        let registries = client.registries();
        let mut trouble = Ok(());
        let work = async {
            let mut following = pin!(registry::follow(&self.database, &registries).fuse());
            let (mut choice, mut visits) = (QuickChoice::default(), FuturesUnordered::new());
            let (mut words, mut may_have_news) = (Words::of(words), true);
            loop {
                if may_have_news {
                    let chosen = choice.more(self, std::mem::take(&mut words)).await?;
                    visits.extend(chosen.into_iter().map(|(page, target)| {
                        let lists_others = !matches!(target, Target::Manifest(_));
                        visitor.visit(page, target).map(move |result| (lists_others, result))
                    }));
                }
                let result;
                (may_have_news, result) = tokio::select! {
                    result = &mut following, if !following.is_terminated() => (true, result),
                    Some(visited) = visits.next() => visited,
                    else => return Ok::<_, IndexError>(()),
                };
                if result.is_err() {
                    trouble = result;
                }
            }
        };
        timeout(QUICK_TIME, work).await.unwrap_or(Ok(()))?;
        trouble
    }

    async fn visitor<'a>(&'a self, client: &'a PaymentClient) -> Result<Visitor<'a>, IndexError> {
        let (catalogs, validators) =
            (self.wallet.config().await?.catalogs, self.validators().await?);
        let (registries, key) = (client.registries(), key_of(&validators));
        let (identity, validation) = (registries.identity().id(), registries.validation().id());
        let scope = format!("{identity} {validation} {:?}", client.mode);
        self.database.write(move |tx| pages::configure(tx, &scope, &catalogs, &key)).await?;
        Ok(Visitor::new(&self.database, client, validators))
    }
}

/// The pages that one quick refresh has taken on.
#[derive(Default)]
struct QuickChoice {
    taken: HashSet<(i64, i64)>,
    retries: usize,
}

impl QuickChoice {
    async fn more(
        &mut self,
        index: &Index,
        words: Words,
    ) -> Result<Vec<(Page, Target)>, IndexError> {
        if self.taken.len() >= QUICK_PAGES {
            return Ok(Vec::new());
        }
        let choose = move |tx: &Transaction<'_>| pages::due_for_quick(tx, &words, QUICK_BATCH);
        let mut due = index.database.read(choose).await?;
        due.retain(|(page, _)| self.take(*page));
        if !due.is_empty() {
            let tried: Vec<Page> = due.iter().map(|(page, _)| *page).collect();
            let note = move |tx: &Transaction<'_>| {
                tried.iter().try_for_each(|page| page.note_quick_try(tx))
            };
            index.database.write(note).await?;
        }
        Ok(due)
    }

    fn take(&mut self, page: Page) -> bool {
        let is_retry = page.failures > 0;
        let has_room =
            self.taken.len() < QUICK_PAGES && !(is_retry && self.retries == QUICK_RETRIES);
        let is_taken = has_room && self.taken.insert((page.seq, page.version));
        self.retries += usize::from(is_taken && is_retry);
        is_taken
    }
}
