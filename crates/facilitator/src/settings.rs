use std::time::Duration;

use stellar_agent_chain::BASE_FEE;
use stellar_agent_protocol::{AccountId, Address};

/// What a facilitator settles, what it will pay for that, and how long it waits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// Asset contracts to settle besides USDC. Default none: we pay for whatever a contract runs.
    pub other_assets: Vec<Address>,
    /// The most that one settlement may cost, bid included, in stroops. Default 250,000: a plain
    /// transfer takes about 35,000, and one that opens a contract's balance about 150,000.
    pub max_fee: u32,
    /// The bid for a place in a ledger, in stroops. Default 1,000, because the minimum of 100
    /// often misses on pubnet. The network charges only the going rate.
    pub inclusion_fee: u32,
    /// How long a payment may wait to be sent before it is refused as retryable. Default 40 s.
    pub queue_timeout: Duration,
    /// How long `/settle` waits for a sent transaction before it answers `settlement_pending`.
    /// Default 25 s, which with the queue stays under the 90 s that stock sellers wait.
    pub confirmation_timeout: Duration,
    /// How long a transaction may land, and so how long a stuck one holds its channel. Default
    /// 60 s; a shorter `maxTimeoutSeconds` shortens it.
    pub transaction_lifetime: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            other_assets: Vec::new(),
            max_fee: 250_000,
            inclusion_fee: 1_000,
            queue_timeout: Duration::from_secs(40),
            confirmation_timeout: Duration::from_secs(25),
            transaction_lifetime: Duration::from_secs(60),
        }
    }
}

impl Settings {
    pub(crate) fn check(&self) -> Result<(), SetupError> {
        if (BASE_FEE..self.max_fee).contains(&self.inclusion_fee) {
            Ok(())
        } else {
            Err(SetupError::InclusionFee { bid: self.inclusion_fee, cap: self.max_fee })
        }
    }
}

/// Why a facilitator could not be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// There is no account to send transactions from.
    #[error("a facilitator needs at least one funded channel account")]
    NoChannels,
    /// Two settlements would share a sequence number.
    #[error("the channel account {0} is listed twice; list each once")]
    RepeatedChannel(AccountId),
    /// No transaction could land, or none would fit the cap.
    #[error("the bid of {bid} stroops must be at least {BASE_FEE} and under the fee cap of {cap}")]
    InclusionFee {
        /// [`Settings::inclusion_fee`].
        bid: u32,
        /// [`Settings::max_fee`].
        cap: u32,
    },
}
