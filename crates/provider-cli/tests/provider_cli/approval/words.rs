//! What the page says of a transaction.

use serde_json::json;
use stellar_agent_chain::convert::{account_id, sc_address};
use stellar_agent_chain::registry::Registry;
use stellar_agent_chain::xdr::{self, ScVal};
use stellar_agent_protocol::Address;

use super::*;

const OWNER: AccountId = AccountId([1; 32]);
const OTHER: AccountId = AccountId([2; 32]);

async fn card(network: Network, transaction: &TransactionBuilder) -> Value {
    let mut card = Value::Null;
    let owner = async |tab: Tab| {
        card = tab.card(0).await;
        assert_eq!(tab.board_when(|_| true).await["isRealMoney"], network == Network::Pubnet);
        tab.post("cancel", "").await;
    };
    assert!(matches!(ask(network, transaction, OWNER, owner).await, Err(ApprovalError::Cancelled)));
    card
}

fn address(account: AccountId) -> ScVal {
    ScVal::Address(sc_address(account.into()))
}

fn call(contract: Address, function: &str, args: &[ScVal]) -> xdr::InvokeContractArgs {
    xdr::InvokeContractArgs {
        contract_address: sc_address(contract),
        function_name: xdr::ScSymbol(function.try_into().unwrap()),
        args: args.to_vec().try_into().unwrap(),
    }
}

fn transfer(asset: Address) -> xdr::InvokeContractArgs {
    call(asset, "transfer", &[address(OWNER), address(OTHER), 25_000_000_i128.into()])
}

#[tokio::test]
async fn the_network_the_fee_and_a_lookalike_asset_are_named() {
    let lookalike = xdr::Asset::CreditAlphanum4(xdr::AlphaNum4 {
        asset_code: xdr::AssetCode4(*b"USDC"),
        issuer: account_id(OTHER),
    });
    let payment = operation::payment(OTHER, usdc_asset(Network::Pubnet), 12_500_000);
    let transaction = transaction(OWNER, 1, payment)
        .operation(operation::change_trust(lookalike, 0))
        .inclusion_fee(60_000)
        .memo(xdr::Memo::Text("a\u{202e}b".try_into().unwrap()));
    let card = card(Network::Pubnet, &transaction).await;
    let effects = [
        format!("Sends 1.25 USDC from {OWNER} to {OTHER}."),
        format!("Stops {OWNER} from holding USDC issued by {OTHER}."),
    ];
    assert_eq!(card["effects"], json!(effects));
    let facts = json!([
        ["Network", "Stellar mainnet (real money)"],
        ["Greatest fee", "0.012 XLM"],
        ["Signed by", OWNER],
        ["Memo", r"a\u{202e}b"],
    ]);
    assert_eq!(card["facts"], facts);
}

#[tokio::test]
async fn everything_that_the_signature_authorizes_is_shown() {
    let uri = r#"data:application/json,{"manifest":{"url":"https://api.example/m.json"}}"#;
    let uri = ScVal::String(xdr::ScString(uri.try_into().unwrap()));
    let args = [address(OWNER), address(OTHER), 7_u32.into(), uri, ScVal::Void];
    let request = call(Registry::Validation.id(NETWORK), "validation_request", &args);
    let invocation = |call, inner: Vec<_>| xdr::SorobanAuthorizedInvocation {
        function: xdr::SorobanAuthorizedFunction::ContractFn(call),
        sub_invocations: inner.try_into().unwrap(),
    };
    let token = Address::Contract([3; 32]);
    let inner = [NETWORK.usdc(), token].map(|asset| invocation(transfer(asset), vec![]));
    let auth = xdr::SorobanAuthorizationEntry {
        credentials: xdr::SorobanCredentials::SourceAccount,
        root_invocation: invocation(request.clone(), inner.into()),
    };
    let operation = operation::invoke_contract(request, [auth].try_into().unwrap());
    let card = card(NETWORK, &transaction(OWNER, 1, operation)).await;
    let effects = [
        format!("Asks the verifier {OTHER} to check agent 7."),
        format!("Also allowed: Sends 2.5 USDC from {OWNER} to {OTHER}."),
        format!("Also allowed: Calls transfer({OWNER}, {OTHER}, 25000000) on {token}."),
    ];
    assert_eq!(card["effects"], json!(effects));
    let facts = card["facts"].as_array().unwrap();
    assert!(facts.contains(&json!(["Manifest", "https://api.example/m.json"])));
    let unusual = format!("{token} (not one of this network's usual contracts)");
    assert!(facts.contains(&json!(["Contract", unusual])));
}
