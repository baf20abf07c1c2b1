use std::sync::Arc;

use stellar_agent_chain::{PaymentSigner, Rpc, SignerError, async_trait, xdr};
use stellar_agent_payment_client::{Ending, PayError, Payment, PaymentClient, Progress};
use stellar_agent_protocol::{Address, JobId};
use tokio::sync::Notify;

use crate::proxy::Fault;
use crate::world::{NETWORK, World, output};

#[tokio::test]
async fn a_lost_response_is_recovered_by_a_fresh_client_with_one_transfer() {
    let world = World::start().await;
    world.on_job([Fault::Swallow]);
    let (client, (id, approved)) = (world.client().await, world.approve("upfront", "lost").await);
    tokio::select! {
        job = client.pay(approved) => panic!("{job:?}"),
        () = world.proxy.swallowed.notified() => drop(client),
    }

    let fresh = world.client().await;
    assert_eq!(fresh.journal().unfinished().await.unwrap()[0].id, id);
    let job = fresh.recover(id).await.unwrap();
    assert_eq!(output(&job)["text"], "lost");
    world.assert_paid(&job);

    // From now on the journal alone answers.
    world.ever_after(Fault::Answer(500));
    world.devnet.faults().rpc_down(true);
    let again = world.client().await.recover(id).await.unwrap();
    assert_eq!((output(&again), again.payment), (output(&job), job.payment));
    world.assert_totals(1, 1);
}

#[tokio::test]
async fn a_payment_that_was_never_sent_is_sent_by_any_number_of_clients_at_once() {
    let world = World::start().await;
    let id = world.client().await.sign(world.approve("on-success", "late").await.1).await.unwrap();
    assert!(world.proxy.payments.lock().is_empty());
    let recoveries = (0..4).map(async |_| world.client().await.recover(id).await.unwrap());
    for job in futures_util::future::join_all(recoveries).await {
        assert_eq!(output(&job)["text"], "late");
        world.assert_paid(&job);
    }
    world.assert_totals(1, 1);
}

#[tokio::test]
async fn an_expired_payment_is_never_signed_anew() {
    let world = World::start().await;
    let client = world.client().await;
    let id = client.sign(world.approve("upfront", "").await.1).await.unwrap();
    world.expire(id).await;
    let job = client.recover(id).await.unwrap();
    assert_eq!((job.output().is_none(), job.payment), (true, Payment::NotCharged));
    world.assert_totals(1, 0);
    assert!(matches!(client.recover(JobId::random()).await, Err(PayError::UnknownJob(_))));
}

/// Says that it was asked, and never signs.
struct StuckSigner(Address, Arc<Notify>);

#[async_trait]
impl PaymentSigner for StuckSigner {
    fn address(&self) -> Address {
        self.0
    }

    async fn sign_authorization(&self, _: &xdr::HashIdPreimage) -> Result<xdr::ScVal, SignerError> {
        self.1.notify_one();
        std::future::pending().await
    }
}

#[tokio::test]
async fn a_job_that_died_while_signing_is_on_disk_and_lapses() {
    let world = World::start().await;
    let asked = Arc::new(Notify::new());
    let stuck = StuckSigner(world.signer.address(), Arc::clone(&asked));
    let (client, (id, approved)) =
        (world.client().await.with_signer(stuck), world.approve("upfront", "").await);
    tokio::select! {
        job = client.pay(approved) => panic!("{job:?}"),
        () = asked.notified() => {}
    }
    world.expire(id).await;
    let job = world.client().await.recover(id).await.unwrap();
    assert!(matches!((&job.ending, job.payment), (Some(Ending::Lapsed), Payment::NotCharged)));
    world.assert_totals(0, 0);
}

#[tokio::test]
async fn a_result_is_kept_but_not_called_paid_while_the_node_is_away() {
    let world = World::start().await;
    world.on_job([Fault::Swallow]);
    let (client, (id, approved)) = (world.client().await, world.approve("upfront", "kept").await);
    tokio::select! {
        job = client.pay(approved) => panic!("{job:?}"),
        () = world.proxy.swallowed.notified() => {}
    }
    world.devnet.faults().rpc_down(true);
    let confirming = Arc::new(Notify::new());
    let signal = Arc::clone(&confirming);
    let client = world.client().await.on_progress(move |_, progress| {
        if matches!(progress, Progress::Confirming) {
            signal.notify_one();
        }
    });
    let node_returns = async {
        confirming.notified().await;
        let stored = client.journal().job(id).await.unwrap().unwrap();
        assert_eq!((&output(&stored)["text"], stored.payment), (&"kept".into(), Payment::Pending));
        world.devnet.faults().clear();
    };
    world.assert_paid(&tokio::join!(client.recover(id), node_returns).0.unwrap());
}

#[tokio::test]
async fn an_rpc_node_that_turns_us_away_after_paying_names_the_job_to_recover() {
    let world = World::start().await;
    let id = world.client().await.sign(world.approve("upfront", "kept").await.1).await.unwrap();
    let no_node = Rpc::new(format!("{}/rpc", world.url), NETWORK).unwrap();
    let client = PaymentClient::new(no_node, world.journal().await).development();
    let error = client.recover(id).await.unwrap_err();
    assert!(matches!(error, PayError::Rpc { job, .. } if job == id), "{error:?}");

    let job = world.client().await.recover(id).await.unwrap();
    assert_eq!(output(&job)["text"], "kept");
    world.assert_paid(&job);
    world.assert_totals(1, 1);
}
