//! Each payout against the chain, and each payment to a provider against the payouts.

use std::collections::{HashMap, HashSet};

use stellar_agent_chain::{Paid, Transfer, rpc::TransactionLookup};
use stellar_agent_protocol::{Amount, Digest};

use super::{Audit, AuditError, PAGE, Report};
use crate::payouts::{self, Payout, PayoutStatus, Proof};

impl Audit<'_> {
    /// `sent` is what left the network's accounts.
    pub(super) async fn check_outgoing(
        &self,
        report: &mut Report,
        sent: Vec<(Digest, Transfer)>,
    ) -> Result<(), AuditError> {
        let addresses = self.database.read(payouts::addresses).await?;
        let mut payees: HashSet<_> = addresses.iter().map(|address| address.holder()).collect();
        let (mut booked, mut in_flight) = (HashMap::<_, u32>::new(), HashSet::new());
        let (mut after, mut last_lookup) = (0, None);
        loop {
            let page = self.database.read(move |tx| payouts::page(tx, after, PAGE)).await?;
            let Some(last) = page.last() else { break };
            after = last.id;
            for payout in &page {
                payees.insert(payout.payee.holder());
                if let Some(proof) = payout.proof {
                    let shown = self.check_payout(report, payout, proof, &mut last_lookup).await?;
                    let amount = shown.unwrap_or(payout.amount);
                    *booked
                        .entry((proof.transaction, payout.payee.holder(), amount))
                        .or_default() += 1;
                } else if payout.status == PayoutStatus::Sending {
                    in_flight.extend(payout.signed);
                }
            }
        }
        for (hash, Transfer { from, to, amount, .. }) in sent {
            match booked.get_mut(&(hash, to, amount)) {
                Some(count @ 1..) => *count -= 1,
                _ if in_flight.contains(&hash) || !payees.contains(&to) => {}
                _ => {
                    let amount = amount.usdc();
                    let message = format!(
                        "{from} sent {amount} USDC to the provider's address {to} in {hash}, and no \
                         payout has it; confirm a payout with it, or name it with --unrelated"
                    );
                    report.problem("payment_not_booked", message);
                }
            }
        }
        Ok(())
    }

    /// Returns what the chain shows was sent.
    ///
    /// A transaction's payouts are neighbours, so remembering the last lookup is enough.
    async fn check_payout(
        &self,
        report: &mut Report,
        payout: &Payout,
        proof: Proof,
        last_lookup: &mut Option<(Digest, u32, Option<Paid>)>,
    ) -> Result<Option<Amount>, AuditError> {
        let (hash, network) = (proof.transaction, self.rpc.network());
        let is_known = |(looked_up, oldest, _): &(Digest, u32, _)| {
            *looked_up == hash || proof.ledger < *oldest
        };
        let lookup = match last_lookup.take().filter(is_known) {
            Some(lookup) => lookup,
            None => {
                let TransactionLookup { history, found } = self.rpc.get_transaction(hash).await?;
                (hash, history.oldest_ledger, found.and_then(|record| Paid::by(&record, network)))
            }
        };
        let (_, oldest, paid) = last_lookup.insert(lookup);
        let paid = paid.as_ref().filter(|paid| payout.shown_by(paid, network).contains(&proof));
        let transfer = paid.and_then(|paid| paid.transfers.get(proof.place as usize));
        if transfer.is_some() {
            report.payouts_confirmed += 1;
        } else if proof.ledger < *oldest {
            report.too_old_to_check += 1;
        } else {
            let id = payout.id;
            let message = format!(
                "payout {id} is booked as paid by {hash}, but the chain shows no such payment"
            );
            report.problem("payout_missing", message);
        }
        Ok(transfer.map(|(made, _)| made.amount))
    }
}
