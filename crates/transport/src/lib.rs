//! Bounded HTTP clients and servers for Stellar Agent Services.
