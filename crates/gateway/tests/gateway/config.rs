//! Reading a config, and the mistakes in one.

use std::{fs, path::Path};

use serde_json::{Value, json};
use stellar_agent_gateway::{
    ConfigFile, Overrides,
    config::{Environment, Mistake, json_schema},
};
use stellar_agent_protocol::Charge;
use stellar_agent_provider_kit::database::Location;

use crate::world::{Folder, PAYEE, nowhere, sample, with};

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn repository_file(name: &str) -> String {
    fs::read_to_string(Path::new(REPOSITORY).join(name)).unwrap()
}

fn only_mistake(folder: &Folder) -> Mistake {
    let mut mistakes = folder.load().unwrap_err().0;
    assert_eq!(mistakes.len(), 1, "{mistakes:#?}");
    mistakes.remove(0)
}

fn line_of(mistake: &Mistake) -> String {
    let text = fs::read_to_string(&mistake.file).unwrap();
    text.lines().nth(mistake.line.unwrap() - 1).unwrap().to_owned()
}

fn variables() -> Environment {
    let payee = PAYEE.to_string();
    Environment::from_iter([("PUBLIC_ORIGIN", "https://localhost/"), ("PAY_TO", &payee)])
}

#[test]
#[ignore = "needs ../shared/reference"]
fn the_published_sample_loads_unchanged() {
    let path = Path::new(REPOSITORY).join("../shared/reference/gateway/provider.config.json");
    let file = ConfigFile::read(&path).unwrap().with_environment(variables());
    let config = file.resolve(&Overrides::default()).unwrap();
    let service = config.manifest().service("summarize").unwrap();
    assert_eq!((service.price.amount.units(), service.charge), (100_000, Charge::OnSuccess));
    assert_eq!(service.input_schema["properties"]["text"]["maxLength"], 20_000);
    assert_eq!(config.listen().to_string(), "0.0.0.0:8787");
    let written: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    assert!(jsonschema::is_valid(&json_schema(), &written));
}

#[test]
fn every_published_key_is_read() {
    let written = json!({
        "$schema": "./schema.json", "baseUrl": "env:PUBLIC_ORIGIN", "network": "stellar:pubnet",
        "payTo": "env:PAY_TO", "facilitator": "https://localhost/f", "rpcUrl": "https://localhost/r",
        "facilitatorHeaders": { "Authorization": "env:PAY_TO" }, "store": "memory",
        "provider": {
            "name": "All", "description": "Everything.", "homepage": "https://localhost/home",
            "termsUrl": "https://localhost/terms", "agentId": 12,
            "dataUse": { "storesInputs": true, "trainsOnInputs": false },
        },
        "listen": { "host": "127.0.0.1", "port": 9000 }, "maxTimeoutSeconds": 120.0,
        "settleTimeoutSeconds": 200, "retentionSeconds": 7200, "manifestPath": "/m.json",
        "holdSeconds": 0, "runQueuedJobs": false, "leaseSeconds": 5, "discoveryDocuments": false,
        "rateLimit": { "requests": 5, "windowSeconds": 10, "keyHeader": "X-Real-IP" }, "dev": false,
        "services": [{
            "name": "all", "title": "All", "description": "Does it all.", "price": "1.5",
            "charge": "on-success", "expectedDurationSeconds": 3, "timeoutSeconds": 9,
            "inputSchema": { "type": "object" }, "outputSchema": { "type": "object" },
            "examples": [{ "input": {}, "output": {} }], "tags": ["all"], "maxInputBytes": 2048,
            "capacity": { "concurrency": 2, "maxQueued": 3, "maxQueueWaitSeconds": 4 },
            "upstream": { "url": nowhere("/all"), "headers": { "X-Key": "env:PAY_TO" } },
        }],
    });
    assert!(jsonschema::is_valid(&json_schema(), &written));
    let file = Folder::holding(&written).read().with_environment(variables());
    let config = file.resolve(&Overrides::default()).unwrap();
    assert_eq!(config.manifest_url(), "https://localhost/m.json");
    assert_eq!(file.manifest_url().unwrap(), config.manifest_url());
    assert_eq!(config.listen().to_string(), "127.0.0.1:9000");
    assert_eq!(file.store().unwrap(), Location::Memory);
    let manifest = json!(config.manifest());
    assert_eq!(manifest["provider"], written["provider"]);
    assert_eq!(manifest["jobs"]["retentionSeconds"], 7200);
    assert_eq!(manifest["payment"]["accepts"][0]["maxTimeoutSeconds"], 120);
    let mut service = written["services"][0].as_object().unwrap().clone();
    service.retain(|key, _| key != "upstream" && key != "timeoutSeconds");
    service["price"] = json!({ "amount": "15000000" });
    service["capacity"] = json!({ "concurrency": 2, "maxQueueWaitSeconds": 4 });
    assert_eq!(manifest["services"], json!([service]));
}

#[test]
fn the_manuals_example_loads() {
    let manual = repository_file("docs/gateway.md");
    let example = manual.split("```").nth(1).unwrap().trim_start_matches("json");
    let file = Folder::holding(&serde_json::from_str(example).unwrap()).read();
    let config = file.with_environment(variables()).resolve(&Overrides::default()).unwrap();
    assert_eq!(config.manifest().services[0].name, "count");
}

#[test]
fn the_committed_schema_is_the_generated_one() {
    let committed = repository_file("schemas/gateway-config.schema.json");
    assert!(
        serde_json::from_str::<Value>(&committed).unwrap() == json_schema(),
        "run: cargo run -p stellar-agent-gateway -- schema > schemas/gateway-config.schema.json"
    );
    assert!(!jsonschema::is_valid(&json_schema(), &with(sample(), "/payto", json!("G"))));
}

#[test]
fn a_mistake_has_its_line_and_a_suggestion() {
    let cases = [
        ("/services/0/prise", json!("1"), "did you mean \"price\"?"),
        ("/baseURL", json!("x"), "did you mean \"baseUrl\"?"),
        ("/services/0/upstream/header", json!({}), "did you mean \"headers\"?"),
        ("/network", json!("testnet"), "did you mean \"stellar:testnet\"?"),
        ("/network", json!("stellar:mainnet"), "stellar:pubnet"),
        ("/services/0/charge", json!("on_success"), "did you mean \"on-success\"?"),
        ("/services/0/charge", json!("on-success"), "expectedDurationSeconds"),
        ("/services/0/price", json!(0.01), "double quotes"),
        ("/services/0/price", json!("0,01"), "decimal point"),
        ("/services/0/name", json!("My Echo"), "lowercase"),
        ("/services/0/inputSchema", json!("./gone.json"), "config's folder"),
        ("/services/0/upstream/url", json!("env:UPSTREAM"), "UPSTREAM=…"),
        ("/listen/port", json!("8787"), "without quotes"),
        ("/leaseSeconds", json!(0), "1 or more"),
        ("/holdSeconds", json!(31), "0 to 30"),
        ("/maxTimeoutSeconds", json!(5), "30 to 300"),
        ("/retentionSeconds", json!(5), "3600 or more"),
        ("/baseUrl", json!("api.example.com"), "https://"),
        ("/baseUrl", json!("http://api.example.com"), "https://"),
        ("/manifestPath", json!("manifest.json"), "/manifest.json"),
        ("/payTo", json!("GABC"), "public address"),
        ("/store", json!("mysql://localhost/jobs"), "postgres://"),
    ];
    for (pointer, value, help) in cases {
        let folder = Folder::holding(&with(sample(), pointer, value));
        let mistake = only_mistake(&folder);
        assert_eq!(
            (mistake.file.as_path(), mistake.pointer.as_str()),
            (&*folder.config(), pointer)
        );
        assert!(line_of(&mistake).contains(pointer.rsplit('/').next().unwrap()), "{mistake}");
        assert!(mistake.suggestion.as_ref().is_some_and(|text| text.contains(help)), "{mistake}");
    }
}

#[test]
fn broken_json_and_repeated_keys_have_their_line() {
    let folder = Folder::holding(&sample());
    for (text, line, message) in [
        ("{\n  \"dev\": true,\n}", 3, "trailing comma"),
        ("{\n  \"dev\": true,\n  \"dev\": false\n}", 3, "twice"),
        ("\n\n{}", 3, "\"baseUrl\" is missing"),
        ("[]", 1, "expected an object"),
    ] {
        fs::write(folder.config(), text).unwrap();
        let mistake = only_mistake(&folder);
        assert!(mistake.line == Some(line) && mistake.message.contains(message), "{mistake}");
    }
    fs::write(folder.config(), b"{\n\"caf\xe9\": 1}").unwrap();
    assert!(only_mistake(&folder).to_string().contains(":2: this is not UTF-8"));
    fs::write(folder.config(), vec![b' '; 5 << 20]).unwrap();
    assert!(only_mistake(&folder).message.contains("is over"));
}

#[test]
fn a_mistake_in_a_schema_file_names_that_file() {
    let folder = Folder::holding(&with(sample(), "/services/0/inputSchema", json!("./in.json")));
    fs::write(folder.path("in.json"), "{\n\"type\": \"object\",\n\"required\": \"text\"\n}")
        .unwrap();
    let mistake = only_mistake(&folder);
    assert_eq!((mistake.file, mistake.line), (folder.path("in.json"), Some(3)));
}

#[test]
fn all_unset_variables_are_shown_at_once_and_overrides_need_none() {
    let keys = ["/baseUrl", "/payTo", "/facilitator", "/store", "/rpcUrl"];
    let config = keys.iter().fold(sample(), |config, key| with(config, key, json!("env:UNSET")));
    let folder = Folder::holding(&with(config, "/facilitatorHeaders", json!({ "a": "env:UNSET" })));
    assert_eq!(folder.load().unwrap_err().0.len(), keys.len() + 1);

    let overrides = Overrides {
        base_url: Some(nowhere("")),
        pay_to: Some(PAYEE.into()),
        facilitator: Some(nowhere("")),
        rpc_url: Some(nowhere("")),
        store: Some(Location::Memory),
        ..Overrides::default()
    };
    assert_eq!(folder.read().resolve(&overrides).unwrap().manifest().base_url, nowhere(""));
}

#[test]
fn a_variable_that_several_services_lack_is_named_once() {
    let service = |name: &str, url: &str| {
        let renamed = with(sample()["services"][0].clone(), "/name", json!(name));
        with(renamed, "/upstream/url", json!(url))
    };
    let services =
        [service("a", "env:UNSET"), service("b", "env:UNSET"), service("c", "env:UNSET_TOO")];
    let mistakes =
        Folder::holding(&with(sample(), "/services", json!(services))).load().unwrap_err();
    let pointers: Vec<_> = mistakes.0.iter().map(|mistake| &mistake.pointer).collect();
    assert_eq!(pointers, ["/services/0/upstream/url", "/services/2/upstream/url"]);
}

#[test]
fn no_mistake_repeats_a_secret() {
    let seed = format!("S{}", "A".repeat(55));
    for (pointer, secret) in [
        ("/payTo", seed.as_str()),
        ("/facilitatorHeaders", "Bearer hunter2"),
        ("/facilitator", "localhost/?key=hunter2"),
        ("/store", "mysql://me:hunter2@localhost"),
        ("/baseUrl", "https://me:hunter2@localhost"),
        ("/services/0/upstream", "http://me:hunter2@localhost"),
    ] {
        let shown =
            only_mistake(&Folder::holding(&with(sample(), pointer, json!(secret)))).to_string();
        assert!(!shown.contains("hunter2") && !shown.contains(&seed), "{shown}");
    }
}

#[test]
fn pubnet_needs_an_rpc_and_plain_http_needs_development() {
    let pubnet = with(with(sample(), "/network", json!("stellar:pubnet")), "/rpcUrl", Value::Null);
    assert!(only_mistake(&Folder::holding(&pubnet)).message.contains("no default RPC"));
    let local = with(sample(), "/baseUrl", json!("http://localhost:8787"));
    Folder::holding(&local).load().unwrap();
    assert_eq!(
        only_mistake(&Folder::holding(&with(local, "/dev", json!(false)))).pointer,
        "/baseUrl"
    );
}

#[test]
fn paths_start_at_the_config_and_the_port_variable_wins() {
    let folder = Folder::holding(&sample());
    let file = folder.read().with_environment(Environment::from_iter([("PORT", "9001")]));
    assert_eq!(file.store().unwrap(), Location::File(folder.path("jobs.sqlite")));
    assert_eq!(file.listen().unwrap().port(), 9001);
}

#[test]
fn a_file_is_not_sold_with_nowhere_to_keep_it() {
    let schema = stellar_agent_gateway::upstream::file_output_schema();
    let store = nowhere("/jobs").replace("http:", "postgres:");
    let config = with(sample(), "/store", json!(store));
    Folder::holding(&config).load().unwrap();

    let config = with(config, "/services/0/outputSchema", schema);
    let mistake = only_mistake(&Folder::holding(&config));
    assert_eq!(mistake.pointer, "/store");
    assert!(mistake.to_string().contains("add \"files\""), "{mistake}");
    Folder::holding(&with(config, "/files", json!("./files"))).load().unwrap();
}
