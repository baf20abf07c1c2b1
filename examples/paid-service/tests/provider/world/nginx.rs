//! A real nginx, with the configuration that the manual gives.

use std::{
    env, fs,
    net::TcpListener,
    os::fd::OwnedFd,
    process::{Child, Command},
};

use tempfile::TempDir;

use super::{Seller, process::send_sigterm};

const MANUAL: &str = include_str!("../../../../../docs/deploy.md");

pub struct Nginx {
    pub url: String,
    master: Child,
    _prefix: TempDir,
}

impl Nginx {
    pub fn start(replicas: [&Seller; 2]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let prefix = tempfile::tempdir().unwrap();
        fs::write(prefix.path().join("nginx.conf"), configuration(&address, replicas)).unwrap();

        // nginx cannot pick a port, but it takes over the sockets that `NGINX` names: here, stdin.
        let master = Command::new("nginx")
            .env_clear()
            .env("PATH", env::var("PATH").unwrap() + ":/usr/sbin")
            .env("NGINX", "0;")
            .stdin(OwnedFd::from(listener))
            .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
            .arg(prefix.path())
            .spawn()
            .expect("this test needs nginx");
        Self { url: format!("http://{address}"), master, _prefix: prefix }
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        // SIGKILL would leave its worker running.
        send_sigterm(self.master.id());
        let _ = self.master.wait();
    }
}

/// The manual's, on loopback and without TLS, writing only under its prefix.
fn configuration(address: &str, replicas: [&Seller; 2]) -> String {
    let block = MANUAL.split_once("```nginx").unwrap().1.split_once("```").unwrap().0;
    let lines: Vec<_> = block.lines().filter(|line| !line.contains("ssl_certificate")).collect();
    let mut site = lines.join("\n");
    let [first, second] = replicas.map(|replica| replica.url.trim_start_matches("http://"));
    for (theirs, ours) in
        [("443 ssl", address), ("10.0.0.1:8787", first), ("10.0.0.2:8787", second)]
    {
        assert!(site.contains(theirs), "the manual's configuration no longer has {theirs}");
        site = site.replace(theirs, ours);
    }
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|module| format!("{module}_temp_path {module};"))
        .concat();
    format!(
        "daemon off; pid nginx.pid; error_log stderr crit; events {{}}
         http {{ access_log off; {folders} {site} }}"
    )
}
