use std::time::Duration;

use stellar_agent_chain::{Authorization, LedgerClock, Transfer, make_payment};
use stellar_agent_interop::{Script, ScriptServer};
use stellar_agent_protocol::header::{PAYMENT_REQUIRED, PAYMENT_RESPONSE, PAYMENT_SIGNATURE};
use stellar_agent_protocol::x402::{
    PaymentPayload, PaymentRequired, SettleResponse, decode_header, encode_header, reason,
};
use stellar_agent_transport::http::{Request, Response};
use stellar_agent_transport::{Bytes, HttpClient, Limits};

use crate::support::{PRICE, World};

async fn official_seller(world: &World, facilitator_url: &str) -> (ScriptServer, String) {
    let seller = Script::seller(facilitator_url, world.pay_to.into(), PRICE).serve().await.unwrap();
    let url = format!("{}/text-stats", seller.url());
    (seller, url)
}

async fn post(url: &str, payment: Option<&str>) -> Response<Bytes> {
    let mut request = Request::post(url).header("content-type", "application/json");
    if let Some(payment) = payment {
        request = request.header(PAYMENT_SIGNATURE, payment);
    }
    let request = request.body(r#"{"text":"one two three"}"#.into()).unwrap();
    let limits = Limits { deadline: Duration::from_secs(120), max_body: 1 << 20 };
    HttpClient::trusted().send(request, limits).await.unwrap()
}

/// Answers the seller's challenge with our own signer, and returns the header that paid.
async fn pay_with_our_signer(world: &World, url: &str) -> (String, SettleResponse) {
    let challenge = post(url, None).await;
    let challenge: PaymentRequired = decode_header(&challenge.headers()[PAYMENT_REQUIRED]).unwrap();
    let terms = challenge.accepts[0].exact().unwrap();
    let from = world.buyer.account().into();
    let transfer = Transfer { asset: terms.asset, from, to: terms.pay_to, amount: terms.amount };
    let now = LedgerClock::start(world.rpc.clone()).await.unwrap().latest();
    let authorization = Authorization::new(transfer, &now, terms.max_timeout_seconds);
    let payment = make_payment(&world.rpc, &world.buyer, &authorization).await.unwrap();
    let payload = PaymentPayload::new(challenge.accepts[0].clone(), payment.to_base64());
    let header = encode_header(&payload.echoing(&challenge));

    let response = post(url, Some(&header)).await;
    assert_eq!(response.body(), r#"{"words":3}"#, "{response:?} at {now:?}");
    (header, decode_header(&response.headers()[PAYMENT_RESPONSE]).unwrap())
}

#[tokio::test]
#[ignore = "needs npm ci in interop/"]
async fn the_official_middleware_settles_through_our_facilitator() {
    let world = World::new().await;
    let (_seller, url) = official_seller(&world, &world.devnet.facilitator_url()).await;
    let answer = world.official_client_pays(&url).await;
    assert_eq!((answer.status, answer.body.as_str()), (200, r#"{"words":3}"#));
    world.assert_paid(1, &answer.receipt.unwrap());
}

#[tokio::test]
#[ignore = "needs npm ci in interop/"]
async fn our_facilitator_protects_the_official_middleware_from_a_replay() {
    let world = World::new().await;
    let (_seller, url) = official_seller(&world, &world.devnet.facilitator_url()).await;
    let (payment, receipt) = pay_with_our_signer(&world, &url).await;

    let replay = post(&url, Some(&payment)).await;
    assert_eq!(replay.status(), 402);
    let challenge: PaymentRequired = decode_header(&replay.headers()[PAYMENT_REQUIRED]).unwrap();
    assert_eq!(challenge.error.as_deref(), Some(reason::SIMULATION_FAILED));
    world.assert_paid(1, &receipt);
}

#[tokio::test]
#[ignore = "needs npm ci in interop/"]
async fn the_official_facilitator_settles_what_we_sign() {
    let world = World::new().await;
    let (facilitator, signer) = world.official_facilitator().await;
    let (_seller, url) = official_seller(&world, &facilitator.url()).await;
    let (_, receipt) = pay_with_our_signer(&world, &url).await;
    world.assert_paid(1, &receipt);
    assert_eq!(world.sender(&receipt).await, signer);
}
