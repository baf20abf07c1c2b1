use std::{ops::Deref, time::Duration};

use ed25519_dalek::{Signer, SigningKey};
use serde_json::{Value, json};
use stellar_agent_devnet::{Devnet, DevnetBuilder};
use stellar_agent_protocol::{self as protocol, Amount, Digest, Network};
use stellar_agent_transport::{Bytes, HttpClient, Limits as HttpLimits, http};
pub use stellar_xdr::{TransactionResultResult as Code, *};

pub const XLM: i64 = 10_000_000;
pub const USDC: i64 = 10_000_000;

pub fn encode(value: &impl WriteXdr) -> String {
    value.to_xdr_base64(Limits::none()).unwrap()
}

#[track_caller]
pub fn decode<T: ReadXdr>(value: &Value) -> T {
    T::from_xdr_base64(value.as_str().expect("a base64 string"), Limits::none()).unwrap()
}

pub fn list<T, const MAX: u32>(items: impl IntoIterator<Item = T>) -> VecM<T, MAX> {
    Vec::from_iter(items).try_into().unwrap()
}

pub fn symbol(name: &str) -> ScVal {
    ScVal::Symbol(name.try_into().unwrap())
}

pub fn units(count: i64) -> Amount {
    Amount::from_units(count.try_into().unwrap())
}

pub fn usdc() -> Asset {
    let issuer = Network::Testnet.usdc_issuer().to_string().parse().unwrap();
    Asset::CreditAlphanum4(AlphaNum4 { asset_code: AssetCode4(*b"USDC"), issuer })
}

pub fn usdc_contract() -> ScAddress {
    "CBIELTK6YBZJU5UP2WWQEUCYKLPU6AUNZ2BQ4WWFEIE3USCIHMXQDAMA".parse().unwrap()
}

pub struct Key(SigningKey);

impl Key {
    pub fn new(seed: u8) -> Self {
        Self(SigningKey::from_bytes(&[seed; 32]))
    }

    pub fn id(&self) -> protocol::AccountId {
        protocol::AccountId(self.0.verifying_key().to_bytes())
    }

    pub fn account(&self) -> AccountId {
        AccountId(PublicKey::PublicKeyTypeEd25519(Uint256(self.id().0)))
    }

    pub fn address(&self) -> ScAddress {
        ScAddress::Account(self.account())
    }

    fn decorate(&self, hash: [u8; 32]) -> DecoratedSignature {
        DecoratedSignature {
            hint: SignatureHint(self.id().0[28..].try_into().unwrap()),
            signature: self.0.sign(&hash).to_vec().try_into().unwrap(),
        }
    }

    pub fn sign(&self, tx: &Transaction) -> TransactionEnvelope {
        signed_by(tx, &[self])
    }

    pub fn bump(&self, inner: &TransactionEnvelope, fee: i64) -> TransactionEnvelope {
        let TransactionEnvelope::Tx(inner) = inner.clone() else { panic!("not a v1 envelope") };
        let tx = FeeBumpTransaction {
            fee_source: self.account().into(),
            fee,
            inner_tx: FeeBumpTransactionInnerTx::Tx(inner),
            ext: FeeBumpTransactionExt::V0,
        };
        let signatures = list([self.decorate(tx.hash(Network::Testnet.id()).unwrap())]);
        TransactionEnvelope::TxFeeBump(FeeBumpTransactionEnvelope { tx, signatures })
    }

    /// This key's signed consent to `call`.
    pub fn authorize(&self, call: InvokeContractArgs, nonce: i64, expiry: u32) -> Operation {
        let invocation = SorobanAuthorizedInvocation {
            function: SorobanAuthorizedFunction::ContractFn(call.clone()),
            sub_invocations: list([]),
        };
        let preimage = HashIdPreimage::SorobanAuthorization(HashIdPreimageSorobanAuthorization {
            network_id: Hash(Network::Testnet.id()),
            nonce,
            signature_expiration_ledger: expiry,
            invocation: invocation.clone(),
        });
        let signature = self.0.sign(&Digest::of(preimage.to_xdr(Limits::none()).unwrap()).0);
        let field = |name, bytes: &[u8]| ScMapEntry {
            key: symbol(name),
            val: ScVal::Bytes(bytes.to_vec().try_into().unwrap()),
        };
        let fields = [field("public_key", &self.id().0), field("signature", &signature.to_bytes())];
        let credentials = SorobanCredentials::Address(SorobanAddressCredentials {
            address: self.address(),
            nonce,
            signature_expiration_ledger: expiry,
            signature: ScVal::Vec(Some(ScVec(list([ScVal::Map(Some(ScMap(list(fields))))])))),
        });
        let auth = list([SorobanAuthorizationEntry { credentials, root_invocation: invocation }]);
        let host_function = HostFunction::InvokeContract(call);
        operation(OperationBody::InvokeHostFunction(InvokeHostFunctionOp { host_function, auth }))
    }
}

pub fn signed_by(tx: &Transaction, keys: &[&Key]) -> TransactionEnvelope {
    let hash = tx.hash(Network::Testnet.id()).unwrap();
    let signatures = list(keys.iter().map(|key| key.decorate(hash)));
    TransactionEnvelope::Tx(TransactionV1Envelope { tx: tx.clone(), signatures })
}

pub fn hash(envelope: &TransactionEnvelope) -> String {
    hex::encode(envelope.hash(Network::Testnet.id()).unwrap())
}

pub fn operation(body: OperationBody) -> Operation {
    Operation { source_account: None, body }
}

pub fn payment(to: &Key, asset: Asset, amount: i64) -> Operation {
    operation(OperationBody::Payment(PaymentOp { destination: to.account().into(), asset, amount }))
}

pub fn host_call(host_function: HostFunction) -> Operation {
    let call = InvokeHostFunctionOp { host_function, auth: list([]) };
    operation(OperationBody::InvokeHostFunction(call))
}

pub fn call(contract: ScAddress, function: &str, args: Vec<ScVal>) -> InvokeContractArgs {
    let function_name = function.try_into().unwrap();
    InvokeContractArgs { contract_address: contract, function_name, args: list(args) }
}

pub fn transfer(from: &Key, to: ScAddress, amount: i64) -> InvokeContractArgs {
    let args = vec![ScVal::Address(from.address()), ScVal::Address(to), i128::from(amount).into()];
    call(usdc_contract(), "transfer", args)
}

pub fn soroban_data(tx: &mut Transaction) -> &mut SorobanTransactionData {
    let TransactionExt::V1(data) = &mut tx.ext else { panic!("not simulated") };
    data
}

/// The first operation's result, from a `getTransaction` reply.
pub fn operation_result(found: &Value) -> OperationResultTr {
    match decode::<TransactionResult>(&found["resultXdr"]).result {
        Code::TxSuccess(results) | Code::TxFailed(results) => match &results[0] {
            OperationResult::OpInner(result) => result.clone(),
            other => panic!("{other:?}"),
        },
        other => panic!("{other:?}"),
    }
}

pub fn fee_charged(found: &Value) -> i64 {
    decode::<TransactionResult>(&found["resultXdr"]).fee_charged
}

pub fn meta(found: &Value) -> TransactionMetaV4 {
    let TransactionMeta::V4(meta) = decode(&found["resultMetaXdr"]) else { panic!("not V4") };
    meta
}

/// The words of a refusal's diagnostic event.
pub fn reason(reply: &Value) -> String {
    let last = reply["diagnosticEventsXdr"].as_array().unwrap().last().unwrap();
    let ContractEventBody::V0(body) = decode::<DiagnosticEvent>(last).event.body;
    let ScVal::String(text) = body.data else { panic!("{body:?}") };
    text.to_utf8_string_lossy()
}

pub struct Client {
    pub url: String,
    http: HttpClient,
}

impl Client {
    pub fn new(url: String) -> Self {
        Self { url, http: HttpClient::trusted() }
    }

    pub async fn request(&self, method: &str, path: &str, body: String) -> (u16, Value) {
        let request = http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = request.header("content-type", "application/json");
        let limits = HttpLimits { deadline: Duration::from_secs(120), max_body: 64 << 20 };
        let response =
            self.http.send(request.body(Bytes::from(body)).unwrap(), limits).await.unwrap();
        (response.status().as_u16(), serde_json::from_slice(response.body()).unwrap_or_default())
    }

    pub async fn get(&self, path: &str) -> (u16, Value) {
        self.request("GET", path, String::new()).await
    }

    pub async fn raw(&self, method: &str, params: Value) -> (u16, Value) {
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        self.request("POST", "/rpc", call.to_string()).await
    }

    pub async fn rpc(&self, method: &str, params: Value) -> Value {
        let (_, mut reply) = self.raw(method, params).await;
        assert!(reply["result"].is_object(), "{method}: {reply}");
        reply["result"].take()
    }

    pub async fn rpc_error(&self, method: &str, params: Value) -> (i64, String) {
        let error = &self.raw(method, params).await.1["error"];
        (error["code"].as_i64().unwrap(), error["message"].as_str().unwrap().to_owned())
    }

    pub async fn entry(&self, key: impl Into<LedgerKey>) -> Value {
        self.rpc("getLedgerEntries", json!({ "keys": [encode(&key.into())] })).await["entries"][0]
            .clone()
    }

    pub async fn account(&self, key: &Key) -> AccountEntry {
        let entry = self.entry(LedgerKeyAccount { account_id: key.account() }).await;
        let LedgerEntryData::Account(account) = decode(&entry["xdr"]) else { panic!("{entry}") };
        account
    }

    /// The source's next transaction, at the lowest fee.
    pub async fn transaction(&self, source: &Key, operations: &[Operation]) -> Transaction {
        Transaction {
            source_account: source.account().into(),
            fee: 100 * operations.len() as u32,
            seq_num: SequenceNumber(self.account(source).await.seq_num.0 + 1),
            operations: list(operations.to_vec()),
            ..Transaction::default()
        }
    }

    /// A payment of one stroop to the source itself.
    pub async fn trivial(&self, source: &Key) -> Transaction {
        self.transaction(source, &[payment(source, Asset::Native, 1)]).await
    }

    pub async fn simulate(&self, operation: &Operation) -> Value {
        let tx = Transaction { operations: list([operation.clone()]), ..Transaction::default() };
        self.rpc("simulateTransaction", json!({ "transaction": encode(&signed_by(&tx, &[])) }))
            .await
    }

    /// A Soroban transaction with its simulated resources and authorization.
    pub async fn prepare(&self, source: &Key, mut operation: Operation) -> Transaction {
        let mut tx = self.transaction(source, &[operation.clone()]).await;
        let params = json!({ "transaction": encode(&signed_by(&tx, &[])) });
        let simulated = self.rpc("simulateTransaction", params).await;
        assert!(simulated["error"].is_null(), "{}", simulated["error"]);
        if let OperationBody::InvokeHostFunction(call) = &mut operation.body {
            call.auth =
                list(simulated["results"][0]["auth"].as_array().unwrap().iter().map(decode));
        }
        let data: SorobanTransactionData = decode(&simulated["transactionData"]);
        tx.fee += u32::try_from(data.resource_fee).unwrap();
        Transaction { ext: TransactionExt::V1(data), operations: list([operation]), ..tx }
    }

    pub async fn send(&self, envelope: &TransactionEnvelope) -> Value {
        self.rpc("sendTransaction", json!({ "transaction": encode(envelope) })).await
    }

    pub async fn queue(&self, envelope: &TransactionEnvelope) {
        let reply = self.send(envelope).await;
        assert_eq!(reply["status"], "PENDING", "{reply}");
        assert_eq!(reply["hash"], hash(envelope));
    }

    pub async fn refusal(&self, envelope: &TransactionEnvelope) -> Code {
        let reply = self.send(envelope).await;
        assert_eq!(reply["status"], "ERROR", "{reply}");
        decode::<TransactionResult>(&reply["errorResultXdr"]).result
    }

    pub async fn find(&self, envelope: &TransactionEnvelope) -> Value {
        self.rpc("getTransaction", json!({ "hash": hash(envelope) })).await
    }

    pub async fn status(&self, envelope: &TransactionEnvelope) -> Value {
        self.find(envelope).await["status"].take()
    }
}

pub struct Net {
    pub devnet: Devnet,
    client: Client,
}

impl Deref for Net {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

pub fn manual() -> DevnetBuilder {
    Devnet::builder().manual_ledgers().channels(0)
}

impl Net {
    /// A devnet and `N` accounts, each with 10,000 XLM and 100 USDC.
    pub async fn start<const N: usize>(builder: DevnetBuilder) -> (Self, [Key; N]) {
        let devnet = builder.start().await.unwrap();
        let keys = std::array::from_fn(|index| Key::new(index as u8 + 1));
        for key in &keys {
            devnet.fund(key.id(), units(100 * USDC)).await.unwrap();
        }
        (Self { client: Client::new(devnet.url()), devnet }, keys)
    }

    /// Sends, closes a ledger, and looks the transaction up.
    pub async fn land(&self, envelope: &TransactionEnvelope) -> Value {
        self.queue(envelope).await;
        self.devnet.close_ledger();
        self.find(envelope).await
    }

    pub async fn run(&self, source: &Key, operation: Operation) -> Value {
        let tx = match operation.body {
            OperationBody::InvokeHostFunction(_) => self.prepare(source, operation).await,
            _ => self.transaction(source, &[operation]).await,
        };
        self.land(&source.sign(&tx)).await
    }

    pub fn usdc(&self, key: &Key) -> i64 {
        self.devnet.usdc_balance(key.id()).units().try_into().unwrap()
    }

    pub fn xlm(&self, key: &Key) -> i64 {
        self.devnet.xlm_balance(key.id()).unwrap()
    }
}
