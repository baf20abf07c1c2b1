//! Reading an anchored receipt back.

use std::path::Path;

use serde_json::{Value, json};
use stellar_agent_chain::Keypair;
use stellar_agent_chain::registry::{
    Audit, AuditError, InvalidValidator, Mismatch, Registries, ValidationStatus, Validator,
    anchors, audit, verified_level,
};
use stellar_agent_protocol::manifest::{PaymentOption, ProviderInfo};
use stellar_agent_protocol::verification::{Level, REGISTRY_TAG};
use stellar_agent_protocol::{
    Digest, Hashed, Manifest, Network, STANDARD, VerificationReceipt, json,
};

use crate::site::Site;
use crate::support::*;

const MANIFEST_URL: &str = "https://agent.test/manifest.json";
const TIME: &str = "2026-11-14T12:00:00Z";

/// Agent 0, its manifest, and a validator with a site for receipts.
struct Story {
    world: World,
    registries: Registries,
    site: Site,
    validator: Keypair,
    manifest: Manifest,
}

fn sha256(manifest: &Manifest) -> Digest {
    Digest::of(json::canonical(&json!(manifest)).unwrap())
}

impl Story {
    async fn start() -> Self {
        let world = World::ticking().await;
        world.devnet.register_agents(world.payer.account(), ["data:,{}"]).await.unwrap();
        let provider = ProviderInfo { agent_id: Some(0), ..ProviderInfo::new("Agent") };
        let option = PaymentOption::new(NETWORK, world.payee.account().into(), 60);
        Self {
            registries: Registries::new(world.rpc.clone()),
            site: Site::start().await,
            validator: world.stranger().await,
            manifest: Manifest::new(provider, "https://agent.test", option, Vec::new()),
            world,
        }
    }

    /// A receipt at level 3, or at level 1 with C4 failed.
    fn receipt(&self, passes: bool) -> Value {
        let result = |check| match check {
            4 if !passes => json!({ "check": "C4", "status": "failed", "failedRules": ["J1"] }),
            _ => json!({ "check": format!("C{check}"), "status": "passed", "failedRules": [] }),
        };
        let (level, score) = if passes { (3, 100) } else { (1, 33) };
        json!({
            "standard": STANDARD, "agentId": 0, "network": NETWORK,
            "validator": self.validator.account(), "startedAt": TIME, "checkedAt": TIME,
            "level": level, "score": score, "scoreDirection": "higher-is-better",
            "manifest": { "url": MANIFEST_URL, "sha256": sha256(&self.manifest) },
            "results": Vec::from_iter((1..=7).map(result)),
            "payment": {
                "network": NETWORK, "asset": NETWORK.usdc(), "amount": "1", "settledAt": TIME,
                "payTo": self.world.payee.account(), "payer": self.validator.account(),
                "transaction": Digest::of("payment"),
            },
        })
    }

    async fn request(&self) -> Digest {
        let (owner, hash) = (&self.world.payer, Digest(Keypair::random().account().0));
        let validation = self.registries.validation();
        let call = validation.request(owner.account(), self.validator.account(), 0, "data:,", hash);
        call.send(owner).await.unwrap();
        hash
    }

    /// Serves the receipt and anchors it. Gives the path that it is served at.
    async fn answer(&self, request: Digest, receipt: &Value, score: u32, tag: &str) -> String {
        let file = json::canonical(receipt).unwrap();
        let (hash, validation) = (Digest::of(&file), self.registries.validation());
        let path = format!("/receipts/{hash}.json");
        let url = self.site.put(&path, file);
        let call = validation.respond(self.validator.account(), request, score, &url, hash, tag);
        call.send(&self.validator).await.unwrap();
        path
    }

    fn bare(&self) -> [Validator; 1] {
        [self.validator.account().into()]
    }

    fn with_url(&self) -> [Validator; 1] {
        [format!("{}@{}/", self.validator.account(), self.site.origin).parse().unwrap()]
    }

    async fn audit(&self, request: Digest, validators: &[Validator]) -> Result<Audit, AuditError> {
        sendable(audit(&self.registries, &self.site.http, request, validators)).await
    }

    async fn level(&self, manifest: &Manifest, by: &[Validator]) -> Result<Level, AuditError> {
        let (registries, http) = (&self.registries, &self.site.http);
        sendable(verified_level(registries, http, MANIFEST_URL, sha256(manifest), manifest, by))
            .await
    }
}

/// Servers run these in tasks.
fn sendable<F: Future + Send>(future: F) -> F {
    future
}

#[tokio::test]
async fn a_receipt_is_found_by_its_event_and_once_that_is_gone_by_the_validators_url() {
    let story = Story::start().await;
    let request = story.request().await;
    let path = story.answer(request, &story.receipt(true), 100, REGISTRY_TAG).await;
    for validators in [&[][..], &story.bare(), &story.with_url()] {
        let audit = story.audit(request, validators).await.unwrap();
        assert_eq!(audit.receipt.level, Level::Recoverable);
        assert_eq!(audit.receipt_url, format!("{}{path}", story.site.origin));
    }
    assert_eq!(story.level(&story.manifest, &story.bare()).await.unwrap(), Level::Recoverable);

    story.world.devnet.faults().history(2);
    story.world.devnet.close_ledgers(3);
    let unknown = story.audit(request, &story.bare()).await;
    assert!(matches!(unknown, Err(AuditError::ReceiptUrlUnknown(_))), "{unknown:?}");
    assert!(story.level(&story.manifest, &story.bare()).await.is_err());
    assert_eq!(story.audit(request, &story.with_url()).await.unwrap().receipt.score, 100);
    assert_eq!(story.level(&story.manifest, &story.with_url()).await.unwrap(), Level::Recoverable);
}

#[tokio::test]
async fn a_changed_file_is_refused_and_a_moved_one_is_found() {
    let story = Story::start().await;
    let (request, receipt) = (story.request().await, story.receipt(false));
    let path = story.answer(request, &receipt, 33, REGISTRY_TAG).await;
    story.site.put(&path, json::canonical(&story.receipt(true)).unwrap());
    assert!(matches!(story.audit(request, &[]).await, Err(AuditError::WrongFile)));

    story.site.put(&format!("/moved{path}"), json::canonical(&receipt).unwrap());
    let moved = format!("{}@{}/moved", story.validator.account(), story.site.origin);
    assert_eq!(story.audit(request, &[moved.parse().unwrap()]).await.unwrap().receipt.score, 33);
}

#[tokio::test]
async fn a_record_and_a_receipt_must_agree_in_everything() {
    let story = Story::start().await;
    assert!(matches!(story.audit(Digest::of(""), &[]).await, Err(AuditError::NoRequest)));
    let request = story.request().await;
    let mismatch = async || match story.audit(request, &[]).await {
        Err(AuditError::Mismatch(mismatch)) => mismatch,
        other => panic!("{other:?}"),
    };
    assert_eq!(mismatch().await, Mismatch::NoResponse);

    let stranger = Keypair::random().account();
    for (field, value, score, tag, expected) in [
        ("agentId", json!(0), 100, REGISTRY_TAG, Mismatch::Score),
        ("agentId", json!(0), 33, "uptime", Mismatch::Tag),
        ("agentId", json!(1), 33, REGISTRY_TAG, Mismatch::Agent),
        ("validator", json!(stranger), 33, REGISTRY_TAG, Mismatch::Validator),
        ("network", json!(Network::Pubnet), 33, REGISTRY_TAG, Mismatch::Network),
    ] {
        let mut receipt = story.receipt(false);
        receipt[field] = value;
        story.answer(request, &receipt, score, tag).await;
        assert_eq!(mismatch().await, expected);
    }

    let mut raised = story.receipt(false);
    (raised["level"], raised["score"]) = (json!(3), json!(100));
    story.answer(request, &raised, 100, REGISTRY_TAG).await;
    assert!(matches!(story.audit(request, &[]).await, Err(AuditError::InvalidReceipt(_))));
    let untrusted = story.audit(request, &[stranger.into()]).await;
    assert!(matches!(untrusted, Err(AuditError::OtherValidator(_))));
}

#[tokio::test]
async fn a_level_holds_only_for_the_verified_manifest_and_payee_and_a_trusted_validator() {
    let story = Story::start().await;
    let (request, trusted) = (story.request().await, story.bare());
    assert_eq!(story.level(&story.manifest, &trusted).await.unwrap(), Level::None);
    story.answer(request, &story.receipt(true), 100, REGISTRY_TAG).await;
    let audit = story.audit(request, &trusted).await.unwrap();

    let stranger = Keypair::random().account();
    let [mut renamed, mut redirected, mut unregistered] = [(); 3].map(|()| story.manifest.clone());
    renamed.provider.name.push('!');
    redirected.payment.accepts[0].pay_to = stranger.into();
    unregistered.provider.agent_id = None;
    for (manifest, expected) in [
        (renamed, Mismatch::ManifestChanged),
        (redirected, Mismatch::Payee),
        (unregistered, Mismatch::Agent),
    ] {
        assert_eq!(audit.covers(MANIFEST_URL, sha256(&manifest), &manifest), Err(expected));
        assert_eq!(story.level(&manifest, &trusted).await.unwrap(), Level::None);
    }
    let copy = audit.covers("https://copy.test/", sha256(&story.manifest), &story.manifest);
    assert_eq!(copy, Err(Mismatch::ManifestUrl));
    for validators in [&[][..], &[stranger.into()]] {
        assert_eq!(story.level(&story.manifest, validators).await.unwrap(), Level::None);
    }
    story.world.devnet.faults().rpc_down(true);
    assert!(story.level(&story.manifest, &trusted).await.is_err());
}

#[tokio::test]
async fn the_latest_answer_about_a_manifest_decides_even_when_it_cannot_be_read() {
    let story = Story::start().await;
    let level = async || story.level(&story.manifest, &story.bare()).await;
    let (first, second) = (story.request().await, story.request().await);
    story.answer(second, &story.receipt(true), 100, REGISTRY_TAG).await;

    let mut elsewhere = story.receipt(false);
    elsewhere["manifest"]["url"] = "https://agent.test/other.json".into();
    story.answer(first, &elsewhere, 33, REGISTRY_TAG).await;
    assert_eq!(level().await.unwrap(), Level::Recoverable);

    let path = story.answer(first, &story.receipt(false), 33, REGISTRY_TAG).await;
    assert_eq!(level().await.unwrap(), Level::Described);
    story.site.put(&path, "gone");
    assert!(matches!(level().await, Err(AuditError::WrongFile)));
}

#[test]
fn a_validator_is_an_account_and_perhaps_a_safe_url() {
    let account = Keypair::random().account();
    let parse = |rest: &str| format!("{account}{rest}").parse::<Validator>();
    for rest in ["", "@https://verifier.test/a", "@http://127.0.0.1:8000"] {
        assert_eq!(parse(rest).unwrap().to_string(), format!("{account}{rest}"));
    }
    for rest in ["@", "@http://verifier.test", "@https://a:b@verifier.test", "@https://v.test/?a"] {
        assert_eq!(parse(rest), Err(InvalidValidator::Url));
    }
    assert_eq!(parse("A"), Err(InvalidValidator::Account));
}

#[test]
#[ignore = "needs ../shared/reference"]
fn real_receipts_pass_the_rules_and_one_with_a_raised_score_does_not() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/reference/receipts");
    let paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(paths.len(), 2);
    for path in paths {
        let file = std::fs::read(&path).unwrap();
        let receipt = Hashed::<VerificationReceipt>::read(&file).unwrap();
        let status = ValidationStatus {
            validator: receipt.validator.into(),
            agent_id: receipt.agent_id.unwrap_or_default(),
            has_response: true,
            response: receipt.score.into(),
            response_hash: path.file_stem().unwrap().to_str().unwrap().parse().unwrap(),
            tag: REGISTRY_TAG.to_owned(),
            last_update: 1,
        };
        // The testnet provider had no agent id, so no record can anchor its receipt.
        let unless_unregistered = |outcome| match receipt.network {
            Network::Pubnet => outcome,
            Network::Testnet => Err(Mismatch::Agent),
        };
        assert_eq!(anchors(&status, &receipt), unless_unregistered(Ok(())));

        // With C5 skipped, the same score is more than the results earn.
        let mut changed = json::parse(&file).unwrap();
        changed["results"][4] =
            json!({ "check": "C5", "status": "skipped", "failedRules": [], "reason": "Not run" });
        let read = |it: &Value| Hashed::<VerificationReceipt>::read(it.to_string().as_bytes());
        assert!(read(&changed).is_err());
        changed["level"] = 2.into();
        assert!(read(&changed).is_err());
        changed["score"] = 67.into();
        let honest = read(&changed).unwrap();
        assert_eq!(anchors(&status, &honest), Err(Mismatch::Hash));
        let raised_on_chain = ValidationStatus { response_hash: honest.hash(), ..status };
        assert_eq!(anchors(&raised_on_chain, &honest), unless_unregistered(Err(Mismatch::Score)));
    }
}
