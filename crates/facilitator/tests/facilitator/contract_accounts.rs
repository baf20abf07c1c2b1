//! Payments from and to contracts, with the account in `contracts/account`.

use std::time::Duration;

use stellar_agent_chain::convert::{self, asset_contract, sc_address};
use stellar_agent_chain::xdr::{self, ScVal};
use stellar_agent_chain::{
    Keypair, PaymentFate, PaymentSigner, SignedPayment, SignerError, TransactionBuilder, Transfer,
    async_trait, find_payment, sign_payment,
};
use stellar_agent_facilitator::Settings;
use stellar_agent_protocol::x402::reason;
use stellar_agent_protocol::{Address, Amount, Digest};

use crate::support::*;

const WASM: &[u8] =
    include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../contracts/wasm/account.wasm"));
const TWO_PRICES: Amount = Amount::from_units(200_000);

/// A deployed account that may spend [`TWO_PRICES`] a day.
struct Account {
    address: Address,
    owner: Keypair,
}

#[async_trait]
impl PaymentSigner for Account {
    fn address(&self) -> Address {
        self.address
    }

    /// The bare signature, where a key gives a list of `{public_key, signature}`.
    async fn sign_authorization(
        &self,
        preimage: &xdr::HashIdPreimage,
    ) -> Result<ScVal, SignerError> {
        let ScVal::Vec(Some(list)) = self.owner.sign_authorization(preimage).await? else {
            panic!("a key signs with a list")
        };
        let ScVal::Map(Some(fields)) = &list[0] else { panic!("the list holds a map") };
        Ok(fields[1].val.clone())
    }
}

impl Account {
    /// Deploys and funds it. The side effect is a variant of the contract's `SideEffect`.
    async fn open(world: &World, side_effect: &str, fields: &[ScVal]) -> Self {
        let owner = Keypair::random();
        let variant = [&[ScVal::Symbol(side_effect.try_into().unwrap())], fields].concat();
        let arguments = [
            ScVal::Bytes(owner.account().0.to_vec().try_into().unwrap()),
            ScVal::Address(sc_address(NETWORK.usdc())),
            TWO_PRICES.units().into(),
            ScVal::Vec(Some(variant.try_into().unwrap())),
        ];
        run(world, xdr::HostFunction::UploadContractWasm(WASM.try_into().unwrap())).await;
        let deployer = xdr::ContractIdPreimageFromAddress {
            address: sc_address(world.buyer.account().into()),
            salt: xdr::Uint256(owner.account().0),
        };
        let create = xdr::HostFunction::CreateContractV2(xdr::CreateContractArgsV2 {
            contract_id_preimage: xdr::ContractIdPreimage::Address(deployer),
            executable: xdr::ContractExecutable::Wasm(xdr::Hash(Digest::of(WASM).0)),
            constructor_args: arguments.try_into().unwrap(),
        });
        let ScVal::Address(address) = run(world, create).await else { panic!("no address") };
        let address = convert::address(&address).unwrap();
        world.devnet.fund(address, BUYERS_FUNDS).await.unwrap();
        Self { address, owner }
    }

    async fn payment(&self, world: &World) -> SignedPayment {
        let authorization = world.authorize(Transfer { from: self.address, ..world.transfer() });
        sign_payment(NETWORK, self, &authorization).await.unwrap()
    }
}

/// Has the buyer send a call in a transaction of its own, and gives what the call returns.
async fn run(world: &World, host_function: xdr::HostFunction) -> ScVal {
    let World { rpc, devnet, buyer, .. } = world;
    let call = xdr::InvokeHostFunctionOp { host_function, auth: xdr::VecM::default() };
    let body = xdr::OperationBody::InvokeHostFunction(call);
    let sequence = rpc.account(buyer.account()).await.unwrap().unwrap().next_sequence();
    let valid_until = devnet.latest_close_time() + Duration::from_secs(3600);
    let transaction = TransactionBuilder::new(buyer.account(), sequence, valid_until)
        .operation(xdr::Operation { source_account: None, body });
    let transaction = transaction.simulate(rpc).await.unwrap();
    let signed = transaction.sign(NETWORK, &[buyer]).await.unwrap();
    rpc.send_transaction(signed.envelope()).await.unwrap();
    devnet.close_ledger();
    let record = rpc.get_transaction(signed.hash()).await.unwrap().found.unwrap();
    assert!(record.succeeded);
    let xdr::TransactionMeta::V4(meta) = record.meta.decode().unwrap() else { panic!("old meta") };
    meta.soroban_meta.unwrap().return_value.unwrap()
}

/// The payment verifies and settles, and the chain's own search finds it with or without a hint.
async fn assert_settles(world: &World, payment: &SignedPayment) {
    let (authorization, since) = (payment.authorization(), world.devnet.latest_ledger());
    let verified = world.facilitator.verify(&request(payment)).await.unwrap();
    assert!(verified.is_valid, "{verified:?}");
    let settled = world.settle(payment).await;
    assert!(settled.success, "{settled:?}");
    assert_eq!(settled.payer, Some(authorization.payer().to_string()));
    for hint in [settled.transaction_hash(), None] {
        let fate = find_payment(&world.rpc, &authorization, since, hint).await.unwrap();
        let PaymentFate::Paid(settlement) = fate else { panic!("{fate:?}") };
        assert_eq!(Some(settlement.transaction), settled.transaction_hash());
    }
}

/// The contracts that emit an event when the payment runs, in order.
async fn emitters(world: &World, payment: &SignedPayment) -> Vec<Address> {
    let events = payment.simulate(&world.rpc).await.unwrap().unwrap().events;
    events.into_iter().map(|event| Address::Contract(event.contract_id.unwrap().0.0)).collect()
}

#[tokio::test]
async fn a_contract_account_pays_until_its_policy_refuses() {
    let world = World::new(1).await;
    let account = Account::open(&world, "Nothing", &[]).await;
    for _ in 0..2 {
        let payment = account.payment(&world).await;
        assert_eq!(emitters(&world, &payment).await, [account.address, NETWORK.usdc()]);
        assert_settles(&world, &payment).await;
    }
    let third = account.payment(&world).await;
    world.assert_refused(&request(&third), reason::SIMULATION_FAILED, "policy refuses").await;
    assert_eq!(world.devnet.usdc_balance(world.seller.account()), TWO_PRICES);
    assert_eq!(world.devnet.usdc_balance(account.address), BUYERS_FUNDS.saturating_sub(TWO_PRICES));
}

#[tokio::test]
async fn only_the_owner_can_pay_from_a_contract_account() {
    let world = World::new(1).await;
    let account = Account::open(&world, "Nothing", &[]).await;
    let payment = Account { owner: Keypair::random(), ..account }.payment(&world).await;
    world.assert_refused(&request(&payment), reason::SIMULATION_FAILED, "did not sign").await;
}

#[tokio::test]
async fn a_policys_lookalike_event_neither_voids_a_payment_nor_makes_one() {
    let world = World::new(1).await;
    let usdc = format!("USDC:{}", NETWORK.usdc_issuer());
    let usdc = ScVal::String(xdr::ScString(usdc.try_into().unwrap()));
    let account = Account::open(&world, "Imitate", &[usdc]).await;
    let (payment, unsent) = (account.payment(&world).await, account.payment(&world).await);
    let events = payment.simulate(&world.rpc).await.unwrap().unwrap().events;
    assert_eq!(events[1].body, events[2].body);
    assert_ne!(events[1].contract_id, events[2].contract_id);

    let since = world.devnet.latest_ledger();
    assert_settles(&world, &payment).await;
    assert_eq!(world.devnet.usdc_balance(world.seller.account()), PRICE);
    let hint = Some(world.devnet.transfers()[0].hash);
    let fate = find_payment(&world.rpc, &unsent.authorization(), since, hint).await.unwrap();
    assert_eq!(fate, PaymentFate::Open);
}

#[tokio::test]
async fn a_policy_that_moves_another_balance_is_refused() {
    let world = World::new(1).await;
    let (xlm, buyer) = (asset_contract(NETWORK, xdr::Asset::Native), world.buyer.account().into());
    let tip = |asset| [asset, buyer].map(|address| ScVal::Address(sc_address(address)));
    let account = Account::open(&world, "Tip", &tip(xlm)).await;
    let gift = Transfer { asset: xlm, from: buyer, to: account.address, amount: PRICE };
    run(&world, xdr::HostFunction::InvokeContract(gift.call())).await;
    let payment = account.payment(&world).await;
    assert_eq!(emitters(&world, &payment).await, [account.address, xlm, NETWORK.usdc()]);
    world.assert_refused(&request(&payment), reason::EVENT_WRONG_ASSET, "another asset").await;

    // The host itself lets nothing re-enter the asset that is being paid.
    let account = Account::open(&world, "Tip", &tip(NETWORK.usdc())).await;
    let payment = account.payment(&world).await;
    world.assert_refused(&request(&payment), reason::SIMULATION_FAILED, "policy refuses").await;
}

/// A payment from the buyer, with its resource fee.
async fn payment_to(world: &World, to: Address) -> (SignedPayment, i64) {
    let payment = world.sign(world.authorize(Transfer { to, ..world.transfer() })).await;
    let fee = payment.simulate(&world.rpc).await.unwrap().unwrap().min_resource_fee;
    (payment, fee)
}

#[tokio::test]
async fn a_contract_is_paid_although_its_first_payment_costs_rent() {
    let (world, payee) = (World::new(1).await, Address::Contract([7; 32]));
    for fees in [140_000..200_000, 0..50_000] {
        let (payment, fee) = payment_to(&world, payee).await;
        assert!(fees.contains(&fee), "{fee}");
        assert_settles(&world, &payment).await;
    }
    assert_eq!(world.devnet.usdc_balance(payee), TWO_PRICES);
}

#[tokio::test]
async fn a_payment_over_the_fee_cap_is_refused_with_the_fee_and_the_cap() {
    let world = World::with_settings(1, Settings { max_fee: 50_000, ..Settings::default() }).await;
    let (payment, resource_fee) = payment_to(&world, Address::Contract([7; 32])).await;
    world.assert_refused(&request(&payment), reason::FEE_EXCEEDS_MAXIMUM, "50000").await;
    let refusal = world.facilitator.verify(&request(&payment)).await.unwrap();
    let message = refusal.invalid_message.unwrap();
    let fee: i64 = message.split(' ').find_map(|word| word.parse().ok()).unwrap();
    assert!((resource_fee..resource_fee + 10_000).contains(&fee), "{message}");
}
