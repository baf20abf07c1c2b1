use crate::world::Folder;

#[tokio::test]
async fn every_command_has_examples_a_version_and_completions() {
    let folder = Folder::new();
    let completions = folder.kit(&["completions", "bash"]).exits(0).await;
    let help = folder.kit(&["--help"]).exits(0).await.stdout;
    let listing = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> = listing.map_while(|line| line.split_whitespace().next()).collect();
    assert!(commands.contains(&"completions"));
    for command in commands.into_iter().filter(|name| !["help", "completions"].contains(name)) {
        let help = folder.kit(&[command, "--help"]).env("STELLAR_RPC_URL", "https://rpc.test/k123");
        assert!(!help.exits(0).await.prints("Examples:").prints("--json").stdout.contains("k123"));
        folder.kit(&[command, "--version"]).exits(0).await.prints(env!("CARGO_PKG_VERSION"));
        completions.prints(command);
    }
    folder.kit(&[]).exits(2).await.complains("Usage");
}
