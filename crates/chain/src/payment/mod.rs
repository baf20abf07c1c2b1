//! An x402 `exact` payment: what the payer authorizes, and its signed form.

mod make;
mod signed;

use serde::{Deserialize, Serialize};
use serde_with::{DisplayFromStr, serde_as};
use stellar_agent_protocol::Address;

pub use self::make::{MakePaymentError, check_transfer, make_payment, sign_payment};
pub use self::signed::{MAX_PAYMENT_BYTES, PaymentError, SignedPayment};
use crate::convert::sc_address;
use crate::{LedgerTime, Transfer, xdr};

/// What a payer signs. It holds no secret, and is all it takes to find the payment on the chain.
///
/// On one network, the payer and the nonce identify the payment.
#[serde_as]
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Authorization {
    /// The transfer that it allows.
    pub transfer: Transfer,
    /// The number that the transfer spends, so that it happens once. In JSON it is a string.
    #[serde_as(as = "DisplayFromStr")]
    pub nonce: i64,
    /// The last ledger that can include it.
    pub expiration_ledger: u32,
}

impl Authorization {
    /// Picks a random nonce, and the expiry that [`LedgerTime::payment_expiry`] gives.
    pub fn new(transfer: Transfer, now: &LedgerTime, max_timeout_seconds: u32) -> Self {
        let random = getrandom::u64().expect("the operating system provides randomness");
        let expiration_ledger = now.payment_expiry(max_timeout_seconds);
        Self { transfer, nonce: random.cast_signed(), expiration_ledger }
    }

    /// Who pays.
    pub fn payer(&self) -> Address {
        self.transfer.from
    }

    /// The ledger entry that exists for a while once the nonce is spent.
    pub fn nonce_key(&self) -> xdr::LedgerKey {
        xdr::LedgerKey::ContractData(xdr::LedgerKeyContractData {
            contract: sc_address(self.payer()),
            key: xdr::ScVal::LedgerKeyNonce(xdr::ScNonceKey { nonce: self.nonce }),
            durability: xdr::ContractDataDurability::Temporary,
        })
    }
}
