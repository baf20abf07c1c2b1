//! The target that `FUZZ_TARGET` names, under libFuzzer. `fuzz/run` builds and starts it.
#![no_main]

use std::{env, fs, path::Path, sync::LazyLock};

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use stellar_agent_fuzz::{Target, mutate, targets};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    targets::ALL.into_iter().find(|target| target.name == name).unwrap_or_else(|| {
        println!("{}", targets::ALL.map(|target| target.name).join("\n"));
        std::process::exit(2)
    })
});

fn write_samples() {
    for (index, sample) in (TARGET.samples)().into_iter().enumerate() {
        let path = Path::new("corpus").join(format!("sample-{index}"));
        fs::write(path, sample).expect("a folder named corpus");
    }
}

fuzz_target!(init: write_samples(), |input: &[u8]| {
    (TARGET.check)(input);
});

// libFuzzer's own changes seldom leave JSON whole, so every second one is ours.
fuzz_mutator!(|buffer: &mut [u8], size: usize, max_size: usize, seed: u32| {
    if seed.is_multiple_of(2) {
        return fuzzer_mutate(buffer, size, max_size);
    }
    let mutant = mutate(&buffer[..size], &mut fastrand::Rng::with_seed(seed.into()));
    let size = mutant.len().min(max_size);
    buffer[..size].copy_from_slice(&mutant[..size]);
    size
});
