//! Signed transfers on the real USDC contract.

use serde_json::json;
use stellar_agent_devnet::Transfer;

use crate::support::*;

fn nonce_key(payer: &Key, nonce: i64) -> LedgerKeyContractData {
    LedgerKeyContractData {
        contract: payer.address(),
        key: ScVal::LedgerKeyNonce(ScNonceKey { nonce }),
        durability: ContractDataDurability::Temporary,
    }
}

#[tokio::test]
async fn a_sponsored_transfer_confirms_when_its_ledger_closes() {
    let (net, [payer, payee, sponsor]) = Net::start(manual()).await;
    let signed = payer.authorize(transfer(&payer, payee.address(), USDC), 7, 20);
    let tx = net.prepare(&sponsor, signed).await;
    assert!((20_000..50_000).contains(&tx.fee), "stock facilitators cap the fee at 50,000");
    let envelope = sponsor.sign(&tx);
    net.queue(&envelope).await;
    net.devnet.wait_for_pending(1).await;
    assert_eq!(net.status(&envelope).await, "NOT_FOUND");
    assert_eq!(net.usdc(&payee), 100 * USDC);

    let ledger = net.devnet.close_ledger();
    let found = net.find(&envelope).await;
    assert_eq!((&found["status"], &found["ledger"]), (&json!("SUCCESS"), &json!(ledger)));
    assert_eq!(found["envelopeXdr"], encode(&envelope));
    assert_eq!((net.usdc(&payer), net.usdc(&payee)), (99 * USDC, 101 * USDC));
    let (from, to) = (payer.id().into(), payee.id().into());
    let hash = hash(&envelope).parse().unwrap();
    assert_eq!(net.devnet.transfers(), [Transfer { from, to, amount: units(USDC), hash, ledger }]);
    let event: ContractEvent = decode(&found["events"]["contractEventsXdr"][0][0]);
    assert_eq!(event.contract_id.map(ScAddress::Contract), Some(usdc_contract()));
    assert_eq!(net.entry(nonce_key(&payer, 7)).await["lastModifiedLedgerSeq"], ledger);

    let charged = fee_charged(&found);
    assert!(charged > 10_000 && charged < i64::from(tx.fee), "the unused part is refunded");
    assert_eq!((net.xlm(&sponsor), net.xlm(&payer)), (10_000 * XLM - charged, 10_000 * XLM));
    let fee_events = meta(&found).events.into_vec().into_iter().map(|it| match it.event.body {
        ContractEventBody::V0(body) => i128::try_from(body.data).unwrap(),
    });
    let paid = i128::from(tx.fee);
    assert_eq!(Vec::from_iter(fee_events), [paid, i128::from(charged) - paid]);
}

#[tokio::test]
async fn simulation_names_what_is_wrong_with_a_payment() {
    let (net, [payer, payee]) = Net::start(manual()).await;
    let stranger = Key::new(9);
    net.devnet.create_account(stranger.id()).await.unwrap();
    let pay = |to: &Key, amount, nonce, expiry| {
        payer.authorize(transfer(&payer, to.address(), amount), nonce, expiry)
    };
    net.run(&payee, pay(&payee, 1, 1, 20)).await;
    let mut altered = pay(&payee, 1, 2, 20);
    if let OperationBody::InvokeHostFunction(op) = &mut altered.body {
        op.host_function = HostFunction::InvokeContract(transfer(&payer, payee.address(), 2));
    }
    for (operation, error) in [
        (pay(&payee, 1, 1, 20), "Error(Auth, ExistingValue)"),
        (pay(&payee, 1, 2, net.devnet.latest_ledger()), "signature has expired"),
        (altered, "Error(Auth, InvalidAction)"),
        (pay(&payee, 101 * USDC, 2, 20), "Error(Contract, #10)"),
        (pay(&stranger, 1, 2, 20), "Error(Contract, #13)"),
    ] {
        let reply = net.simulate(&operation).await;
        assert!(reply["error"].as_str().unwrap().contains(error), "{error}: {}", reply["error"]);
        assert!(reply["transactionData"].is_null());
    }
}

#[tokio::test]
async fn of_two_copies_in_one_ledger_the_second_fails_and_still_pays_its_fee() {
    let (net, [payer, first, second]) = Net::start(manual()).await;
    let signed = payer.authorize(transfer(&payer, first.address(), USDC), 1, 20);
    let replay = net.prepare(&second, signed.clone()).await;
    net.queue(&first.sign(&net.prepare(&first, signed).await)).await;
    let found = net.land(&second.sign(&replay)).await;

    let trapped = OperationResultTr::InvokeHostFunction(InvokeHostFunctionResult::Trapped);
    assert_eq!((&found["status"], operation_result(&found)), (&json!("FAILED"), trapped));
    assert_eq!(net.devnet.transfers().len(), 1);
    assert_eq!(net.account(&second).await.seq_num, replay.seq_num);
    assert!(fee_charged(&found) > 10_000);
    assert_eq!(net.xlm(&second), 10_000 * XLM - fee_charged(&found));
}

#[tokio::test]
async fn declared_resources_are_enforced_and_a_failure_leaves_the_nonce_unspent() {
    use InvokeHostFunctionResult::{InsufficientRefundableFee, ResourceLimitExceeded, Trapped};
    type Cut = fn(&mut SorobanTransactionData, i64);
    let (net, [payer, sponsor]) = Net::start(manual()).await;
    let signed = payer.authorize(transfer(&payer, sponsor.address(), USDC), 1, 100);
    let cuts: [(Cut, _); 5] = [
        (|data, _| data.resources.instructions /= 2, ResourceLimitExceeded),
        (|data, _| data.resources.write_bytes -= 1, ResourceLimitExceeded),
        (|data, _| data.resources.disk_read_bytes = 1, ResourceLimitExceeded),
        (|data, _| data.resources.footprint.read_only = list([]), Trapped),
        (
            |data, non_refundable| data.resource_fee = non_refundable + 500,
            InsufficientRefundableFee,
        ),
    ];
    let mut non_refundable = 0;
    for (cut, expected) in cuts {
        let mut tx = net.prepare(&sponsor, signed.clone()).await;
        cut(soroban_data(&mut tx), non_refundable);
        let found = net.land(&sponsor.sign(&tx)).await;
        assert_eq!(operation_result(&found), OperationResultTr::InvokeHostFunction(expected));
        non_refundable = non_refundable.max(fee_charged(&found) - 100);
    }
    assert!(net.devnet.transfers().is_empty());
    assert_eq!(net.run(&sponsor, signed).await["status"], "SUCCESS");
}

#[tokio::test]
async fn a_soroban_transaction_that_breaks_a_limit_is_refused_with_the_reason() {
    type Change = fn(&mut Transaction);
    let (net, [payer]) = Net::start(manual()).await;
    let tx = net.prepare(&payer, payer.authorize(transfer(&payer, payer.address(), 1), 1, 9)).await;
    let changes: [(Change, _, _); 5] = [
        (|tx| tx.memo = Memo::Id(1), Code::TxSorobanInvalid, "memo"),
        (|tx| tx.fee = 100, Code::TxSorobanInvalid, "more than the whole fee"),
        (|tx| soroban_data(tx).resource_fee = 1, Code::TxSorobanInvalid, "the resources cost"),
        (
            |tx| soroban_data(tx).resources.instructions = u32::MAX,
            Code::TxSorobanInvalid,
            "instructions",
        ),
        (|tx| tx.ext = TransactionExt::V0, Code::TxMalformed, "simulated data"),
    ];
    for (change, code, words) in changes {
        let mut tx = tx.clone();
        change(&mut tx);
        assert_eq!(net.refusal(&payer.sign(&tx)).await, code);
        assert!(reason(&net.send(&payer.sign(&tx)).await).contains(words), "{words}");
    }
}

#[tokio::test]
async fn a_spent_nonce_is_forgotten_when_its_life_ends() {
    let (net, [payer, payee]) = Net::start(manual().min_temporary_ttl(3)).await;
    net.run(&payee, payer.authorize(transfer(&payer, payee.address(), 1), 5, 10)).await;
    net.devnet.close_ledgers(10 - net.devnet.latest_ledger());
    assert_eq!(net.entry(nonce_key(&payer, 5)).await["liveUntilLedgerSeq"], 10);
    net.devnet.close_ledger();
    assert!(net.entry(nonce_key(&payer, 5)).await.is_null());

    let key = LedgerKeyConfigSetting { config_setting_id: ConfigSettingId::StateArchival };
    let LedgerEntryData::ConfigSetting(ConfigSettingEntry::StateArchival(settings)) =
        decode(&net.entry(key).await["xdr"])
    else {
        panic!("not the archival settings")
    };
    assert_eq!(settings.min_temporary_ttl, 3);
}

#[tokio::test]
async fn recording_gives_fresh_nonces_in_the_credential_form_asked_for() {
    let (net, [payer, payee]) = Net::start(manual()).await;
    let unsigned = host_call(HostFunction::InvokeContract(transfer(&payer, payee.address(), 1)));
    let tx = encode(&signed_by(&net.transaction(&payee, &[unsigned]).await, &[]));
    let record = async |upgraded: bool| {
        let params = json!({
            "transaction": tx, "useUpgradedAuth": upgraded, "authMode": null, "resourceConfig": null,
        });
        let reply = net.rpc("simulateTransaction", params).await;
        assert_eq!(reply["stateChanges"].as_array().unwrap().len(), 3, "two balances and a nonce");
        decode::<SorobanAuthorizationEntry>(&reply["results"][0]["auth"][0]).credentials
    };
    assert!(matches!(record(false).await, SorobanCredentials::Address(_)));
    assert!(matches!(record(true).await, SorobanCredentials::AddressV2(_)));
    assert_ne!(record(false).await, record(false).await);

    let enforced = json!({ "transaction": tx, "authMode": "enforce" });
    let error = &net.rpc("simulateTransaction", enforced).await["error"];
    assert!(error.as_str().unwrap().contains("Error(Auth, InvalidAction)"));
    let classic = net.simulate(&payment(&payee, Asset::Native, 1)).await;
    assert!(classic["error"].as_str().unwrap().ends_with("operation type: Payment"));
}
