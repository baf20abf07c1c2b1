//! Accounts, trustlines and USDC balances.

use stellar_agent_protocol::{AccountId, Address, Amount};

use crate::convert::{account_id, field, i128_value, list, sc_address, symbol, usdc_code};
use crate::rpc::{MAX_KEYS_PER_REQUEST, Simulation};
use crate::xdr::{self, LedgerEntryData, LedgerKey, ScVal};
use crate::{Rpc, RpcError, Transfer};

/// An account on the ledger.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Account {
    /// The sequence number of its last transaction.
    pub sequence: i64,
    /// Its XLM, in stroops, reserve included.
    pub balance: i64,
    /// The ledger that this was read at.
    pub latest_ledger: u32,
}

impl Account {
    /// The sequence number that its next transaction must have.
    pub fn next_sequence(&self) -> i64 {
        self.sequence.saturating_add(1)
    }
}

/// Whether an account can hold USDC.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trustline {
    /// The account does not exist.
    NoAccount,
    /// The account has no USDC trustline.
    Missing,
    /// The issuer has frozen it.
    Frozen,
    /// It can send and receive.
    Ready {
        /// What it holds.
        balance: Amount,
        /// The most that it may hold.
        limit: Amount,
    },
}

impl Rpc {
    /// The account, if it exists.
    pub async fn account(&self, account: AccountId) -> Result<Option<Account>, RpcError> {
        Ok(self.accounts(&[account]).await?.pop().flatten())
    }

    /// Each account, if it exists, in the order given. Many are read with each request.
    pub async fn accounts(&self, accounts: &[AccountId]) -> Result<Vec<Option<Account>>, RpcError> {
        let mut found = Vec::with_capacity(accounts.len());
        for batch in accounts.chunks(MAX_KEYS_PER_REQUEST) {
            let keys: Vec<_> = batch.iter().copied().map(account_key).collect();
            let entries = self.get_ledger_entries(&keys).await?;
            found.extend(keys.iter().map(|key| match &entries.get(key)?.data {
                LedgerEntryData::Account(entry) => Some(Account {
                    sequence: entry.seq_num.0,
                    balance: entry.balance,
                    latest_ledger: entries.latest_ledger,
                }),
                _ => None,
            }));
        }
        Ok(found)
    }

    /// The state of the account's USDC trustline.
    pub async fn trustline(&self, account: AccountId) -> Result<Trustline, RpcError> {
        let keys = [account_key(account), self.usdc_key(account.into())];
        let entries = self.get_ledger_entries(&keys).await?;
        let [account, line] = keys.map(|key| entries.get(&key).map(|entry| &entry.data));
        Ok(match line {
            Some(LedgerEntryData::Trustline(line)) => {
                if line.flags & xdr::TrustLineFlags::AuthorizedFlag as u32 == 0 {
                    Trustline::Frozen
                } else {
                    let (balance, limit) = (amount(line.balance)?, amount(line.limit)?);
                    Trustline::Ready { balance, limit }
                }
            }
            _ if account.is_some() => Trustline::Missing,
            _ => Trustline::NoAccount,
        })
    }

    /// The USDC that an account or a contract holds; zero if it cannot hold any.
    pub async fn usdc_balance(&self, holder: Address) -> Result<Amount, RpcError> {
        let key = self.usdc_key(holder);
        let entries = self.get_ledger_entries(std::slice::from_ref(&key)).await?;
        match entries.get(&key).map(|entry| &entry.data) {
            Some(LedgerEntryData::Trustline(line)) => amount(line.balance),
            Some(LedgerEntryData::ContractData(data)) => {
                amount(field(&data.val, "amount").and_then(i128_value).ok_or_else(not_a_balance)?)
            }
            _ => Ok(Amount::ZERO),
        }
    }

    fn usdc_key(&self, holder: Address) -> LedgerKey {
        match holder.account() {
            Some(account) => LedgerKey::Trustline(xdr::LedgerKeyTrustLine {
                account_id: account_id(account),
                asset: xdr::TrustLineAsset::CreditAlphanum4(usdc_code(self.network())),
            }),
            None => LedgerKey::ContractData(xdr::LedgerKeyContractData {
                contract: sc_address(self.network().usdc()),
                key: balance_key(holder),
                durability: xdr::ContractDataDurability::Persistent,
            }),
        }
    }
}

impl Simulation {
    /// What the payer could spend before the simulated `transfer`. `None` if the node does not
    /// say, or the asset is neither an issued one nor stored like one.
    pub fn payer_balance(&self, transfer: &Transfer) -> Option<Amount> {
        let units = self.entries_before.iter().find_map(|entry| match &entry.data {
            LedgerEntryData::Trustline(line)
                if transfer.from.account().map(account_id).as_ref() == Some(&line.account_id) =>
            {
                let on_offer = match &line.ext {
                    xdr::TrustLineEntryExt::V0 => 0,
                    xdr::TrustLineEntryExt::V1(ext) => ext.liabilities.selling,
                };
                Some(i128::from(line.balance) - i128::from(on_offer))
            }
            LedgerEntryData::ContractData(data)
                if data.contract == sc_address(transfer.asset)
                    && data.key == balance_key(transfer.from) =>
            {
                i128_value(field(&data.val, "amount").unwrap_or(&data.val))
            }
            _ => None,
        });
        units?.try_into().ok()
    }
}

fn balance_key(holder: Address) -> ScVal {
    let parts = [ScVal::Symbol(symbol("Balance")), ScVal::Address(sc_address(holder))];
    ScVal::Vec(Some(xdr::ScVec(list(parts))))
}

pub(crate) fn account_key(account: AccountId) -> LedgerKey {
    LedgerKey::Account(xdr::LedgerKeyAccount { account_id: account_id(account) })
}

fn amount(units: impl Into<i128>) -> Result<Amount, RpcError> {
    Amount::try_from(units.into()).map_err(|_| not_a_balance())
}

fn not_a_balance() -> RpcError {
    RpcError::malformed("getLedgerEntries", "a USDC entry holds no valid balance")
}
