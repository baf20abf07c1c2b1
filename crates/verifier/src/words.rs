//! What checks, levels and networks are called where people read them.

use serde_json::{Map, Value};
use stellar_agent_protocol::Network;
use stellar_agent_protocol::verification::{Check, Level};

/// The name of a check, such as "Paid call".
pub const fn check(check: Check) -> &'static str {
    match check {
        Check::Manifest => "Manifest",
        Check::Identity => "Identity",
        Check::Challenge => "Challenge",
        Check::PaidCall => "Paid call",
        Check::Recovery => "Recovery",
        Check::Hygiene => "Hygiene",
        Check::Load => "Load",
    }
}

/// A level with its name, such as "Level 2 of 3: Payable".
pub const fn level(level: Level) -> &'static str {
    match level {
        Level::None => "No level reached",
        Level::Described => "Level 1 of 3: Described",
        Level::Payable => "Level 2 of 3: Payable",
        Level::Recoverable => "Level 3 of 3: Recoverable",
    }
}

/// "testnet" or "mainnet".
pub const fn network(network: Network) -> &'static str {
    match network {
        Network::Testnet => "testnet",
        Network::Pubnet => "mainnet",
    }
}

/// Why a check with this evidence paid for nothing: C7 can pass on its unpaid burst alone.
pub fn unpaid_part(evidence: &Map<String, Value>) -> Option<&str> {
    evidence.get("paid")?.get("skipped")?.as_str()
}
