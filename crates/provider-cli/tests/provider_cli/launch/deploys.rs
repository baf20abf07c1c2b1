use std::future::pending;

use serde_json::json;
use stellar_agent_gateway::Gateway;
use stellar_agent_gateway::config::{ConfigFile, Overrides};
use stellar_agent_protocol::manifest::DEFAULT_PATH;
use tokio_util::task::AbortOnDropHandle;

use super::{CONFIG, Rig, actions};

#[tokio::test]
async fn a_running_provider_is_told_to_redeploy_until_it_names_its_agent() {
    let rig = Rig::start().await;
    assert_eq!(actions(&rig.kit("trustline").exits(0).await), ["trustline"]);
    let server = rig.world.authority.bind().await;
    let url = format!("{}{DEFAULT_PATH}", server.url());
    rig.edit(|config| {
        config["baseUrl"] = json!(server.url());
        config["rpcUrl"] = json!(rig.world.devnet.rpc_url());
    });
    let config = || {
        ConfigFile::read(rig.world.path(CONFIG)).unwrap().resolve(&Overrides::default()).unwrap()
    };
    let gateway = Gateway::start(config()).await.unwrap();
    let _serving = AbortOnDropHandle::new(tokio::spawn(server.serve(gateway.router(), pending())));

    let by_manifest = |command| rig.asking(command).and(&["--manifest", &url]);
    let first = by_manifest("launch").exits(0).await;
    assert_eq!(actions(&first), ["register", "request-validation"]);
    first.prints("Redeploy now, with provider.agentId 0");
    assert!(actions(by_manifest("launch").exits(0).await.prints("Redeploy now")).is_empty());

    rig.edit(|config| config["provider"]["agentId"] = json!(0));
    gateway.reload(config()).await.unwrap();
    assert_eq!(rig.asking("launch").exits(0).await.json()["redeploy"], false);
    by_manifest("request-validation").exits(0).await;
    assert_eq!((rig.agents().await, rig.requests().await), (1, 2));
}

#[tokio::test]
async fn an_agent_id_that_is_a_variable_is_saved_in_the_env_file() {
    let rig = Rig::start().await;
    rig.edit(|config| config["provider"]["agentId"] = json!("env:AGENT_ID"));
    rig.kit("register").exits(0).await;
    assert!(rig.world.read(".env").contains("AGENT_ID=0"));
    assert_eq!(rig.config()["provider"]["agentId"], "env:AGENT_ID");
    rig.asking("request-validation").exits(0).await;
}
