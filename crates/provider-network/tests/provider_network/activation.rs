//! The operator's decisions, and how they reach every replica.

use axum::{Json, Router, routing::post};
use http::Request;
use serde_json::{Value, json};
use stellar_agent_chain::{
    Keypair,
    registry::Registry,
    xdr::{self, ReadXdr, WriteXdr},
};
use stellar_agent_protocol::Address;
use stellar_agent_transport::Server;

use crate::world::{Endpoint, World, send};

#[tokio::test]
async fn activation_needs_a_payee_that_can_receive() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start().await;
    let acme = node.register(endpoint.offering("acme", "t", "1")).await;
    node.set_status("acme", "active").await.refused(409, "payout_address_required");
    node.set_status("acme", "removed").await.refused(400, "invalid_request");
    node.set_status("nobody", "active").await.refused(404, "provider_not_found");

    let (missing, untrusting) = (Keypair::random().account(), Keypair::random().account());
    world.devnet.create_account(untrusting).await.unwrap();
    for (payee, obstacle) in [
        (missing.into(), "does not exist"),
        (Address::Contract([7; 32]), "does not exist"),
        (untrusting.into(), "trustline"),
    ] {
        node.update(&acme, json!({ "payout_address": payee })).await.ok();
        let answer = node.set_status("acme", "active").await;
        assert!(answer.refused(409, "payout_address_cannot_receive").contains(obstacle));
    }

    let ed25519 = world.payee().await.0.into();
    let muxed = xdr::MuxedAccount::MuxedEd25519(xdr::MuxedAccountMed25519 { id: 7, ed25519 });
    let contract = Registry::Identity.id(world.devnet.network());
    for payee in [muxed.to_string(), contract.to_string()] {
        node.update(&acme, json!({ "payout_address": payee })).await.ok();
        assert_eq!(
            node.set_status("acme", "active").await.ok()["provider"]["payout_address"],
            payee
        );
    }
}

#[tokio::test]
async fn terms_that_the_operator_has_not_seen_are_not_approved() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let node = world.start().await;
    let acme = world.enrol(&node, endpoint.offering("acme", "t", "1")).await;
    let stored = || node.network.directory.get("acme").unwrap();
    let approved = || stored().approved_payout_address.as_ref().unwrap().to_string();
    let activate = |version: u32| {
        node.operate(
            "providers/acme/status",
            json!({ "status": "active", "terms_version": version }),
        )
    };

    let (seen, payee) = (stored().terms_version, world.payee().await);
    node.update(&acme, json!({ "payout_address": payee })).await.ok();
    activate(seen).await.refused(409, "terms_changed");
    assert_eq!(approved(), acme.payout_address);
    activate(stored().terms_version).await.ok();
    assert_eq!(approved(), payee.to_string());
}

#[tokio::test]
async fn a_share_above_a_lowered_cap_is_not_activated() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let acme = world.enrol(&world.start().await, endpoint.offering("acme", "t", "1")).await;
    let node = world.start_with(|it| it.config.registration.max_revenue_share_bps = 5000).await;
    node.set_status("acme", "active").await.refused(409, "revenue_share_above_cap");
    node.update(&acme, json!({ "revenue_share_bps": 5000 })).await.ok();
    node.set_status("acme", "active").await.ok();
}

#[tokio::test]
async fn a_removed_id_starts_afresh_on_every_replica() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let (node, replica) = (world.start().await, world.start().await);
    let catch_up = async || {
        let written = *node.network.directory.watch().borrow();
        replica.network.directory.watch().wait_for(|seen| *seen >= written).await.unwrap();
    };
    let old = world.enrol(&node, endpoint.offering("acme", "old", "1")).await;
    catch_up().await;
    assert!(replica.network.directory.serving_tool("old").is_some());

    assert_eq!(node.operate("providers/acme/remove", json!({})).await.ok()["status"], "removed");
    node.set_status("acme", "active").await.refused(404, "provider_not_found");
    let rotation = node.post("providers/acme/rotate-secret", Some(&old.secret), json!({})).await;
    rotation.refused(401, "owner_secret_required");

    let new = world.enrol(&node, endpoint.offering("acme", "new", "1")).await;
    assert!(new.registration > old.registration);
    node.update(&old, json!({})).await.refused(401, "owner_secret_required");
    catch_up().await;
    for directory in [&replica.network.directory, &world.start().await.network.directory] {
        assert_eq!(directory.get("acme").unwrap().registration, new.registration);
        assert!(directory.serving_tool("old").is_none() && directory.serving_tool("new").is_some());
        assert_eq!(directory.changed_since(0).len(), 2);
    }
}

/// The devnet keeps no account data, so this RPC adds SEP-29's mark to every account.
async fn rpc_where_all_ask_for_memos(world: &World) -> String {
    let devnet = world.devnet.rpc_url();
    let relay = async move |Json(request): Json<Value>| {
        let forward = Request::post(&devnet).header("content-type", "application/json");
        let mut answer = send(forward, request.to_string()).await.body;
        let key = request["params"]["keys"][0].as_str().unwrap_or_default();
        if let Ok(xdr::LedgerKey::Data(xdr::LedgerKeyData { account_id, data_name })) =
            xdr::LedgerKey::from_xdr_base64(key, xdr::Limits::none())
        {
            let (data_value, ext) = (b"1".to_vec().try_into().unwrap(), xdr::DataEntryExt::V0);
            let entry = xdr::DataEntry { account_id, data_name, data_value, ext };
            let entry = xdr::LedgerEntryData::Data(entry).to_xdr_base64(xdr::Limits::none());
            answer["result"]["entries"] =
                json!([{ "key": key, "xdr": entry.unwrap(), "lastModifiedLedgerSeq": 1 }]);
        }
        Json(answer)
    };
    let server = Server::bind(([127, 0, 0, 1], 0).into(), None).await.unwrap();
    let url = server.url();
    tokio::spawn(server.serve(Router::new().route("/", post(relay)), std::future::pending()));
    url
}

#[tokio::test]
async fn a_payee_that_asks_for_a_memo_needs_its_muxed_address() {
    let (world, endpoint) = (World::new().await, Endpoint::start().await);
    let rpc_url = rpc_where_all_ask_for_memos(&world).await;
    let node = world.start_with(|options| options.rpc_url = rpc_url).await;
    let (acme, payee) =
        (node.register(endpoint.offering("acme", "t", "1")).await, world.payee().await);
    node.update(&acme, json!({ "payout_address": payee })).await.ok();
    let answer = node.set_status("acme", "active").await;
    assert!(answer.refused(409, "payout_address_cannot_receive").contains("memo"));

    let ed25519 = payee.0.into();
    let muxed = xdr::MuxedAccount::MuxedEd25519(xdr::MuxedAccountMed25519 { id: 7, ed25519 });
    node.update(&acme, json!({ "payout_address": muxed.to_string() })).await.ok();
    node.set_status("acme", "active").await.ok();
}
