//! JSON that has been read, in about the memory of its text.

use std::fmt;

use serde::{Serialize, Serializer};
use serde_json::{Number, Value};

use super::tape::{self, Kind, OFFSET_BYTES, Offset, Tape};

/// A read-only JSON document. It takes about as much memory as its text, and at most 2.25 times
/// as much, where a [`Value`] can take a hundred times.
///
/// ```
/// use stellar_agent_protocol::json::Document;
///
/// let input = Document::parse_exact(br#"{"width": 60.0, "tags": ["a"]}"#)?;
/// assert_eq!(input.root().get("width").as_number(), Some(60.into()));
/// # Ok::<(), stellar_agent_protocol::JsonError>(())
/// ```
pub struct Document(pub(super) Vec<u8>);

impl Document {
    /// Only for checks, which refuse what is too deep to be copied whole.
    pub(crate) fn of(value: &Value) -> Self {
        let mut tape = Tape::default();
        tape.value(value, 0);
        Self(tape.bytes)
    }

    /// The outermost value.
    pub fn root(&self) -> Node<'_> {
        tape::at(&self.0, 0)
    }
}

/// One value in a [`Document`]. It serializes as its [`Value`] would.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub(crate) kind: Kind,
    /// How many items or members it has.
    pub(crate) children: usize,
    pub(super) payload: &'a [u8],
}

impl<'a> Node<'a> {
    pub(crate) const NULL: Self = Self { kind: Kind::Null, children: 0, payload: &[] };

    /// Whether it is `null`.
    pub fn is_null(self) -> bool {
        self.kind == Kind::Null
    }

    /// Whether it is an array.
    pub fn is_array(self) -> bool {
        self.kind == Kind::Array
    }

    /// Whether it is an object.
    pub fn is_object(self) -> bool {
        self.kind == Kind::Object
    }

    /// Its value, if it is a boolean.
    pub fn as_bool(self) -> Option<bool> {
        (self.kind == Kind::Bool).then_some(!self.payload.is_empty())
    }

    /// Its value, if it is a number.
    pub fn as_number(self) -> Option<Number> {
        tape::number(self.kind, self.payload)
    }

    /// Its text, if it is a string. This takes time in proportion to the text.
    pub fn as_str(self) -> Option<&'a str> {
        (self.kind == Kind::String).then(|| self.text())
    }

    pub(crate) fn text(self) -> &'a str {
        str::from_utf8(self.payload).expect("a string on the tape was copied from a `str`")
    }

    pub(crate) fn text_bytes(self) -> usize {
        if self.kind == Kind::String { self.payload.len() } else { 0 }
    }

    /// No two nodes of a document share it, since each payload follows a head of its own.
    pub(crate) fn address(self) -> usize {
        self.payload.as_ptr().addr()
    }

    /// An array's items. Any other value has none.
    pub fn items(self) -> impl Iterator<Item = Self> {
        Items::of(self)
    }

    /// An object's members, by key. Any other value has none.
    pub fn members(self) -> impl Iterator<Item = (&'a str, Self)> {
        Members::of(self).map(|(key, member)| (key.text(), member))
    }

    /// An object's member, or `null` if there is none.
    pub fn get(self, key: &str) -> Self {
        self.find(key).unwrap_or(Self::NULL)
    }

    pub(crate) fn find(self, key: &str) -> Option<Self> {
        let name = |entry: &_| tape::at(self.payload, Offset::from_ne_bytes(*entry)).payload;
        let found = self.index().binary_search_by_key(&key.as_bytes(), name).ok()?;
        Some(self.member(self.index()[found]).1)
    }

    pub(super) fn index(self) -> &'a [IndexEntry] {
        let bytes = if self.is_object() { self.children * OFFSET_BYTES } else { 0 };
        self.payload[self.payload.len() - bytes..].as_chunks().0
    }

    pub(super) fn member(self, entry: IndexEntry) -> (Self, Self) {
        let mut rest = &self.payload[Offset::from_ne_bytes(entry) as usize..];
        (tape::take(&mut rest), tape::take(&mut rest))
    }

    /// A copy that can be changed.
    pub fn to_value(self) -> Value {
        match self.kind {
            Kind::Null => Value::Null,
            Kind::Bool => self.as_bool().into(),
            Kind::Unsigned | Kind::Negative | Kind::Float => self.as_number().into(),
            Kind::String => self.text().into(),
            Kind::Array => self.items().map(Self::to_value).collect(),
            Kind::Object => self.members().map(|(key, member)| (key, member.to_value())).collect(),
        }
    }
}

impl Serialize for Node<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.kind {
            Kind::Null => serializer.serialize_unit(),
            Kind::Bool => self.as_bool().serialize(serializer),
            Kind::Unsigned | Kind::Negative | Kind::Float => self.as_number().serialize(serializer),
            Kind::String => serializer.serialize_str(self.text()),
            Kind::Array => serializer.collect_seq(self.items()),
            Kind::Object => serializer.collect_map(self.members()),
        }
    }
}

/// Its JSON text.
impl fmt::Display for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

// An input stays out of logs.
impl fmt::Debug for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Node").field("kind", &self.kind).finish_non_exhaustive()
    }
}

impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Document").field(&self.root()).finish()
    }
}

type IndexEntry = [u8; OFFSET_BYTES];

pub(crate) struct Items<'a> {
    pub(super) rest: &'a [u8],
    left: usize,
}

impl<'a> Items<'a> {
    pub(crate) fn of(node: Node<'a>) -> Self {
        Self { rest: node.payload, left: if node.is_array() { node.children } else { 0 } }
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Node<'a>;

    fn next(&mut self) -> Option<Node<'a>> {
        self.left = self.left.checked_sub(1)?;
        Some(tape::take(&mut self.rest))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

/// Keys, as string nodes, with their values.
pub(crate) struct Members<'a> {
    object: Node<'a>,
    entries: std::slice::Iter<'a, IndexEntry>,
}

impl<'a> Members<'a> {
    pub(crate) fn of(object: Node<'a>) -> Self {
        Self { object, entries: object.index().iter() }
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = (Node<'a>, Node<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        self.entries.next().map(|entry| self.object.member(*entry))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.entries.size_hint()
    }
}
