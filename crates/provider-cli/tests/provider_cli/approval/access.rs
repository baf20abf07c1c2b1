//! Who may reach the page.

use super::*;

#[tokio::test]
async fn a_link_works_once_and_a_second_browser_gets_a_new_one_in_the_terminal() {
    let (approver, mut links) = approver(NETWORK, None);
    let account = Keypair::random().account();
    let owner = async {
        let link = links.recv().await.unwrap();
        assert!(link.starts_with("http://127.0.0.1:"));
        assert_eq!(trade(&link[..link.len() - 1]).await.status(), 403);
        Tab::open(&link).await;
        assert!(links.is_empty());

        for _ in 0..2 {
            assert_eq!(trade(&link).await.status(), 403);
        }
        let tab = Tab::open(&links.try_recv().unwrap()).await;
        assert!(links.is_empty());
        assert_eq!(tab.post("account", &format!(" {account}\n")).await.status(), 200);
        tab
    };
    let (connected, tab) = tokio::join!(approver.account(), owner);
    assert_eq!(connected.unwrap(), account);

    assert_eq!(tab.post("account", &Keypair::random().account().to_string()).await.status(), 409);
    assert_eq!(approver.account().await.unwrap(), account);
}

#[tokio::test]
async fn every_question_needs_the_host_the_origin_and_the_session() {
    let key = Keypair::random();
    let transaction = transaction(key.account(), 1, trustline());
    let xdr = signed(&transaction, NETWORK, &key).await;
    let owner = async |tab: Tab| {
        let (origin, session) = (("origin", &*tab.origin), ("authorization", &*tab.authorization));
        let host = ("host", "rebound.example");
        let refused: [&[_]; 6] = [
            &[origin, session, host],
            &[session],
            &[session, ("origin", "https://other.example")],
            &[session, ("origin", "null")],
            &[origin],
            &[origin, ("authorization", "Bearer ")],
        ];
        for path in ["board/0", "account", "signed/0", "cancel"] {
            for headers in refused {
                let answer =
                    send("POST", &format!("{}/api/{path}", tab.origin), headers, &xdr).await;
                assert_eq!(answer.status(), 403, "{path} {headers:?}");
            }
        }
        assert_eq!(send("GET", &tab.origin, &[host], "").await.status(), 403);
        let callback = callback(&tab.card(0).await);
        assert_eq!(send("POST", &callback, &[host], &form(&xdr)).await.status(), 403);
        assert_eq!(send("POST", &format!("{callback}0"), &[], &form(&xdr)).await.status(), 403);

        assert_eq!(tab.card(0).await["status"], "waiting");
        assert_eq!(tab.post("signed/0", &xdr).await.status(), 200);
    };
    ask(NETWORK, &transaction, key.account(), owner).await.unwrap();
}

#[tokio::test]
async fn another_origin_cannot_spend_the_token_and_the_page_is_locked_down() {
    let (approver, mut links) = approver(NETWORK, None);
    let owner = async {
        let link = links.recv().await.unwrap();
        let (origin, token) = link.split_once("/#").unwrap();
        let foreign = [("origin", "https://other.example")];
        let answer = send("POST", &format!("{origin}/api/session"), &foreign, token).await;
        assert_eq!(answer.status(), 403);

        let page = send("GET", origin, &[], "").await;
        let policy = page.headers()["content-security-policy"].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none';") && !policy.contains("unsafe"));
        assert!(policy.contains("frame-ancestors 'none'"));
        assert_eq!(page.headers()["cache-control"], "no-store");
        Tab::open(&link).await.post("cancel", "").await;
    };
    assert!(matches!(tokio::join!(approver.account(), owner).0, Err(ApprovalError::Cancelled)));
}
