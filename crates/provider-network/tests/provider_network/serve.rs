//! `provider-network serve`, as a process.
#![cfg(all(unix, feature = "cli"))]

use std::{os::unix::fs::PermissionsExt, process::Stdio};

use http::Request;
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};

use crate::world::{Endpoint, OPERATOR_TOKEN, World, send};

fn serve(world: &World) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_provider-network"));
    command
        .args(["serve", "--json", "--port", "0", "--rpc", &world.devnet.rpc_url(), "--data"])
        .arg(world.folder.path().join("data"))
        .env_clear()
        .env("PAY_TO", world.pay_to.to_string())
        .env("FACILITATOR_URL", world.devnet.facilitator_url())
        .env("OPERATOR_TOKEN", OPERATOR_TOKEN)
        .kill_on_drop(true);
    command
}

#[tokio::test]
async fn a_registration_outlasts_a_kill_and_the_secret_file_is_private() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    for status in [200, 401] {
        let mut server = serve(&world).arg("--dev").stdout(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(server.stdout.take().unwrap()).lines().next_line().await;
        let ready: Value = serde_json::from_str(&line.unwrap().unwrap()).unwrap();
        let url = format!("{}/v1/provider-network/register", ready["listening"].as_str().unwrap());
        let answer =
            send(Request::post(url), endpoint.offering("acme", "t", "1").to_string()).await;
        assert_eq!(answer.status, status);
        server.kill().await.unwrap();
    }
    let secret = world.folder.path().join("data/network.secret");
    assert_eq!(secret.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[tokio::test]
async fn bad_usage_exits_with_2_and_says_what_to_give() {
    let world = World::new().await;
    let plain_http = serve(&world).output().await.unwrap();
    let no_payee = serve(&world).arg("--dev").env_remove("PAY_TO").output().await.unwrap();
    for (output, advice) in [(plain_http, "--public-url"), (no_payee, "PAY_TO")] {
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8(output.stderr).unwrap().contains(advice));
    }
}
