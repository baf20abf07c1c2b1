//! Everything that talks to Stellar: the RPC client, the ledger clock, signers, and making,
//! checking and finding an x402 payment.
//!
//! | To | Use |
//! |---|---|
//! | Call a node | [`Rpc`] |
//! | Know the ledger, or wait for one | [`LedgerClock`] |
//! | Pay | [`Authorization::new`], then [`make_payment`] |
//! | Read a buyer's payment | [`SignedPayment::decode`] |
//! | Learn whether it was paid | [`find_payment`], [`find_payments`] |
//! | Send a transaction of your own | [`TransactionBuilder`], [`operation`], [`submit`] |
//! | Send USDC to a `G…`, `M…` or `C…` address exactly once | [`Payout`] or [`PayoutBatch`], then [`conclude`] |
//! | See what was paid | [`Paid`] for a transaction, [`Statement`] for an address |
//! | Sign with the key that `--source` names | [`Source`] |
//! | Read or write Stellar 8004, or audit a receipt | [`registry`] |
//!
//! ```
//! use std::time::Duration;
//! use stellar_agent_chain::{Authorization, Keypair, LedgerTime, SignedPayment, Transfer, sign_payment};
//! use stellar_agent_protocol::{Amount, Network, Timestamp};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let (buyer, seller) = (Keypair::random(), Keypair::random());
//! let transfer = Transfer {
//!     asset: Network::Testnet.usdc(),
//!     from: buyer.account().into(),
//!     to: seller.account().into(),
//!     amount: Amount::parse_usdc("0.01")?,
//! };
//! // A running program takes this from `LedgerClock::latest`.
//! let now = LedgerTime { sequence: 1000, closed_at: Timestamp::now(), interval: Duration::from_secs(5) };
//!
//! let authorization = Authorization::new(transfer, &now, 60);
//! let sent = sign_payment(Network::Testnet, &buyer, &authorization).await?.to_base64();
//!
//! let received = SignedPayment::decode(&sent)?;
//! received.check_terms(transfer.asset, transfer.to, transfer.amount)?;
//! assert!(received.authorization().expiration_ledger <= now.furthest_expiry(60));
//! # Ok(())
//! # }
//! ```

mod account;
mod auth;
mod bounds;
#[cfg(feature = "cli")]
pub mod cli;
mod clock;
pub mod convert;
mod fate;
mod holdings;
mod local;
pub mod operation;
mod payment;
mod payout;
pub mod registry;
pub mod rpc;
mod signer;
mod source;
mod statement;
mod submit;
mod transaction;
mod transfer;

pub use async_trait::async_trait;
pub use stellar_xdr as xdr;

pub use account::{Account, Trustline};
pub use bounds::{bid, time_bound, valid_until};
pub use clock::{LedgerClock, LedgerTime};
pub use fate::{
    PAYMENTS_PER_REQUEST, PaymentFate, PaymentQuery, Settlement, Uncertainty, find_new_payments,
    find_payment, find_payments,
};
pub use holdings::{BASE_RESERVE, Holdings, stroops};
pub use local::local_devnet;
pub use payment::{
    Authorization, MAX_PAYMENT_BYTES, MakePaymentError, PaymentError, SignedPayment,
    check_transfer, make_payment, sign_payment,
};
pub use payout::{
    Conclusion, HIGHEST_TRANSFER_FEE, InvalidReceiver, Paid, Payout, PayoutBatch, PayoutError,
    Receiver, RefundDoubt, RefundQuery, Standing, conclude, refund_memo,
};
pub use rpc::{Rpc, RpcError, SimulationFailure};
pub use signer::{EnvelopeSigner, InvalidSecretKey, Keypair, PaymentSigner, SignerError};
pub use source::{Source, SourceError};
pub use statement::{Statement, StatementError};
pub use submit::{Outcome, Rejection, resubmit, submit};
pub use transaction::{BASE_FEE, SignedTransaction, TransactionBuilder, TransactionError};
pub use transfer::Transfer;
