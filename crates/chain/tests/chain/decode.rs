use stellar_agent_chain::xdr::{self, ScAddress, ScVal, SorobanCredentials, WriteXdr};
use stellar_agent_chain::{
    Authorization, Keypair, MAX_PAYMENT_BYTES, MakePaymentError, PaymentError, SignedPayment,
    Transfer, check_transfer, convert, make_payment, operation, sign_payment,
};
use stellar_agent_protocol::x402::reason;
use stellar_agent_protocol::{Address, Amount, Network};

use crate::support::{FUNDS, NETWORK, PRICE, World, invocation};

const PAYEE: Address = Address::Account([2; 32]);

fn payer() -> Keypair {
    Keypair::from_seed(&[1; 32])
}

async fn signed() -> SignedPayment {
    let from = payer().account().into();
    let transfer = Transfer { asset: NETWORK.usdc(), from, to: PAYEE, amount: PRICE };
    let authorization = Authorization { transfer, nonce: -5, expiration_ledger: 99 };
    sign_payment(NETWORK, &payer(), &authorization).await.unwrap()
}

fn encode(mut transaction: xdr::Transaction, operations: Vec<xdr::Operation>) -> String {
    transaction.operations = operations.try_into().unwrap();
    xdr::TransactionEnvelope::from(transaction).to_xdr_base64(xdr::Limits::none()).unwrap()
}

/// The parts of a payment that a test alters.
struct Parts {
    function: String,
    args: Vec<ScVal>,
    auth: Vec<xdr::SorobanAuthorizationEntry>,
}

impl Parts {
    fn credentials(&mut self) -> &mut xdr::SorobanAddressCredentials {
        let SorobanCredentials::Address(credentials) = &mut self.auth[0].credentials else {
            panic!()
        };
        credentials
    }
}

async fn refusal(alter: impl FnOnce(&mut Parts)) -> PaymentError {
    let payment = signed().await;
    let call = payment.authorization().transfer.call();
    let auth = invocation(&mut payment.operation()).auth.to_vec();
    let mut parts = Parts { function: "transfer".into(), args: call.args.to_vec(), auth };
    alter(&mut parts);
    let function_name = xdr::ScSymbol(parts.function.try_into().unwrap());
    let call =
        xdr::InvokeContractArgs { function_name, args: parts.args.try_into().unwrap(), ..call };
    let operation = operation::invoke_contract(call, parts.auth.try_into().unwrap());
    SignedPayment::decode(&encode(payment.transaction().clone(), vec![operation])).unwrap_err()
}

fn muxed(key: [u8; 32]) -> ScAddress {
    ScAddress::MuxedAccount(xdr::MuxedEd25519Account { id: 7, ed25519: xdr::Uint256(key) })
}

#[tokio::test]
async fn each_altered_part_is_refused_by_name() {
    use PaymentError::*;
    let me = payer().account().0;
    assert_eq!(refusal(|p| p.function = "approve".into()).await, WrongFunction);
    assert_eq!(refusal(|p| p.args.push(ScVal::Void)).await, WrongFunction);
    assert_eq!(refusal(|p| p.args[0] = ScVal::Address(muxed(me))).await, WrongPayer);
    assert_eq!(refusal(|p| p.args[1] = ScVal::Address(muxed([2; 32]))).await, WrongRecipient);
    assert_eq!(refusal(|p| p.args[2] = (-1i128).into()).await, WrongAmount);
    assert_eq!(refusal(|p| p.args[2] = 100_000u64.into()).await, WrongAmount);
    assert_eq!(refusal(|p| p.args[2] = 1i128.into()).await, MissingPayerSignature);
    assert_eq!(refusal(|p| p.auth.clear()).await, NoAuthEntries);
    assert_eq!(refusal(|p| p.auth.push(p.auth[0].clone())).await, ExtraAuthEntries);
    assert_eq!(refusal(|p| p.credentials().signature = ScVal::Void).await, MissingPayerSignature);
    assert_eq!(refusal(|p| p.credentials().address = muxed(me)).await, MissingPayerSignature);
    let source = |p: &mut Parts| p.auth[0].credentials = SorobanCredentials::SourceAccount;
    assert_eq!(refusal(source).await, UnsupportedCredentials);
    let nest = |p: &mut Parts| {
        let root = &mut p.auth[0].root_invocation;
        root.sub_invocations = vec![root.clone()].try_into().unwrap();
    };
    assert_eq!(refusal(nest).await, HasSubInvocations);
    let wrap = |inner, _| ScVal::Vec(Some(vec![inner].try_into().unwrap()));
    let deep = |p: &mut Parts| p.credentials().signature = (0..60).fold(ScVal::Void, wrap);
    assert_eq!(refusal(deep).await, Malformed);
}

#[tokio::test]
async fn only_one_whole_envelope_with_one_call_is_read() {
    let payment = signed().await;
    let text = payment.as_base64();
    for end in 0..text.len() {
        assert_eq!(SignedPayment::decode(&text[..end]).unwrap_err().reason(), reason::MALFORMED);
    }
    let error = |text: &str| SignedPayment::decode(text).unwrap_err();
    assert_eq!(error(&format!("{text}AAAA")), PaymentError::Malformed);
    assert_eq!(error(&"A".repeat(MAX_PAYMENT_BYTES + 1)), PaymentError::TooLarge);
    let classic = operation::payment(payer().account(), convert::usdc_asset(NETWORK), 1);
    for operations in [vec![], vec![classic], vec![payment.operation(), payment.operation()]] {
        let text = encode(payment.transaction().clone(), operations);
        assert_eq!(error(&text), PaymentError::WrongOperation);
    }
}

#[tokio::test]
async fn terms_and_parties_are_checked() {
    let payment = signed().await;
    let (usdc, other) = (NETWORK.usdc(), Network::Pubnet.usdc());
    assert_eq!(payment.check_terms(usdc, PAYEE, PRICE), Ok(()));
    assert_eq!(payment.check_terms(other, PAYEE, PRICE), Err(PaymentError::WrongAsset));
    assert_eq!(payment.check_terms(usdc, other, PRICE), Err(PaymentError::WrongRecipient));
    assert_eq!(payment.check_terms(usdc, PAYEE, FUNDS), Err(PaymentError::WrongAmount));

    let ours = Keypair::random().account();
    assert_eq!(payment.check_parties(|account| account == ours), Ok(()));
    let is_payer = |account| account == payer().account();
    assert_eq!(payment.check_parties(is_payer), Err(PaymentError::FacilitatorIsPayer));
    let source = xdr::MuxedAccountMed25519 { id: 1, ed25519: xdr::Uint256(ours.0) };
    let source_account = Some(xdr::MuxedAccount::MuxedEd25519(source));
    let operation = xdr::Operation { source_account, ..payment.operation() };
    let sourced = SignedPayment::decode(&encode(payment.transaction().clone(), vec![operation]));
    let checked = sourced.unwrap().check_parties(|account| account == ours);
    assert_eq!(checked, Err(PaymentError::FacilitatorIsSource));
}

#[tokio::test]
async fn secrets_stay_out_of_debug_output_and_errors() {
    let (key, payment) = (Keypair::random(), signed().await);
    let secret = key.expose_secret();
    assert_eq!(secret.parse::<Keypair>().unwrap().account(), key.account());
    assert_eq!(format!("{key:?}"), format!("Keypair({})", key.account()));
    assert!(!secret[..55].parse::<Keypair>().unwrap_err().to_string().contains(&secret[..20]));
    let expected = format!("SignedPayment {{ authorization: {:?}, .. }}", payment.authorization());
    assert_eq!(format!("{payment:?}"), expected);
}

#[tokio::test]
async fn a_made_payment_declares_its_fee_and_a_doomed_one_says_why() {
    let world = World::by_hand().await;
    let good = world.authorization(1);
    let payment = make_payment(&world.rpc, &world.payer, &good).await.unwrap();
    let simulation = payment.simulate(&world.rpc).await.unwrap().unwrap();
    assert!(i64::from(payment.transaction().fee) >= simulation.min_resource_fee);
    let transfers: Vec<_> = simulation.events.iter().map(Transfer::from_event).collect();
    assert_eq!(transfers, [Some(good.transfer)]);

    let why = async |payment| {
        make_payment(&world.rpc, &world.payer, &payment).await.unwrap_err().to_string()
    };
    let amount = FUNDS.checked_add(Amount::from_units(1)).unwrap();
    let too_much = Transfer { amount, ..good.transfer };
    assert!(why(Authorization { transfer: too_much, ..good }).await.contains("balance is too low"));
    let untrusting = Transfer { to: world.stranger().await.account().into(), ..good.transfer };
    let unsigned = check_transfer(&world.rpc, &untrusting).await.unwrap_err();
    assert!(unsigned.to_string().contains("no trustline"), "{unsigned}");
    world.land(&good).await;
    assert!(why(good).await.contains("already spent"));
    assert!(
        why(Authorization { nonce: 2, expiration_ledger: 1, ..good }).await.contains("expired")
    );

    let by_another = make_payment(&world.rpc, &world.payee, &good).await;
    assert!(matches!(by_another, Err(MakePaymentError::WrongSigner { .. })));
    let elsewhere = sign_payment(Network::Pubnet, &world.payer, &world.authorization(3)).await;
    let failure = elsewhere.unwrap().simulate(&world.rpc).await.unwrap().unwrap_err();
    assert_eq!(
        failure.transfer_problem(),
        Some("the payer did not sign this transfer, or its policy refuses it")
    );
}
