//! `provider-network serve`, as a process.
#![cfg(all(unix, feature = "cli"))]

use std::{fs, os::unix::fs::PermissionsExt, process::Stdio, sync::Arc};

use http::Request;
use serde_json::{Value, json};
use stellar_agent_transport::TlsFiles;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    sync::Semaphore,
};

use crate::world::{Endpoint, OPERATOR_TOKEN, Reply, World, program, send};

fn serve(world: &World) -> Command {
    let mut command = program();
    command
        .args(["serve", "--json", "--port", "0", "--rpc", &world.devnet.rpc_url(), "--data"])
        .arg(world.folder.path().join("data"))
        .env("PAY_TO", world.pay_to.to_string())
        .env("FACILITATOR_URL", world.devnet.facilitator_url())
        .env("OPERATOR_TOKEN", OPERATOR_TOKEN);
    command
}

async fn listening(command: &mut Command) -> (Child, String) {
    let mut server = command.arg("--dev").stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(server.stdout.take().unwrap()).lines().next_line().await;
    let ready: Value = serde_json::from_str(&line.unwrap().unwrap()).unwrap();
    (server, ready["listening"].as_str().unwrap().to_owned())
}

/// An `https` endpoint whose certificate is in `{name}.pem`.
async fn over_tls(world: &World, name: &str) -> Endpoint {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let [cert, key] = ["pem", "key"].map(|end| world.folder.path().join(name).with_extension(end));
    fs::write(&cert, made.cert.pem()).unwrap();
    fs::write(&key, made.signing_key.serialize_pem()).unwrap();
    Endpoint::with_tls(Some(TlsFiles { cert, key })).await
}

/// Buys the first row of one of the catalog's lists.
async fn buy(world: &World, url: &str, list: &str) -> Value {
    let row = send(Request::get(format!("{url}/v1/catalog")), "").await.ok()[list][0].take();
    let manifest_url = row["manifest_url"].as_str().unwrap();
    json!(world.buy(manifest_url, "echo", json!({ "n": 1 })).await.view().unwrap())
}

#[tokio::test]
async fn a_registration_outlasts_a_kill_and_the_secret_file_is_private() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    for status in [200, 401] {
        let (mut server, url) = listening(&mut serve(&world)).await;
        let url = format!("{url}/v1/provider-network/register");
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

#[tokio::test]
async fn a_provider_is_called_over_tls_and_one_with_an_unknown_certificate_is_passed_over() {
    let world = World::new().await;
    let (unknown, known) = (over_tls(&world, "unknown").await, over_tls(&world, "known").await);
    let roots = world.folder.path().join("known.pem");
    let (_server, url) = listening(serve(&world).env("SSL_CERT_FILE", roots)).await;
    let operate = async |path: &str, body: Value| {
        let request = Request::post(format!("{url}/v1/provider-network/{path}"));
        let request = request.header("authorization", format!("Bearer {OPERATOR_TOKEN}"));
        send(request, body.to_string()).await.ok()
    };
    for (id, endpoint) in [("first", &unknown), ("second", &known)] {
        let mut body = endpoint.offering(id, "echo", "0.01");
        body["payout_address"] = json!(world.payee().await);
        operate("register", body).await;
        operate(&format!("providers/{id}/status"), json!({ "status": "active" })).await;
    }
    let job = buy(&world, &url, "provider_offers").await;
    assert_eq!(job["deliveryReceipt"]["delivery"]["provider_id"], "second", "{job}");
    assert!(unknown.seen().is_empty());
    let test = operate("providers/first/self-test", json!({})).await;
    assert!(test["self_test"]["error"].as_str().unwrap().contains("certificate"), "{test}");
}

#[tokio::test]
async fn a_pinned_target_gets_its_token_and_sigterm_lets_its_call_finish() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let pin = json!({
        "id": "own", "endpoint_url": endpoint.url, "tool_names": ["echo"],
        "auth_token_env": "OWN_TOKEN", "timeout_ms": 30_000,
    });
    let entry = json!({ "tool_name": "echo", "price_usd": "0.01" });
    let config = world.folder.path().join("network.json");
    fs::write(&config, json!({ "catalog": [entry], "pinned_targets": [pin] }).to_string()).unwrap();
    let unset = serve(&world).arg("--dev").arg("--config").arg(&config).output().await.unwrap();
    assert!(String::from_utf8(unset.stderr).unwrap().contains("set OWN_TOKEN"));

    let (mut server, url) =
        listening(serve(&world).arg("--config").arg(&config).env("OWN_TOKEN", "s3cret")).await;
    let gate = Arc::new(Semaphore::new(0));
    endpoint.always(Reply::Gated(gate.clone()));
    let terminate = async {
        endpoint.wait_for_calls(1).await;
        let kill = format!("kill -TERM {}", server.id().unwrap());
        assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success());
        gate.add_permits(1);
    };
    let (job, ()) = tokio::join!(buy(&world, &url, "entries"), terminate);
    assert_eq!((&job["output"], &job["charged"]), (&json!({ "n": 1 }), &json!(true)), "{job}");
    assert_eq!(endpoint.seen()[0].headers["authorization"], "Bearer s3cret");
    assert!(server.wait().await.unwrap().success());
}
