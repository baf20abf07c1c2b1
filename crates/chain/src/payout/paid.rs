//! What a transaction in a ledger paid, and to whom.

use stellar_agent_protocol::{Address, Digest, Network};

use super::Receiver;
use crate::convert::{asset_contract, field, underlying_account};
use crate::rpc::TransactionRecord;
use crate::transaction::unwrapped;
use crate::{Settlement, Transfer, stroops, xdr};

/// A successful transaction, read as a list of transfers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Paid {
    /// Where it is.
    pub settlement: Settlement,
    /// The hash that stays the same under any fee bump.
    pub inner_hash: Digest,
    /// Its memo.
    pub memo: xdr::Memo,
    /// Each transfer once, in order, with its receiver in full: an `M…` address keeps its number.
    pub transfers: Vec<(Transfer, Receiver)>,
}

impl Paid {
    /// `None` if the transaction failed, or its record is unreadable.
    pub fn by(record: &TransactionRecord, network: Network) -> Option<Self> {
        let envelope = record.envelope.decode().ok().filter(|_| record.succeeded)?;
        let inner = unwrapped(&envelope)?;
        let events: Vec<_> = match record.meta.decode().ok()? {
            xdr::TransactionMeta::V4(meta) => {
                meta.operations.iter().map(|op| op.events.clone()).collect()
            }
            xdr::TransactionMeta::V3(meta) => {
                meta.soroban_meta.map(|meta| meta.events).into_iter().collect()
            }
            _ => Vec::new(),
        };
        let mut transfers = Vec::new();
        for (index, op) in inner.tx.operations.iter().enumerate() {
            // Not every node publishes events for classic payments.
            if let xdr::OperationBody::Payment(payment) = &op.body {
                let from = op.source_account.as_ref().unwrap_or(&inner.tx.source_account);
                let to = Receiver::Account(payment.destination.clone());
                let transfer = Transfer {
                    asset: asset_contract(network, payment.asset.clone()),
                    from: underlying_account(from).into(),
                    to: to.holder(),
                    amount: stroops(payment.amount),
                };
                transfers.push((transfer, to));
            } else if let Some(events) = events.get(index) {
                transfers.extend(events.iter().filter_map(reported));
            }
        }
        Some(Self {
            settlement: Settlement::of(record, &envelope, network).ok()?,
            inner_hash: Digest(inner.hash(network.id()).ok()?),
            memo: inner.tx.memo.clone(),
            transfers,
        })
    }
}

fn reported(event: &xdr::ContractEvent) -> Option<(Transfer, Receiver)> {
    let transfer = Transfer::from_event(event)?;
    let xdr::ContractEventBody::V0(body) = &event.body;
    let to = match (transfer.to, field(&body.data, "to_muxed_id")) {
        (Address::Account(key), Some(&xdr::ScVal::U64(id))) => {
            let muxed = xdr::MuxedAccountMed25519 { id, ed25519: xdr::Uint256(key) };
            Receiver::Account(xdr::MuxedAccount::MuxedEd25519(muxed))
        }
        (holder, _) => holder.into(),
    };
    Some((transfer, to))
}
