//! The order of a run.

use std::sync::Arc;

use stellar_agent_protocol::{Manifest, PaymentReceipt, Timestamp};
use stellar_agent_transport::{HttpClient, off_runtime};
use url::Url;

use crate::checks::{burst, challenge, hygiene, identity, manifest, paid};
use crate::client::Client;
use crate::context::Context;
use crate::inputs::Plan;
use crate::notes::{Notes, Stop};
use crate::text::one_line;
use crate::{Check, CheckStatus, Options, Outcome, Report};

/// What a receipt allows.
const MAX_URL_CHARS: usize = 2048;

/// Runs the checks. Clones share their connections, and runs may overlap.
#[derive(Clone)]
pub struct Verifier {
    options: Arc<Options>,
    http: HttpClient,
}

impl Verifier {
    /// A verifier that has sent nothing yet.
    pub fn new(options: Options) -> Self {
        Self { http: options.client(), options: Arc::new(options) }
    }

    /// Checks the provider whose manifest is at `manifest_url`. Whatever goes wrong is in the
    /// report, as a failed or a skipped check.
    pub async fn run(&self, manifest_url: &str) -> Report {
        let started_at = now();
        let url = manifest_url.trim();
        let client = Client::new(self.http.clone(), url);

        let notes = Notes::start(Check::Manifest, &self.options, &client);
        let mut reading = manifest::Reading::default();
        let read = manifest::run(&client, url, self.options.mode(), &notes, &mut reading).await;
        let c1 = notes.finish(read.err());

        let (([c2, c3, c4, c5, c6, c7], payment), bad_option) = match reading.manifest.clone() {
            Some(manifest) => {
                let cx = self.context(client, url, manifest, &c1).await;
                (probe(&cx).await, cx.plan.target.err())
            }
            None => ((self.without_probing(&client, &c1), None), None),
        };
        Report {
            manifest_url: shown(url),
            manifest: reading.manifest,
            manifest_sha256: reading.sha256,
            network: reading.network,
            agent_id: reading.agent_id,
            started_at,
            checked_at: now(),
            checks: [c1, c2, c3, c4, c5, c6, c7],
            payment,
            unreachable: reading.unreachable,
            dev: self.options.dev,
            bad_option,
        }
    }

    async fn context(
        &self,
        client: Client,
        url: &str,
        manifest: Manifest,
        c1: &Outcome,
    ) -> Context {
        let options = Arc::clone(&self.options);
        let (manifest_url, manifest_passed) = (url.to_owned(), c1.status == CheckStatus::Passed);
        off_runtime(move || {
            let (plan, rpc) = (Plan::new(&manifest, &options), Default::default());
            Context { options, client, manifest_url, manifest, manifest_passed, plan, rpc }
        })
        .await
    }

    /// C2 to C7. The manifest's own answer may still have leaked a key.
    fn without_probing(&self, client: &Client, c1: &Outcome) -> [Outcome; 6] {
        let reason = match c1.status {
            CheckStatus::Skipped => "the manifest was not read",
            _ => "the manifest is not sound enough to probe the provider; see C1",
        };
        let [_, later @ ..] = Check::ALL;
        later.map(|check| {
            let notes = Notes::start(check, &self.options, client);
            if check == Check::Hygiene {
                hygiene::review(client, &notes);
            }
            notes.finish(Some(Stop::skip(reason)))
        })
    }
}

/// C2 to C7, and the payment of C4. The load test comes late, so that a rate limit that it trips
/// cannot turn the other checks away.
async fn probe(cx: &Context) -> ([Outcome; 6], Option<PaymentReceipt>) {
    let start = |check| Notes::start(check, &cx.options, &cx.client);

    let notes = start(Check::Identity);
    let ended = identity::run(cx, &notes).await;
    let c2 = notes.finish(ended.err());

    let notes = start(Check::Challenge);
    let ended = challenge::run(cx, &notes).await;
    let c3 = notes.finish(ended.err());

    let notes = start(Check::PaidCall);
    let ended = paid::call::run(cx, &notes, &c3).await;
    let c4 = notes.finish(ended.as_ref().err().cloned());
    let purchase = ended.ok().filter(|_| c4.status == CheckStatus::Passed);
    let payment = purchase.as_ref().map(paid::Purchase::receipt);

    let notes = start(Check::Recovery);
    let ended = paid::recovery::run(cx, &notes, purchase.as_ref()).await;
    let c5 = notes.finish(ended.err());

    let hygiene_notes = start(Check::Hygiene);
    let probed = hygiene::probe(cx, &hygiene_notes).await;

    let notes = start(Check::Load);
    let ended = match burst::run(cx, &notes).await {
        Ok(()) => paid::load::run(cx, &notes, purchase).await,
        stopped => stopped,
    };
    let c7 = notes.finish(ended.err());

    hygiene::review(&cx.client, &hygiene_notes);
    let c6 = hygiene_notes.finish(probed.err());
    ([c2, c3, c4, c5, c6, c7], payment)
}

/// To the millisecond, as other readers of a receipt keep time.
fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
}

/// `url` as it was given, unless it holds a user name or password.
fn shown(url: &str) -> String {
    let without_user = Url::parse(url).ok().and_then(|mut parsed| {
        let has_user = !parsed.username().is_empty() || parsed.password().is_some();
        parsed.set_username("").and(parsed.set_password(None)).ok()?;
        has_user.then_some(parsed)
    });
    one_line(without_user.as_ref().map_or(url, Url::as_str), MAX_URL_CHARS)
}
