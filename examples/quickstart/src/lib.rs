//! A real paid call on a local Stellar network.
