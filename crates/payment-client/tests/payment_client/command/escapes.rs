use std::sync::Arc;

use serde_json::{Value, json};

use super::shop::{HELLO, Shop, TRICKS};
use crate::binary::Ran;
use crate::proxy::Fault;

/// Asserts that the provider's tricks arrived, and only in their escaped form.
#[track_caller]
fn assert_defused(ran: &Ran) {
    let shown = format!("{}{}", ran.stdout, ran.stderr);
    assert!(shown.contains("202e"), "{shown}");
    let acts = |c: char| (c.is_control() && c != '\n') || c == '\u{202e}';
    assert!(!shown.contains(acts), "{shown:?}");
}

#[tokio::test]
async fn no_text_of_a_provider_reaches_the_terminal_as_a_code() {
    let shop = Shop::open().await;
    let text = format!("\u{1b}]0;title\u{7}\r{TRICKS}");
    let (good, failing) = (json!({"text": text}), json!({"text": format!("fail{text}")}));
    for json in [&[][..], &["--json"]] {
        let pay = |input: &str| shop.pay("echo", input).and(&["--yes"]).and(json);
        assert_defused(&pay(&failing.to_string()).exits(1).await);
        let ran = pay(&good.to_string()).exits(0).await;
        assert_defused(&ran);
        assert!(ran.json() == good || ran.json()["output"] == good);

        let problem = json!({"status": 400, "code": text, "title": text, "detail": text});
        shop.proxy.on_quote.lock().push_back(Fault::Invent(400, problem));
        assert_defused(&pay(HELLO).exits(1).await);
        let other_terms = |challenge: &mut Value| challenge["accepts"][0]["payTo"] = json!(TRICKS);
        shop.proxy.on_quote.lock().push_back(Fault::EditChallenge(Arc::new(other_terms)));
        assert!(!pay(HELLO).exits(1).await.stderr.contains(['\u{9b}', '\u{202e}']));

        let id = shop.jobs().await[0]["jobId"].take();
        for arguments in [
            &["services", &shop.url][..],
            &["services", &shop.url, "echo"],
            &["quote", &shop.url, "echo", HELLO],
            &["recover", id.as_str().unwrap()],
        ] {
            assert_defused(&shop.run(arguments).and(json).exits(0).await);
        }
    }
    for format in ["--json", "--csv"] {
        assert_defused(&shop.run(&["jobs", format]).exits(0).await);
    }
    shop.assert_transfers(4);
}
