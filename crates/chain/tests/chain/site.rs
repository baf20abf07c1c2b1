//! Files served over TLS on loopback.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{StatusCode, Uri};
use stellar_agent_transport::{HttpClient, Reach, Server, TlsFiles};
use tempfile::TempDir;

pub struct Site {
    pub origin: String,
    /// Trusts the site's certificate.
    pub http: HttpClient,
    files: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    _keys: TempDir,
}

impl Site {
    pub async fn start() -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let keys = TempDir::new().unwrap();
        let tls = TlsFiles { cert: keys.path().join("cert"), key: keys.path().join("key") };
        std::fs::write(&tls.cert, made.cert.pem()).unwrap();
        std::fs::write(&tls.key, made.signing_key.serialize_pem()).unwrap();
        let server = Server::bind((Ipv4Addr::LOCALHOST, 0).into(), Some(tls)).await.unwrap();

        let files = Arc::<Mutex<HashMap<String, Vec<u8>>>>::default();
        let served = Arc::clone(&files);
        let router = Router::new().fallback(async move |uri: Uri| {
            served.lock().unwrap().get(uri.path()).cloned().ok_or(StatusCode::NOT_FOUND)
        });
        let origin = server.url();
        tokio::spawn(server.serve(router, std::future::pending()));
        let http = HttpClient::guarded(Reach::Any).with_root_certificates(made.cert.pem());
        Self { origin, http, files, _keys: keys }
    }

    /// Serves `file` at `path`, and gives its URL.
    pub fn put(&self, path: &str, file: impl Into<Vec<u8>>) -> String {
        self.files.lock().unwrap().insert(path.to_owned(), file.into());
        format!("{}{path}", self.origin)
    }
}
