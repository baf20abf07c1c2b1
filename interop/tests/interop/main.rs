//! Software that we did not write agrees with us.
#![allow(clippy::unwrap_used)]

mod confinement;
mod official_seller;
mod our_seller;
mod support;
