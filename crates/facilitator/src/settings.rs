use std::io;
use std::path::PathBuf;
use std::time::Duration;

use stellar_agent_chain::RpcError;
use stellar_agent_database::{DatabaseError, Location};
use stellar_agent_protocol::{AccountId, Address, Amount};

use crate::fees::LOWEST_FEE;

/// An hour: far more than any caller waits, and safe to add to any time.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// Nodes refuse, or drop, a transaction whose time bound is less than two ledgers away.
const UNUSABLE_LIFETIME: Duration = Duration::from_secs(10);

/// What a facilitator settles, what it will pay for that, and how long it waits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// Where settlements and fees are recorded: a file that no other process uses. The default,
    /// memory, forgets them when the process ends.
    pub store: Location,
    /// Asset contracts to settle besides USDC. Default none: we pay for whatever a contract runs.
    pub other_assets: Vec<Address>,
    /// The most that one settlement may cost, bid included, in stroops. Default 250,000: a plain
    /// transfer takes about 35,000, and one that opens a contract's balance about 150,000.
    pub max_fee: u32,
    /// The most to pay in fees in one UTC day, in stroops. Default 100 XLM.
    pub daily_budget: u64,
    /// The smallest payment to accept, in the asset's base units. Default zero.
    pub min_amount: Amount,
    /// Settlements a minute for each payer. Default no limit.
    pub payer_rate_limit: Option<u32>,
    /// Ledgers by which a signature may outlive `maxTimeoutSeconds`, beyond the five always allowed
    /// for a payer whose node is ahead of ours. Default zero.
    pub extra_expiry_ledgers: u32,
    /// How long `/settle` may take. A payment not sent in the first three quarters of it is
    /// refused as retryable. Default 80 s, since stock sellers give up after 90.
    pub patience: Duration,
    /// How much of that may go on a sent transaction, before the answer is `settlement_pending`.
    /// Default 60 s.
    pub confirmation_timeout: Duration,
    /// How long a transaction may land, and so how long a stuck one holds its channel. Default
    /// 20 s, which gives it three ledgers: nodes drop a transaction that has under 10 s left.
    pub transaction_lifetime: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            store: Location::Memory,
            other_assets: Vec::new(),
            max_fee: 250_000,
            daily_budget: 1_000_000_000,
            min_amount: Amount::ZERO,
            payer_rate_limit: None,
            extra_expiry_ledgers: 0,
            patience: Duration::from_secs(80),
            confirmation_timeout: Duration::from_secs(60),
            transaction_lifetime: Duration::from_secs(20),
        }
    }
}

impl Settings {
    /// Fails if a setting is out of range, as a start would.
    pub fn check(&self) -> Result<(), StartError> {
        let is_wait = |wait: Duration| !wait.is_zero() && wait <= LONGEST_WAIT;
        let requirements = [
            (self.max_fee > LOWEST_FEE, "the fee cap must be over 200 stroops"),
            (self.daily_budget > 0, "the daily budget must be above zero"),
            (self.payer_rate_limit != Some(0), "a payer's rate limit must be above zero"),
            (is_wait(self.patience), "the patience must be above zero and at most an hour"),
            (
                self.confirmation_timeout <= LONGEST_WAIT,
                "the confirmation timeout must be at most an hour",
            ),
            (
                is_wait(self.transaction_lifetime) && self.transaction_lifetime > UNUSABLE_LIFETIME,
                "a transaction's lifetime must be over 10 seconds and at most an hour",
            ),
        ];
        match requirements.into_iter().find(|(is_met, _)| !is_met) {
            Some((_, requirement)) => Err(StartError::Setting(requirement)),
            None => Ok(()),
        }
    }
}

/// Why a facilitator could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// A setting is out of range.
    #[error("{0}")]
    Setting(&'static str),
    /// There is no account to send transactions from.
    #[error("a facilitator needs at least one channel account")]
    NoChannels,
    /// Two settlements would share a sequence number.
    #[error("the channel account {0} is listed twice; list each once")]
    RepeatedChannel(AccountId),
    /// Nobody could pay the fees.
    #[error("the fee payer's account {0} does not exist; send it XLM first")]
    NoFeePayer(AccountId),
    /// Two processes would share channels and a budget.
    #[error("another facilitator is using {}; stop it first", .0.display())]
    StoreInUse(PathBuf),
    /// The store's transactions would hold their channels until the chain caught up.
    #[error(
        "the store has a transaction in flight since ledger {stored}, but the node is at ledger \
         {chain}; if the network was reset, use an empty store (--data), and if not, a node that \
         has caught up"
    )]
    StoreAhead {
        /// The latest ledger that the store knows of.
        stored: u32,
        /// The node's latest ledger.
        chain: u32,
    },
    /// The store's lock file cannot be made or locked.
    #[error("cannot lock {}; check the path and its permissions", path.display())]
    Lock {
        /// The lock file.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// The store cannot be opened or read.
    #[error(transparent)]
    Store(#[from] DatabaseError),
    /// The node is away, or serves another network.
    #[error(transparent)]
    Rpc(#[from] RpcError),
}
