//! The operations that a wallet needs.

use serde_json::Value;
use stellar_agent_devnet::XLM_PER_USDC;

use crate::support::{OperationResultTr as Outcome, *};

fn create(account: &Key, starting_balance: i64) -> Operation {
    let destination = account.account();
    operation(OperationBody::CreateAccount(CreateAccountOp { destination, starting_balance }))
}

fn trust(limit: i64) -> Operation {
    let Asset::CreditAlphanum4(usdc) = usdc() else { unreachable!() };
    let line = ChangeTrustAsset::CreditAlphanum4(usdc);
    operation(OperationBody::ChangeTrust(ChangeTrustOp { line, limit }))
}

fn events(found: &Value) -> Vec<ContractEventV0> {
    let events = meta(found).operations[0].events.to_vec();
    events.into_iter().map(|ContractEvent { body: ContractEventBody::V0(body), .. }| body).collect()
}

#[tokio::test]
async fn accounts_and_trustlines_need_their_reserves() {
    use {ChangeTrustResult as Trust, CreateAccountResult as Create, PaymentResult as Pay};
    let (net, [rich]) = Net::start(manual()).await;
    let new = Key::new(9);
    for (source, operation, expected) in [
        (&rich, payment(&new, Asset::Native, XLM), Outcome::Payment(Pay::NoDestination)),
        (&rich, create(&new, XLM - 1), Outcome::CreateAccount(Create::LowReserve)),
        (&rich, create(&new, 9_999 * XLM), Outcome::CreateAccount(Create::Underfunded)),
        (&rich, create(&new, XLM + 1_000), Outcome::CreateAccount(Create::Success)),
        (&rich, create(&new, XLM), Outcome::CreateAccount(Create::AlreadyExist)),
        (&rich, payment(&new, usdc(), 1), Outcome::Payment(Pay::NoTrust)),
        (&new, payment(&rich, usdc(), 1), Outcome::Payment(Pay::SrcNoTrust)),
        (&new, trust(10), Outcome::ChangeTrust(Trust::LowReserve)),
        (&rich, payment(&new, Asset::Native, XLM), Outcome::Payment(Pay::Success)),
        (&new, trust(10), Outcome::ChangeTrust(Trust::Success)),
        (&new, payment(&rich, Asset::Native, XLM), Outcome::Payment(Pay::Underfunded)),
        (&rich, payment(&new, usdc(), 11), Outcome::Payment(Pay::LineFull)),
        (&rich, payment(&new, usdc(), 10), Outcome::Payment(Pay::Success)),
        (&new, trust(0), Outcome::ChangeTrust(Trust::InvalidLimit)),
        (&new, payment(&rich, usdc(), 11), Outcome::Payment(Pay::Underfunded)),
        (&new, payment(&rich, usdc(), 10), Outcome::Payment(Pay::Success)),
        (&new, trust(0), Outcome::ChangeTrust(Trust::Success)),
        (&new, payment(&rich, Asset::Native, XLM), Outcome::Payment(Pay::Success)),
    ] {
        assert_eq!(operation_result(&net.run(source, operation).await), expected);
    }
    let negative = rich.sign(&net.transaction(&rich, &[payment(&new, usdc(), -1)]).await);
    let malformed = OperationResult::OpInner(Outcome::Payment(Pay::Malformed));
    assert_eq!(net.refusal(&negative).await, Code::TxFailed(list([malformed])));
}

fn merge(into: &Key) -> Operation {
    operation(OperationBody::AccountMerge(into.account().into()))
}

fn acting_for(source: &Key, operation: Operation) -> Operation {
    Operation { source_account: Some(source.account().into()), ..operation }
}

#[tokio::test]
async fn a_merge_moves_all_the_xlm_of_an_account_without_trustlines() {
    use AccountMergeResult as Merge;
    let (net, [rich]) = Net::start(manual()).await;
    let new = Key::new(9);
    net.run(&rich, create(&new, 2 * XLM)).await;
    let before = net.xlm(&rich);
    for (source, into, expected) in [
        (&new, &Key::new(8), Merge::NoAccount),
        (&rich, &new, Merge::HasSubEntries),
        (&new, &rich, Merge::Success(2 * XLM - 200)),
    ] {
        let found = net.run(source, merge(into)).await;
        assert_eq!(operation_result(&found), Outcome::AccountMerge(expected));
    }
    assert_eq!((net.xlm(&rich), net.devnet.xlm_balance(new.id())), (before + 2 * XLM - 300, None));

    let into_itself = rich.sign(&net.transaction(&rich, &[merge(&rich)]).await);
    let malformed = OperationResult::OpInner(Outcome::AccountMerge(Merge::Malformed));
    assert_eq!(net.refusal(&into_itself).await, Code::TxFailed(list([malformed])));
}

#[tokio::test]
async fn a_merge_fails_in_the_accounts_first_ledger_and_strands_its_queued_transaction() {
    let (net, [rich]) = Net::start(manual()).await;
    let new = Key::new(9);
    let signed_by_both = async |operations: &[Operation]| {
        let tx = net.transaction(&rich, operations).await;
        let signatures = [&rich, &new].map(|key| match key.sign(&tx) {
            TransactionEnvelope::Tx(signed) => signed.signatures[0].clone(),
            _ => unreachable!(),
        });
        TransactionEnvelope::Tx(TransactionV1Envelope { tx, signatures: list(signatures) })
    };
    let code = |found: &Value| {
        let result = found["resultXdr"].as_str().unwrap();
        TransactionResult::from_xdr_base64(result, Limits::none()).unwrap().result
    };
    let at_once = [create(&new, 2 * XLM), acting_for(&new, merge(&rich))];
    let results = [
        Outcome::CreateAccount(CreateAccountResult::Success),
        Outcome::AccountMerge(AccountMergeResult::SeqnumTooFar),
    ];
    let found = net.land(&signed_by_both(&at_once).await).await;
    assert_eq!(code(&found), Code::TxFailed(list(results.map(OperationResult::OpInner))));

    net.run(&rich, create(&new, 2 * XLM)).await;
    net.queue(&signed_by_both(&at_once[1..]).await).await;
    let stranded = new.sign(&net.transaction(&new, &[payment(&rich, Asset::Native, 1)]).await);
    assert_eq!(code(&net.land(&stranded).await), Code::TxNoAccount);
}

#[tokio::test]
async fn one_failed_operation_undoes_the_others() {
    let (net, [payer, payee]) = Net::start(manual()).await;
    let twice = [payment(&payee, usdc(), 60 * USDC), payment(&payee, usdc(), 60 * USDC)];
    let found = net.land(&payer.sign(&net.transaction(&payer, &twice).await)).await;
    assert_eq!(found["status"], "FAILED");
    assert_eq!((net.usdc(&payee), net.xlm(&payer)), (100 * USDC, 10_000 * XLM - 200));
    assert!(net.devnet.transfers().is_empty());
}

#[tokio::test]
async fn a_payment_emits_the_event_that_the_asset_contract_would() {
    let (net, [payer, payee]) = Net::start(manual()).await;
    let by_contract = host_call(HostFunction::InvokeContract(transfer(&payer, payee.address(), 5)));
    let by_contract = net.run(&payer, by_contract).await;
    let classic = net.run(&payer, payment(&payee, usdc(), 5)).await;
    assert_eq!(classic["events"]["contractEventsXdr"], by_contract["events"]["contractEventsXdr"]);

    let tx = net.transaction(&payer, &[payment(&payee, usdc(), 5)]).await;
    let with_memo = net.land(&payer.sign(&Transaction { memo: Memo::Id(42), ..tx })).await;
    let ScVal::Map(Some(data)) = &events(&with_memo)[0].data else { panic!("not a map") };
    assert_eq!((&data[1].key, &data[1].val), (&symbol("to_muxed_id"), &ScVal::U64(42)));
    assert_eq!(Vec::from_iter(net.devnet.transfers().iter().map(|it| it.amount)), [units(5); 3]);
}

#[tokio::test]
async fn path_payments_buy_usdc_at_the_fixed_rate() {
    let (net, [buyer]) = Net::start(manual()).await;
    let (destination, cost) = (MuxedAccount::from(buyer.account()), XLM_PER_USDC * XLM);
    let receive = |send_max| {
        operation(OperationBody::PathPaymentStrictReceive(PathPaymentStrictReceiveOp {
            send_asset: Asset::Native,
            send_max,
            destination: destination.clone(),
            dest_asset: usdc(),
            dest_amount: USDC,
            path: list([]),
        }))
    };
    let send = |send_asset, dest_asset, dest_min| {
        let (send_amount, destination, path) = (cost, destination.clone(), list([]));
        let op = PathPaymentStrictSendOp {
            send_asset,
            send_amount,
            destination,
            dest_asset,
            dest_min,
            path,
        };
        operation(OperationBody::PathPaymentStrictSend(op))
    };
    use {PathPaymentStrictReceiveResult as Receive, PathPaymentStrictSendResult as Send};
    for (operation, expected) in [
        (receive(cost - 1), Outcome::PathPaymentStrictReceive(Receive::OverSendmax)),
        (send(Asset::Native, usdc(), USDC + 1), Outcome::PathPaymentStrictSend(Send::UnderDestmin)),
        (send(usdc(), Asset::Native, 1), Outcome::PathPaymentStrictSend(Send::TooFewOffers)),
    ] {
        assert_eq!(operation_result(&net.run(&buyer, operation).await), expected);
    }
    for operation in [receive(2 * cost), send(Asset::Native, usdc(), USDC)] {
        let events = events(&net.run(&buyer, operation).await);
        let names = Vec::from_iter(events.iter().map(|event| event.topics[0].clone()));
        assert_eq!(names, ["transfer", "mint", "transfer"].map(symbol));
    }
    assert_eq!(net.usdc(&buyer), 102 * USDC);
    assert_eq!(net.xlm(&buyer), 10_000 * XLM - 2 * cost - 500);
}
