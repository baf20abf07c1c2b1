//! Uploading, deploying and calling WASM.

use serde_json::Value;

use crate::support::*;

/// A contract with `put(key, value)` and `get(key)` over persistent storage.
fn key_value_contract() -> Vec<u8> {
    const I64: u8 = 0x7e;
    let section = |id: u8, body: &[u8]| [&[id, body.len() as u8], body].concat();
    let function = |arity: u8| [&[0x60, arity], &vec![I64; arity.into()][..], &[1, I64]].concat();
    [
        b"\0asm\x01\0\0\0".to_vec(),
        section(1, &[vec![3], function(1), function(2), function(3)].concat()),
        // The host's put_contract_data is `l._`, and its get_contract_data is `l.1`.
        section(2, b"\x02\x01l\x01_\0\x02\x01l\x011\0\x01"),
        section(3, &[2, 1, 0]),
        section(7, b"\x02\x03put\0\x02\x03get\0\x03"),
        // Each passes its arguments on, followed by 1 for "persistent".
        section(10, b"\x02\x0a\0\x20\0\x20\x01\x42\x01\x10\0\x0b\x08\0\x20\0\x42\x01\x10\x01\x0b"),
        section(0, b"\x11contractenvmetav0\0\0\0\0\0\0\0\x1e\0\0\0\0"),
    ]
    .concat()
}

fn returned(found: &Value) -> ScVal {
    assert_eq!(found["status"], "SUCCESS", "{:?}", meta(found).diagnostic_events);
    meta(found).soroban_meta.unwrap().return_value.unwrap()
}

fn invoke(contract: &ScAddress, function: &str, args: &[u32]) -> Operation {
    let args = args.iter().map(ScVal::from).collect();
    host_call(HostFunction::InvokeContract(call(contract.clone(), function, args)))
}

/// Deploys the contract, with 42 stored under the key 1.
async fn deploy(net: &Net, owner: &Key) -> ScAddress {
    let upload = HostFunction::UploadContractWasm(key_value_contract().try_into().unwrap());
    let ScVal::Bytes(code) = returned(&net.run(owner, host_call(upload)).await) else { panic!() };
    let from = ContractIdPreimageFromAddress { address: owner.address(), salt: Uint256([0; 32]) };
    let create = HostFunction::CreateContractV2(CreateContractArgsV2 {
        contract_id_preimage: ContractIdPreimage::Address(from),
        executable: ContractExecutable::Wasm(Hash(code.as_slice().try_into().unwrap())),
        constructor_args: list([]),
    });
    let ScVal::Address(contract) = returned(&net.run(owner, host_call(create)).await) else {
        panic!()
    };
    assert_eq!(returned(&net.run(owner, invoke(&contract, "put", &[1, 42])).await), ScVal::Void);
    contract
}

#[tokio::test]
async fn a_contract_is_uploaded_deployed_and_called_also_after_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let (net, [owner]) = Net::start(manual().data_dir(folder.path())).await;
    let contract = deploy(&net, &owner).await;
    assert_eq!(returned(&net.run(&owner, invoke(&contract, "get", &[1])).await), ScVal::U32(42));
    let missing = net.simulate(&invoke(&contract, "get", &[2])).await;
    assert!(missing["error"].as_str().unwrap().contains("MissingValue"), "{missing}");

    drop(net);
    let (net, []) = Net::start(manual().data_dir(folder.path())).await;
    assert_eq!(returned(&net.run(&owner, invoke(&contract, "get", &[1])).await), ScVal::U32(42));
}

#[tokio::test]
async fn archived_entries_stop_a_call_unless_it_pays_to_restore_them() {
    let (net, [owner]) = Net::start(manual().min_persistent_ttl(10)).await;
    let contract = deploy(&net, &owner).await;
    let get = invoke(&contract, "get", &[1]);
    let stale = net.prepare(&owner, get.clone()).await;
    let durability = ContractDataDurability::Persistent;
    let key = LedgerKeyContractData { contract, key: ScVal::U32(1), durability };
    net.devnet.close_ledgers(10);
    assert_eq!(net.entry(key.clone()).await["liveUntilLedgerSeq"], 0);
    let archived = OperationResultTr::InvokeHostFunction(InvokeHostFunctionResult::EntryArchived);
    assert_eq!(operation_result(&net.land(&owner.sign(&stale)).await), archived);

    let restoring = net.run(&owner, get).await;
    assert_eq!(returned(&restoring), ScVal::U32(42));
    assert!(fee_charged(&restoring) > i64::from(stale.fee));
    assert_eq!(net.entry(key).await["liveUntilLedgerSeq"], net.devnet.latest_ledger() + 9);
}
