//! The one way that a command gets an owner's signature: from the key that `--source` names, or
//! from the owner's own wallet, on a loopback page. Nothing here sends a transaction.
//!
//! ```no_run
//! use stellar_agent_chain::registry::IdentityRegistry;
//! use stellar_agent_protocol::Network;
//! use stellar_agent_provider_cli::approval::{ApprovalArgs, Approver, Step};
//!
//! # async fn register(args: ApprovalArgs, identity: IdentityRegistry, uri: &str) -> anyhow::Result<()> {
//! let approver = Approver::new(&args, Network::Testnet).await?;
//! let owner = approver.account().await?;
//!
//! let step = Step::new("Register", "Lists your service, so that agents can find it.");
//! let call = identity.register(owner, uri).valid_for(approver.lifetime());
//! let signed = approver.sign(&step, call.prepare(owner).await?.envelope(), owner).await?;
//! let id = call.submit(&signed).await?.value;
//! approver.done(&step, signed.hash());
//!
//! approver.finish(Ok(&format!("You are agent {id}."))).await;
//! # Ok(())
//! # }
//! ```

mod board;
mod check;
mod page;
mod routes;
mod sep7;
mod words;

use std::time::Duration;

use stellar_agent_chain::xdr::TransactionEnvelope;
use stellar_agent_chain::{
    EnvelopeSigner, Keypair, SignedTransaction, SignerError, Source, TransactionError,
};
use stellar_agent_protocol::{AccountId, Digest, Network};
use stellar_agent_transport::ServerError;
use stellar_agent_transport::cli::UsageError;
use tokio::sync::OnceCell;

use self::page::Page;

/// Time for a person to unlock a wallet, read and approve.
const PERSON_LIFETIME: Duration = Duration::from_secs(600);
/// Time for a keychain to sign and a few ledgers to close.
const KEY_LIFETIME: Duration = Duration::from_secs(90);

/// `--source`, `--owner` and `--no-open`.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct ApprovalArgs {
    /// Sign with this Stellar CLI key, or env:VAR for an S… key, instead of in your wallet
    #[arg(long, value_name = "NAME|env:VAR")]
    pub source: Option<String>,
    /// The account that approves; without it, the page asks
    #[arg(long, value_name = "G…")]
    pub owner: Option<AccountId>,
    /// Print the approval page's link without opening a browser
    #[arg(long)]
    pub no_open: bool,
}

/// Why a signature is asked for. What the transaction does is read from the transaction itself.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Step {
    /// A few words, such as "Accept USDC".
    pub title: String,
    /// A sentence or two on why.
    pub words: String,
}

impl Step {
    /// A step with this title and reason.
    pub fn new(title: impl Into<String>, words: impl Into<String>) -> Self {
        Self { title: title.into(), words: words.into() }
    }
}

/// No signature was given, so that transaction was not sent.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ApprovalError {
    /// `--source` holds another account's key.
    #[error(
        "{needed} must sign this, but --source is the key of {held}; give that account's key, \
         or leave --source out to approve in a wallet"
    )]
    WrongKey {
        /// Who must sign.
        needed: AccountId,
        /// Whose key it is.
        held: AccountId,
    },
    /// The owner pressed Cancel.
    #[error("cancelled on the approval page; run the command again to go on")]
    Cancelled,
    /// Nobody answered while the transaction was valid.
    #[error("nothing was approved in time; run the command again, or sign with --source")]
    TimedOut,
    /// The page could not listen.
    #[error("cannot serve the approval page; sign with --source instead")]
    Serve(#[from] ServerError),
    /// The key did not sign.
    #[error(transparent)]
    Signer(#[from] SignerError),
    /// The transaction is not one that can be signed.
    #[error(transparent)]
    Transaction(#[from] TransactionError),
}

/// Gets signatures, one at a time. All of a command's steps share one page, which opens when it
/// is first needed.
pub struct Approver {
    network: Network,
    source: Option<Source>,
    owner: Option<AccountId>,
    show_link: page::ShowLink,
    page: OnceCell<Page>,
}

impl Approver {
    /// Opens the key of `--source`, if there is one.
    pub async fn new(args: &ApprovalArgs, network: Network) -> anyhow::Result<Self> {
        let mut approver = Self::on_page(network, args.owner, page::in_terminal(!args.no_open));
        let Some(name) = &args.source else { return Ok(approver) };
        let source = match Source::open(name).await {
            Err(error) if error.is_usage() => return Err(UsageError::new(error).into()),
            opened => opened?,
        };
        let held = source.account();
        if let Some(owner) = args.owner.filter(|&owner| owner != held) {
            let message = format!("--owner is {owner}, but --source is the key of {held}");
            return Err(UsageError::new(message).into());
        }
        (approver.owner, approver.source) = (Some(held), Some(source));
        Ok(approver)
    }

    /// Asks on the page, and hands each of its one-time links to `show_link`.
    pub fn on_page(
        network: Network,
        owner: Option<AccountId>,
        show_link: impl Fn(&str) + Send + Sync + 'static,
    ) -> Self {
        let show_link = std::sync::Arc::new(show_link);
        Self { network, source: None, owner, show_link, page: OnceCell::new() }
    }

    /// The owner, if that is known without asking.
    pub fn known_account(&self) -> Option<AccountId> {
        self.owner.or_else(|| self.page.get()?.account())
    }

    /// The owner: from the flags, or else the account that is connected on the page.
    pub async fn account(&self) -> Result<AccountId, ApprovalError> {
        match self.known_account() {
            Some(account) => Ok(account),
            None => self.page().await?.ask_account(PERSON_LIFETIME).await,
        }
    }

    /// Whether `account` can be asked to sign: any on the page, but only its own with `--source`.
    pub fn can_sign_for(&self, account: AccountId) -> bool {
        self.source.as_ref().is_none_or(|source| source.account() == account)
    }

    /// The key of `--source env:VAR`, which can also cosign a contract call.
    pub fn keypair(&self) -> Option<&Keypair> {
        self.source.as_ref()?.keypair()
    }

    /// How long a transaction should stay valid to be signed this way.
    pub fn lifetime(&self) -> Duration {
        if self.source.is_some() { KEY_LIFETIME } else { PERSON_LIFETIME }
    }

    /// Has `signer` sign `unsigned`, waiting at most until its time bound.
    pub async fn sign(
        &self,
        step: &Step,
        unsigned: &TransactionEnvelope,
        signer: AccountId,
    ) -> Result<SignedTransaction, ApprovalError> {
        let request = check::Request::new(self.network, unsigned, signer)?;
        match &self.source {
            None => self.page().await?.ask_signature(step, request).await,
            Some(source) if source.account() == signer => {
                Ok(request.with_signature(source.sign_envelope(self.network, unsigned).await?)?)
            }
            Some(source) => Err(ApprovalError::WrongKey { needed: signer, held: source.account() }),
        }
    }

    /// Shows that the step's transaction has landed.
    pub fn done(&self, step: &Step, hash: Digest) {
        if let Some(page) = self.page.get() {
            page.landed(step, hash);
        }
    }

    /// Shows how the command ended, and closes the page. Without this, it points to the terminal.
    pub async fn finish(&self, outcome: Result<&str, &str>) {
        if let Some(page) = self.page.get() {
            page.finish(outcome).await;
        }
    }

    async fn page(&self) -> Result<&Page, ServerError> {
        let start = || Page::start(self.network, self.owner, self.show_link.clone());
        self.page.get_or_try_init(start).await
    }
}
