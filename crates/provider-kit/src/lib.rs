//! Sell a Rust function to AI agents for USDC on Stellar.
