use std::sync::Arc;

use serde_json::json;
use stellar_agent_chain::Rpc;
use stellar_agent_payment_client::{PaymentClient, QuoteError};
use stellar_agent_protocol::x402::MAX_HEADER_BYTES;
use stellar_agent_protocol::{Charge, Network};
use stellar_agent_transport::Causes;

use crate::proxy::Fault;
use crate::world::{NETWORK, PRICE, World};

#[tokio::test]
async fn a_quote_shows_the_terms_and_costs_nothing_even_from_a_busy_provider() {
    let world = World::start().await;
    world.proxy.on_quote.lock().push_back(Fault::Answer(429));
    let client = world.client().await;
    let quote = client.quote(&world.url, "on-success", json!({"text": "hi"})).await.unwrap();
    let terms = quote.terms();
    assert_eq!((terms.service.as_str(), terms.charge), ("on-success", Charge::OnSuccess));
    assert_eq!((terms.price, terms.pay_to, terms.network), (PRICE, world.pay_to.into(), NETWORK));
    assert!(client.journal().latest(1).await.unwrap().is_empty());
    world.assert_totals(0, 0);
}

#[tokio::test]
async fn bad_input_is_refused_before_the_provider_sees_it() {
    let world = World::start().await;
    world.proxy.on_quote.lock().push_back(Fault::Answer(500));
    let client = world.client().await;
    let offer = client.offer(&world.url).await.unwrap();
    for (input, pointer) in [
        (json!({"text": 5}), "/text"),
        (json!({"text": "x".repeat(2000)}), ""),
        (json!({"text": "", "n": u64::MAX}), "/n"),
    ] {
        let error = client.quote_offer(&offer, "upfront", input).await.unwrap_err();
        let QuoteError::InvalidInput(errors) = &error else { panic!("{error}") };
        assert_eq!(errors[0].pointer, pointer);
    }
    let error = client.quote_offer(&offer, "other", json!({})).await.unwrap_err();
    assert!(
        error.to_string().ends_with("it offers: upfront, on-success, gated, largest"),
        "{error}"
    );
    assert_eq!(world.proxy.on_quote.lock().len(), 1);
}

#[tokio::test]
async fn a_challenge_that_differs_from_the_manifest_gives_no_quote() {
    let world = World::start().await;
    let client = world.client().await;
    for (field, value) in [
        ("amount", json!("100001")),
        ("payTo", json!(NETWORK.usdc_issuer())),
        ("asset", json!(Network::Pubnet.usdc())),
        ("network", json!(Network::Pubnet)),
        ("maxTimeoutSeconds", json!(300)),
    ] {
        let edit = Fault::EditChallenge(Arc::new(move |c| c["accepts"][0][field] = value.clone()));
        world.proxy.on_quote.lock().push_back(edit);
        let error = client.quote(&world.url, "upfront", json!({"text": ""})).await.unwrap_err();
        let QuoteError::TermsDiffer(findings) = &error else { panic!("{error}") };
        assert_eq!(findings.failures().next().unwrap().pointer, format!("/accepts/0/{field}"));
    }
}

#[tokio::test]
async fn an_unreadable_challenge_says_what_is_wrong_with_it() {
    let world = World::start().await;
    let edit = Fault::EditChallenge(Arc::new(|c| c["error"] = "x".repeat(MAX_HEADER_BYTES).into()));
    world.proxy.on_quote.lock().push_back(edit);
    let quote = world.client().await.quote(&world.url, "upfront", json!({"text": ""})).await;
    let said = Causes(&quote.unwrap_err()).to_string();
    assert!(said.contains("cannot be read: the header is longer than"), "{said}");
}

#[tokio::test]
async fn this_machine_and_other_networks_are_off_limits_by_default() {
    let world = World::start().await;
    let strict = PaymentClient::new(world.rpc(), world.journal().await);
    assert!(matches!(strict.offer(&world.url).await, Err(QuoteError::InvalidUrl)));
    let error = strict.offer(&world.url.replace("http:", "https:")).await.unwrap_err();
    assert!(matches!(&error, QuoteError::ManifestUnreachable(why) if why.is_blocked()), "{error}");

    let pubnet = Rpc::new(world.devnet.rpc_url(), Network::Pubnet).unwrap();
    let client = PaymentClient::new(pubnet, world.journal().await).development();
    let quote = client.quote(&world.url, "upfront", json!({"text": ""})).await;
    assert!(matches!(quote, Err(QuoteError::WrongNetwork { .. })));
    let missing = client.offer(&format!("{}/nothing.json", world.url)).await;
    assert!(matches!(missing, Err(QuoteError::NotAManifest(404))));
}

#[test]
fn a_providers_schema_is_checked_off_the_runtime() {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.max_blocking_threads(1).enable_all().build().unwrap().block_on(async {
        let world = World::start().await;
        let client = world.client().await;
        let offer = client.offer(&world.url).await.unwrap();
        let (release, held) = std::sync::mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || held.recv());

        let mut quote = Box::pin(client.quote_offer(&offer, "upfront", json!({"text": 5})));
        assert!(futures_util::FutureExt::now_or_never(&mut quote).is_none());
        drop(release);
        assert!(matches!(quote.await, Err(QuoteError::InvalidInput(_))));
    });
}
