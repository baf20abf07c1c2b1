//! Why a quote or a purchase did not go through.

use std::io;
use std::path::PathBuf;

use stellar_agent_chain::{MakePaymentError, RpcError};
use stellar_agent_database::DatabaseError;
use stellar_agent_protocol::manifest::Findings;
use stellar_agent_protocol::{InputError, JobId, Network};
use stellar_agent_transport::HttpError;

use crate::answer::printable;
use crate::{ApprovalId, Refusal, Trouble};

/// Mistakes in an input that an error message lists.
const INPUT_ERRORS_SHOWN: usize = 5;

/// There is no quote. Nothing was signed or recorded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum QuoteError {
    /// The URL is not one that this client fetches.
    #[error(
        "a provider's URL must be https://, without credentials; http:// on this machine needs \
         development mode"
    )]
    InvalidUrl,
    /// The manifest could not be fetched.
    #[error("cannot fetch the manifest")]
    ManifestUnreachable(#[source] HttpError),
    /// The URL serves something else.
    #[error("the URL answers with status {0}, or not with application/json; is it a manifest's?")]
    NotAManifest(u16),
    /// The manifest breaks the standard.
    #[error("the manifest breaks the standard")]
    InvalidManifest(#[source] Findings),
    /// The provider is paid on another network.
    #[error("the provider is paid on {provider}, but this wallet is on {wallet}")]
    WrongNetwork {
        /// The manifest's network.
        provider: Network,
        /// The client's.
        wallet: Network,
    },
    /// The manifest lists no such service.
    #[error("the provider has no service {name:?}; it offers: {}", offered.join(", "))]
    UnknownService {
        /// The name asked for.
        name: String,
        /// The names in the manifest.
        offered: Vec<String>,
    },
    /// The input does not fit the service.
    #[error("the input does not fit the service: {}", list(.0))]
    InvalidInput(Vec<InputError>),
    /// The provider gave no challenge.
    #[error("the provider did not quote")]
    NoChallenge(#[source] Trouble),
    /// The challenge asks for something other than the manifest (P7).
    #[error("the provider asks for other terms than its manifest lists; quote again")]
    TermsDiffer(#[source] Findings),
}

fn list(errors: &[InputError]) -> String {
    let shown = errors.iter().take(INPUT_ERRORS_SHOWN).map(|error| {
        let place = if error.pointer.is_empty() { "the input" } else { &error.pointer };
        printable(&format!("{place}: {}", error.message))
    });
    shown.collect::<Vec<_>>().join("; ")
}

/// A purchase did not reach its end. A job that the provider refused or failed is no error: see
/// [`Ending`](crate::Ending).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PayError {
    /// The client has no signer. Nothing was signed.
    #[error("this client cannot pay; give it a signer")]
    NoSigner,
    /// The wallet's policy does not allow it. Nothing was signed.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The transfer would fail, or the node could not say. Nothing was signed.
    #[error("cannot pay, so nothing was signed")]
    CannotPay(#[source] MakePaymentError),
    /// The job is recorded, but no payment was stored or sent to the provider, and none will be.
    #[error("cannot make the payment for job {job}, so the provider was not sent it; quote again")]
    Signing {
        /// The job.
        job: JobId,
        /// What went wrong.
        source: MakePaymentError,
    },
    /// The client's patience ran out. The job may yet finish, and may have been paid.
    #[error("job {job} is not finished; recover it later, and do not pay again")]
    Unfinished {
        /// The job.
        job: JobId,
        /// Why the last request failed, if it did.
        #[source]
        trouble: Option<Trouble>,
    },
    /// The journal has no such job.
    #[error("job {0} is not in this journal")]
    UnknownJob(JobId),
    /// The job belongs to another network than the client.
    #[error("job {job} is on {network}; use an RPC node of that network")]
    WrongNetwork {
        /// The job.
        job: JobId,
        /// Its network.
        network: Network,
    },
    /// The RPC node turns us away, or serves another network. The job may have been paid.
    #[error(
        "cannot check job {job} on the chain; recover it through a working RPC node, and do not \
         pay again"
    )]
    Rpc {
        /// The job.
        job: JobId,
        /// What went wrong.
        source: RpcError,
    },
    /// The journal could not be read or written.
    #[error("the journal failed; once it works, recover its unfinished jobs")]
    Journal(#[from] DatabaseError),
}

/// A wallet could not be opened, read or changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WalletError {
    /// The platform names no folder for this user.
    #[error("cannot find your home folder; set STELLAR_PAY_HOME to a folder for the wallet")]
    NoHome,
    /// The wallet's folder cannot be made.
    #[error("cannot create the wallet's folder {}; check STELLAR_PAY_HOME", .0.display())]
    Home(PathBuf, #[source] io::Error),
    /// The wallet has a passphrase, and no [`Owner`](crate::Owner) of it was given.
    #[error("this needs the owner's passphrase; the owner can run the command at a terminal")]
    OwnerNeeded,
    /// The passphrase is not the wallet's.
    #[error("that is not the owner's passphrase")]
    WrongPassphrase,
    /// There is no passphrase to check against.
    #[error("this wallet has no owner passphrase; set one with `stellar-pay passphrase`")]
    NoPassphrase,
    /// A new passphrase has fewer characters than this.
    #[error("a passphrase needs at least {0} characters; a few unrelated words make a good one")]
    ShortPassphrase(usize),
    /// The stored policy cannot be read, so nothing is paid.
    #[error("the wallet's policy is damaged; replace it with `stellar-pay policy reset`")]
    DamagedPolicy,
    /// The stored configuration cannot be read.
    #[error("the wallet's network settings are damaged; replace them with `stellar-pay setup`")]
    DamagedConfig,
    /// No provider could meet the policy.
    #[error("a minimum level needs a validator to vouch for it; name one with --validator")]
    NoValidators,
    /// The network has no public node.
    #[error("{0} needs an RPC node; give --rpc URL, or set STELLAR_RPC_URL")]
    NoRpc(Network),
    /// The node's URL is unusable, or the node failed.
    #[error("cannot use the Stellar RPC; check --rpc or STELLAR_RPC_URL")]
    Rpc(#[from] RpcError),
    /// No such request is open.
    #[error("approval request {0} is unknown, used or expired; make the call again for a new one")]
    UnknownApproval(ApprovalId),
    /// The wallet's file could not be read or written.
    #[error("the wallet's journal failed")]
    Journal(#[from] DatabaseError),
    /// The change would leave the key unsafe, or the key cannot be read to tell.
    #[error(transparent)]
    Key(#[from] Box<crate::KeyError>),
}
