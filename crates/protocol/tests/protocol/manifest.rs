//! Manifests, beyond the vectors.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
use stellar_agent_protocol::manifest::{self, PaymentOption, ProviderInfo, Service};
use stellar_agent_protocol::schema::{input_schema_for, output_schema_for};
use stellar_agent_protocol::{Address, Amount, Findings, Manifest, Mode, Network, Schema};

use crate::vectors::{bytes, ours};

const URL: &str = "https://tides.example/manifest.json";

fn base() -> Value {
    ours("manifests")["bases"]["tides"]["manifest"].take()
}

fn rules(findings: &Findings) -> Vec<&str> {
    findings.failures().map(|finding| finding.rule).collect()
}

fn check_derived<T: JsonSchema>() -> Findings {
    let service = Service::new(
        "s",
        "Sells.",
        Amount::from_units(1),
        input_schema_for::<T>(),
        output_schema_for::<T>(),
    );
    let payment = PaymentOption::new(Network::Testnet, Address::Account([1; 32]), 60);
    Manifest::new(ProviderInfo::new("P"), "https://tides.example", payment, vec![service])
        .check(URL, Mode::Production)
}

#[derive(Serialize, JsonSchema)]
struct Folder {
    files: u32,
    owner: Option<Address>,
    children: Vec<Folder>,
    action: Action,
    #[serde(flatten)]
    labels: BTreeMap<String, String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "do")]
enum Action {
    Keep,
    Rename { to: String },
}

#[test]
fn derived_schemas_pass_the_rules() {
    for findings in [check_derived::<Folder>(), check_derived::<Action>(), check_derived::<Value>()]
    {
        assert_eq!(rules(&findings), [""; 0], "{findings}");
    }
    assert_eq!(rules(&check_derived::<Vec<u8>>()), ["S4", "S4"]);
}

#[test]
fn derived_schemas_describe_their_types() {
    let folder = |action, children| Folder {
        files: 1,
        owner: None,
        children,
        action,
        labels: BTreeMap::new(),
    };
    let mut value =
        json!(folder(Action::Keep, vec![folder(Action::Rename { to: "x".to_owned() }, vec![])]));
    assert_eq!(Schema::compile(&output_schema_for::<Folder>()).unwrap().validate(&value), Ok(()));

    value["children"][0]["files"] = json!(1_u64 << 32);
    let errors =
        Schema::compile(&input_schema_for::<Folder>()).unwrap().validate(&value).unwrap_err();
    assert_eq!(errors[0].pointer, "/children/0/files");
}

#[test]
fn the_size_limit_is_exact() {
    let mut body = bytes(&base());
    body.resize(manifest::MAX_BYTES, b' ');
    assert!(Manifest::read(&body, URL, Mode::Production).is_ok());
    body.push(b' ');
    assert_eq!(rules(&Manifest::read(&body, URL, Mode::Production).unwrap_err()), ["M3"]);
}

#[test]
fn a_second_payee_is_refused() {
    let body = base().to_string().replace(r#""payTo":"#, r#""payTo":"","payTo":"#);
    let refusal = Manifest::read(body.as_bytes(), URL, Mode::Production).unwrap_err();
    assert_eq!(
        refusal.to_string(),
        "[M3] /payment/accepts/0/payTo: this key appears twice in its object"
    );
}

#[test]
fn a_base_url_that_parsers_read_differently_is_refused() {
    let mut document = base();
    document["baseUrl"] = json!(r"https://tides.example\.other.example");
    assert_eq!(rules(&manifest::check(&document, URL, Mode::Production)), ["M5"]);
}

#[test]
fn a_refused_base_url_is_shown_without_what_may_be_secret() {
    let refusal = |base_url: &str| {
        let mut document = base();
        document["baseUrl"] = json!(base_url);
        manifest::check(&document, URL, Mode::Production).to_string()
    };
    assert_eq!(
        refusal("https://other.example"),
        "[M5] /baseUrl: is \"https://other.example\", but must be on the manifest's origin, \
         https://tides.example"
    );
    for (written, shown) in [
        ("tides.example", "tides.example"),
        ("https://tides.example/", "https://tides.example/"),
        ("https://tides.example/\u{1b}[2J", r"https://tides.example/\u{1b}[2J"),
        ("https://me:hunter2@tides.example", "https://…@tides.example"),
        ("https://me:hunter?2@tides.example", "https://…"),
        ("https://tides.example?key=hunter2", "https://tides.example?…"),
        ("https://tides.example?to=a@b&key=hunter2", "https://…"),
    ] {
        let start = format!("[M5] /baseUrl: is \"{shown}\", but must ");
        assert!(refusal(written).starts_with(&start), "{}", refusal(written));
    }
    assert!(refusal("hunter2").starts_with("[M5] /baseUrl: must "));
    assert!(refusal(&"é.".repeat(5000)).len() < 400);
}

#[test]
fn only_loopback_http_implies_development() {
    for url in ["http://localhost:1/m", "http://127.9.9.9", "http://[::1]:80"] {
        assert_eq!(Mode::for_url(url), Mode::Development, "{url}");
        assert!(Mode::Development.check_manifest_url(url).is_ok());
        assert!(Mode::Production.check_manifest_url(url).is_err());
    }
    for url in [
        "https://localhost",
        "http://localhost@example.com",
        "http://127.0.0.1.example",
        "localhost",
    ] {
        assert_eq!(Mode::for_url(url), Mode::Production, "{url}");
    }
}

/// The rules and the types must agree: what passes `check` is readable.
#[test]
fn any_value_in_any_field_is_either_refused_or_read() {
    fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
        for (key, member) in value.as_object().into_iter().flatten() {
            pointers(member, format!("{at}/{key}"), all);
        }
        if let Some(first) = value.get(0) {
            pointers(first, format!("{at}/0"), all);
        }
        all.push(at);
    }
    let full = crate::vectors::patched(&base(), &ours("manifests")["cases"][1]);
    let mut all = Vec::new();
    pointers(&full, String::new(), &mut all);
    for pointer in all {
        for value in
            [json!(null), json!(-1), json!(-0.0), json!(1e30), json!("é"), json!([]), json!({})]
        {
            let mut document = full.clone();
            *document.pointer_mut(&pointer).unwrap() = value;
            if !manifest::check(&document, URL, Mode::Production).has_failures() {
                Manifest::read(&bytes(&document), URL, Mode::Production).expect(&pointer);
            }
        }
    }
}

#[test]
fn the_manifest_in_the_manual_is_valid() {
    let page = crate::vectors::read(&crate::vectors::checkout().join("docs/standard.md"));
    let example = page.split("```").find_map(|block| block.strip_prefix("json")).unwrap();
    Manifest::read(example.as_bytes(), URL, Mode::Production).unwrap();
}
