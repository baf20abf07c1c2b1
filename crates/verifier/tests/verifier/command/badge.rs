use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{names_in, text, verifier};
use crate::evidence::{document, hashed};

const UNANCHORED: [&str; 4] = ["load-safe", "payment-verified", "recovery-verified", "standard-v1"];

#[tokio::test]
async fn badges_are_written_beside_the_receipt_however_it_was_saved() {
    let folder = TempDir::new().unwrap();
    let (path, document) = (folder.path().join("receipt.json"), document("PPPPFPS"));
    let hash = hashed(&document).hash();
    fs::write(&path, format!("\u{feff}{document:#}\n").replace('\n', "\r\n")).unwrap();

    let badge = verifier(&["badge", text(&path), "--public-url", "https://v.test", "--json"]);
    let ran = badge.exits(0).await;
    ran.complains("was reformatted");
    let written =
        ["html", "payment-verified.svg", "standard-v1.svg"].map(|it| format!("{hash}.{it}"));
    let mut names = names_in(folder.path());
    names.retain(|name| name != "receipt.json");
    assert_eq!(names, written);
    assert_eq!(ran.json()["badges"][1]["file"], text(&folder.path().join(&written[1])));
}

#[tokio::test]
async fn a_receipt_that_claims_too_much_gets_no_badge() {
    for claim in [json!({ "score": 100 }), json!({ "level": 3, "score": 100 })] {
        assert_refused(document("PPPPFPP"), &claim).await;
    }
    verifier(&["badge", "no-such-file.json"]).exits(1).await.complains("no-such-file.json");
}

async fn assert_refused(mut document: Value, claim: &Value) {
    document.as_object_mut().unwrap().extend(claim.as_object().unwrap().clone());
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("receipt.json");
    fs::write(&path, document.to_string()).unwrap();
    let field = if claim.get("level").is_some() { "/level" } else { "/score" };
    verifier(&["badge", text(&path)]).exits(1).await.complains("not a valid").complains(field);
    assert_eq!(names_in(folder.path()), ["receipt.json"]);
}

#[tokio::test]
#[ignore = "needs ../shared/reference"]
async fn the_published_receipts_earn_their_badges_and_a_raised_score_does_not() {
    let receipts = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/reference/receipts");
    for (hash, network) in [
        ("0476f538340fcb9b97d54baf47d456b20c6f895ec7d856d1681773d3c46a1d15", "mainnet"),
        ("695dcdc2ff60d2d277636323872d96425cbab390f2a88d5859b4b9872fe093e4", "testnet"),
    ] {
        let folder = TempDir::new().unwrap();
        let name = format!("{hash}.json");
        let (bytes, path) = (fs::read(receipts.join(&name)).unwrap(), folder.path().join(&name));
        fs::write(&path, &bytes).unwrap();

        verifier(&["badge", text(&path)]).exits(0).await;
        let badges = UNANCHORED.map(|slug| format!("{hash}.{slug}.svg"));
        assert_eq!(names_in(folder.path())[1..], badges);
        for badge in badges {
            let svg = fs::read_to_string(folder.path().join(badge)).unwrap();
            assert!(svg.contains(network) && svg.contains(hash));
        }

        // Both have the top score, so it is raised above what one failed check leaves.
        let mut lowered: Value = serde_json::from_slice(&bytes).unwrap();
        lowered["results"][4] = json!({ "check": "C5", "status": "failed", "failedRules": ["J5"] });
        (lowered["level"], lowered["score"]) = (json!(2), json!(67));
        assert_eq!(hashed(&lowered).score, 67);
        assert_refused(lowered.clone(), &json!({ "score": 100 })).await;
        assert_refused(lowered, &json!({ "level": 3, "score": 100 })).await;
    }
}
