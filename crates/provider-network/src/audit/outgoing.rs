//! Each payout against the chain, and each payment to a provider against the payouts.

use std::collections::{HashMap, HashSet};

use stellar_agent_chain::{Paid, Transfer, rpc::TransactionLookup};
use stellar_agent_protocol::Digest;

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
                    let payment = (proof.transaction, payout.payee.holder(), payout.amount);
                    *booked.entry(payment).or_default() += 1;
                    self.check_payout(report, payout, proof, &mut last_lookup).await?;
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
                         payout has it; confirm a payout with it before the next sweep, or name it \
                         with --unrelated"
                    );
                    report.problem("payment_not_booked", message);
                }
            }
        }
        Ok(())
    }

    /// A transaction's payouts are neighbours, so remembering the last lookup is enough.
    async fn check_payout(
        &self,
        report: &mut Report,
        payout: &Payout,
        proof: Proof,
        last_lookup: &mut Option<(Digest, u32, Option<Paid>)>,
    ) -> Result<(), AuditError> {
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
        if paid.as_ref().is_some_and(|paid| payout.shown_by(paid, network).contains(&proof)) {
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
        Ok(())
    }
}
