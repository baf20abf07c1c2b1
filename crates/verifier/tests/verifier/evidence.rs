//! Badges and the receipt's page.

use serde_json::{Value, json};
use stellar_agent_protocol::{AccountId, Hashed, STANDARD, VerificationReceipt};
use stellar_agent_verifier::Badge::{self, *};
use stellar_agent_verifier::{Check, Level, page};

pub const HOSTILE: &str =
    "</textarea><script>alert(\"&\")</script>]]>\u{1b}[2J\u{9b}\u{202e}\u{ffff}";

/// A receipt whose checks `P`assed, `F`ailed or were `S`kipped, one letter each.
pub fn document(statuses: &str) -> Value {
    let result = |(check, status): (Check, char)| match status {
        'P' => json!({ "check": check, "status": "passed", "failedRules": [] }),
        'F' => json!({ "check": check, "status": "failed", "failedRules": ["E1"] }),
        _ => json!({ "check": check, "status": "skipped", "failedRules": [], "reason": "not run" }),
    };
    let results: Value = Check::ALL.into_iter().zip(statuses.chars()).map(result).collect();
    let level = Level::earned_by(&serde_json::from_value::<Vec<_>>(results.clone()).unwrap());
    json!({
        "standard": STANDARD,
        "agentId": 7,
        "network": "stellar:testnet",
        "validator": AccountId([7; 32]),
        "startedAt": "2027-03-04T09:00:00Z",
        "checkedAt": "2027-03-04T09:01:30Z",
        "level": level,
        "score": level.score(),
        "scoreDirection": "higher-is-better",
        "manifest": { "url": "https://tides.example/manifest.json" },
        "results": results,
    })
}

pub fn hashed(document: &Value) -> Hashed<VerificationReceipt> {
    Hashed::read(document.to_string().as_bytes()).unwrap()
}

#[test]
fn only_passed_checks_earn_badges() {
    let cases: [(&str, bool, &[Badge]); 9] = [
        ("PPPPPPP", true, &Badge::ALL),
        ("PPPPPPP", false, &[Standard, PaymentVerified, RecoveryVerified, LoadSafe]),
        ("PSPPPPF", true, &[Standard, PaymentVerified, RecoveryVerified]),
        ("PFPPFPS", true, &[Standard, PaymentVerified]),
        ("PSPSSPP", false, &[Standard, LoadSafe]),
        ("PSFPPPS", false, &[Standard]),
        ("PPPPPFP", true, &[LoadSafe, Validated]),
        ("FSSSSSS", true, &[]),
        ("SSSSSSS", true, &[]),
    ];
    for (statuses, is_anchored, badges) in cases {
        assert_eq!(Badge::earned(&hashed(&document(statuses)), is_anchored), badges, "{statuses}");
    }
}

#[test]
fn a_badge_names_its_network_and_receipt_and_refers_to_nothing() {
    for (network, name) in [("stellar:testnet", "testnet"), ("stellar:pubnet", "mainnet")] {
        let mut document = document("PPPPPPP");
        document["network"] = json!(network);
        document["manifest"]["url"] = json!(HOSTILE);
        let receipt = hashed(&document);
        for badge in Badge::ALL {
            let svg = badge.svg(&receipt);
            assert!(svg.contains(r#"role="img""#));
            assert!(svg.contains(&format!("<title>{}: {name}</title>", badge.title())));
            assert!(svg.contains(&format!(">{name}</text>")));
            assert!(svg.contains(&format!("{}</desc>", receipt.hash())));
            for reference in ["href", "url(", "script", "@import", "<image"] {
                assert!(!svg.contains(reference), "{reference} in {svg}");
            }
            assert_eq!(svg, badge.svg(&Hashed::read(receipt.canonical()).unwrap()));
        }
    }
}

#[test]
fn the_page_offers_the_earned_badges_linked_to_itself() {
    let receipt = hashed(&document("PPPPFPS"));
    let base = format!("https://v.test/a%28b%29/receipts/{}", receipt.hash());
    let page = page::receipt(&receipt, false, "https://v.test/a(b)/");
    for expected in [
        "Level 2 of 3: Payable",
        "5 of 7 checks passed, 1 failed, 1 skipped",
        "Breaks rule E1",
        "play money",
        "None confirmed",
        &format!(r#"href="{}.json""#, receipt.hash()),
        &format!("[![Payment verified: testnet]({base}.payment-verified.svg)]({base}.html)"),
        &format!("&#60;a href=&#34;{base}.html&#34;&#62;&#60;img src=&#34;{base}.standard-v1.svg"),
    ] {
        assert!(page.contains(expected), "{expected} is not in {page}");
    }
    assert!(!page.contains("recovery-verified") && !page.contains("8004-validated"));
    assert!(page::receipt(&receipt, true, "https://v.test").contains("8004-validated"));
}

#[test]
fn a_receipts_text_stays_text_on_its_page() {
    let mut document = document("FSSSSSP");
    document["manifest"]["url"] = json!(format!("javascript:{HOSTILE}"));
    document["tool"] = json!({ "name": HOSTILE, "version": HOSTILE });
    document["results"][0]["findings"] =
        json!([{ "rule": "E1", "severity": "fail", "message": HOSTILE }]);
    document["results"][1]["reason"] = json!(HOSTILE);
    document["results"][6]["evidence"] = json!({ "paid": { "skipped": HOSTILE } });

    let page = page::receipt(&hashed(&document), false, "https://v.test");
    assert_eq!(page.matches("&#60;script&#62;").count(), 6);
    assert!(!page.contains("<script") && !page.contains(r#"href="javascript"#));
    assert!(!page.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\u{ffff}']));
}
