//! Buy services with USDC on Stellar: quote, pay once, recover.
