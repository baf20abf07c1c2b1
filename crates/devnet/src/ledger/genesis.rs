//! Where accounts and money come from: the first ledger, the faucet and friendbot.

use std::sync::LazyLock;

use ed25519_dalek::{Signer, SigningKey};
use soroban_env_host::e2e_invoke::RecordingInvocationAuthMode;
use stellar_agent_protocol::{Address, Amount, Digest};
use stellar_xdr::{
    AccountId, Asset, ConfigSettingEntry, ContractDataDurability, ContractDataEntry,
    ContractExecutable, ContractIdPreimage, CreateAccountOp, CreateContractArgs,
    DecoratedSignature, ExtensionPoint, Hash, HostFunction, InvokeContractArgs,
    InvokeHostFunctionOp, LedgerEntryData, LedgerHeader, Operation, OperationBody, ScAddress,
    ScSymbol, ScVal, ScVec, SequenceNumber, SignatureHint, StellarValue, TimePoint, Transaction,
    TransactionEnvelope, TransactionExt, TransactionV1Envelope,
};

use super::{
    accounts,
    rules::{BASE_FEE, BASE_RESERVE, MAX_TTL, PROTOCOL, Rules, XLM},
    simulate::{Simulated, Simulation, SimulationFailure},
    state::{Draft, Entries, Ledger},
    transaction::Candidate,
};
use crate::{
    DevnetError,
    codec::{self, list},
};

/// What a new account gets, in stroops: the same as on testnet.
pub const STARTING_BALANCE: i64 = 10_000 * XLM;
const TOTAL_COINS: i64 = 100_000_000_000 * XLM;
/// In stroops. Friendbot skips the auction but pays its price, so it bids above any likely one.
const FRIENDBOT_BID: i64 = 10 * XLM;

static FRIENDBOT: LazyLock<SigningKey> =
    LazyLock::new(|| SigningKey::from_bytes(&Digest::of(b"stellar-devnet friendbot").0));

pub fn friendbot() -> AccountId {
    codec::account(FRIENDBOT.verifying_key().to_bytes())
}

/// Ledger 1: friendbot, the USDC issuer, and the asset contracts of XLM and USDC.
pub fn genesis(rules: &Rules, close_time: u64) -> Result<(LedgerHeader, Draft), SimulationFailure> {
    let mut draft = Draft::new(Entries::default(), 1);
    draft.create_account(&friendbot(), TOTAL_COINS - STARTING_BALANCE);
    draft.create_account(&rules.usdc_issuer, STARTING_BALANCE);
    for asset in [Asset::Native, rules.usdc.clone()] {
        let create = HostFunction::CreateContract(CreateContractArgs {
            contract_id_preimage: ContractIdPreimage::Asset(asset),
            executable: ContractExecutable::StellarAsset,
        });
        let created = simulate_as(&friendbot(), rules, &draft.entries, 1, create)?.changes;
        // With any shorter life, some payer would soon fund the contract's extension.
        for entry in created.into_iter().filter_map(|change| change.state_after) {
            draft.put(entry.data, Some(MAX_TTL));
        }
    }
    let header = LedgerHeader {
        ledger_version: PROTOCOL,
        ledger_seq: 1,
        scp_value: StellarValue { close_time: TimePoint(close_time), ..StellarValue::default() },
        total_coins: TOTAL_COINS,
        base_fee: BASE_FEE as u32,
        base_reserve: BASE_RESERVE,
        max_tx_set_size: rules.capacity.try_into().unwrap_or(u32::MAX),
        ..LedgerHeader::default()
    };
    Ok((header, draft))
}

/// Writes the settings that clients read from the ledger.
pub fn publish_settings(rules: &Rules, draft: &mut Draft) {
    let archival = ConfigSettingEntry::StateArchival(rules.archival_settings());
    draft.put(LedgerEntryData::ConfigSetting(archival), None);
}

/// Something written straight into the ledger, with no transaction.
#[derive(Clone, Copy, Debug)]
pub enum Gift {
    /// An account with XLM, unless it exists.
    Account([u8; 32]),
    /// More USDC, in base units, with the account and trustline to hold it.
    Usdc(Address, i128),
}

impl Gift {
    pub fn give(self, rules: &Rules, draft: &mut Draft) -> Result<(), DevnetError> {
        match self {
            Self::Account(key) => {
                let id = codec::account(key);
                if accounts::account(&draft.entries, &id).is_none() {
                    draft.create_account(&id, STARTING_BALANCE);
                }
            }
            Self::Usdc(holder @ Address::Account(key), units) => {
                Self::Account(key).give(rules, draft)?;
                let id = codec::account(key);
                let has_line = accounts::trustline(&draft.entries, &id, &rules.usdc).is_some();
                if !has_line && id != rules.usdc_issuer {
                    draft.create_trustline(&id, &rules.usdc, i64::MAX);
                }
                let credit = |units| draft.credit(&id, &rules.usdc, units).ok();
                i64::try_from(units).ok().and_then(credit).ok_or(DevnetError::TooMuch(holder))?;
            }
            Self::Usdc(holder @ Address::Contract(_), units) => {
                let balance =
                    usdc_balance(rules, &draft.entries, holder).units().checked_add(units);
                let entry =
                    contract_balance(rules, holder, balance.ok_or(DevnetError::TooMuch(holder))?);
                draft.put(entry, Some(draft.sequence + MAX_TTL - 1));
            }
        }
        Ok(())
    }
}

pub fn usdc_balance(rules: &Rules, entries: &Entries, holder: Address) -> Amount {
    let balance = match holder {
        Address::Account(key) => accounts::trustline(entries, &codec::account(key), &rules.usdc)
            .map(|line| line.balance.into()),
        Address::Contract(_) => {
            match entries.get(&contract_balance(rules, holder, 0).to_key()).map(|it| &it.entry.data)
            {
                Some(LedgerEntryData::ContractData(data)) => codec::amount(&data.val),
                _ => None,
            }
        }
    };
    balance.and_then(|units| Amount::try_from(units).ok()).unwrap_or(Amount::ZERO)
}

/// A contract's USDC, as the asset contract stores it.
fn contract_balance(rules: &Rules, holder: Address, units: i128) -> LedgerEntryData {
    let key = [codec::symbol("Balance"), ScVal::Address(codec::sc_address(holder))];
    LedgerEntryData::ContractData(ContractDataEntry {
        ext: ExtensionPoint::V0,
        contract: ScAddress::Contract(rules.usdc_contract.clone()),
        key: ScVal::Vec(Some(ScVec(list(key)))),
        durability: ContractDataDurability::Persistent,
        val: codec::map([
            ("amount", units.into()),
            ("authorized", true.into()),
            ("clawback", false.into()),
        ]),
    })
}

/// Friendbot's transaction for `to`, the `nth` (from 1) of its in the ledger after `ledger`.
pub fn friendbot_transaction(
    rules: &Rules,
    ledger: &Ledger,
    to: Address,
    nth: i64,
) -> Result<Candidate, Box<dyn std::error::Error>> {
    let source = accounts::account(&ledger.entries, &friendbot()).ok_or("friendbot is gone")?;
    let (body, resource_fee, ext) = match to {
        Address::Account(key) => {
            let destination = codec::account(key);
            let create = CreateAccountOp { destination, starting_balance: STARTING_BALANCE };
            (OperationBody::CreateAccount(create), 0, TransactionExt::V0)
        }
        Address::Contract(_) => {
            let host_function = HostFunction::InvokeContract(InvokeContractArgs {
                contract_address: ScAddress::Contract(rules.native_contract.clone()),
                function_name: ScSymbol("transfer".try_into()?),
                args: list([
                    ScVal::Address(ScAddress::Account(friendbot())),
                    ScVal::Address(codec::sc_address(to)),
                    i128::from(STARTING_BALANCE).into(),
                ]),
            });
            let next = ledger.sequence() + 1;
            let Simulated { auth, data, .. } =
                simulate_as(&friendbot(), rules, &ledger.entries, next, host_function.clone())?;
            let invoke = InvokeHostFunctionOp { host_function, auth: list(auth) };
            (OperationBody::InvokeHostFunction(invoke), data.resource_fee, TransactionExt::V1(data))
        }
    };
    let tx = Transaction {
        source_account: friendbot().into(),
        fee: (FRIENDBOT_BID + resource_fee).try_into()?,
        seq_num: SequenceNumber(source.seq_num.0.saturating_add(nth)),
        operations: list([Operation { source_account: None, body }]),
        ext,
        ..Transaction::default()
    };
    let hash = tx.hash(rules.network_id)?;
    let signature = DecoratedSignature {
        hint: SignatureHint(FRIENDBOT.verifying_key().as_bytes()[28..].try_into()?),
        signature: FRIENDBOT.sign(&hash).to_vec().try_into()?,
    };
    let envelope =
        TransactionEnvelope::Tx(TransactionV1Envelope { tx, signatures: list([signature]) });
    Candidate::new(rules, envelope, Hash(hash))
        .map_err(|refusal| refusal.result.result.name().into())
}

/// For calls that only `source` authorizes, so that neither time nor a nonce is involved.
pub fn simulate_as(
    source: &AccountId,
    rules: &Rules,
    entries: &Entries,
    sequence: u32,
    function: HostFunction,
) -> Result<Simulated, SimulationFailure> {
    let simulation = Simulation {
        ledger: rules.ledger_info(sequence, 0),
        source,
        function,
        auth: RecordingInvocationAuthMode::recording(true, false),
        instruction_leeway: 0,
        seed: [0; 32],
    };
    simulation.run(rules, entries)
}
