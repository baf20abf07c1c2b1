//! `earnings`, `reconcile` and `refund`: the commands that work on the job store.

mod earnings;
mod reconcile;
mod refund;
mod refunder;
mod resolve;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use futures_util::{Stream, TryStreamExt, stream};
use stellar_agent_provider_kit::database::{DatabaseError, Location};
use stellar_agent_provider_kit::{Books, Sale};
use stellar_agent_transport::cli::UsageError;

pub use self::earnings::Earnings;
pub use self::reconcile::Reconcile;
pub use self::refund::Refund;
use crate::flags::{ProjectArgs, flag};
use crate::project::Project;

/// Sales in memory at once.
const PAGE: u32 = 1000;

/// A provider, and where its jobs are kept.
#[derive(Args, Clone)]
#[command(about = None, long_about = None)]
struct BooksArgs {
    #[command(flatten)]
    project: ProjectArgs,
    /// The job store: a SQLite file, or env:VAR for a PostgreSQL URL [default: the config's]
    #[arg(long, value_name = "FILE|env:VAR")]
    store: Option<String>,
}

impl BooksArgs {
    /// The books alone, for which `--store` is enough.
    async fn books(&self) -> Result<Books> {
        match self.named_store()? {
            Some(store) => open(store).await,
            None => Ok(self.open().await?.1),
        }
    }

    async fn open(&self) -> Result<(Project, Books)> {
        let project = Project::load(&self.project).await?;
        let store = match self.named_store()? {
            Some(store) => store,
            None => project.store()?.ok_or_else(|| {
                UsageError::new("a manifest does not say where jobs are kept; add --store FILE")
            })?,
        };
        let books = open(store).await?;
        if let Some(network) = books.network().await? {
            let expected = project.network;
            ensure!(
                network == expected.as_str(),
                "the store holds sales on {network}, but the provider is on {expected}; check --store"
            );
        }
        Ok((project, books))
    }

    fn named_store(&self) -> Result<Option<Location>, UsageError> {
        let Some(store) = self.store.as_deref().map(str::trim) else { return Ok(None) };
        let Some(variable) = store.strip_prefix("env:") else { return Ok(Some(store.into())) };
        let value = std::env::var(variable)
            .map_err(|_| UsageError::new("the variable that --store names is not set"))?;
        Ok(Some(value.trim().into()))
    }

    /// The line that runs `command` on these books. A URL is left out, since it holds a password.
    fn command_line(&self, project: &Project, command: &str) -> String {
        let line = project.command_line(command);
        match self.store.as_deref() {
            None => line,
            Some(store) if store.contains("://") => format!("{line} --store URL"),
            Some(store) => line + &flag("--store", store),
        }
    }
}

async fn open(store: Location) -> Result<Books> {
    match &store {
        // Opening would create it, and empty books would pass for the truth.
        Location::File(path) if !path.is_file() => bail!(
            "there is no job store at {}; run this where the provider runs, or give --store",
            path.display()
        ),
        Location::Memory => bail!("the provider keeps its jobs in memory, so it has no books"),
        _ => Books::open(store).await.context("cannot open the job store"),
    }
}

#[derive(Clone, Copy)]
enum Sales {
    All,
    OwedARefund,
}

impl Sales {
    /// Oldest first.
    fn of(self, books: &Books) -> impl Stream<Item = Result<Sale, DatabaseError>> + Unpin {
        let pages = stream::try_unfold(0, move |after| async move {
            let page = match self {
                Self::All => books.sales(after, PAGE).await?,
                Self::OwedARefund => books.refunds_owed(after, PAGE).await?,
            };
            let last = page.last().map(|sale| sale.number);
            Ok::<_, DatabaseError>(last.map(|last| (stream::iter(page.into_iter().map(Ok)), last)))
        });
        Box::pin(pages.try_flatten())
    }
}
