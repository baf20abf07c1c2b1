//! Files, flags and questions.

use std::process::Stdio;

use serde_json::{Value, json};
use stellar_agent_protocol::{Charge, Network, Schema};
use tokio::io::AsyncWriteExt;

use super::{CONFIG, LIBRARY, document, init, manifest};
use crate::world::Folder;

#[tokio::test]
async fn without_a_document_it_writes_one_service_and_never_overwrites_it() {
    let folder = Folder::new();
    let ran = folder.kit(&["init", "--upstream", "http://127.0.0.1:5000/run/"]).exits(0).await;
    ran.prints("must share one store").prints("provider-kit dev");
    assert_eq!(manifest(&folder).services.len(), 1);
    assert!(folder.read(".env").contains("UPSTREAM_URL=http://127.0.0.1:5000/run/\n"));
    let config: Value = serde_json::from_str(&folder.read(CONFIG)).unwrap();
    let schema = serde_json::from_str(&folder.read(config["$schema"].as_str().unwrap())).unwrap();
    assert_eq!(Schema::compile(&schema).unwrap().validate(&config), Ok(()));
    let before = (folder.read(CONFIG), folder.read(".env"));
    folder.kit(&["init", "--price", "9"]).exits(1).await.complains("was left as it is");
    assert_eq!((folder.read(CONFIG), folder.read(".env")), before);
}

#[tokio::test]
async fn an_existing_env_file_is_only_added_to() {
    let folder = Folder::new();
    let own = "DEBUG=1\nexport UPSTREAM_URL=http://127.0.0.1:3000";
    folder.write(".env", own);
    folder.write("api", LIBRARY);
    folder.kit(&["init", "--openapi", "api"]).exits(0).await.prints("had already");
    let written = folder.read(".env");
    assert!(written.starts_with(&format!("{own}\n")) && written.contains("\nUPSTREAM_KEY=\n"));
    assert_eq!(written.matches("UPSTREAM_URL").count(), 1);
}

#[tokio::test]
async fn the_duration_picks_the_charge_and_the_time_outs() {
    for (duration, charge, timeout, life) in [
        ("2", Charge::OnSuccess, 30, 60),
        ("135s", Charge::OnSuccess, 270, 300),
        ("10m", Charge::Upfront, 1200, 60),
    ] {
        let (folder, _) = init(LIBRARY, &["--duration", duration, "--network", "mainnet"]).await;
        let config: Value = serde_json::from_str(&folder.read(CONFIG)).unwrap();
        assert_eq!(config["services"][0]["timeoutSeconds"], timeout);
        assert_eq!(config["maxTimeoutSeconds"], life);
        let manifest = manifest(&folder);
        assert_eq!(manifest.services[0].charge, charge);
        assert_eq!(manifest.payment_option().network, Network::Pubnet);
    }
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn at_a_terminal_it_asks_until_the_answer_is_usable() {
    let folder = Folder::new();
    folder.write("api", LIBRARY);
    let mut terminal = tokio::process::Command::new("script")
        .args(["-qec", "\"$KIT\" init --openapi api --only add-book,count-words", "/dev/null"])
        .env("KIT", env!("CARGO_BIN_EXE_provider-kit"))
        .current_dir(folder.path(""))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut keys = terminal.stdin.take().unwrap();
    keys.write_all(b"0,5\n0.5\n\nn\n2\n10m\n").await.unwrap();
    let screen = String::from_utf8(terminal.wait_with_output().await.unwrap().stdout).unwrap();
    assert!(screen.contains("expected a decimal amount"), "{screen}");
    let terms = manifest(&folder)
        .services
        .into_iter()
        .map(|service| (service.price.amount.units(), service.charge));
    assert!(terms.eq([(5_000_000, Charge::OnSuccess), (20_000_000, Charge::Upfront)]));
}

#[tokio::test]
async fn bad_input_names_its_cause_and_writes_nothing() {
    let folder = Folder::new();
    let laughs = (1..12).fold("openapi: 3.1.0\na0: &a0 [x, x]\n".to_owned(), |text, n| {
        format!("{text}a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))
    });
    let hostile = document(json!({ "/\u{1b}[2J": { "head": {} } }), json!({}));
    for (text, words) in [
        ("", "empty"),
        ("<!doctype html>", "web page"),
        ("// mine\n{}", "starts with a comment"),
        ("swagger: '2.0'", "Swagger 2.0"),
        ("openapi: 4.0.0", "only 3.0 and 3.1"),
        ("name: app", "not an OpenAPI document"),
        ("{\n\"openapi\": ", "line 2"),
        ("openapi: 3.1", "no operations"),
        (&laughs, "line 8: its aliases repeat over 1000000 nodes"),
        (&hostile, "HEAD /[2J: has no result"),
    ] {
        folder.write("api", text);
        folder.kit(&["init", "--openapi", "api"]).exits(1).await.complains(words);
    }
    folder.write("api", LIBRARY);
    for flags in [
        ["--price", "0"],
        ["--duration", "soon"],
        ["--only", "nothing"],
        ["--upstream", "localhost:80"],
    ] {
        folder.kit(&["init", "--openapi", "api"]).and(&flags).exits(2).await.complains(flags[1]);
    }
    assert!(!folder.path(CONFIG).exists() && !folder.path(".env").exists());
}
