//! When a seller that handed a token over may not have known it, and so may refund a served buyer.

use std::ops::Range;

use super::jobs::{Job, Run};
use crate::evidence::{Harm, Mishap};

/// For one write to the store that nothing holds up, on a busy machine.
const WRITE_MS: u64 = 1500;
/// After a stall, until a failed write is tried again or a lease is next renewed.
const RECOVERY_MS: u64 = 600;
/// The shortest silence that can cost a lease of 3 s, on a busy machine.
const LAPSE_MS: u64 = 2000;

/// The replica that answered must have died before it could write that down, or have been silent
/// for so long that the other one took it for dead.
pub(super) fn may_be_unrecorded(run: &Run<'_>, job: &Job<'_>) -> bool {
    let Some(answer) = job.token_answer else { return false };
    let Some(sent) = &answer.sent else { return false };
    let mishaps = || run.evidence.mishaps.iter().filter(|it| it.seller == answer.seller);
    let is_own = |mishap: &Mishap| mishap.server.as_ref() == Some(&sent.server);

    // Any paused process may hold a lock on the store, and so put the record off.
    let mut recorded_by = answer.at_ms + WRITE_MS;
    for stall in stalls(mishaps().filter(|it| it.harm != Harm::Kill)) {
        if stall.start <= recorded_by {
            recorded_by += stall.end.saturating_sub(stall.start.max(answer.at_ms));
        }
    }

    let mut kills = mishaps().filter(|it| it.harm == Harm::Kill && is_own(it));
    let silencing = mishaps()
        .filter(|it| it.harm == Harm::DatabaseLink || (it.harm == Harm::Pause && is_own(it)));
    kills.any(|kill| (sent.at_ms..=recorded_by).contains(&kill.at_ms))
        || stalls(silencing).iter().any(|it| {
            it.end - it.start >= LAPSE_MS && it.start <= recorded_by && it.end >= sent.at_ms
        })
}

/// In order, with those that touch made one.
fn stalls<'a>(mishaps: impl Iterator<Item = &'a Mishap>) -> Vec<Range<u64>> {
    let mut spans: Vec<_> =
        mishaps.map(|it| it.at_ms..it.at_ms + it.lasts_ms + RECOVERY_MS).collect();
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, earlier| {
        let touches = next.start <= earlier.end;
        if touches {
            earlier.end = earlier.end.max(next.end);
        }
        touches
    });
    spans
}
