//! Going live: the trustline, the 8004 registration and the request to be verified.

mod standing;

pub use self::standing::{Live, Payee, Registered, Standing, Subject, Verified, standing};
