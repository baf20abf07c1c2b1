//! Whether a number survives being read as a double.

use serde_json::Number;

use super::{JsonErrorKind, MAX_SAFE_INTEGER};

/// Enough significant digits to name any double, and what `%.17g` prints.
const MAX_DIGITS: usize = 17;
/// Two decimals of this many significant digits never share a normal double.
const SURE_DIGITS: usize = f64::DIGITS as usize;

pub(super) fn is_safe(number: &Number) -> bool {
    number.as_f64().is_some_and(|value| value.abs() <= MAX_SAFE_INTEGER as f64)
}

/// Whether no other number that an input may hold shares this one's canonical form. Past the safe
/// integers that is so for a float of few digits, such as `6.02e23`; more digits are the mark of
/// an integer that some reader has rounded.
pub(super) fn is_distinct(number: &Number) -> bool {
    let is_short = |value: f64| digits(format!("{value:e}").as_bytes()).count() <= SURE_DIGITS;
    is_safe(number) || (number.is_f64() && number.as_f64().is_some_and(is_short))
}

/// The number that `literal` was read as, if that is what its sender meant. A safe whole
/// number becomes an integer, however it was written.
pub(super) fn exact(literal: &[u8], value: f64) -> Result<Number, JsonErrorKind> {
    let number = Number::from_f64(value).ok_or(JsonErrorKind::NumberTooLarge)?;
    if !is_safe(&number) {
        let is_float = literal.iter().any(|byte| matches!(byte, b'.' | b'e' | b'E'));
        let is_kept = is_float && digits(literal).count() <= SURE_DIGITS;
        return is_kept.then_some(number).ok_or(JsonErrorKind::NumberTooLarge);
    }
    if !is_spelling_of(literal, value) {
        return Err(JsonErrorKind::NumberTooPrecise);
    }
    Ok(if value.fract() == 0.0 { Number::from(value as i64) } else { number })
}

/// Whether printing `value` can give the digits of `literal`: in its shortest form, or rounded to
/// as many digits as the literal has. `value` is the double nearest to the literal, so their
/// exponents agree when their digits do.
fn is_spelling_of(literal: &[u8], value: f64) -> bool {
    let has_same_digits = |printed: String| digits(printed.as_bytes()).eq(digits(literal));
    match digits(literal).count() {
        0 => true,
        count if count <= SURE_DIGITS && value.is_normal() => true,
        count if count <= MAX_DIGITS => {
            has_same_digits(format!("{value:e}"))
                || has_same_digits(format!("{value:.*e}", count - 1))
        }
        _ => false,
    }
}

/// The significant digits of a decimal: `-0.0120e5` gives `12`.
fn digits(literal: &[u8]) -> impl Iterator<Item = &u8> {
    let mantissa = literal.split(|byte| matches!(byte, b'e' | b'E')).next().unwrap_or(literal);
    let is_significant = |byte: &u8| matches!(byte, b'1'..=b'9');
    let start = mantissa.iter().position(is_significant).unwrap_or(0);
    let end = mantissa.iter().rposition(is_significant).map_or(0, |last| last + 1);
    mantissa[start..end].iter().filter(|byte| byte.is_ascii_digit())
}

/// The number literals of a JSON text, in order. `serde_json` hands over only their values.
pub(super) struct Literals<'a>(pub(super) &'a [u8]);

impl<'a> Iterator for Literals<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let mut at = 0;
        let mut in_string = false;
        loop {
            match self.0.get(at)? {
                b'"' => in_string = !in_string,
                b'\\' => at += 1,
                b'-' | b'0'..=b'9' if !in_string => break,
                _ => {}
            }
            at += 1;
        }
        let rest = &self.0[at..];
        let is_numeric =
            |byte: &&u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
        let (literal, rest) = rest.split_at(rest.iter().take_while(is_numeric).count());
        self.0 = rest;
        Some(literal)
    }
}
