//! The Stellar 8004 registries, put at the ids that they have on the real network.

use std::sync::OnceLock;

use stellar_agent_chain::registry::Registry;
use stellar_agent_protocol::{AccountId, Digest, Network};
use stellar_xdr::{
    ContractDataDurability, ContractExecutable, ContractIdPreimage, ContractIdPreimageFromAddress,
    CreateContractArgsV2, Hash, HostFunction, InvokeContractArgs, LedgerEntryData, LedgerKey,
    LedgerKeyContractData, ScAddress, ScSymbol, ScVal, Uint256,
};

use super::{
    genesis::{friendbot, simulate_as},
    rules::{MAX_CODE_BYTES, MAX_TTL, Rules},
    state::{Draft, Entries},
};
use crate::{
    DevnetError,
    codec::{self, list},
};

const IDENTITY_WASM: &[u8] = include_bytes!("../../wasm/identity_registry.wasm");
const VALIDATION_WASM: &[u8] = include_bytes!("../../wasm/validation_registry.wasm");

/// Code to run instead of the devnet's own registries.
#[derive(Clone, Debug, Default)]
pub struct RegistryCode {
    pub identity: Option<Vec<u8>>,
    pub validation: Option<Vec<u8>>,
}

/// Adds each registry that the chain lacks. One that it has is kept, with all its records.
pub fn install(rules: &Rules, code: &RegistryCode, draft: &mut Draft) -> Result<(), DevnetError> {
    for (registry, wasm) in
        [(Registry::Identity, &code.identity), (Registry::Validation, &code.validation)]
    {
        let unusable = |problem| DevnetError::Registry(registry, problem);
        let entries = match (installed_code(rules, &draft.entries, registry), wasm) {
            (None, None) => built_in(rules, registry).map_err(unusable)?,
            (None, Some(wasm)) => deploy(rules, registry, wasm).map_err(unusable)?,
            (Some(hash), Some(wasm)) if hash.0 != Digest::of(wasm).0 => {
                let problem = "the data folder holds other code at its id; use a new folder";
                return Err(unusable(problem.to_owned()));
            }
            (Some(_), _) => continue,
        };
        entries.into_iter().for_each(|entry| put_for_long(draft, entry));
    }
    Ok(())
}

/// Runs a registration on the host and keeps its effects, with no transaction. Gives the id.
pub fn register(
    rules: &Rules,
    draft: &mut Draft,
    owner: AccountId,
    uri: &str,
) -> Result<u32, DevnetError> {
    let call = HostFunction::InvokeContract(InvokeContractArgs {
        contract_address: address(rules, Registry::Identity),
        function_name: ScSymbol("register_with_uri".try_into().expect("the name is short")),
        args: list([ScVal::Address(codec::sc_address(owner.into())), codec::string(uri)]),
    });
    let unusable = |problem| DevnetError::Registry(Registry::Identity, problem);
    match apply(rules, draft, &codec::account(owner.0), call).map_err(unusable)? {
        ScVal::U32(id) => Ok(id),
        _ => Err(unusable("it returned no agent id".to_owned())),
    }
}

fn address(rules: &Rules, registry: Registry) -> ScAddress {
    codec::sc_address(registry.id(rules.network))
}

fn installed_code(rules: &Rules, entries: &Entries, registry: Registry) -> Option<Hash> {
    let instance = entries.get(&LedgerKey::ContractData(LedgerKeyContractData {
        contract: address(rules, registry),
        key: ScVal::LedgerKeyContractInstance,
        durability: ContractDataDurability::Persistent,
    }))?;
    let LedgerEntryData::ContractData(data) = &instance.entry.data else { return None };
    let ScVal::ContractInstance(instance) = &data.val else { return None };
    let ContractExecutable::Wasm(hash) = &instance.executable else { return None };
    Some(hash.clone())
}

type Deployment = Result<Vec<LedgerEntryData>, String>;

/// Deployed once in a process, however many devnets it starts.
fn built_in(rules: &Rules, registry: Registry) -> Deployment {
    static DEPLOYED: [OnceLock<Deployment>; 4] = [const { OnceLock::new() }; 4];
    let (slot, wasm) = match (registry, rules.network) {
        (Registry::Identity, Network::Testnet) => (0, IDENTITY_WASM),
        (Registry::Identity, Network::Pubnet) => (1, IDENTITY_WASM),
        (Registry::Validation, Network::Testnet) => (2, VALIDATION_WASM),
        (Registry::Validation, Network::Pubnet) => (3, VALIDATION_WASM),
    };
    DEPLOYED[slot].get_or_init(|| deploy(rules, registry, wasm)).clone()
}

/// The entries of a new registry. A contract's id follows from its deployer's key, which we do not
/// have, so it is created on an empty ledger under another id and its entries are then moved.
fn deploy(rules: &Rules, registry: Registry, wasm: &[u8]) -> Deployment {
    let code = wasm.try_into().ok().filter(|_| wasm.len() <= MAX_CODE_BYTES as usize);
    let code = code.ok_or(format!("its code is over {MAX_CODE_BYTES} bytes"))?;
    let (mut draft, deployer) = (Draft::new(Entries::default(), 1), friendbot());
    apply(rules, &mut draft, &deployer, HostFunction::UploadContractWasm(code))
        .map_err(|error| format!("its code is not a Soroban contract ({error})"))?;

    let owner = ScAddress::Account(deployer.clone());
    let (signature, arguments) = match registry {
        Registry::Identity => {
            ("owner, name, symbol", vec![codec::string("Agent Registry"), codec::string("AGENT")])
        }
        Registry::Validation => {
            ("owner, identity_registry", vec![ScVal::Address(address(rules, Registry::Identity))])
        }
    };
    let create = HostFunction::CreateContractV2(CreateContractArgsV2 {
        contract_id_preimage: ContractIdPreimage::Address(ContractIdPreimageFromAddress {
            address: owner.clone(),
            salt: Uint256([0; 32]),
        }),
        executable: ContractExecutable::Wasm(Hash(Digest::of(wasm).0)),
        constructor_args: list([ScVal::Address(owner)].into_iter().chain(arguments)),
    });
    let created = apply(rules, &mut draft, &deployer, create)
        .map_err(|error| format!("its constructor must take ({signature}) ({error})"))?;

    let mut entries: Vec<_> = draft.entries.values().map(|it| it.entry.data.clone()).collect();
    for entry in &mut entries {
        if let LedgerEntryData::ContractData(data) = entry
            && ScVal::Address(data.contract.clone()) == created
        {
            data.contract = address(rules, registry);
        }
    }
    Ok(entries)
}

/// Gives the function's result, or the first line of the host's error.
fn apply(
    rules: &Rules,
    draft: &mut Draft,
    source: &stellar_xdr::AccountId,
    function: HostFunction,
) -> Result<ScVal, String> {
    let outcome = simulate_as(source, rules, &draft.entries, draft.sequence, function)
        .map_err(|failure| failure.message.lines().next().unwrap_or_default().to_owned())?;
    for entry in outcome.changes.into_iter().filter_map(|change| change.state_after) {
        put_for_long(draft, entry.data);
    }
    Ok(outcome.return_value)
}

fn put_for_long(draft: &mut Draft, entry: LedgerEntryData) {
    draft.put(entry, Some(draft.sequence + MAX_TTL - 1));
}
