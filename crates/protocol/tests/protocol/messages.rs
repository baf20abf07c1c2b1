//! Value types, and what other implementations may send.

use serde_json::{Value, json};
use stellar_agent_protocol::x402::{
    self, HeaderError, PaymentPayload, PaymentRequired, SettleResponse, Supported, TermsError,
};
use stellar_agent_protocol::{
    AccountId, Address, Amount, JobId, JobToken, Network, Problem, ProblemCode,
};

use crate::vectors::ours;

#[test]
fn networks_name_the_published_usdc() {
    let names = |network: Network| [network.usdc().to_string(), network.usdc_issuer().to_string()];
    assert_eq!(
        Network::ALL.map(names),
        [
            [
                "CBIELTK6YBZJU5UP2WWQEUCYKLPU6AUNZ2BQ4WWFEIE3USCIHMXQDAMA",
                "GBBD47IF6LWK7P7MDEVSCWR7DPUWV3NY3DTQEVFL4NAT4AQH3ZLLFLA5",
            ],
            [
                "CCW67TSZV3SSS2HXMBQ5JFGCKJNXKZM7UQUWUZPUTHXSTZLEO7SJMI75",
                "GA5ZSEJYB37JRC5AVCIA5MOP4RHTM335X2KGX3IHOJAPP5RE34K4KZVN",
            ],
        ],
    );
}

#[test]
fn a_contract_is_not_an_account() {
    let contract = Network::Testnet.usdc();
    assert_eq!(contract.to_string().parse::<Address>(), Ok(contract));
    assert!(contract.to_string().parse::<AccountId>().is_err());
}

#[test]
fn amounts_never_wrap_or_go_negative() {
    let (one, most) = (Amount::from_units(1), Amount::try_from(i128::MAX).unwrap());
    assert_eq!(
        [most.checked_add(one), most.checked_mul(2), Amount::ZERO.checked_sub(one)],
        [None; 3]
    );
    assert_eq!(one.checked_sub(one), Some(Amount::ZERO));
    assert!(Amount::try_from(-1).is_err());
    assert_eq!(Amount::ZERO.usdc().to_string(), "0");
}

#[test]
fn fresh_job_keys_are_valid_and_distinct() {
    let (id, token) = (JobId::random(), JobToken::random());
    assert_eq!(id.to_string().parse(), Ok(id));
    assert_eq!(token.expose().parse::<JobToken>().unwrap().hash(), token.hash());
    assert_ne!(id, JobId::random());
    assert_ne!(token.hash(), JobToken::random().hash());
}

fn challenge() -> Value {
    ours("challenges")["challenge"].take()
}

#[test]
fn debug_output_holds_no_token_or_payment() {
    let token = JobToken::random();
    assert!(!format!("{token:?}").contains(token.expose()));
    let accepted = serde_json::from_value(challenge()["accepts"][0].take()).unwrap();
    assert!(!format!("{:?}", PaymentPayload::new(accepted, "SIGNED")).contains("SIGNED"));
}

#[test]
fn a_foreign_offer_does_not_hide_ours() {
    let mut sent = challenge();
    sent["error"] = Value::Null;
    sent["accepts"] = json!([
        { "scheme": "upto", "network": "eip155:8453", "amount": "1", "asset": "0x1", "payTo": "0x2",
          "maxTimeoutSeconds": 60.0, "extra": null },
        sent["accepts"][0],
    ]);
    let read: PaymentRequired = x402::decode_header(x402::encode_header(&sent)).unwrap();
    assert_eq!(read.accepts[0].exact(), Err(TermsError::Scheme));
    assert_eq!(read.accepts[1].exact().unwrap().amount, Amount::from_units(350_000));
}

#[test]
fn a_payment_echoes_fields_that_we_do_not_know() {
    let mut sent = challenge();
    sent["resource"]["serviceName"] = json!("Tides");
    sent["accepts"][0]["discount"] = json!({ "percent": 0 });
    let read: PaymentRequired = serde_json::from_value(sent.clone()).unwrap();
    let payment = json!(PaymentPayload::new(read.accepts[0].clone(), "AAAA").echoing(&read));
    assert_eq!(
        [&payment["resource"], &payment["accepted"], &payment["extensions"]],
        [&sent["resource"], &sent["accepts"][0], &sent["extensions"]],
    );
}

#[test]
fn an_echo_that_a_proxy_would_refuse_is_left_out() {
    let mut sent = challenge();
    for (padding, is_echoed) in [(1000, true), (6000, false)] {
        sent["resource"]["description"] = json!("x".repeat(padding));
        let read: PaymentRequired = serde_json::from_value(sent.clone()).unwrap();
        let header = PaymentPayload::new(read.accepts[0].clone(), "AAAA").header_for(&read);
        let payment: PaymentPayload = x402::decode_header(header).unwrap();
        assert_eq!((payment.resource.is_some(), payment.transaction()), (is_echoed, Some("AAAA")));
    }
}

#[test]
fn a_buyer_may_add_to_extra_but_change_nothing() {
    let offered = challenge()["accepts"][0].take();
    let accepts = |key: &str, value: Value| {
        let mut accepted = offered.clone();
        accepted[key] = value;
        let offered: x402::PaymentRequirements = serde_json::from_value(offered.clone()).unwrap();
        offered.is_accepted_by(&serde_json::from_value(accepted).unwrap())
    };
    assert!(accepts("extra", json!({ "areFeesSponsored": true, "wallet": "any" })));
    assert!(!accepts("extra", json!({})));
    assert!(!accepts("maxTimeoutSeconds", json!(300)));
    for key in ["scheme", "network", "amount", "asset", "payTo"] {
        assert!(!accepts(key, json!("other")), "{key}");
    }
}

#[test]
fn facilitators_may_send_nulls_and_other_chains() {
    let settled: SettleResponse = serde_json::from_value(
        json!({ "success": false, "transaction": null, "errorReason": "new", "payer": null }),
    )
    .unwrap();
    assert_eq!((settled.transaction_hash(), settled.error_reason.as_deref()), (None, Some("new")));

    let supported: Supported = serde_json::from_value(json!({ "signers": null, "kinds": [
        { "x402Version": 1, "scheme": "exact", "network": "base", "extra": null },
        x402::SupportedKind::exact(Network::Testnet),
    ] }))
    .unwrap();
    assert!(supported.exact(Network::Testnet).unwrap().are_fees_sponsored());
    assert_eq!(supported.exact(Network::Pubnet), None);
}

#[test]
fn a_bad_header_says_why() {
    let error = |value: &str| x402::decode_header::<PaymentPayload>(value).unwrap_err();
    assert_eq!(error("e3_-"), HeaderError::NotBase64);
    assert_eq!(error("AAAA"), HeaderError::NotJson);
    assert_eq!(error("e30="), HeaderError::WrongShape);
    assert_eq!(error(&"A".repeat(x402::MAX_HEADER_BYTES + 4)), HeaderError::TooLong);
}

#[test]
fn an_unknown_problem_code_is_kept() {
    let problem: Problem =
        serde_json::from_value(json!({ "status": 418.0, "code": "teapot" })).unwrap();
    assert_eq!((problem.status, &problem.code), (418, &ProblemCode::Other("teapot".to_owned())));
    assert_eq!(json!(problem)["code"], "teapot");
}
