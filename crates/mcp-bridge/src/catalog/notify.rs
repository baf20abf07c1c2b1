//! Telling clients of either protocol era that the tools have changed.

use std::time::Duration;

use rmcp::model::SubscriptionFilter;
use rmcp::service::SubscriptionContext;
use rmcp::{Peer, RoleServer};
use tokio::time::timeout;

use super::Catalog;

/// How often a quiet connection is checked for having closed, which rmcp does not signal.
const CLOSED_CHECK: Duration = Duration::from_secs(30);

impl Catalog {
    /// Notifies a client from before 2026-07-28 until it leaves. Call it in `on_initialized`.
    pub fn notify_peer(&self, peer: Peer<RoleServer>) {
        let mut changes = self.changes();
        tokio::spawn(async move {
            while !peer.is_transport_closed() {
                match timeout(CLOSED_CHECK, changes.changed()).await {
                    Ok(Ok(())) => drop(peer.notify_tool_list_changed().await),
                    Ok(Err(_catalog_dropped)) => break,
                    Err(_quiet) => {}
                }
            }
        });
    }

    /// What to give from `accepted_subscription_filter`.
    pub fn subscription_filter() -> SubscriptionFilter {
        SubscriptionFilter::builder().tools_list_changed().build()
    }

    /// Serves a `subscriptions/listen` stream until it is cancelled. Call it in `listen`.
    pub async fn notify_subscriber(&self, subscription: SubscriptionContext) {
        let mut changes = self.changes();
        let notify = async {
            while changes.changed().await.is_ok() {
                // It fails for a subscriber who did not ask for this, and the stream stays open.
                let _ = subscription.sink().notify_tool_list_changed().await;
            }
        };
        tokio::select! {
            () = subscription.cancelled() => {}
            () = notify => {}
        }
    }
}
