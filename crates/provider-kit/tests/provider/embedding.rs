//! One engine with many listings, an embedder's own rows, and another way to pay.

use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::{Router, extract::Request, http, routing::post};
use futures_util::future::join_all;
use serde_json::{
    Map, Value, json,
    value::{RawValue, to_raw_value},
};
use stellar_agent_chain::{Rpc, find_payment};
use stellar_agent_protocol::{JobStatus, Network, Problem, ProblemCode};
use stellar_agent_provider_kit::{
    Bookkeeper, Books, Engine, Job, Listing, Payer, PaymentState, Provider, ReceiptSigner, Sale,
    Service,
    database::{Database, DatabaseError, Migrations, Transaction, params},
};
use stellar_agent_transport::Server;

use crate::world::{Call, Gate, Seller, Settle, World, echo, on_success, send, slots};

#[tokio::test]
async fn listings_change_while_running_and_accepted_jobs_keep_their_terms() {
    let (world, gate) = (World::new().await, Gate::closed());
    let engine = Engine::start(world.settings()).await.unwrap();
    let server = Server::bind(([127, 0, 0, 1], 0).into(), None).await.unwrap();
    let [a, b] = ["a", "b"].map(|id| format!("{}/p/{id}", server.url()));
    tokio::spawn(server.serve(Router::new().nest("/p", engine.router()), pending()));
    let listing =
        |id, url: &str, service| Listing::new("Shop", url, world.pay_to).id(id).service(service);

    Call::new().unpaid(&a).await.assert_problem(404, "service_not_found");
    engine.publish(listing("a", &a, on_success(gate.echo()).capacity(slots(1, 5)))).await.unwrap();
    engine.publish(listing("b", &b, echo())).await.unwrap();
    let (running, queued) = (Call::new(), Call::new());
    running.paid(&a, &world.payment().await).await.assert_job("running", false);
    queued.paid(&a, &world.payment().await).await.assert_job("queued", false);
    running.unpaid(&b).await.assert_problem(422, "idempotency_key_reused");

    let dearer = Service::new("echo", "Counts.", "5", async |it: Map<String, Value>, _| Ok(it))
        .output_schema(json!({ "type": "object", "required": ["count"] }))
        .capacity(slots(1, 5));
    let provider = engine.publish(listing("a", &a, dearer)).await.unwrap();
    assert!(engine.publish(listing("a", &a, echo().title(""))).await.is_err());
    let manifest = send(http::Request::get(provider.manifest_url()), "").await;
    assert_eq!(manifest.body["services"][0]["price"]["amount"], "50000000");
    assert_eq!(Call::new().paid(&a, &world.payment().await).await.status, 402);

    engine.withdraw("a");
    Call::new().unpaid(&a).await.assert_problem(404, "service_not_found");
    gate.let_through(2);
    for call in [running, queued] {
        let job = world.reaches("succeeded", &call, &a).await;
        assert_eq!(
            (&job.body["charge"], &job.body["payment"]["amount"]),
            (&json!("on-success"), &json!("100000"))
        );
    }
    Call::new().paid(&b, &world.payment().await).await.assert_job("succeeded", true);
    assert_eq!(world.times_paid(), 3);
}

const TABLES: &[&str] = &["
    CREATE TABLE credits (account TEXT PRIMARY KEY, balance BIGINT NOT NULL);
    CREATE TABLE earnings (entry TEXT NOT NULL);
    INSERT INTO credits VALUES ('alice', 300000);"];

/// Keeps credit accounts, and a line for each paid job.
#[derive(Clone, Default)]
struct Credits {
    is_broken: Arc<AtomicBool>,
}

impl Bookkeeper for Credits {
    fn reserve(
        &self,
        tx: &Transaction<'_>,
        sale: &Sale,
    ) -> Result<Result<(), Problem>, DatabaseError> {
        let sql = "UPDATE credits SET balance = balance - ?2 WHERE account = ?1 AND balance >= ?2";
        let reserved =
            tx.execute(sql, params![&sale.payer.to_string(), sale.amount.units() as i64])?;
        Ok(if reserved == 1 { Ok(()) } else { Err(Problem::new(ProblemCode::RateLimited)) })
    }

    fn finish(&self, tx: &Transaction<'_>, sale: &Sale) -> Result<(), DatabaseError> {
        if sale.payment == PaymentState::Paid {
            let entry = json!([sale.context, sale.note]).to_string();
            tx.execute("INSERT INTO earnings VALUES (?1)", params![&entry])?;
        } else if let Payer::Account(account) = &sale.payer {
            let sql = "UPDATE credits SET balance = balance + ?2 WHERE account = ?1";
            tx.execute(sql, params![&**account, sale.amount.units() as i64])?;
        }
        match self.is_broken.swap(false, Ordering::Relaxed) {
            true => Err(DatabaseError::Corrupt("an injected fault".into())),
            false => Ok(()),
        }
    }
}

async fn open_books(world: &World) -> Database {
    let migrations = Migrations { component: "credits", sqlite: TABLES, postgres: TABLES };
    Database::open(&world.store, &migrations).await.unwrap()
}

async fn earnings(database: &Database) -> Vec<String> {
    database
        .read(|tx| tx.all("SELECT entry FROM earnings", params![], |row| row.get(0)))
        .await
        .unwrap()
}

#[tokio::test]
async fn the_embedders_rows_are_written_once_with_the_finish_also_when_payment_is_learnt_late() {
    let (world, call) = (World::new().await, Call::new());
    let database = open_books(&world).await;
    let routed = async |input: Map<String, Value>, job: Job| {
        job.set_note(json!({ "by": "upstream-2", "share": job.context() }));
        Ok(input)
    };
    let service = on_success(Service::new("echo", "Routes.", "0.01", routed));
    let settings = world.settings().settle_timeout(Duration::from_millis(100));
    let first = world
        .sell_with(
            settings.clone().bookkeeper(Credits::default()),
            service.clone().context(json!(70)),
        )
        .await;
    world.facilitator.settles(Settle::Hangs);
    let payment = world.payment().await;
    call.paid(&first, &payment).await.assert_job("payment_uncertain", "unknown");
    first.provider.engine().shutdown().await;
    assert!(earnings(&database).await.is_empty());

    let failing_once = Credits { is_broken: Arc::new(true.into()) };
    let seller = world
        .sell_with(settings.bookkeeper(failing_once.clone()), service.context(json!(10)))
        .await;
    world.facilitator.land(&payment).await;
    world.reaches("succeeded", &call, &seller).await;
    assert!(!failing_once.is_broken.load(Ordering::Relaxed));
    assert_eq!(earnings(&database).await, [r#"[70,{"by":"upstream-2","share":70}]"#]);
}

#[tokio::test]
async fn a_job_that_is_ended_by_hand_still_reaches_its_bookkeeper_once() {
    let (world, call) = (World::new().await, Call::new());
    let database = open_books(&world).await;
    let settings =
        world.settings().settle_timeout(Duration::from_millis(100)).bookkeeper(Credits::default());
    let first = world.sell_with(settings.clone(), on_success(echo())).await;
    world.facilitator.settles(Settle::Hangs);
    let payment = world.payment().await;
    call.paid(&first, &payment).await.assert_job("payment_uncertain", "unknown");
    first.provider.engine().shutdown().await;
    world.facilitator.land(&payment).await;

    let books = Books::open(world.store.clone()).await.unwrap();
    let sale = books.sales(0, 1).await.unwrap().remove(0);
    let query = sale.query.unwrap();
    let rpc = Rpc::connect(&world.devnet.rpc_url(), Network::Testnet).await.unwrap();
    let fate = find_payment(&rpc, &query.authorization, query.since_ledger, None).await;
    assert!(books.decide(sale.job_id, &fate.unwrap()).await.unwrap());
    assert!(earnings(&database).await.is_empty());

    let start = || Engine::start(settings.clone());
    let engines = [start().await.unwrap(), start().await.unwrap()];
    let booked = async {
        while earnings(&database).await.is_empty() {
            tokio::task::yield_now().await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), booked).await.unwrap();
    join_all(engines.iter().map(Engine::shutdown)).await;
    assert_eq!(earnings(&database).await.len(), 1);
}

struct AmountAndNote;

impl ReceiptSigner for AmountAndNote {
    fn sign(&self, sale: &Sale) -> Option<Box<RawValue>> {
        to_raw_value(&json!([sale.amount, sale.note])).ok()
    }
}

#[tokio::test]
async fn an_account_has_its_own_price_and_every_view_of_a_success_has_the_receipt() {
    let world = World::new().await;
    open_books(&world).await;
    let noting = async |input: Map<String, Value>, job: Job| {
        job.set_note(json!(job.price().units()));
        Ok(input)
    };
    let service = on_success(Service::new("echo", "Notes.", "0.01", noting)).account_price("0.001");
    let settings = world.settings().bookkeeper(Credits::default()).receipt_signer(AmountAndNote);
    let seller = Seller::start(settings, |url| world.listing(url, [service]), with_credit).await;

    let (on_credit, on_chain) = (Call::new(), Call::new());
    let credited = on_credit.unpaid(&format!("{}/credit", seller.url)).await;
    let paid = on_chain.paid(&seller, &world.payment().await).await;
    for (call, answer, units) in [(on_credit, credited, 10_000), (on_chain, paid, 100_000)] {
        assert_eq!(answer.body["deliveryReceipt"], json!([units.to_string(), units]));
        assert_eq!(call.result(&seller).await.body, answer.body);
    }
}

fn with_credit(provider: &Provider) -> Router {
    let on_credit = provider.clone();
    let create =
        move |request: Request| async move { on_credit.create_job("echo", "alice", request).await };
    provider.router().route("/credit/services/echo/jobs", post(create))
}

#[tokio::test]
async fn an_account_pays_only_for_what_is_delivered_and_cannot_be_overdrawn() {
    let world = World::new().await;
    let database = open_books(&world).await;
    let settings = world.settings().bookkeeper(Credits::default());
    let seller =
        Seller::start(settings, |url| world.listing(url, [on_success(echo())]), with_credit).await;
    let endpoint = format!("{}/credit", seller.url);

    let failing = Call::with_input(json!({ "text": "fail" }));
    failing.unpaid(&endpoint).await.assert_failed("service_failed", false);
    let calls = [(); 6].map(|()| Call::new());
    let answers = join_all(calls.iter().map(|call| call.unpaid(&endpoint))).await;
    let served: Vec<_> =
        calls.iter().zip(&answers).filter(|(_, answer)| answer.status != 429).collect();
    assert_eq!(served.len(), 3);
    for (call, answer) in served {
        answer.assert_job("succeeded", true);
        assert_eq!(call.unpaid(&endpoint).await.body, answer.body);
        assert_eq!(call.result(&seller).await.body, answer.body);
    }

    assert_eq!((earnings(&database).await.len(), world.times_paid()), (3, 0));
    let sales = seller.provider.books().sales(0, 10).await.unwrap();
    assert_eq!(sales.iter().filter(|sale| sale.status == Some(JobStatus::Succeeded)).count(), 3);
    assert_eq!(sales.len(), 4);
}
