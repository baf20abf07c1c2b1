//! `provider.config.json`: its [format](GatewayConfig), the [file](ConfigFile) as read, and the
//! [`Config`] that is ready to run.

mod dotenv;
mod environment;
mod file;
mod fixed;
mod format;
mod mistake;
mod resolve;
mod reword;
mod save;
mod services;
mod source;
mod trace;

pub use self::{
    environment::Environment,
    file::ConfigFile,
    format::{
        AgentIdConfig, CapacityConfig, DataUseConfig, GatewayConfig, ListenConfig, ProviderConfig,
        RateLimitConfig, SchemaSource, ServiceConfig, json_schema,
    },
    mistake::{ConfigErrors, Fault, Mistake},
    resolve::{Config, Overrides},
    save::SaveError,
};

/// The config's usual name.
pub const DEFAULT_FILE: &str = "provider.config.json";
