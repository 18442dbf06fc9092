//! The processes that work on one bench, found in /proc by the settings that they inherit.

use std::path::Path;
use std::time::{Duration, Instant};

pub const PROGRAMMER: &str = "STM32_Programmer_CLI";
pub const GDB_SERVER: &str = "ST-LINK_gdbserver";
pub const GDB: &str = "arm-none-eabi-gdb";
pub const OPENOCD: &str = "openocd";

/// How long a process that has been told to end may take over it, on a loaded machine.
const EXIT_PATIENCE: Duration = Duration::from_secs(10);

pub struct Process {
    pub pid: i32,
    pub program: String,
}

pub fn on(bench: &Path) -> Vec<Process> {
    let setting = format!("STLINK_MCP_STATE_DIR={}/", bench.display());
    let describe = |name: String| {
        let pid = name.parse().ok()?;
        memchr::memmem::find(&std::fs::read(format!("/proc/{pid}/environ")).ok()?, setting.as_bytes())?;
        let line = String::from_utf8(std::fs::read(format!("/proc/{pid}/cmdline")).ok()?).ok()?;
        Some(Process { pid, program: Path::new(line.split('\0').next()?).file_name()?.to_str()?.to_owned() })
    };
    let names = std::fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    names.filter_map(describe).collect()
}

pub fn of(bench: &Path, programs: &[&str]) -> Vec<Process> {
    on(bench).into_iter().filter(|process| programs.contains(&&*process.program)).collect()
}

/// Those that `find` still gives after they have had time to end.
pub fn lasting(find: impl Fn() -> Vec<Process>) -> Vec<Process> {
    let started = Instant::now();
    loop {
        let left = find();
        if left.is_empty() || started.elapsed() > EXIT_PATIENCE {
            return left;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}
