//! Choosing the one command to run next.

use serde::Serialize;

use super::report::{Running, Stage};
use crate::flags::{ProjectArgs, config_flag, flag};
use crate::launch::{Live, Payee, Registered, Verified};

#[derive(Serialize)]
pub struct Next {
    pub command: String,
    /// What it is for, and what to do before it.
    pub why: String,
}

pub fn step(
    args: &ProjectArgs,
    running: Option<&Running>,
    stage: &Stage,
    lacks_example: bool,
) -> Next {
    let next = |command: String, why: &str| Next { command, why: why.to_owned() };
    let kit = |command: &str, why: &str| next(args.command_line(command), why);
    let (standing, manifest_url) = match stage {
        Stage::Local { .. } if running.is_none() => {
            let command = format!("provider-kit dev{}", config_flag(&args.config));
            return next(command, "sell it on a local network");
        }
        _ if lacks_example => {
            let command = format!("provider-kit try --save-example{}", config_flag(&args.config));
            return next(command, "publish one call as an example for buyers and verifiers");
        }
        Stage::Local { missing } => {
            return kit("launch", &format!("set {}, and go live", missing.join(" and ")));
        }
        Stage::OnChain { standing, manifest_url, .. } => (standing, manifest_url),
    };
    let deploy = |why: &str| match &args.manifest {
        Some(_) => kit("status", &format!("{why}, and look again")),
        None => {
            let config = flag("--config", &args.config.to_string_lossy());
            next(format!("stellar-gateway serve{config}"), &format!("{why} on your server"))
        }
    };
    match (standing.trustline, &standing.registered, &standing.live, &standing.verified) {
        (Payee::Frozen, ..) => kit("launch", "set payTo to another account, and launch with it"),
        (_, Registered::No, ..) => kit("launch", "register it and go live"),
        (_, Registered::Mismatched(_), ..) => kit("register", "put the registration right"),
        (Payee::NoAccount | Payee::NoTrustline, ..) => kit("trustline", "let payTo receive USDC"),
        (.., Live::No(_), _) => deploy("deploy it"),
        (.., Live::Outdated(_), _) => deploy("restart it with the current config"),
        (.., Verified::NotRequested) => {
            kit("request-validation --validator G…", "ask a validator to verify it")
        }
        (.., Verified::Waiting { .. }) => kit("status", "give the validator time, and look again"),
        (.., Verified::No { validator, .. }) => kit(
            &format!("request-validation --validator {validator}"),
            &format!("mend what `verifier check {manifest_url}` finds, and ask again"),
        ),
        (.., Verified::Yes { .. }) if args.manifest.is_some() => {
            kit("status", "nothing is left to do; after changing the manifest, look again")
        }
        (.., Verified::Yes { .. }) => next(
            format!("provider-kit earnings{}", config_flag(&args.config)),
            "see what it has earned",
        ),
    }
}
