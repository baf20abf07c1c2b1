//! Applies one Soroban operation on the real host.

use std::cell::OnceCell;

use soroban_env_host::{
    Host, HostError, LedgerInfo, ModuleCache,
    e2e_invoke::{self, LedgerEntryChange, TtlLedgerEntryMeta},
    fees::{DATA_SIZE_1KB_INCREMENT, compute_rent_fee},
    storage::Storage,
};
use stellar_xdr::{
    AccountId, ContractEvent, DiagnosticEvent, Hash, InvokeHostFunctionOp,
    InvokeHostFunctionResult as Code, InvokeHostFunctionSuccessPreImage, LedgerEntry,
    LedgerEntryData, LedgerKey, ScErrorType, ScVal, SorobanTransactionData,
};

use super::{
    events,
    resources::{self, size},
    rules::{self, Rules},
    state::{Draft, is_temporary},
};
use crate::codec::{self, encode};

/// Parsed WASM. Fees assume that it is cached, so a call that had to parse would overrun.
#[derive(Default)]
pub struct Modules(OnceCell<ModuleCache>);

impl Modules {
    fn load(&self, rules: &Rules, hash: &Hash, code: &[u8]) -> Result<(), HostError> {
        if self.0.get().map(|cache| cache.contains_module(hash)).transpose()? == Some(true) {
            return Ok(());
        }
        let unmetered = rules.budget(u64::MAX, u64::MAX)?;
        let host = Host::with_storage_and_budget(Storage::default(), unmetered);
        let cache = match self.0.get() {
            Some(cache) => cache,
            None => {
                let cache = ModuleCache::new(&host)?;
                self.0.get_or_init(|| cache)
            }
        };
        cache.parse_and_cache_module_simple(&host, rules::PROTOCOL, code)
    }
}

/// What a successful call produced.
pub struct Success {
    pub code: Code,
    pub return_value: ScVal,
    pub events: Vec<ContractEvent>,
    /// The part of the refundable fee that was used, rent included.
    pub refundable_fee: i64,
    pub rent_fee: i64,
}

/// A failed call's result code and, if the host's own events do not give it, the reason.
struct Failure(Code, Option<String>);

impl From<HostError> for Failure {
    fn from(failure: HostError) -> Self {
        let code = match failure.error.is_type(ScErrorType::Budget) {
            true => Code::ResourceLimitExceeded,
            false => Code::Trapped,
        };
        Self(code, None)
    }
}

impl From<stellar_xdr::Error> for Failure {
    fn from(error: stellar_xdr::Error) -> Self {
        Self(Code::Trapped, Some(format!("the host wrote unreadable XDR: {error}")))
    }
}

fn within(what: &str, used: usize, limit: u32) -> Result<(), Failure> {
    resources::within(what, size(used), limit)
        .map_err(|reason| Failure(Code::ResourceLimitExceeded, Some(reason)))
}

type HostInput = (Option<Vec<u8>>, Option<TtlLedgerEntryMeta>);

/// One call to apply. After a failure the caller rolls the draft back.
pub struct Invocation<'a> {
    pub rules: &'a Rules,
    pub modules: &'a Modules,
    pub ledger: &'a LedgerInfo,
    pub source: &'a AccountId,
    pub operation: &'a InvokeHostFunctionOp,
    pub data: &'a SorobanTransactionData,
    pub refundable_fee: i64,
    pub seed: [u8; 32],
}

impl Invocation<'_> {
    pub fn run(
        &self,
        draft: &mut Draft,
        diagnostics: &mut Vec<DiagnosticEvent>,
    ) -> Result<Success, Code> {
        self.invoke(draft, diagnostics).map_err(|Failure(code, reason)| {
            diagnostics.extend(reason.as_deref().map(events::diagnostic));
            code
        })
    }

    fn invoke(
        &self,
        draft: &mut Draft,
        diagnostics: &mut Vec<DiagnosticEvent>,
    ) -> Result<Success, Failure> {
        let declared = &self.data.resources;
        let restored = self.restore(draft);
        let inputs = self.read(draft, &restored)?;
        let budget =
            self.rules.budget(declared.instructions.into(), rules::MAX_MEMORY_BYTES.into())?;
        let output = e2e_invoke::invoke_host_function(
            &budget,
            true,
            encode(&self.operation.host_function),
            encode(declared),
            &restored,
            encode(self.source),
            self.operation.auth.iter().map(encode),
            self.ledger.clone(),
            inputs.into_iter(),
            self.seed.to_vec(),
            diagnostics,
            None,
            self.modules.0.get().cloned(),
        )?;
        let return_value = output.encoded_invoke_result?;

        let encoded_events = &output.encoded_contract_events;
        let event_bytes = return_value.len() + encoded_events.iter().map(Vec::len).sum::<usize>();
        within("event and return value bytes", event_bytes, rules::MAX_EVENT_BYTES)?;
        self.write(draft, &output.ledger_changes)?;
        let (refundable_fee, rent_fee) = self.charge(&output.ledger_changes, event_bytes)?;

        let events = encoded_events.iter().map(|event| codec::decode(event));
        let outcome = InvokeHostFunctionSuccessPreImage {
            return_value: codec::decode(&return_value)?,
            events: codec::list(events.collect::<Result<Vec<_>, _>>()?),
        };
        Ok(Success {
            code: Code::Success(codec::hash(&outcome)),
            return_value: outcome.return_value,
            events: outcome.events.into(),
            refundable_fee,
            rent_fee,
        })
    }

    /// Revives the declared entries that are still archived, and returns their positions.
    fn restore(&self, draft: &mut Draft) -> Vec<u32> {
        let live_until = draft.sequence + self.ledger.min_persistent_entry_ttl - 1;
        let mut restored = Vec::new();
        for &index in resources::restored(self.data) {
            let key = &self.data.resources.footprint.read_write[index as usize];
            if draft.entries.get(key).is_some_and(|stored| stored.has_lapsed(draft.sequence)) {
                draft.extend(key, live_until);
                restored.push(index);
            }
        }
        restored
    }

    fn read(&self, draft: &Draft, restored: &[u32]) -> Result<Vec<HostInput>, Failure> {
        let read_only = self.data.resources.footprint.read_only.len();
        let (mut inputs, mut disk_bytes) = (Vec::new(), 0);
        for (index, key) in resources::footprint(self.data).enumerate() {
            let stored = match draft.entries.get(key) {
                Some(stored) if !stored.has_lapsed(draft.sequence) => stored,
                Some(_) if !is_temporary(key) => {
                    let reason = "the footprint holds an archived entry; simulate again";
                    return Err(Failure(Code::EntryArchived, Some(reason.to_owned())));
                }
                _ => {
                    inputs.push((None, None));
                    continue;
                }
            };
            let bytes = encode(&stored.entry);
            let was_archived = restored.iter().any(|at| read_only + *at as usize == index);
            if stored.live_until.is_none() || was_archived {
                disk_bytes += bytes.len();
            }
            let mut entry_size_for_rent = size(bytes.len());
            if let LedgerEntryData::ContractCode(code) = &stored.entry.data {
                self.modules.load(self.rules, &code.hash, &code.code)?;
                let budget = &self.rules.budget(u64::MAX, u64::MAX)?;
                entry_size_for_rent =
                    e2e_invoke::entry_size_for_rent(budget, &stored.entry, entry_size_for_rent)?;
            }
            let ttl = stored.live_until.map(|live_until_ledger| TtlLedgerEntryMeta {
                live_until_ledger,
                entry_size_for_rent,
            });
            inputs.push((Some(bytes), ttl));
        }
        within("bytes read", disk_bytes, self.data.resources.disk_read_bytes)?;
        Ok(inputs)
    }

    fn write(&self, draft: &mut Draft, changes: &[LedgerEntryChange]) -> Result<(), Failure> {
        let mut written = 0;
        for change in changes {
            let ttl = change.ttl_change.as_ref();
            let key = || codec::decode::<LedgerKey>(&change.encoded_key);
            if let Some(bytes) = &change.encoded_new_value {
                let entry: LedgerEntry = codec::decode(bytes)?;
                if matches!(entry.data, LedgerEntryData::ContractData(_)) {
                    within("entry bytes", bytes.len(), rules::MAX_DATA_ENTRY_BYTES)?;
                }
                written += bytes.len();
                draft.put(entry.data, ttl.map(|ttl| ttl.new_live_until_ledger));
            } else if !change.read_only {
                draft.remove(&key()?);
            } else if let Some(ttl) = ttl
                && ttl.new_live_until_ledger > ttl.old_live_until_ledger
            {
                draft.extend(&key()?, ttl.new_live_until_ledger);
            }
        }
        within("bytes written", written, self.data.resources.write_bytes)
    }

    /// Returns the refundable fee used, and the rent within it.
    fn charge(
        &self,
        changes: &[LedgerEntryChange],
        event_bytes: usize,
    ) -> Result<(i64, i64), Failure> {
        let config = &self.rules.soroban;
        let rent = compute_rent_fee(
            &e2e_invoke::extract_rent_changes(changes),
            &config.rent_fee_configuration,
            self.ledger.sequence_number,
        );
        let per_kilobyte = config.fee_configuration.fee_per_contract_event_1kb.cast_unsigned();
        let events = (event_bytes as u64 * per_kilobyte).div_ceil(DATA_SIZE_1KB_INCREMENT as u64);
        let (used, offered) = (rent.saturating_add_unsigned(events), self.refundable_fee);
        if used > offered {
            let reason = format!("rent and events cost {used}, but {offered} was left for them");
            return Err(Failure(Code::InsufficientRefundableFee, Some(reason)));
        }
        Ok((used, rent))
    }
}
