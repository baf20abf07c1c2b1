use std::fs;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use stellar_agent_transport::{HttpClient, Reach, Server, TlsFiles};
use tempfile::TempDir;

/// A certificate authority, and its certificate for `127.0.0.1`, `localhost` and `provider.test`.
pub struct Authority {
    /// The authority's own certificate.
    pub pem: String,
    /// The same in a file, for `SSL_CERT_FILE`.
    pub pem_file: PathBuf,
    /// For any server in a test.
    pub files: TlsFiles,
    _folder: TempDir,
}

impl Authority {
    pub fn new() -> Self {
        let mut root = CertificateParams::default();
        root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        root.distinguished_name.push(DnType::CommonName, "Test authority");
        let root = CertifiedIssuer::self_signed(root, KeyPair::generate().unwrap()).unwrap();

        let names = ["127.0.0.1", "localhost", "provider.test"].map(String::from);
        let key = KeyPair::generate().unwrap();
        let cert = CertificateParams::new(names).unwrap().signed_by(&key, &root).unwrap();

        let folder = TempDir::new().unwrap();
        let save = |name: &str, pem: String| {
            let path = folder.path().join(name);
            fs::write(&path, pem).unwrap();
            path
        };
        Self {
            pem: root.pem(),
            pem_file: save("authority.pem", root.pem()),
            files: TlsFiles {
                cert: save("cert.pem", cert.pem()),
                key: save("key.pem", key.serialize_pem()),
            },
            _folder: folder,
        }
    }

    /// A client that trusts this authority and reaches this machine.
    pub fn client(&self) -> HttpClient {
        HttpClient::guarded(Reach::Any).with_root_certificates(&self.pem)
    }

    /// An HTTPS server on a free loopback port.
    pub async fn bind(&self) -> Server {
        Server::bind((Ipv4Addr::LOCALHOST, 0).into(), Some(self.files.clone())).await.unwrap()
    }
}
