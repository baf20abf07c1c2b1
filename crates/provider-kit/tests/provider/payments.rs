//! A bad payment buys nothing, and the answer says why.

use axum::http::StatusCode;
use futures_util::future::join_all;
use serde_json::json;
use stellar_agent_chain::{Keypair, xdr};
use stellar_agent_protocol::{Amount, Network, x402::reason};

use crate::world::{Answer, Call, Gate, PRICE, Payment, Verify, World, echo, on_success, send};

#[track_caller]
fn assert_refused(answer: &Answer, reason: &str, cause: &str) {
    assert_eq!(answer.status, 402, "{answer:?}");
    assert_eq!(answer.x402("payment-required")["error"], reason, "{answer:?}");
    assert!(answer.body["detail"].as_str().unwrap().contains(cause), "{answer:?}");
}

/// Raises the amount wherever the transaction states it, and keeps the signature.
fn with_amount_raised(payment: &Payment) -> Payment {
    use xdr::{ReadXdr, WriteXdr};

    let limits = xdr::Limits::none;
    let mut envelope =
        xdr::TransactionEnvelope::from_xdr_base64(&payment.transaction, limits()).unwrap();
    let xdr::TransactionEnvelope::Tx(signed) = &mut envelope else { unreachable!() };
    let xdr::OperationBody::InvokeHostFunction(operation) =
        &mut signed.tx.operations.iter_mut().next().unwrap().body
    else {
        unreachable!()
    };
    let xdr::HostFunction::InvokeContract(call) = &mut operation.host_function else {
        unreachable!()
    };
    *call.args.iter_mut().last().unwrap() = PRICE.units().into();
    operation.auth.iter_mut().next().unwrap().root_invocation.function =
        xdr::SorobanAuthorizedFunction::ContractFn(call.clone());
    Payment { transaction: envelope.to_xdr_base64(limits()).unwrap(), ..payment.clone() }
}

#[tokio::test]
async fn expired_unfunded_forged_and_altered_payments_buy_nothing() {
    let (world, gate) = (World::new().await, Gate::closed());
    let seller = world.sell(on_success(gate.echo())).await;
    let (payer, poor, stranger) = (&world.payer, Keypair::random(), Keypair::random());
    world.devnet.fund(poor.account(), Amount::from_units(1)).await.unwrap();
    world.devnet.create_account(stranger.account()).await.unwrap();

    let expired = world.payment_by(payer, |it| it.expiration_ledger = 1).await;
    let cheap = world.payment_by(payer, |it| it.transfer.amount = Amount::from_units(1)).await;
    let diverted = world.payment_by(payer, |it| it.transfer.to = poor.account().into()).await;
    let other_asset =
        world.payment_by(payer, |it| it.transfer.asset = Network::Pubnet.usdc()).await;
    let mut other_terms = world.payment().await;
    other_terms.accepted.amount = Amount::from_units(1);
    let garbled = Payment { transaction: "AAAA".into(), ..world.payment().await };
    let forged = world.forged_payment(&stranger).await;

    for (payment, reason, cause) in [
        (expired, reason::AUTH_ALREADY_EXPIRED, "expired"),
        (world.payment_by(&poor, |_| {}).await, reason::SIMULATION_FAILED, "balance"),
        (world.payment_by(&stranger, |_| {}).await, reason::SIMULATION_FAILED, "trustline"),
        (forged, reason::SIMULATION_FAILED, "sign"),
        (with_amount_raised(&cheap), reason::SIMULATION_FAILED, "sign"),
        (cheap, reason::WRONG_AMOUNT, ""),
        (diverted, reason::WRONG_RECIPIENT, ""),
        (other_asset, reason::WRONG_ASSET, ""),
        (other_terms, reason::NO_MATCHING_REQUIREMENTS, "differs"),
        (garbled, reason::MALFORMED, ""),
    ] {
        let call = Call::new();
        assert_refused(&call.paid(&seller, &payment).await, reason, cause);
        call.result(&seller).await.assert_problem(404, "job_not_found");
    }
    let call = Call::new();
    let not_base64 = send(call.request(&seller).header("payment-signature", "?"), call.input).await;
    assert_refused(&not_base64, reason::INVALID_PAYLOAD, "base64");
    assert_eq!((gate.arrivals().len(), world.times_paid()), (0, 0));
}

#[tokio::test]
async fn a_replayed_payment_buys_nothing_whether_or_not_it_has_settled() {
    let (world, gate, call) = (World::new().await, Gate::closed(), Call::new());
    let seller = world.sell(on_success(gate.echo())).await;
    let payment = world.payment().await;
    call.paid(&seller, &payment).await.assert_job("running", false);

    // Another expiry makes other bytes, but the same payer and nonce make the same payment.
    let resigned = world.payment_by(&world.payer, |it| {
        it.nonce = payment.authorization.nonce;
        it.expiration_ledger -= 7;
    });
    let replays = [payment.clone(), resigned.await];
    for is_settled in [false, true] {
        if is_settled {
            gate.let_through(1);
            world.reaches("succeeded", &call, &seller).await;
        }
        for replay in &replays {
            let answer = Call::new().paid(&seller, replay).await;
            assert_refused(&answer, reason::PAYMENT_ALREADY_USED, "another job");
        }
    }
    assert_eq!((gate.arrivals().len(), world.times_paid()), (1, 1));
}

#[tokio::test]
async fn one_payment_sent_to_two_services_at_once_buys_one_job() {
    let (world, gate) = (World::new().await, Gate::closed());
    gate.let_through(20);
    let services = ["echo", "other"].map(|name| on_success(gate.service(name)));
    let seller = world.sell_all(world.settings(), services).await;
    let payment = world.payment().await;

    let calls: Vec<_> =
        (0..20).map(|n| Call { service: ["echo", "other"][n % 2], ..Call::new() }).collect();
    let answers = join_all(calls.iter().map(|call| call.paid(&seller, &payment))).await;
    let (won, lost): (Vec<_>, Vec<_>) =
        calls.iter().zip(answers).partition(|(_, answer)| answer.status != 402);
    assert_eq!(won.len(), 1);
    for (_, answer) in &lost {
        assert_refused(answer, reason::PAYMENT_ALREADY_USED, "another job");
    }
    world.reaches("succeeded", won[0].0, &seller).await;
    assert_eq!((gate.arrivals().len(), world.times_paid()), (1, 1));
}

#[tokio::test]
async fn a_facilitator_outage_is_a_503_and_the_same_payment_works_later() {
    let world = World::new().await;
    let seller = world.sell(echo()).await;
    let (call, payment) = (Call::new(), world.payment().await);
    for (status, answer) in [
        (StatusCode::BAD_GATEWAY, json!("no upstream")),
        (StatusCode::UNAUTHORIZED, json!({ "isValid": false, "invalidReason": "bad key" })),
        (
            StatusCode::OK,
            json!({ "isValid": false, "invalidReason": reason::UNEXPECTED_VERIFY_ERROR }),
        ),
    ] {
        world.facilitator.verifies(Verify::Says(status, answer));
        call.paid(&seller, &payment).await.assert_problem(503, "unavailable");
    }
    world.facilitator.verifies(Verify::Honestly);
    call.paid(&seller, &payment).await.assert_job("succeeded", true);
}
