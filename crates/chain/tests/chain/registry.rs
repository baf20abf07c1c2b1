//! The 8004 clients against the devnet's registries.

use stellar_agent_chain::registry::{Call, Refusal, Registries, Registry, RegistryError};
use stellar_agent_chain::rpc::Start;
use stellar_agent_chain::{EnvelopeSigner, Keypair, SignedTransaction, convert, operation, xdr};
use stellar_agent_devnet::Devnet;
use stellar_agent_protocol::{Address, Digest, Network};

use crate::support::*;

const URI: &str = "https://agent.test/registration.json";

async fn refusal<T: std::fmt::Debug>(call: Call<T>, source: &Keypair) -> Refusal {
    let error = call.prepare(source.account()).await.unwrap_err();
    assert!(!error.is_outage());
    error.refusal().unwrap()
}

#[tokio::test]
async fn an_agent_is_registered_changed_and_read_back() {
    let world = World::ticking().await;
    let (identity, owner) = (Registries::new(world.rpc.clone()).identity(), &world.payer);
    assert!(!identity.exists(0).await.unwrap());
    assert_eq!(identity.agent_uri(0).await.unwrap(), None);
    assert_eq!(identity.owner(0).await.unwrap(), None);
    assert_eq!(identity.wallet(0).await.unwrap(), None);

    let me = Address::from(owner.account());
    assert_eq!(identity.register(me, "data:,first").send(owner).await.unwrap(), 0);
    identity.set_agent_uri(me, 0, URI).send(owner).await.unwrap();
    assert!(identity.exists(0).await.unwrap());
    assert_eq!(identity.agent_uri(0).await.unwrap().as_deref(), Some(URI));
    assert_eq!(identity.owner(0).await.unwrap(), Some(me));
    assert_eq!(identity.wallet(0).await.unwrap(), Some(me));
    assert_eq!(identity.total_agents().await.unwrap(), 1);
    assert!(identity.is_controller(me, 0).await.unwrap());
    assert!(!identity.is_controller(world.payee.account(), 0).await.unwrap());

    let page = identity.changes(&Start::Ledger(1)).await.unwrap();
    let seen: Vec<_> = page.changes.iter().map(|it| (it.is_new, &*it.uri, it.by)).collect();
    assert_eq!(seen, [(true, "data:,first", me), (false, URI, me)]);
    assert!(page.is_caught_up);
    assert!(identity.changes(&page.next).await.unwrap().changes.is_empty());

    world.devnet.faults().history(1);
    world.devnet.close_ledgers(3);
    for start in [Start::Ledger(1), page.next] {
        assert!(matches!(identity.changes(&start).await, Err(RegistryError::Forgotten { .. })));
    }
}

#[tokio::test]
async fn a_new_wallet_must_authorize_too_as_cosigner_or_as_source() {
    let world = World::ticking().await;
    let (identity, owner) = (Registries::new(world.rpc.clone()).identity(), &world.payer);
    world.devnet.register_agents(owner.account(), [URI]).await.unwrap();
    let set = |wallet: &Keypair| identity.set_agent_wallet(owner.account(), 0, wallet.account());
    let (first, second) = (&world.payee, &world.stranger().await);

    let alone = set(first).cosigned_by(second.clone()).send(owner).await;
    assert!(matches!(alone, Err(RegistryError::NeedsSigner(who)) if who == first.account().into()));
    set(first).cosigned_by(first.clone()).send(owner).await.unwrap();
    assert_eq!(identity.wallet(0).await.unwrap(), Some(first.account().into()));
    set(second).cosigned_by(owner.clone()).send(second).await.unwrap();
    assert_eq!(identity.wallet(0).await.unwrap(), Some(second.account().into()));
    set(owner).send(owner).await.unwrap();
    assert_eq!(identity.wallet(0).await.unwrap(), Some(owner.account().into()));
}

#[tokio::test]
async fn a_prepared_call_can_be_signed_elsewhere() {
    let world = World::ticking().await;
    let (identity, owner) = (Registries::new(world.rpc.clone()).identity(), &world.payer);
    let call = identity.register(owner.account(), URI);
    let prepared = call.prepare(owner.account()).await.unwrap();
    assert_eq!((prepared.expected, identity.total_agents().await.unwrap()), (0, 0));

    let mut envelope =
        SignedTransaction::from_base64(NETWORK, &prepared.to_base64()).unwrap().envelope().clone();
    let signature = owner.sign_envelope(NETWORK, &envelope).await.unwrap();
    let xdr::TransactionEnvelope::Tx(inner) = &mut envelope else { panic!("not a transaction") };
    inner.signatures = vec![signature].try_into().unwrap();
    let signed = SignedTransaction::new(NETWORK, envelope).unwrap();
    let confirmed = call.submit(&signed).await.unwrap();
    assert_eq!((confirmed.value, confirmed.settlement.transaction), (0, signed.hash()));
}

#[tokio::test]
async fn two_registrations_in_one_ledger_get_an_id_each() {
    let world = World::by_hand().await;
    let identity = Registries::new(world.rpc.clone()).identity();
    let register = async |key: &Keypair| identity.register(key.account(), URI).send(key).await;
    let close = async {
        for queued in [2, 1] {
            world.devnet.wait_for_pending(queued).await;
            world.devnet.close_ledger();
        }
    };
    let (first, second, ()) = tokio::join!(register(&world.payer), register(&world.payee), close);
    assert_eq!(first.unwrap() + second.unwrap(), 1);
    assert_eq!(identity.total_agents().await.unwrap(), 2);
}

#[tokio::test]
async fn a_request_is_listed_answered_and_its_uris_last_as_long_as_its_events() {
    let world = World::ticking().await;
    let validation = Registries::new(world.rpc.clone()).validation();
    let (owner, validator) = (&world.payer, &world.payee);
    world.devnet.register_agents(owner.account(), [URI, URI]).await.unwrap();
    let [hash, other, receipt] = ["request", "other", "receipt"].map(Digest::of);
    assert_eq!(validation.status(hash).await.unwrap(), None);
    for (id, hash) in [(0, other), (1, hash)] {
        let uri = format!("data:,{id}");
        let call = validation.request(owner.account(), validator.account(), id, &uri, hash);
        call.send(owner).await.unwrap();
    }
    let listed = async |start, limit| {
        validation.requests_of_validator(validator.account(), start, limit).await.unwrap()
    };
    assert_eq!(listed(0, u32::MAX).await, [other, hash]);
    assert_eq!((listed(0, 1).await, listed(1, 5).await), (vec![other], vec![hash]));
    assert_eq!(validation.requests_of_agent(1, 0, 10).await.unwrap(), [hash]);
    let open = validation.status(hash).await.unwrap().unwrap();
    assert_eq!((open.has_response, open.agent_id), (false, 1));
    assert_eq!(validation.request_uri(hash, &open).await.unwrap().as_deref(), Some("data:,1"));
    assert_eq!(validation.response_uri(hash, &open).await.unwrap(), None);

    for (score, uri) in [(33, "https://old.test"), (67, "https://new.test")] {
        let call = validation.respond(validator.account(), hash, score, uri, receipt, "tag");
        call.send(validator).await.unwrap();
    }
    let status = validation.status(hash).await.unwrap().unwrap();
    assert_eq!((status.response, status.response_hash, &*status.tag), (67, receipt, "tag"));
    assert_eq!(validation.request_uri(hash, &status).await.unwrap().as_deref(), Some("data:,1"));
    assert_eq!(validation.response_uri(hash, &status).await.unwrap().unwrap(), "https://new.test");

    world.devnet.faults().rpc_behind(200);
    assert!(validation.response_uri(hash, &status).await.unwrap_err().is_outage());
    world.devnet.faults().clear();
    world.devnet.faults().history(2);
    world.devnet.close_ledgers(3);
    assert_eq!(validation.request_uri(hash, &status).await.unwrap(), None);
    assert_eq!(validation.response_uri(hash, &status).await.unwrap(), None);
}

#[tokio::test]
async fn each_refusal_is_named() {
    let world = World::ticking().await;
    let registries = Registries::new(world.rpc.clone());
    let (identity, validation) = (registries.identity(), registries.validation());
    let (owner, other) = (&world.payer, &world.payee);
    world.devnet.register_agents(owner.account(), [URI]).await.unwrap();
    let [hash, new] = ["request", "new"].map(Digest::of);
    let set = |by: &Keypair, id, uri| identity.set_agent_uri(by.account(), id, uri);
    let ask = |by: &Keypair, id, it| validation.request(by.account(), other.account(), id, URI, it);
    let answer = |by: &Keypair, it, score| validation.respond(by.account(), it, score, URI, it, "");
    ask(owner, 0, hash).send(owner).await.unwrap();

    for (call, source, expected) in [
        (set(other, 0, URI), other, Refusal::NotOwnerOrApproved),
        (set(owner, 0, ""), owner, Refusal::EmptyValue),
        (set(owner, 1, URI), owner, Refusal::AgentNotFound),
        (ask(other, 0, new), other, Refusal::NotOwnerOrApproved),
        (ask(owner, 1, new), owner, Refusal::AgentNotFound),
        (ask(owner, 0, hash), owner, Refusal::RequestAlreadyExists),
        (answer(other, new, 100), other, Refusal::RequestNotFound),
        (answer(other, hash, 101), other, Refusal::InvalidResponse),
        (answer(owner, hash, 100), owner, Refusal::NotDesignatedValidator),
    ] {
        assert_eq!(refusal(call, source).await, expected);
    }
    let forged = answer(other, hash, 100).prepare(owner.account()).await;
    assert!(matches!(forged, Err(RegistryError::NeedsSigner(_))));
    let unfunded = set(owner, 0, URI).prepare(Keypair::random().account()).await;
    assert!(matches!(unfunded, Err(RegistryError::NoAccount(_))));
}

#[tokio::test]
async fn an_approved_address_and_an_operator_control_an_agent_until_their_last_ledger() {
    let world = World::by_hand().await;
    let (identity, owner) = (Registries::new(world.rpc.clone()).identity(), &world.payer);
    world.devnet.register_agents(owner.account(), [URI]).await.unwrap();
    let address = |key: &Keypair| xdr::ScVal::Address(convert::sc_address(key.account().into()));
    let (approved, operator) = (Keypair::random(), Keypair::random());
    for (function, args) in [
        ("approve", vec![address(owner), address(&approved), 0_u32.into(), 10_u32.into()]),
        ("approve_for_all", vec![address(owner), address(&operator), 10_u32.into()]),
    ] {
        let call = xdr::InvokeContractArgs {
            contract_address: convert::sc_address(identity.id()),
            function_name: xdr::ScSymbol(function.try_into().unwrap()),
            args: args.try_into().unwrap(),
        };
        let call = operation::invoke_contract(call, xdr::VecM::default());
        let builder = world.builder(owner).await.operation(call).simulate(&world.rpc).await;
        world.queue(&builder.unwrap().sign(NETWORK, &[owner]).await.unwrap()).await;
        world.devnet.close_ledger();
    }
    // A read runs as if in the next ledger.
    for (ledger, expected) in [(9, true), (10, false)] {
        world.close_through(ledger);
        for key in [&approved, &operator] {
            assert_eq!(identity.is_controller(key.account(), 0).await.unwrap(), expected);
        }
    }
}

#[tokio::test]
async fn an_outage_and_a_missing_registry_are_never_taken_for_a_missing_agent() {
    let world = World::by_hand().await;
    let registries = Registries::new(world.rpc.clone());
    let nowhere = registries.clone().with_ids(Some(Address::Contract([9; 32])), None);
    let error = nowhere.identity().agent_uri(0).await.unwrap_err();
    assert!(matches!(error, RegistryError::NotDeployed(Registry::Identity, _)), "{error}");

    world.devnet.faults().rpc_down(true);
    assert!(registries.identity().agent_uri(0).await.unwrap_err().is_outage());
    assert!(registries.validation().status(Digest::of("")).await.unwrap_err().is_outage());
}

#[tokio::test]
async fn an_imitation_of_pubnet_has_the_registries_at_their_mainnet_ids() {
    let builder = Devnet::builder().manual_ledgers().channels(0).network(Network::Pubnet);
    let (devnet, owner) = (builder.start().await.unwrap(), Keypair::random().account());
    devnet.create_account(owner).await.unwrap();
    assert_eq!(devnet.register_agents(owner, [URI, URI]).await.unwrap(), [0, 1]);
    let rpc = stellar_agent_chain::Rpc::new(devnet.rpc_url(), Network::Pubnet).unwrap();
    let validation = Registries::new(rpc).validation();
    assert!(validation.id().to_string().starts_with("CBT6WWEV"));
    validation.request(owner, owner, 1, URI, Digest::of("")).prepare(owner).await.unwrap();
}
