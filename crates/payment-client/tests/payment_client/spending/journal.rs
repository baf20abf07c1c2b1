use futures_util::future::join_all;
use stellar_agent_database::{DatabaseError, Row, params};
use stellar_agent_payment_client::Payment;

use super::*;
use crate::world::output;

#[tokio::test]
async fn identical_calls_make_one_job_until_it_is_delivered() {
    let world = World::start().await;
    let buyer = Buyer::new(&world, daily(1)).await;
    let mut calls = Vec::new();
    for _ in 0..4 {
        let caller = buyer.again().await;
        let approved = caller.quote("same").await.approve().rejoining();
        calls.push(async move { caller.client.pay(approved).await.unwrap() });
    }
    let jobs = join_all(calls).await;
    assert!(jobs.iter().all(|job| job.id == jobs[0].id && output(job)["text"] == "same"));
    world.assert_totals(1, 1);

    let (journal, url) = (buyer.client.journal(), &jobs[0].terms.manifest_url);
    let undelivered = async |text| {
        let job = journal.undelivered(url, "upfront", &json!({"text": text})).await;
        job.unwrap().map(|job| job.id)
    };
    assert_eq!((undelivered("same").await, undelivered("other").await), (Some(jobs[0].id), None));
    journal.mark_delivered(jobs[0].id).await.unwrap();
    assert_eq!(undelivered("same").await, None);

    // A job that lapsed unpaid is not rejoined either.
    buyer.wallet.set_policy(daily(3), None).await.unwrap();
    let sign = async || buyer.client.sign(buyer.quote("same").await.approve().rejoining()).await;
    let lapsed = sign().await.unwrap();
    world.expire(lapsed).await;
    buyer.client.confirm(lapsed).await.unwrap();
    let anew = sign().await.unwrap();
    assert_eq!((undelivered("same").await, world.signatures()), (Some(anew), 3));
}

#[tokio::test]
async fn pages_cover_every_job_once_and_hold_no_secret() {
    let world = World::start().await;
    let mut bought = Vec::new();
    for _ in 0..3 {
        bought.insert(0, world.buy("upfront", "").await.id);
    }
    let journal = world.journal().await;
    let mut jobs = journal.page(None, 2).await.unwrap();
    jobs.extend(journal.page(Some(jobs[1].id), 2).await.unwrap());
    assert_eq!(Vec::from_iter(jobs.iter().map(|job| job.id)), bought);
    assert!(journal.page(Some(bought[2]), 2).await.unwrap().is_empty());

    let export = json!(jobs).to_string();
    let secrets = [world.proxy.tokens.lock().clone(), world.proxy.payments.lock().clone()].concat();
    assert!(secrets.len() >= 6 && secrets.iter().all(|secret| !export.contains(secret)));
}

#[tokio::test]
async fn a_journal_of_the_first_schema_opens_whole_and_counts_against_the_budget() {
    const FIRST: Migrations = Migrations {
        component: "journal",
        sqlite: &[include_str!("first_schema.sql")],
        postgres: &[],
    };
    let world = World::start().await;
    let client = world.client().await;
    let lapsed = client.sign(world.approve("upfront", "lapsed").await.1).await.unwrap();
    world.expire(lapsed).await;
    client.confirm(lapsed).await.unwrap();
    world.buy("upfront", "paid").await;
    let open = client.sign(world.approve("upfront", "open").await.1).await.unwrap();

    let copy = "SELECT printf('INSERT INTO purchases VALUES (%d, %Q, %d, %Q, %Q, %d, %Q, %Q, %Q, \
                %Q, %Q, %Q)', number, id, created_at_ms, terms, authorization, since_ledger, \
                payment, settlement, ending, ending_detail, signed_payment, request) FROM purchases";
    let statement = |row: &Row<'_>| row.get::<String>(0);
    let rows = file(&world).await.read(move |tx| tx.all(copy, params![], statement)).await.unwrap();
    let home = tempfile::tempdir().unwrap();
    let old = Database::open(&home.path().join("journal.sqlite").as_path().into(), &FIRST).await;
    let written: Result<_, DatabaseError> =
        old.unwrap().write(move |tx| tx.script(&rows.join(";"))).await;
    written.unwrap();

    let buyer = Buyer::set_up(&world, Wallet::open(home.path()).await.unwrap()).await;
    let (before, after) =
        (client.journal().latest(9).await, buyer.wallet.journal().latest(9).await);
    let after = after.unwrap();
    assert_eq!((json!(before.unwrap()), after[2].payment), (json!(after), Payment::NotCharged));
    assert_eq!(buyer.spent_and_held().await, (PRICE, PRICE));
    assert_eq!(output(&buyer.client.recover(open).await.unwrap())["text"], "open");
    assert_eq!(buyer.wallet.budget().await.unwrap().spent, prices(2));
    world.assert_totals(3, 2);
}
