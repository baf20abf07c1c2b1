use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::RETRY_AFTER;

/// Over a century, and still safe to add to a clock or to multiply.
const LONGEST: Duration = Duration::from_secs(u32::MAX as u64);

/// The wait that a response asks for, in seconds or as a date. `None` if that date has passed.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    wait_from(SystemTime::now(), headers.get(RETRY_AFTER)?.to_str().ok()?.trim())
}

fn wait_from(now: SystemTime, value: &str) -> Option<Duration> {
    let wait = match value.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => httpdate::parse_http_date(value).ok()?.duration_since(now).ok()?,
    };
    Some(wait.min(LONGEST))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_is_seconds_or_a_date() {
        let now = httpdate::parse_http_date("Sat, 02 Jan 2027 08:00:00 GMT").unwrap();
        let seconds = |value| wait_from(now, value).map(|wait| wait.as_secs());
        assert_eq!(seconds("7"), Some(7));
        assert_eq!(seconds("18446744073709551615"), Some(u32::MAX.into()));
        assert_eq!(seconds("Sat, 02 Jan 2027 08:00:09 GMT"), Some(9));
        assert_eq!(seconds("Sat, 02 Jan 2027 07:00:00 GMT"), None);
        assert_eq!(seconds("-1"), None);
    }
}
