use stellar_agent_chain::convert::{muxed_account, sc_address};
use stellar_agent_chain::{
    Authorization, Keypair, PaymentSigner, Transfer, operation, sign_payment, xdr,
};
use stellar_agent_facilitator::Settings;
use stellar_agent_protocol::x402::{FacilitatorRequest, VerifyResponse, reason};
use stellar_agent_protocol::{Address, Amount, Network};

use crate::support::{
    BUYERS_FUNDS, Call, Entries, NETWORK, World, altered, credentials, decode, encode, request,
    request_for,
};

#[tokio::test]
async fn a_good_payment_is_valid_and_verifying_spends_nothing() {
    let world = World::new(1).await;
    let request = request(&world.payment().await);
    for _ in 0..2 {
        let response = world.facilitator.verify(&request).await.unwrap();
        assert_eq!(response, VerifyResponse::valid(world.buyer.account().into()));
    }
    world.devnet.close_ledger();
    world.assert_paid(0);
}

#[tokio::test]
async fn version_2_credentials_settle_with_their_own_preimage_only() {
    let world = World::new(1).await;
    let payment = world.payment().await;
    let Authorization { transfer, nonce, expiration_ledger } = payment.authorization();
    let entry = payment.operation().auths().next().unwrap().clone();
    let preimage = xdr::HashIdPreimage::SorobanAuthorizationWithAddress(
        xdr::HashIdPreimageSorobanAuthorizationWithAddress {
            network_id: xdr::Hash(NETWORK.id()),
            nonce,
            signature_expiration_ledger: expiration_ledger,
            address: sc_address(transfer.from),
            invocation: entry.root_invocation,
        },
    );
    let as_version_2 = |signature: Option<xdr::ScVal>| {
        decode(&altered(&payment, |_, entries| {
            let mut credentials = credentials(entries).clone();
            credentials.signature = signature.unwrap_or(credentials.signature);
            entries[0].credentials = xdr::SorobanCredentials::AddressV2(credentials);
        }))
    };
    let relabelled = request(&as_version_2(None));
    world.assert_refused(&relabelled, reason::SIMULATION_FAILED, "did not sign").await;

    let signature = world.buyer.sign_authorization(&preimage).await.unwrap();
    assert!(world.settle(&as_version_2(Some(signature))).await.success);
    world.assert_paid(1);
}

#[tokio::test]
async fn the_request_must_be_for_what_we_serve() {
    type Change = fn(&mut FacilitatorRequest);
    let cases: [(Change, &str, &str); 11] = [
        (|it| it.x402_version = 1, reason::INVALID_X402_VERSION, "version 2"),
        (|it| it.payment_payload.x402_version = 3, reason::INVALID_X402_VERSION, "version 2"),
        (|it| it.payment_requirements.scheme = "upto".into(), reason::UNSUPPORTED_SCHEME, "exact"),
        (|it| it.payment_payload.accepted.scheme.clear(), reason::UNSUPPORTED_SCHEME, "exact"),
        (|it| it.payment_requirements.network.clear(), reason::NETWORK_MISMATCH, "different"),
        (
            |it| {
                it.payment_requirements.network = Network::Pubnet.to_string();
                it.payment_payload.accepted.network = Network::Pubnet.to_string();
            },
            reason::INVALID_NETWORK,
            "only stellar:testnet",
        ),
        (
            |it| it.payment_requirements.amount = "0.01".into(),
            reason::INVALID_PAYMENT_REQUIREMENTS,
            "amount",
        ),
        (
            |it| it.payment_requirements.amount = "0".into(),
            reason::INVALID_PAYMENT_REQUIREMENTS,
            "above zero",
        ),
        (
            |it| it.payment_requirements.pay_to.clear(),
            reason::INVALID_PAYMENT_REQUIREMENTS,
            "payTo",
        ),
        (
            |it| it.payment_requirements.asset = Network::Pubnet.usdc().to_string(),
            reason::UNSUPPORTED_ASSET,
            "does not settle",
        ),
        (|it| it.payment_payload.payload.0.clear(), reason::MALFORMED, "XDR"),
    ];
    let world = World::new(1).await;
    let good = request(&world.payment().await);
    for (change, reason, cause) in cases {
        let mut request = good.clone();
        change(&mut request);
        world.assert_refused(&request, reason, cause).await;
    }
}

#[tokio::test]
async fn the_transfer_must_be_the_one_asked_for() {
    let world = World::new(1).await;
    let asked = world.transfer();
    let amount = |change| Amount::try_from(asked.amount.units() + change).unwrap();
    for (signed, reason, cause) in [
        (Transfer { asset: Network::Pubnet.usdc(), ..asked }, reason::WRONG_ASSET, "asset"),
        (Transfer { to: asked.from, ..asked }, reason::WRONG_RECIPIENT, "payee"),
        (Transfer { amount: amount(-1), ..asked }, reason::WRONG_AMOUNT, "amount"),
        (Transfer { amount: amount(1), ..asked }, reason::WRONG_AMOUNT, "amount"),
    ] {
        let payment = world.sign(world.authorize(signed)).await;
        world.assert_refused(&request_for(asked, payment.as_base64()), reason, cause).await;
    }
}

#[tokio::test]
async fn the_transaction_must_be_one_signed_transfer_and_nothing_else() {
    type Change = fn(&mut Call, &mut Entries);
    let cases: [(Change, &str); 7] = [
        (|call, _| call.function_name = "approve".try_into().unwrap(), reason::WRONG_FUNCTION_NAME),
        (|call, _| call.args = call.args[..2].try_into().unwrap(), reason::WRONG_FUNCTION_NAME),
        (|_, entries| entries.clear(), reason::NO_AUTH_ENTRIES),
        (
            |_, entries| entries[0].credentials = xdr::SorobanCredentials::SourceAccount,
            reason::UNSUPPORTED_CREDENTIAL_TYPE,
        ),
        (
            |_, entries| {
                let root = &mut entries[0].root_invocation;
                root.sub_invocations = vec![root.clone()].try_into().unwrap();
            },
            reason::HAS_SUBINVOCATIONS,
        ),
        (
            |_, entries| credentials(entries).signature = xdr::ScVal::Void,
            reason::MISSING_PAYER_SIGNATURE,
        ),
        (|_, entries| entries.push(entries[0].clone()), reason::UNEXPECTED_PENDING_SIGNATURES),
    ];
    let world = World::new(1).await;
    let payment = world.payment().await;
    let two_calls = encode(xdr::Transaction {
        operations: vec![payment.operation(); 2].try_into().unwrap(),
        ..payment.transaction().clone()
    });
    let whole = [("not XDR".to_owned(), reason::MALFORMED), (two_calls, reason::WRONG_OPERATION)];
    let changed = cases.map(|(change, reason)| (altered(&payment, change), reason));
    for (transaction, reason) in whole.into_iter().chain(changed) {
        world.assert_refused(&request_for(world.transfer(), &transaction), reason, "").await;
    }
}

#[tokio::test]
async fn our_own_accounts_can_have_no_part_in_a_payment() {
    let world = World::new(2).await;
    let channel = &world.channels[1];
    world.devnet.fund(channel.account(), BUYERS_FUNDS).await.unwrap();
    let payment = world.payment().await;

    let source_account = muxed_account(channel.account());
    let on_behalf = operation::on_behalf_of(channel.account(), payment.operation());
    let operations = vec![on_behalf].try_into().unwrap();
    for transaction in [
        xdr::Transaction { source_account, ..payment.transaction().clone() },
        xdr::Transaction { operations, ..payment.transaction().clone() },
    ] {
        let request = request_for(world.transfer(), &encode(transaction));
        world.assert_refused(&request, reason::UNSAFE_TX_OR_OP_SOURCE, "source").await;
    }

    let ours = world.authorize(Transfer { from: channel.account().into(), ..world.transfer() });
    let ours = sign_payment(NETWORK, channel, &ours).await.unwrap();
    world.assert_refused(&request(&ours), reason::FACILITATOR_IS_PAYER, "payer").await;

    let with_ours =
        altered(&payment, |_, entries| entries.extend(ours.operation().auths().cloned()));
    let request = request_for(world.transfer(), &with_ours);
    world.assert_refused(&request, reason::UNEXPECTED_PENDING_SIGNATURES, "other").await;
}

#[tokio::test]
async fn a_signature_for_anything_else_buys_nothing() {
    let world = World::new(1).await;
    let payment = world.payment().await;
    let authorization = payment.authorization();

    let cheap = Transfer { amount: Amount::from_units(1), ..world.transfer() };
    let raised = altered(&world.sign(world.authorize(cheap)).await, |call, entries| {
        *call = world.transfer().call();
        entries[0].root_invocation.function =
            xdr::SorobanAuthorizedFunction::ContractFn(call.clone());
    });
    let other_nonce = altered(&payment, |_, entries| credentials(entries).nonce ^= i64::MIN);
    let other_network = sign_payment(Network::Pubnet, &world.buyer, &authorization).await.unwrap();
    let preimage =
        xdr::HashIdPreimage::SorobanAuthorization(xdr::HashIdPreimageSorobanAuthorization {
            network_id: xdr::Hash(NETWORK.id()),
            nonce: authorization.nonce,
            signature_expiration_ledger: authorization.expiration_ledger,
            invocation: payment.operation().auths().next().unwrap().root_invocation.clone(),
        });
    let strangers = Keypair::random().sign_authorization(&preimage).await.unwrap();
    let other_key = altered(&payment, |_, entries| credentials(entries).signature = strangers);

    for transaction in [raised, other_nonce, other_network.to_base64(), other_key] {
        let request = request_for(world.transfer(), &transaction);
        world.assert_refused(&request, reason::SIMULATION_FAILED, "did not sign").await;
    }
}

#[tokio::test]
async fn missing_funds_and_trustlines_are_named() {
    let world = World::new(1).await;
    let amount = BUYERS_FUNDS.checked_add(Amount::from_units(1)).unwrap();
    let too_much = world.sign(world.authorize(Transfer { amount, ..world.transfer() })).await;
    world
        .assert_refused(&request(&too_much), reason::SIMULATION_FAILED, "balance is too low")
        .await;

    let bare = Keypair::random();
    world.devnet.create_account(bare.account()).await.unwrap();
    let to_bare = world.authorize(Transfer { to: bare.account().into(), ..world.transfer() });
    let from_bare = world.authorize(Transfer { from: bare.account().into(), ..world.transfer() });
    for payment in
        [world.sign(to_bare).await, sign_payment(NETWORK, &bare, &from_bare).await.unwrap()]
    {
        world.assert_refused(&request(&payment), reason::SIMULATION_FAILED, "no trustline").await;
    }
}

#[tokio::test]
async fn a_payment_is_good_only_while_the_next_ledger_can_take_it() {
    let world = World::new(1).await;
    let (first, second) = (world.payment().await, world.payment().await);
    let last_ledger = first.authorization().expiration_ledger;
    world.devnet.close_ledgers(last_ledger - 1 - world.devnet.latest_ledger());
    assert!(world.settle(&first).await.success);
    assert_eq!(world.devnet.latest_ledger(), last_ledger);

    for _ in 0..2 {
        world.assert_refused(&request(&second), reason::SIMULATION_FAILED, "expired").await;
        world.devnet.close_ledger();
    }
    world.assert_paid(1);
}

#[tokio::test]
async fn a_signature_may_not_outlive_the_timeout() {
    let world = World::new(1).await;
    let lasting = Authorization { expiration_ledger: 100_000, ..world.authorize(world.transfer()) };
    let request = request(&world.sign(lasting).await);
    world.assert_refused(&request, reason::SIGNATURE_EXPIRATION_TOO_FAR, "ledger 100000").await;
}

#[tokio::test]
async fn the_fee_cap_is_named_and_the_default_lets_a_contract_be_paid() {
    let contract = Address::Contract([7; 32]);
    let strict = World::with_settings(1, Settings { max_fee: 50_000, ..Settings::default() }).await;
    let payment =
        strict.sign(strict.authorize(Transfer { to: contract, ..strict.transfer() })).await;
    strict.assert_refused(&request(&payment), reason::FEE_EXCEEDS_MAXIMUM, "cap of 50000").await;

    let world = World::new(1).await;
    let transfer = Transfer { to: contract, ..world.transfer() };
    assert!(world.settle(&world.sign(world.authorize(transfer)).await).await.success);
    assert_eq!(world.devnet.usdc_balance(contract), transfer.amount);
}
