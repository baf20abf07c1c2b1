//! Parsers for values as people type and paste them.

use std::str::FromStr;

use stellar_agent_protocol::{Amount, AmountError, Network};

pub fn usdc(text: &str) -> Result<Amount, AmountError> {
    Amount::parse_usdc(text.trim())
}

/// A network as the Stellar CLI or the standard names it.
pub fn network(text: &str) -> Result<Network, &'static str> {
    match text.trim() {
        "testnet" | "stellar:testnet" => Ok(Network::Testnet),
        "mainnet" | "pubnet" | "stellar:pubnet" => Ok(Network::Pubnet),
        _ => Err("expected testnet or mainnet"),
    }
}

/// An id or an address, without the spaces that copying picks up.
pub fn trimmed<T: FromStr>(text: &str) -> Result<T, T::Err> {
    text.trim().parse()
}
