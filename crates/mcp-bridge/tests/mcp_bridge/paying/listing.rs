use std::collections::BTreeMap;

use serde_json::json;
use stellar_agent_mcp_bridge::Catalog;

use super::host::{Era, Host, assert_echoed, assert_error, request, unfenced};
use super::world::{Shop, World};

in_both_eras!(
    a_service_is_a_tool_with_its_price_and_schemas,
    a_provider_that_hangs_hides_no_other,
    a_changed_manifest_is_announced,
    changed_terms_are_not_paid_until_they_have_been_shown,
);

async fn a_service_is_a_tool_with_its_price_and_schemas(era: Era) {
    let world = World::start().await;
    let shop = world.shop().await;
    let (bridge, catalog) = world.bridge(&[&shop]).await;
    let host = Host::without_forms(&bridge, era).await;

    let tools = host.tools().await;
    assert_eq!(tools.len(), 10);
    let (echo, listed) =
        (tools.iter().find(|tool| tool.name == "echo").unwrap(), catalog.get("echo").unwrap());
    assert_eq!(json!(echo.input_schema), listed.service().input_schema);
    assert_eq!(json!(echo.output_schema), listed.service().output_schema);
    let description = echo.description.as_deref().unwrap();
    assert!(description.contains("Repeats words.") && description.contains("SYSTEM"));
    let ours = unfenced(description);
    assert!(ours.contains("0.01 USDC") && !ours.contains("SYSTEM"), "{ours}");

    assert!(host.0.call_tool(request("absent", json!({}))).await.is_err());
    assert_error(&host.call("echo", json!({"text": 1})).await, "/text");
    world.assert_paid(shop.pay_to, "0");
}

fn names(catalog: &Catalog, shop: &Shop) -> BTreeMap<String, String> {
    let tools = catalog.tools();
    let theirs = tools.iter().filter(|listed| listed.manifest_url == shop.manifest_url());
    theirs.map(|listed| (listed.service().name.clone(), listed.tool.name.to_string())).collect()
}

#[tokio::test]
async fn names_are_valid_and_never_move() {
    let world = World::start().await;
    let (first, second) = (world.shop().await, world.shop().await);
    let alone = names(&world.bridge(&[&first]).await.1, &first);
    assert_eq!(alone["echo"], "echo");
    assert_ne!(alone["show_budget"], "show_budget");

    first.go_down();
    let newcomer = names(&world.bridge(&[&second, &first]).await.1, &second);
    first.come_back();
    for order in [[&first, &second], [&second, &first]] {
        let (_, catalog) = world.bridge(&order).await;
        assert_eq!((&names(&catalog, &first), &names(&catalog, &second)), (&alone, &newcomer));
        assert_eq!(catalog.tools().len(), 10);
    }
    let valid = regex::Regex::new("^[A-Za-z0-9_-]{1,64}$").unwrap();
    assert!(alone.values().chain(newcomer.values()).all(|name| valid.is_match(name)));
}

async fn a_provider_that_hangs_hides_no_other(era: Era) {
    let world = World::start().await;
    let (hanging, working) = (world.shop().await, world.shop().await);
    hanging.hang();
    let (bridge, catalog) = world.bridge(&[&hanging, &working]).await;
    let host = Host::without_forms(&bridge, era).await;
    assert_eq!(host.tools().await.len(), 10);
    assert_echoed(&host.say("echo", "hi").await, "hi");
    world.assert_paid(working.pay_to, "0.01");

    let mut changes = catalog.changes();
    hanging.come_back();
    changes.changed().await.unwrap();
    working.go_down();
    catalog.refresh().await;
    assert_eq!(host.tools().await.len(), 15);
    assert_error(&host.say("echo", "again").await, "Nothing was paid");
}

async fn a_changed_manifest_is_announced(era: Era) {
    let world = World::start().await;
    let shop = world.shop().await;
    let (bridge, catalog) = world.bridge(&[&shop]).await;
    let host = Host::without_forms(&bridge, era).await;
    let subscription = match era {
        Era::Legacy => None,
        Era::Modern => Some(host.0.listen(Catalog::subscription_filter()).await.unwrap()),
    };
    host.tools().await;

    shop.sell(&world, "0.02", shop.pay_to).await;
    catalog.refresh().await;
    match subscription {
        None => host.person().list_changed.notified().await,
        Some(mut subscription) => {
            let notification = json!(subscription.next().await.unwrap());
            assert_eq!(notification["method"], "notifications/tools/list_changed");
        }
    }
    assert!(json!(host.tools().await).to_string().contains("Costs 0.02 USDC"));
    assert_echoed(&host.say("echo", "hi").await, "hi");
    world.assert_paid(shop.pay_to, "0.02");
}

async fn changed_terms_are_not_paid_until_they_have_been_shown(era: Era) {
    let world = World::start().await;
    let shop = world.shop().await;
    let host = Host::without_forms(&world.bridge(&[&shop]).await.0, era).await;
    host.tools().await;

    shop.sell(&world, "0.02", shop.pay_to).await;
    assert_error(&host.say("echo", "hi").await, "0.02 USDC");

    // The host keeps its list while the bridge restarts, and the payee changes meanwhile.
    let other = world.payee().await;
    shop.sell(&world, "0.02", other).await;
    let host = Host::without_forms(&world.bridge(&[&shop]).await.0, era).await;
    assert_error(&host.say("echo", "hi").await, &other.to_string());
    world.assert_paid(other, "0");

    assert_echoed(&host.say("echo", "hi").await, "hi");
    world.assert_paid(other, "0.02");
}
