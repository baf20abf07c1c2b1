use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::json;
use stellar_agent_chain::Keypair;
use stellar_agent_payment_client::{Ending, PayError, Payment, Progress};
use stellar_agent_protocol::{Amount, Charged, JobStatus};
use stellar_agent_transport::Causes;

use crate::proxy::Fault;
use crate::world::{World, largest_output, output};

#[tokio::test]
async fn both_kinds_of_charge_are_paid_once_and_confirmed_on_the_chain() {
    let world = World::start().await;
    for service in ["upfront", "on-success"] {
        let job = world.buy(service, "hello").await;
        assert_eq!(output(&job), json!({"text": "hello"}));
        world.assert_paid(&job);
        let Some(Ending::Finished(claimed)) = &job.ending else { panic!("{job:?}") };
        assert_eq!(job.receipt().unwrap().transaction, claimed.payment.unwrap().transaction);
        let (shown, token) = (format!("{job:?}"), world.proxy.tokens.lock().pop().unwrap());
        assert!(!shown.contains(&token));
    }
    world.assert_totals(2, 2);
    let journal = world.journal().await;
    assert!(journal.unfinished().await.unwrap().is_empty());
    assert_eq!(journal.latest(1).await.unwrap()[0].terms.service, "on-success");
}

#[tokio::test]
async fn a_long_job_is_followed_and_reports_its_steps() {
    let world = World::start().await;
    let steps = Arc::new(Mutex::new(Vec::new()));
    let (seen, gate) = (Arc::clone(&steps), Arc::clone(&world.gate));
    let client = world.client().await.on_progress(move |_, progress| {
        seen.lock().push(match progress {
            Progress::Recorded => "recorded",
            Progress::Signed { .. } => "signed",
            Progress::Sending => "sending",
            Progress::Working { .. } => "working",
            Progress::Paid(_) => "paid",
            _ => return,
        });
        if matches!(progress, Progress::Paid(_)) {
            gate.add_permits(1);
        }
    });
    let job = client.pay(world.approve("gated", "slow").await.1).await.unwrap();
    assert_eq!(output(&job)["text"], "slow");
    let mut steps = steps.lock();
    steps.dedup();
    assert_eq!(steps[..5], ["recorded", "signed", "sending", "working", "paid"]);
    world.assert_totals(1, 1);
}

#[tokio::test]
async fn failed_work_is_shown_as_free_only_once_its_payment_has_expired() {
    let world = World::start().await;
    let charged = world.buy("upfront", "fail").await;
    assert_eq!(charged.view().unwrap().status, JobStatus::Failed);
    world.assert_paid(&charged);

    let free = world.buy("on-success", "fail").await;
    assert_eq!((free.payment, free.view().unwrap().charged), (Payment::Pending, Charged::Unknown));
    assert_eq!(world.journal().await.unfinished().await.unwrap()[0].id, free.id);
    world.expire(free.id).await;
    let free = world.client().await.confirm(free.id).await.unwrap();
    assert_eq!((free.payment, free.view().unwrap().charged), (Payment::NotCharged, Charged::No));
    assert!(world.journal().await.unfinished().await.unwrap().is_empty());
    world.assert_totals(2, 1);
}

#[tokio::test]
async fn a_busy_or_broken_provider_gets_the_same_payment_again() {
    let world = World::start().await;
    world.on_job([503, 409, 502].map(Fault::Answer).into_iter().chain([Fault::Cut]));
    let job = world.buy("on-success", "again").await;
    assert_eq!(output(&job)["text"], "again");
    assert_eq!(world.proxy.payments.lock().len(), 5);
    world.assert_totals(1, 1);
}

#[tokio::test]
async fn nothing_is_signed_or_recorded_without_funds_or_a_node() {
    let world = World::start().await;
    let poor = Keypair::random();
    world.devnet.fund(poor.account(), Amount::from_units(1)).await.unwrap();
    let client = world.client().await.with_signer(poor);
    let error = client.pay(world.approve("upfront", "").await.1).await.unwrap_err();
    assert!(Causes(&error).to_string().contains("balance is too low"), "{error:?}");

    let (_, approved) = world.approve("upfront", "").await;
    world.devnet.faults().rpc_down(true);
    assert!(matches!(world.client().await.pay(approved).await, Err(PayError::CannotPay(_))));
    assert!(client.journal().latest(1).await.unwrap().is_empty());
    world.assert_totals(0, 0);
}

#[cfg(unix)]
#[tokio::test]
async fn the_journal_is_for_its_owner_alone() {
    use std::os::unix::fs::PermissionsExt;

    let world = World::start().await;
    let client = world.client().await;
    client.sign(world.approve("upfront", "").await.1).await.unwrap();
    for suffix in ["sqlite", "sqlite-wal"] {
        let file = world.journal_path().with_extension(suffix);
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[tokio::test]
async fn the_largest_output_is_read_from_the_provider_and_again_from_the_journal() {
    let world = World::start().await;
    let job = world.buy("largest", "").await;
    let stored = world.journal().await.job(job.id).await.unwrap().unwrap();
    assert!(output(&job) == largest_output() && output(&stored) == largest_output());
}

#[tokio::test]
async fn a_payment_has_time_to_land_on_a_chain_that_stood_still_overnight() {
    let world = World::start().await;
    world.devnet.close_ledgers(30);
    world.devnet.advance_time(std::time::Duration::from_secs(8 * 3600));
    let (client, (_, approved)) = (world.client().await, world.approve("on-success", "").await);
    let resumed_at = world.devnet.close_ledgers(1);
    let id = client.sign(approved).await.unwrap();
    let job = client.journal().job(id).await.unwrap().unwrap();
    assert!(job.authorization.expiration_ledger >= resumed_at + 10);
}
