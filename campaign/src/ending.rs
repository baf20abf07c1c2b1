//! The calm after the storm, in which the product gets the chance to finish everything.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::Value;
use tokio::time::sleep;

use crate::buyers::{Bought, Wallet};
use crate::evidence::Evidence;
use crate::run::Run;
use crate::schedule::LONGEST_DELAY;
use crate::world::{PAYMENT_LEDGERS, World};

/// For each step. A transaction that was signed in the storm may hold things up for 90 s.
const PATIENCE: Duration = Duration::from_secs(150);
const RETRY_PAUSE: Duration = Duration::from_millis(500);
const RECOVERIES_AT_ONCE: usize = 4;

pub async fn wind_up(world: &World, bought: Bought) -> Result<Evidence> {
    let run = &world.run;
    sleep(LONGEST_DELAY).await;
    try_join_all(world.servers.iter().map(|server| server.url())).await?;
    world.chain.devnet.url().await?;
    let last_expiry = world.chain.latest_ledger().await? + PAYMENT_LEDGERS;
    run.evidence.lock().rpc_url = world.chain.hurry().await?;
    until(run, "every payment has expired", async || {
        Ok(world.chain.latest_ledger().await? > last_expiry)
    })
    .await?;

    until(run, "every wallet has recovered its jobs", async || {
        let wallets = world.wallets.iter().map(|wallet| recover_jobs(run, wallet, &bought));
        Ok(!try_join_all(wallets).await?.contains(&false))
    })
    .await?;
    until(run, "every credit call has ended", async || recover_credit_calls(run, &bought).await)
        .await?;
    until(run, "every plain buyer with a token has read its job", async || {
        let (calls, mut have_ended) = (bought.plain_calls.lock().clone(), true);
        for call in calls {
            have_ended &= call.recover(run, &bought).await.unwrap_or(false);
        }
        Ok(have_ended)
    })
    .await?;
    until(run, "every refund is sent", async || {
        Ok(send_refunds(world, &bought).await?
            && !plain_buyer_awaits_refund(world, &bought).await?)
    })
    .await?;
    until(run, "every provider is paid", async || {
        let swept = world.network.sweep.finish(None).await?;
        let report = swept.json.unwrap_or_default();
        let is_empty = |list: &str| report[list].as_array().is_some_and(Vec::is_empty);
        Ok(swept.succeeded && is_empty("paid") && is_empty("recovered"))
    })
    .await?;

    let books = world.network.audit.finish(None).await?;
    if !books.succeeded {
        run.trouble(format!("`provider-network audit` fails: {}", books.json.unwrap_or_default()));
    }
    gather(world, bought).await
}

/// If `is_done` never holds, that is a trouble, and the auditor says what it means for the money.
async fn until(run: &Run, goal: &str, is_done: impl AsyncFn() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    while !is_done().await? {
        if Instant::now() > deadline {
            run.trouble(format!("gave up waiting until {goal}"));
            return Ok(());
        }
        sleep(RETRY_PAUSE).await;
    }
    run.say(goal);
    Ok(())
}

/// Gives whether the buyer has now seen the end of each job in its journal.
async fn recover_jobs(run: &Run, wallet: &Wallet, bought: &Bought) -> Result<bool> {
    if !wallet.is_agents {
        wallet.recover_unfinished(run, None, bought).await?;
    }
    let journal = wallet.journal(false).await?;
    let jobs = journal.iter().filter_map(|job| job["jobId"].as_str());
    let unseen: Vec<_> = jobs.filter(|job| !bought.is_settled(job)).collect();
    let recoveries = stream::iter(&unseen).map(|job| wallet.recover(run, job, bought));
    recoveries.buffer_unordered(RECOVERIES_AT_ONCE).try_collect::<()>().await?;
    Ok(unseen.iter().all(|job| bought.is_settled(job)))
}

async fn recover_credit_calls(run: &Run, bought: &Bought) -> Result<bool> {
    let (calls, mut have_ended) = (bought.credit_calls.lock().clone(), true);
    for call in calls.iter().filter(|call| !bought.is_settled(&call.job)) {
        have_ended &= call.recover(run, bought).await.unwrap_or(false);
    }
    Ok(have_ended)
}

/// Gives whether each wallet has been paid back for every job that it paid for in vain.
async fn send_refunds(world: &World, bought: &Bought) -> Result<bool> {
    let run = &world.run;
    let sent = try_join_all(world.refunds.iter().map(|refund| refund.finish(None))).await?;
    // A job that was refused and paid for is listed by its seller only once the payment expires.
    try_join_all(world.wallets.iter().map(|it| it.recover_unfinished(run, None, bought))).await?;
    let journals = try_join_all(world.wallets.iter().map(|wallet| wallet.journal(true))).await?;
    let awaits_refund = |job: &Value| {
        job["payment"] == "paid" && job["view"]["status"] != "succeeded" && job["refund"].is_null()
    };
    Ok(sent.iter().all(|sent| sent.succeeded) && !journals.iter().flatten().any(awaits_refund))
}

/// One whose answer was lost after the seller had written it has no refund to wait for.
async fn plain_buyer_awaits_refund(world: &World, bought: &Bought) -> Result<bool> {
    let answered: HashSet<_> = (world.run.evidence.lock().exchanges.iter())
        .filter(|exchange| exchange.answer["jobToken"].is_string())
        .map(|exchange| exchange.input.clone())
        .collect();
    let calls = bought.plain_calls.lock().clone();
    for call in calls {
        let expects_no_charge = match &call.job {
            Some((job, _)) => !bought.has_output(job),
            None => !answered.contains(&call.input),
        };
        if expects_no_charge && world.chain.is_out_of_pocket(&call.address).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn gather(world: &World, bought: Bought) -> Result<Evidence> {
    let run = &world.run;
    let journals = try_join_all(world.wallets.iter().map(|wallet| wallet.journal(false))).await?;
    let (keys, mut accounts) = (bought.credit_keys.lock().clone(), Vec::new());
    for key in keys {
        accounts.push(key.account(run, &world.network.url).await?);
    }
    bought.file(run);

    let mut evidence = std::mem::take(&mut *run.evidence.lock());
    evidence.network.credit_accounts = accounts;
    for (wallet, journal) in evidence.wallets.iter_mut().zip(journals) {
        wallet.journal = journal;
    }
    for entry in std::fs::read_dir(run.path("logs"))? {
        let log = entry?.path();
        if String::from_utf8_lossy(&std::fs::read(&log)?).contains("panicked at") {
            run.trouble(format!("a process panicked; see {}", log.display()));
        }
        evidence.logs.push(log);
    }
    Ok(evidence)
}
