//! The command's side of the page: it asks, and waits for the answer.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use stellar_agent_chain::SignedTransaction;
use stellar_agent_protocol::{AccountId, Digest, Network, Timestamp, printable};
use stellar_agent_transport::{Server, ServerError, ServerLimits};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::board::{Board, Outcome};
use super::check::Request;
use super::routes::{self, Site};
use super::{ApprovalError, Step};
use crate::output;

/// A few browsers' worth.
const MAX_CONNECTIONS: usize = 64;
/// Time for an open page to fetch the outcome; a closed one never does.
const FAREWELL: Duration = Duration::from_secs(1);

pub(super) type ShowLink = Arc<dyn Fn(&str) + Send + Sync>;

/// Prints each link, and opens the first in the default browser.
pub(super) fn in_terminal(opens_browser: bool) -> impl Fn(&str) + Send + Sync {
    let opens_browser = AtomicBool::new(opens_browser);
    move |link| {
        output::log(format!("Approve in your wallet (the link works once): {link}"));
        if opens_browser.swap(false, Ordering::Relaxed) {
            // Where there is no browser, the printed link serves.
            let _ = open::that_detached(link);
        }
    }
}

/// A page that is served until it is finished or dropped.
pub(super) struct Page {
    site: Arc<Site>,
    server: TaskTracker,
    stop: CancellationToken,
    _stop_on_drop: DropGuard,
}

impl Page {
    pub async fn start(
        network: Network,
        account: Option<AccountId>,
        show_link: ShowLink,
    ) -> Result<Self, ServerError> {
        let limits = ServerLimits {
            max_connections: MAX_CONNECTIONS,
            shutdown_grace: FAREWELL,
            ..ServerLimits::default()
        };
        let listener = Server::bind((Ipv4Addr::LOCALHOST, 0).into(), None).await?;
        let site = Site::new(listener.local_addr(), Board::new(network, account), show_link);
        let (site, server, stop) = (Arc::new(site), TaskTracker::new(), CancellationToken::new());
        let (router, stopped) = (routes::router(site.clone()), stop.clone().cancelled_owned());
        server.spawn(listener.with_limits(limits).serve(router, stopped));
        server.close();
        site.offer_link();
        Ok(Self { site, server, _stop_on_drop: stop.clone().drop_guard(), stop })
    }

    pub fn account(&self) -> Option<AccountId> {
        self.site.board.borrow().account
    }

    pub async fn ask_account(&self, patience: Duration) -> Result<AccountId, ApprovalError> {
        self.site.change(|board| board.wants_account = true);
        self.wait(patience, |board| board.account).await
    }

    pub async fn ask_signature(
        &self,
        step: &Step,
        request: Request,
    ) -> Result<SignedTransaction, ApprovalError> {
        let patience = request.valid_until.duration_since(Timestamp::now());
        let place = self.site.change(|board| board.ask(step, request, &self.site.origin));
        let signed = |board: &Board| board.signed(place).cloned();
        self.wait(patience.try_into().unwrap_or_default(), signed).await
    }

    pub fn landed(&self, step: &Step, hash: Digest) {
        self.site.change(|board| board.landed(step, hash));
    }

    pub async fn finish(&self, outcome: Result<&str, &str>) {
        let (Ok(message) | Err(message)) = outcome;
        let message = message.lines().map(printable).collect::<Vec<_>>().join("\n");
        self.site.change(|board| {
            board.withdraw();
            board.outcome = Some(Outcome { succeeded: outcome.is_ok(), message });
        });
        let _ = timeout(FAREWELL, self.site.outcome_fetched.cancelled()).await;
        self.stop.cancel();
        self.server.wait().await;
    }

    async fn wait<T>(
        &self,
        patience: Duration,
        answer: impl Fn(&Board) -> Option<T>,
    ) -> Result<T, ApprovalError> {
        let mut changes = self.site.board.subscribe();
        let is_over = |board: &Board| board.is_cancelled || answer(board).is_some();
        let _ = timeout(patience, changes.wait_for(is_over)).await;
        // In one change, so that the page is never told "signed" of an answer that came too late.
        self.site.change(|board| {
            board.withdraw();
            answer(board).ok_or(match board.is_cancelled {
                true => ApprovalError::Cancelled,
                false => ApprovalError::TimedOut,
            })
        })
    }
}
