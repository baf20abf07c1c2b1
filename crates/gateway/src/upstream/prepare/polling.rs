//! The `poll` key.

use std::{ops::RangeInclusive, time::Duration};

use http::HeaderMap;
use url::Url;

use super::{Checker, with_query, without_content_type};
use crate::upstream::{
    JobEndpoint, PollConfig,
    poll::{ID, Poll},
    route::Route,
};

const POLL_SECONDS: RangeInclusive<f64> = 0.05..=3600.0;

impl Checker<'_> {
    pub(super) fn poll(
        &mut self,
        poll: &PollConfig,
        base: &Url,
        headers: HeaderMap,
        secret_query: &[String],
    ) -> Option<Poll> {
        let output = poll.output.iter().map(|output| ("/poll/output", output));
        for (at, pointer) in
            [("/poll/id", &poll.id), ("/poll/state", &poll.state)].into_iter().chain(output)
        {
            if !pointer.is_empty() && !pointer.starts_with('/') {
                let suggestion = format!("write \"/{}\"", pointer.replace('.', "/"));
                self.note(at, "this is not a JSON Pointer", suggestion);
            }
        }
        if poll.succeeded.is_empty() {
            self.note("/poll/succeeded", "no job could succeed", "list a state, like \"done\"");
        }
        if poll.failed.iter().any(|state| poll.succeeded.contains(state)) {
            self.note("/poll/failed", "a state is also in `succeeded`", "remove it from one");
        }
        if poll.output.is_some() && poll.result.is_some() {
            self.note("/poll/output", "`result` already says where the output is", "remove one");
        }
        let seconds =
            Some(poll.interval_seconds.unwrap_or(1.0)).filter(|s| POLL_SECONDS.contains(s));
        let seconds = self.require(
            seconds,
            "/poll/intervalSeconds",
            "this is out of range",
            "use 0.05 to 3600",
        );
        let check = self.job_route("/poll/check", &poll.check, base, secret_query);
        let result = match &poll.result {
            Some(result) => Some(self.job_route("/poll/result", result, base, secret_query)?),
            None => None,
        };
        Some(Poll {
            id: poll.id.clone(),
            check: check?,
            result,
            headers: without_content_type(headers),
            state: poll.state.clone(),
            succeeded: poll.succeeded.clone(),
            failed: poll.failed.clone(),
            output: poll.output.clone(),
            interval: Duration::from_secs_f64(seconds?),
        })
    }

    fn job_route(
        &mut self,
        at: &str,
        endpoint: &JobEndpoint,
        base: &Url,
        secret_query: &[String],
    ) -> Option<Route> {
        let url = match &endpoint.url {
            Some(written) => with_query(self.url(&format!("{at}/url"), written)?, secret_query),
            None => base.clone(),
        };
        let query = endpoint.id_query.iter().map(|name| (name.clone(), ID.to_owned())).collect();
        let route = self.route(at, url, endpoint.path.as_deref(), query)?;
        let takes_id = route.fields().count() > 0 && route.fields().all(|field| field == ID);
        let suggestion = "put {id}, and no other field, in the path, or set idQuery";
        self.require(takes_id.then_some(route), at, "this does not name the job", suggestion)
    }
}
