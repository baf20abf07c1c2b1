//! A stand-in for the Stellar CLI. Its key stays in the test, which signs what it passes on.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use stellar_agent_chain::xdr::{Limits, ReadXdr, TransactionEnvelope, WriteXdr};
use stellar_agent_chain::{EnvelopeSigner, Keypair};
use stellar_agent_protocol::Network;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

#[derive(Default)]
pub struct State {
    pub signatures: u32,
    pub is_locked: bool,
    /// Told of the next request to sign, which is then never answered.
    pub hold: Option<oneshot::Sender<String>>,
}

pub struct Keychain {
    pub state: Arc<Mutex<State>>,
    _signer: AbortOnDropHandle<()>,
}

impl Keychain {
    /// Puts a `stellar` in `folder` that knows `key` as `verifier`.
    pub async fn install(folder: &Path, key: Keypair) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (account, port) = (key.account(), listener.local_addr().unwrap().port());
        let script = format!(
            r#"#!/bin/bash
case "$*" in
  "keys address verifier") echo {account} ;;
  "tx sign --sign-with-key verifier "*)
    read -r unsigned
    exec 3<>/dev/tcp/127.0.0.1/{port}
    echo "$unsigned" >&3
    read -r signed <&3 && echo "$signed" || {{ echo "error: the vault is shut" >&2; exit 1; }} ;;
  *) exit 2 ;;
esac
"#
        );
        fs::write(folder.join("stellar"), script).unwrap();
        fs::set_permissions(folder.join("stellar"), Permissions::from_mode(0o755)).unwrap();

        let state = Arc::<Mutex<State>>::default();
        let signer = tokio::spawn(sign_all(listener, key, state.clone()));
        Self { state, _signer: AbortOnDropHandle::new(signer) }
    }
}

async fn sign_all(listener: TcpListener, key: Keypair, state: Arc<Mutex<State>>) {
    let mut held: Vec<BufReader<TcpStream>> = Vec::new();
    loop {
        let mut stream = BufReader::new(listener.accept().await.unwrap().0);
        let mut unsigned = String::new();
        stream.read_line(&mut unsigned).await.unwrap();
        if let Some(reached) = state.lock().hold.take() {
            let _ = reached.send(unsigned);
            held.push(stream);
            continue;
        }
        if state.lock().is_locked {
            continue;
        }
        let mut envelope =
            TransactionEnvelope::from_xdr_base64(unsigned.trim(), Limits::none()).unwrap();
        let signature = key.sign_envelope(Network::Testnet, &envelope).await.unwrap();
        let TransactionEnvelope::Tx(inner) = &mut envelope else { panic!("not a transaction") };
        inner.signatures = vec![signature].try_into().unwrap();
        state.lock().signatures += 1;
        let signed = envelope.to_xdr_base64(Limits::none()).unwrap() + "\n";
        let _ = stream.write_all(signed.as_bytes()).await;
    }
}
