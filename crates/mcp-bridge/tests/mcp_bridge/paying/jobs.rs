use std::time::Duration;

use serde_json::json;

use super::host::{Era, Host, assert_echoed, assert_error, job_id, text};
use super::world::World;

in_both_eras!(
    a_delivered_call_is_bought_anew,
    a_long_job_hands_back_its_id,
    a_cancelled_call_is_finished_and_rejoined,
    a_restart_follows_and_rejoins_what_was_unfinished,
    identical_calls_at_once_share_one_job,
);

const REJOINED: &str = "rejoined";

async fn a_delivered_call_is_bought_anew(era: Era) {
    let world = World::start().await;
    let shop = world.shop().await;
    let host = Host::without_forms(&world.bridge(&[&shop]).await.0, era).await;
    for spent in ["0.01", "0.02", "0.03"] {
        let result = host.say("echo", "hi").await;
        assert_echoed(&result, "hi");
        world.assert_paid(shop.pay_to, spent);
        let transaction = world.devnet.transfers().last().unwrap().hash.to_string();
        assert!(text(&result).contains(&transaction) && !text(&result).contains(REJOINED));
    }
}

async fn a_long_job_hands_back_its_id(era: Era) {
    let world = World::start().await;
    let shop = world.shop().await;
    let (bridge, _) = world.bridge(&[&shop]).await;
    let hasty = Host::without_forms(&bridge.clone().with_job_wait(Duration::ZERO), era).await;
    let handed_back = hasty.say("gated", "slow").await;
    assert_error(&handed_back, "collect_job");
    let id = job_id(&handed_back);

    let host = Host::without_forms(&bridge, era).await;
    let finish = async {
        host.until_running().await;
        let again = hasty.say("gated", "slow").await;
        assert_error(&again, REJOINED);
        assert_eq!(job_id(&again), id);
        shop.gate.add_permits(1);
    };
    let (collected, ()) = tokio::join!(host.call("collect_job", json!({"job_id": id})), finish);
    assert_echoed(&collected, "slow");
    world.assert_paid(shop.pay_to, "0.01");
    let mut counts: Vec<_> =
        host.person().progress.borrow().iter().map(|step| step.progress).collect();
    counts.sort_by(f64::total_cmp);
    assert!(counts.is_sorted_by(|earlier, later| earlier < later), "{counts:?}");

    shop.gate.add_permits(1);
    assert_ne!(job_id(&host.say("gated", "slow").await), id);
    assert_echoed(&host.call("collect_job", json!({"job_id": id})).await, "slow");
    world.assert_paid(shop.pay_to, "0.02");
}

async fn a_cancelled_call_is_finished_and_rejoined(era: Era) {
    let world = World::start().await;
    let shop = world.shop().await;
    let host = Host::without_forms(&world.bridge(&[&shop]).await.0, era).await;
    host.start_and_cancel("mine").await;
    shop.gate.add_permits(3);
    world.until_all_finished().await;

    assert_echoed(&host.say("gated", "another").await, "another");
    let rejoined = host.say("gated", "mine").await;
    assert_echoed(&rejoined, "mine");
    assert!(text(&rejoined).contains(REJOINED));
    world.assert_paid(shop.pay_to, "0.02");

    assert_ne!(job_id(&host.say("gated", "mine").await), job_id(&rejoined));
    world.assert_paid(shop.pay_to, "0.03");
}

async fn a_restart_follows_and_rejoins_what_was_unfinished(era: Era) {
    let world = World::start().await;
    let shop = world.shop().await;
    let (bridge, _) = world.bridge(&[&shop]).await;
    Host::without_forms(&bridge, era).await.start_and_cancel("mine").await;
    bridge.close().await;
    shop.gate.add_permits(1);

    let (bridge, _) = world.bridge(&[&shop]).await;
    world.until_all_finished().await;
    bridge.close().await;

    shop.go_down();
    let host = Host::without_forms(&world.bridge(&[&shop]).await.0, era).await;
    let rejoined = host.say("gated", "mine").await;
    assert_echoed(&rejoined, "mine");
    assert!(text(&rejoined).contains(REJOINED));
    world.assert_paid(shop.pay_to, "0.01");
}

async fn identical_calls_at_once_share_one_job(era: Era) {
    let world = World::start().await;
    let shop = world.shop().await;
    let one = Host::without_forms(&world.bridge(&[&shop]).await.0, era).await;
    let two = Host::without_forms(&world.bridge(&[&shop]).await.0, era).await;
    let finish = async {
        tokio::join!(one.until_running(), two.until_running());
        shop.gate.add_permits(2);
    };
    let (first, second, ()) =
        tokio::join!(one.say("gated", "same"), two.say("gated", "same"), finish);
    assert_echoed(&first, "same");
    assert_echoed(&second, "same");
    assert_eq!(job_id(&first), job_id(&second));
    world.assert_paid(shop.pay_to, "0.01");
}
