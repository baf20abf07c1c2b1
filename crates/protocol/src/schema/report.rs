//! Turning the validator's errors into short messages that quote no input.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;
use serde_json::Value;

use crate::{InputError, pointer, printable};

/// The most faults that one refusal lists.
pub const MAX_ERRORS: usize = 20;
/// Messages quote the schema, whose patterns and enums can be long.
const MAX_MESSAGE_CHARS: usize = 200;

pub(super) fn input_errors<'a>(
    errors: impl Iterator<Item = ValidationError<'a>>,
) -> Vec<InputError> {
    let mut report = Vec::new();
    errors.for_each(|error| add(&error, &mut report));
    report
}

fn add(error: &ValidationError<'_>, report: &mut Vec<InputError>) {
    if let Some(branch) = intended_branch(error) {
        return branch.iter().for_each(|error| add(error, report));
    }
    if report.len() == MAX_ERRORS || !is_real(error) {
        return;
    }
    let at = error.instance_path().as_str();
    let mut push = |at: &str, message: &str| {
        let fault = InputError::new(pointer::shortened(at), message);
        if report.len() < MAX_ERRORS && !report.contains(&fault) {
            report.push(fault);
        }
    };
    match error.kind() {
        Kind::Required { property: Value::String(name) } => {
            push(&pointer::child(at, name), "is required")
        }
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            for name in unexpected.iter().take(MAX_ERRORS) {
                push(&pointer::child(at, name), "is not a property that the schema allows");
            }
        }
        _ => push(at, &message(error)),
    }
}

/// Whether the error was found before the meter was spent: see `Watched::to_value`.
fn is_real(error: &ValidationError<'_>) -> bool {
    **error.instance() == Value::Bool(true)
}

/// The errors of the one branch of a union that has the value's type and tag. They say more than
/// "matches no branch", above all for an optional field.
fn intended_branch<'a>(union: &'a ValidationError<'_>) -> Option<&'a [ValidationError<'static>]> {
    let (Kind::AnyOf { context } | Kind::OneOfNotValid { context }) = union.kind() else {
        return None;
    };
    let rules_out = |error: &ValidationError<'_>| match error.kind() {
        Kind::Type { .. } => error.instance_path() == union.instance_path(),
        kind => matches!(kind, Kind::Constant { .. }),
    };
    let mut plausible = context.iter().filter(|branch| {
        let mut errors = branch.iter().filter(|error| is_real(error)).peekable();
        errors.peek().is_some() && !errors.any(rules_out)
    });
    plausible.next().filter(|_| plausible.next().is_none()).map(Vec::as_slice)
}

pub(super) fn message(error: &ValidationError<'_>) -> String {
    let message = match error.kind() {
        Kind::Constant { expected_value } => format!("must be {expected_value}"),
        Kind::Enum { options } => format!("must be one of {options}"),
        Kind::Contains => "has no item that matches the schema's `contains`".to_owned(),
        Kind::FalseSchema => "is not allowed".to_owned(),
        Kind::Not { schema } => format!("must not match {schema}"),
        Kind::PropertyNames { error } => format!("has a property name that {}", message(error)),
        Kind::UnevaluatedItems { .. } => "has items that the schema does not allow".to_owned(),
        _ => error.masked_with("").to_string().trim_start().to_owned(),
    };
    match message.char_indices().nth(MAX_MESSAGE_CHARS) {
        Some((end, _)) => printable(&message[..end]) + "…",
        None => printable(&message),
    }
}
