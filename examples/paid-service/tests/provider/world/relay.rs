//! A cable to PostgreSQL that a test can pull.

use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

pub struct Relay {
    /// The same database, through the relay.
    pub url: String,
    is_cut: watch::Sender<bool>,
    _listener: AbortOnDropHandle<()>,
}

impl Relay {
    pub async fn start(database_url: &str) -> Self {
        let mut url = Url::parse(database_url).unwrap();
        let database = url.socket_addrs(|| Some(5432)).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();

        let (is_cut, cuts) = watch::channel(false);
        let accepting = tokio::spawn(async move {
            loop {
                let (client, _) = listener.accept().await.unwrap();
                let server = TcpStream::connect(&database[..]).await.unwrap();
                tokio::spawn(carry(client, server, cuts.clone()));
            }
        });
        Self { url: url.into(), is_cut, _listener: AbortOnDropHandle::new(accepting) }
    }

    /// While set, every connection, old or new, is closed.
    pub fn cut(&self, is_cut: bool) {
        self.is_cut.send_replace(is_cut);
    }
}

async fn carry(mut client: TcpStream, mut server: TcpStream, mut cuts: watch::Receiver<bool>) {
    let _ = (client.set_nodelay(true), server.set_nodelay(true));
    tokio::select! {
        biased;
        _ = cuts.wait_for(|is_cut| *is_cut) => {}
        _ = copy_bidirectional(&mut client, &mut server) => {}
    }
}
