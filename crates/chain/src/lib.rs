//! Stellar RPC, the ledger clock, signers, and making and finding x402 payments.
