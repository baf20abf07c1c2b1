//! What a Soroban transaction declares, and what that costs.

use std::collections::HashSet;

use soroban_env_host::{
    fees::{TransactionResources, compute_transaction_resource_fee},
    ledger_info::get_key_durability,
};
use stellar_xdr::{
    ContractDataDurability, HostFunction, LedgerKey, SorobanTransactionData,
    SorobanTransactionDataExt,
};

use super::rules::{self, Rules};
use crate::codec;

/// A length as the fee model counts it.
pub fn size(length: usize) -> u32 {
    length.try_into().unwrap_or(u32::MAX)
}

pub fn footprint(data: &SorobanTransactionData) -> impl Iterator<Item = &LedgerKey> {
    data.resources.footprint.read_only.iter().chain(data.resources.footprint.read_write.iter())
}

/// Positions in the read-write footprint of archived entries that the transaction restores.
pub fn restored(data: &SorobanTransactionData) -> &[u32] {
    match &data.ext {
        SorobanTransactionDataExt::V0 => &[],
        SorobanTransactionDataExt::V1(ext) => &ext.archived_soroban_entries,
    }
}

pub fn within(what: &str, used: u32, limit: u32) -> Result<(), String> {
    if used > limit {
        return Err(format!("{what}: {used} is over the limit of {limit}"));
    }
    Ok(())
}

/// Checks the declaration against the network's limits, and returns its non-refundable fee.
pub fn check(
    rules: &Rules,
    data: &SorobanTransactionData,
    function: &HostFunction,
    envelope_bytes: u32,
) -> Result<i64, String> {
    check_footprint(data)?;
    let classic_entries = footprint(data).filter(|key| get_key_durability(key).is_none()).count();
    let declared = TransactionResources {
        instructions: data.resources.instructions,
        disk_read_entries: size(classic_entries + restored(data).len()),
        write_entries: size(data.resources.footprint.read_write.len()),
        disk_read_bytes: data.resources.disk_read_bytes,
        write_bytes: data.resources.write_bytes,
        contract_events_size_bytes: 0,
        transaction_size_bytes: envelope_bytes,
    };
    within("instructions", declared.instructions, rules::MAX_INSTRUCTIONS)?;
    within("entries read", declared.disk_read_entries, rules::MAX_DISK_READ_ENTRIES)?;
    within("entries written", declared.write_entries, rules::MAX_WRITE_ENTRIES)?;
    within("bytes read", declared.disk_read_bytes, rules::MAX_DISK_READ_BYTES)?;
    within("bytes written", declared.write_bytes, rules::MAX_WRITE_BYTES)?;
    within("transaction bytes", envelope_bytes, rules::MAX_TRANSACTION_BYTES)?;
    if let HostFunction::UploadContractWasm(code) = function {
        within("WASM bytes", size(code.len()), rules::MAX_CODE_BYTES)?;
    }
    let (fee, _) = compute_transaction_resource_fee(&declared, &rules.soroban.fee_configuration);
    if data.resource_fee < fee {
        let offered = data.resource_fee;
        return Err(format!("the resource fee is {offered}, but the resources cost {fee}"));
    }
    Ok(fee)
}

fn check_footprint(data: &SorobanTransactionData) -> Result<(), String> {
    within("footprint entries", size(footprint(data).count()), rules::MAX_FOOTPRINT_ENTRIES)?;
    let mut seen = HashSet::new();
    for key in footprint(data) {
        use LedgerKey::{Account, ContractCode, ContractData, Trustline};
        if !matches!(key, Account(_) | Trustline(_) | ContractData(_) | ContractCode(_)) {
            return Err(format!("a footprint cannot hold a {} key", key.name()));
        }
        within("key bytes", size(codec::encode(key).len()), rules::MAX_KEY_BYTES)?;
        if !seen.insert(key) {
            return Err("the footprint holds a key twice".to_owned());
        }
    }
    let is_persistent = |index: &u32| {
        let key = data.resources.footprint.read_write.get(*index as usize);
        key.and_then(get_key_durability) == Some(ContractDataDurability::Persistent)
    };
    let restored = restored(data);
    if !restored.is_sorted_by(|a, b| a < b) || !restored.iter().all(is_persistent) {
        return Err("archived entries must be ascending positions of persistent keys".to_owned());
    }
    Ok(())
}
