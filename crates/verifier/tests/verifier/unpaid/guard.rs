//! Where a stranger's URL may lead. Every name and address here leads to the test's own site.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use stellar_agent_transport::{HttpClient, Reach};
use stellar_agent_verifier::{Check, Options, Verifier};

use super::{Registered, assert_statuses, check};
use crate::world::World;

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
/// Leads to this machine too, but is neither public nor loopback.
const UNSPECIFIED: IpAddr = IpAddr::V4(Ipv4Addr::UNSPECIFIED);

fn resolving(world: &World, reach: Reach, address: IpAddr) -> Option<HttpClient> {
    let http = HttpClient::guarded(reach).with_root_certificates(&world.authority.pem);
    Some(http.with_resolver(move |_: &str| Ok(vec![address])))
}

#[tokio::test]
async fn a_host_that_is_not_public_is_skipped_and_never_called() {
    let world = World::start().await;
    let site = world.provider().tls().start().await;
    let by_name = site.manifest_url.replace("127.0.0.1", "provider.test");
    let plain = Options { dev: false, ..world.options() };
    let dev = world.options();

    for (options, url) in [
        (plain.clone(), &site.manifest_url),
        (Options { http: resolving(&world, plain.reach(), LOOPBACK), ..plain }, &by_name),
        (Options { http: resolving(&world, dev.reach(), UNSPECIFIED), ..dev }, &by_name),
    ] {
        let report = Verifier::new(options).run(url).await;
        assert_statuses(&report, "-------");
        assert!(!report.unreachable);
        assert!(report.checks[0].reason.as_ref().unwrap().contains("--allow-private"));
    }
    assert!(site.requests().is_empty());
}

#[tokio::test]
async fn allow_private_calls_the_address_that_was_resolved() {
    let world = World::start().await;
    let listing = |url: &str, pay_to| {
        paid_service::listing(
            &url.replace("127.0.0.1", "provider.test"),
            pay_to,
            Default::default(),
        )
    };
    let site = world.provider().tls().listing(listing).start().await;
    let options = Options { dev: false, allow_private: true, ..world.options() };
    let http = resolving(&world, options.reach(), LOOPBACK);
    assert_statuses(&check(&site, Options { http, ..options }).await, "P-P--PP");
}

#[tokio::test]
async fn an_agent_uri_is_guarded_too() {
    let provider = Registered::start().await;
    let host = provider.site.url.replace("127.0.0.1", "provider.test");
    provider.become_agent(&provider.owner, &format!("{host}/agent.json")).await;
    let lookups = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&lookups);
    let http = HttpClient::guarded(Reach::PublicAndLoopback)
        .with_root_certificates(&provider.world.authority.pem)
        .with_resolver(move |_: &str| {
            counted.fetch_add(1, Ordering::Relaxed);
            Ok(vec![UNSPECIFIED])
        });

    let options = Options { http: Some(http), ..provider.world.tls_options() };
    let report = check(&provider.site, options).await;
    assert_statuses(&report, "P-P--PP");
    assert!(report.outcome(Check::Identity).reason.as_ref().unwrap().contains("public address"));
    assert_eq!(lookups.load(Ordering::Relaxed), 1);
    assert!(provider.site.requests().iter().all(|seen| seen.path != "/agent.json"));
}

#[tokio::test]
async fn a_manifest_cannot_point_the_probes_at_another_server() {
    let world = World::start().await;
    let (site, other) = (world.provider().start().await, world.provider().start().await);
    let elsewhere = other.url.clone();
    site.edit_manifest(move |manifest| manifest["baseUrl"] = elsewhere.as_str().into());
    let report = check(&site, world.options()).await;
    assert_statuses(&report, "F------");
    assert_eq!(report.checks[0].failed_rules(), ["M5"]);

    site.reset();
    let elsewhere = other.url.clone();
    site.tamper(move |seen, reply| {
        if seen.token().is_some() {
            reply.status = 307;
            reply.set_header("location", &format!("{elsewhere}{}", seen.path));
        }
    });
    assert_eq!(
        check(&site, world.options()).await.outcome(Check::Hygiene).failed_rules(),
        ["§5.5"]
    );
    assert!(other.requests().is_empty());
}
