//! Reads a name's records and lifetime from the ENS contracts.

use super::{
    abi::{self, Account, Argument, Word},
    ethereum::{Block, ReadError},
};

const NAME_WRAPPER: Account =
    *b"\xd4\x41\x6b\x13\xd2\xb3\xa9\xab\xae\x7a\xcd\x5d\x6c\x2b\xbd\xbe\x25\x68\x64\x01";
const NOBODY: Account = [0; 20];
/// The wrapper's fuse that frees a subname from its parent, and makes it end at its own expiry.
const PARENT_CANNOT_CONTROL: u64 = 1 << 16;
const STELLAR_COIN_TYPE: u64 = 148;
const RESOLVE: &str = "resolve(bytes,bytes)";

pub(super) const ORIGINS_KEY: &str = "org.x402.origins";
pub(super) const PAYTO_KEY: &str = "org.x402.payto";

/// What the chain says of a name. Times are seconds since the Unix epoch.
#[derive(Clone, Debug, Default)]
pub(super) struct Records {
    pub now: u64,
    /// When its second-level `.eth` name expires; 0 if that was never registered.
    pub registered_until: u64,
    /// The earliest end of a wrapped subname on its path. Subnames have no grace period.
    pub subname_until: Option<u64>,
    pub parent_can_control: bool,
    pub extended_resolver: bool,
    pub origins: String,
    pub payto: String,
    /// An account's public key, or empty.
    pub stellar_address: Vec<u8>,
}

/// The ENS contracts at one block.
pub(super) struct Ens<'a> {
    pub block: Block<'a>,
    pub registry: Account,
}

impl Ens<'_> {
    async fn look_up(&self, signature: &str, name: &str) -> Result<Account, ReadError> {
        let call = abi::call(signature, &[Argument::Word(abi::namehash(name))]);
        account(&self.block.call(self.registry, &call).await?)
    }
}

/// Reads `name`, which is normalized and ends in `.eth`.
pub(super) async fn read(ens: &Ens<'_>, name: &str) -> Result<Records, ReadError> {
    let parents = name.match_indices('.').map(|(dot, _)| &name[dot + 1..]);
    let path: Vec<&str> = [name].into_iter().chain(parents).collect();
    let [subnames @ .., second_level, eth] = &path[..] else { return Err(ReadError::Malformed) };

    let registrar = ens.look_up("owner(bytes32)", eth).await?;
    let label = abi::keccak(second_level.strip_suffix(".eth").unwrap_or(second_level));
    let expires = abi::call("nameExpires(uint256)", &[Argument::Word(label)]);
    let registered_until = number(&ens.block.call(registrar, &expires).await?, 0)?;

    let mut records = Records { now: ens.block.time, registered_until, ..Records::default() };
    for subname in subnames {
        match own_expiry(ens, subname).await? {
            Some(end) => {
                records.subname_until = Some(end.min(records.subname_until.unwrap_or(end)))
            }
            None => records.parent_can_control = true,
        }
    }
    if let Some(resolver) = Resolver::find(ens, name, &path[..path.len() - 1]).await? {
        records.extended_resolver = resolver.extended;
        (records.origins, records.payto, records.stellar_address) = tokio::try_join!(
            resolver.text(ORIGINS_KEY),
            resolver.text(PAYTO_KEY),
            resolver.record("addr(bytes32,uint256)", Argument::Word(abi::word(STELLAR_COIN_TYPE))),
        )?;
    }
    Ok(records)
}

/// When a subname ends, unless it lives as long as its parent allows.
async fn own_expiry(ens: &Ens<'_>, subname: &str) -> Result<Option<u64>, ReadError> {
    if ens.look_up("owner(bytes32)", subname).await? != NAME_WRAPPER {
        return Ok(None);
    }
    let get_data = abi::call("getData(uint256)", &[Argument::Word(abi::namehash(subname))]);
    let data = ens.block.call(NAME_WRAPPER, &get_data).await?;
    let (owner, fuses, expiry) = (account(&data)?, number(&data, 1)?, number(&data, 2)?);
    // Past the expiry the wrapper hides the fuses, and shows that this one was burnt by hiding the owner.
    Ok((fuses & PARENT_CANNOT_CONTROL != 0 || owner == NOBODY).then_some(expiry))
}

struct Resolver<'a> {
    ens: &'a Ens<'a>,
    address: Account,
    name: &'a str,
    extended: bool,
}

impl<'a> Resolver<'a> {
    /// The nearest resolver on `path`. A parent's counts only if it takes wildcards (ENSIP-10).
    async fn find(
        ens: &'a Ens<'a>,
        name: &'a str,
        path: &[&str],
    ) -> Result<Option<Self>, ReadError> {
        for holder in path {
            let address = ens.look_up("resolver(bytes32)", holder).await?;
            if address == NOBODY {
                continue;
            }
            let mut interface = Word::default();
            interface[..4].copy_from_slice(&abi::selector(RESOLVE));
            let supports = abi::call("supportsInterface(bytes4)", &[Argument::Word(interface)]);
            let extended = number(&ens.block.call(address, &supports).await?, 0)? == 1;
            return Ok((extended || *holder == name).then_some(Self {
                ens,
                address,
                name,
                extended,
            }));
        }
        Ok(None)
    }

    async fn text(&self, key: &str) -> Result<String, ReadError> {
        let text = self.record("text(bytes32,string)", Argument::Bytes(key.as_bytes())).await?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    }

    async fn record(&self, signature: &str, key: Argument<'_>) -> Result<Vec<u8>, ReadError> {
        let call = abi::call(signature, &[Argument::Word(abi::namehash(self.name)), key]);
        if !self.extended {
            return bytes(&self.ens.block.call(self.address, &call).await?);
        }
        let name = abi::dns_encoded(self.name).ok_or(ReadError::Malformed)?;
        let resolve = abi::call(RESOLVE, &[Argument::Bytes(&name), Argument::Bytes(&call)]);
        bytes(&bytes(&self.ens.block.call(self.address, &resolve).await?)?)
    }
}

fn account(returned: &[u8]) -> Result<Account, ReadError> {
    abi::account(returned).ok_or(ReadError::Malformed)
}

fn number(returned: &[u8], index: usize) -> Result<u64, ReadError> {
    abi::number(returned, index).ok_or(ReadError::Malformed)
}

fn bytes(returned: &[u8]) -> Result<Vec<u8>, ReadError> {
    abi::bytes(returned).map(<[u8]>::to_vec).ok_or(ReadError::Malformed)
}
