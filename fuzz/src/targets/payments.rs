//! x402 messages, and the transaction inside a payment.

use std::sync::LazyLock;

use base64::{Engine as _, engine::general_purpose::STANDARD as BASE64};
use futures_util::FutureExt as _;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use stellar_agent_chain::{Authorization, Keypair, SignedPayment, Transfer, sign_payment, xdr};
use stellar_agent_protocol::x402::{self, PaymentPayload, PaymentRequired, SettleResponse};
use stellar_agent_protocol::{Address, Amount, Manifest, Network, challenge};

use super::{accepted, bytes, cases, vectors};
use crate::Target;

/// A 402 that passes offers exactly the manifest's terms.
pub const CHALLENGE: Target = Target {
    name: "challenge",
    samples: || vec![bytes(&vectors("challenges")["challenge"])],
    check: |input| {
        static MANIFEST: LazyLock<Manifest> = LazyLock::new(|| {
            serde_json::from_value(vectors("challenges")["manifest"].take()).expect("a manifest")
        });
        let Ok(asked) = x402::decode_header::<Value>(BASE64.encode(input)) else { return false };
        let service = &MANIFEST.services[0];
        if accepted(challenge::check(&asked, &MANIFEST, service).into_result()).is_none() {
            return false;
        }
        let terms = json!(MANIFEST.requirements(service));
        let fields = ["scheme", "network", "asset", "payTo", "amount"];
        let mut offers = asked["accepts"].as_array().into_iter().flatten();
        assert!(offers.any(|offer| fields.iter().all(|field| offer[field] == terms[field])));
        true
    },
};

/// Each of the three headers says the same after it is passed on.
pub const PAYMENT_HEADER: Target = Target {
    name: "payment_header",
    samples: || cases("x402-headers", "message"),
    check: |input| {
        accepted(x402::decode_header::<Value>(input));
        let header = BASE64.encode(input);
        relays::<PaymentRequired>(&header)
            | relays::<PaymentPayload>(&header)
            | relays::<SettleResponse>(&header)
    },
};

fn relays<T: Serialize + DeserializeOwned>(header: &str) -> bool {
    let Some(message) = accepted(x402::decode_header::<T>(header)) else { return false };
    let passed_on = x402::encode_header(&message);
    let read_back: T = x402::decode_header(passed_on.trim_end_matches('=')).expect("it reads back");
    assert_eq!(x402::encode_header(&read_back), passed_on);
    true
}

/// A payment calls, and authorizes, the one transfer that it is taken for.
pub const PAYMENT: Target = Target {
    name: "payment",
    samples: || vec![BASE64.decode(payment().as_base64()).expect("base64")],
    check: |input| {
        let decoded = SignedPayment::decode(&BASE64.encode(input));
        let Some(payment) = accepted(decoded) else { return false };
        let [operation] = payment.transaction().operations.as_slice() else { panic!("operations") };
        let xdr::OperationBody::InvokeHostFunction(invoked) = &operation.body else {
            panic!("not a contract call")
        };
        let [entry] = invoked.auth.as_slice() else { panic!("authorizations") };
        let call = payment.authorization().transfer.call();
        assert_eq!(invoked.host_function, xdr::HostFunction::InvokeContract(call.clone()));
        let authorized = &entry.root_invocation;
        assert_eq!(authorized.function, xdr::SorobanAuthorizedFunction::ContractFn(call));
        assert!(authorized.sub_invocations.is_empty());
        true
    },
};

fn payment() -> SignedPayment {
    let payer = Keypair::from_seed(&[1; 32]);
    let transfer = Transfer {
        asset: Network::Testnet.usdc(),
        from: payer.account().into(),
        to: Address::Account([2; 32]),
        amount: Amount::from_units(100_000),
    };
    let authorization = Authorization { transfer, nonce: 5, expiration_ledger: 99 };
    let signed = sign_payment(Network::Testnet, &payer, &authorization).now_or_never();
    signed.expect("a key in memory signs at once").expect("a payment")
}
