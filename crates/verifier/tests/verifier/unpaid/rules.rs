//! A provider that breaks one rule is reported for that rule alone.

use std::mem::take;

use serde_json::{Value, json};
use stellar_agent_chain::Keypair;
use stellar_agent_chain::registry::Registration;
use stellar_agent_protocol::Address;
use stellar_agent_verifier::{Check, CheckStatus, Rule, Severity};

use super::cases::{Fault, cases};
use super::{Registered, check};
use crate::world::{Endpoint, Reply, Site};

/// C3 has had one challenge from each of the example's services by then.
const A_CHALLENGE_OF_THE_BURST: usize = 5;

async fn apply(fault: Fault, provider: &Registered) {
    let Registered { world, site, owner } = provider;
    match fault {
        Fault::Manifest(edit) => site.edit_manifest(edit),
        Fault::Set(pointer, value) => site.edit_manifest(move |manifest| {
            let (parent, name) = pointer.rsplit_once('/').unwrap();
            manifest.pointer_mut(parent).unwrap()[name] = value.clone();
        }),
        Fault::Challenge(edit) => site.edit_challenge(edit),
        Fault::Tamper(endpoint, status, change) => site.tamper(move |seen, reply| {
            if (seen.endpoint, reply.status) == (endpoint, status) {
                change(seen, reply);
            }
        }),
        Fault::UnderLoad(change) => {
            let mut challenges = 0;
            site.tamper(move |_, reply| {
                challenges += usize::from(reply.status == 402);
                if challenges == A_CHALLENGE_OF_THE_BURST {
                    change(reply);
                }
            });
        }
        Fault::OnPayment(change) => {
            let mut is_first = true;
            site.tamper(move |seen, reply| {
                if seen.payment().is_some() && take(&mut is_first) {
                    change(seen, reply);
                }
            });
        }
        Fault::BusyOnce(code) => {
            let mut refusal = Some(Reply::problem(code));
            site.intercept(move |seen| {
                let mut reply = refusal.take_if(|_| seen.endpoint == Endpoint::CreateJob)?;
                reply.headers.remove("retry-after");
                Some(reply)
            });
        }
        Fault::Payee(payee) => pay_to(site, payee),
        Fault::PayeeWithoutTrustline => {
            let account = Keypair::random().account();
            world.devnet.create_account(account).await.unwrap();
            pay_to(site, account.into());
        }
        Fault::Registration(edit) => {
            let mut file = provider.registration().document().clone();
            edit(&mut file);
            let file = Registration::read(file.to_string().as_bytes()).unwrap();
            provider.become_agent(owner, &file.data_uri()).await;
        }
        Fault::AgentUri(uri) => provider.become_agent(owner, &uri(&site.url)).await,
        Fault::AnotherWallet => {
            let stranger = world.account("0").await;
            provider.become_agent(&stranger, &provider.registration().data_uri()).await;
        }
    }
}

pub fn pay_to(site: &Site, payee: Address) {
    site.edit_manifest(move |manifest| {
        manifest["payment"]["accepts"][0]["payTo"] = json!(payee);
        manifest["provider"].as_object_mut().unwrap().remove("agentId");
    });
    site.edit_challenge(move |asked: &mut Value| asked["accepts"][0]["payTo"] = json!(payee));
}

async fn each_case_of(tested: Check) {
    let provider = Registered::start().await;
    let sound = provider.world.tls_options();
    for rule in Rule::ALL {
        let numbered = cases(rule).into_iter().enumerate();
        for (number, case) in numbered.filter(|(_, case)| case.check == tested) {
            let mut options = sound.clone();
            if matches!(case.fault, Fault::OnPayment(_)) {
                options.payer = Some(provider.world.payer().await);
            }
            provider.site.reset();
            apply(case.fault, &provider).await;
            let report = check(&provider.site, options).await;

            let mut found = Vec::new();
            for outcome in &report.checks {
                found.extend(
                    outcome.findings.iter().map(|it| (outcome.check, it.rule, it.severity)),
                );
            }
            found.dedup();
            // The answer that this case replaces is the one with PAYMENT-RESPONSE.
            found.retain(|(_, other, _)| (rule, *other) != (Rule::J7, Rule::P10));
            let context = format!("{rule:?}, case {number}: {:#}", report.to_json());
            assert_eq!(found, [(tested, rule, case.severity)], "{context}");

            let receipt = report.receipt(provider.owner.account());
            let outcome = report.outcome(tested);
            let (status, ids) = match case.severity {
                Severity::Fail => (CheckStatus::Failed, outcome.failed_rules()),
                Severity::Warn => (CheckStatus::Passed, outcome.warnings()),
            };
            assert_eq!((outcome.status, ids), (status, vec![rule.id()]), "{context}");
            assert_eq!(receipt.is_ok(), report.network.is_some(), "{context}");
        }
    }
}

#[tokio::test]
async fn manifest_rules() {
    each_case_of(Check::Manifest).await;
}

#[tokio::test]
async fn identity_rules() {
    each_case_of(Check::Identity).await;
}

#[tokio::test]
async fn challenge_rules() {
    each_case_of(Check::Challenge).await;
}

#[tokio::test]
async fn hygiene_rules() {
    each_case_of(Check::Hygiene).await;
}

#[tokio::test]
async fn burst_rules() {
    each_case_of(Check::Load).await;
}
