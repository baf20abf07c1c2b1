use stellar_agent_chain::PaymentFate::{Open, Unknown, Unpaid};
use stellar_agent_chain::{
    Authorization, BASE_FEE, PaymentQuery, PaymentSigner, SignedPayment, Transfer, Uncertainty,
    convert, find_payment, find_payments, operation, xdr,
};
use stellar_agent_devnet::Devnet;
use stellar_agent_protocol::{Amount, Digest};
use xdr::WriteXdr;

use crate::support::{FUNDS, NETWORK, PRICE, World, assert_paid_by, invocation};

/// Spent nonces lapse soon after their payments expire.
async fn forgetful() -> World {
    World::start(Devnet::builder().manual_ledgers().min_temporary_ttl(16)).await
}

#[tokio::test]
async fn a_payment_is_open_until_it_lands_and_then_paid_whatever_the_hint() {
    let world = World::by_hand().await;
    let payment = world.authorization(1);
    let hash = world.queue_payment(&payment).await;
    assert_eq!(world.fate(&payment, Some(hash)).await, Open);
    world.devnet.close_ledger();
    for hint in [None, Some(hash), Some(Digest([7; 32]))] {
        assert_paid_by(world.fate(&payment, hint).await, hash);
    }
    assert_eq!(world.devnet.usdc_balance(world.payee.account()), PRICE);
}

#[tokio::test]
async fn a_payment_is_unpaid_only_once_no_ledger_can_take_it() {
    let world = World::by_hand().await;
    let (late, never) = (world.authorization(1), world.authorization(2));
    world.close_through(late.expiration_ledger - 1);
    assert_eq!(world.fate(&never, None).await, Open);
    let hash = world.land(&late).await;
    assert_paid_by(world.fate(&late, None).await, hash);
    assert_eq!(world.fate(&never, None).await, Unpaid);
}

#[tokio::test]
async fn an_equal_transfer_under_another_nonce_is_not_this_payment() {
    let world = forgetful().await;
    let (ours, twin) = (world.authorization(1), world.authorization(2));
    // Our entry rides along unused.
    let mut call = world.sign(&twin).await.operation();
    let unused = world.sign(&ours).await.operation();
    let entries: Vec<_> = call.auths().chain(unused.auths()).cloned().collect();
    invocation(&mut call).auth = entries.try_into().unwrap();
    let hash = world.queue(&world.carry(call).await).await;
    world.devnet.close_ledger();

    assert_paid_by(world.fate(&twin, Some(hash)).await, hash);
    assert_eq!(world.fate(&ours, Some(hash)).await, Open);
    world.devnet.close_ledgers(40);
    assert_eq!(world.fate(&ours, Some(hash)).await, Unpaid);
}

#[tokio::test]
async fn a_nonce_spent_on_something_else_is_no_payment() {
    let world = World::by_hand().await;
    let ours = world.authorization(1);
    let transfer = Transfer { amount: Amount::from_units(1), ..ours.transfer };
    let hash = world.land(&Authorization { transfer, ..ours }).await;
    assert_eq!(world.fate(&ours, Some(hash)).await, Open);
    world.close_through(ours.expiration_ledger);
    assert_eq!(world.fate(&ours, None).await, Unpaid);
}

#[tokio::test]
async fn a_failed_transaction_leaves_the_payment_open() {
    let world = World::by_hand().await;
    let everything = Transfer { amount: FUNDS, ..world.transfer() };
    let payment = Authorization { transfer: everything, ..world.authorization(1) };
    let doomed = world.carry(world.sign(&payment).await.operation()).await;
    world.land(&world.authorization(2)).await;
    let hash = world.queue(&doomed).await;
    world.devnet.close_ledger();
    assert!(!world.rpc.get_transaction(hash).await.unwrap().found.unwrap().succeeded);
    assert_eq!(world.fate(&payment, Some(hash)).await, Open);
}

#[tokio::test]
async fn a_fee_bumped_payment_has_one_settlement_under_either_hash() {
    let world = World::by_hand().await;
    let payment = world.authorization(1);
    let inner = world.carry(world.sign(&payment).await.operation()).await;
    let outer = world.queue(&inner.fee_bump(&world.payee, BASE_FEE).await.unwrap()).await;
    world.devnet.close_ledger();
    for hint in [None, Some(outer), Some(inner.hash())] {
        assert_paid_by(world.fate(&payment, hint).await, outer);
    }
}

#[tokio::test]
async fn address_v2_credentials_are_read_and_found() {
    let world = World::by_hand().await;
    let payment = world.authorization(1);
    let mut envelope =
        xdr::TransactionEnvelope::from(world.sign(&payment).await.transaction().clone());
    let entry = envelope.auths_mut().next().unwrap();
    let address = convert::sc_address(payment.payer());
    let (nonce, signature_expiration_ledger) = (payment.nonce, payment.expiration_ledger);
    let preimage = xdr::HashIdPreimage::SorobanAuthorizationWithAddress(
        xdr::HashIdPreimageSorobanAuthorizationWithAddress {
            network_id: xdr::Hash(NETWORK.id()),
            nonce,
            signature_expiration_ledger,
            address: address.clone(),
            invocation: entry.root_invocation.clone(),
        },
    );
    let signature = world.payer.sign_authorization(&preimage).await.unwrap();
    entry.credentials = xdr::SorobanCredentials::AddressV2(xdr::SorobanAddressCredentials {
        address,
        nonce,
        signature_expiration_ledger,
        signature,
    });
    let signed =
        SignedPayment::decode(&envelope.to_xdr_base64(xdr::Limits::none()).unwrap()).unwrap();
    assert_eq!(signed.authorization(), payment);

    let hash = world.queue(&world.carry(signed.operation()).await).await;
    world.devnet.close_ledger();
    assert_paid_by(world.fate(&payment, None).await, hash);
}

/// A contract whose `run(contract, function, args)` makes that call, as WebAssembly.
fn forwarder() -> Vec<u8> {
    let section = |id: u8, body: &[u8]| [&[id, body.len() as u8], body].concat();
    let interface =
        xdr::ScEnvMetaEntry::ScEnvMetaKindInterfaceVersion(xdr::ScEnvMetaEntryInterfaceVersion {
            protocol: 23,
            pre_release: 0,
        });
    let meta = [b"\x11contractenvmetav0".to_vec(), interface.to_xdr(xdr::Limits::none()).unwrap()];
    [
        b"\0asm\x01\0\0\0".to_vec(),
        section(1, b"\x01\x60\x03\x7e\x7e\x7e\x01\x7e"), // type 0: (i64, i64, i64) -> i64
        section(2, b"\x01\x01d\x01_\0\0"),               // function 0: the host's `call`
        section(3, b"\x01\0"),                           // function 1 has type 0
        section(7, b"\x01\x03run\0\x01"),                // and is exported as `run`
        section(10, b"\x01\x0a\0\x20\0\x20\x01\x20\x02\x10\0\x0b"), // it passes its arguments on
        section(0, &meta.concat()),
    ]
    .concat()
}

#[tokio::test]
async fn a_payment_spent_inside_another_contracts_call_is_found() {
    let world = World::by_hand().await;
    let owner = world.stranger().await;
    let run = async |host_function| {
        let op = xdr::InvokeHostFunctionOp { host_function, auth: xdr::VecM::default() };
        let body = xdr::OperationBody::InvokeHostFunction(op);
        let builder =
            world.builder(&owner).await.operation(xdr::Operation { source_account: None, body });
        let builder = builder.simulate(&world.rpc).await.unwrap();
        world.queue(&builder.sign(NETWORK, &[&owner]).await.unwrap()).await;
        world.devnet.close_ledger();
    };
    let contract_id_preimage =
        xdr::ContractIdPreimage::Address(xdr::ContractIdPreimageFromAddress {
            address: convert::sc_address(owner.account().into()),
            salt: xdr::Uint256([0; 32]),
        });
    let id = xdr::HashIdPreimage::ContractId(xdr::HashIdPreimageContractId {
        network_id: xdr::Hash(NETWORK.id()),
        contract_id_preimage: contract_id_preimage.clone(),
    });
    let id = Digest::of(id.to_xdr(xdr::Limits::none()).unwrap());
    let executable = xdr::ContractExecutable::Wasm(xdr::Hash(Digest::of(forwarder()).0));
    run(xdr::HostFunction::UploadContractWasm(forwarder().try_into().unwrap())).await;
    let create = xdr::CreateContractArgs { contract_id_preimage, executable };
    run(xdr::HostFunction::CreateContract(create)).await;

    let payment = world.authorization(1);
    let inner = payment.transfer.call();
    let args = vec![
        xdr::ScVal::Address(inner.contract_address),
        xdr::ScVal::Symbol(inner.function_name),
        xdr::ScVal::Vec(Some(xdr::ScVec(inner.args))),
    ];
    let outer = xdr::InvokeContractArgs {
        contract_address: xdr::ScAddress::Contract(xdr::ContractId(xdr::Hash(id.0))),
        function_name: xdr::ScSymbol("run".try_into().unwrap()),
        args: args.try_into().unwrap(),
    };
    let auth = invocation(&mut world.sign(&payment).await.operation()).auth.clone();
    let hash = world.queue(&world.carry(operation::invoke_contract(outer, auth)).await).await;
    world.devnet.close_ledger();
    assert_paid_by(world.fate(&payment, None).await, hash);
}

#[tokio::test]
async fn a_payment_to_the_issuer_is_paid_although_the_asset_calls_it_a_burn() {
    let world = forgetful().await;
    let transfer = Transfer { to: NETWORK.usdc_issuer().into(), ..world.transfer() };
    let payment = Authorization { transfer, ..world.authorization(1) };
    let hash = world.land(&payment).await;
    assert_paid_by(world.fate(&payment, None).await, hash);
    world.devnet.close_ledgers(40);
    assert_paid_by(world.fate(&payment, None).await, hash);
}

#[tokio::test]
async fn a_lapsed_nonce_is_not_taken_for_an_unspent_one() {
    let world = forgetful().await;
    let (payment, never) = (world.authorization(1), world.authorization(2));
    let hash = world.land(&payment).await;
    world.devnet.close_ledgers(40);
    let nonces = world.rpc.get_ledger_entries(&[payment.nonce_key()]).await.unwrap();
    assert!(nonces.get(&payment.nonce_key()).is_none());
    assert_paid_by(world.fate(&payment, None).await, hash);
    assert_eq!(world.fate(&never, None).await, Unpaid);

    world.devnet.faults().history(35);
    for payment in [payment, never] {
        assert_eq!(world.fate(&payment, Some(hash)).await, Unknown(Uncertainty::HistoryGone));
    }
}

#[tokio::test]
async fn a_spent_nonce_whose_ledger_is_forgotten_is_unknown() {
    let world = World::by_hand().await;
    let payment = world.authorization(1);
    world.land(&payment).await;
    world.devnet.close_ledgers(20);
    world.devnet.faults().history(5);
    assert_eq!(world.fate(&payment, None).await, Unknown(Uncertainty::HistoryGone));
}

#[tokio::test]
async fn a_payment_that_landed_before_since_ledger_is_still_found() {
    let world = forgetful().await;
    let payment = world.authorization(1);
    let hash = world.land(&payment).await;
    for ledgers in [3, 40, 400] {
        let now = world.devnet.close_ledgers(ledgers);
        for since in [now, 5] {
            assert_paid_by(find_payment(&world.rpc, &payment, since, None).await.unwrap(), hash);
        }
    }
}

#[tokio::test]
async fn the_search_goes_on_past_an_empty_page_of_events() {
    let world = forgetful().await;
    let payment = Authorization { expiration_ledger: 10_110, ..world.authorization(1) };
    world.close_through(10_100);
    let hash = world.land(&payment).await;
    world.devnet.close_ledgers(40);
    assert_paid_by(find_payment(&world.rpc, &payment, 1, None).await.unwrap(), hash);
}

#[tokio::test]
async fn a_payment_that_landed_long_before_its_expiry_is_never_called_unpaid() {
    let world = forgetful().await;
    let payment = Authorization { expiration_ledger: 6500, ..world.authorization(1) };
    let hash = world.land(&payment).await;
    let now = world.devnet.close_ledgers(6540);
    assert_paid_by(find_payment(&world.rpc, &payment, now, None).await.unwrap(), hash);
    world.devnet.faults().history(6400);
    let fate = find_payment(&world.rpc, &payment, now, None).await.unwrap();
    assert_eq!(fate, Unknown(Uncertainty::HistoryGone));
}

#[tokio::test]
async fn a_lagging_or_absent_node_never_says_unpaid() {
    let world = World::by_hand().await;
    let payment = world.authorization(1);
    world.devnet.close_ledgers(2);
    let hash = world.land(&payment).await;
    world.devnet.close_ledgers(20);
    world.devnet.faults().rpc_behind(21);
    assert_eq!(world.fate(&payment, Some(hash)).await, Open);
    world.devnet.faults().rpc_down(true);
    assert!(find_payment(&world.rpc, &payment, 1, Some(hash)).await.unwrap_err().is_outage());
}

#[tokio::test]
async fn hundreds_of_payments_take_a_handful_of_requests() {
    let world = World::by_hand().await;
    let (mut queries, mut hashes) = (Vec::new(), Vec::new());
    for nonce in 0..300 {
        let authorization = world.authorization(nonce);
        let lands = nonce % 4 != 0;
        let hash = if lands { Some(world.queue_payment(&authorization).await) } else { None };
        let hint = hash.filter(|_| nonce % 2 == 1);
        queries.push(PaymentQuery { authorization, since_ledger: 1, hint });
        hashes.push(hash);
    }
    world.devnet.close_ledger();

    let before = world.devnet.rpc_requests();
    let fates = find_payments(&world.rpc, &queries).await.unwrap();
    assert_eq!(world.devnet.rpc_requests() - before, 4, "two of nonces, two of transactions");
    assert_eq!(fates.len(), hashes.len());
    for (fate, hash) in fates.into_iter().zip(hashes) {
        match hash {
            Some(hash) => assert_paid_by(fate, hash),
            None => assert_eq!(fate, Open),
        }
    }
}
