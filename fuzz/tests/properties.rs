//! Each target on its samples, and on seeded mutants of them.

use std::panic::catch_unwind;

use stellar_agent_fuzz::{Target, mutants, targets};

const CASES: u64 = 1000;

fn holds(target: Target) {
    let samples = (target.samples)();
    assert!(samples.iter().all(|sample| (target.check)(sample)), "a sample is refused");
    let (mut taken, mut refused) = (0, 0);
    for (seed, input) in mutants(&samples, CASES) {
        match catch_unwind(|| (target.check)(&input)) {
            Ok(true) => taken += 1,
            Ok(false) => refused += 1,
            Err(_) => panic!("FUZZ_SEED={seed} fails on {:?}", String::from_utf8_lossy(&input)),
        }
    }
    assert!(taken > 0 && refused > 0, "one-sided: {taken} taken, {refused} refused");
}

macro_rules! tests {
    ($($name:ident),* $(,)?) => {$(
        #[test]
        fn $name() {
            let found = targets::ALL.into_iter().find(|target| target.name == stringify!($name));
            holds(found.expect("a target of this name"));
        }
    )*};
}

tests! {
    json, manifest, challenge, payment_header, payment, job_view, validation_request,
    verification_receipt, delivery_receipt, gateway_config, dotenv, network_config, openapi,
}
