//! The configuration that makes an MCP host start the bridge on this wallet.

use std::collections::BTreeMap;
use std::{env, path};

use anyhow::Result;
use clap::ValueEnum;
use serde::Serialize;
use serde_json::{Value, json};
use stellar_agent_payment_client::{KeyStore, Wallet};

use crate::cli::output::log;

const BRIDGE: &str = "stellar-mcp-bridge";
const PASSPHRASE_FILE: &str = "STELLAR_PAY_KEY_PASSPHRASE_FILE";

#[derive(Clone, Copy, ValueEnum)]
pub enum Host {
    /// The `mcpServers` JSON of Claude Desktop, Cursor and most other hosts
    Json,
    /// A `claude mcp add` command
    ClaudeCode,
    /// The JSON of .vscode/mcp.json
    Vscode,
    /// The TOML of ~/.codex/config.toml
    Codex,
}

/// How to start the bridge. It holds no secret, since such files are shared and committed.
#[derive(Serialize)]
pub struct Launch {
    command: String,
    args: Vec<String>,
    env: BTreeMap<&'static str, String>,
}

impl Launch {
    /// Paths are absolute: a host has its own working folder, and often its own `PATH`.
    pub fn new(wallet: &Wallet, manifests: &[String], dev: bool) -> Result<Self> {
        let beside =
            env::current_exe()?.with_file_name(BRIDGE.to_owned() + env::consts::EXE_SUFFIX);
        let command = if beside.is_file() { beside.display().to_string() } else { BRIDGE.into() };
        let manifests = manifests.iter().flat_map(|url| ["--manifest", url.trim()]);
        let args = manifests.chain(dev.then_some("--dev")).map(str::to_owned).collect();

        let home = path::absolute(wallet.home())?.display().to_string();
        let (mut variables, keys) = (BTreeMap::from([("STELLAR_PAY_HOME", home)]), wallet.keys());
        if keys.is_overridden() {
            log("The bridge needs STELLAR_PAY_SECRET too; give it through your host's secrets.");
        } else if let Some((_, KeyStore::Encrypted)) = keys.stored()? {
            let file = match env::var_os(PASSPHRASE_FILE).filter(|file| !file.is_empty()) {
                Some(file) => path::absolute(file)?.display().to_string(),
                None => {
                    log(format!(
                        "Save the key passphrase in a file that only you can read, outside the \
                         wallet's folder and its backups, and put its path in {PASSPHRASE_FILE}."
                    ));
                    "/path/to/key-passphrase".to_owned()
                }
            };
            variables.insert(PASSPHRASE_FILE, file);
        }
        Ok(Self { command, args, env: variables })
    }

    pub fn json(&self) -> Value {
        json!({"stellar": self})
    }

    pub fn text(&self, host: Host) -> Result<String> {
        Ok(match host {
            Host::Json => format!("{:#}", json!({"mcpServers": self.json()})),
            Host::Vscode => {
                let mut servers = self.json();
                servers["stellar"]["type"] = json!("stdio");
                format!("{:#}", json!({"servers": servers}))
            }
            Host::ClaudeCode => {
                let pairs: Vec<_> = self.env.iter().map(|(k, v)| format!("{k}={v}")).collect();
                let mut words = vec!["claude", "mcp", "add", "--scope", "user", "stellar"];
                words.extend(pairs.iter().flat_map(|pair| ["--env", pair]));
                words.extend(["--", &self.command]);
                words.extend(self.args.iter().map(String::as_str));
                shlex::try_join(words)?
            }
            // JSON's strings and lists of them are TOML's too.
            Host::Codex => {
                let (command, args) = (json!(self.command), json!(self.args));
                let pairs: Vec<_> = self
                    .env
                    .iter()
                    .map(|(name, value)| format!("{name} = {}", json!(value)))
                    .collect();
                let env = pairs.join(", ");
                format!(
                    "[mcp_servers.stellar]\ncommand = {command}\nargs = {args}\nenv = {{ {env} }}"
                )
            }
        })
    }
}
