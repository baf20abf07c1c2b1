//! Strict reading and canonical writing, beyond the vectors.

use serde_json::{Value, json};
use stellar_agent_protocol::json::{self, JsonErrorKind, MAX_DEPTH};
use stellar_agent_protocol::{Digest, binding_hash};

#[test]
fn whole_numbers_reach_integer_fields() {
    let input = json::parse_exact(b"[60.0, -6e1, 1.5e1, -0.0]").unwrap();
    assert_eq!(serde_json::from_value::<(u8, i32, u64, u8)>(input).unwrap(), (60, -60, 15, 0));
}

#[test]
fn any_safe_double_is_accepted_as_programs_print_it() {
    let doubles = (0..20_000_u32)
        .map(|seed| f64::from_le_bytes(Digest::of(seed.to_le_bytes()).0[..8].try_into().unwrap()));
    for value in doubles.filter(|value| value.abs() <= json::MAX_SAFE_INTEGER as f64) {
        for literal in [format!("{value:e}"), format!("{value:.16e}"), json!(value).to_string()] {
            assert_eq!(
                json::parse_exact(literal.as_bytes()).expect(&literal).as_f64(),
                Some(value)
            );
        }
    }
}

#[test]
fn a_built_input_cannot_share_a_hash_through_rounding() {
    for number in [json!(1_u64 << 53), json!(i64::MIN), json!(2_f64.powi(64))] {
        let error = binding_hash("s", &json!({ "a/b": [0, number] })).unwrap_err();
        assert!(error.is_inexact_number());
        assert_eq!(error.pointer(), "/a~1b/1");
    }
}

#[test]
fn large_floats_of_few_digits_arrive_unchanged_with_hashes_of_their_own() {
    let literals = ["6.02e23", "6.02000000000001e23", "-6.02e23", "1e16", "1.79769313486231e308"];
    let hashes = literals.map(|literal| {
        let input = json::parse_exact(literal.as_bytes()).expect(literal);
        assert_eq!(input.as_f64(), literal.parse().ok());
        assert_eq!(json::parse_exact(input.to_string().as_bytes()).unwrap(), input);
        binding_hash("s", &input).unwrap()
    });
    assert_eq!(std::collections::HashSet::from(hashes).len(), literals.len());
}

#[test]
fn canonical_bytes_agree_with_serde_jcs() {
    let every_escape: String = ('\0'..='\u{2030}').collect();
    let value = json!({ "\u{ffff}": [u64::MAX, i64::MIN, 1e-7], "😀": {}, every_escape.clone(): every_escape });
    assert_eq!(json::canonical(&value).unwrap(), serde_jcs::to_vec(&value).unwrap());
}

#[test]
fn a_duplicate_key_is_named() {
    let error = json::parse(br#"{"a": [{"~": 1, "~": 1}]}"#).unwrap_err();
    assert_eq!(error.to_string(), "/a/0/~0: this key appears twice in its object");
}

#[test]
fn a_key_that_serde_json_would_interpret_is_refused() {
    let input = br#"{"n": {"$serde_json::private::RawValue": "9007199254740993"}}"#;
    assert_eq!(
        serde_json::from_slice::<Value>(input).unwrap(),
        json!({ "n": 9_007_199_254_740_993_u64 })
    );
    assert!(matches!(json::parse(input).unwrap_err().kind(), JsonErrorKind::ReservedKey));
}

#[test]
fn text_is_utf8_with_an_optional_byte_order_mark() {
    assert_eq!(json::parse_exact("\u{feff}[1.5]".as_bytes()).unwrap(), json!([1.5]));
    assert_eq!(json::parse(b"{\"a\": \"\xff\"}").unwrap_err().pointer(), "/a");
}

#[test]
fn depth_is_limited() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    let deepest = json::parse(nested(MAX_DEPTH).as_bytes()).unwrap();
    assert!(binding_hash("s", &deepest).is_ok());
    assert!(json::canonical(&json!([deepest])).is_err());
    for depth in [MAX_DEPTH + 1, 1_000_000] {
        assert!(matches!(
            json::parse(nested(depth).as_bytes()).unwrap_err().kind(),
            JsonErrorKind::TooDeep
        ));
    }
}

#[test]
fn errors_do_not_carry_long_keys_or_terminal_escapes() {
    let input = format!(r#"{{"\u001b[2J": {{"{}": 1e400}}}}"#, "k".repeat(100_000));
    let error = json::parse(input.as_bytes()).unwrap_err();
    assert_eq!(error.pointer(), "/\u{1b}[2J");
    assert!(!error.to_string().contains('\u{1b}'));
}
