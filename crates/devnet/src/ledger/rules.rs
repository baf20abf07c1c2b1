//! The network's settings: fees and limits as on pubnet in 2026.

use std::{sync::LazyLock, time::Duration};

use soroban_env_host::{
    HostError, LedgerInfo,
    budget::Budget,
    fees::{FeeConfiguration, MINIMUM_RENT_WRITE_FEE_PER_1KB, RentFeeConfiguration},
};
use soroban_simulation::NetworkConfig;
use stellar_agent_protocol::Network;
use stellar_xdr::{
    AccountId, AlphaNum4, Asset, AssetCode4, ContractCostParamEntry, ContractCostParams,
    ContractCostType, ContractId, ContractIdPreimage, ExtensionPoint, Hash, HashIdPreimage,
    HashIdPreimageContractId, StateArchivalSettings,
};

use crate::codec;

/// The host runs no other protocol than its own.
pub const PROTOCOL: u32 = soroban_env_host::meta::INTERFACE_VERSION.protocol;
/// Stroops in one XLM.
pub const XLM: i64 = 10_000_000;
/// The lowest inclusion bid, in stroops per operation.
pub const BASE_FEE: i64 = 100;
/// Stroops an account must keep per subentry, and twice for itself.
pub const BASE_RESERVE: u32 = 5_000_000;
/// The fixed price of one USDC in a path payment, in XLM.
pub const XLM_PER_USDC: i64 = 4;
/// Ledgers that an entry's life can be extended to.
pub const MAX_TTL: u32 = 3_110_400;
/// The time between a public network's ledgers.
const REAL_INTERVAL: Duration = Duration::from_secs(5);

// What one Soroban transaction may use.
pub const MAX_INSTRUCTIONS: u32 = 400_000_000;
pub const MAX_MEMORY_BYTES: u32 = 40 << 20;
pub const MAX_DISK_READ_ENTRIES: u32 = 200;
pub const MAX_DISK_READ_BYTES: u32 = 200_000;
pub const MAX_WRITE_ENTRIES: u32 = 200;
pub const MAX_WRITE_BYTES: u32 = 132_096;
pub const MAX_FOOTPRINT_ENTRIES: u32 = 400;
pub const MAX_TRANSACTION_BYTES: u32 = 132_096;
pub const MAX_EVENT_BYTES: u32 = 16_384;
pub const MAX_KEY_BYTES: u32 = 250;
pub const MAX_DATA_ENTRY_BYTES: u32 = 65_536;
pub const MAX_CODE_BYTES: u32 = 131_072;

/// The shortest lives of new contract entries, in ledgers.
#[derive(Clone, Copy, Debug)]
pub struct MinimumTtl {
    pub temporary: u32,
    pub persistent: u32,
}

/// Everything about the network that is fixed while it runs.
pub struct Rules {
    pub network: Network,
    pub network_id: [u8; 32],
    /// Transactions per ledger, for classic and for Soroban ones each.
    pub capacity: usize,
    /// Seconds that a time bound must have left for its transaction to be queued, or stay so.
    pub time_margin: u64,
    pub soroban: NetworkConfig,
    pub usdc: Asset,
    pub usdc_issuer: AccountId,
    pub usdc_contract: ContractId,
    pub native_contract: ContractId,
}

impl Rules {
    /// `interval` is the time between ledgers, if they close by themselves.
    pub fn new(
        network: Network,
        capacity: usize,
        ttl: MinimumTtl,
        interval: Option<Duration>,
    ) -> Result<Self, HostError> {
        let network_id = network.id();
        let usdc_issuer = codec::account(network.usdc_issuer().0);
        let usdc = Asset::CreditAlphanum4(AlphaNum4 {
            asset_code: AssetCode4(*b"USDC"),
            issuer: usdc_issuer.clone(),
        });
        let (cpu_cost_params, memory_cost_params) = COST_MODEL.clone()?;
        let soroban = NetworkConfig {
            fee_configuration: FeeConfiguration {
                fee_per_instruction_increment: 7,
                fee_per_disk_read_entry: 1563,
                fee_per_write_entry: 2500,
                fee_per_disk_read_1kb: 447,
                fee_per_write_1kb: 875,
                fee_per_historical_1kb: 4059,
                fee_per_contract_event_1kb: 5000,
                fee_per_transaction_size_1kb: 406,
            },
            rent_fee_configuration: RentFeeConfiguration {
                fee_per_write_1kb: 875,
                fee_per_rent_1kb: MINIMUM_RENT_WRITE_FEE_PER_1KB,
                fee_per_write_entry: 2500,
                persistent_rent_rate_denominator: 1215,
                temporary_rent_rate_denominator: 2430,
            },
            tx_max_instructions: MAX_INSTRUCTIONS.into(),
            tx_memory_limit: MAX_MEMORY_BYTES,
            cpu_cost_params,
            memory_cost_params,
            min_temp_entry_ttl: ttl.temporary,
            min_persistent_entry_ttl: ttl.persistent,
            max_entry_ttl: MAX_TTL,
        };
        Ok(Self {
            network,
            network_id,
            capacity,
            // Two ledgers, as in stellar-core. A slow devnet asks no more than a public network.
            time_margin: (2 * interval.unwrap_or_default().min(REAL_INTERVAL)).as_secs(),
            soroban,
            usdc_contract: asset_contract(network_id, &usdc),
            native_contract: asset_contract(network_id, &Asset::Native),
            usdc,
            usdc_issuer,
        })
    }

    pub fn ledger_info(&self, sequence: u32, timestamp: u64) -> LedgerInfo {
        let mut info = LedgerInfo {
            protocol_version: PROTOCOL,
            sequence_number: sequence,
            timestamp,
            network_id: self.network_id,
            base_reserve: BASE_RESERVE,
            ..LedgerInfo::default()
        };
        self.soroban.fill_config_fields_in_ledger_info(&mut info);
        info
    }

    pub fn budget(&self, instructions: u64, memory_bytes: u64) -> Result<Budget, HostError> {
        let NetworkConfig { cpu_cost_params: cpu, memory_cost_params: memory, .. } = &self.soroban;
        Budget::try_from_configs(instructions, memory_bytes, cpu.clone(), memory.clone())
    }

    pub fn archival_settings(&self) -> StateArchivalSettings {
        let rent = &self.soroban.rent_fee_configuration;
        StateArchivalSettings {
            max_entry_ttl: MAX_TTL,
            min_temporary_ttl: self.soroban.min_temp_entry_ttl,
            min_persistent_ttl: self.soroban.min_persistent_entry_ttl,
            persistent_rent_rate_denominator: rent.persistent_rent_rate_denominator,
            temp_rent_rate_denominator: rent.temporary_rent_rate_denominator,
            ..StateArchivalSettings::default()
        }
    }
}

pub fn asset_contract(network_id: [u8; 32], asset: &Asset) -> ContractId {
    ContractId(codec::hash(&HashIdPreimage::ContractId(HashIdPreimageContractId {
        network_id: Hash(network_id),
        contract_id_preimage: ContractIdPreimage::Asset(asset.clone()),
    })))
}

/// The host's CPU and memory cost model. The host does not export it, and an empty one meters
/// nothing, so it is measured from the host's default budget.
static COST_MODEL: LazyLock<Result<(ContractCostParams, ContractCostParams), HostError>> =
    LazyLock::new(|| {
        let terms = ContractCostType::VARIANTS.into_iter().map(cost_terms);
        let (cpu, memory): (Vec<_>, Vec<_>) = terms.collect::<Result<_, _>>()?;
        Ok((ContractCostParams(codec::list(cpu)), ContractCostParams(codec::list(memory))))
    });

fn cost_terms(
    cost: ContractCostType,
) -> Result<(ContractCostParamEntry, ContractCostParamEntry), HostError> {
    /// Linear terms are stored as the cost of this many units of input.
    const SCALE: u64 = 128;
    let charge = |input| {
        let budget = Budget::default();
        budget.charge(cost, input)?;
        budget.get_tracker(cost).map(|tracker| (tracker.cpu, tracker.mem))
    };
    let is_linear = Budget::default().get_tracker(cost)?.inputs.is_some();
    let constant = charge(is_linear.then_some(0))?;
    let slope = |input| {
        let (cpu, memory) = charge(Some(input))?;
        let scale = SCALE / input;
        Ok::<_, HostError>(((cpu - constant.0) * scale, (memory - constant.1) * scale))
    };
    // For the dearest cryptography, a full scale of input is over the default budget.
    let linear = if is_linear { slope(SCALE).or_else(|_| slope(1))? } else { (0, 0) };
    let entry = |constant: u64, linear: u64| ContractCostParamEntry {
        ext: ExtensionPoint::V0,
        const_term: constant.cast_signed(),
        linear_term: linear.cast_signed(),
    };
    Ok((entry(constant.0, linear.0), entry(constant.1, linear.1)))
}
