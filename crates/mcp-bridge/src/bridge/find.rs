//! Finding services that are not on the list, and calling them.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{CallToolResponse, CallToolResult, ContentBlock};
use serde_json::json;
use stellar_agent_payment_client::{Hit, Index, QuoteError};
use stellar_agent_transport::Causes;
use tokio::sync::{Mutex, OnceCell};
use tokio::time::timeout;

use super::purchase::{Order, no_quote, within_wait};
use super::shown::{Deal, Target};
use super::tools::{CallService, FindServices};
use super::{Answer, Call, local_fault};
use crate::catalog::tool::description;
use crate::content::fenced;

/// How long a search waits for the index to be built, which then goes on without it.
const FIRST_BUILD_WAIT: Duration = Duration::from_secs(30);
/// How long it waits for news once the index is built.
const REFRESH_WAIT: Duration = Duration::from_millis(500);

/// The wallet's search index. Nothing is fetched until someone searches.
#[derive(Default)]
pub(super) struct Finder {
    index: OnceCell<Index>,
    /// Held by the one refresh that runs.
    refreshing: Arc<Mutex<()>>,
}

impl Call<'_> {
    pub(super) async fn find_services(&self, arguments: FindServices) -> Answer<CallToolResult> {
        let index = self.bridge.finder.index.get_or_try_init(|| Index::open(&self.bridge.wallet));
        let index = index.await.map_err(local_fault)?;
        let is_whole = self.refresh(index).await?;
        let hits = index.search(&arguments.query, arguments.limit.get() as usize).await;
        let hits = hits.map_err(local_fault)?;

        let mut parts = vec![match hits.len() {
            0 => "No service matches. Try other words.".to_owned(),
            _ => "Best first. call_service without `input` gives a service's input schema."
                .to_owned(),
        }];
        if !is_whole {
            parts.push(
                "Some sources have not been read yet, so services may be missing.".to_owned(),
            );
        }
        parts.extend(hits.iter().map(entry));
        let shown =
            hits.iter().map(|hit| (Target::new(&hit.manifest_url, &hit.service), deal(hit)));
        self.bridge.shown.note(shown.collect()).await;
        Ok(CallToolResult::success(vec![ContentBlock::text(parts.join("\n\n"))]))
    }

    /// Refreshes the index in a task, waits a little, and says whether it has ever been complete.
    async fn refresh(&self, index: &Index) -> Answer<bool> {
        let refreshing = &self.bridge.finder.refreshing;
        if let Ok(turn) = Arc::clone(refreshing).try_lock_owned() {
            let (index, client) = (index.clone(), self.bridge.client.clone());
            tokio::spawn(self.bridge.stop.token().clone().run_until_cancelled_owned(async move {
                if let Err(error) = index.refresh(&client).await {
                    tracing::warn!("cannot refresh the search index: {}", Causes(&error));
                }
                drop(turn);
            }));
        }
        let is_built =
            async || index.freshness().await.map(|state| state.is_built).map_err(local_fault);
        let was_built = is_built().await?;
        let wait = if was_built { REFRESH_WAIT } else { FIRST_BUILD_WAIT };
        drop(timeout(wait, refreshing.lock()).await);
        Ok(was_built || is_built().await?)
    }

    pub(super) async fn call_service(&self, arguments: CallService) -> Answer<CallToolResponse> {
        let url = self.bridge.catalog.manifest_url(&arguments.manifest_url);
        let manifest_url = url.map_err(|_| no_quote(&QuoteError::InvalidUrl))?;
        let target = Target { manifest_url, service: arguments.service };
        match arguments.input {
            Some(input) => self.buy(Order { target, input: input.into(), assumed: None }).await,
            None => Ok(self.describe(target).await?.into()),
        }
    }

    async fn describe(&self, target: Target) -> Answer<CallToolResult> {
        let offer = within_wait(self.offer(&target.manifest_url)).await?;
        let manifest = offer.manifest();
        let service = manifest.service(&target.service).ok_or_else(|| {
            let offered = manifest.services.iter().map(|service| service.name.clone()).collect();
            no_quote(&QuoteError::UnknownService { name: target.service.clone(), offered })
        })?;
        let inputs: Vec<_> = service.examples.iter().map(|example| &example.input).collect();
        let usage = json!({"inputSchema": service.input_schema, "exampleInputs": inputs});
        let text = [description(offer.url(), manifest, service), fenced(&usage.to_string())];
        self.bridge.shown.note(vec![(target, Deal::listed(manifest, service))]).await;
        Ok(CallToolResult::success(text.map(ContentBlock::text).into()))
    }
}

fn deal(hit: &Hit) -> Deal {
    Deal { price: hit.price, pay_to: hit.pay_to, charge: hit.charge }
}

fn entry(hit: &Hit) -> String {
    let theirs = json!({
        "manifest_url": hit.manifest_url,
        "service": hit.service,
        "provider": hit.provider,
        "description": hit.description,
    });
    let outage = if hit.is_answering { "" } else { " It did not answer when last asked." };
    format!(
        "{}. Verified level: {}.{outage}\n{}",
        deal(hit),
        u8::from(hit.level),
        fenced(&theirs.to_string())
    )
}
