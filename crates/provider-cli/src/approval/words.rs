//! A transaction in plain words, read from the bytes that will be signed.

use serde::Serialize;
use serde_json::Value;
use stellar_agent_chain::convert::{asset_contract, sc_address, underlying_account};
use stellar_agent_chain::registry::{Registration, Registry};
use stellar_agent_chain::xdr::{self, OperationBody, ScVal};
use stellar_agent_protocol::{Amount, Network, printable};

use super::check::Request;

pub(super) struct Description {
    /// A sentence for each thing that it does.
    pub effects: Vec<String>,
    pub facts: Vec<Fact>,
}

/// A label and its value.
#[derive(Serialize)]
pub(super) struct Fact(&'static str, String);

pub(super) fn network(network: Network) -> &'static str {
    match network {
        Network::Testnet => "Stellar testnet (test money)",
        Network::Pubnet => "Stellar mainnet (real money)",
    }
}

pub(super) fn describe(request: &Request) -> Description {
    let tx = &request.envelope.tx;
    let mut reader = Reader { network: request.network, effects: Vec::new(), facts: Vec::new() };
    reader.fact("Network", network(request.network));
    reader.fact("Greatest fee", format!("{} XLM", decimal(tx.fee.into())));
    reader.fact("Signed by", request.signer);
    if underlying_account(&tx.source_account) != request.signer {
        reader.fact("Fee paid by", &tx.source_account);
    }
    match &tx.memo {
        xdr::Memo::None => {}
        xdr::Memo::Text(text) => reader.fact("Memo", text.to_utf8_string_lossy()),
        xdr::Memo::Id(id) => reader.fact("Memo", id),
        xdr::Memo::Hash(hash) | xdr::Memo::Return(hash) => reader.fact("Memo", hash),
    }
    for operation in tx.operations.iter() {
        reader
            .operation(operation.source_account.as_ref().unwrap_or(&tx.source_account), operation);
    }
    Description {
        effects: reader.effects.iter().map(|it| printable(it)).collect(),
        facts: reader.facts,
    }
}

struct Reader {
    network: Network,
    effects: Vec<String>,
    facts: Vec<Fact>,
}

impl Reader {
    fn fact(&mut self, label: &'static str, value: impl ToString) {
        self.facts.push(Fact(label, printable(&value.to_string())));
    }

    fn operation(&mut self, actor: &xdr::MuxedAccount, operation: &xdr::Operation) {
        let effect = match &operation.body {
            OperationBody::ChangeTrust(trust) => self.trust(actor, trust),
            OperationBody::Payment(it) => {
                let (amount, asset) = (decimal(it.amount.into()), self.asset(&it.asset));
                format!("Sends {amount} {asset} from {actor} to {}.", it.destination)
            }
            OperationBody::CreateAccount(it) => {
                let amount = decimal(it.starting_balance.into());
                format!("Creates the account {} with {amount} XLM from {actor}.", it.destination)
            }
            OperationBody::InvokeHostFunction(xdr::InvokeHostFunctionOp {
                host_function: xdr::HostFunction::InvokeContract(call),
                auth,
            }) => {
                let effect = self.call(call);
                self.effects.push(effect);
                // A node wrote these, and the signature covers them.
                return auth.iter().for_each(|it| self.authorized(call, &it.root_invocation, true));
            }
            other => format!("{} for {actor}. Read its details in your wallet.", other.name()),
        };
        self.effects.push(effect);
    }

    fn trust(&self, actor: &xdr::MuxedAccount, trust: &xdr::ChangeTrustOp) -> String {
        let asset = match trust.line.clone() {
            xdr::ChangeTrustAsset::CreditAlphanum4(it) => {
                self.asset(&xdr::Asset::CreditAlphanum4(it))
            }
            xdr::ChangeTrustAsset::CreditAlphanum12(it) => {
                self.asset(&xdr::Asset::CreditAlphanum12(it))
            }
            other => other.name().to_owned(),
        };
        let limit = match trust.limit {
            0 => return format!("Stops {actor} from holding {asset}."),
            i64::MAX => String::new(),
            limit => format!("up to {} ", decimal(limit.into())),
        };
        format!(
            "Lets {actor} hold {limit}{asset}. A new trustline sets some XLM aside as a reserve."
        )
    }

    /// Anyone can issue an asset called USDC, so only the network's own goes by that name alone.
    fn asset(&self, asset: &xdr::Asset) -> String {
        match asset {
            _ if asset_contract(self.network, asset.clone()) == self.network.usdc() => {
                "USDC".into()
            }
            xdr::Asset::Native => "XLM".into(),
            xdr::Asset::CreditAlphanum4(it) => format!("{} issued by {}", it.asset_code, it.issuer),
            xdr::Asset::CreditAlphanum12(it) => {
                format!("{} issued by {}", it.asset_code, it.issuer)
            }
        }
    }

    fn authorized(
        &mut self,
        call: &xdr::InvokeContractArgs,
        invocation: &xdr::SorobanAuthorizedInvocation,
        is_root: bool,
    ) {
        match &invocation.function {
            xdr::SorobanAuthorizedFunction::ContractFn(same) if is_root && same == call => {}
            xdr::SorobanAuthorizedFunction::ContractFn(other) => {
                let effect = self.call(other);
                self.effects.push(format!("Also allowed: {effect}"));
            }
            _ => self.effects.push("Also allowed: Creates a contract.".into()),
        }
        invocation.sub_invocations.iter().for_each(|it| self.authorized(call, it, false));
    }

    fn call(&mut self, call: &xdr::InvokeContractArgs) -> String {
        let contract = &call.contract_address;
        let is_usdc = *contract == sc_address(self.network.usdc());
        let registry = [Registry::Identity, Registry::Validation]
            .into_iter()
            .find(|it| *contract == sc_address(it.id(self.network)));
        let name = match registry {
            Some(registry) => format!("the Stellar 8004 {registry}"),
            None if is_usdc => "USDC".into(),
            None => "not one of this network's usual contracts".into(),
        };
        self.fact("Contract", format!("{contract} ({name})"));

        use ScVal::{Address, I128, String as Text, U32};
        let function = call.function_name.to_utf8_string_lossy();
        match (function.as_str(), call.args.as_slice()) {
            ("transfer", [Address(from), Address(to), I128(amount)]) if is_usdc => {
                format!("Sends {} USDC from {from} to {to}.", decimal(amount.into()))
            }
            ("register_with_uri", [Address(owner), Text(uri)]) => {
                self.document(uri);
                format!("Registers a new agent, owned by {owner}.")
            }
            ("set_agent_uri", [_, U32(id), Text(uri)]) => {
                self.document(uri);
                format!("Replaces the registration of agent {id}.")
            }
            ("set_agent_wallet", [_, U32(id), Address(wallet)]) => {
                format!("Makes {wallet} the wallet where agent {id} is paid.")
            }
            ("validation_request", [_, Address(validator), U32(id), Text(uri), _]) => {
                self.document(uri);
                format!("Asks the verifier {validator} to check agent {id}.")
            }
            (_, args) => {
                let args: Vec<_> = args.iter().map(value).collect();
                format!("Calls {function}({}) on {contract}.", args.join(", "))
            }
        }
    }

    /// What a registration or a validation request says, when the URI itself holds it.
    fn document(&mut self, uri: &xdr::ScString) {
        let uri = uri.to_utf8_string_lossy();
        let bytes = data_url::DataUrl::process(&uri).ok().and_then(|it| it.decode_to_vec().ok());
        let bytes = bytes.map(|(bytes, _)| bytes).unwrap_or_default();
        let json: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        if let Some(url) = json["manifest"]["url"].as_str() {
            self.fact("Manifest", url);
        } else if let Ok(registration) = Registration::read(&bytes) {
            self.fact("Agent's name", registration.name().unwrap_or_default());
            registration.services().for_each(|it| self.fact("Found at", it.endpoint));
        } else {
            self.fact("Document", uri);
        }
    }
}

fn value(value: &ScVal) -> String {
    match value {
        ScVal::Address(it) => it.to_string(),
        ScVal::Bool(it) => it.to_string(),
        ScVal::U32(it) => it.to_string(),
        ScVal::I128(it) => it.to_string(),
        other => format!("{other:?}"),
    }
}

/// XLM and every issued asset have USDC's seven decimals.
fn decimal(units: i128) -> String {
    Amount::try_from(units).map_or_else(|_| format!("{units}e-7"), |it| it.usdc().to_string())
}
