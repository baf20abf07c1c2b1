//! Reading I-JSON.

use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Number, Value};

use super::number::{self, Literals};
use super::tape::{Open, Tape};
use super::{Document, JsonError, JsonErrorKind, MAX_BYTES, MAX_DEPTH};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const RESERVED_KEY_PREFIX: &str = "$serde_json::private::";

/// Reads I-JSON: UTF-8, unique keys, no lone surrogate, nested at most [`MAX_DEPTH`] deep. A
/// leading byte order mark is ignored, as RFC 8259 allows.
pub fn parse(bytes: &[u8]) -> Result<Value, JsonError> {
    Ok(Document::parse(bytes)?.root().to_value())
}

/// Reads a job's input: as [`parse`], and every number is kept unchanged or refused.
///
/// `0.1`, `1.50`, `6.02e23` and `0.10000000000000001` (how `%.17g` prints 0.1) are accepted. `60.0`
/// and `6e1` become the integer 60. `9007199254740993`, `1e400`, `1e-400` and
/// `0.1234567890123456789` are refused.
pub fn parse_exact(bytes: &[u8]) -> Result<Value, JsonError> {
    Ok(Document::parse_exact(bytes)?.root().to_value())
}

impl Document {
    /// Reads by the rules of [`parse`].
    pub fn parse(bytes: &[u8]) -> Result<Self, JsonError> {
        read(bytes, false)
    }

    /// Reads by the rules of [`parse_exact`].
    pub fn parse_exact(bytes: &[u8]) -> Result<Self, JsonError> {
        read(bytes, true)
    }
}

fn read(bytes: &[u8], exact: bool) -> Result<Document, JsonError> {
    if bytes.len() > MAX_BYTES {
        return Err(JsonErrorKind::TooLong.into());
    }
    let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
    let mut reader = Reader {
        tape: Tape::for_text(bytes),
        literals: exact.then_some(Literals(bytes)),
        integers_passed: 0,
        depth: 0,
        refusal: None,
        path: Vec::new(),
    };
    let mut deserializer = serde_json::Deserializer::from_slice(bytes);
    let read = (&mut reader).deserialize(&mut deserializer);
    read.and_then(|()| deserializer.end()).map_err(|error| {
        let kind = reader.refusal.unwrap_or_else(|| classify(error));
        reader.path.iter().fold(kind.into(), |error: JsonError, key| error.within(key))
    })?;
    Ok(Document(reader.tape.bytes))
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
    tape: Tape,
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

    fn integer<E: de::Error>(&mut self, integer: Number) -> Result<(), E> {
        if self.literals.is_some() && !number::is_safe(&integer) {
            return Err(self.refuse(JsonErrorKind::NumberTooLarge));
        }
        self.integers_passed += 1;
        self.tape.number(&integer);
        Ok(())
    }

    fn members<'de, A: MapAccess<'de>>(
        &mut self,
        object: Open,
        mut access: A,
    ) -> Result<(), A::Error> {
        while let Some((place, is_reserved)) = access.next_key_seed(Key(&mut self.tape, object))? {
            let member = if is_reserved {
                Err(self.refuse(JsonErrorKind::ReservedKey))
            } else {
                access.next_value_seed(&mut *self)
            };
            member.inspect_err(|_| self.path.push(self.tape.key_at(place).to_owned()))?;
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Reader<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Reader<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.tape.null();
        Ok(())
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.tape.bool(value);
        Ok(())
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<(), E> {
        self.tape.string(value);
        Ok(())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.integer(value.into())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.integer(value.into())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        let Some(literals) = &mut self.literals else {
            self.tape.value(&value.into(), 0);
            return Ok(());
        };
        literals
            .nth(std::mem::take(&mut self.integers_passed))
            .ok_or(JsonErrorKind::NumberTooPrecise)
            .and_then(|literal| number::exact(literal, value))
            .map(|number| self.tape.number(&number))
            .map_err(|kind| self.refuse(kind))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<(), A::Error> {
        self.descend()?;
        let (array, mut items) = (self.tape.open(), 0);
        while let Some(()) = access
            .next_element_seed(&mut *self)
            .inspect_err(|_| self.path.push(items.to_string()))?
        {
            items += 1;
        }
        self.tape.close_array(array, items);
        self.depth -= 1;
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, access: A) -> Result<(), A::Error> {
        self.descend()?;
        let object = self.tape.open();
        let mut read = self.members(object, access);
        // A repeated key is found late, but it came before whatever stopped the reading.
        if let Some(repeat) = self.tape.sort_keys(object) {
            self.path = vec![self.tape.key_at(repeat).to_owned()];
            read = Err(self.refuse(JsonErrorKind::DuplicateKey));
        }
        read.inspect_err(|_| self.tape.abandon(object))?;
        self.tape.close_object(object);
        self.depth -= 1;
        Ok(())
    }
}

/// Puts an object's key on the tape. Gives its place, and whether it is reserved.
struct Key<'a>(&'a mut Tape, Open);

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = (usize, bool);

    fn deserialize<D: de::Deserializer<'de>>(self, keys: D) -> Result<Self::Value, D::Error> {
        keys.deserialize_str(self)
    }
}

impl Visitor<'_> for Key<'_> {
    type Value = (usize, bool);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<Self::Value, E> {
        Ok((self.0.key(self.1, key), key.starts_with(RESERVED_KEY_PREFIX)))
    }
}
