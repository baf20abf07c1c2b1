//! How a [`Document`](super::Document) lies in memory.
//!
//! A value is a head and a payload. The head is a LEB128 number that holds the payload's length and
//! the [`Kind`]; for an array or object, a second one counts the children. An array's payload is
//! its items. An object's is each key and its value, and then the keys' offsets in sorted order.

use serde_json::{Number, Value};

use super::{MAX_DEPTH, Node};

const KIND_BITS: usize = 3;

/// A child's place in its parent's payload.
pub(super) type Offset = u32;
pub(super) const OFFSET_BYTES: usize = size_of::<Offset>();

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Null,
    Bool,
    Unsigned,
    Negative,
    Float,
    String,
    Array,
    Object,
}

impl Kind {
    const ALL: [Self; 1 << KIND_BITS] = {
        use Kind::*;
        [Null, Bool, Unsigned, Negative, Float, String, Array, Object]
    };

    fn has_children(self) -> bool {
        matches!(self, Self::Array | Self::Object)
    }
}

pub(super) fn offset(bytes: usize) -> Offset {
    bytes.try_into().expect("no array or object takes 4 GiB")
}

/// Takes the first value off `tape`.
#[inline]
pub(super) fn take<'a>(tape: &mut &'a [u8]) -> Node<'a> {
    let head = take_leb128(tape);
    let kind = Kind::ALL[head % Kind::ALL.len()];
    let children = if kind.has_children() { take_leb128(tape) } else { 0 };
    let payload;
    (payload, *tape) = tape.split_at(head >> KIND_BITS);
    Node { kind, children, payload }
}

#[inline]
pub(super) fn at(tape: &[u8], offset: Offset) -> Node<'_> {
    take(&mut &tape[offset as usize..])
}

#[inline]
fn take_leb128(tape: &mut &[u8]) -> usize {
    let (mut number, mut shift) = (0, 0);
    loop {
        let byte = tape[0];
        *tape = &tape[1..];
        number |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return number;
        }
        shift += 7;
    }
}

pub(super) fn number(kind: Kind, payload: &[u8]) -> Option<Number> {
    let word = || payload.iter().fold(0, |word, byte| word << 8 | u64::from(*byte));
    match kind {
        Kind::Unsigned => Some(word().into()),
        Kind::Negative => Some((!word() as i64).into()),
        Kind::Float => Number::from_f64(f64::from_bits(word())),
        _ => None,
    }
}

/// Where an array or object that is still being written began.
#[derive(Clone, Copy)]
pub(super) struct Open {
    start: usize,
    first_key: usize,
}

#[derive(Default)]
pub(super) struct Tape {
    pub(super) bytes: Vec<u8>,
    /// The keys of every open object, outermost first.
    keys: Vec<Offset>,
}

impl Tape {
    /// Room for the worst case, `[0.1,0.1,…]`. Pages that stay unused cost nothing, whereas
    /// growing would leave copies behind in the allocator.
    pub(super) fn for_text(text: &[u8]) -> Self {
        Self { bytes: Vec::with_capacity(text.len() / 4 * 9 + 16), keys: Vec::new() }
    }

    fn leb128(&mut self, mut number: usize) {
        while number >= 0x80 {
            self.bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.bytes.push(number as u8);
    }

    fn scalar(&mut self, kind: Kind, payload: &[u8]) {
        self.leb128(payload.len() << KIND_BITS | kind as usize);
        self.bytes.extend_from_slice(payload);
    }

    fn word(&mut self, kind: Kind, word: u64) {
        self.scalar(kind, &word.to_be_bytes()[word.leading_zeros() as usize / 8..]);
    }

    pub(super) fn null(&mut self) {
        self.scalar(Kind::Null, &[]);
    }

    pub(super) fn bool(&mut self, value: bool) {
        self.word(Kind::Bool, value.into());
    }

    pub(super) fn string(&mut self, text: &str) {
        self.scalar(Kind::String, text.as_bytes());
    }

    pub(super) fn number(&mut self, number: &Number) {
        match (number.as_u64(), number.as_i64(), number.as_f64()) {
            (Some(unsigned), ..) => self.word(Kind::Unsigned, unsigned),
            (_, Some(negative), _) => self.word(Kind::Negative, !negative as u64),
            (.., Some(float)) => self.word(Kind::Float, float.to_bits()),
            _ => self.null(),
        }
    }

    pub(super) fn open(&self) -> Open {
        Open { start: self.bytes.len(), first_key: self.keys.len() }
    }

    /// Writes a key of `object`, and tells where on the tape.
    pub(super) fn key(&mut self, object: Open, key: &str) -> usize {
        let place = self.bytes.len();
        self.keys.push(offset(place - object.start));
        self.string(key);
        place
    }

    pub(super) fn key_at(&self, place: usize) -> &str {
        at(&self.bytes[place..], 0).as_str().unwrap_or_default()
    }

    /// Sorts the keys that `object` has so far, and gives the place of the first that repeats
    /// another. Unlike a set of the keys, this takes no memory.
    pub(super) fn sort_keys(&mut self, object: Open) -> Option<usize> {
        let (members, keys) = (&self.bytes[object.start..], &mut self.keys[object.first_key..]);
        let name = |key: Offset| at(members, key).payload;
        keys.sort_unstable_by_key(|key| (name(*key), *key));
        let repeats = keys.windows(2).filter(|pair| name(pair[0]) == name(pair[1]));
        repeats.map(|pair| object.start + pair[1] as usize).min()
    }

    /// Forgets the keys of an object that cannot be finished.
    pub(super) fn abandon(&mut self, object: Open) {
        self.keys.truncate(object.first_key);
    }

    /// Follows [`sort_keys`](Self::sort_keys).
    pub(super) fn close_object(&mut self, object: Open) {
        let members = self.keys.len() - object.first_key;
        self.bytes.extend(self.keys.drain(object.first_key..).flat_map(Offset::to_ne_bytes));
        self.close(object, Kind::Object, members);
    }

    pub(super) fn close_array(&mut self, array: Open, items: usize) {
        self.close(array, Kind::Array, items);
    }

    /// The head is known last, and moved to the front. So a byte moves once for each level above
    /// it, which is the price of heads that are no longer than the brackets they replace.
    fn close(&mut self, open: Open, kind: Kind, children: usize) {
        let end = self.bytes.len();
        self.leb128((end - open.start) << KIND_BITS | kind as usize);
        self.leb128(children);
        let head_bytes = self.bytes.len() - end;
        self.bytes[open.start..].rotate_right(head_bytes);
    }

    /// What lies deeper than [`MAX_DEPTH`] becomes `null`, which is still too deep for any check.
    pub(super) fn value(&mut self, value: &Value, depth: usize) {
        let open = self.open();
        match value {
            _ if depth > MAX_DEPTH => self.null(),
            Value::Null => self.null(),
            Value::Bool(value) => self.bool(*value),
            Value::Number(number) => self.number(number),
            Value::String(text) => self.string(text),
            Value::Array(items) => {
                items.iter().for_each(|item| self.value(item, depth + 1));
                self.close_array(open, items.len());
            }
            Value::Object(members) => {
                for (key, member) in members {
                    self.key(open, key);
                    self.value(member, depth + 1);
                }
                self.sort_keys(open);
                self.close_object(open);
            }
        }
    }
}
