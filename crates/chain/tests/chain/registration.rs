//! Registration files.

use serde_json::json;
use stellar_agent_chain::registry::{FetchError, Registration, RegistrationError as Error};
use stellar_agent_transport::{HttpClient, Reach};

use crate::site::Site;

const MANIFEST: &str = "https://agent.test/manifest.json";

#[tokio::test]
async fn a_written_file_reads_back_from_a_data_uri_and_over_https() {
    let site = Site::start().await;
    let file = Registration::new("Text tools", MANIFEST, "https://agent.test");
    let saved_by_an_editor = format!("\u{feff}{:#}\r\n", file.document());
    for uri in [file.data_uri(), site.put("/agent.json", saved_by_an_editor)] {
        let read = Registration::fetch(&site.http, &uri).await.unwrap();
        assert_eq!((read.name(), read.manifest_urls()), (Some("Text tools"), vec![MANIFEST]));
        assert!(read.accepts_x402() && read.lists_web("https://agent.test"));
        assert_eq!(read.sha256().unwrap(), file.sha256().unwrap());
    }
}

#[test]
fn only_a_version_1_entry_names_a_manifest_and_odd_entries_spoil_nothing() {
    let entry = |name, version| json!({ "name": name, "endpoint": MANIFEST, "version": version });
    let services = [
        json!(7),
        entry("stellar-agent-services", json!("2")),
        entry("stellar-agent-services", json!(1)),
        entry("MCP", json!("1")),
        entry("stellar-agent-services", json!("1")),
    ];
    let file = json!({ "services": services, "x402": "true" }).to_string();
    let file = Registration::read(file.as_bytes()).unwrap();
    assert_eq!(file.manifest_urls(), [MANIFEST]);
    assert!(!file.accepts_x402() && !file.lists_web(MANIFEST));
}

#[tokio::test]
async fn each_unreadable_uri_names_its_cause() {
    let site = Site::start().await;
    let error = async |uri: &str| Registration::fetch(&site.http, uri).await.unwrap_err();
    assert!(matches!(error(&site.origin.replace("https", "http")).await, Error::Insecure));
    assert!(matches!(error("ipfs://bafy").await, Error::Ipfs));
    assert!(matches!(error("").await, Error::InvalidUri));
    assert!(matches!(error("data:;base64,%").await, Error::InvalidUri));
    assert!(matches!(error("data:,[]").await, Error::NotAnObject));
    assert!(matches!(error(r#"data:,{"name":"a","name":"b"}"#).await, Error::Json(_)));
    assert!(matches!(error(&site.origin).await, Error::Fetch(FetchError::Status(404))));
    let huge = error(&site.put("/huge", vec![b' '; 2 << 20])).await;
    assert!(matches!(huge, Error::Fetch(FetchError::Http(it)) if it.is_too_large()));

    let private = Registration::fetch(&HttpClient::guarded(Reach::Public), &site.origin).await;
    assert!(matches!(private, Err(Error::Fetch(FetchError::Http(it))) if it.is_blocked()));
}
