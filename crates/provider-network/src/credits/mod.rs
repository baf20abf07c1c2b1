//! Prepaid credits: bought with one x402 payment, and spent with a key that the buyer makes.
//!
//! Balances are kept in base units, so a change to the credit's value leaves their worth alone.

pub(crate) mod accounts;
mod keys;
mod purchase;
mod routes;
mod screen;

use stellar_agent_protocol::Amount;

pub(crate) use self::{
    accounts::Spender,
    purchase::{Purchase, publish},
    routes::routes,
};
use crate::config::CreditsConfig;

/// What credits pay for a call at `price`: the worth of whole credits, rounded up.
pub fn price_in_credits(price: Amount, config: &CreditsConfig) -> Amount {
    let value = config.value_usd.units();
    let shortfall = (-price.units()).checked_rem_euclid(value).and_then(|it| it.try_into().ok());
    shortfall.and_then(|shortfall| price.checked_add(shortfall)).unwrap_or(price)
}

/// Where a listing's service is called with credits.
pub fn call_url(public_url: &str, listing: &str, service: &str) -> String {
    format!("{public_url}/v1/credits/calls/{listing}/services/{service}/jobs")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_price_is_rounded_up_to_whole_credits() {
        let config = CreditsConfig { value_usd: Amount::from_units(50), packs: Vec::new() };
        let rounded = |units| price_in_credits(Amount::from_units(units), &config).units();
        assert_eq!([1, 50, 51, 100].map(rounded), [50, 50, 100, 100]);
    }
}
