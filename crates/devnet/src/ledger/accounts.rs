//! Accounts, trustlines and the balances in them.

use stellar_xdr::{
    AccountEntry, AccountId, Asset, LedgerEntryData, LedgerKey, LedgerKeyAccount,
    LedgerKeyTrustLine, SequenceNumber, Thresholds, TrustLineAsset, TrustLineEntry,
    TrustLineEntryExt, TrustLineFlags,
};

use super::{
    rules::BASE_RESERVE,
    state::{Draft, Entries},
};

/// Why an asset could not move.
#[derive(Clone, Copy, Debug)]
pub enum Unmovable {
    Underfunded,
    SourceHasNoTrustline,
    NoDestination,
    NoTrustline,
    LineFull,
}

pub fn account<'a>(entries: &'a Entries, id: &AccountId) -> Option<&'a AccountEntry> {
    let key = LedgerKey::Account(LedgerKeyAccount { account_id: id.clone() });
    match &entries.get(&key)?.entry.data {
        LedgerEntryData::Account(account) => Some(account),
        _ => None,
    }
}

pub fn trustline<'a>(
    entries: &'a Entries,
    id: &AccountId,
    asset: &Asset,
) -> Option<&'a TrustLineEntry> {
    let key = LedgerKeyTrustLine { account_id: id.clone(), asset: line_asset(asset) };
    match &entries.get(&key.into())?.entry.data {
        LedgerEntryData::Trustline(line) => Some(line),
        _ => None,
    }
}

pub fn issuer(asset: &Asset) -> Option<&AccountId> {
    match asset {
        Asset::Native => None,
        Asset::CreditAlphanum4(credit) => Some(&credit.issuer),
        Asset::CreditAlphanum12(credit) => Some(&credit.issuer),
    }
}

/// The XLM, in stroops, that an account with this many subentries must keep.
pub fn reserve(subentries: u32) -> i64 {
    (2 + i64::from(subentries)) * i64::from(BASE_RESERVE)
}

pub fn spendable(account: &AccountEntry) -> i64 {
    account.balance - reserve(account.num_sub_entries)
}

fn line_asset(asset: &Asset) -> TrustLineAsset {
    match asset {
        Asset::Native => TrustLineAsset::Native,
        Asset::CreditAlphanum4(credit) => TrustLineAsset::CreditAlphanum4(credit.clone()),
        Asset::CreditAlphanum12(credit) => TrustLineAsset::CreditAlphanum12(credit.clone()),
    }
}

impl Draft {
    /// The sequence number of an account that this ledger creates.
    pub fn starting_sequence(&self) -> SequenceNumber {
        SequenceNumber(i64::from(self.sequence) << 32)
    }

    pub fn create_account(&mut self, id: &AccountId, balance: i64) {
        let account = AccountEntry {
            account_id: id.clone(),
            balance,
            seq_num: self.starting_sequence(),
            thresholds: Thresholds([1, 0, 0, 0]),
            ..AccountEntry::default()
        };
        self.put(LedgerEntryData::Account(account), None);
    }

    /// Changes an account, if it exists.
    pub fn update_account(&mut self, id: &AccountId, change: impl FnOnce(&mut AccountEntry)) {
        if let Some(mut account) = account(&self.entries, id).cloned() {
            change(&mut account);
            self.put(LedgerEntryData::Account(account), None);
        }
    }

    pub fn create_trustline(&mut self, id: &AccountId, asset: &Asset, limit: i64) {
        let line = TrustLineEntry {
            account_id: id.clone(),
            asset: line_asset(asset),
            balance: 0,
            limit,
            flags: TrustLineFlags::AuthorizedFlag as u32,
            ext: TrustLineEntryExt::V0,
        };
        self.put(LedgerEntryData::Trustline(line), None);
        self.update_account(id, |account| account.num_sub_entries += 1);
    }

    pub fn credit(&mut self, id: &AccountId, asset: &Asset, amount: i64) -> Result<(), Unmovable> {
        let holder = account(&self.entries, id).ok_or(Unmovable::NoDestination)?;
        match issuer(asset) {
            None => {
                let balance = holder.balance.checked_add(amount).ok_or(Unmovable::LineFull)?;
                self.update_account(id, |account| account.balance = balance);
            }
            Some(issuer) if issuer == id => {}
            Some(_) => {
                let line = trustline(&self.entries, id, asset).ok_or(Unmovable::NoTrustline)?;
                let balance = line.balance.checked_add(amount).filter(|sum| *sum <= line.limit);
                let balance = balance.ok_or(Unmovable::LineFull)?;
                let line = TrustLineEntry { balance, ..line.clone() };
                self.put(LedgerEntryData::Trustline(line), None);
            }
        }
        Ok(())
    }

    pub fn debit(&mut self, id: &AccountId, asset: &Asset, amount: i64) -> Result<(), Unmovable> {
        match issuer(asset) {
            None if account(&self.entries, id).is_some_and(|it| spendable(it) >= amount) => {
                self.update_account(id, |account| account.balance -= amount);
            }
            None => return Err(Unmovable::Underfunded),
            Some(issuer) if issuer == id => {}
            Some(_) => {
                let line =
                    trustline(&self.entries, id, asset).ok_or(Unmovable::SourceHasNoTrustline)?;
                if line.balance < amount {
                    return Err(Unmovable::Underfunded);
                }
                let line = TrustLineEntry { balance: line.balance - amount, ..line.clone() };
                self.put(LedgerEntryData::Trustline(line), None);
            }
        }
        Ok(())
    }
}
