//! The flags that several commands share.

use std::path::{Path, PathBuf};

use clap::Args;
use stellar_agent_chain::cli::RegistryArgs;

pub use stellar_agent_gateway::config::DEFAULT_FILE as DEFAULT_CONFIG;

/// Which provider a command is about, and where its chain is read.
/// [`Project::load`](crate::project::Project::load) takes them.
#[derive(Args, Clone, Debug)]
#[command(about = None, long_about = None, next_help_heading = "Provider")]
pub struct ProjectArgs {
    /// The gateway's config
    #[arg(long, value_name = "FILE", default_value = DEFAULT_CONFIG)]
    pub config: PathBuf,
    /// The URL of a running provider's manifest, for one that has no gateway config
    #[arg(long, value_name = "URL", conflicts_with = "config")]
    pub manifest: Option<String>,
    /// Accept http:// on this machine; with no RPC given, use a devnet if one is running
    #[arg(long)]
    pub dev: bool,
    /// The Stellar RPC [default: the config's, or the public one on testnet; mainnet has none]
    #[arg(long, value_name = "URL", env = "STELLAR_RPC_URL", hide_env_values = true)]
    pub rpc: Option<String>,
    /// The 8004 registries.
    #[command(flatten)]
    pub ids: RegistryArgs,
}

impl ProjectArgs {
    /// The line that runs `command` with these flags. The RPC is left out: it may hold an API key.
    pub fn command_line(&self, command: &str) -> String {
        let mut line = format!("provider-kit {command}");
        line += &match &self.manifest {
            Some(url) => flag("--manifest", url.trim()),
            None => config_flag(&self.config),
        };
        let RegistryArgs { identity_registry, validation_registry } = self.ids;
        line.extend(identity_registry.map(|id| format!(" --identity-registry {id}")));
        line.extend(validation_registry.map(|id| format!(" --validation-registry {id}")));
        line.extend(self.dev.then_some(" --dev"));
        line
    }
}

/// ` --config FILE` for a command line, or nothing for the default.
pub fn config_flag(path: &Path) -> String {
    if path == Path::new(DEFAULT_CONFIG) {
        return String::new();
    }
    flag("--config", &path.to_string_lossy())
}

/// ` NAME VALUE` for a command line, quoted for a shell.
pub fn flag(name: &str, value: &str) -> String {
    format!(" {name} {}", shlex::try_quote(value).unwrap_or_default())
}
