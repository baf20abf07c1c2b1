//! The `stellar-mcp-bridge` command.

fn main() {}
