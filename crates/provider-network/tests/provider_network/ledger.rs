//! What each sale leaves in the books, and what a provider sees of it.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use serde_json::{Value, json};
use stellar_agent_database::{DatabaseError, Transaction};
use stellar_agent_devnet::Devnet;
use stellar_agent_payment_client::Job;
use stellar_agent_protocol::JobStatus;
use stellar_agent_provider_kit::{Bookkeeper, Sale};
use stellar_agent_provider_network::ledger::{self, Keeper, Totals};
use tokio::sync::Semaphore;

use crate::world::{
    CreditCall, CreditKey, Endpoint, Member, Node, OPERATOR_TOKEN, Reply, World, send, usd,
};

pub async fn first_offer(node: &Node) -> Value {
    node.get("/v1/catalog", None).await.ok()["provider_offers"][0].take()
}

pub async fn totals(node: &Node) -> Totals {
    node.network.database.read(|tx| ledger::totals(tx, 0..i64::MAX)).await.unwrap()
}

async fn discrepancies(node: &Node) -> Vec<String> {
    node.network.database.read(ledger::discrepancies).await.unwrap()
}

/// The kept balances agree with the entries, and the entries with the chain.
pub async fn assert_sound(world: &World, node: &Node) {
    assert_eq!(discrepancies(node).await, [""; 0]);
    let books = totals(node).await;
    let holdings = books.collected - books.paid_out;
    assert_eq!(holdings, books.earned + books.pending + books.credits + books.revenue);
    assert_eq!(i128::from(holdings), world.devnet.usdc_balance(world.pay_to).units());
}

async fn selling_at(world: &World, price: &str) -> (Node, Endpoint, Member) {
    let (node, endpoint) = (world.start().await, Endpoint::start().await);
    let member = world.enrol(&node, endpoint.offering("echo", "echo", price)).await;
    (node, endpoint, member)
}

async fn buy(world: &World, node: &Node) -> Job {
    let offer = first_offer(node).await;
    world.buy(offer["manifest_url"].as_str().unwrap(), "echo", json!({})).await
}

async fn earnings(node: &Node, member: &Member, query: &str) -> Value {
    node.get(&format!("providers/{}/earnings{query}", member.id), Some(&member.secret)).await.ok()
}

async fn accrued(node: &Node, member: &Member) -> Value {
    earnings(node, member, "").await["payout_state"]["accrued_atomic"].take()
}

async fn write<T: Send + 'static>(
    node: &Node,
    work: impl Fn(&Transaction<'_>) -> Result<T, DatabaseError> + Send + 'static,
) -> Result<T, DatabaseError> {
    node.network.database.write(work).await
}

async fn last_sale_is(node: &Node, wanted: impl Fn(&Sale) -> bool) {
    let books = node.network.engine.books();
    let seen = async { while !books.sales(0, 100).await.unwrap().last().is_some_and(&wanted) {} };
    tokio::time::timeout(Duration::from_secs(60), seen).await.unwrap();
}

#[tokio::test]
async fn a_tenth_of_a_cent_earns_its_exact_share_and_a_failure_earns_nothing() {
    let world = World::new().await;
    let (node, endpoint, member) = selling_at(&world, "0.001").await;
    endpoint.next([Reply::Status(500)]);
    assert!(buy(&world, &node).await.output().is_none());
    let job = buy(&world, &node).await;

    let seen = earnings(&node, &member, "").await;
    let [row] = &seen["settlements"].as_array().unwrap()[..] else { panic!("{seen}") };
    let expected = json!({
        "job_id": job.id,
        "transaction": job.receipt().unwrap().transaction,
        "paid_with": "x402",
        "collected_atomic": "50000",
        "settlement_basis": "provider_price",
        "gross_atomic": "10000",
        "gross_minor": 0,
        "revenue_share_bps": 8000,
        "provider_share_atomic": "8000",
        "provider_share_minor": 0,
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&row[key], value, "{key}");
    }
    for (part, units) in [("accrued", 8000), ("available", 8000), ("owed", 8000), ("paid", 0)] {
        assert_eq!(seen["payout_state"][format!("{part}_atomic")], units.to_string());
    }
    let date = &row["at"].as_str().unwrap()[..10];
    let day = json!({
        "date": date, "calls": 1, "gross_atomic": "10000", "provider_share_atomic": "8000",
    });
    assert_eq!(seen["days"], json!([day]));
    assert_sound(&world, &node).await;
}

#[tokio::test]
async fn a_dearer_stand_in_earns_only_on_what_was_collected() {
    let world = World::new().await;
    let (node, endpoint, cheap) = selling_at(&world, "0.01").await;
    let stand_in = Endpoint::start().await;
    let dear = world.enrol(&node, stand_in.offering("dear", "echo", "5")).await;
    endpoint.always(Reply::Status(503));
    assert!(buy(&world, &node).await.output().is_some());

    let row = &earnings(&node, &dear, "").await["settlements"][0];
    assert_eq!(row["settlement_basis"], "settled_amount");
    assert_eq!((&row["gross_minor"], &row["provider_share_atomic"]), (&json!(1), &json!("80000")));
    assert_eq!(accrued(&node, &cheap).await, "0");
    assert_sound(&world, &node).await;
}

#[tokio::test]
async fn a_late_settlement_accrues_once_on_the_terms_of_the_delivery() {
    let world = World::on(Devnet::builder().manual_ledgers()).await;
    let endpoint = Endpoint::start().await;
    let node = world
        .start_with(|it| it.settings = it.settings.clone().shutdown_grace(Duration::ZERO))
        .await;
    let member = world.enrol(&node, endpoint.offering("echo", "echo", "1")).await;
    tokio::select! {
        job = buy(&world, &node) => panic!("{job:?}"),
        () = world.devnet.wait_for_pending(1) => {}
    }
    let mut terms = endpoint.offering("echo", "echo", "2");
    terms["revenue_share_bps"] = 1000.into();
    node.update(&member, terms).await.ok();
    assert_eq!(accrued(&node, &member).await, "0");
    node.network.shutdown().await;

    world.devnet.close_ledger();
    let (first, second) = tokio::join!(world.start(), world.start());
    last_sale_is(&first, |sale| sale.status == Some(JobStatus::Succeeded)).await;
    assert_eq!(accrued(&second, &member).await, "8000000");
    assert_sound(&world, &first).await;
}

#[tokio::test]
async fn a_buyer_who_left_without_a_token_pays_nothing_and_nothing_accrues() {
    let world = World::new().await;
    let (node, endpoint, member) = selling_at(&world, "0.001").await;
    let (key, gate) = (CreditKey::random(), Arc::new(Semaphore::new(0)));
    key.top_up(&world, &node).await;
    endpoint.always(Reply::Gated(gate.clone()));

    let request = CreditCall::new(&first_offer(&node).await, json!({})).bare(&node, &key);
    tokio::select! {
        answer = send(request, "{}") => panic!("{answer:?}"),
        () = endpoint.wait_for_calls(1) => {}
    }
    world.devnet.wait_for_ledger(world.devnet.latest_ledger() + 3).await;
    gate.add_permits(1);
    last_sale_is(&node, |sale| {
        sale.status.is_some_and(JobStatus::is_final) && !ledger::is_kept(sale)
    })
    .await;
    assert_eq!(key.balance(&node).await.ok()["credits"], 1000);
    assert!(node.network.engine.books().refunds_owed(0, 1).await.unwrap().is_empty());
    assert_eq!(accrued(&node, &member).await, "0");
    assert_sound(&world, &node).await;
}

#[tokio::test]
async fn a_sale_that_comes_to_be_owed_back_is_reversed_once() {
    let world = World::new().await;
    let (node, _endpoint, member) = selling_at(&world, "1").await;
    let key = CreditKey::random();
    key.top_up(&world, &node).await;
    CreditCall::new(&first_offer(&node).await, json!({})).send(&node, &key).await;
    buy(&world, &node).await;
    let sales = node.network.engine.books().sales(0, 10).await.unwrap();
    let before = totals(&node).await;
    assert_eq!((sales.len(), before.calls, before.earned), (3, 2, 16_000_000));

    for (is_owed, expected) in
        [(true, Totals::default()), (true, Totals::default()), (false, before)]
    {
        for mut sale in sales.clone() {
            sale.refund_owed = is_owed;
            write(&node, move |tx| Keeper.revise(tx, &sale)).await.unwrap();
        }
        assert_eq!((totals(&node).await, discrepancies(&node).await), (expected, vec![]));
    }
    let seen = earnings(&node, &member, "").await;
    assert_eq!(seen["settlements"][2]["kind"], "reversal");
    assert_eq!(seen["settlements"][2]["provider_share_atomic"], "-8000000");

    let paid_on_chain = sales[2].clone();
    assert!(write(&node, move |tx| Keeper.finish(tx, &paid_on_chain)).await.is_err());
    assert_sound(&world, &node).await;
}

#[tokio::test]
async fn earnings_are_private_paged_and_stay_with_their_registration() {
    let world = World::new().await;
    let (node, endpoint, member) = selling_at(&world, "0.001").await;
    let (offer, key) = (first_offer(&node).await, CreditKey::random());
    key.top_up(&world, &node).await;
    let calls = [(); 3].map(|()| CreditCall::new(&offer, json!({})));
    for call in &calls {
        call.send(&node, &key).await;
    }

    let first = earnings(&node, &member, "?limit=2").await;
    let last = earnings(&node, &member, &format!("?limit=2&before={}", first["next_before"])).await;
    let rows = [&first, &last].into_iter().flat_map(|it| it["settlements"].as_array().unwrap());
    assert!(rows.map(|row| row["job_id"].clone()).eq(calls.iter().rev().map(|it| json!(it.id))));
    assert_eq!(last["next_before"], Value::Null);

    let path = "providers/echo/earnings";
    let named = node.request("GET", path, None).header("x-provider-owner-secret", &member.secret);
    assert_eq!(send(named, "").await.ok(), node.get(path, Some(OPERATOR_TOKEN)).await.ok());
    for query in ["limit=0", "limit=1001", "days=0", "before=x"] {
        let answer = node.get(&format!("{path}?{query}"), Some(&member.secret)).await;
        answer.refused(400, "invalid_request");
    }

    node.operate("providers/echo/remove", json!({})).await.ok();
    let successor = world.enrol(&node, endpoint.offering("echo", "echo", "0.001")).await;
    let fresh = earnings(&node, &successor, "").await;
    assert_eq!((&fresh["settlements"], &fresh["payouts"]), (&json!([]), &json!([])));
    assert_eq!(accrued(&node, &successor).await, "0");
    for secret in [None, Some(member.secret.as_str())] {
        node.get(path, secret).await.refused(401, "owner_secret_required");
    }
    assert_eq!(totals(&node).await.earned, 24_000);
}

#[tokio::test]
async fn money_is_held_by_one_payout_and_each_is_closed_once() {
    let world = World::new().await;
    let (node, _endpoint, member) = selling_at(&world, "1").await;
    buy(&world, &node).await;
    let (node, registration) = (&node, member.registration);

    let hold = |id| write(node, move |tx| ledger::hold_payout(tx, registration, id, usd("0.3")));
    let held = join_all((0..8).map(hold)).await;
    let held: Vec<i64> = (0..8).filter(|&id| held[id as usize].clone().unwrap()).collect();
    let [paid, cancelled] = held[..] else { panic!("{held:?}") };

    let confirm = |id| write(node, move |tx| ledger::confirm_payout(tx, id));
    let confirmed = join_all([paid; 4].map(confirm)).await;
    assert_eq!(confirmed.into_iter().filter(|it| it.clone().unwrap()).count(), 1);
    assert!(!write(node, move |tx| ledger::release_payout(tx, paid)).await.unwrap());
    assert!(write(node, move |tx| ledger::release_payout(tx, cancelled)).await.unwrap());
    assert!(!confirm(cancelled).await.unwrap());

    let state = &earnings(node, &member, "").await["payout_state"];
    let parts = ["accrued", "paid", "pending", "available", "owed"];
    assert_eq!(parts.map(|it| state[format!("{it}_minor")].clone()), [80, 30, 0, 50, 50]);
    assert_eq!(discrepancies(node).await, [""; 0]);
}

#[tokio::test]
async fn entries_cannot_be_changed_and_a_changed_balance_is_found() {
    let world = World::new().await;
    let (node, ..) = &selling_at(&world, "1").await;
    CreditKey::random().top_up(&world, node).await;
    buy(&world, node).await;
    for sql in ["UPDATE ledger_entries SET share = 0", "DELETE FROM ledger_entries"] {
        let error = write(node, move |tx| tx.script(sql)).await.unwrap_err();
        assert!(error.to_string().contains("append-only"), "{error}");
    }
    let edits = "UPDATE ledger_balances SET accrued = accrued + 1, pending = 1, paid = 1; \
                 DELETE FROM ledger_days; UPDATE credit_accounts SET balance = 0";
    write(node, move |tx| tx.script(edits)).await.unwrap();
    assert_eq!(discrepancies(node).await.len(), 5);
}

#[tokio::test]
async fn a_sale_whose_note_is_unreadable_is_not_booked_as_revenue() {
    let world = World::new().await;
    let (node, ..) = &selling_at(&world, "1").await;
    buy(&world, node).await;
    let mut sale = node.network.engine.books().sales(0, 1).await.unwrap().remove(0);
    (sale.number, sale.note) = (sale.number + 1, Some(json!({ "registration": "one" })));
    let error = write(node, move |tx| Keeper.finish(tx, &sale)).await.unwrap_err();
    assert!(error.to_string().contains("who delivered"), "{error}");
}
