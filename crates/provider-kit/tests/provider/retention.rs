//! What is kept of a job, and for how long.

use serde_json::json;
use stellar_agent_protocol::{JobStatus, Timestamp};
use stellar_agent_provider_kit::{Books, DataUse, Payer, PaymentState, Provider, database::params};

use crate::world::{Call, Gate, PRICE, Seller, World, echo};

#[tokio::test]
async fn an_input_is_erased_at_the_finish_unless_the_manifest_says_it_is_stored() {
    for stores_inputs in [false, true] {
        let (world, gate, call) = (World::new().await, Gate::closed(), Call::new());
        let data_use = DataUse { stores_inputs, trains_on_inputs: false };
        let listing = |url: &str| world.listing(url, [gate.echo()]).data_use(data_use);
        let seller = Seller::start(world.settings(), listing, Provider::site).await;
        let stored = async || seller.provider.books().input(call.id()).await.unwrap();

        call.paid(&seller, &world.payment().await).await;
        assert_eq!(stored().await.unwrap(), call.input.as_bytes());
        gate.let_through(1);
        world.reaches("succeeded", &call, &seller).await;
        assert_eq!(stored().await.is_some(), stores_inputs);

        world.age_by_a_day(&seller).await;
        let _sweeper = world.sell(echo()).await;
        world.eventually(async || stored().await.is_none().then_some(())).await;
    }
}

#[tokio::test]
async fn an_expired_job_is_gone_but_its_id_payment_and_book_entry_remain() {
    let (world, call) = (World::new().await, Call::new());
    let seller = world.sell(echo()).await;
    let payment = world.payment().await;
    let job = call.paid(&seller, &payment).await.body;
    let time = |field: &str| job[field].as_str().unwrap().parse::<Timestamp>().unwrap();
    assert_eq!(time("expiresAt").as_second() - time("updatedAt").as_second(), 86_400);

    world.age_by_a_day(&seller).await;
    call.result(&seller).await.assert_problem(404, "job_not_found");
    let seller = world.sell(echo()).await;
    let left = "SELECT COUNT(*) FROM jobs WHERE output IS NOT NULL OR binding IS NOT NULL";
    let count = async || {
        let database = seller.provider.engine().database();
        database.read(|tx| tx.one(left, params![], |row| row.get::<i64>(0))).await.unwrap()
    };
    world.eventually(async || count().await.filter(|left| *left == 0)).await;

    call.paid(&seller, &world.payment().await).await.assert_problem(422, "idempotency_key_reused");
    assert_eq!(Call::new().paid(&seller, &payment).await.body["error"], "payment_already_used");
    let sales = Books::open(world.store.clone()).await.unwrap().sales(0, 10).await.unwrap();
    let [sale] = &sales[..] else { panic!("{sales:?}") };
    assert_eq!((sale.job_id, sale.amount, sale.payment), (call.id(), PRICE, PaymentState::Paid));
    assert_eq!(sale.payer, Payer::Stellar(world.payer.account().into()));
    assert_eq!(
        (sale.status, sale.transaction),
        (Some(JobStatus::Succeeded), Some(world.devnet.transfers()[0].hash))
    );
    assert!(!json!(sale).to_string().contains("hello"));
}

#[tokio::test]
async fn no_part_of_a_large_input_outlives_its_job() {
    let (world, gate) = (World::new().await, Gate::closed());
    let seller = world
        .sell_with(world.settings(), gate.echo().input_schema(json!({ "type": "object" })))
        .await;
    let parts = async || {
        let sql = "SELECT COUNT(*) FROM job_input_parts";
        let database = seller.provider.engine().database();
        database.read(move |tx| tx.one(sql, params![], |row| row.get::<i64>(0))).await.unwrap()
    };
    let call = Call::with_input(json!({ "text": "x".repeat(600_000) }));
    call.paid(&seller, &world.payment().await).await;
    assert_eq!(parts().await, Some(2));
    gate.let_through(1);
    // Its echo is too long for the output schema.
    world.reaches("failed", &call, &seller).await;
    assert_eq!(parts().await, Some(0));
}
