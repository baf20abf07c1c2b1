//! Where `env:NAME` values come from: the process's variables, then `.env` beside the config.

use std::{
    collections::{HashMap, HashSet},
    env, fmt,
    path::Path,
};

use super::{
    dotenv::entries,
    mistake::{ConfigErrors, Fault, Mistake},
    source::Source,
};

const NOT_SET: &str = "is not set";

/// Variables by name. One that is empty counts as not set.
#[derive(Clone, Default)]
pub struct Environment(HashMap<String, String>);

impl Environment {
    pub(super) fn load(dotenv: &Path) -> Result<Self, Mistake> {
        let mut variables = HashMap::new();
        // Python's virtual environments are often folders of this name.
        if let Some(source) = if dotenv.is_dir() { None } else { Source::read(dotenv)? } {
            let entries = entries(&source)?.into_iter();
            variables.extend(entries.map(|e| (e.name.to_owned(), source.text[e.value].to_owned())));
        }
        let process = env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        Ok(variables.into_iter().chain(process).collect())
    }

    /// The variable's value, without the spaces around it.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// `text` itself, or the variable that it names as `env:NAME`. A fault is put at `pointer`.
    pub fn resolve(&self, pointer: &str, text: &str) -> Result<String, Fault> {
        let Some(name) = reference(text) else { return Ok(text.to_owned()) };
        if !is_name(name) {
            return Err(Fault::new(pointer, "what follows env: is not a variable's name")
                .suggest("the whole value must be \"env:NAME\""));
        }
        self.get(name).map(str::to_owned).ok_or_else(|| {
            Fault::new(pointer, format!("the variable {name} {NOT_SET}"))
                .suggest(format!("export it, or add {name}=… to the .env file beside the config"))
        })
    }
}

/// A later value replaces an earlier one.
impl<N: Into<String>, V: AsRef<str>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(variables: I) -> Self {
        let trimmed = |(name, value): (N, V)| (name.into(), value.as_ref().trim().to_owned());
        Self(variables.into_iter().map(trimmed).filter(|(_, value)| !value.is_empty()).collect())
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Environment").finish_non_exhaustive()
    }
}

/// `errors` with each unset variable at its first use only, since one step mends them all.
pub(super) fn name_unset_once(ConfigErrors(mut mistakes): ConfigErrors) -> ConfigErrors {
    let mut named = HashSet::new();
    mistakes.retain(|it| !it.message.ends_with(NOT_SET) || named.insert(it.message.clone()));
    ConfigErrors(mistakes)
}

/// The `NAME` of `env:NAME`.
pub(super) fn reference(text: &str) -> Option<&str> {
    text.trim().strip_prefix("env:").map(str::trim)
}

pub(super) fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}
