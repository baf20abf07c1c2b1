//! Parsers for values as people type and paste them, so that every command takes the same forms.
//!
//! ```
//! use stellar_agent_protocol::{Amount, Network, flags};
//!
//! assert_eq!(flags::usdc(" 0.01 "), Ok(Amount::from_units(100_000)));
//! assert_eq!(flags::network("mainnet"), Ok(Network::Pubnet));
//! assert_eq!(flags::network("stellar:testnet "), Ok(Network::Testnet));
//! ```

use std::str::FromStr;

use crate::{Address, Amount, AmountError, Network};

/// An id, a hash or an address, without the spaces that copying picks up.
pub fn trimmed<T: FromStr>(text: &str) -> Result<T, T::Err> {
    text.trim().parse()
}

/// An amount in USDC, such as `0.01`.
pub fn usdc(text: &str) -> Result<Amount, AmountError> {
    Amount::parse_usdc(text.trim())
}

/// A network as the Stellar CLI or the standard names it.
pub fn network(text: &str) -> Result<Network, &'static str> {
    match text.trim().trim_start_matches("stellar:") {
        "testnet" => Ok(Network::Testnet),
        "mainnet" | "pubnet" => Ok(Network::Pubnet),
        _ => Err("expected testnet or mainnet"),
    }
}

/// A contract's address.
pub fn contract(text: &str) -> Result<Address, &'static str> {
    match trimmed(text) {
        Ok(address @ Address::Contract(_)) => Ok(address),
        _ => Err("expected a contract id, C…"),
    }
}
