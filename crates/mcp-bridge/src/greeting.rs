//! What both servers tell a client of themselves.

use rmcp::model::{Implementation, ServerCapabilities, ServerConfig};

pub(crate) fn with_instructions(instructions: &str) -> ServerConfig {
    let capabilities = ServerCapabilities::builder().enable_tools().enable_tool_list_changed();
    ServerConfig::new(capabilities.build())
        .with_server_info(Implementation::new("stellar-mcp-bridge", env!("CARGO_PKG_VERSION")))
        .with_instructions(instructions)
}
