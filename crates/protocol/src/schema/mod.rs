//! JSON Schema 2020-12, safe to use on a stranger's schema and a stranger's value.
//!
//! Nothing is fetched, and `format` is an annotation. Compiling refuses a schema that loops or
//! multiplies. Validating counts its work, and refuses a value when the count runs out; the count
//! does not depend on the machine or its load. The worst case still takes seconds, so check a
//! stranger's schema or a large value off the async runtime.
//!
//! ```
//! use serde_json::json;
//! use stellar_agent_protocol::schema::Schema;
//!
//! let schema = Schema::compile(&json!({ "properties": { "n": { "maximum": 9 } } }))?;
//! assert!(schema.validate(&json!({ "n": 9 })).is_ok());
//! assert_eq!(schema.validate(&json!({ "n": 10 })).unwrap_err()[0].pointer, "/n");
//! # Ok::<(), stellar_agent_protocol::schema::SchemaError>(())
//! ```

pub(crate) mod derive;
mod meter;
mod pattern;
mod report;
pub(crate) mod shape;

use std::{fmt, sync::Arc};

use jsonschema::{Draft, PatternOptions, ValidationError, Validator};
use serde_json::Value;

pub use crate::InputError;
use crate::json::{self, Document, Node};
use crate::pointer;
pub use derive::{input_schema_for, output_schema_for};
use meter::{Meter, Metered, Size};
use pattern::Patterns;
pub use report::MAX_ERRORS;
use shape::Shape;

/// The only `$schema` that the standard allows (S5).
pub const DIALECT: &str = "https://json-schema.org/draft/2020-12/schema";

/// The largest schema, in bytes of canonical JSON (S6).
pub const MAX_SCHEMA_BYTES: usize = 32 * 1024;

// A step is one look at a value, some nanoseconds. Ordinary schemas take a few per value.
/// The steps that any value is allowed: enough for a costly pattern on a few thousand characters.
const BASE_STEPS: u64 = 50_000_000;
/// Further steps for each array item, member and byte of text.
const STEPS_PER_VALUE: u64 = 256;
const STEPS_PER_BYTE: u64 = 32;
/// The most steps for a value of any size: a few seconds.
const MAX_STEPS: u64 = 400_000_000;
/// The steps of a quick look.
const QUICK_STEPS: u64 = 50_000;
/// Subschemas open at once, over all levels of a value. Each takes stack.
const MAX_OPEN_SUBSCHEMAS: u64 = 768;
/// The memory that explaining a refusal may take. Past it, the refusal comes without details.
const MAX_REPORT_BYTES: u64 = 64 << 20;

/// Why a schema cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", pointer::prefix(.pointer))]
pub struct SchemaError {
    /// The kind of fault.
    pub kind: SchemaErrorKind,
    /// A JSON Pointer into the schema.
    pub pointer: String,
    /// What is wrong there.
    pub message: String,
}

/// The kinds of [`SchemaError`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SchemaErrorKind {
    /// Larger than [`MAX_SCHEMA_BYTES`] (S6).
    TooLarge,
    /// Refers to another document or dialect (S5).
    NotSelfContained,
    /// Fails the 2020-12 meta-schema.
    Invalid,
    /// Does not compile: a reference to nothing, a bad pattern, a loop, or unbounded cost.
    Unusable,
}

impl SchemaError {
    fn new(kind: SchemaErrorKind, pointer: &str, message: impl Into<String>) -> Self {
        Self { kind, pointer: pointer::shortened(pointer), message: message.into() }
    }

    fn unusable(pointer: &str, message: impl Into<String>) -> Self {
        Self::new(SchemaErrorKind::Unusable, pointer, message)
    }

    fn from_validation(kind: SchemaErrorKind, error: &ValidationError<'_>) -> Self {
        Self::new(kind, error.instance_path().as_str(), report::message(error))
    }
}

/// A compiled schema. Clones share it.
#[derive(Clone)]
pub struct Schema(Arc<Compiled>);

struct Compiled {
    validator: Validator<Metered>,
    patterns: Arc<Patterns>,
    shape: Shape,
}

/// Steps that several validations share.
pub(crate) struct Budget(u64);

impl Budget {
    /// What validating `value` alone is allowed.
    pub(crate) fn for_value(value: &Value) -> Self {
        Self::for_size(Size::of(value))
    }

    fn for_size(size: Size) -> Self {
        let steps = BASE_STEPS + size.values * STEPS_PER_VALUE + size.bytes * STEPS_PER_BYTE;
        Self(steps.min(MAX_STEPS))
    }
}

impl Schema {
    /// Checks and compiles a schema.
    pub fn compile(schema: &Value) -> Result<Self, SchemaError> {
        let bytes = json::canonical(schema)
            .map_err(|error| SchemaError::unusable(error.pointer(), error.kind().to_string()))?
            .len();
        if bytes > MAX_SCHEMA_BYTES {
            let message = format!("the schema is {bytes} bytes; the limit is {MAX_SCHEMA_BYTES}");
            return Err(SchemaError::new(SchemaErrorKind::TooLarge, "", message));
        }
        shape::check_self_contained(schema, "")?;
        jsonschema::draft202012::meta::validate(schema)
            .map_err(|error| SchemaError::from_validation(SchemaErrorKind::Invalid, &error))?;

        let subschemas = shape::subschemas(schema)?;
        let shape = Shape::of(&subschemas)?;
        let patterns = Arc::new(Patterns::compile(&subschemas)?);
        let known_patterns = Arc::clone(&patterns);
        let validator = jsonschema::options_for::<Metered>()
            .with_draft(Draft::Draft202012)
            .offline()
            .should_validate_formats(false)
            .with_pattern_options(
                PatternOptions::fancy_regex().backtrack_limit(pattern::KEY_BACKTRACKS),
            )
            .with_keyword("pattern", move |_, source, _| known_patterns.keyword(source))
            .build(schema)
            .map_err(|error| SchemaError::from_validation(SchemaErrorKind::Unusable, &error))?;
        Ok(Self(Arc::new(Compiled { validator, patterns, shape })))
    }

    /// Checks `value`. A refusal lists between one and [`MAX_ERRORS`] faults, none of which quotes
    /// the value.
    pub fn validate(&self, value: &Value) -> Result<(), Vec<InputError>> {
        self.validate_document(&Document::of(value))
    }

    /// As [`validate`](Self::validate), without ever building a [`Value`].
    pub fn validate_document(&self, document: &Document) -> Result<(), Vec<InputError>> {
        let size = Size::of(document.root());
        self.run(document.root(), size, &mut Budget::for_size(size))
    }

    /// True if `document` is found valid in well under a millisecond, so that an async caller need
    /// not leave its thread. False says nothing: [`validate`](Self::validate) decides.
    pub fn is_plainly_valid(&self, document: &Document) -> bool {
        self.run(document.root(), Size::of(document.root()), &mut Budget(QUICK_STEPS)).is_ok()
    }

    pub(crate) fn validate_within(
        &self,
        value: &Value,
        budget: &mut Budget,
    ) -> Result<(), Vec<InputError>> {
        self.run(Document::of(value).root(), Size::of(value), budget)
    }

    fn run(&self, value: Node<'_>, size: Size, budget: &mut Budget) -> Result<(), Vec<InputError>> {
        let Compiled { validator, patterns, shape } = &*self.0;
        let refuse = |message: &str| vec![InputError::new("", message)];
        if size.depth > json::MAX_DEPTH as u64 || size.depth * shape.chain > MAX_OPEN_SUBSCHEMAS {
            return Err(refuse("nests too deeply to check against this schema"));
        }

        let meter = Meter::new(budget.0, shape, patterns);
        let is_valid = validator.is_valid(meter.node(value));
        budget.0 = meter.steps_left();
        if meter.is_spent() {
            return Err(refuse("takes too much work to check against this schema; send less"));
        }
        if is_valid {
            return Ok(());
        }

        // A spent meter stops the descent, but each subschema that is open by then, and each that
        // shares its value, may still add an error.
        let error_bytes = shape.error_bytes + size.longest_pointer;
        let affordable =
            (MAX_REPORT_BYTES / error_bytes).saturating_sub(shape.fan_out * (size.depth + 1));
        let mut errors = Vec::new();
        if affordable > 0 {
            meter.stop_after_errors(affordable);
            errors = report::input_errors(validator.iter_errors(meter.node(value)));
            budget.0 = meter.steps_left();
        }
        Err(if errors.is_empty() { refuse("does not match the schema") } else { errors })
    }
}

impl fmt::Debug for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Schema").finish_non_exhaustive()
    }
}
