//! The memory and CPU that a process has used, as Linux reports them.

use std::fs;

use anyhow::{Context, Result};

/// `/proc` counts CPU time in these, whatever the kernel's own tick is.
const TICKS_PER_SECOND: f64 = 100.0;

pub(crate) struct Usage {
    pub(crate) rss_mib: f64,
    pub(crate) peak_rss_mib: f64,
    /// User and system time, of all threads.
    pub(crate) cpu_seconds: f64,
}

impl Usage {
    pub(crate) fn of(process: u32) -> Result<Self> {
        let read = |file| {
            let path = format!("/proc/{process}/{file}");
            fs::read_to_string(&path)
                .with_context(|| format!("cannot read {path}; the benchmark needs Linux"))
        };
        let status = read("status")?;
        let stat = read("stat")?;
        let mib = |label| {
            let kib = status
                .lines()
                .find_map(|line| line.strip_prefix(label)?.split_whitespace().next());
            anyhow::Ok(
                kib.with_context(|| format!("process {process} has ended"))?
                    .parse::<f64>()?
                    / 1024.0,
            )
        };
        // The program's name comes before these fields, in brackets, and may hold spaces.
        let (_, fields) = stat
            .rsplit_once(')')
            .context("cannot parse /proc/PID/stat")?;
        let ticks = fields
            .split_whitespace()
            .skip(11)
            .take(2)
            .map(str::parse::<f64>)
            .sum::<Result<f64, _>>()?;
        Ok(Self {
            rss_mib: mib("VmRSS:")?,
            peak_rss_mib: mib("VmHWM:")?,
            cpu_seconds: ticks / TICKS_PER_SECOND,
        })
    }

    /// Lowers the recorded peak to the present size.
    pub(crate) fn reset_peak(process: u32) -> Result<()> {
        fs::write(format!("/proc/{process}/clear_refs"), "5").context("cannot reset the peak RSS")
    }
}
