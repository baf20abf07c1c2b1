//! The libraries.

use serde_json::json;
use stellar_agent_chain::{SignedPayment, sign_payment};
use stellar_agent_protocol::{
    Digest, Hashed, Manifest, Mode, Schema, VerificationReceipt, binding_hash, json,
    manifest::DEFAULT_PATH, x402::ExactTerms,
};
use stellar_agent_provider_network::receipts;

use crate::features::{
    Table,
    inputs::*,
    probe::time,
    world::{World, many},
};

#[rustfmt::skip]
pub async fn calls(t: &mut Table<'_>) {
    t.interface = "Library";
    t.row("Read and check a manifest", SERVICES, async |w| {
        let (bytes, url) = (w.get(&w.url, DEFAULT_PATH).await?.result, w.provider.manifest_url());
        let manifest = time(async || Manifest::read(&bytes, url, Mode::for_url(url))).await?;
        manifest.check(|it| it.services.len() == w.services.len())
    }).await;
    t.row("Compile a schema", FIELDS, async |w| {
        let schema = w.read("schema.json")?;
        let compiled = time(async || Schema::compile(&schema)).await?;
        compiled.map(|it| it.validate(&json!({ "records": 1 }))).check(Result::is_err)
    }).await;
    t.row("Parse an input", RECORDS, async |w| {
        time(async || json::parse_exact(&w.input_text)).await?.check(|it| *it == w.input)
    }).await;
    t.row("Validate an input", RECORDS, async |w| {
        let schema = Schema::compile(&w.provider.manifest().services[0].input_schema)?;
        time(async || anyhow::Ok(schema.validate(&w.input))).await?.check(Result::is_ok)
    }).await;
    t.row("Binding hash", RECORDS, async |w| {
        // These inputs' sorted JSON is already canonical.
        let expected = Digest::of(json!({ "input": w.input, "service": "echo" }).to_string());
        time(async || binding_hash("echo", &w.input)).await?.check(|it| *it == expected)
    }).await;
    t.row("Sign a payment", PAYMENTS, async |w| {
        let order = w.payer.authorize(terms(w)).await?;
        let sign = async |_| Ok(sign_payment(w.devnet.network(), &w.payer.key, &order).await?);
        let signed = time(async || many((0..w.count(PAYMENTS)).map(sign)).await).await?;
        signed.check(|all| all.iter().all(|it| it.authorization() == order))
    }).await;
    t.row("Decode a payment", PAYMENTS, async |w| {
        let signed = w.payer.sign(terms(w)).await?;
        let decode = async |_| Ok(SignedPayment::decode(signed.as_base64())?);
        let decoded = time(async || many((0..w.count(PAYMENTS)).map(decode)).await).await?;
        decoded.check(|all| all.iter().all(|it| it.authorization() == signed.authorization()))
    }).await;
    t.row("Read a verification receipt", FINDINGS, async |w| {
        let bytes = json::canonical(&w.read("receipt.json")?)?;
        let receipt = time(async || Hashed::<VerificationReceipt>::read(&bytes)).await?;
        receipt.check(|it| it.hash() == Digest::of(&bytes))
    }).await;
    t.row("Verify a delivery receipt", RECORDS, async |w| {
        let (job, keys) = (w.read("job.json")?, serde_json::from_value(w.read("keys.json")?)?);
        let receipt = time(async || receipts::verify(&job, &keys)).await?;
        receipt.check(|it| it.check_output(&w.input).is_ok())
    }).await;
    t.row("Quote and pay †", RECORDS, async |w| {
        let input = w.input.clone();
        let job = time(async || w.call(input).await).await?;
        job.map(|it| it.output().map_or("", |it| it.get()).to_owned().into()).has("", &w.input)
    }).await;
}

fn terms(w: &World) -> ExactTerms {
    let manifest = w.provider.manifest();
    manifest.terms(&manifest.services[0])
}
