//! The command itself. `.ci/run` runs a whole campaign, since that needs every other binary.

use std::process::Command;

#[test]
fn a_failure_names_its_cause_and_its_seed() {
    let empty = tempfile::tempdir().unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_stellar-agent-campaign"))
        .args(["--seed", "41", "--bin-dir"])
        .arg(empty.path())
        .env_clear()
        .env("TMPDIR", empty.path())
        .output()
        .unwrap();

    let said = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{said}");
    assert!(said.contains("stellar-devnet (build with"), "{said}");
    assert!(said.contains("`--seed 41`"), "{said}");
}
