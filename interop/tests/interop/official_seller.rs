use stellar_agent_interop::{Script, ScriptServer};
use stellar_agent_protocol::header::{PAYMENT_REQUIRED, PAYMENT_RESPONSE, PAYMENT_SIGNATURE};
use stellar_agent_protocol::x402::{PaymentRequired, SettleResponse, decode_header, reason};

use crate::support::{PRICE, World, post};

async fn official_seller(world: &World, facilitator_url: &str) -> (ScriptServer, String) {
    let seller = Script::seller(facilitator_url, world.pay_to.into(), PRICE).serve().await.unwrap();
    let url = format!("{}/text-stats", seller.url());
    (seller, url)
}

/// Answers the seller's challenge with our own signer, and returns the header that paid.
async fn pay_with_our_signer(world: &World, url: &str) -> (String, SettleResponse) {
    let header = world.sign_for(url).await;
    let response = post(url, &[(PAYMENT_SIGNATURE, &header)]).await;
    assert_eq!(response.body(), r#"{"words":3}"#, "{response:?}");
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

    let replay = post(&url, &[(PAYMENT_SIGNATURE, &payment)]).await;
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
    assert_eq!(world.sender(receipt.transaction_hash().unwrap()).await, signer);
}
