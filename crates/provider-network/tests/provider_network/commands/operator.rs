use futures_util::future::join_all;

use super::*;
use crate::world::{CreditCall, CreditKey, Reply};

#[tokio::test]
async fn changed_terms_are_not_activated_unseen() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start().await;
    let shell = Shell::operator(&node);
    let mut body = endpoint.offering("acme", "echo", "0.002");
    body["payout_address"] = world.payee().await.to_string().into();
    let member = node.register(body).await;

    shell.run("pending").await.shows(&[&endpoint.url, "Share 80%", "activate acme --terms 1"]);
    Shell::at(&node).run("list").await.shows(&["No providers."]);
    shell.run("activate acme").await.shows(&["acme active"]);
    Shell::at(&node).run("list").await.shows(&["acme active healthy 1.00"]);

    let moved = world.payee().await.to_string();
    node.update(&member, json!({ "payout_address": moved })).await.ok();
    shell.run("activate acme").await.fails(1, &moved);
    shell.run("activate acme --terms 1").await.fails(1, "terms_changed");
    shell.run("activate acme --terms 2").await.shows(&["acme active"]);

    shell.run("suspend acme").await.shows(&["acme suspended"]);
    shell.run("remove acme").await.fails(2, "--yes");
    assert_eq!(shell.run("list --status suspended --json").await.json()["count"], 1);
    shell.run("remove acme --yes").await.shows(&["acme removed"]);
    shell.run("show acme").await.fails(1, "provider_not_found");
}

#[tokio::test]
async fn the_report_has_the_days_money_and_what_needs_a_decision() {
    let (world, good, bad) = (World::new().await, Endpoint::start().await, Endpoint::start().await);
    let node = world.start_with(|it| it.config.routing.unhealthy_threshold = 1).await;
    let earner = world.enrol(&node, good.offering("earner", "echo", "0.5")).await;
    let broken = world.enrol(&node, bad.offering("broken", "other", "0.5")).await;
    node.register(good.offering("waiting", "echo", "0.1")).await;
    bad.always(Reply::Status(500));
    buy_from(&world, &node, &earner).await;
    buy_from(&world, &node, &broken).await;
    let shell = Shell::operator(&node);
    shell.run("self-test waiting").await.words();

    let earnings = shell.run("earnings earner --json").await.json();
    let day = earnings["days"][0]["date"].as_str().unwrap();
    shell.run(&format!("report --day {day}")).await.shows(&[
        "Paid calls 1 Collected on chain 0.5 USDC Providers earned 0.4 USDC You earned 0.1 USDC",
        "earner 1 0.4",
        "Owed to providers now 0.4 USDC",
        "PENDING SELF-TEST waiting passed",
        "FAILURES IN A ROW broken 1",
    ]);
    let earlier = shell.run("report --day 2020-01-01 --json").await.json();
    assert_eq!((&earlier["calls"], &earlier["top_earners"]), (&json!(0), &json!([])));
    assert_eq!(earlier["self_tested"]["count"], 0);
    shell.run("report --day 9999-12-31").await.fails(1, "earlier UTC day");
    node.get("report", Some(&earner.secret)).await.refused(401, "operator_token_required");
}

#[tokio::test]
async fn payouts_are_held_cancelled_sent_once_and_swept() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start_with(|it| it.source = Some(world.treasury.clone().into())).await;
    let member = world.enrol(&node, endpoint.offering("acme", "echo", "1")).await;
    buy_from(&world, &node, &member).await;
    let shell = Shell::operator(&node);

    shell.run("payout create acme").await.shows(&["0.8 USDC", &member.payout_address, "confirm 1"]);
    let unknown = format!("payout confirm 1 {}", "ab".repeat(32));
    shell.run(&unknown).await.fails(1, "transaction_not_found");
    shell.run("payout cancel 1").await.shows(&["Status cancelled"]);
    for _ in 0..2 {
        shell
            .run("payout send acme --cents 30 --key once")
            .await
            .shows(&["Payout 2", "Status paid"]);
    }
    shell.run("payout sweep --dry-run").await.shows(&["Nobody is due."]);
    buy_from(&world, &node, &member).await;
    shell.run("payout sweep --dry-run").await.shows(&["DUE USDC TO acme 1.3"]);
    shell.run("payout sweep").await.shows(&["PAID USDC TRANSACTION acme 1.3"]);
    shell.run("payout list --after 1").await.shows(&["2 acme 0.3 paid", "3 acme 1.3 paid"]);
    shell.run("earnings acme").await.shows(&["Paid 1.6 USDC", "3 acme 1.3 paid"]);
}

#[tokio::test]
async fn a_rotated_receipt_key_is_published() {
    let world = World::new().await;
    let node = world.start().await;
    let rotated = Shell::operator(&node).run("rotate-keys --json").await.json();
    let published = node.get("/.well-known/delivery-receipt-keys", None).await.ok();
    assert_eq!(published["keys"].as_array().unwrap().len(), 2);
    assert!(published["keys"].to_string().contains(rotated["key_id"].as_str().unwrap()));

    let (shell, leaked) = (Shell::operator(&node), rotated["key_id"].as_str().unwrap());
    shell
        .run(&format!("rotate-keys --revoke {leaked}"))
        .await
        .shows(&[&format!("Revoked {leaked}")]);
    let published = node.get("/.well-known/delivery-receipt-keys", None).await.ok();
    let keys = published["keys"].as_array().unwrap().iter();
    let revoked: Vec<_> =
        keys.filter(|key| key["revoked"] == true).map(|key| &key["kid"]).collect();
    assert_eq!(revoked, [leaked]);
}

#[tokio::test]
async fn the_list_goes_on_past_one_page() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start().await;
    let ids: Vec<_> = (0..501).map(|number| format!("p{number:03}")).collect();
    join_all(ids.iter().map(|id| node.register(endpoint.offering(id, "echo", "0.1")))).await;
    let listed = Shell::operator(&node).run("list --json").await.json();
    let listed = listed["providers"].as_array().unwrap().iter();
    assert!(listed.map(|it| it["provider_id"].as_str().unwrap()).eq(&ids));
}

#[tokio::test]
async fn the_export_goes_on_past_one_page_and_the_report_agrees() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let (node, key) = (world.start().await, CreditKey::random());
    world.enrol(&node, endpoint.offering("acme", "echo", "0.001")).await;
    key.top_up(&world, &node).await;
    key.top_up(&world, &node).await;
    let offer = &node.get("/v1/catalog", None).await.ok()["provider_offers"][0];
    let calls: Vec<_> = (0..1001).map(|_| CreditCall::new(offer, json!({}))).collect();
    for calls in calls.chunks(64) {
        join_all(calls.iter().map(|call| call.send(&node, &key))).await;
    }

    let shell = Shell::operator(&node);
    let csv = shell.run("earnings acme --csv").await.words();
    let jobs = csv.split(' ').skip(1).map(|row| row.split(',').nth(2).unwrap().to_owned());
    let mut jobs: Vec<_> = jobs.collect();
    let mut bought: Vec<_> = calls.iter().map(|call| call.id.to_string()).collect();
    jobs.sort();
    bought.sort();
    assert_eq!(jobs, bought);
    shell.run("report").await.shows(&["now 0.8008 USDC Unspent credits 0.999 USDC"]);
}

#[tokio::test]
async fn an_operator_token_that_is_guessable_or_shared_is_refused() {
    let world = World::new().await;
    let short =
        Node::start(&world, |it| (it.dev, it.operator_token) = (false, Some("admin".into())));
    assert!(short.await.err().unwrap().to_string().contains("OPERATOR_TOKEN needs 16"));
    let shared = Node::start(&world, |it| it.registration_token = Some(OPERATOR_TOKEN.into()));
    assert!(shared.await.err().unwrap().to_string().contains("also the REGISTRATION_TOKEN"));
}

#[tokio::test]
async fn a_store_in_memory_is_refused() {
    let world = World::new().await;
    let started = Node::start(&world, |it| it.database = stellar_agent_database::Location::Memory);
    assert!(started.await.err().unwrap().to_string().contains("use a SQLite file or PostgreSQL"));
}
