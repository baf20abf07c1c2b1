//! Writing the agent id back, with the rest of the file left as its author wrote it.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::{
    AgentIdConfig, ConfigErrors, ConfigFile,
    environment::{entries, reference},
    source::Source,
};

/// Why an agent id was not saved.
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
            None => with_agent_id(current.source.clone(), agent_id),
        };
        match replace(&edited.path, &edited.bytes()) {
            Ok(()) => Ok(edited.path),
            Err(error) => Err(SaveError::Write(edited.path, error)),
        }
    }
}

fn with_agent_id(mut config: Source, agent_id: u32) -> Source {
    let (provider, old) = (config.span("/provider"), config.span("/provider/agentId"));
    if old == provider {
        let inside = &config.text[provider.start + 1..];
        let indent = &inside[..inside.len() - inside.trim_start().len()];
        let entry = format!(",{indent}\"agentId\": {agent_id}");
        config.text.insert_str(config.span("/provider/name").end, &entry);
    } else {
        config.text.replace_range(old, &agent_id.to_string());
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
