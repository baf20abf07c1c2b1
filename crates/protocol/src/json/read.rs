//! Reading I-JSON.

use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Number, Value, map::Entry};

use super::number::{self, Literals};
use super::{JsonError, JsonErrorKind, MAX_DEPTH};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const RESERVED_KEY_PREFIX: &str = "$serde_json::private::";

/// Reads I-JSON: UTF-8, unique keys, no lone surrogate, nested at most [`MAX_DEPTH`] deep. A
/// leading byte order mark is ignored, as RFC 8259 allows.
pub fn parse(bytes: &[u8]) -> Result<Value, JsonError> {
    read(bytes, false)
}

/// Reads a job's input: as [`parse`], and every number is kept unchanged or refused.
///
/// `0.1`, `1.50`, `6.02e23` and `0.10000000000000001` (how `%.17g` prints 0.1) are accepted. `60.0`
/// and `6e1` become the integer 60. `9007199254740993`, `1e400`, `1e-400` and
/// `0.1234567890123456789` are refused.
pub fn parse_exact(bytes: &[u8]) -> Result<Value, JsonError> {
    read(bytes, true)
}

fn read(bytes: &[u8], exact: bool) -> Result<Value, JsonError> {
    let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
    let mut reader = Reader {
        literals: exact.then_some(Literals(bytes)),
        integers_passed: 0,
        depth: 0,
        refusal: None,
        path: Vec::new(),
    };
    let mut deserializer = serde_json::Deserializer::from_slice(bytes);
    let value = (&mut reader).deserialize(&mut deserializer);
    value.and_then(|value| deserializer.end().map(|()| value)).map_err(|error| {
        let kind = reader.refusal.unwrap_or_else(|| classify(error));
        reader.path.iter().fold(kind.into(), |error: JsonError, key| error.within(key))
    })
}

/// `serde_json` refuses `1e400` itself, and tells that from bad syntax only in its message.
fn classify(error: serde_json::Error) -> JsonErrorKind {
    if error.to_string().starts_with("number out of range") {
        JsonErrorKind::NumberTooLarge
    } else {
        JsonErrorKind::Syntax(error)
    }
}

struct Reader<'a> {
    /// Present when numbers must be exact. It advances only on meeting a float, so most inputs
    /// are scanned once.
    literals: Option<Literals<'a>>,
    /// Numbers read since `literals` last advanced.
    integers_passed: usize,
    depth: usize,
    refusal: Option<JsonErrorKind>,
    /// The keys around a fault, innermost first, gathered as the error travels up.
    path: Vec<String>,
}

impl Reader<'_> {
    fn refuse<E: de::Error>(&mut self, kind: JsonErrorKind) -> E {
        self.refusal = Some(kind);
        E::custom("refused")
    }

    fn descend<E: de::Error>(&mut self) -> Result<(), E> {
        self.depth += 1;
        if self.depth > MAX_DEPTH { Err(self.refuse(JsonErrorKind::TooDeep)) } else { Ok(()) }
    }

    fn integer<E: de::Error>(&mut self, integer: Number) -> Result<Value, E> {
        if self.literals.is_some() && !number::is_safe(&integer) {
            return Err(self.refuse(JsonErrorKind::NumberTooLarge));
        }
        self.integers_passed += 1;
        Ok(Value::Number(integer))
    }
}

impl<'de> DeserializeSeed<'de> for &mut Reader<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Reader<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Value, E> {
        self.integer(value.into())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Value, E> {
        self.integer(value.into())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        let Some(literals) = &mut self.literals else { return Ok(value.into()) };
        literals
            .nth(std::mem::take(&mut self.integers_passed))
            .ok_or(JsonErrorKind::NumberTooPrecise)
            .and_then(|literal| number::exact(literal, value))
            .map(Value::Number)
            .map_err(|kind| self.refuse(kind))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        self.descend()?;
        let mut items = Vec::new();
        while let Some(item) = access
            .next_element_seed(&mut *self)
            .inspect_err(|_| self.path.push(items.len().to_string()))?
        {
            items.push(item);
        }
        self.depth -= 1;
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        self.descend()?;
        let mut members = Map::new();
        while let Some(key) = access.next_key::<String>()? {
            let entry = members.entry(key);
            let value = match &entry {
                Entry::Occupied(_) => Err(self.refuse(JsonErrorKind::DuplicateKey)),
                _ if entry.key().starts_with(RESERVED_KEY_PREFIX) => {
                    Err(self.refuse(JsonErrorKind::ReservedKey))
                }
                Entry::Vacant(_) => access.next_value_seed(&mut *self),
            };
            let value = value.inspect_err(|_| self.path.push(entry.key().clone()))?;
            entry.or_insert(value);
        }
        self.depth -= 1;
        Ok(Value::Object(members))
    }
}
