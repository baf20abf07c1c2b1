//! What is wrong with a config, where, and what to do about it.

use std::{fmt, path::PathBuf};

use serde::Serialize;

/// Below this Jaro-Winkler similarity, a suggestion is more often noise than help.
const LEAST_SIMILARITY: f64 = 0.8;

/// A mistake whose place is known only within a document.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// A JSON Pointer to the value at fault.
    pub pointer: String,
    /// What is wrong. It quotes no value that may be a secret.
    pub message: String,
    /// What to do.
    pub suggestion: Option<String>,
}

impl Fault {
    /// `message` about the value at `pointer`.
    pub fn new(pointer: impl Into<String>, message: impl fmt::Display) -> Self {
        Self { pointer: pointer.into(), message: message.to_string(), suggestion: None }
    }

    /// Adds what to do.
    #[must_use]
    pub fn suggest(self, suggestion: impl Into<String>) -> Self {
        Self { suggestion: Some(suggestion.into()), ..self }
    }

    /// The same fault, seen from a document that holds this one at `prefix`.
    #[must_use]
    pub fn under(self, prefix: &str) -> Self {
        Self { pointer: format!("{prefix}{}", self.pointer), ..self }
    }

    /// Suggests the choice that `written` was probably meant to be, or else lists them.
    #[must_use]
    pub fn suggest_among(self, written: &str, choices: &[&str]) -> Self {
        let likeness = |choice: &str| {
            let (written, choice) = (written.to_lowercase(), choice.to_lowercase());
            // Within a namespace only the name counts: "stellar:mainnet" is no typo of testnet.
            let name = |text: &str| text.rsplit(':').next().unwrap_or_default().to_owned();
            strsim::jaro_winkler(&name(&written), &name(&choice))
        };
        let nearest = choices.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        match nearest.filter(|choice| likeness(choice) >= LEAST_SIMILARITY) {
            Some(choice) => self.suggest(format!("did you mean \"{choice}\"?")),
            None if choices.is_empty() => self,
            None => self.suggest(format!("use one of: {}", choices.join(", "))),
        }
    }
}

/// A mistake in a config, a schema file or a `.env` file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Mistake {
    /// The file that holds it.
    pub file: PathBuf,
    /// Its line, from 1, unless the whole file is at fault.
    pub line: Option<usize>,
    /// A JSON Pointer to the value; empty for none.
    pub pointer: String,
    /// What is wrong.
    pub message: String,
    /// What to do.
    pub suggestion: Option<String>,
}

impl Mistake {
    pub(super) fn new(file: impl Into<PathBuf>, line: Option<usize>, fault: Fault) -> Self {
        let Fault { pointer, message, suggestion } = fault;
        Self { file: file.into(), line, pointer, message, suggestion }
    }
}

/// The line itself is not shown: it may hold a credential, and this goes to logs.
impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = stellar_agent_protocol::printable;
        write!(f, "{}", shown(&self.file.to_string_lossy()))?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        if !self.pointer.is_empty() {
            write!(f, ": {}", shown(&self.pointer))?;
        }
        write!(f, ": {}", shown(&self.message))?;
        self.suggestion.iter().try_for_each(|help| write!(f, "\n  help: {}", shown(help)))
    }
}

/// The mistakes that keep a config from loading.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ConfigErrors(pub Vec<Mistake>);

impl From<Mistake> for ConfigErrors {
    fn from(mistake: Mistake) -> Self {
        Self(vec![mistake])
    }
}

impl fmt::Display for ConfigErrors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Mistake::to_string).collect::<Vec<_>>().join("\n"))
    }
}

impl std::error::Error for ConfigErrors {}

/// Collects mistakes, so that one run shows them all.
#[derive(Default)]
pub(super) struct Gathered(Vec<Mistake>);

impl Gathered {
    pub fn keep<T>(&mut self, result: Result<T, impl Into<ConfigErrors>>) -> Option<T> {
        let errors = match result {
            Ok(value) => return Some(value),
            Err(errors) => errors.into(),
        };
        for mistake in errors.0 {
            if !self.0.contains(&mistake) {
                self.0.push(mistake);
            }
        }
        None
    }

    /// `value`, which is `None` only if a mistake was kept.
    pub fn finish<T>(self, value: Option<T>) -> Result<T, ConfigErrors> {
        value.filter(|_| self.0.is_empty()).ok_or(ConfigErrors(self.0))
    }
}
