//! Every benchmark, with the settings of `docs/benchmarks.md`.

use anyhow::{Result, ensure};
use clap::Parser;

use crate::{
    Benchmark, Interrupted, on_one_thread,
    programs::{self, Program},
    setup::Setup,
};

/// Each heading of the page, and the command behind its tables.
const PAGE: &[(&str, &str)] = &[
    ("Selling", "seller"),
    ("Gateway", "gateway"),
    ("Provider network", "network"),
    ("Settling", "facilitator"),
    ("Buying", "client"),
    ("Searching", "search --runs 5"),
    ("Verifying", "verifier"),
    ("Every feature", "features"),
];

/// A benchmark that fails does not cost the others their turn.
pub fn run(setup: &Setup) -> Result<()> {
    on_one_thread(prepare(setup))?;
    let mut failed = Vec::new();
    for (heading, command) in PAGE {
        if !setup.json {
            println!("## {heading}\n\n`{command}`\n");
        }
        match on_one_thread(parse(command)?.run(setup)) {
            Ok(()) => println!(),
            Err(error) if error.is::<Interrupted>() => return Err(error),
            Err(error) => {
                eprintln!("error: {command}: {error:#}");
                failed.push(*heading);
            }
        }
    }
    ensure!(failed.is_empty(), "these benchmarks failed: {}", failed.join(", "));
    Ok(())
}

/// Comes first, so that nothing compiles between benchmarks, and a missing tool shows at once.
async fn prepare(setup: &Setup) -> Result<()> {
    programs::install_npm_packages().await?;
    for program in Program::ALL {
        setup.program(program).await?;
    }
    Ok(())
}

fn parse(command: &str) -> Result<Benchmark> {
    Ok(Benchmark::try_parse_from(["all"].into_iter().chain(command.split(' ')))?)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_page_has_a_valid_command_for_every_benchmark() {
        for benchmark in Benchmark::command().get_subcommands() {
            let name = benchmark.get_name();
            let (_, command) = PAGE.iter().find(|(_, it)| it.starts_with(name)).expect(name);
            parse(command).unwrap();
        }
    }
}
