//! The protocol crate, through its public API.

mod differential;
mod documents;
mod json;
mod manifest;
mod messages;
mod reference;
mod schema;
mod vectors;
