//! Names a process, so that a later one on the same machine can tell that it has died.

use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Process {
    /// Names the process table that `pid` is from.
    host: Option<String>,
    pid: u32,
}

/// `None` where the process table may hide other users' processes, as it then hides the first.
fn host() -> Option<String> {
    std::fs::metadata("/proc/1").ok()?;
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(format!(
        "{} {}",
        boot.trim(),
        std::fs::read_link("/proc/self/ns/pid").ok()?.display()
    ))
}

impl Process {
    pub fn own() -> Self {
        Self {
            host: host(),
            pid: std::process::id(),
        }
    }

    /// False where that cannot be told from here.
    pub fn is_dead(&self) -> bool {
        self.host.is_some() && self.host == host() && !std::path::Path::new(&format!("/proc/{}", self.pid)).exists()
    }
}
