//! The Stellar 8004 registries. The chain crate's tests cover what its clients call.

use serde_json::Value;
use stellar_agent_devnet::DevnetBuilder;

use crate::support::*;

const IDENTITY: &str = "CDE3K4COIAGWNNJQQLL26SYI3KBJF5FUDHXG5FA6GYDJCG7T5V7FIWZH";
const VALIDATION: &str = "CC5USZRO26MOIAVNYTTJDS63C2OBBLREOAOET4CPF2EZWO3YFKLMO3SL";
const IDENTITY_WASM: &[u8] = include_bytes!("../../wasm/identity_registry.wasm");
const VALIDATION_WASM: &[u8] = include_bytes!("../../wasm/validation_registry.wasm");

fn invoke(contract: &str, function: &str, args: Vec<ScVal>) -> Operation {
    host_call(HostFunction::InvokeContract(call(contract.parse().unwrap(), function, args)))
}

async fn read(net: &Net, contract: &str, function: &str, args: Vec<ScVal>) -> ScVal {
    decode(&net.simulate(&invoke(contract, function, args)).await["results"][0]["xdr"])
}

fn text(text: &str) -> ScVal {
    ScVal::String(ScString(text.try_into().unwrap()))
}

fn bytes(bytes: &[u8]) -> ScVal {
    ScVal::Bytes(ScBytes(bytes.try_into().unwrap()))
}

fn map<const N: usize>(fields: [(&str, ScVal); N]) -> ScVal {
    ScVal::Map(Some(ScMap(list(fields.map(|(key, val)| ScMapEntry { key: symbol(key), val })))))
}

fn events(found: &Value) -> Vec<(Vec<ScVal>, ScVal)> {
    let parts = |ContractEventBody::V0(it)| (it.topics.into(), it.data);
    meta(found).operations[0].events.iter().map(|event| parts(event.body.clone())).collect()
}

/// The same contract under another hash: a custom section is added.
fn variant(wasm: &[u8]) -> Vec<u8> {
    [wasm, &[0, 2, 1, b'x']].concat()
}

async fn refusal(builder: DevnetBuilder) -> String {
    builder.start().await.unwrap_err().to_string()
}

#[tokio::test]
async fn events_and_summaries_have_the_published_shapes() {
    let (net, [owner]) = Net::start(manual()).await;
    let (me, id) = (ScVal::Address(owner.address()), ScVal::U32(0));
    let run = async |contract, function, args: &[&ScVal]| {
        let args = args.iter().copied().cloned().collect();
        events(&net.run(&owner, invoke(contract, function, args)).await)
    };
    let wallet = |value: &[u8]| {
        let topics = vec![symbol("metadata_set"), id.clone(), text("agentWallet")];
        (topics, map([("value", bytes(value))]))
    };
    let registered =
        (vec![symbol("registered"), id.clone(), me.clone()], map([("agent_uri", text(""))]));
    let address = owner.id().to_string();
    assert_eq!(run(IDENTITY, "register", &[&me]).await, [wallet(address.as_bytes()), registered]);
    assert_eq!(run(IDENTITY, "unset_agent_wallet", &[&me, &id]).await, [wallet(b"")]);
    assert_eq!(read(&net, IDENTITY, "get_agent_wallet", vec![id.clone()]).await, ScVal::Void);

    let uri = text("data:,");
    for (seed, score, tag) in [(1, 100, "a"), (2, 33, "a"), (3, 0, "b")] {
        let (hash, score, tag) = (bytes(&[seed; 32]), ScVal::U32(score), text(tag));
        let topics = |name| vec![symbol(name), me.clone(), id.clone(), hash.clone()];
        assert_eq!(
            run(VALIDATION, "validation_request", &[&me, &me, &id, &uri, &hash]).await,
            [(topics("validation_request"), map([("request_uri", uri.clone())]))]
        );
        let answer = [&me, &hash, &score, &uri, &hash, &tag];
        let published = run(VALIDATION, "validation_response", &answer).await;
        let data = map([
            ("response", score),
            ("response_hash", hash.clone()),
            ("response_uri", uri.clone()),
            ("tag", tag),
        ]);
        assert_eq!(published, [(topics("validation_response"), data)]);
    }
    let other = ScVal::Address(Key::new(9).address());
    for (validator, tag, average, count) in
        [(None, "", 44_u32, 3_u64), (Some(me), "a", 66, 2), (Some(other), "", 0, 0)]
    {
        let args = vec![id.clone(), ScVal::Vec(Some(ScVec(list(validator)))), text(tag)];
        let expected = map([("average_response", average.into()), ("count", count.into())]);
        assert_eq!(read(&net, VALIDATION, "get_summary", args).await, expected);
    }
}

#[tokio::test]
async fn a_stored_chain_without_registries_gains_them_and_then_keeps_their_records() {
    let folder = tempfile::tempdir().unwrap();
    let builder = manual().data_dir(folder.path());
    let (net, [owner]) = Net::start(builder.clone()).await;
    net.devnet.close_ledgers(3);
    drop(net);
    let file = rusqlite::Connection::open(folder.path().join("devnet.sqlite")).unwrap();
    let mut removed = 0;
    for id in [IDENTITY, VALIDATION] {
        let id = id.parse::<ScAddress>().unwrap().to_xdr(Limits::none()).unwrap();
        removed += file.execute("DELETE FROM entries WHERE instr(key, ?1)", [id]).unwrap();
    }
    let code = "DELETE FROM entries WHERE substr(key, 1, 4) = x'00000007'";
    assert_eq!((removed, file.execute(code, []).unwrap()), (2, 2));
    drop(file);

    for id in 0..2 {
        let (net, []) = Net::start(builder.clone()).await;
        assert_eq!((net.devnet.latest_ledger(), net.usdc(&owner)), (4, 100 * USDC));
        assert_eq!(net.devnet.register_agents(owner.id(), ["data:,"]).await.unwrap(), [id]);
        assert_eq!(read(&net, IDENTITY, "agent_uri", vec![0_u32.into()]).await, text("data:,"));
    }
    let other_code = builder.identity_registry_wasm(variant(IDENTITY_WASM));
    assert!(refusal(other_code).await.contains("use a new folder"));
}

#[tokio::test]
async fn other_code_runs_at_the_registries_ids_if_it_can_be_constructed() {
    let wasm = [IDENTITY_WASM, VALIDATION_WASM].map(variant);
    let builder = manual().identity_registry_wasm(&*wasm[0]).validation_registry_wasm(&*wasm[1]);
    let (net, [owner]) = Net::start(builder).await;
    for (id, wasm) in [IDENTITY, VALIDATION].into_iter().zip(wasm) {
        let instance = net.entry(LedgerKey::ContractData(LedgerKeyContractData {
            contract: id.parse().unwrap(),
            key: ScVal::LedgerKeyContractInstance,
            durability: ContractDataDurability::Persistent,
        }));
        let LedgerEntryData::ContractData(data) = decode(&instance.await["xdr"]) else { panic!() };
        let ScVal::ContractInstance(instance) = data.val else { panic!() };
        let hash = Hash(stellar_agent_protocol::Digest::of(wasm).0);
        assert_eq!(instance.executable, ContractExecutable::Wasm(hash));
    }
    assert_eq!(net.devnet.register_agents(owner.id(), ["a", "b"]).await.unwrap(), [0, 1]);
    let identity = read(&net, VALIDATION, "get_identity_registry", vec![]).await;
    assert_eq!(identity, ScVal::Address(IDENTITY.parse().unwrap()));

    assert!(refusal(manual().identity_registry_wasm("text")).await.contains("not a Soroban"));
    assert!(
        refusal(manual().validation_registry_wasm(IDENTITY_WASM)).await.contains("constructor")
    );
}
