use std::{fs, process::Command};

use serde_json::{Value, json};

use super::{buy, enrol, keys};
use crate::world::{Endpoint, World};

#[tokio::test]
async fn the_command_verifies_saved_files_with_the_network_stopped() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start().await;
    enrol(&world, &node, &endpoint, None).await;
    let (job, keys) = (buy(&world, &node, json!({ "q": "é" })).await, json!(keys(&node).await));
    node.stop().await;

    let as_powershell_saves = format!("\u{feff}{job:#}").replace('\n', "\r\n");
    let save = |name, bytes: Vec<u8>| fs::write(world.folder.path().join(name), bytes).unwrap();
    save("job", as_powershell_saves.encode_utf16().flat_map(u16::to_le_bytes).collect());
    save("receipt", job["deliveryReceipt"].to_string().into());
    save("keys", keys.to_string().into());
    save("same", r#"{ "q": "\u00e9" }"#.into());
    save("other", r#"{ "q": "e" }"#.into());
    let run = |arguments: &str| {
        let ran = Command::new(env!("CARGO_BIN_EXE_provider-network"))
            .current_dir(world.folder.path())
            .args(format!("receipt verify {arguments}").split(' '))
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (ran.status.code().unwrap(), text(ran.stdout), text(ran.stderr))
    };

    let (code, shown, _) = run("job --keys keys");
    assert!(
        code == 0 && shown.contains("Provider  acme") && shown.contains("(matches)"),
        "{shown}"
    );
    let (code, shown, _) = run("receipt --keys keys --input same --json");
    let report: Value = shown.parse().unwrap();
    let checked = json!([report["ok"], report["input_checked"], report["output_checked"]]);
    assert_eq!((code, checked), (0, json!([true, true, false])));

    for (arguments, status, cause) in [
        ("receipt --keys keys --input other", 1, "another input"),
        ("receipt --keys keys --output other", 1, "another output"),
        ("same --keys keys", 1, "not a signed"),
        ("receipt --keys same", 1, "--keys needs a copy"),
        ("missing --keys keys", 1, "cannot read missing"),
        ("receipt", 2, "--keys"),
    ] {
        let (code, shown, complaint) = run(arguments);
        assert!(code == status && shown.is_empty() && complaint.contains(cause), "{complaint}");
    }
}
