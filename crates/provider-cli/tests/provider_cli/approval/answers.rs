//! What is taken back from a wallet.

use stellar_agent_chain::xdr::{Limits, WriteXdr};

use super::*;

#[tokio::test]
async fn only_that_transaction_signed_by_that_account_is_taken() {
    let (key, stranger) = (Keypair::random(), Keypair::random());
    let transaction = transaction(key.account(), 1, trustline());
    let right = transaction.sign(NETWORK, &[&key]).await.unwrap();
    let TransactionEnvelope::Tx(mut misleading) = right.envelope().clone() else { panic!() };
    misleading.signatures.iter_mut().for_each(|signature| signature.hint.0[0] ^= 1);
    let base64 = |envelope: TransactionEnvelope| envelope.to_xdr_base64(Limits::none()).unwrap();
    let wrong = [
        (String::new(), "not a transaction"),
        (key.expose_secret().to_string(), "not a transaction"),
        (right.to_base64()[..80].to_owned(), "not a transaction"),
        (base64(unsigned(&transaction)), "no signature"),
        (signed(&transaction, NETWORK, &stranger).await, "not signed by"),
        (base64(TransactionEnvelope::Tx(misleading)), "not signed by"),
        (signed(&transaction, Network::Pubnet, &key).await, "another network"),
        (
            signed(&transaction.clone().inclusion_fee(101), NETWORK, &key).await,
            "another transaction",
        ),
        (right.fee_bump(&key, 200).await.unwrap().to_base64(), "another transaction"),
    ];
    let owner = async |tab: Tab| {
        tab.card(0).await;
        for (xdr, reason) in &wrong {
            let answer = tab.post("signed/0", xdr).await;
            assert_eq!(answer.status(), 422);
            assert!(answer.body().contains(reason), "{reason}: {}", answer.body());
            assert!(!answer.body().contains(&*key.expose_secret()));
        }
        assert_eq!(tab.post("signed/0", &"A".repeat(512 * 1024 + 1)).await.status(), 413);

        let xdr = right.to_base64();
        let wrapped = format!("\u{feff} {}\r\n{}\r\n", &xdr[..76], &xdr[76..]);
        assert_eq!(tab.post("signed/1", &xdr).await.status(), 409);
        assert_eq!(tab.post("signed/0", &wrapped).await.status(), 200);
        assert_eq!(tab.post("signed/0", &xdr).await.status(), 409);
        tab.post("cancel", "").await;
        assert_eq!(tab.board_when(|_| true).await["isCancelled"], false);
    };
    let taken = ask(NETWORK, &transaction, key.account(), owner).await.unwrap();
    assert_eq!(taken.to_base64(), right.to_base64());
}

#[tokio::test]
async fn a_sep_7_callback_is_checked_alike_and_cosignatures_are_kept_once() {
    let (key, partner) = (Keypair::random(), Keypair::random());
    let transaction = transaction(key.account(), 1, trustline());
    let owner = async |tab: Tab| {
        let (callback, wallet) = (callback(&tab.card(0).await), [("origin", "https://w.example")]);
        let partial = form(&signed(&transaction, NETWORK, &partner).await);
        assert_eq!(send("POST", &callback, &wallet, &partial).await.status(), 422);
        let full = transaction.sign(NETWORK, &[&partner, &key, &key]).await.unwrap();
        assert_eq!(send("POST", &callback, &wallet, &form(&full.to_base64())).await.status(), 200);
    };
    let taken = ask(NETWORK, &transaction, key.account(), owner).await.unwrap();
    let expected = transaction.sign(NETWORK, &[&partner, &key]).await.unwrap();
    assert_eq!(taken.to_base64(), expected.to_base64());
}

#[tokio::test]
async fn an_answer_after_the_time_bound_is_refused_and_the_page_learns_the_outcome() {
    let key = Keypair::random();
    let transaction = TransactionBuilder::new(key.account(), 1, Timestamp::now());
    let transaction = transaction.operation(trustline());
    let (approver, mut links) = approver(NETWORK, None);
    let asked = approver.sign(&step(), &unsigned(&transaction), key.account()).await;
    assert!(matches!(asked, Err(ApprovalError::TimedOut)));

    let tab = Tab::open(&links.recv().await.unwrap()).await;
    let late = tab.post("signed/0", &signed(&transaction, NETWORK, &key).await).await;
    assert_eq!(late.status(), 409);
    assert_eq!(tab.card(0).await["status"], "withdrawn");

    let ended = tab.board_when(|board| board["outcome"].is_object());
    let ((), board) = tokio::join!(approver.finish(Err("Too late.")), ended);
    assert_eq!(board["outcome"], serde_json::json!({"succeeded": false, "message": "Too late."}));
}
