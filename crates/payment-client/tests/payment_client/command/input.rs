use serde_json::json;

use super::shop::Shop;

#[tokio::test]
async fn a_file_or_stdin_means_the_same_however_it_was_saved() {
    let shop = Shop::open().await;
    let text = "\u{feff}{\r\n  \"text\": \"café 🙂\"\r\n}\r\n";
    let forms: [Vec<u8>; 4] = [
        text[3..].into(),
        text.into(),
        text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for bytes in forms {
        let file = format!("@{}", shop.file("input.json", &bytes));
        let quote = || shop.run(&["quote", &shop.url, "echo", "--json"]);
        for command in [quote().and(&[&file]), quote().stdin(bytes)] {
            assert_eq!(command.exits(0).await.json()["input"], json!({"text": "café 🙂"}));
        }
    }
}

#[tokio::test]
async fn bad_input_is_named_and_costs_nothing() {
    let shop = Shop::open().await;
    let latin = format!("@{}", shop.file("latin.json", b"{\"text\": \"caf\xe9\"}"));
    let missing = format!("@{}", shop.path("missing.json").display());
    for (input, code, cause) in [
        ("{text:hello}", 2, "quoting"),
        ("-", 2, "empty"),
        (r#"{"text":"a","text":"b"}"#, 2, "twice"),
        (&latin, 1, "save it as UTF-8"),
        (&missing, 1, "missing.json"),
        (r#"{"text":7}"#, 1, "/text"),
    ] {
        shop.pay("echo", input).and(&["--yes"]).exits(code).await.complains(cause);
    }
    assert!(shop.jobs().await.is_empty());
    shop.assert_transfers(0);
}
