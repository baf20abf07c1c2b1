//! Ways in which other x402 buyers have lost money or been turned away.

use std::time::Duration;

use serde_json::json;
use stellar_agent_chain::convert::{self, sc_address};
use stellar_agent_chain::xdr::{self, ScVal};
use stellar_agent_chain::{Keypair, PaymentSigner, SignerError, TransactionBuilder, async_trait};
use stellar_agent_protocol::{Address, Amount, Digest};
use stellar_agent_provider_kit::Service;

use crate::world::{NETWORK, PRICE, World, output};

const ACCOUNT_WASM: &[u8] =
    include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../contracts/wasm/account.wasm"));

#[tokio::test]
async fn a_transfer_that_lands_late_or_whose_submission_got_no_reply_is_delivered_and_paid_once() {
    let world = World::start().await;
    world.devnet.faults().delay_next_transactions(1, 20);
    let late = world.buy("upfront", "late").await;
    world.assert_paid(&late);
    world.devnet.faults().lose_next_send_replies(1);
    let unanswered = world.buy("upfront", "unanswered").await;
    world.assert_paid(&unanswered);
    assert_eq!([&output(&late)["text"], &output(&unanswered)["text"]], ["late", "unanswered"]);
    world.assert_totals(2, 2);
}

#[tokio::test]
async fn a_payment_is_taken_by_a_seller_whose_node_is_three_ledgers_behind() {
    let world = World::start().await;
    world.devnet.close_ledgers(10);
    let client = world.client().await;
    let id = client.sign(world.approve("upfront", "ahead").await.1).await.unwrap();
    world.devnet.faults().rpc_behind(3);
    assert_eq!(output(&client.recover(id).await.unwrap())["text"], "ahead");
    world.assert_totals(1, 1);
}

#[tokio::test]
async fn a_price_has_seven_decimals_from_the_quote_to_the_transfer() {
    type Object = serde_json::Map<String, serde_json::Value>;
    let cheap = Service::new("cheap", "Echoes.", "0.001", async |input: Object, _job| Ok(input));
    let world = World::start_on(NETWORK, |listing| listing.service(cheap)).await;
    let client = world.client().await;
    let quote = client.quote(&world.url, "cheap", json!({})).await.unwrap();
    assert_eq!(quote.terms().price.usdc().to_string(), "0.001");
    client.pay(quote.approve()).await.unwrap();
    assert_eq!(world.devnet.usdc_balance(world.pay_to), Amount::from_units(10_000));
}

/// The account of `contracts/account`, whose signature is 64 bare bytes.
struct ContractAccount(Address, Keypair);

#[async_trait]
impl PaymentSigner for ContractAccount {
    fn address(&self) -> Address {
        self.0
    }

    async fn sign_authorization(&self, of: &xdr::HashIdPreimage) -> Result<ScVal, SignerError> {
        let ScVal::Vec(Some(signers)) = self.1.sign_authorization(of).await? else { panic!() };
        let ScVal::Map(Some(signer)) = &signers[0] else { panic!() };
        Ok(signer[1].val.clone())
    }
}

async fn invoke(world: &World, source: &Keypair, host_function: xdr::HostFunction) -> ScVal {
    let rpc = world.rpc();
    let next = rpc.account(source.account()).await.unwrap().unwrap().next_sequence();
    let call = xdr::InvokeHostFunctionOp { host_function, auth: xdr::VecM::default() };
    let body = xdr::OperationBody::InvokeHostFunction(call);
    let until = world.devnet.latest_close_time() + Duration::from_secs(3600);
    let unsigned = TransactionBuilder::new(source.account(), next, until)
        .operation(xdr::Operation { source_account: None, body });
    let signed = unsigned.simulate(&rpc).await.unwrap().sign(NETWORK, &[source]).await.unwrap();
    rpc.send_transaction(signed.envelope()).await.unwrap();
    world.devnet.close_ledger();
    let meta = rpc.get_transaction(signed.hash()).await.unwrap().found.unwrap().meta;
    let xdr::TransactionMeta::V4(meta) = meta.decode().unwrap() else { panic!() };
    meta.soroban_meta.unwrap().return_value.unwrap()
}

#[tokio::test]
async fn a_contract_account_pays() {
    let (world, key) = (World::start().await, Keypair::random());
    world.devnet.create_account(key.account()).await.unwrap();
    let upload = xdr::HostFunction::UploadContractWasm(ACCOUNT_WASM.try_into().unwrap());
    invoke(&world, &key, upload).await;
    let no_side_effect = [ScVal::Symbol("Nothing".try_into().unwrap())];
    let terms = [
        ScVal::Bytes(key.account().0.to_vec().try_into().unwrap()),
        ScVal::Address(sc_address(NETWORK.usdc())),
        PRICE.units().into(),
        ScVal::Vec(Some(no_side_effect.to_vec().try_into().unwrap())),
    ];
    let (address, salt) = (sc_address(key.account().into()), xdr::Uint256([0; 32]));
    let deployer = xdr::ContractIdPreimageFromAddress { address, salt };
    let create = xdr::HostFunction::CreateContractV2(xdr::CreateContractArgsV2 {
        contract_id_preimage: xdr::ContractIdPreimage::Address(deployer),
        executable: xdr::ContractExecutable::Wasm(xdr::Hash(Digest::of(ACCOUNT_WASM).0)),
        constructor_args: terms.try_into().unwrap(),
    });
    let ScVal::Address(account) = invoke(&world, &key, create).await else { panic!() };
    let account = convert::address(&account).unwrap();
    world.devnet.fund(account, PRICE).await.unwrap();

    let client = world.client().await.with_signer(ContractAccount(account, key));
    let job = client.pay(world.approve("upfront", "smart").await.1).await.unwrap();
    world.assert_paid(&job);
    assert_eq!(job.receipt().unwrap().payer, account);
    assert_eq!(world.devnet.usdc_balance(account), Amount::ZERO);
}
