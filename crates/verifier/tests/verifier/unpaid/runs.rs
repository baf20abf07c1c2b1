//! Honest providers pass, and the verifier's own troubles skip.

use std::future::pending;
use std::net::Ipv4Addr;

use axum::Router;
use axum::body::HttpBody;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use serde_json::{Value, json};
use stellar_agent_database::Location;
use stellar_agent_protocol::{Address, ProblemCode};
use stellar_agent_provider_kit::{Listing, Provider, Service, Settings};
use stellar_agent_transport::Server;
use stellar_agent_verifier::{Check, Level, Options, Rule, Verifier};
use tokio_util::task::AbortOnDropHandle;

use super::rules::pay_to;
use super::{Registered, assert_statuses, check};
use crate::world::{Endpoint, Reply, World};

fn service(name: &str, price: &str, input_schema: Value) -> Service {
    Service::new(name, "Echoes its input.", price, async |input: Value, _job| Ok(input))
        .input_schema(input_schema)
        .output_schema(json!({ "type": "object" }))
}

#[tokio::test]
async fn the_example_passes_with_no_finding_and_is_never_paid() {
    let provider = Registered::start().await;
    let report = provider.check().await;

    assert_statuses(&report, "PPP--PP");
    assert!(report.checks.iter().all(|outcome| outcome.findings.is_empty()));
    assert_eq!(report.level(), Level::Described);
    assert_eq!(report.outcome(Check::Challenge).evidence["openapi"], "compared");
    assert_eq!(report.outcome(Check::Load).evidence["burst"]["statuses"], json!({ "402": 20 }));

    let requests = provider.site.requests();
    assert_eq!(report.outcome(Check::Hygiene).evidence["exchanges"], requests.len());
    assert!(requests.iter().all(|seen| seen.payment().is_none()));
    let mut keys: Vec<_> =
        requests.iter().flat_map(|it| it.job().into_iter().chain(it.token())).collect();
    let sent = keys.len();
    keys.sort_unstable();
    keys.dedup();
    assert_eq!(keys.len(), sent, "each job has a fresh id and token");

    let receipt = report.receipt(provider.owner.account()).unwrap();
    assert_eq!((receipt.agent_id, receipt.score), (Some(0), 33));
}

#[tokio::test]
async fn every_service_is_probed_with_an_input_built_from_its_schema() {
    let world = World::start().await;
    let listing = |url: &str, pay_to| {
        let password = json!({ "type": "string", "pattern": "^(?=.*[A-Z])(?=.*[0-9]).{8,}$" });
        let locked =
            json!({ "type": "object", "properties": { "p": password }, "required": ["p"] });
        let listing = Listing::new("Many", url, pay_to);
        let listing = listing.service(service("open", "0.02", json!({ "type": "object" })));
        (1..25)
            .map(|n| service(&format!("s{n}"), "0.01", locked.clone()))
            .fold(listing, Listing::service)
    };
    let site = world.provider().listing(listing).start().await;
    let report = check(&site, world.options()).await;

    assert_statuses(&report, "P-P--PP");
    let probed = report.outcome(Check::Challenge).evidence["services"].as_array().unwrap();
    assert_eq!(
        probed.iter().filter(|it| it["input"] == "sample" && it["matches"] == true).count(),
        25
    );
    assert_eq!(report.outcome(Check::Load).evidence["service"], "s1");
}

/// The proxy of the other tests reads every body to its end, which a real server need not do.
#[tokio::test(flavor = "multi_thread")]
async fn a_provider_that_refuses_a_large_body_unread_passes() {
    let world = World::start().await;
    let server = Server::bind((Ipv4Addr::LOCALHOST, 0).into(), None).await.unwrap();
    let large = service("large", "0.01", json!({ "type": "object" })).max_input_bytes(10 << 20);
    let listing = Listing::new("Direct", server.url(), Address::Contract([9; 32])).service(large);
    let settings = Settings::new(world.devnet.network())
        .rpc_url(world.devnet.rpc_url())
        .facilitator_url(world.devnet.facilitator_url())
        .database(Location::Memory);
    let provider = Provider::start(settings, listing).await.unwrap();
    let refuse_unread =
        async |request: Request, next: Next| match request.body().size_hint().lower() {
            0..1024 => next.run(request).await,
            _ => Reply::problem(ProblemCode::PayloadTooLarge).into_response(),
        };
    let app = provider.site().layer(from_fn(refuse_unread));
    let _server = AbortOnDropHandle::new(tokio::spawn(server.serve(app, pending())));

    let report = Verifier::new(world.options()).run(provider.manifest_url()).await;
    assert_statuses(&report, "P-P--PP");
}

#[tokio::test]
async fn what_the_standard_leaves_open_is_not_reported() {
    let provider = Registered::start().await;
    let file = provider.registration().document().clone();
    provider.site.intercept(move |seen| match seen.path.as_str() {
        "/agent.json" => Some(Reply::new(200, &file)),
        "/openapi.json" => Some(Reply { status: 404, body: "<h1>No".into(), ..Reply::default() }),
        _ => None,
    });
    provider.become_agent(&provider.owner, &format!("{}/agent.json", provider.site.url)).await;
    provider.site.tamper(|seen, reply| {
        reply.set_header("access-control-allow-origin", seen.header("origin").unwrap());
        if seen.endpoint == Endpoint::Manifest {
            reply.set_header("content-type", "Application/JSON; charset=utf-8");
            reply.set_header("cache-control", "no-store");
            // The shape of a key, with a wrong checksum.
            reply.edit_json(|manifest| manifest["later"] = format!("S{}", "A".repeat(55)).into());
        }
    });
    let report = provider.check().await;
    assert_statuses(&report, "PPP--PP");
    assert!(report.checks.iter().all(|outcome| outcome.findings.is_empty()));

    provider.site.reset();
    pay_to(&provider.site, Address::Contract([9; 32]));
    assert_statuses(&provider.check().await, "P-P--PP");
}

#[tokio::test]
async fn an_rpc_outage_skips_what_needs_the_chain_but_hides_no_failure() {
    let provider = Registered::start().await;
    let node = Server::bind((Ipv4Addr::LOCALHOST, 0).into(), None).await.unwrap();
    let options = Options { rpc: Some(node.url()), ..provider.world.tls_options() };
    let down = Router::new().fallback(StatusCode::BAD_GATEWAY);
    let _node = AbortOnDropHandle::new(tokio::spawn(node.serve(down, pending())));

    let report = check(&provider.site, options.clone()).await;
    assert_statuses(&report, "P----PP");
    assert!(report.outcome(Check::Challenge).reason.as_ref().unwrap().contains("502"));

    provider.site.edit_challenge(|asked| asked["accepts"][0]["amount"] = json!("1"));
    assert_statuses(&check(&provider.site, options).await, "P-F--PP");
}

#[tokio::test]
async fn identity_is_skipped_when_it_cannot_be_read() {
    let provider = Registered::start().await;
    let options = provider.world.tls_options();
    let no_registry = Some(Address::Contract([9; 32]));
    for options in [
        Options { dev: true, ..options.clone() },
        Options { identity_registry: no_registry, ..options },
    ] {
        assert_statuses(&check(&provider.site, options).await, "P-P--PP");
    }
    provider.become_agent(&provider.owner, "ipfs://bafyexample").await;
    assert_statuses(&provider.check().await, "P-P--PP");
}

#[tokio::test]
async fn a_busy_provider_is_asked_again_and_one_that_stays_busy_is_skipped() {
    let world = World::start().await;
    let site = world.provider().start().await;
    let mut refusal = Some(Reply::problem(ProblemCode::RateLimited));
    site.intercept(move |seen| refusal.take_if(|_| seen.endpoint == Endpoint::CreateJob));
    assert_statuses(&check(&site, world.options()).await, "P-P--PP");
    let requests = site.requests();
    let first = requests.iter().find(|seen| seen.endpoint == Endpoint::CreateJob).unwrap();
    let same = requests.iter().filter(|it| (it.job(), it.token()) == (first.job(), first.token()));
    assert_eq!(same.count(), 2);

    site.intercept(|seen| {
        let mut reply = Reply::problem(ProblemCode::Unavailable);
        reply.set_header("retry-after", "3600");
        (seen.endpoint == Endpoint::CreateJob).then_some(reply)
    });
    assert_statuses(&check(&site, world.options()).await, "P-----P");
}

#[tokio::test]
async fn a_burst_may_be_turned_away_only_with_a_time_to_come_back() {
    let world = World::start().await;
    let site = world.provider().start().await;
    for (retry_after, statuses) in [("7", "P-P--PP"), ("soon", "P-P--FF")] {
        let mut challenges = 0;
        site.reset();
        site.tamper(move |_, reply| {
            challenges += usize::from(reply.status == 402);
            if reply.status == 402 && challenges > 10 {
                *reply = Reply::problem(ProblemCode::RateLimited);
                reply.set_header("retry-after", retry_after);
            }
        });
        let report = check(&site, world.options()).await;
        assert_statuses(&report, statuses);
        let burst = &report.outcome(Check::Load).evidence["burst"];
        assert_eq!(burst["statuses"], json!({ "402": 8, "429": 12 }));
    }
}

#[tokio::test]
async fn a_provider_that_is_not_live_yet_is_told_from_a_broken_one() {
    let world = World::start().await;
    let site = world.provider().start().await;
    let answers =
        [404, 408, 425, 429, 500, 503].map(|status| (Reply::new(status, &json!({})), true));
    let others = [(Reply::lost(), true), (Reply::new(403, &json!({})), false)];
    for (reply, is_unreachable) in answers.into_iter().chain(others) {
        site.reset();
        site.intercept(move |_| Some(reply.clone()));
        let report = check(&site, world.options()).await;
        assert_statuses(&report, "F------");
        assert_eq!((report.unreachable, report.manifest_sha256), (is_unreachable, None));
    }
}

#[tokio::test]
async fn a_manifest_url_that_breaks_a_rule_is_not_called() {
    let world = World::start().await;
    let site = world.provider().start().await;
    let with_password = site.manifest_url.replace("://", "://user:hunter2@");
    for (url, dev, rule) in
        [(&site.manifest_url, false, Rule::M1), (&with_password, true, Rule::M6)]
    {
        let report = Verifier::new(Options { dev, ..world.options() }).run(url).await;
        assert_statuses(&report, "F------");
        assert_eq!(report.outcome(Check::Manifest).failed_rules(), [rule.id()]);
        assert_eq!(report.manifest_url, site.manifest_url);
        assert!(report.receipt(site.pay_to.account().unwrap()).is_err());
    }
    assert!(site.requests().is_empty());
}

#[tokio::test]
async fn the_service_and_input_options_choose_the_target_and_a_wrong_one_fails_nobody() {
    let world = World::start().await;
    let site = world.provider().start().await;
    let with = |service: &str, input: Value| Options {
        service: Some(service.to_owned()),
        input: Some(input),
        ..world.options()
    };

    let report = check(&site, with("delayed-report", json!({ "topic": "moss" }))).await;
    assert_statuses(&report, "P-P--PP");
    assert_eq!(
        site.requests().iter().filter(|seen| seen.body == r#"{"topic":"moss"}"#).count(),
        21
    );

    for (options, flag) in
        [(with("nothing", json!({})), "--service"), (with("text-stats", json!({})), "--input")]
    {
        let report = check(&site, options).await;
        assert_statuses(&report, "P----P-");
        assert!(report.bad_option.unwrap().starts_with(flag));
    }
}
