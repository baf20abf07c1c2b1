//! Writing to a config, with the rest of the file left as its author wrote it.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use stellar_agent_protocol::manifest::Example;

use super::{
    AgentIdConfig, ConfigErrors, ConfigFile, Fault, dotenv::entries, environment::reference,
    source::Source,
};

/// Why a change was not saved.
#[derive(Debug, thiserror::Error)]
pub enum SaveError {
    /// The config or its `.env` no longer loads.
    #[error(transparent)]
    Config(#[from] ConfigErrors),
    /// The file cannot be replaced.
    #[error("cannot write {}", .0.display())]
    Write(PathBuf, #[source] io::Error),
}

impl ConfigFile {
    /// Sets `provider.agentId`, or the variable in `.env` that it refers to, and returns the file
    /// that changed. The file is read afresh and replaced in one step; read it again to see the id.
    pub fn save_agent_id(&self, agent_id: u32) -> Result<PathBuf, SaveError> {
        let current = Self::read(self.path())?;
        let variable = match &current.written.provider.agent_id {
            Some(AgentIdConfig::Text(text)) => reference(text),
            _ => None,
        };
        let edited = match variable {
            Some(name) => with_variable(self.path().with_file_name(".env"), name, agent_id)?,
            None => {
                with_member(current.source.clone(), "/provider", "agentId", &agent_id.to_string())
            }
        };
        save(edited)
    }

    /// Gives `service` its first example. One that has an example already is refused.
    pub fn save_example(&self, service: &str, example: &Example) -> Result<PathBuf, SaveError> {
        let current = Self::read(self.path())?;
        let at = format!("/services/{}", current.service_without_example(service)?);
        let examples = serde_json::json!([example]).to_string();
        save(with_member(current.source, &at, "examples", &examples))
    }

    /// The index of `service`, if [`save_example`](Self::save_example) would take it.
    pub fn service_without_example(&self, service: &str) -> Result<usize, ConfigErrors> {
        let services = &self.written.services;
        let index = (services.iter().position(|entry| entry.name == service))
            .ok_or_else(|| self.refuse(Fault::new("/services", "there is no such service")))?;
        if services[index].examples.is_empty() {
            return Ok(index);
        }
        let fault = Fault::new(format!("/services/{index}/examples"), "it has an example already");
        Err(self.refuse(fault.suggest("remove it to save another")))
    }
}

fn save(edited: Source) -> Result<PathBuf, SaveError> {
    match replace(&edited.path, &edited.bytes()) {
        Ok(()) => Ok(edited.path),
        Err(error) => Err(SaveError::Write(edited.path, error)),
    }
}

/// Sets `key` of the object at `pointer`. A new key goes after the object's `name`.
fn with_member(mut config: Source, pointer: &str, key: &str, json: &str) -> Source {
    let (object, old) = (config.span(pointer), config.span(&format!("{pointer}/{key}")));
    if old == object {
        let inside = &config.text[object.start + 1..];
        let indent = &inside[..inside.len() - inside.trim_start().len()];
        let entry = format!(",{indent}\"{key}\": {json}");
        config.text.insert_str(config.span(&format!("{pointer}/name")).end, &entry);
    } else {
        config.text.replace_range(old, json);
    }
    config
}

fn with_variable(path: PathBuf, name: &str, agent_id: u32) -> Result<Source, ConfigErrors> {
    let mut dotenv = Source::read(&path)?.unwrap_or_else(|| Source::empty(path));
    let old = entries(&dotenv)?.into_iter().rfind(|entry| entry.name == name).map(|e| e.value);
    let text = &mut dotenv.text;
    if let Some(old) = old {
        text.replace_range(old, &agent_id.to_string());
    } else {
        let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let start = if text.is_empty() || text.ends_with('\n') { "" } else { end };
        text.push_str(&format!("{start}{name}={agent_id}{end}"));
    }
    Ok(dotenv)
}

/// A link is followed, and the file keeps its permissions. A new one is private.
fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(bytes)?;
    if let Ok(old) = fs::metadata(&path) {
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.as_file().sync_all()?;
    draft.persist(&path)?;
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}
