/// A parameter or column value. These four kinds mean the same in SQLite and PostgreSQL.
///
/// It has no `Debug`: values hold inputs and signed payments.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    /// SQL `NULL`.
    Null,
    /// `INTEGER` in SQLite, `BIGINT` in PostgreSQL. Booleans are 0 and 1.
    Integer(i64),
    /// `TEXT`.
    Text(&'a str),
    /// `BLOB` in SQLite, `BYTEA` in PostgreSQL.
    Bytes(&'a [u8]),
}

/// Builds the parameters of a statement from anything that converts into a [`Value`].
#[macro_export]
macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::Value::from($value)),*] };
}

impl From<i64> for Value<'_> {
    fn from(value: i64) -> Self {
        Self::Integer(value)
    }
}

impl From<u32> for Value<'_> {
    fn from(value: u32) -> Self {
        Self::Integer(value.into())
    }
}

impl From<bool> for Value<'_> {
    fn from(value: bool) -> Self {
        Self::Integer(value.into())
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(value: &'a str) -> Self {
        Self::Text(value)
    }
}

impl<'a> From<&'a String> for Value<'a> {
    fn from(value: &'a String) -> Self {
        Self::Text(value)
    }
}

impl<'a> From<&'a [u8]> for Value<'a> {
    fn from(value: &'a [u8]) -> Self {
        Self::Bytes(value)
    }
}

impl<'a> From<&'a Vec<u8>> for Value<'a> {
    fn from(value: &'a Vec<u8>) -> Self {
        Self::Bytes(value)
    }
}

impl<'a, const N: usize> From<&'a [u8; N]> for Value<'a> {
    fn from(value: &'a [u8; N]) -> Self {
        Self::Bytes(value)
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// A type that a column can be read as.
pub trait FromColumn<'a>: Sized {
    /// Converts the value, or gives `None` if it is of another kind or out of range.
    fn from_column(value: Value<'a>) -> Option<Self>;
}

impl FromColumn<'_> for i64 {
    fn from_column(value: Value<'_>) -> Option<Self> {
        if let Value::Integer(integer) = value { Some(integer) } else { None }
    }
}

impl FromColumn<'_> for u32 {
    fn from_column(value: Value<'_>) -> Option<Self> {
        i64::from_column(value)?.try_into().ok()
    }
}

impl FromColumn<'_> for u64 {
    fn from_column(value: Value<'_>) -> Option<Self> {
        i64::from_column(value)?.try_into().ok()
    }
}

impl FromColumn<'_> for bool {
    fn from_column(value: Value<'_>) -> Option<Self> {
        i64::from_column(value).map(|integer| integer != 0)
    }
}

impl<'a> FromColumn<'a> for &'a str {
    fn from_column(value: Value<'a>) -> Option<Self> {
        if let Value::Text(text) = value { Some(text) } else { None }
    }
}

impl FromColumn<'_> for String {
    fn from_column(value: Value<'_>) -> Option<Self> {
        <&str>::from_column(value).map(Into::into)
    }
}

impl<'a> FromColumn<'a> for &'a [u8] {
    fn from_column(value: Value<'a>) -> Option<Self> {
        if let Value::Bytes(bytes) = value { Some(bytes) } else { None }
    }
}

impl FromColumn<'_> for Vec<u8> {
    fn from_column(value: Value<'_>) -> Option<Self> {
        <&[u8]>::from_column(value).map(Into::into)
    }
}

impl<const N: usize> FromColumn<'_> for [u8; N] {
    fn from_column(value: Value<'_>) -> Option<Self> {
        <&[u8]>::from_column(value)?.try_into().ok()
    }
}

impl<'a, T: FromColumn<'a>> FromColumn<'a> for Option<T> {
    fn from_column(value: Value<'a>) -> Option<Self> {
        match value {
            Value::Null => Some(None),
            value => T::from_column(value).map(Some),
        }
    }
}
