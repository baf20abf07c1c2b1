use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::world::Reply;

#[tokio::test]
async fn a_provider_registers_tests_itself_and_rotates_without_seeing_its_secret() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start().await;
    let shell = Shell::at(&node).with("OWNER_SECRET_FILE", "s").with("PROVIDER_ID", "acme");
    let shell = shell.with("PROVIDER_AUTH_TOKEN", "for-the-endpoint");
    let register = format!("register --endpoint {} --tool echo --offer echo=0.002", endpoint.url);

    // A secret that could not be saved is never asked for.
    shell.run(&format!("{register} --secret-file nowhere/s")).await.fails(1, "cannot write");
    assert!(node.network.directory.get("acme").is_none());
    let said = shell.run(&register).await.words();
    let first = shell.read("s");
    assert!(first.starts_with("prvown_") && !said.contains(&first), "{said}");
    assert_eq!(fs::metadata(shell.file("s")).unwrap().permissions().mode() & 0o777, 0o600);

    shell.run("register --label Acme").await.shows(&["Label Acme", "echo at 0.002 USDC"]);
    shell.run("self-test").await.shows(&["passed"]);
    assert_eq!(endpoint.seen()[0].headers["authorization"], "Bearer for-the-endpoint");
    endpoint.always(Reply::Status(500));
    shell.run("self-test").await.fails(1, "did not deliver");
    shell.run("name-check").await.fails(1, "no_ens_name");
    shell.run("register --ens-name acme.eth").await.shows(&["acme.eth: inconclusive"]);

    assert_eq!(shell.run("rotate-secret --json").await.json()["owner_secret"], Value::Null);
    assert_ne!(shell.read("s"), first);
    shell.run("show").await.shows(&["Status pending", "Self-test failed"]);
    let stale = Shell::at(&node).with("OWNER_SECRET", &first);
    stale.run("earnings acme").await.fails(1, "owner_secret_required");

    // A second provider's secret does not replace the first one's.
    let kept = shell.read("s");
    let second = format!("register other --endpoint {} --tool echo", endpoint.url);
    shell.run(&second).await.shows(&["Owner secret prvown_"]);
    assert_eq!(shell.read("s"), kept);
}

#[tokio::test]
async fn a_registration_file_is_read_as_windows_saves_it_and_flags_win() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start().await;
    let shell = Shell::at(&node);
    let text = format!("\u{feff}{:#}", endpoint.offering("acme", "echo", "0.5"));
    let utf16: Vec<u8> =
        text.replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(shell.file("provider.json"), utf16).unwrap();
    let answer = shell.run("register --file provider.json --share-bps 5000 --json").await.json();
    assert_eq!(answer["provider"]["revenue_share_bps"], 5000);
    assert_eq!(answer["provider"]["offers"][0]["price_usd"], "0.5");

    fs::write(shell.file("provider.json"), "[]").unwrap();
    shell
        .run("register --file provider.json")
        .await
        .fails(2, "provider.json: expected a JSON object");
}

#[tokio::test]
async fn earnings_are_shown_and_exported_to_the_base_unit() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start().await;
    let member = world.enrol(&node, endpoint.offering("acme", "echo", "0.001")).await;
    for _ in 0..2 {
        buy_from(&world, &node, &member).await;
    }
    let shell = Shell::at(&node).with("OWNER_SECRET", &member.secret);
    shell.run("earnings acme").await.shows(&["Available 0.0016 USDC"]);
    let csv = shell.run("earnings acme --csv").await.words();
    let lines: Vec<_> = csv.split(' ').collect();
    assert_eq!(lines.len(), 3, "{csv}");
    assert!(lines[0].ends_with(",gross_usdc,revenue_share_bps,share_usdc"), "{csv}");
    assert!(lines[1..].iter().all(|it| it.ends_with(",provider_price,0.001,8000,0.0008")), "{csv}");
}
