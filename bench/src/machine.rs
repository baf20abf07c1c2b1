//! What Linux says of the machine and of a process.

use std::{fs, thread, time::Duration};

use anyhow::{Context, Result};

/// The unit of the times in `/proc/PID/stat` (`USER_HZ`).
const TICK: Duration = Duration::from_millis(10);

/// The processor, cores, memory and kernel, in one line.
pub fn hardware() -> Result<String> {
    // Most ARM kernels name no model.
    let model = field("/proc/cpuinfo", "model name").unwrap_or(std::env::consts::ARCH.into());
    let cores = thread::available_parallelism()?;
    let memory = mebibytes("/proc/meminfo", "MemTotal")? / 1024.0;
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    Ok(format!("{model}, {cores} cores, {memory:.0} GiB, Linux {}", kernel.trim()))
}

/// The most memory that a process has had resident, in MiB.
pub fn peak_memory(pid: u32) -> Result<f64> {
    mebibytes(&format!("/proc/{pid}/status"), "VmHWM")
}

/// Makes [`peak_memory`] start again from what the process has resident now.
pub fn reset_peak_memory(pid: u32) -> Result<()> {
    fs::write(format!("/proc/{pid}/clear_refs"), "5").context("cannot reset the peak memory")
}

/// The user and system time of all of a process's threads.
pub fn cpu_time(pid: u32) -> Result<Duration> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, after_name) = stat.rsplit_once(')').context("cannot read the process's times")?;
    let times = after_name.split_whitespace().skip(11).take(2);
    Ok(TICK * times.map(str::parse::<u32>).sum::<Result<u32, _>>()?)
}

fn mebibytes(path: &str, name: &str) -> Result<f64> {
    Ok(field(path, name)?.trim_end_matches(" kB").parse::<f64>()? / 1024.0)
}

fn field(path: &str, name: &str) -> Result<String> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.split_once(':'));
    Ok(value.with_context(|| format!("{path} has no {name}"))?.1.trim().to_owned())
}
