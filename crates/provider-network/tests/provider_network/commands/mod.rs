//! The commands of operators, providers and buyers, run against a live network.

mod credits;
mod operator;
mod provider;

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use crate::world::{Endpoint, Member, Node, OPERATOR_TOKEN, World, program};

/// A user's shell, in a folder of its own.
pub struct Shell {
    folder: tempfile::TempDir,
    variables: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub struct Ran {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Shell {
    pub fn at(node: &Node) -> Self {
        let variables = vec![("PROVIDER_NETWORK_URL", node.url.clone())];
        Self { folder: tempfile::tempdir().unwrap(), variables }
    }

    pub fn operator(node: &Node) -> Self {
        Self::at(node).with("OPERATOR_TOKEN", OPERATOR_TOKEN)
    }

    fn with(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.file(name)).unwrap().trim().to_owned()
    }

    pub async fn run(&self, line: &str) -> Ran {
        let mut command = program();
        command.args(line.split_whitespace()).current_dir(&self.folder);
        let output = command.envs(self.variables.clone()).output().await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let code = output.status.code().unwrap();
        Ran { code, stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    /// What a success printed, with runs of white space closed up.
    #[track_caller]
    pub fn words(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.stdout.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub fn shows(self, parts: &[&str]) {
        let words = self.words();
        parts.iter().for_each(|part| assert!(words.contains(part), "no `{part}` in: {words}"));
    }

    #[track_caller]
    fn json(self) -> Value {
        serde_json::from_str(&self.words()).unwrap()
    }

    #[track_caller]
    fn fails(self, code: i32, cause: &str) {
        assert!(self.code == code && self.stderr.contains(cause), "{self:?}");
    }
}

/// Buys a provider's first offer once, over x402.
pub async fn buy_from(world: &World, node: &Node, member: &Member) {
    let item = node.network.shop.offers_of(member.registration).remove(0);
    world.buy(&item.manifest_url(&node.url), &item.service, json!({})).await;
}

#[tokio::test]
async fn every_command_has_an_example_and_none_sends_a_secret_in_the_clear() {
    let shell = Shell { folder: tempfile::tempdir().unwrap(), variables: Vec::new() };
    let commands = "list,pending,activate,suspend,remove,report,rotate-keys,register,show,\
        self-test,name-check,earnings,rotate-secret,credits key,credits balance,credits rotate,\
        payout send,payout sweep,payout create,payout confirm,payout cancel,payout list";
    for command in commands.split(',') {
        let example = format!("Example provider-network {command}");
        let help = shell.run(&format!("{command} --help")).await.words();
        assert!(
            help.replace("Examples:", "Example").replace("Example:", "Example").contains(&example)
        );
    }
    // With no token set, nothing would be sent even if the URL were accepted.
    shell.run("pending --url http://network.invalid").await.fails(2, "use https://");
    shell.run("pending --url https://network.invalid").await.fails(2, "set OPERATOR_TOKEN");
    shell.run("suspend ../payouts --url https://network.invalid").await.fails(2, "ASCII letters");
}
