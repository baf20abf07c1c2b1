//! Paying providers, and proving the books.

mod audit;
#[cfg(all(unix, feature = "cli"))]
mod command;
#[cfg(all(unix, feature = "cli"))]
mod crash;
mod manual;
mod sweep;
mod unbooked;

use serde_json::{Value, json};
use stellar_agent_chain::{
    Holdings, Keypair, LedgerClock, Outcome, Receiver, TransactionBuilder, convert::usdc_asset,
    submit, valid_until, xdr,
};
use stellar_agent_protocol::{Address, Amount, Digest};
use stellar_agent_provider_network::audit::{Audit, Report};

use crate::world::{Answer, Endpoint, Member, Node, OPERATOR_TOKEN, World, usd};

/// A network whose providers earn 80% of each sale.
struct Business {
    world: World,
    node: Node,
    endpoint: Endpoint,
}

impl Business {
    /// Its server holds the payout key.
    async fn with_key() -> Self {
        let world = World::new().await;
        let node = world.start_with(|it| it.source = Some(world.treasury.clone().into())).await;
        Self { world, node, endpoint: Endpoint::start().await }
    }

    async fn without_key() -> Self {
        let world = World::new().await;
        Self { node: world.start().await, world, endpoint: Endpoint::start().await }
    }

    /// A provider that has sold one call at `price`.
    async fn earner(&self, id: &str, price: &str) -> Member {
        self.earner_at(id, price, &self.world.payee().await.to_string()).await
    }

    async fn earner_at(&self, id: &str, price: &str, address: &str) -> Member {
        let mut body = self.endpoint.offering(id, id, price);
        body["payout_address"] = address.into();
        let member = self.world.enrol(&self.node, body).await;
        self.sell(&member).await;
        member
    }

    async fn sell(&self, member: &Member) {
        let catalog = self.node.get("/v1/catalog", None).await.ok();
        let mut offers = catalog["provider_offers"].as_array().unwrap().iter();
        let offer = offers.find(|offer| offer["provider_id"] == member.id).unwrap();
        let [manifest, service] =
            ["manifest_url", "service"].map(|key| offer[key].as_str().unwrap());
        assert!(self.world.buy(manifest, service, json!({})).await.output().is_some());
    }

    async fn sweep(&self) -> Value {
        self.node.operate("payouts/sweep", json!({})).await.ok()
    }

    /// Posts to `path` under the provider's payouts.
    async fn payouts(&self, member: &Member, path: &str, body: Value) -> Answer {
        self.node.operate(&format!("providers/{}/payouts{path}", member.id), body).await
    }

    async fn earnings(&self, member: &Member) -> Value {
        let path = format!("providers/{}/earnings", member.id);
        self.node.get(&path, Some(OPERATOR_TOKEN)).await.ok()
    }

    /// Waits, a ledger at a time, for the provider's latest payout to have `status`.
    async fn wait_for_payout(&self, member: &Member, status: &str) -> Value {
        loop {
            let payout = self.earnings(member).await["payouts"][0].clone();
            if payout["status"] == status {
                return payout;
            }
            self.world.devnet.wait_for_ledger(self.world.devnet.latest_ledger() + 1).await;
        }
    }

    fn received(&self, member: &Member) -> Amount {
        self.world.devnet.usdc_balance(member.payout_address.parse::<Receiver>().unwrap().holder())
    }

    async fn submit(&self, from: &Keypair, operations: Vec<xdr::Operation>) -> Digest {
        let rpc = &self.node.network.rpc;
        let clock = LedgerClock::start(rpc.clone()).await.unwrap();
        let sequence = Holdings::of(rpc, from.account()).await.unwrap().unwrap().next_sequence;
        let builder = TransactionBuilder::new(
            from.account(),
            sequence,
            valid_until(clock.latest().closed_at),
        );
        let builder = operations.into_iter().fold(builder, TransactionBuilder::operation);
        let signed = builder.sign(rpc.network(), &[from]).await.unwrap();
        let outcome = submit(&clock, &signed).await;
        assert!(matches!(outcome, Outcome::Landed { .. }), "{outcome:?}");
        signed.hash()
    }

    /// One transaction from the operator's own wallet.
    async fn pay_by_hand(&self, to: &str, amounts: &[&str]) -> Digest {
        let (network, to) = (self.world.devnet.network(), to.parse::<Receiver>().unwrap());
        let payments = amounts.iter().map(|amount| {
            to.payment(network, self.world.pay_to, usdc_asset(network), usd(amount).units() as i64)
        });
        self.submit(&self.world.treasury, payments.collect()).await
    }

    async fn audit_with(&self, reserves: &[Address], unrelated: &[Digest]) -> Report {
        let network = &self.node.network;
        let (database, books, rpc) = (&network.database, &network.engine.books(), &network.rpc);
        let audit = Audit { database, books, rpc, pay_to: network.pay_to, reserves, unrelated };
        audit.run().await.unwrap()
    }

    /// The codes of what an audit finds wrong.
    async fn problems(&self) -> Vec<&'static str> {
        let report = self.audit_with(&[], &[]).await;
        assert_eq!(report.ok, report.problems.is_empty());
        report.problems.iter().map(|problem| problem.code).collect()
    }

    async fn assert_sound(&self) -> Report {
        let report = self.audit_with(&[], &[]).await;
        assert!(report.ok, "{:?}", report.problems);
        report
    }
}

fn muxed(account: stellar_agent_protocol::AccountId, id: u64) -> String {
    let muxed = xdr::MuxedAccountMed25519 { id, ed25519: xdr::Uint256(account.0) };
    xdr::MuxedAccount::MuxedEd25519(muxed).to_string()
}

/// One field of each row.
fn column<'a>(rows: &'a Value, key: &str) -> Vec<&'a str> {
    rows.as_array().unwrap().iter().map(|row| row[key].as_str().unwrap()).collect()
}
