//! Channel accounts from one funded key: deriving, creating and merging them.
//!
//! The chain is the only record of which exist, so an interrupted run goes on where it stopped.

use std::fmt;
use std::time::Duration;

use hmac::{Hmac, Mac};
use sha2::Sha256;
use stellar_agent_chain::{
    Account, EnvelopeSigner, Keypair, LedgerClock, Outcome, Rejection, Rpc, RpcError,
    TransactionBuilder, TransactionError, operation, submit, time_bound, xdr,
};
use stellar_agent_protocol::{AccountId, Amount, Digest, Network};
use zeroize::Zeroizing;

/// The most channels of one key: over three times the transfers that a pubnet ledger holds.
/// Merging looks at them all.
pub const MAX_CHANNELS: u16 = 1_000;
/// The least that an account may hold. A channel needs no more, since fee bumps pay its fees.
pub(crate) const ACCOUNT_RESERVE: i64 = Xlm::STROOPS;
/// Stroops for each operation, enough for a busy ledger. The network charges only the going rate.
const BID: u32 = 10_000;
/// A transaction holds 100 operations.
const CREATIONS_PER_TRANSACTION: usize = 100;
/// A transaction holds 20 signatures, and one is the source's.
const MERGES_PER_TRANSACTION: usize = 19;
const TRANSACTION_LIFETIME: Duration = Duration::from_secs(60);
/// Tries for one batch. A transaction left queued by an interrupted run, or a lagging node, uses
/// up one for each ledger.
const MAX_ATTEMPTS: u32 = 6;
/// The longest wait for a ledger between tries: two of a public network's.
const LEDGER_WAIT: Duration = Duration::from_secs(10);
/// Changing this strands the XLM in every existing channel.
const DERIVATION_LABEL: &[u8] = b"stellar-facilitator channel v1";

/// The first `count` channel keys of `source`, of at most [`MAX_CHANNELS`].
///
/// Seed `i` is HMAC-SHA-256, keyed with the source's seed, of `stellar-facilitator channel v1`,
/// the network id, and `i` as four big-endian bytes. No channel's key reveals another key.
pub fn channel_keys(source: &Keypair, network: Network, count: u16) -> Vec<Keypair> {
    let mac = Hmac::<Sha256>::new_from_slice(source.expose_seed()).expect("any length is a key");
    let mac = mac.chain_update(DERIVATION_LABEL).chain_update(network.id());
    let key = |index: u16| {
        let tag = mac.clone().chain_update(u32::from(index).to_be_bytes()).finalize();
        Keypair::from_seed(&Zeroizing::new(tag.into_bytes().into()))
    };
    (0..count.min(MAX_CHANNELS)).map(key).collect()
}

/// A number of stroops that displays as XLM, such as `2.5 XLM`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Xlm(pub i64);

impl Xlm {
    const STROOPS: i64 = 10_000_000;
}

impl fmt::Display for Xlm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.0 < 0 { "-" } else { "" };
        // XLM has seven decimals, like USDC.
        write!(f, "{sign}{} XLM", Amount::from_units(self.0.unsigned_abs()).usdc())
    }
}

/// What it takes to create the channels that do not exist yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cost {
    /// How many are missing.
    pub channels: usize,
    /// What they will hold. Merging returns it.
    pub reserve: Xlm,
    /// The most that the network will charge.
    pub max_fees: Xlm,
}

/// What a merge brought back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Merged {
    /// How many accounts were deleted.
    pub channels: usize,
    /// What they held.
    pub returned: Xlm,
}

/// Channels could not be created or merged. What was done so far stays done.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProvisionError {
    /// The source account was never funded.
    #[error("the account {0} does not exist on {1}; send it XLM first")]
    NoSource(AccountId, Network),
    /// The source account cannot pay for the missing channels.
    #[error("{account} has {balance} but needs {needed}; send it XLM, or use fewer channels")]
    Underfunded {
        /// The source account.
        account: AccountId,
        /// What it holds.
        balance: Xlm,
        /// The [`Cost`], and its own reserve.
        needed: Xlm,
    },
    /// The network refused a transaction, or it failed.
    #[error("the network refused the transaction; check the source account's XLM and signers")]
    Refused(#[source] Rejection),
    /// A transaction did not get into a ledger, or was lost sight of.
    #[error("the transaction {0} was not seen to land; run the command again to go on from there")]
    Unconfirmed(Digest),
    /// A transaction could not be made.
    #[error(transparent)]
    Transaction(#[from] TransactionError),
    /// The node could not be asked.
    #[error(transparent)]
    Rpc(#[from] RpcError),
}

/// Creates and merges the channels of one source account.
pub struct Provisioner {
    clock: LedgerClock,
    source: Keypair,
}

impl Provisioner {
    /// Starts to follow `rpc`'s ledgers. Nothing is sent.
    pub async fn new(rpc: Rpc, source: Keypair) -> Result<Self, ProvisionError> {
        Ok(Self { clock: LedgerClock::start(rpc).await?, source })
    }

    /// The cost of [`create`](Self::create). Fails if the source cannot bear it.
    pub async fn cost(&self, channels: &[Keypair]) -> Result<Cost, ProvisionError> {
        let balance = Xlm(self.source_account().await?.balance);
        let missing = self.look_up(channels).await?.iter().filter(|it| it.is_none()).count();
        let (reserve, fees) = (missing as i64 * ACCOUNT_RESERVE, missing as i64 * i64::from(BID));
        let needed = Xlm(ACCOUNT_RESERVE + reserve + fees);
        if missing > 0 && balance < needed {
            let account = self.source.account();
            return Err(ProvisionError::Underfunded { account, balance, needed });
        }
        Ok(Cost { channels: missing, reserve: Xlm(reserve), max_fees: Xlm(fees) })
    }

    /// Creates and funds those of `channels` that do not exist, 100 to a ledger.
    pub async fn create(&self, channels: &[Keypair]) -> Result<(), ProvisionError> {
        let missing = self.select(channels, Option::is_none).await?;
        for batch in missing.chunks(CREATIONS_PER_TRANSACTION) {
            self.see_through(Change::Create, batch).await?;
        }
        Ok(())
    }

    /// Merges every channel that the source ever had back into it, 19 to a ledger.
    ///
    /// No facilitator may be using them, and none of their transactions may still land.
    pub async fn merge_all(&self) -> Result<Merged, ProvisionError> {
        self.source_account().await?;
        let all = channel_keys(&self.source, self.clock.rpc().network(), MAX_CHANNELS);
        let existing = self.select(&all, Option::is_some).await?;
        let mut returned = 0_i64;
        for batch in existing.chunks(MERGES_PER_TRANSACTION) {
            returned = returned.saturating_add(self.see_through(Change::Merge, batch).await?);
        }
        Ok(Merged { channels: existing.len(), returned: Xlm(returned) })
    }

    /// Makes `change` to those of `batch` that still need it. Returns the stroops that they held.
    async fn see_through(&self, change: Change, batch: &[Keypair]) -> Result<i64, ProvisionError> {
        let (source, network) = (self.source.account(), self.clock.rpc().network());
        let mut attempts = 0;
        loop {
            // The sequence number is read first: if the channels change after that, it is stale,
            // and the transaction is refused free of charge.
            let sequence = self.source_account().await?.next_sequence();
            let valid_until = time_bound(self.clock.latest().closed_at, TRANSACTION_LIFETIME);
            let mut builder =
                TransactionBuilder::new(source, sequence, valid_until).inclusion_fee(BID);
            let mut signers: Vec<&dyn EnvelopeSigner> = vec![&self.source];
            let (mut count, mut held) = (0, 0_i64);
            for (channel, account) in batch.iter().zip(self.look_up(batch).await?) {
                if account.is_some() != (change == Change::Merge) {
                    continue;
                }
                builder = builder.operation(change.operation(source, channel.account()));
                count += 1;
                if let Some(account) = account {
                    signers.push(channel);
                    held = held.saturating_add(account.balance);
                }
            }
            if count == 0 {
                return Ok(0);
            }

            let transaction = builder.sign(network, &signers).await?;
            let hash = transaction.hash();
            tracing::info!(%hash, "{} {count} channel accounts", change.doing());
            let obstacle = match submit(&self.clock, &transaction).await {
                Outcome::Landed { .. } => return Ok(held),
                Outcome::Rejected(reason) if reason.is_bad_sequence() => {
                    ProvisionError::Unconfirmed(hash)
                }
                Outcome::NeverLands => ProvisionError::Unconfirmed(hash),
                Outcome::Rejected(reason) | Outcome::Failed { reason, .. } => {
                    return Err(ProvisionError::Refused(reason));
                }
                Outcome::Unknown => return Err(ProvisionError::Unconfirmed(hash)),
            };
            attempts += 1;
            if attempts == MAX_ATTEMPTS {
                return Err(obstacle);
            }
            let _ = tokio::time::timeout(LEDGER_WAIT, self.clock.next()).await;
        }
    }

    async fn source_account(&self) -> Result<Account, ProvisionError> {
        let (rpc, source) = (self.clock.rpc(), self.source.account());
        rpc.account(source).await?.ok_or(ProvisionError::NoSource(source, rpc.network()))
    }

    async fn look_up(&self, channels: &[Keypair]) -> Result<Vec<Option<Account>>, RpcError> {
        let accounts: Vec<_> = channels.iter().map(Keypair::account).collect();
        self.clock.rpc().accounts(&accounts).await
    }

    async fn select(
        &self,
        channels: &[Keypair],
        is_wanted: fn(&Option<Account>) -> bool,
    ) -> Result<Vec<Keypair>, RpcError> {
        let found = channels.iter().zip(self.look_up(channels).await?);
        Ok(found.filter(|(_, account)| is_wanted(account)).map(|(key, _)| key.clone()).collect())
    }
}

impl fmt::Debug for Provisioner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Provisioner").field("source", &self.source).finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Change {
    Create,
    Merge,
}

impl Change {
    fn operation(self, source: AccountId, channel: AccountId) -> xdr::Operation {
        match self {
            Self::Create => operation::create_account(channel, ACCOUNT_RESERVE),
            Self::Merge => operation::on_behalf_of(channel, operation::account_merge(source)),
        }
    }

    fn doing(self) -> &'static str {
        match self {
            Self::Create => "creating",
            Self::Merge => "merging",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected seeds come from Python's `hmac` module.
    #[test]
    fn the_derivation_never_changes() {
        let source = Keypair::from_seed(&[7; 32]);
        let seed = |network, index: u16| {
            hex::encode(channel_keys(&source, network, index + 1).last().unwrap().expose_seed())
        };
        assert_eq!(
            seed(Network::Testnet, 0),
            "db81be4856b83c2235314a6709860ff0c8ab5302bf7c5ae1c5fa9ce4e7ea4de4"
        );
        assert_eq!(
            seed(Network::Testnet, 258),
            "b6db52d58bf5ff46d60d0e7f22e82e506ac101415d83f1e91cc7625ddae4cc71"
        );
        assert_eq!(
            seed(Network::Pubnet, 0),
            "9876827cb8dc2668d8acc28a414ebb18f4794813b8ffbbaa70c853ac96c4a5c8"
        );
    }

    #[test]
    fn xlm_is_shown_without_needless_zeros() {
        let shown = [0, 1, 25_000_000, 1_000_000_000, -5].map(|stroops| Xlm(stroops).to_string());
        assert_eq!(shown, ["0 XLM", "0.0000001 XLM", "2.5 XLM", "100 XLM", "-0.0000005 XLM"]);
    }
}
