//! An x402 facilitator for Stellar, settling over a pool of channel accounts.
