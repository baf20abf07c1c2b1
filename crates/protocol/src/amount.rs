//! USDC amounts.

use std::{fmt, str::FromStr};

use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::wire::inline_schema;

const DECIMALS: usize = 7;
const UNITS_PER_USDC: i128 = 10_i128.pow(DECIMALS as u32);

/// An amount of USDC in base units (10⁻⁷ USDC), never negative.
///
/// `Display`, `FromStr` and serde use the wire form, which counts units. People read and write
/// [`usdc`](Self::usdc) and [`parse_usdc`](Self::parse_usdc).
///
/// ```
/// # use stellar_agent_protocol::Amount;
/// let price = Amount::parse_usdc("0.01")?;
/// assert_eq!(price.to_string(), "100000");
/// assert_eq!(price.usdc().to_string(), "0.01");
/// # Ok::<(), stellar_agent_protocol::AmountError>(())
/// ```
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    SerializeDisplay,
    DeserializeFromStr,
)]
pub struct Amount(i128);

/// Why a value is not an [`Amount`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum AmountError {
    /// Not the wire form.
    #[error(
        "expected a count of base units with no sign or leading zero, such as 100000 for 0.01 USDC"
    )]
    NotUnits,
    /// Not a plain decimal.
    #[error("expected a decimal amount of USDC, such as 0.01")]
    NotDecimal,
    /// A fraction of a base unit.
    #[error("USDC has 7 decimal places; round the amount to a multiple of 0.0000001")]
    TooPrecise,
    /// Below zero.
    #[error("an amount cannot be negative")]
    Negative,
    /// More than an asset contract can count.
    #[error("the amount does not fit in 127 bits")]
    TooLarge,
}

impl Amount {
    /// Nothing.
    pub const ZERO: Self = Self(0);

    /// This many base units.
    pub const fn from_units(units: u64) -> Self {
        Self(units as i128)
    }

    /// The number of base units.
    pub const fn units(self) -> i128 {
        self.0
    }

    /// Reads a decimal amount of USDC, such as `0.01` or `5`. Never rounds.
    pub fn parse_usdc(text: &str) -> Result<Self, AmountError> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
        if !is_digits(whole) || !is_digits(fraction) {
            return Err(AmountError::NotDecimal);
        }
        let fraction = fraction.trim_end_matches('0');
        if fraction.len() > DECIMALS {
            return Err(AmountError::TooPrecise);
        }
        format!("{whole}{fraction:0<DECIMALS$}")
            .parse()
            .map(Self)
            .map_err(|_| AmountError::TooLarge)
    }

    /// The amount in USDC, with no trailing zeros: `0.01`, `5`.
    pub fn usdc(self) -> impl fmt::Display {
        let decimal = format!("{}.{:0DECIMALS$}", self.0 / UNITS_PER_USDC, self.0 % UNITS_PER_USDC);
        decimal.trim_end_matches('0').trim_end_matches('.').to_owned()
    }

    /// The sum, unless it overflows.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        self.0.checked_add(other.0).map(Self)
    }

    /// The difference, unless it is negative.
    pub fn checked_sub(self, other: Self) -> Option<Self> {
        (self >= other).then(|| self.saturating_sub(other))
    }

    /// The difference, or zero if it is negative.
    pub fn saturating_sub(self, other: Self) -> Self {
        Self((self.0 - other.0).max(0))
    }

    /// The product, unless it overflows.
    pub fn checked_mul(self, factor: u64) -> Option<Self> {
        self.0.checked_mul(factor.into()).map(Self)
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

impl TryFrom<i128> for Amount {
    type Error = AmountError;

    fn try_from(units: i128) -> Result<Self, AmountError> {
        if units < 0 { Err(AmountError::Negative) } else { Ok(Self(units)) }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Amount {
    type Err = AmountError;

    fn from_str(text: &str) -> Result<Self, AmountError> {
        if !is_digits(text) || (text.len() > 1 && text.starts_with('0')) {
            return Err(AmountError::NotUnits);
        }
        text.parse().map(Self).map_err(|_| AmountError::TooLarge)
    }
}

// Every amount in the standard's documents is a price, so it is above zero.
inline_schema!(Amount, { "type": "string", "pattern": "^[1-9][0-9]{0,37}$" });
