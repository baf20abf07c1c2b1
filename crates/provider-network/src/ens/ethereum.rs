//! Reading contracts at one block of Ethereum mainnet.

use std::time::Duration;

use serde_json::{Value, json};
use stellar_agent_transport::{HttpClient, Limits, http};
use url::Url;

use super::abi::{self, Account};

const LIMITS: Limits = Limits { deadline: Duration::from_secs(5), max_body: 1 << 20 };
const MAINNET: u64 = 1;
/// How a resolver reverts to send its caller to a gateway (EIP-3668).
const OFFCHAIN_LOOKUP: &str = "OffchainLookup(address,string[],bytes,bytes4,bytes)";

/// Why a name could not be read. Providers see it, so it quotes neither the RPC's URL, which often
/// holds an API key, nor its words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum ReadError {
    #[error("this network has no Ethereum RPC; ask its operator to configure one")]
    NoRpc,
    #[error("the Ethereum RPC gave no usable answer in time; check again later")]
    Unreachable,
    #[error("the Ethereum RPC answered with HTTP {0}; check again later")]
    Status(u16),
    #[error("the Ethereum RPC serves chain {0}, not mainnet; tell the network's operator")]
    WrongChain(u64),
    #[error("the Ethereum RPC or the name's resolver refused a read (error {0})")]
    Refused(i64),
    #[error("the records are served off-chain (CCIP-Read), which is not followed")]
    Offchain,
    #[error("the Ethereum RPC or the name's resolver gave a malformed answer")]
    Malformed,
}

/// The chain as of its latest block, so that all reads of one check agree.
pub(super) struct Block<'a> {
    client: &'a HttpClient,
    rpc: &'a Url,
    number: u64,
    /// Seconds since the Unix epoch.
    pub time: u64,
}

impl<'a> Block<'a> {
    pub async fn latest(client: &'a HttpClient, rpc: &'a Url) -> Result<Self, ReadError> {
        let (chain, block) = tokio::try_join!(
            ask(client, rpc, "eth_chainId", json!([])),
            ask(client, rpc, "eth_getBlockByNumber", json!(["latest", false])),
        )?;
        // Test networks have a registry at the same address, where anyone can take any name.
        match quantity(&chain)? {
            MAINNET => {}
            other => return Err(ReadError::WrongChain(other)),
        }
        let (number, time) = (quantity(&block["number"])?, quantity(&block["timestamp"])?);
        Ok(Self { client, rpc, number, time })
    }

    pub async fn call(&self, to: Account, data: &[u8]) -> Result<Vec<u8>, ReadError> {
        let params =
            json!([{ "to": to_hex(&to), "data": to_hex(data) }, format!("{:#x}", self.number)]);
        let returned = ask(self.client, self.rpc, "eth_call", params).await?;
        hex::decode(digits(&returned)?).map_err(|_| ReadError::Malformed)
    }
}

async fn ask(
    client: &HttpClient,
    rpc: &Url,
    method: &str,
    params: Value,
) -> Result<Value, ReadError> {
    let body = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    let request = http::Request::post(rpc.as_str())
        .header(http::header::CONTENT_TYPE, "application/json")
        .body(body.to_string().into())
        .map_err(|_| ReadError::Unreachable)?;
    let response = client.send(request, LIMITS).await.map_err(|_| ReadError::Unreachable)?;
    if !response.status().is_success() {
        return Err(ReadError::Status(response.status().as_u16()));
    }
    let answer: Value =
        serde_json::from_slice(response.body()).map_err(|_| ReadError::Malformed)?;
    let error = &answer["error"];
    if error.is_null() {
        return Ok(answer["result"].clone());
    }
    let lookup = to_hex(&abi::selector(OFFCHAIN_LOOKUP));
    Err(match error["data"].as_str() {
        Some(revert) if revert.starts_with(&lookup) => ReadError::Offchain,
        _ => error["code"].as_i64().map_or(ReadError::Malformed, ReadError::Refused),
    })
}

fn to_hex(bytes: &[u8]) -> String {
    format!("0x{}", hex::encode(bytes))
}

fn digits(value: &Value) -> Result<&str, ReadError> {
    value.as_str().and_then(|text| text.strip_prefix("0x")).ok_or(ReadError::Malformed)
}

fn quantity(value: &Value) -> Result<u64, ReadError> {
    u64::from_str_radix(digits(value)?, 16).map_err(|_| ReadError::Malformed)
}
