use std::{fs, future::pending};

use rcgen::generate_simple_self_signed;
use stellar_agent_provider_network::Network;
use stellar_agent_transport::{HttpClient, Reach, Server, TlsFiles};
use stellar_agent_verifier::{Options, Payer, PayerLimits, Verifier};

use crate::world::{Endpoint, World};

#[tokio::test]
async fn the_verifier_gives_an_offer_level_3_over_tls() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let registrar = world.start().await;
    world.enrol(&registrar, endpoint.offering("acme", "echo", "0.002")).await;
    registrar.stop().await;

    let made = generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let [cert, key] = ["cert.pem", "key.pem"].map(|name| world.folder.path().join(name));
    fs::write(&cert, made.cert.pem()).unwrap();
    fs::write(&key, made.signing_key.serialize_pem()).unwrap();
    let server = Server::bind(([127, 0, 0, 1], 0).into(), Some(TlsFiles { cert, key })).await;
    let server = server.unwrap();
    let network = Network::start(world.options(server.url())).await.unwrap();
    let manifest_url = network.shop.items()[0].manifest_url(&server.url());
    tokio::spawn(server.serve(network.router(), pending()));

    let verifier = Verifier::new(Options {
        allow_private: true,
        rpc: Some(world.devnet.rpc_url()),
        http: Some(HttpClient::guarded(Reach::Any).with_root_certificates(made.cert.pem())),
        payer: Some(Payer::new(world.payer.clone(), PayerLimits::default())),
        ..Options::default()
    });
    let report = verifier.run(&manifest_url).await;
    assert_eq!(u8::from(report.level()), 3, "{:#?}", report.checks);
    let findings: Vec<_> = report.checks.iter().flat_map(|check| &check.findings).collect();
    assert!(findings.is_empty(), "{findings:#?}");
}
