//! Stand-ins for ST's programs. Each is a process of its own that takes the real arguments, works
//! the board through a [`Link`], and prints what the real program prints.

mod gdbserver;
mod power;
mod programmer;
mod stlink_server;

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use crate::layout;
use crate::link::{ADDRESS_FILE, Link, ProbeInfo, Refusal, Request};
use crate::quirk::Quirk;

pub const PROGRAMMER: &str = "STM32_Programmer_CLI";
pub const GDB_SERVER: &str = "ST-LINK_gdbserver";
pub const STLINK_SERVER: &str = if cfg!(windows) { "stlinkserver" } else { "stlink-server" };
pub const POWER_SWITCH: &str = "bench-power";

const POLL_INTERVAL: Duration = Duration::from_millis(10);
const ENDED_BY_SIGPIPE: i32 = 128 + 13;

/// Acts as one of ST's programs if this process was started under its name.
pub fn run_if_stand_in() -> Option<ExitCode> {
    let mut argv = std::env::args_os();
    let path = PathBuf::from(argv.next()?);
    let program = path.file_name()?.to_str()?.strip_suffix(EXE_SUFFIX)?;
    let run = match program {
        PROGRAMMER => programmer::run,
        GDB_SERVER => gdbserver::run,
        STLINK_SERVER => stlink_server::run,
        POWER_SWITCH => power::run,
        _ => return None,
    };
    let args = argv.map(|arg| arg.to_string_lossy().into_owned()).collect();
    let Some(link) = find_bench(&path) else {
        eprintln!("{program}: this is a stand-in, and its virtual bench is not running");
        return Some(ExitCode::FAILURE);
    };
    Some(ExitCode::from(run(Launch { program: program.to_owned(), args, link })))
}

fn find_bench(program: &Path) -> Option<Link> {
    let program = match program.components().count() {
        1 => layout::on_path(program)?,
        _ => std::path::absolute(program).ok()?,
    };
    let dir = program.ancestors().find(|dir| dir.join(ADDRESS_FILE).is_file())?;
    Link::connect(dir).ok()
}

/// One run of a stand-in.
struct Launch {
    program: String,
    args: Vec<String>,
    link: Link,
}

impl Launch {
    fn log(&mut self, probe: Option<&ProbeInfo>) {
        // If the bench has gone, the next request finds that out too.
        let _ = self.link.call(&Request::Launched {
            serial: probe.map(|probe| probe.serial.clone()),
            program: self.program.clone(),
            argv: self.args.clone(),
            pid: std::process::id(),
        });
    }
}

/// Blocks for as long as a board has a quirk.
fn wait_out(link: &mut Link, serial: &str, quirk: Quirk) -> Result<(), Refusal> {
    while link.probes()?.iter().any(|probe| probe.serial == serial && probe.has(quirk)) {
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}

/// Writes to stdout at once. With no reader left it ends the process, as SIGPIPE ends a C program.
fn print_bytes(bytes: &[u8]) {
    use std::io::Write;
    let mut stdout = std::io::stdout().lock();
    if stdout.write_all(crate::mishap::uncut(bytes)).and_then(|()| stdout.flush()).is_err() {
        std::process::exit(ENDED_BY_SIGPIPE);
    }
}
