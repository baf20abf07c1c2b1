//! `verifier watch` and `verifier publish` as real processes, over TLS, on the devnet.

mod front;
mod keychain;
mod kills;
mod limits;
mod publish;
mod retries;
mod rig;
mod story;
