//! The commands that buy, with the real binary and a real provider on the devnet.

mod escapes;
mod input;
mod jobs;
mod kills;
mod out;
mod pay;
mod policy;
mod shop;
