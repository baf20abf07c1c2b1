//! Base units, cents and shares.

use stellar_agent_protocol::Amount;

use super::{Result, corrupt};
use crate::usd::CENT;

/// Base units in a cent of USDC.
pub const UNITS_PER_CENT: i64 = CENT.units() as i64;
const WHOLE_IN_BPS: u32 = 10_000;

/// The whole cents in `units`, rounded towards zero.
pub fn cents(units: i64) -> i64 {
    units / UNITS_PER_CENT
}

/// `amount` without its fraction of a cent.
pub fn whole_cents(amount: Amount) -> Amount {
    let fraction = amount.units() % i128::from(UNITS_PER_CENT);
    amount.saturating_sub(Amount::from_units(fraction as u64))
}

/// `bps` ten-thousandths of `gross`, rounded down, and never more than all of it.
pub(super) fn share_of(gross: i64, bps: u32) -> i64 {
    (i128::from(gross) * i128::from(bps.min(WHOLE_IN_BPS)) / i128::from(WHOLE_IN_BPS)) as i64
}

/// An amount as a column. Classic Stellar balances have the same range.
pub fn units(amount: Amount) -> Result<i64> {
    amount.units().try_into().map_err(|_| corrupt("amounts end at 63 bits"))
}

/// `units`, or nothing if they are negative.
pub(crate) fn at_least_zero(units: i64) -> Amount {
    Amount::from_units(units.try_into().unwrap_or(0))
}

/// `units` in USDC, for people. Reversals can make a sum negative.
pub(crate) fn signed_usdc(units: i64) -> String {
    let sign = if units < 0 { "-" } else { "" };
    format!("{sign}{}", Amount::from_units(units.unsigned_abs()).usdc())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_exact_to_the_base_unit_and_rounds_down() {
        assert_eq!(share_of(10_000, 8000), 8000);
        assert_eq!(share_of(10_001, 3333), 3333);
        assert_eq!(share_of(i64::MAX, 20_000), i64::MAX);
    }

    #[test]
    fn a_fraction_of_a_cent_is_left_behind() {
        assert_eq!(whole_cents(Amount::from_units(299_999)), Amount::from_units(200_000));
        assert_eq!((cents(99_999), cents(-100_001)), (0, -1));
    }
}
