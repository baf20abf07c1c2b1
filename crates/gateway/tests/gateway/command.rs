//! The `stellar-gateway` binary.

use std::{fs, future::pending, net::TcpListener, process::Stdio, time::Duration};

use axum::{Router, routing::post};
use serde_json::{Value, json};
use stellar_agent_protocol::manifest;
use stellar_agent_transport::{Bytes, HttpClient, Limits, Server, TlsFiles, http::Request};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStderr, Command},
};

use crate::world::{Folder, World, sample, with};

const PATIENCE: Duration = Duration::from_secs(60);

fn command(folder: &Folder, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_stellar-gateway"));
    command.args(arguments).current_dir(folder.path("")).env_clear().kill_on_drop(true);
    command
}

struct Serving {
    child: Child,
    log: Lines<BufReader<ChildStderr>>,
}

impl Serving {
    fn start(mut command: Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        Self { log: BufReader::new(child.stderr.take().unwrap()).lines(), child }
    }

    /// What follows `words` in the next line of the log that has them.
    async fn logged(&mut self, words: &str) -> String {
        let mut seen = String::new();
        while let Ok(Ok(Some(line))) = tokio::time::timeout(PATIENCE, self.log.next_line()).await {
            match line.split_once(words) {
                Some((_, rest)) => return rest.to_owned(),
                None => seen += &line,
            }
        }
        panic!("{words:?} was not logged: {seen}");
    }

    async fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id().unwrap());
        assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success());
    }
}

async fn get(client: &HttpClient, url: &str) -> String {
    let request = Request::get(url).body(Bytes::new()).unwrap();
    let answer =
        client.send(request, Limits { deadline: PATIENCE, max_body: 1 << 20 }).await.unwrap();
    assert_eq!(answer.status(), 200);
    String::from_utf8(answer.body().to_vec()).unwrap()
}

#[tokio::test]
async fn sighup_takes_a_good_config_and_keeps_the_old_one_over_a_bad() {
    let world = World::start().await;
    let config = reachable(&world);
    let config = with(config, "/services/0/upstream/headers", json!({ "X-Key": "env:API_KEY" }));
    let folder = Folder::holding(&config);
    fs::write(folder.path(".env"), "API_KEY=first-key").unwrap();
    let mut gateway = Serving::start(command(&folder, &["serve", "--metrics-addr", "127.0.0.1:0"]));
    let metrics = gateway.logged("metrics at ").await;
    let manifest_url = gateway.logged("the manifest is at ").await;

    folder.save(&with(config.clone(), "/services/0/prise", json!("0.02")));
    gateway.signal("HUP").await;
    assert!(gateway.logged("kept the old config: ").await.starts_with("provider.config.json:"));
    assert_eq!(world.call(&manifest_url, "echo").await["keyLength"], 9);
    assert_eq!(world.earnings(), "0.01");

    folder.save(&with(config, "/services/0/price", json!("0.02")));
    fs::write(folder.path(".env"), "API_KEY=a-rotated-key").unwrap();
    gateway.signal("HUP").await;
    gateway.logged("reloaded the config").await;
    assert_eq!(world.call(&manifest_url, "echo").await["keyLength"], 13);
    assert_eq!(world.earnings(), "0.03");
    assert!(get(&HttpClient::trusted(), &metrics).await.contains("echo"));

    gateway.signal("TERM").await;
    assert!(gateway.child.wait().await.unwrap().success());
}

#[tokio::test]
async fn it_serves_https() {
    let world = World::start().await;
    let folder = Folder::holding(&world.config("https://localhost"));
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    fs::write(folder.path("cert"), made.cert.pem()).unwrap();
    fs::write(folder.path("key"), made.signing_key.serialize_pem()).unwrap();
    let mut gateway =
        Serving::start(command(&folder, &["serve", "--tls-cert=cert", "--tls-key=key"]));
    let line = gateway.logged("listening on https://").await;
    let origin = format!("https://{}", line.split(';').next().unwrap());

    let client = HttpClient::trusted().with_root_certificates(made.cert.pem());
    assert!(get(&client, &format!("{origin}/healthz")).await.contains("ok"));
    assert!(get(&client, &format!("{origin}{}", manifest::DEFAULT_PATH)).await.contains("Echoes"));
}

#[tokio::test]
async fn check_reports_with_an_exit_code_and_opens_nothing() {
    let folder = Folder::holding(&sample());
    let run = async |arguments: &[&str]| {
        let output = command(&folder, arguments).output().await.unwrap();
        let printed = serde_json::from_slice(&output.stdout).unwrap_or(Value::Null);
        (output.status.code().unwrap(), printed, String::from_utf8(output.stderr).unwrap())
    };
    let (code, printed, _) = run(&["check", "--json"]).await;
    assert_eq!((code, &printed["manifest"]["provider"]["name"]), (0, &json!("Echoes")));
    assert!(!folder.path("jobs.sqlite").exists());

    folder.save(&with(sample(), "/baseURL", json!("x")));
    let (code, printed, error) = run(&["check", "--json"]).await;
    assert_eq!((code, &printed["mistakes"][0]["line"]), (1, &json!(2)));
    assert!(error.starts_with("error: provider.config.json:2: /baseURL: unknown key"), "{error}");
    let (code, _, error) = run(&["serve", "--config", "gone.json"]).await;
    assert!(code == 1 && error.contains("provider-kit init"), "{error}");
    assert_eq!(run(&["serve", "--bogus"]).await.0, 2);
}

/// The world's config, listening where its base URL says.
fn reachable(world: &World) -> Value {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    with(world.config(&format!("http://{address}")), "/listen/port", json!(address.port()))
}

/// The status of an unpaid request for a job.
async fn ask(config: &Value, caller: &str) -> u16 {
    let url = format!("{}/services/echo/jobs", config["baseUrl"].as_str().unwrap());
    let request = Request::post(url).header("content-type", "application/json");
    let request = request.header("x-real-ip", caller).body("{}".into()).unwrap();
    let limits = Limits { deadline: PATIENCE, max_body: 1 << 20 };
    HttpClient::trusted().send(request, limits).await.unwrap().status().as_u16()
}

#[tokio::test]
async fn an_https_upstream_is_sold_only_if_trusted_and_its_file_goes_to_the_files_folder() {
    let world = World::start().await;
    let folder = Folder::holding(&sample());
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let tls = TlsFiles { cert: folder.path("cert"), key: folder.path("key") };
    fs::write(&tls.cert, made.cert.pem()).unwrap();
    fs::write(&tls.key, made.signing_key.serialize_pem()).unwrap();
    let api = Server::bind(([127, 0, 0, 1], 0).into(), Some(tls)).await.unwrap();
    let config = with(reachable(&world), "/services/0/upstream/url", json!(api.url()));
    let config = with(config, "/files", json!("kept"));
    folder.save(&config);
    let table = post(async || ([("content-type", "text/csv")], "a,b"));
    tokio::spawn(api.serve(Router::new().route("/", table), pending()));

    let mut wary = Serving::start(command(&folder, &["serve"]));
    wary.logged("the manifest is at ").await;
    assert_eq!(ask(&config, "192.0.2.1").await, 503);
    wary.child.kill().await.unwrap();

    let mut trusting = command(&folder, &["serve"]);
    trusting.env("SSL_CERT_FILE", "cert");
    let mut gateway = Serving::start(trusting);
    let output = world.call(&gateway.logged("the manifest is at ").await, "echo").await;
    assert_eq!(get(&HttpClient::trusted(), output["file"]["url"].as_str().unwrap()).await, "a,b");
    assert!(folder.path("kept").is_dir() && !folder.path("jobs.sqlite.files").exists());
}

#[tokio::test]
async fn the_rate_limit_counts_each_caller_and_outlives_a_reload() {
    let world = World::start().await;
    let limit = json!({ "requests": 2, "windowSeconds": 3600, "keyHeader": "X-Real-IP" });
    let config = with(reachable(&world), "/rateLimit", limit);
    let folder = Folder::holding(&config);
    let mut gateway = Serving::start(command(&folder, &["serve"]));
    gateway.logged("the manifest is at ").await;
    for status in [402, 402, 429] {
        assert_eq!(ask(&config, "192.0.2.1").await, status);
    }
    gateway.signal("HUP").await;
    gateway.logged("reloaded the config").await;
    assert_eq!(ask(&config, "192.0.2.1").await, 429);
    assert_eq!(ask(&config, "192.0.2.2").await, 402);
}
