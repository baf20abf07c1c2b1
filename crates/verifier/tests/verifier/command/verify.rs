use std::fs;

use stellar_agent_protocol::{AccountId, Digest, Hashed, VerificationReceipt};
use tempfile::TempDir;

use super::{Statuses, names_in, text, verifier};
use crate::world::World;

const VALIDATOR: AccountId = AccountId([7; 32]);

#[tokio::test(flavor = "multi_thread")]
async fn a_paid_run_writes_a_receipt_named_by_its_hash() {
    let world = World::start().await;
    let site = world.provider().tls().start().await;
    let secret = world.account("10").await.expose_secret();
    let folder = TempDir::new().unwrap();
    let out = folder.path().join("evidence/receipts");

    let ran = verifier(&["verify", &site.manifest_url, "--pay", "--allow-private", "--json"])
        .and(&["--validator", &VALIDATOR.to_string(), "--out", text(&out)])
        .env("VERIFIER_PAYER_SECRET", &secret)
        .on(&world)
        .exits(0)
        .await;
    assert_eq!((ran.statuses().as_str(), ran.json()["level"].as_u64()), ("PSPPPPP", Some(3)));

    let name = format!("{}.json", Digest::of(&ran.stdout));
    assert_eq!(names_in(&out), [name.as_str()]);
    let file = fs::read(out.join(&name)).unwrap();
    let receipt = Hashed::<VerificationReceipt>::read(&file).unwrap();
    assert_eq!((receipt.canonical(), ran.stdout.as_bytes()), (&file[..], &file[..]));
    assert_eq!(receipt.validator, VALIDATOR);
    assert_eq!(receipt.payment.as_ref().unwrap().pay_to, site.pay_to);
    ran.complains(&name);
    assert!(!format!("{ran:?}").contains(secret.as_str()));
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_sent_when_the_receipt_could_not_be_kept() {
    let world = World::start().await;
    let (plain, secure) = tokio::join!(world.provider().start(), world.provider().tls().start());
    let secret = world.account("10").await.expose_secret();
    let folder = TempDir::new().unwrap();
    let verify = |url: &str, out: &std::path::Path| {
        verifier(&["verify", url, "--pay", "--allow-private", "--out", text(out)])
            .and(&["--validator", &VALIDATOR.to_string()])
            .env("VERIFIER_PAYER_SECRET", &secret)
            .on(&world)
    };

    for site in [&plain, &secure] {
        let ran = verify(&site.manifest_url, folder.path()).and(&["--dev"]).exits(2).await;
        ran.complains("development mode");
    }
    verify(&plain.manifest_url, folder.path()).exits(2).await.complains("https://");
    let under_a_file = world.authority.pem_file.join("receipts");
    verify(&secure.manifest_url, &under_a_file).exits(1).await.complains("cannot write in");

    assert!(names_in(folder.path()).is_empty());
    assert!(plain.requests().is_empty() && secure.requests().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_payer_signs_only_with_pay_and_within_its_limits() {
    let world = World::start().await;
    let site = world.provider().start().await;
    let secret = world.account("10").await.expose_secret();

    let cases: [&[&str]; 3] =
        [&[], &["--pay", "--max-price", "0.009"], &["--pay", "--max-spend", "0.009"]];
    for flags in cases {
        let verify = verifier(&["verify", &site.manifest_url, "--dev", "--json"]).and(flags);
        let ran = verify.env("VERIFIER_PAYER_SECRET", &secret).on(&world).exits(0).await;
        assert_eq!(&ran.statuses()[..6], "PSPSSP", "{flags:?}");
    }
    assert!(site.requests().iter().all(|request| request.payment().is_none()));
}
