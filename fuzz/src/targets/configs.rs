//! The files that an operator writes. Reading one calls no server.

use std::fs;

use serde_json::{Value, json};
use stellar_agent_gateway::{ConfigErrors, ConfigFile, Overrides};
use stellar_agent_protocol::{Address, Manifest, Mode};
use stellar_agent_provider_network::Config;
use tempfile::{NamedTempFile, TempDir};

use super::{accepted, bytes};
use crate::Target;

const SECRET: &str = "hunter2hunter2";

/// A config that is accepted makes a manifest that buyers accept, and no credential is shown.
pub const GATEWAY_CONFIG: Target = Target {
    name: "gateway_config",
    samples: || vec![bytes(&gateway_config())],
    check: |input| {
        let (_folder, file) = read_gateway(input, b"");
        let Some(file) = accepted(file).filter(|_| !names_another_folder(input)) else {
            return false;
        };
        let file = file.with_environment([("API_KEY", SECRET)].into_iter().collect());
        let resolved = file.resolve(&Overrides::default());
        let shown = match &resolved {
            Ok(config) => json!(config.manifest()).to_string(),
            Err(mistakes) => mistakes.to_string(),
        };
        assert!(!shown.contains(SECRET), "{shown}");
        let Some(config) = accepted(resolved) else { return false };
        let url = config.manifest_url();
        Manifest::read(shown.as_bytes(), url, Mode::for_url(url)).expect("buyers accept it");
        true
    },
};

/// A `.env` reads the same in UTF-16, and a refusal quotes none of it.
pub const DOTENV: Target = Target {
    name: "dotenv",
    samples: || {
        let text =
            format!("# keys\nT_A={SECRET} # é\r\nexport T_B = 'a\"$b'\nT_C=\"two\nlines\"\n");
        vec![text.into_bytes()]
    },
    check: |input| {
        let read = |dotenv: &[u8]| {
            let (_folder, file) = read_gateway(&bytes(&gateway_config()), dotenv);
            assert!(!file.as_ref().is_err_and(|error| error.to_string().contains(SECRET)));
            let variables = accepted(file)?.environment().clone();
            Some(["T_A", "T_B", "T_C"].map(|name| variables.get(name).map(str::to_owned)))
        };
        let values = read(input);
        if let Ok(text) = str::from_utf8(input) {
            let marked = format!("\u{feff}{}", text.strip_prefix('\u{feff}').unwrap_or(text));
            let wide: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
            assert_eq!(read(&wide), values);
        }
        values.is_some()
    },
};

/// Terms that are accepted mean the same when written out, and give away no more than is earned.
pub const NETWORK_CONFIG: Target = Target {
    name: "network_config",
    samples: || {
        let mut config = json!(Config::default());
        config["catalog"] = json!([{ "tool_name": "t", "price_usd": "0.01", "input_schema": { "type": "object" } }]);
        config["pinned_targets"] = json!([{ "id": "house", "endpoint_url": "https://tools.example/", "tool_names": ["t"] }]);
        vec![bytes(&config)]
    },
    check: |input| {
        let read = |input: &[u8]| {
            let file = NamedTempFile::new().expect("a temporary file");
            fs::write(&file, input).expect("room on the disk");
            Config::read(file.path())
        };
        let Some(config) = accepted(read(input)) else { return false };
        let written = json!(config);
        assert_eq!(json!(read(&bytes(&written)).expect("it reads back")), written);
        assert!(config.registration.max_revenue_share_bps <= 10_000);
        true
    },
};

fn read_gateway(config: &[u8], dotenv: &[u8]) -> (TempDir, Result<ConfigFile, ConfigErrors>) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let path = folder.path().join("provider.config.json");
    fs::write(&path, config).expect("room on the disk");
    fs::write(path.with_file_name(".env"), dotenv).expect("room on the disk");
    (folder, ConfigFile::read(path))
}

/// A schema may be a file's path, and a search must not wander through the machine.
fn names_another_folder(config: &[u8]) -> bool {
    let Ok(config) = serde_json::from_slice::<Value>(config) else { return true };
    let services = config["services"].as_array().into_iter().flatten();
    let mut schemas = services.flat_map(|it| [&it["inputSchema"], &it["outputSchema"]]);
    schemas.any(|schema| schema.as_str().is_some_and(|path| path.contains(['/', '\\'])))
}

fn gateway_config() -> Value {
    json!({
        "baseUrl": "https://tides.example",
        "network": "stellar:testnet",
        "payTo": Address::Account([7; 32]),
        "facilitator": "https://facilitator.example",
        "rpcUrl": "https://rpc.example",
        "listen": { "host": "127.0.0.1", "port": 0 },
        "provider": { "name": "Harbour Data", "agentId": 7 },
        "rateLimit": { "requests": 10, "windowSeconds": 60 },
        "maxTimeoutSeconds": 120,
        "services": [{
            "name": "chart",
            "description": "Draws the tides of a port.",
            "price": "0.01",
            "charge": "upfront",
            "expectedDurationSeconds": 2,
            "timeoutSeconds": 20,
            "maxInputBytes": 4096,
            "inputSchema": {
                "type": "object",
                "required": ["port"],
                "properties": { "port": { "type": "string" }, "days": { "type": "integer" } },
            },
            "outputSchema": { "type": "object" },
            "upstream": {
                "url": "https://api.example",
                "path": "/ports/{port}/charts",
                "query": { "days": "days" },
                "headers": { "Authorization": "env:API_KEY" },
                "poll": {
                    "id": "/id", "check": { "path": "/charts/{id}" }, "state": "/status",
                    "succeeded": ["done"], "failed": ["error"],
                },
            },
        }],
    })
}
