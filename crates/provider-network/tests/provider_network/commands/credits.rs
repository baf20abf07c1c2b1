use stellar_agent_protocol::Digest;

use super::*;

#[tokio::test]
async fn a_key_is_made_funded_and_rotated_even_when_an_answer_was_lost() {
    let world = World::new().await;
    let node = world.start().await;
    let shell = Shell::at(&node);
    let terms = shell.run("credits key k --json").await.json();
    let first = shell.read("k");
    assert_eq!(terms["key_hash"], json!(Digest::of(&first)));
    shell
        .run("credits key k")
        .await
        .shows(&["credits-1000 1000 1", &Digest::of(&first).to_string()]);
    let input = json!({ "key_hash": terms["key_hash"] });
    world.buy(terms["manifest_url"].as_str().unwrap(), "credits-1000", input).await;
    shell.run("credits balance k").await.shows(&["Credits 1000 (1 USDC)"]);

    shell.run("credits rotate k").await.shows(&["Credits 1000"]);
    assert_eq!(node.get("/v1/credits/balance", Some(&first)).await.status, 401);

    // As a run leaves things if it is killed once the network has the new key.
    fs::write(shell.file("k.next"), "the-third-key\r\n").unwrap();
    let request = json!({ "key_hash": Digest::of("the-third-key") });
    node.post("/v1/credits/rotate", Some(&shell.read("k")), request).await.ok();
    shell.run("credits rotate k").await.shows(&["Credits 1000"]);
    assert_eq!(shell.read("k"), "the-third-key");
    assert!(!shell.file("k.next").exists());
}

#[tokio::test]
async fn a_new_key_is_told_how_to_get_a_balance() {
    let world = World::new().await;
    let node = world.start().await;
    let shell = Shell::at(&node);
    shell.run("credits key k").await.words();
    shell.run("credits balance k").await.fails(1, "has bought no credits here");
}
