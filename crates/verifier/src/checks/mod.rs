//! The seven checks. Each takes the context and its notes, and returns early with a `Stop`.

pub(crate) mod burst;
pub(crate) mod challenge;
pub(crate) mod hygiene;
pub(crate) mod identity;
pub(crate) mod manifest;
mod openapi;
pub(crate) mod paid;
