//! Every request here is aimed at the test's own listener, so a broken guard reaches only that.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use stellar_agent_transport::{HttpClient, Reach};

use crate::support::{ANY_PORT, Identity, fetch, hello, serve};

#[test]
fn only_global_unicast_addresses_are_public() {
    for address in ["8.8.8.8", "172.32.0.1", "2606:4700::1111"] {
        assert!(Reach::Public.allows(address.parse().unwrap()), "{address}");
    }
    let others = "0.0.0.0 10.0.0.1 100.64.0.1 169.254.0.1 172.16.0.1 192.168.0.1 192.0.2.1 \
        198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: fc00::1 fe80::1 fec0::1 ff0e::1 \
        2001:db8::1 ::ffff:127.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1:: 2001::a00:1";
    for address in others.split(' ') {
        let address = address.parse().unwrap();
        assert!(!Reach::Public.allows(address), "{address}");
        assert!(!Reach::PublicAndLoopback.allows(address), "{address}");
        assert!(Reach::Any.allows(address), "{address}");
    }
    for address in ["127.0.0.1", "::1"] {
        assert!(!Reach::Public.allows(address.parse().unwrap()));
        assert!(Reach::PublicAndLoopback.allows(address.parse().unwrap()));
    }
}

#[tokio::test]
async fn loopback_is_refused_by_name_and_in_every_spelling() {
    let listener = TcpListener::bind(ANY_PORT).unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    let client = HttpClient::guarded(Reach::Public)
        .with_resolver(|_: &str| Ok(vec![Ipv4Addr::LOCALHOST.into()]))
        .with_root_certificates(Identity::new().pem);
    let hosts = [
        "seller.test",
        "127.0.0.1",
        "127.0.0.1.",
        "127.1",
        "0x7f.0.0.1",
        "0177.0.0.1",
        "2130706433",
        "[::ffff:127.0.0.1]",
        "seller.test@127.0.0.1",
    ];
    for scheme in ["http", "https"] {
        for host in hosts {
            let error = fetch(&client, &format!("{scheme}://{host}:{port}")).await.unwrap_err();
            assert!(error.is_blocked() && error.never_sent(), "{scheme}://{host}: {error}");
            assert!(error.to_string().ends_with("127.0.0.1 is not a public address"), "{error}");
        }
    }
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[tokio::test]
async fn a_name_is_resolved_once_and_dialled_as_checked() {
    let identity = Identity::new();
    for (scheme, address) in
        [("http", serve(hello()).await), ("https", identity.serve(hello()).await)]
    {
        let lookups = Arc::new(AtomicUsize::new(0));
        let counter = lookups.clone();
        let client = HttpClient::guarded(Reach::PublicAndLoopback)
            .with_root_certificates(&identity.pem)
            .with_resolver(move |host: &str| {
                assert_eq!(host, "seller.test");
                counter.fetch_add(1, Ordering::Relaxed);
                Ok(vec![address.ip()])
            });
        let url = format!("{scheme}://seller.test:{}", address.port());
        assert_eq!(fetch(&client, &url).await.unwrap().body(), "hello");
        assert_eq!(lookups.load(Ordering::Relaxed), 1);
    }
}
