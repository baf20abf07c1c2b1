//! An item's work: routing the call.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use stellar_agent_protocol::{InputError, json::Node};
use stellar_agent_provider_kit::{Handler, Job, ServiceError};

use super::Item;
use crate::{
    providers::Registration,
    routing::{Call, OutputCheck, Router},
};

pub(super) struct Routed {
    router: Router,
    item: Arc<Item>,
    output_check: Option<OutputCheck>,
}

impl Routed {
    pub fn new(router: Router, item: Arc<Item>) -> Self {
        let output_check = item.output_schema.clone().map(OutputCheck::new);
        Self { router, item, output_check }
    }

    fn offered_by(&self) -> Option<Registration> {
        self.item.seller.as_ref().map(|seller| seller.registration)
    }
}

impl Handler for Routed {
    fn check(&self, _: Node<'_>) -> Result<(), InputError> {
        Ok(())
    }

    fn unavailable_for(&self) -> Option<Duration> {
        self.router.unavailable_for(&self.item.capability, self.offered_by())
    }

    fn run(
        self: Arc<Self>,
        input: Bytes,
        job: Job,
    ) -> BoxFuture<'static, Result<Bytes, ServiceError>> {
        Box::pin(async move {
            let Item { service, capability, price, .. } = &*self.item;
            let call = Call {
                job: &job,
                input: &input,
                command: service,
                capability,
                // After a restart, a queued job may meet a dearer item than it paid for.
                price: job.price().min(*price),
                offered_by: self.offered_by(),
                output_check: self.output_check.as_ref(),
            };
            self.router.call(call).await
        })
    }
}
