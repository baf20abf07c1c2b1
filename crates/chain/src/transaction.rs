//! Building and signing transactions.

use std::fmt;

use stellar_agent_protocol::{AccountId, Digest, Network, Timestamp};

use crate::convert::{self, CHAIN_DEPTH, muxed_account, underlying_account};
use crate::rpc::AuthMode;
use crate::xdr::{self, TransactionEnvelope};
use crate::{EnvelopeSigner, Rpc, RpcError, SignerError, SimulationFailure};

/// The lowest inclusion fee for one operation, in stroops.
pub const BASE_FEE: u32 = 100;

/// The source of a transaction that is only simulated, or whose call another one will carry.
pub(crate) const NOBODY: AccountId = AccountId([0; 32]);

/// A transaction could not be built, signed or read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TransactionError {
    /// Too few or too many operations.
    #[error("a transaction has from 1 to 100 operations")]
    OperationCount,
    /// The fee cannot be written in the envelope.
    #[error("the fee is negative or too large for a transaction")]
    Fee,
    /// Without a time bound nobody could ever say that it will not land.
    #[error("the transaction needs an upper time bound")]
    NoTimeBound,
    /// The XDR is unreadable, of an obsolete form, or over one of its limits.
    #[error("the transaction envelope is not valid")]
    Envelope(#[from] xdr::Error),
    /// A signer did not sign.
    #[error(transparent)]
    Signer(#[from] SignerError),
    /// The contract call would fail.
    #[error(transparent)]
    Simulation(#[from] SimulationFailure),
    /// The contract call needs archived entries.
    #[error("the call needs archived ledger entries; restore them first")]
    NeedsRestoring,
    /// The node could not be asked.
    #[error(transparent)]
    Rpc(#[from] RpcError),
}

/// A transaction in the making.
#[derive(Clone)]
#[must_use]
pub struct TransactionBuilder {
    source: AccountId,
    sequence: i64,
    valid_until: Timestamp,
    last_ledger: Option<u32>,
    inclusion_fee: u32,
    memo: xdr::Memo,
    operations: Vec<xdr::Operation>,
    resources: Option<xdr::SorobanTransactionData>,
}

impl TransactionBuilder {
    /// Starts the transaction numbered `sequence` (see [`Account::next_sequence`]), which no
    /// ledger that closes after `valid_until` may include.
    ///
    /// [`Account::next_sequence`]: crate::Account::next_sequence
    pub fn new(source: AccountId, sequence: i64, valid_until: Timestamp) -> Self {
        Self {
            source,
            sequence,
            valid_until,
            last_ledger: None,
            inclusion_fee: BASE_FEE,
            memo: xdr::Memo::None,
            operations: Vec::new(),
            resources: None,
        }
    }

    /// Adds an [operation](crate::operation).
    pub fn operation(mut self, operation: xdr::Operation) -> Self {
        self.operations.push(operation);
        self
    }

    /// Bids this many stroops for each operation instead of [`BASE_FEE`].
    pub fn inclusion_fee(mut self, stroops: u32) -> Self {
        self.inclusion_fee = stroops;
        self
    }

    /// Keeps it out of every ledger after `ledger`, whatever the time.
    pub fn last_ledger(mut self, ledger: u32) -> Self {
        self.last_ledger = Some(ledger);
        self
    }

    /// Sets the memo. A contract call cannot have one.
    pub fn memo(mut self, memo: xdr::Memo) -> Self {
        self.memo = memo;
        self
    }

    /// Declares a contract call's resources. Their fee is added to the bid.
    pub fn resources(mut self, data: xdr::SorobanTransactionData) -> Self {
        self.resources = Some(data);
        self
    }

    /// Simulates the contract call and declares its resources. A call that has no authorization
    /// entries gets those it needs, which suits one that only the source must authorize.
    pub async fn simulate(mut self, rpc: &Rpc) -> Result<Self, TransactionError> {
        let is_authorized = self.operations.iter().any(|op| op.auths().next().is_some());
        let mode = if is_authorized { AuthMode::Enforce } else { AuthMode::Record };
        let simulation = rpc.simulate_transaction(&self.build()?, mode).await??;
        if simulation.restoration.is_some() {
            return Err(TransactionError::NeedsRestoring);
        }
        if let [xdr::Operation { body: xdr::OperationBody::InvokeHostFunction(call), .. }] =
            self.operations.as_mut_slice()
            && !is_authorized
        {
            call.auth = simulation.auth.try_into()?;
        }
        Ok(self.resources(simulation.transaction_data))
    }

    /// The unsigned transaction.
    pub fn build(&self) -> Result<xdr::Transaction, TransactionError> {
        let operations = xdr::VecM::try_from(self.operations.clone()).ok();
        let operations = operations.filter(|operations| !operations.is_empty());
        let operations = operations.ok_or(TransactionError::OperationCount)?;
        let ext = self.resources.clone().map_or(xdr::TransactionExt::V0, xdr::TransactionExt::V1);
        let fee = total_fee(self.inclusion_fee, operations.len(), &ext)?;
        // A bound of 0 means none.
        let max_time = u64::try_from(self.valid_until.as_second()).ok().filter(|&time| time > 0);
        let time_bounds = xdr::TimeBounds {
            min_time: xdr::TimePoint(0),
            max_time: xdr::TimePoint(max_time.ok_or(TransactionError::NoTimeBound)?),
        };
        let cond = match self.last_ledger {
            None => xdr::Preconditions::Time(time_bounds),
            Some(last) => xdr::Preconditions::V2(xdr::PreconditionsV2 {
                time_bounds: Some(time_bounds),
                // The upper bound is exclusive.
                ledger_bounds: Some(xdr::LedgerBounds {
                    min_ledger: 0,
                    max_ledger: last.saturating_add(1),
                }),
                ..xdr::PreconditionsV2::default()
            }),
        };
        Ok(xdr::Transaction {
            source_account: muxed_account(self.source),
            fee: fee.try_into().or(Err(TransactionError::Fee))?,
            seq_num: xdr::SequenceNumber(self.sequence),
            cond,
            memo: self.memo.clone(),
            operations,
            ext,
        })
    }

    /// Builds the transaction and has each of `signers` sign it.
    pub async fn sign(
        &self,
        network: Network,
        signers: &[&dyn EnvelopeSigner],
    ) -> Result<SignedTransaction, TransactionError> {
        let tx = self.build()?;
        let envelope = unsigned(tx.clone());
        let mut signatures = Vec::with_capacity(signers.len());
        for signer in signers {
            signatures.push(signer.sign_envelope(network, &envelope).await?);
        }
        let signed = xdr::TransactionV1Envelope { tx, signatures: signatures.try_into()? };
        SignedTransaction::new(network, TransactionEnvelope::Tx(signed))
    }
}

/// A signed transaction with a time bound. Store it, then [`submit`](crate::submit) it.
#[derive(Clone)]
pub struct SignedTransaction {
    network: Network,
    envelope: TransactionEnvelope,
    inner: xdr::TransactionV1Envelope,
    hash: Digest,
    inner_hash: Digest,
    valid_until: Timestamp,
}

impl SignedTransaction {
    /// Takes an envelope that was signed elsewhere.
    pub fn new(network: Network, envelope: TransactionEnvelope) -> Result<Self, TransactionError> {
        let inner = unwrapped(&envelope).ok_or(xdr::Error::Unsupported)?.clone();
        Ok(Self {
            network,
            hash: Digest(envelope.hash(network.id())?),
            inner_hash: Digest(inner.hash(network.id())?),
            valid_until: max_time(&inner.tx).ok_or(TransactionError::NoTimeBound)?,
            envelope,
            inner,
        })
    }

    /// Reads back what [`to_base64`](Self::to_base64) gave.
    pub fn from_base64(network: Network, base64: &str) -> Result<Self, TransactionError> {
        Self::new(network, convert::from_base64(base64, CHAIN_DEPTH)?)
    }

    /// The bytes to store.
    pub fn to_base64(&self) -> String {
        convert::to_base64(&self.envelope)
    }

    /// Wraps the transaction so that `payer` pays its fee, bidding `inclusion_fee` stroops for
    /// each operation and for the wrapper. An earlier wrapper is replaced.
    pub async fn fee_bump(
        &self,
        payer: &dyn EnvelopeSigner,
        inclusion_fee: u32,
    ) -> Result<Self, TransactionError> {
        let inner = &self.inner.tx;
        let tx = xdr::FeeBumpTransaction {
            fee_source: muxed_account(payer.account()),
            fee: total_fee(inclusion_fee, inner.operations.len() + 1, &inner.ext)?,
            inner_tx: xdr::FeeBumpTransactionInnerTx::Tx(self.inner.clone()),
            ext: xdr::FeeBumpTransactionExt::V0,
        };
        let wrap = |tx, signatures| {
            TransactionEnvelope::TxFeeBump(xdr::FeeBumpTransactionEnvelope { tx, signatures })
        };
        let unsigned = wrap(tx.clone(), xdr::VecM::default());
        let signature = payer.sign_envelope(self.network, &unsigned).await?;
        Self::new(self.network, wrap(tx, convert::list([signature])))
    }

    /// The outermost envelope.
    pub fn envelope(&self) -> &TransactionEnvelope {
        &self.envelope
    }

    /// The transaction without its fee bump, in base64.
    pub(crate) fn inner_base64(&self) -> String {
        convert::to_base64(&TransactionEnvelope::Tx(self.inner.clone()))
    }

    /// The hash of the outermost envelope.
    pub fn hash(&self) -> Digest {
        self.hash
    }

    /// The hash that stays the same under any fee bump.
    pub fn inner_hash(&self) -> Digest {
        self.inner_hash
    }

    /// The account whose sequence number it uses.
    pub fn source(&self) -> AccountId {
        underlying_account(&self.inner.tx.source_account)
    }

    /// That sequence number.
    pub fn sequence(&self) -> i64 {
        self.inner.tx.seq_num.0
    }

    /// No ledger that closes after this may include it.
    pub fn valid_until(&self) -> Timestamp {
        self.valid_until
    }

    /// The most that it can cost, in stroops.
    pub fn max_fee(&self) -> i64 {
        match &self.envelope {
            TransactionEnvelope::TxFeeBump(bump) => bump.tx.fee,
            _ => self.inner.tx.fee.into(),
        }
    }
}

impl fmt::Debug for SignedTransaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SignedTransaction").field("hash", &self.hash).finish_non_exhaustive()
    }
}

pub(crate) fn unsigned(tx: xdr::Transaction) -> TransactionEnvelope {
    TransactionEnvelope::Tx(xdr::TransactionV1Envelope { tx, signatures: xdr::VecM::default() })
}

/// The transaction without any fee bump. `None` for the obsolete form of envelope.
pub(crate) fn unwrapped(envelope: &TransactionEnvelope) -> Option<&xdr::TransactionV1Envelope> {
    match envelope {
        TransactionEnvelope::Tx(inner) => Some(inner),
        TransactionEnvelope::TxFeeBump(bump) => {
            let xdr::FeeBumpTransactionInnerTx::Tx(inner) = &bump.tx.inner_tx;
            Some(inner)
        }
        TransactionEnvelope::TxV0(_) => None,
    }
}

fn total_fee(
    inclusion_fee: u32,
    operations: usize,
    ext: &xdr::TransactionExt,
) -> Result<i64, TransactionError> {
    let resource_fee = match ext {
        xdr::TransactionExt::V0 => 0,
        xdr::TransactionExt::V1(data) => data.resource_fee,
    };
    let bid = i64::from(inclusion_fee) * operations as i64;
    bid.checked_add(resource_fee).filter(|_| resource_fee >= 0).ok_or(TransactionError::Fee)
}

fn max_time(transaction: &xdr::Transaction) -> Option<Timestamp> {
    let bounds = match &transaction.cond {
        xdr::Preconditions::None => None,
        xdr::Preconditions::Time(bounds) => Some(bounds),
        xdr::Preconditions::V2(conditions) => conditions.time_bounds.as_ref(),
    };
    let seconds = i64::try_from(bounds?.max_time.0).ok().filter(|&seconds| seconds > 0)?;
    Timestamp::from_second(seconds).ok()
}
