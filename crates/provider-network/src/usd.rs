//! An [`Amount`] in cents, or written in dollars, such as `"0.002"`: `#[serde(with = "usd")]`.

use serde::{Deserialize, Deserializer, Serializer, de::Error};
use serde_json::Value;
use stellar_agent_protocol::Amount;

/// One cent.
pub const CENT: Amount = Amount::from_units(100_000);

/// That many cents.
pub fn from_minor(cents: u64) -> Amount {
    Amount::from_units(cents.saturating_mul(CENT.units() as u64))
}

/// The whole cents in `amount`.
pub fn minor(amount: Amount) -> i64 {
    (amount.units() / CENT.units()).try_into().unwrap_or(i64::MAX)
}

/// Writes the amount as a decimal string.
pub fn serialize<S: Serializer>(amount: &Amount, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&amount.usdc())
}

/// Reads a decimal string or a number. Never rounds.
pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Amount, D::Error> {
    let text = match Value::deserialize(deserializer)? {
        Value::String(text) => text,
        other => other.to_string(),
    };
    Amount::parse_usdc(&text).map_err(D::Error::custom)
}
