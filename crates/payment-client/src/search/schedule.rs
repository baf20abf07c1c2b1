//! When a page is visited again. Times are in milliseconds. No I/O.

const SECOND: i64 = 1000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

/// How long a page that answered is left alone.
pub(super) const FRESH: i64 = HOUR;
/// After trouble that was ours or our node's, and says nothing about the page.
pub(super) const SOON: i64 = 5 * MINUTE;
/// A level that could not be audited again for this long is no longer shown.
pub(super) const LEVEL_LIFE: i64 = 7 * DAY;
/// For a page that only the chain can change.
pub(super) const NEVER: i64 = i64::MAX;
/// Failures in a row that hide a manifest's services. One may be our own network's.
pub(super) const FAILURES_TO_HIDE: u32 = 2;

/// The wait after a failure that follows `earlier` ones: 5 minutes, doubling up to a week.
pub(super) fn after_failure(earlier: u32) -> i64 {
    (SOON << earlier.min(12)).min(7 * DAY)
}

/// How long quick refreshes skip a page that one of them is about to try, after `earlier` tries
/// that ran out of time. The first may only have started late.
pub(super) fn after_quick_try(earlier: u32) -> i64 {
    if earlier == 0 { 0 } else { after_failure(earlier - 1) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_a_week() {
        assert_eq!([0, 1, 2].map(after_failure), [5 * MINUTE, 10 * MINUTE, 20 * MINUTE]);
        assert_eq!([11, 12, u32::MAX].map(after_failure), [7 * DAY; 3]);
        assert_eq!([0, 1, 2].map(after_quick_try), [0, 5 * MINUTE, 10 * MINUTE]);
    }
}
