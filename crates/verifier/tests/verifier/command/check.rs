use std::fs;

use quick_junit::TestCaseStatus;
use serde_json::json;
use stellar_agent_verifier::Rule;
use tempfile::TempDir;

use super::{Statuses, text, verifier};
use crate::evidence::HOSTILE;
use crate::world::{Endpoint, World};

#[tokio::test(flavor = "multi_thread")]
async fn a_good_provider_reaches_level_1_and_is_not_paid() {
    let world = World::start().await;
    let site = world.provider().start().await;
    let secret = world.account("10").await.expose_secret();
    let check = || verifier(&["check", &site.manifest_url, "--dev"]).on(&world);

    let ran = check().and(&["--json"]).env("VERIFIER_PAYER_SECRET", &secret).exits(0).await;
    assert_eq!(ran.statuses(), "PSPSSPP");
    assert_eq!((&ran.json()["level"], &ran.json()["score"]), (&json!(1), &json!(33)));
    assert_eq!(ran.json()["manifest"]["url"], site.manifest_url);
    ran.complains("C1: passed").complains("C7: passed");
    assert!(site.requests().iter().all(|request| request.payment().is_none()));
    let largest = site.requests().into_iter().max_by_key(|request| request.body.len()).unwrap();
    assert_eq!(largest.header("connection"), Some("close"), "C7 must not inherit its connection");

    let ran = check().exits(0).await;
    ran.prints("passed   C3 Challenge").prints("skipped  C4 Paid call").prints("Level 1 of 3");
    assert!(!ran.stdout.contains('\u{1b}'));

    check().and(&["--service", "no-such-service"]).exits(2).await.complains("text-stats");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failure_is_explained_in_the_terminal_and_in_junit() {
    let world = World::start().await;
    let site = world.provider().start().await;
    site.edit_challenge(|challenge| challenge["accepts"][0]["amount"] = json!("987654"));
    let folder = TempDir::new().unwrap();
    let junit = folder.path().join("reports/verifier.xml");

    let check = verifier(&["check", &site.manifest_url, "--dev", "--junit", text(&junit)]);
    let ran = check.on(&world).exits(1).await;
    ran.prints("failure [P4] in C3 Challenge").prints(Rule::P4.in_words()).prints(Rule::P4.fix());
    ran.prints("sent   POST").prints("987654").complains("the provider failed C3");

    let xml = fs::read_to_string(junit).unwrap();
    let report = quick_junit::Report::deserialize_from_str(&xml).unwrap();
    assert_eq!((report.tests, report.failures), (7, 1));
    let cases = &report.test_suites[0].test_cases;
    assert!(matches!(cases[0].status, TestCaseStatus::Success { .. }));
    assert!(matches!(cases[3].status, TestCaseStatus::Skipped { message: Some(_), .. }));
    let TestCaseStatus::NonSuccess { ty, description, .. } = &cases[2].status else {
        panic!("{xml}")
    };
    assert_eq!((cases[2].name.as_str(), ty.as_deref()), ("C3 Challenge", Some("P4")));
    assert!(description.as_ref().unwrap().contains(Rule::P4.fix()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_providers_text_reaches_no_terminal_or_xml_parser_raw() {
    let world = World::start().await;
    let site = world.provider().start().await;
    site.edit_manifest(|manifest| manifest["provider"]["name"] = json!("Evil\u{9b}2J\u{202e}"));
    site.tamper(|seen, reply| {
        if seen.endpoint == Endpoint::CreateJob && reply.status == 400 {
            (reply.status, reply.body) = (500, HOSTILE.into());
        }
    });
    let folder = TempDir::new().unwrap();
    let junit = folder.path().join("verifier.xml");
    let check = || verifier(&["check", &site.manifest_url, "--dev"]).on(&world);

    // With colour off, escape codes are stripped anyway.
    let ran = check().and(&["--junit", text(&junit)]).env("CLICOLOR_FORCE", "1").exits(1).await;
    ran.prints("\u{1b}[1m").prints(r"Evil\u{9b}2J").prints("<script>");
    let as_json = check().and(&["--json"]).env("CLICOLOR_FORCE", "1").exits(1).await;
    let xml = fs::read_to_string(junit).unwrap();
    for output in [&ran.stdout, &ran.stderr, &as_json.stdout, &xml] {
        assert!(!output.contains("\u{1b}[2J"), "{output:?}");
        assert!(!output.contains(['\u{9b}', '\u{202e}', '\u{ffff}']), "{output:?}");
    }
    assert!(xml.contains("&lt;script") && !xml.contains('\u{1b}'), "{xml}");
    quick_junit::Report::deserialize_from_str(&xml).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_private_address_needs_a_flag_and_a_run_that_saw_nothing_fails() {
    let world = World::start().await;
    let site = world.provider().tls().start().await;
    let check = || verifier(&["check", &site.manifest_url, "--json"]).on(&world);

    check().exits(1).await.complains("--allow-private");
    assert!(site.requests().is_empty());
    assert_eq!(check().and(&["--allow-private"]).exits(0).await.statuses(), "PSPSSPP");
}
