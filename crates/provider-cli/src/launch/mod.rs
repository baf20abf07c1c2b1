//! Going live: the trustline, the 8004 registration and the request to be verified.
//!
//! Each command reads the chain for what is missing, checks all of it, and only then asks for
//! signatures. A signed transaction is stored before it is sent, so a run can be killed anywhere.

mod agent;
mod command;
mod journal;
mod plan;
mod preflight;
mod report;
mod run;
mod search;
mod send;
mod signers;
mod standing;
mod survey;
mod transactions;

pub use self::command::{LaunchArgs, RegisterArgs, RequestValidationArgs, TrustlineArgs};
pub use self::standing::{Live, Payee, Registered, Standing, Subject, Verified, standing};
