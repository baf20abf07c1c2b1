//! Who may call the facilitator.

use std::fmt;
use std::sync::Arc;

use axum::http::HeaderMap;
use stellar_agent_protocol::Digest;
use stellar_agent_transport::bearer_token;
use subtle::{Choice, ConstantTimeEq};

/// Even in hex this is 128 bits, so wrong guesses need no rate limit.
const MIN_KEY_CHARACTERS: usize = 32;

/// Who is served by [`router_with`](crate::Facilitator::router_with).
#[derive(Clone, Debug)]
pub enum Access {
    /// Everyone. Each settlement costs a fee, so set [`min_amount`](crate::Settings::min_amount)
    /// and [`payer_rate_limit`](crate::Settings::payer_rate_limit).
    Open,
    /// Those who send `Authorization: Bearer` and one of these keys.
    Keys(ApiKeys),
}

impl Access {
    pub(crate) fn admits(&self, headers: &HeaderMap) -> bool {
        match self {
            Self::Open => true,
            Self::Keys(keys) => bearer_token(headers).is_some_and(|token| keys.contains(token)),
        }
    }
}

/// One or more API keys. Only their hashes are kept.
#[derive(Clone)]
pub struct ApiKeys(Arc<[Digest]>);

/// A list of API keys cannot be used. No key is repeated here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidApiKeys {
    /// Nobody could call the facilitator.
    #[error("there is no API key in it")]
    Empty,
    /// The key at this place, counted from 1, could be guessed or cannot be sent in a header.
    #[error("API key number {0} must be at least {MIN_KEY_CHARACTERS} printable ASCII characters")]
    Unfit(usize),
}

impl ApiKeys {
    /// Reads keys separated by commas or white space. `#` comments out the rest of a line.
    pub fn parse(text: &str) -> Result<Self, InvalidApiKeys> {
        let keys = text
            .lines()
            .map(|line| line.split_once('#').map_or(line, |(keys, _comment)| keys))
            .flat_map(|line| line.split(',').flat_map(str::split_whitespace));
        let mut hashes = Vec::new();
        for key in keys {
            if key.len() < MIN_KEY_CHARACTERS || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(InvalidApiKeys::Unfit(hashes.len() + 1));
            }
            hashes.push(Digest::of(key));
        }
        if hashes.is_empty() { Err(InvalidApiKeys::Empty) } else { Ok(Self(hashes.into())) }
    }

    /// A new key: 256 bits of the operating system's randomness, in hex.
    pub fn generate() -> String {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).expect("the operating system provides randomness");
        hex::encode(bytes)
    }

    /// Takes the same time whichever key matches, and however nearly.
    fn contains(&self, token: &str) -> bool {
        let offered = Digest::of(token);
        self.0.iter().fold(Choice::from(0), |found, key| found | key.0.ct_eq(&offered.0)).into()
    }
}

impl fmt::Debug for ApiKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ApiKeys").field("count", &self.0.len()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_gives_its_keys_and_not_its_comments() {
        let [a, b, c, revoked] = [(); 4].map(|()| ApiKeys::generate());
        let keys = ApiKeys::parse(&format!("{a}, {b} # shop\r\n\n{c}\n#{revoked}\n")).unwrap();
        assert!([&a, &b, &c].iter().all(|key| keys.contains(key)));
        assert!([&revoked, &a[1..], "shop", ""].iter().all(|key| !keys.contains(key)));

        assert_eq!(ApiKeys::parse(" , # none").unwrap_err(), InvalidApiKeys::Empty);
        for unfit in ["hunter2", &format!("é{b}")] {
            let error = ApiKeys::parse(&format!("{a},{unfit}")).unwrap_err();
            assert_eq!(error, InvalidApiKeys::Unfit(2));
        }
    }
}
