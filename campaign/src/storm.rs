//! The storm: buying, recovering, refunding and sweeping, all at once and under fire.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;
use tokio::time::sleep;

use crate::buyers::{Bought, PAID_JOBS};
use crate::evidence::Harm;
use crate::process::Program;
use crate::run::Run;
use crate::schedule::{Blow, dice, up_to};
use crate::supervisor::SERVER_KILLS;
use crate::workload::FIRST_AGENT_WALLET;
use crate::world::World;

/// The longest time between two blows to a server; the mean is half of it.
const BLOW_GAP: Duration = Duration::from_millis(1000);
/// The devnet is struck this rarely, since everything stops while it is down.
const DEVNET_ONE_IN: u8 = 80;
/// The longest time between two runs of an operator's command, and into a run that one is struck.
const CHORE_GAP: Duration = Duration::from_secs(6);
const LATEST_BLOW: Duration = Duration::from_secs(2);
/// The most rounds of each such command.
const CHORE_ROUNDS: u64 = 60;
/// Keeps a buyer from spinning while its seller is down.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(400);
const PROGRESS_EVERY: Duration = Duration::from_secs(15);
const LOOK_EVERY: Duration = Duration::from_millis(100);

pub async fn rage(world: &World) -> Result<Bought> {
    let (run, bought, purchases) = (&world.run, Bought::default(), AtomicU64::new(0));
    run.say("the storm begins");
    *run.storm.lock() = Some(Instant::now());
    // Two of each, so that they race.
    let commands = world.refunds.iter().chain([&world.network.sweep]);
    let commands = commands.flat_map(|command| [command, command]).enumerate();
    tokio::try_join!(
        try_join_all((0..run.options.buyers).map(|_| buy(world, &bought, &purchases))),
        try_join_all((0..FIRST_AGENT_WALLET).map(|wallet| recover(world, wallet, &bought))),
        try_join_all(commands.map(|(number, command)| operate(run, number, command))),
        strike_servers(world),
        watch(run),
    )?;
    Ok(bought)
}

/// Ends the storm once it has reached its targets.
async fn watch(run: &Run) -> Result<()> {
    let mut next_progress = PROGRESS_EVERY;
    while let Some(age) = run.storm_age() {
        let (jobs, kills) = (run.counted(PAID_JOBS), run.counted(SERVER_KILLS));
        let is_enough = jobs >= run.options.jobs && kills >= run.options.kills;
        let progress = format!("{jobs} paid jobs, {kills} kills of servers");
        if is_enough || age >= run.options.time_limit {
            *run.storm.lock() = None;
            run.say(&format!("the storm ends after {progress}"));
            if !is_enough {
                run.trouble("the storm ran out of time before it reached its targets".to_owned());
            }
        } else if age >= next_progress {
            run.say(&progress);
            next_progress += PROGRESS_EVERY;
        }
        sleep(LOOK_EVERY).await;
    }
    Ok(())
}

async fn buy(world: &World, bought: &Bought, purchases: &AtomicU64) -> Result<()> {
    while world.run.storm_age().is_some() {
        if !bought.buy(world, purchases.fetch_add(1, Ordering::Relaxed)).await? {
            sleep(PAUSE_AFTER_FAILURE).await;
        }
    }
    Ok(())
}

async fn recover(world: &World, number: usize, bought: &Bought) -> Result<()> {
    let (run, wallet) = (&world.run, &world.wallets[number]);
    let topic = format!("recovery {number}");
    chore(run, &topic, 3 * CHORE_GAP, |harm| wallet.recover_unfinished(run, harm, bought)).await
}

async fn operate(run: &Run, number: usize, command: &Program) -> Result<()> {
    chore(run, &format!("operator {number}"), CHORE_GAP, |harm| async move {
        let note_pause = async {
            if let (Some(seller), Some((after, Blow::Pause(length)))) = (command.seller, harm) {
                sleep(after).await;
                run.befall(seller, None, Harm::Pause, length);
            }
            std::future::pending().await
        };
        let finished = tokio::select! {
            finished = command.finish(harm) => finished?,
            never = note_pause => never,
        };
        if finished.was_killed {
            run.count("kills of sweeps and refunds");
        }
        Ok(())
    })
    .await
}

/// Does `work` again and again, and has it struck every other time. The storm's end kills it.
async fn chore<Work: Future<Output = Result<()>>>(
    run: &Run,
    topic: &str,
    longest_gap: Duration,
    work: impl Fn(Option<(Duration, Blow)>) -> Work,
) -> Result<()> {
    let rounds = async {
        for round in 0.. {
            let mut dice = dice(run.options.seed, topic, round);
            keep_step(run, round, CHORE_ROUNDS).await;
            sleep(longest_gap.mul_f64(dice.f64())).await;
            let harm = (up_to(&mut dice, LATEST_BLOW), Blow::roll(&mut dice));
            work(dice.bool().then_some(harm)).await?;
        }
        Ok(())
    };
    let calm = async {
        while run.storm_age().is_some() {
            sleep(LOOK_EVERY).await;
        }
    };
    tokio::select! {
        failed = rounds => failed,
        () = calm => Ok(()),
    }
}

async fn strike_servers(world: &World) -> Result<()> {
    for number in (0..).take_while(|_| world.run.storm_age().is_some()) {
        let mut dice = dice(world.run.options.seed, "blow", number);
        let server = match dice.u8(..DEVNET_ONE_IN) {
            0 => &world.chain.devnet,
            _ => &world.servers[dice.usize(..world.servers.len())],
        };
        server.strike(Blow::roll(&mut dice));
        keep_step(&world.run, world.run.counted(SERVER_KILLS), world.run.options.kills).await;
        sleep(BLOW_GAP.mul_f64(dice.f64())).await;
    }
    Ok(())
}

/// Waits until the buying is as far along as `done` is of `planned`. On a slow machine, blows and
/// chores that went by the clock would leave no time to sell anything.
async fn keep_step(run: &Run, done: u64, planned: u64) {
    let (jobs, done) = (run.options.jobs, done.min(planned));
    let is_ahead = || done.saturating_mul(jobs) > run.counted(PAID_JOBS).saturating_mul(planned);
    while is_ahead() && run.storm_age().is_some() {
        sleep(LOOK_EVERY).await;
    }
}
