//! Bounded validation. Each costly case must end in a refusal, however fast the machine.

use serde_json::{Map, Value, json};
use stellar_agent_protocol::schema::{MAX_ERRORS, SchemaErrorKind};
use stellar_agent_protocol::{InputError, Schema, json::MAX_DEPTH};

fn validate(schema: Value, value: &Value) -> Result<(), Vec<InputError>> {
    Schema::compile(&schema).expect("the schema compiles").validate(value)
}

fn faults(schema: Value, value: &Value) -> Vec<String> {
    validate(schema, value).expect_err("invalid").iter().map(InputError::to_string).collect()
}

fn assert_too_costly(schema: Value, value: &Value) {
    let faults = faults(schema, value);
    assert!(faults[0].contains("too much work"), "{faults:?}");
}

fn nest(depth: usize, innermost: Value, wrap: impl Fn(Value) -> Value) -> Value {
    (0..depth).fold(innermost, |inner, _| wrap(inner))
}

/// `length` definitions, each made by `link` from a reference to the next.
fn chain(length: usize, last: Value, link: impl Fn(Value) -> Value) -> Value {
    let links =
        (0..length).map(|n| (n.to_string(), link(json!({ "$ref": format!("#/$defs/{}", n + 1) }))));
    let definitions: Map<_, _> = links.chain([(length.to_string(), last)]).collect();
    json!({ "$ref": "#/$defs/0", "$defs": definitions })
}

#[test]
fn faults_name_the_field_and_not_its_value() {
    let schema = json!({
        "properties": {
            "key": { "maxLength": 3 },
            "kind": { "enum": ["a", "b"] },
            "name": { "pattern": "^[a-z]+$" },
            "note": { "anyOf": [{ "type": "object", "required": ["text"] }, { "type": "null" }] },
            "rest": { "unevaluatedItems": false },
            "tags": { "propertyNames": { "maxLength": 1 } },
        },
        "required": ["id"],
        "additionalProperties": false,
    });
    let value = json!({
        "key": "SECRET", "kind": "SECRET", "name": "SECRET", "note": {}, "rest": ["SECRET"],
        "tags": { "SECRET": 1 }, "other": "SECRET",
    });
    let mut faults = faults(schema, &value);
    faults.sort();
    assert_eq!(
        faults,
        [
            "/id: is required",
            "/key: is longer than 3 characters",
            r#"/kind: must be one of ["a","b"]"#,
            "/name: does not match the pattern ^[a-z]+$",
            "/note/text: is required",
            "/other: is not a property that the schema allows",
            "/rest: has items that the schema does not allow",
            "/tags: has a property name that is longer than 1 character",
        ],
    );
}

#[test]
fn many_faults_are_capped_and_all_real() {
    let items = json!({ "type": "array", "items": { "type": "string" } });
    let value = json!({ "a": vec![0; 100_000], "b": "fine" });
    for a in [json!({ "anyOf": [items, { "type": "null" }] }), items] {
        let errors =
            validate(json!({ "properties": { "a": a, "b": { "type": "string" } } }), &value)
                .unwrap_err();
        let pointers: Vec<_> = errors.into_iter().map(|error| error.pointer).collect();
        assert_eq!(pointers, (0..MAX_ERRORS).map(|n| format!("/a/{n}")).collect::<Vec<_>>());
    }
}

#[test]
fn a_huge_key_is_not_copied_into_every_fault() {
    let schema = json!({ "additionalProperties": { "items": false } });
    let errors = validate(schema, &json!({ "k".repeat(1 << 20): vec![0; 100_000] })).unwrap_err();
    assert_eq!(errors, [InputError::new("", "is not allowed")]);
}

#[test]
fn honest_patterns_work() {
    for (pattern, good, bad) in [
        (
            r"^(?=.*[A-Z])(?=.*\d)(?!.*\s).{8,64}$",
            "Passw0rdPassw0rd".to_owned(),
            "passw0rdpassw0rd",
        ),
        (r"^(?!\s*$).+", "word ".repeat(100_000), "   "),
        (r"^((?!--).)*$", "a-".repeat(1000), "a--b"),
        (r"^(\w)\1$", "aa".to_owned(), "ab"),
        (r"^\d+$", "123".to_owned(), "١٢٣"),
        (r"\bcat\b", "dog ".repeat(100_000) + "cat", "catalog"),
        (r"^[\p{L} ]{1,100}$", "Zoë Ōta".to_owned(), "R2"),
        (r"^[\s\S]{1,5000}$", "é".repeat(5000), ""),
        (r"^[A-Za-z0-9+/]*={0,2}$", "QUJD".repeat(250_000), "a b"),
    ] {
        let schema = Schema::compile(&json!({ "pattern": pattern })).expect(pattern);
        assert_eq!(schema.validate(&json!(good)), Ok(()), "{pattern}");
        assert!(
            schema.validate(&json!(bad)).unwrap_err()[0].message.contains("pattern"),
            "{pattern}"
        );
    }
    let keys = json!({ "patternProperties": { "^(?!x-)": { "type": "string" } } });
    assert_eq!(faults(keys, &json!({ "x-a": 1, "b": 1 })), [r#"/b: is not of type "string""#]);
}

#[test]
fn costly_patterns_are_cut_short() {
    let text = |length| json!("a".repeat(length));
    assert_too_costly(json!({ "pattern": r"^(a|aa)+\1(?=b)" }), &text(100));
    assert_too_costly(json!({ "pattern": "^(?:(?=.*$).)*$" }), &text(1 << 20));
    assert_too_costly(json!({ "pattern": "[ab]*a[ab]{5000}c" }), &text(1 << 20));
    assert_too_costly(
        json!({ "patternProperties": { "[ab]*a[ab]{5000}c": false } }),
        &json!({ "a".repeat(1 << 20): 0 }),
    );
}

#[test]
fn running_out_of_work_is_never_a_pass() {
    assert_too_costly(
        json!({ "not": { "pattern": "^(?:(?=.*$).)*$" } }),
        &json!("a".repeat(1 << 20)),
    );
}

#[test]
fn honest_recursion_works_to_the_depth_limit() {
    let list = json!({ "$ref": "#node", "$defs": { "a b": { "$anchor": "node", "type": "object", "properties": {
        "next": { "anyOf": [{ "$ref": "#/$defs/a%20b" }, { "type": "null" }] },
    } } } });
    let wrap = |next| json!({ "next": next });
    assert_eq!(validate(list.clone(), &nest(MAX_DEPTH, json!(null), wrap)), Ok(()));
    assert!(
        validate(list, &nest(MAX_DEPTH, json!(1), wrap)).unwrap_err()[0]
            .pointer
            .starts_with("/next/next/")
    );
}

#[test]
fn schemas_that_loop_or_multiply_do_not_compile() {
    for schema in [
        json!({ "$ref": "#" }),
        json!({ "$dynamicAnchor": "a", "not": { "$dynamicRef": "#a" } }),
        json!({ "$ref": "#/default", "default": { "allOf": [{ "$ref": "#" }] } }),
        chain(14, json!(true), |next| json!({ "allOf": [next, next] })),
        chain(500, json!(true), |next| next),
        nest(30, json!({}), |inner| json!({ "allOf": [inner], "unevaluatedProperties": false })),
        json!({ "pattern": "((a{1000}){1000}){1000}" }),
        json!({ "pattern": r"\p{L}{5000}" }),
        json!({ "items": { "$id": "urn:inner", "$ref": "#" } }),
    ] {
        assert_eq!(
            Schema::compile(&schema).expect_err("unusable").kind,
            SchemaErrorKind::Unusable,
            "{schema}"
        );
    }
}

#[test]
fn work_that_doubles_with_each_level_of_the_value_ends() {
    let branch = json!({ "items": { "$ref": "#" } });
    let schema = json!({ "type": "array", "anyOf": [branch, branch] });
    assert!(validate(schema, &nest(MAX_DEPTH, json!(0), |inner| json!([inner]))).is_err());
}

#[test]
fn a_wide_schema_on_a_long_value_ends() {
    let mut branches = vec![json!(false); 4000];
    branches.push(json!(true));
    let schema = json!({ "items": { "allOf": [{ "if": { "type": "null" }, "then": { "anyOf": branches } }] } });
    assert_too_costly(schema, &json!(vec![0; 300_000]));
}

#[test]
fn the_deepest_schemas_fit_the_stack() {
    for keyword in ["items", "unevaluatedProperties", "additionalProperties", "contains"] {
        let schema =
            nest(MAX_DEPTH - 1, json!({ "type": "string" }), |inner| json!({ keyword: inner }));
        let wrap = |inner| {
            if keyword.ends_with("Properties") { json!({ "a": inner }) } else { json!([inner]) }
        };
        assert!(validate(schema, &nest(MAX_DEPTH - 1, json!(0), wrap)).is_err());
    }
    assert!(
        validate(chain(600, json!(false), |next| json!({ "items": next })), &json!([[0]])).is_ok()
    );

    let last = json!({ "type": "array", "items": { "$ref": "#" } });
    let schema =
        Schema::compile(&chain(14, last, |next| json!({ "anyOf": [next, false] }))).unwrap();
    for depth in [8, 16, 24, 32, MAX_DEPTH] {
        assert!(schema.validate(&nest(depth, json!(0), |inner| json!([inner]))).is_err());
    }
}

#[test]
fn nothing_is_fetched() {
    for target in ["file:///schema.json", "https://schemas.example/a.json"] {
        let error = Schema::compile(&json!({ "items": { "$ref": target } })).unwrap_err();
        assert_eq!(
            (error.kind, &*error.pointer),
            (SchemaErrorKind::NotSelfContained, "/items/$ref")
        );
    }
}
