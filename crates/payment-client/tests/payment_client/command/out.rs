use std::collections::BTreeMap;
use std::fs;

use serde_json::json;
use stellar_agent_payment_client::{DownloadError, Journal, PaymentClient};

use super::shop::{HELLO, Shop};
use crate::world::NETWORK;

#[tokio::test]
async fn files_stay_in_the_folder_and_replace_nothing() {
    let shop = Shop::open().await;
    let out = shop.path("out");
    fs::create_dir(&out).unwrap();
    fs::write(out.join("mine.txt"), "mine").unwrap();
    #[cfg(unix)]
    std::os::unix::fs::symlink(shop.path("elsewhere"), out.join("link")).unwrap();
    let input = json!({
        "names": ["mine.txt", "../escaped.txt", ".profile", "link"],
        "chart": "data:image/png;base64,cG5n",
        "gone": format!("{}/gone.png", shop.url),
    });
    let options = ["--json", "--out", out.to_str().unwrap()];
    let ran = shop.pay("files", &input.to_string()).and(&["--yes"]).and(&options).exits(1).await;
    shop.assert_paid(&ran.complains("Cannot save gone.png").json());
    let id = ran.json()["jobId"].take();
    shop.run(&["recover", id.as_str().unwrap()]).and(&options).exits(1).await.complains("1 of");

    let saved: BTreeMap<_, _> = (fs::read_dir(&out).unwrap().map(Result::unwrap))
        .map(|file| (file.file_name().into_string().unwrap(), fs::read_to_string(file.path()).ok()))
        .collect();
    let expected = json!({
        "chart.png": "png", "escaped.txt": "../escaped.txt", "link": null, "link-2": "link",
        "mine.txt": "mine", "mine-2.txt": "mine.txt", "profile": ".profile",
    });
    assert_eq!(json!(saved), expected);
    assert!(!shop.path("escaped.txt").exists() && !shop.path("elsewhere").exists());

    let unusable = shop.file("not-a-folder", "");
    shop.pay("echo", HELLO).and(&["--yes", "--out", &unusable]).exits(1).await.complains("--out");
    shop.assert_transfers(1);
}

#[tokio::test]
async fn a_download_is_guarded_and_capped() {
    let shop = Shop::open().await;
    let rpc = stellar_agent_chain::Rpc::new(shop.devnet.rpc_url(), NETWORK).unwrap();
    let client = PaymentClient::new(rpc, Journal::open(shop.path("journal")).await.unwrap());
    let url = format!("{}/llms.txt", shop.url);
    let refused = client.download(&url).await;
    assert!(
        matches!(&refused, Err(DownloadError::Unreachable(e)) if e.is_blocked()),
        "{refused:?}"
    );

    let client = client.development();
    assert_eq!(client.download(&url).await.unwrap().media_type, "text/plain");
    for url in [&url, "data:text/plain,eleven+byte"] {
        assert!(matches!(client.download_within(url, 10).await, Err(DownloadError::TooLarge(10))));
    }
}
