//! The options that every benchmark takes.

use std::{fmt, path::PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use tempfile::TempDir;

use crate::programs::{self, Program};

#[derive(Clone, clap::Args)]
pub struct Setup {
    /// Use the binaries in this folder instead of building them
    #[arg(long, global = true, value_name = "DIR")]
    pub bin_dir: Option<PathBuf>,
    /// Where stores are kept during the run; it must be on a disk [default: Cargo's target]
    #[arg(long, global = true, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Print JSON, with every run, instead of Markdown
    #[arg(long, global = true)]
    pub json: bool,
}

impl Setup {
    pub async fn program(&self, program: Program) -> Result<PathBuf> {
        let Some(folder) = &self.bin_dir else { return program.build().await };
        let path = std::path::absolute(folder.join(program.name))?;
        // The peer is no part of the workspace, so a folder of our binaries need not hold it.
        if program == Program::X402_AXUM && !path.is_file() {
            return program.build().await;
        }
        ensure!(path.is_file(), "--bin-dir {} has no {}", folder.display(), program.name);
        Ok(path)
    }

    /// Not in the system's temporary folder, which is often in memory, where a sync costs nothing.
    pub async fn scratch(&self) -> Result<TempDir> {
        let parent = match &self.data_dir {
            Some(folder) => std::path::absolute(folder)?,
            None => programs::target_dir().await?,
        };
        let folder = tempfile::Builder::new().prefix("bench-").tempdir_in(&parent);
        folder.with_context(|| format!("cannot make a folder in {}", parent.display()))
    }

    pub fn print(&self, report: &(impl Serialize + fmt::Display)) -> Result<()> {
        if self.json {
            println!("{}", serde_json::to_string_pretty(report)?);
        } else {
            print!("{report}");
        }
        Ok(())
    }
}
