//! The unpaid part of C7: many requests at once (Q1).

use std::collections::BTreeMap;

use futures_util::future::join_all;
use serde_json::json;

use crate::client::JobKey;
use crate::context::Context;
use crate::notes::{Notes, Stop};
use crate::{Finding, Rule};

const REQUESTS: usize = 20;

pub(crate) async fn run(cx: &Context, notes: &Notes) -> Result<(), Stop> {
    let target = cx.target()?;
    notes.evidence("service", &target.service.name);
    notes.step(format!("sending {REQUESTS} unpaid requests at once"));
    let send = async |_| {
        cx.client.send(&cx.create_job(target.service, &JobKey::random(), target.input)).await
    };

    let mut statuses = BTreeMap::<u16, usize>::new();
    let (mut longest_wait, mut skip) = (0, None);
    for answer in join_all((0..REQUESTS).map(send)).await {
        let answer = match answer.map_err(|silence| silence.breaks(Rule::Q1)) {
            Ok(answer) => answer,
            Err(Stop::Broken(finding)) => {
                notes.add(finding);
                continue;
            }
            Err(stop) => {
                skip = Some(stop);
                continue;
            }
        };
        *statuses.entry(answer.status).or_default() += 1;
        let got = match (answer.is_busy(), answer.retry_after()) {
            (true, Some(wait)) => {
                longest_wait = longest_wait.max(wait.as_secs());
                continue;
            }
            (true, None) => format!("{} with no Retry-After in whole seconds", answer.status),
            (false, _) if answer.status == 402 => continue,
            (false, _) => format!("{}, not 402, 429 or 503", answer.summary()),
        };
        let message = format!("one of {REQUESTS} requests at once got {got}");
        notes.add(Finding::fail(Rule::Q1, message).during(&answer));
    }
    notes.evidence(
        "burst",
        json!({ "requests": REQUESTS, "statuses": statuses, "longestRetryAfter": longest_wait }),
    );
    skip.map_or(Ok(()), Err)
}
