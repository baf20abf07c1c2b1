//! The commands of `provider-kit`, which take an API from a laptop to a live, verified service.

pub mod approval;
mod books;
pub mod cli;
pub mod dev;
pub mod flags;
mod init;
pub mod launch;
mod openapi;
pub mod project;
pub mod status;

pub use stellar_agent_payment_client::terminal as output;
