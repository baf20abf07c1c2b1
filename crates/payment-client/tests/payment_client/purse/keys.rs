use std::fs;

use stellar_agent_chain::{Authorization, LedgerTime, Transfer, sign_payment};
use stellar_agent_payment_client::{KeyError, Keys};
use stellar_agent_protocol::Timestamp;

use super::*;

async fn signs(keys: &Keys, network: Network) -> bool {
    let (from, to) = (keys.address().unwrap().into(), Keypair::random().account().into());
    let transfer = Transfer { asset: network.usdc(), from, to, amount: usdc("1") };
    let interval = Duration::from_secs(5);
    let now = LedgerTime { sequence: 1, closed_at: Timestamp::now(), interval };
    let authorization = Authorization::new(transfer, &now, 60);
    sign_payment(network, &keys.signer().unwrap(), &authorization).await.is_ok()
}

#[tokio::test]
async fn of_many_simultaneous_keys_one_is_kept_and_never_replaced() {
    let (wallet, _folder) = empty_wallet().await;
    let keys = wallet.keys();
    let attempts = (0..8).map(|_| keys.create(KeyStore::File, None));
    let made: Vec<_> =
        futures_util::future::join_all(attempts).await.into_iter().flatten().collect();
    assert_eq!(made, [keys.export(None).await.unwrap().account()]);

    let other = keys.import(Keypair::random(), KeyStore::File, None).await;
    assert!(matches!(other, Err(KeyError::Exists(address)) if address == made[0]));
}

#[tokio::test]
async fn a_damaged_file_is_left_alone_and_not_quoted() {
    let (wallet, _folder) = empty_wallet().await;
    let (keys, key) = (wallet.keys(), Keypair::random());
    keys.import(key.clone(), KeyStore::File, None).await.unwrap();
    let damaged = format!("\"{}\"", *key.expose_secret());
    fs::write(keys.path(), &damaged).unwrap();

    let error = keys.create(KeyStore::File, None).await.unwrap_err();
    assert!(matches!(error, KeyError::Damaged(_)));
    assert!(!format!("{error:?}").contains(&*key.expose_secret()));
    assert_eq!(fs::read_to_string(keys.path()).unwrap(), damaged);
}

#[cfg(unix)]
#[tokio::test]
async fn a_file_that_others_can_read_is_refused() {
    use std::os::unix::fs::PermissionsExt;
    let (wallet, _folder) = empty_wallet().await;
    let keys = wallet.keys();
    keys.create(KeyStore::File, None).await.unwrap();
    assert_eq!(fs::metadata(keys.path()).unwrap().permissions().mode() & 0o777, 0o600);

    fs::set_permissions(keys.path(), fs::Permissions::from_mode(0o640)).unwrap();
    assert!(matches!(keys.signer(), Err(KeyError::Exposed(_))));
}

#[tokio::test]
async fn the_keychain_is_asked_only_to_sign_and_a_lost_key_can_be_restored() {
    let (wallet, _folder) = empty_wallet().await;
    let (keychain, key) = (Arc::new(MemoryKeychain::default()), Keypair::random());
    let keys = wallet.keys().with_keychain(keychain.clone());
    keys.import(key.clone(), KeyStore::Keychain, None).await.unwrap();
    assert!(!folder_holds(&wallet, &key.expose_secret()));

    keychain.0.lock().clear();
    let loaded = keys.signer().unwrap().load(Network::Pubnet).await;
    assert!(matches!(loaded, Err(KeyError::NotInKeychain(_))));
    keys.import(key, KeyStore::Keychain, None).await.unwrap();
    assert!(signs(&keys, Network::Pubnet).await);
}

#[tokio::test]
async fn a_keychain_that_drops_the_key_does_not_replace_the_file() {
    struct Forgetful;
    impl Keychain for Forgetful {
        fn get(&self, _: AccountId) -> Result<Option<Zeroizing<String>>, Failure> {
            Ok(None)
        }
        fn set(&self, _: AccountId, _: &str) -> Result<(), Failure> {
            Ok(())
        }
    }
    let (wallet, _folder) = empty_wallet().await;
    let (keys, key) = (wallet.keys().with_keychain(Arc::new(Forgetful)), Keypair::random());
    keys.import(key.clone(), KeyStore::File, None).await.unwrap();
    let moved = keys.import(key, KeyStore::Keychain, None).await;
    assert!(matches!(moved, Err(KeyError::Keychain(_))));
    assert!(signs(&keys, Network::Testnet).await);
}

#[tokio::test]
async fn a_key_reaches_pubnet_only_once_it_is_out_of_the_clear() {
    let (wallet, _folder) = empty_wallet().await;
    let (keys, key) = (wallet.keys().with_passphrase(KEY_PASSPHRASE), Keypair::random());
    keys.import(key.clone(), KeyStore::File, None).await.unwrap();
    assert!(folder_holds(&wallet, &key.expose_secret()));
    // As a process leaves it that is killed while it writes.
    fs::copy(keys.path(), wallet.home().join(".key-draft-abc123")).unwrap();
    assert!(!signs(&keys, Network::Pubnet).await);
    assert!(switch(&wallet, Network::Pubnet).await.is_err());

    keys.import(key.clone(), KeyStore::Encrypted, None).await.unwrap();
    switch(&wallet, Network::Pubnet).await.unwrap();
    assert!(!folder_holds(&wallet, &key.expose_secret()));
    assert!(signs(&keys, Network::Pubnet).await);
    let wrong = wallet.keys().with_passphrase("some other passphrase").export(None).await;
    assert!(matches!(wrong, Err(KeyError::WrongPassphrase)));
    assert!(matches!(keys.import(key, KeyStore::File, None).await, Err(KeyError::ClearOnPubnet)));
}

#[tokio::test]
async fn the_key_passphrase_is_never_the_owners_and_exports_nothing() {
    let (wallet, _folder) = empty_wallet().await;
    let (keys, key) = (wallet.keys().with_passphrase(KEY_PASSPHRASE), Keypair::random());
    keys.import(key.clone(), KeyStore::Encrypted, None).await.unwrap();
    assert!(wallet.set_passphrase(KEY_PASSPHRASE, None).await.is_err());
    wallet.set_passphrase(OWNER_PASSPHRASE, None).await.unwrap();
    let owner = wallet.unlock(OWNER_PASSPHRASE).await.unwrap();

    let same = wallet.keys().with_passphrase(OWNER_PASSPHRASE);
    let same = same.import(key.clone(), KeyStore::Encrypted, Some(&owner)).await;
    assert!(matches!(same, Err(KeyError::SamePassphrases)));
    assert!(matches!(keys.export(None).await, Err(KeyError::Wallet(_))));
    assert!(matches!(keys.import(key, KeyStore::File, None).await, Err(KeyError::Wallet(_))));
}
