//! Writing to a registry: simulate, authorize, sign, submit.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use stellar_agent_protocol::{AccountId, Digest, Network, Timestamp};

use super::RegistryError;
use super::contract::Contract;
use super::value::FromValue;
use crate::convert::{self, list};
use crate::rpc::AuthMode;
use crate::transaction::unsigned;
use crate::xdr::{self, ScVal, SorobanAuthorizationEntry, SorobanCredentials};
use crate::{
    EnvelopeSigner, LedgerClock, Outcome, PaymentSigner, Settlement, SignedTransaction,
    TransactionBuilder, TransactionError, auth, operation, submit, time_bound,
};

/// Under the two minutes after which a watcher sends an answer again.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(90);
/// A cosigner's signature outlives the transaction even on a chain that closes ledgers this fast.
const LEDGERS_PER_SECOND: u32 = 20;
/// About a day of a public network's ledgers.
const MAX_SIGNATURE_LEDGERS: u32 = 17_280;
/// Each one that loses the race for a list's next place costs a fee.
const APPEND_ATTEMPTS: u32 = 5;

/// A change to a registry that has not been sent. `T` is what it returns.
#[derive(Clone)]
#[must_use = "nothing changes until it is sent"]
pub struct Call<T> {
    contract: Contract,
    function: &'static str,
    invocation: xdr::InvokeContractArgs,
    read: fn(&ScVal) -> Option<T>,
    cosigners: Vec<Arc<dyn PaymentSigner>>,
    lifetime: Duration,
    attempts: u32,
}

/// A call that would succeed now, as a transaction that lacks only its source's signature.
#[derive(Clone)]
pub struct Prepared<T> {
    /// What it would return now. Another transaction may come first.
    pub expected: T,
    /// The most that it can cost, in stroops.
    pub max_fee: u32,
    /// No ledger that closes after this may include it.
    pub valid_until: Timestamp,
    network: Network,
    builder: TransactionBuilder,
    envelope: xdr::TransactionEnvelope,
}

/// A call that is in a ledger and succeeded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Confirmed<T> {
    /// What it returned.
    pub value: T,
    /// Its transaction and ledger.
    pub settlement: Settlement,
}

impl Contract {
    pub(super) fn call<T: FromValue, const N: usize>(
        &self,
        function: &'static str,
        args: [ScVal; N],
    ) -> Call<T> {
        Call {
            contract: self.clone(),
            function,
            invocation: self.invocation(function, args),
            read: T::from_value,
            cosigners: Vec::new(),
            lifetime: DEFAULT_LIFETIME,
            attempts: 1,
        }
    }
}

impl<T> Call<T> {
    /// The call takes the next place in a list. Its footprint names that place, so it fails if
    /// someone else's call takes it first.
    pub(super) fn appending(self) -> Self {
        Self { attempts: APPEND_ATTEMPTS, ..self }
    }

    /// Lets `signer` give the authorization of an address other than the source.
    pub fn cosigned_by(mut self, signer: impl PaymentSigner + 'static) -> Self {
        self.cosigners.push(Arc::new(signer));
        self
    }

    /// Keeps the transaction valid this long instead of 90 seconds, as when a person must approve it.
    pub fn valid_for(self, lifetime: Duration) -> Self {
        Self { lifetime, ..self }
    }

    /// Prepares the call, has `signer` sign it as the source, and waits until it is in a ledger.
    ///
    /// A registration or a request that loses its place to someone else's in the same ledger is
    /// prepared and sent again. Nothing is sent again while an earlier copy may still land.
    pub async fn send(&self, signer: &dyn EnvelopeSigner) -> Result<T, RegistryError> {
        let mut attempt = 1;
        loop {
            let signed = self.prepare(signer.account()).await?.sign(signer).await?;
            match self.submit(&signed).await {
                Err(RegistryError::Failed(..)) if attempt < self.attempts => attempt += 1,
                outcome => return outcome.map(|confirmed| confirmed.value),
            }
        }
    }

    /// Simulates the call as a transaction of `source`, which pays the fee. Cosigners sign now.
    pub async fn prepare(&self, source: AccountId) -> Result<Prepared<T>, RegistryError> {
        let rpc = &self.contract.rpc;
        let (account, history, bid) =
            tokio::try_join!(rpc.account(source), rpc.history(), crate::bid(rpc, true))?;
        let sequence = account.ok_or(RegistryError::NoAccount(source))?.next_sequence();
        let valid_until = time_bound(history.latest_ledger_close_time, self.lifetime);
        let transaction = |auth| {
            TransactionBuilder::new(source, sequence, valid_until)
                .inclusion_fee(bid)
                .operation(operation::invoke_contract(self.invocation.clone(), auth))
        };

        let mut simulation =
            self.contract.simulate(&transaction(list([])), AuthMode::Record).await?;
        let mut auth = std::mem::take(&mut simulation.auth);
        for entry in &mut auth {
            self.authorize(entry, simulation.latest_ledger).await?;
        }
        let is_cosigned = auth.iter().any(|it| it.credentials != SorobanCredentials::SourceAccount);
        let builder = transaction(auth.try_into().map_err(TransactionError::from)?);
        if is_cosigned {
            // Recording does not count the cost of checking signatures.
            simulation = self.contract.simulate(&builder, AuthMode::Enforce).await?;
        }
        if simulation.restoration.is_some() {
            return Err(TransactionError::NeedsRestoring.into());
        }
        let builder = builder.resources(simulation.transaction_data);
        let built = builder.build()?;
        Ok(Prepared {
            expected: self.returned(Some(&simulation.return_value))?,
            max_fee: built.fee,
            valid_until,
            network: rpc.network(),
            builder,
            envelope: unsigned(built),
        })
    }

    /// Sends this call's signed transaction for the first time, and waits until the chain decides.
    pub async fn submit(&self, signed: &SignedTransaction) -> Result<Confirmed<T>, RegistryError> {
        let clock = LedgerClock::start(self.contract.rpc.clone()).await?;
        let hash: Digest = signed.hash();
        match submit(&clock, signed).await {
            Outcome::Landed { settlement, record, .. } => {
                Ok(Confirmed { value: self.returned(record.return_value().as_ref())?, settlement })
            }
            Outcome::Failed { reason, .. } => Err(RegistryError::Failed(hash, reason)),
            Outcome::Rejected(reason) => Err(RegistryError::Rejected(reason)),
            Outcome::NeverLands => Err(RegistryError::Expired(hash)),
            Outcome::Unknown => Err(RegistryError::Unknown(hash)),
        }
    }

    fn returned(&self, value: Option<&ScVal>) -> Result<T, RegistryError> {
        value.and_then(self.read).ok_or(RegistryError::Unexpected(self.function))
    }

    async fn authorize(
        &self,
        entry: &mut SorobanAuthorizationEntry,
        latest_ledger: u32,
    ) -> Result<(), RegistryError> {
        let unexpected = || RegistryError::Unexpected("request for authorization");
        // The node wrote the entry. Nobody signs for more than this call, whatever it says.
        if entry.root_invocation != auth::only(self.invocation.clone()) {
            return Err(unexpected());
        }
        let credentials = match &entry.credentials {
            SorobanCredentials::SourceAccount => return Ok(()),
            SorobanCredentials::Address(it) | SorobanCredentials::AddressV2(it) => it,
            _ => return Err(unexpected()),
        };
        let address = convert::address(&credentials.address).ok_or_else(unexpected)?;
        let signer = self.cosigners.iter().find(|signer| signer.address() == address);
        let signer = signer.ok_or(RegistryError::NeedsSigner(address))?;

        let seconds = u32::try_from(self.lifetime.as_secs()).unwrap_or(u32::MAX);
        let ledgers = seconds.saturating_mul(LEDGERS_PER_SECOND).min(MAX_SIGNATURE_LEDGERS);
        let (network, call) = (self.contract.rpc.network(), self.invocation.clone());
        let expiry = latest_ledger.saturating_add(ledgers);
        let signed = auth::sign(network, &**signer, call, credentials.nonce, expiry).await;
        *entry = signed.map_err(TransactionError::from)?;
        Ok(())
    }
}

impl<T> Prepared<T> {
    /// The unsigned envelope.
    pub fn envelope(&self) -> &xdr::TransactionEnvelope {
        &self.envelope
    }

    /// The unsigned envelope as wallets take it. Read their answer with
    /// [`SignedTransaction::from_base64`].
    pub fn to_base64(&self) -> String {
        convert::to_base64(&self.envelope)
    }

    /// Has the source sign it, for [`Call::submit`].
    pub async fn sign(
        &self,
        signer: &dyn EnvelopeSigner,
    ) -> Result<SignedTransaction, RegistryError> {
        Ok(self.builder.sign(self.network, &[signer]).await?)
    }
}

impl<T> fmt::Debug for Call<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("function", &self.function).finish_non_exhaustive()
    }
}

impl<T: fmt::Debug> fmt::Debug for Prepared<T> {
    // The envelope can hold a cosigner's signature.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prepared").field("expected", &self.expected).finish_non_exhaustive()
    }
}
