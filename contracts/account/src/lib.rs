//! A contract account with one Ed25519 owner and a daily spending limit on one asset.
//!
//! It exists to test payments. Its terms never change, and any other asset sent to it is stuck.
#![no_std]

use soroban_sdk::auth::{Context, CustomAccountInterface};
use soroban_sdk::crypto::Hash;
use soroban_sdk::token::TokenClient;
use soroban_sdk::{
    Address, BytesN, Env, String, TryFromVal, Vec, contract, contracterror, contractevent,
    contractimpl, contracttype, symbol_short,
};

const SECONDS_PER_DAY: u64 = 86_400;

#[contracterror]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// Only a `transfer` of the account's asset may be authorized.
    NotATransfer = 1,
    OverDailyLimit = 2,
}

/// What the account does besides, each time that it authorizes a transfer.
#[contracttype]
#[derive(Clone)]
pub enum SideEffect {
    Nothing,
    /// Emits what the contract of the asset with this name would emit for the transfer.
    Imitate(String),
    /// Sends one base unit of an asset (the first address) to someone (the second).
    Tip(Address, Address),
}

#[contracttype]
#[derive(Clone)]
struct Terms {
    owner: BytesN<32>,
    asset: Address,
    daily_limit: i128,
    side_effect: SideEffect,
}

#[contracttype]
enum Key {
    Terms,
    /// The latest UTC day with a payment, and that day's total.
    Spent,
}

#[contractevent]
struct Spent {
    #[topic]
    to: Address,
    amount: i128,
    left_today: i128,
}

#[contractevent(data_format = "single-value")]
struct Transfer {
    #[topic]
    from: Address,
    #[topic]
    to: Address,
    #[topic]
    asset_name: String,
    amount: i128,
}

#[contract]
pub struct Account;

#[contractimpl]
impl Account {
    pub fn __constructor(
        env: Env,
        owner: BytesN<32>,
        asset: Address,
        daily_limit: i128,
        side_effect: SideEffect,
    ) {
        let terms = Terms { owner, asset, daily_limit, side_effect };
        env.storage().instance().set(&Key::Terms, &terms);
        // Written now, so that no payment has to pay rent for it.
        env.storage().instance().set(&Key::Spent, &(0_u64, 0_i128));
    }
}

#[contractimpl]
impl CustomAccountInterface for Account {
    type Signature = BytesN<64>;
    type Error = Error;

    fn __check_auth(
        env: Env,
        payload: Hash<32>,
        signature: BytesN<64>,
        calls: Vec<Context>,
    ) -> Result<(), Error> {
        let terms: Terms = env.storage().instance().get(&Key::Terms).expect("set at construction");
        env.crypto().ed25519_verify(&terms.owner, &payload.into(), &signature);
        for call in calls {
            let (to, amount) =
                read_transfer(&env, &terms.asset, call).ok_or(Error::NotATransfer)?;
            let left_today = spend(&env, amount, terms.daily_limit)?;
            Spent { to: to.clone(), amount, left_today }.publish(&env);

            let from = env.current_contract_address();
            match terms.side_effect.clone() {
                SideEffect::Nothing => {}
                SideEffect::Imitate(asset_name) => {
                    Transfer { from, to, asset_name, amount }.publish(&env);
                }
                SideEffect::Tip(asset, to) => {
                    TokenClient::new(&env, &asset).transfer(&from, &to, &1);
                }
            }
        }
        Ok(())
    }
}

/// The payee and the amount.
fn read_transfer(env: &Env, asset: &Address, call: Context) -> Option<(Address, i128)> {
    let Context::Contract(call) = call else { return None };
    let to = Address::try_from_val(env, &call.args.get(1)?).ok()?;
    let amount = i128::try_from_val(env, &call.args.get(2)?).ok()?;
    let is_transfer = call.contract == *asset && call.fn_name == symbol_short!("transfer");
    (is_transfer && amount >= 0).then_some((to, amount))
}

/// Adds `amount` to today's total, and returns what is left of `limit`.
fn spend(env: &Env, amount: i128, limit: i128) -> Result<i128, Error> {
    let storage = env.storage().instance();
    let today = env.ledger().timestamp() / SECONDS_PER_DAY;
    let (day, spent): (u64, i128) = storage.get(&Key::Spent).expect("set at construction");
    let total = if day == today { spent.checked_add(amount) } else { Some(amount) };
    let total = total.filter(|total| *total <= limit).ok_or(Error::OverDailyLimit)?;
    storage.set(&Key::Spent, &(today, total));
    Ok(limit - total)
}
