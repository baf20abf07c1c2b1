//! What an account holds, and what its own transactions start from.

use stellar_agent_protocol::{AccountId, Amount};

use crate::account::account_key;
use crate::{Rpc, RpcError, Trustline, xdr};

/// The XLM that an account must keep for each ledger entry, in stroops. It counts as two itself.
pub const BASE_RESERVE: i64 = 5_000_000;

/// The balances of an account that exists. XLM has seven decimals, as USDC does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Holdings {
    /// Its XLM, reserve included.
    pub xlm: Amount,
    /// The XLM beyond its reserve and its offers.
    pub spendable_xlm: Amount,
    /// Its USDC, if it can hold any.
    pub trustline: Trustline,
    /// The sequence number that its next transaction must have.
    pub next_sequence: i64,
    /// The ledger that this was read at.
    pub ledger: u32,
}

impl Holdings {
    /// Reads them from the chain; `None` if the account does not exist.
    pub async fn of(rpc: &Rpc, account: AccountId) -> Result<Option<Self>, RpcError> {
        let key = account_key(account);
        let entries = rpc.get_ledger_entries(std::slice::from_ref(&key)).await?;
        let Some(xdr::LedgerEntryData::Account(entry)) = entries.get(&key).map(|it| &it.data)
        else {
            return Ok(None);
        };
        Ok(Some(Self {
            xlm: stroops(entry.balance),
            spendable_xlm: stroops(entry.balance.saturating_sub(locked(entry))),
            // Read second: a transaction that lands between the reads has then used up our
            // sequence number, so acting on a stale balance does nothing.
            trustline: rpc.trustline(account).await?,
            next_sequence: entry.seq_num.0.saturating_add(1),
            ledger: entries.latest_ledger,
        }))
    }

    /// The USDC that it can spend.
    pub fn usdc(&self) -> Amount {
        match self.trustline {
            Trustline::Ready { balance, .. } => balance,
            _ => Amount::ZERO,
        }
    }
}

fn locked(account: &xdr::AccountEntry) -> i64 {
    let (mut entries, mut on_offer) = (2 + i64::from(account.num_sub_entries), 0);
    if let xdr::AccountEntryExt::V1(v1) = &account.ext {
        on_offer = v1.liabilities.selling;
        if let xdr::AccountEntryExtensionV1Ext::V2(v2) = &v1.ext {
            entries += i64::from(v2.num_sponsoring) - i64::from(v2.num_sponsored);
        }
    }
    (entries * BASE_RESERVE).saturating_add(on_offer)
}

/// A classic amount. A negative one is zero.
pub fn stroops(count: i64) -> Amount {
    Amount::from_units(count.try_into().unwrap_or(0))
}
