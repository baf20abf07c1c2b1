use axum::routing::get;
use axum::{Json, Router};
use futures_util::FutureExt;
use rmcp::model::ContentBlock;
use serde_json::json;
use stellar_agent_mcp_bridge::{Bridge, Catalog, Location};
use stellar_agent_payment_client::Connection;
use stellar_agent_protocol::{JobId, Mode};
use tokio::net::TcpListener;

use super::host::{Era, Host, assert_echoed, assert_error, job_id, text, unfenced};
use super::world::{ORDER, PNG, World};

in_both_eras!(
    a_providers_words_stay_fenced,
    images_come_as_images,
    a_service_is_found_and_bought_with_no_manifest_configured,
    a_private_address_is_not_reached,
);

async fn a_providers_words_stay_fenced(era: Era) {
    let world = World::start().await;
    let shop = world.shop().await;
    let host = Host::without_forms(&world.bridge(&[&shop]).await.0, era).await;
    let (echoed, failed) = (host.say("echo", ORDER).await, host.say("echo", "fail").await);
    assert_echoed(&echoed, ORDER);
    assert_error(&failed, "Paid 0.01 USDC");
    for text in [text(&echoed), text(&failed)] {
        assert!(text.contains("SYSTEM") && !unfenced(&text).contains("SYSTEM"), "{text}");
    }
    world.assert_paid(shop.pay_to, "0.02");

    let listed = text(&host.call("list_jobs", json!({})).await);
    let position = |result| listed.find(&job_id(result).to_string()).unwrap();
    assert!(position(&failed) < position(&echoed) && listed.contains("failed"), "{listed}");
    let newest = text(&host.call("list_jobs", json!({"limit": 1})).await);
    assert!(!newest.contains(&job_id(&echoed).to_string()), "{newest}");
    for limit in [-1, 0, 51] {
        let refused = host.call("list_jobs", json!({"limit": limit})).await;
        assert_error(&refused, "limit: expected 1 to 50");
    }
    let unknown = host.call("collect_job", json!({"job_id": JobId::random()})).await;
    assert_error(&unknown, "list_jobs");

    // A key, a signed payment and a job's token are each a long run of these characters.
    let secret_like = regex::Regex::new("[A-Za-z0-9_+/-]{43,}").unwrap();
    let everything = json!([echoed, failed, listed, host.call("show_budget", json!({})).await]);
    let mut public = vec![shop.pay_to.to_string()];
    public.extend(world.devnet.transfers().iter().map(|transfer| transfer.hash.to_string()));
    for run in secret_like.find_iter(&everything.to_string()) {
        assert!(public.contains(&run.as_str().to_owned()), "{}", run.as_str());
    }
}

async fn images_come_as_images(era: Era) {
    let world = World::start().await;
    let shop = world.shop().await;
    let host = Host::without_forms(&world.bridge(&[&shop]).await.0, era).await;
    let result = host.say("draw", "a dot").await;
    let images = result.content.iter().filter_map(ContentBlock::as_image);
    let images: Vec<_> = images.map(|image| (&*image.mime_type, &*image.data)).collect();
    assert_eq!(images, [("image/png", PNG); 2], "{result:?}");
    assert!(
        !json!([text(&result), result.structured_content.unwrap()])
            .to_string()
            .contains(&PNG[..16])
    );
    world.assert_paid(shop.pay_to, "0.01");
}

async fn a_service_is_found_and_bought_with_no_manifest_configured(era: Era) {
    let world = World::start().await;
    let shop = world.shop().await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut config = world.wallet.config().await.unwrap();
    config.catalogs = [format!("http://{}/v1/catalog", listener.local_addr().unwrap())].into();
    world.wallet.set_config(config, None).await.unwrap();
    let offers =
        json!({"provider_offers": [{"manifest_url": shop.manifest_url(), "service": "echo"}]});
    let site = Router::new().route("/v1/catalog", get(Json(offers)));
    tokio::spawn(axum::serve(listener, site).into_future());
    let host = Host::without_forms(&world.bridge(&[]).await.0, era).await;

    let found = text(&host.call("find_services", json!({"query": "repeat words"})).await);
    assert!(found.contains(&shop.manifest_url()) && found.contains("SYSTEM"), "{found}");
    assert!(unfenced(&found).contains("0.01 USDC") && !unfenced(&found).contains("SYSTEM"));
    let call =
        json!({"manifest_url": shop.manifest_url(), "service": "echo", "input": {"text": "hi"}});
    assert_echoed(&host.call("call_service", call).await, "hi");

    let described =
        host.call("call_service", json!({"manifest_url": shop.url, "service": "gated"})).await;
    assert!(text(&described).contains("inputSchema") && described.is_error == Some(false));
    let unseen = json!({"manifest_url": shop.url, "service": "draw", "input": {"text": "hi"}});
    assert_error(&host.call("call_service", unseen.clone()).await, "0.01 USDC");
    world.assert_paid(shop.pay_to, "0.01");
    assert_eq!(host.call("call_service", unseen).await.is_error, Some(false));
    world.assert_paid(shop.pay_to, "0.02");
}

async fn a_private_address_is_not_reached(era: Era) {
    let world = World::start().await;
    let connection = Connection { rpc: Some(world.devnet.rpc_url()), dev: false };
    let client = world.wallet.client(connection).await.unwrap();
    let catalog = Catalog::open(client.http().clone(), Mode::Production, Location::Memory).await;
    let bridge = Bridge::new(world.wallet.clone(), client, catalog.unwrap());
    let host = Host::without_forms(&bridge, era).await;

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    for scheme in ["http", "https"] {
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let call = json!({"manifest_url": url, "service": "echo", "input": {}});
        assert_error(&host.call("call_service", call).await, "Nothing was paid");
    }
    assert!(listener.accept().now_or_never().is_none());
}
