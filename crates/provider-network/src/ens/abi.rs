//! The little of Ethereum's contract ABI, and of ENS's name encodings, that a name check needs.

use sha3::{Digest as _, Keccak256};

const WORD: usize = 32;

pub(super) type Word = [u8; WORD];
pub(super) type Account = [u8; 20];

pub(super) fn keccak(bytes: impl AsRef<[u8]>) -> Word {
    Keccak256::digest(bytes).into()
}

/// The node by which contracts know a name (ENSIP-1).
pub(super) fn namehash(name: &str) -> Word {
    name.rsplit('.').fold([0; WORD], |parent, label| keccak([parent, keccak(label)].concat()))
}

/// A name as wildcard resolvers take it (ENSIP-10). `None` if a label is too long for that.
pub(super) fn dns_encoded(name: &str) -> Option<Vec<u8>> {
    let mut encoded = Vec::new();
    for label in name.split('.').chain([""]) {
        encoded.push(label.len().try_into().ok()?);
        encoded.extend_from_slice(label.as_bytes());
    }
    Some(encoded)
}

pub(super) enum Argument<'a> {
    Word(Word),
    Bytes(&'a [u8]),
}

pub(super) fn word(number: u64) -> Word {
    let mut word = [0; WORD];
    word[WORD - 8..].copy_from_slice(&number.to_be_bytes());
    word
}

pub(super) fn selector(signature: &str) -> [u8; 4] {
    let [a, b, c, d, ..] = keccak(signature);
    [a, b, c, d]
}

pub(super) fn call(signature: &str, arguments: &[Argument<'_>]) -> Vec<u8> {
    let (mut head, mut tail) = (selector(signature).to_vec(), Vec::new());
    for argument in arguments {
        match argument {
            Argument::Word(word) => head.extend(word),
            Argument::Bytes(bytes) => {
                head.extend(word((arguments.len() * WORD + tail.len()) as u64));
                tail.extend(word(bytes.len() as u64));
                tail.extend_from_slice(bytes);
                tail.resize(tail.len().next_multiple_of(WORD), 0);
            }
        }
    }
    [head, tail].concat()
}

/// The last `N` bytes of the word at `offset`, if the others are zero.
fn narrow<const N: usize>(returned: &[u8], offset: usize) -> Option<[u8; N]> {
    let word: &Word = returned.get(offset..)?.first_chunk()?;
    let (padding, value) = word.split_last_chunk()?;
    padding.iter().all(|byte| *byte == 0).then_some(*value)
}

pub(super) fn account(returned: &[u8]) -> Option<Account> {
    narrow(returned, 0)
}

/// The returned value at `index`, counted from 0.
pub(super) fn number(returned: &[u8], index: usize) -> Option<u64> {
    narrow(returned, index * WORD).map(u64::from_be_bytes)
}

/// A returned `bytes` or `string`.
pub(super) fn bytes(returned: &[u8]) -> Option<&[u8]> {
    let value = returned.get(usize::try_from(number(returned, 0)?).ok()?..)?;
    value.get(WORD..)?.get(..usize::try_from(number(value, 0)?).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_signatures_hash_as_the_standards_say() {
        assert_eq!(
            hex::encode(namehash("foo.eth")),
            "de9b09fd7c5f901e23a3f19fecc54828e9c848539801e86591bd9801b019f84f"
        );
        assert_eq!(hex::encode(selector("resolve(bytes,bytes)")), "9061b923");
        assert_eq!(dns_encoded("a.eth").unwrap(), b"\x01a\x03eth\0");
    }

    #[test]
    fn a_length_or_offset_beyond_the_answer_is_refused() {
        let encoded = &call("f(bytes)", &[Argument::Bytes(b"abc")])[4..];
        assert_eq!(bytes(encoded), Some(&b"abc"[..]));
        assert_eq!(bytes(&encoded[..66]), None);
        assert_eq!(bytes(&[word(u64::MAX), word(0)].concat()), None);
        assert_eq!(bytes(&[word(32), word(u64::MAX)].concat()), None);
        assert_eq!(bytes(&[]), None);
    }
}
