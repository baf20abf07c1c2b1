//! What one transaction did with the nonces that it spent. No I/O.
//!
//! An authorization entry in an envelope proves nothing, because the host ignores entries that it
//! does not need. So a payment is made only by a transaction that created its nonce's ledger
//! entry, carries its authorization, and holds the asset's own event for it.

use stellar_agent_protocol::{Address, Network};

use super::Settlement;
use crate::rpc::TransactionRecord;
use crate::xdr::{self, ScVal, SorobanCredentials};
use crate::{Authorization, Transfer, convert};

/// A payment's identity on one network.
pub(super) type Nonce = (Address, i64);

/// What a payment's nonce was spent on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Spend {
    ThisPayment(Settlement),
    SomethingElse { ledger: u32 },
    Ambiguous,
}

/// What matters here of a successful transaction.
#[derive(Debug)]
pub(super) struct Effects {
    settlement: Settlement,
    spent: Vec<Nonce>,
    /// Each authorization entry's nonce, with its root call if that is a contract's function.
    entries: Vec<(Nonce, Option<xdr::InvokeContractArgs>)>,
    transfers: Vec<Transfer>,
}

impl Effects {
    /// `None` for a transaction that failed or cannot be read.
    pub(super) fn of(record: &TransactionRecord, network: Network) -> Option<Self> {
        if !record.succeeded {
            return None;
        }
        let envelope = record.envelope.decode().ok()?;
        let entries: Vec<_> = envelope.auths().filter_map(claim).collect();
        let settlement = Settlement::of(record, &envelope, network).ok()?;
        let (mut spent, mut transfers) = (Vec::new(), Vec::new());
        let mut read = |changes: &[xdr::LedgerEntryChange], events: &[xdr::ContractEvent]| {
            spent.extend(changes.iter().filter_map(spent_nonce));
            transfers.extend(events.iter().filter_map(Transfer::from_event));
        };
        // Without an entry no nonce was spent, and the metadata is by far the largest part.
        if !entries.is_empty() {
            match record.meta.decode().ok()? {
                xdr::TransactionMeta::V4(meta) => {
                    meta.operations.iter().for_each(|op| read(&op.changes, &op.events));
                }
                xdr::TransactionMeta::V3(meta) => {
                    meta.operations.iter().for_each(|op| read(&op.changes, &[]));
                    read(&[], &meta.soroban_meta?.events);
                }
                _ => return None,
            }
        }
        Some(Self { settlement, spent, entries, transfers })
    }

    pub(super) fn spent(&self) -> &[Nonce] {
        &self.spent
    }

    /// `None` if the transaction did not spend this payment's nonce.
    pub(super) fn spend_of(&self, payment: &Authorization) -> Option<Spend> {
        let nonce = (payment.payer(), payment.nonce);
        if !self.spent.contains(&nonce) {
            return None;
        }
        // Several entries can share a nonce, and nothing tells which of them the host used.
        let call = payment.transfer.call();
        let call = Some(&call);
        let claims = |nonce: Nonce| {
            let entries = self.entries.iter().filter(move |entry| entry.0 == nonce);
            entries.map(move |entry| entry.1.as_ref() == call)
        };
        let possibly = |nonce| claims(nonce).any(|is_ours| is_ours);
        let surely = |nonce| possibly(nonce) && claims(nonce).all(|is_ours| is_ours);

        let made = self.transfers.iter().filter(|&made| *made == payment.transfer).count();
        if made == 0 || !possibly(nonce) {
            return Some(Spend::SomethingElse { ledger: self.settlement.ledger });
        }
        // One transfer must never prove two payments.
        let is_sure = surely(nonce);
        let rivals = self.spent.iter().filter(|&&other| {
            other.0 == nonce.0 && if is_sure { surely(other) } else { possibly(other) }
        });
        let is_ours = rivals.count() <= made;
        Some(if is_ours { Spend::ThisPayment(self.settlement) } else { Spend::Ambiguous })
    }
}

fn claim(
    entry: &xdr::SorobanAuthorizationEntry,
) -> Option<(Nonce, Option<xdr::InvokeContractArgs>)> {
    let credentials = match &entry.credentials {
        SorobanCredentials::SourceAccount => return None,
        SorobanCredentials::Address(credentials) | SorobanCredentials::AddressV2(credentials) => {
            credentials
        }
        SorobanCredentials::AddressWithDelegates(delegated) => &delegated.address_credentials,
    };
    let call = match &entry.root_invocation.function {
        xdr::SorobanAuthorizedFunction::ContractFn(call) => Some(call.clone()),
        _ => None,
    };
    Some(((convert::address(&credentials.address)?, credentials.nonce), call))
}

fn spent_nonce(change: &xdr::LedgerEntryChange) -> Option<Nonce> {
    // `Updated` is a lapsed entry, not yet evicted, being written anew.
    let (xdr::LedgerEntryChange::Created(entry) | xdr::LedgerEntryChange::Updated(entry)) = change
    else {
        return None;
    };
    let xdr::LedgerEntryData::ContractData(data) = &entry.data else { return None };
    let ScVal::LedgerKeyNonce(key) = &data.key else { return None };
    Some((convert::address(&data.contract)?, key.nonce))
}

#[cfg(test)]
mod tests {

    use stellar_agent_protocol::{Amount, Digest, Timestamp};

    use super::*;

    const PAYER: Address = Address::Account([1; 32]);
    const OURS: Transfer = Transfer {
        asset: Address::Contract([9; 32]),
        from: PAYER,
        to: Address::Account([2; 32]),
        amount: Amount::from_units(100),
    };
    const OTHER: Transfer = Transfer { amount: Amount::from_units(1), ..OURS };
    const AT: Settlement =
        Settlement { transaction: Digest([7; 32]), ledger: 5, closed_at: Timestamp::UNIX_EPOCH };
    const PAID: Option<Spend> = Some(Spend::ThisPayment(AT));
    const ELSE: Option<Spend> = Some(Spend::SomethingElse { ledger: 5 });

    /// What became of nonces 1 and 2, both signed for `OURS`.
    fn spends(spent: &[i64], entries: &[(i64, Transfer)], made: &[Transfer]) -> [Option<Spend>; 2] {
        let effects = Effects {
            settlement: AT,
            spent: spent.iter().map(|&nonce| (PAYER, nonce)).collect(),
            entries: entries.iter().map(|(n, call)| ((PAYER, *n), Some(call.call()))).collect(),
            transfers: made.to_vec(),
        };
        [1, 2].map(|nonce| {
            effects.spend_of(&Authorization { transfer: OURS, nonce, expiration_ledger: 9 })
        })
    }

    #[test]
    fn each_payment_needs_its_nonce_its_entry_and_a_transfer_of_its_own() {
        assert_eq!(spends(&[1], &[(1, OURS), (2, OURS)], &[OURS]), [PAID, None]);
        assert_eq!(spends(&[1, 2], &[(1, OURS), (2, OURS)], &[OURS, OURS]), [PAID, PAID]);
        assert_eq!(spends(&[1, 2], &[(1, OURS), (2, OTHER)], &[OURS, OTHER]), [PAID, ELSE]);
    }

    #[test]
    fn only_the_assets_own_event_counts() {
        let imitation = Transfer { asset: Address::Contract([8; 32]), ..OURS };
        assert_eq!(spends(&[1], &[(1, OTHER), (1, OURS)], &[OTHER, imitation]), [ELSE, None]);
    }

    #[test]
    fn a_decoy_entry_neither_hides_a_payment_nor_doubles_one() {
        assert_eq!(spends(&[1], &[(1, OURS), (1, OTHER)], &[OURS]), [PAID, None]);
        let entries = [(1, OURS), (2, OTHER), (2, OURS)];
        assert_eq!(spends(&[1, 2], &entries, &[OURS, OTHER]), [PAID, Some(Spend::Ambiguous)]);
    }
}
