//! stlink-server, as far as others can see it: a process with a listening port, which lets tools
//! share a probe and keeps the probe when they have left. Our other stand-ins go straight to the bench;
//! the protocol on the port is for a debugger that is not ours.

use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::{Launch, POLL_INTERVAL, STLINK_SERVER};
use crate::adapter::stlink_server;
use crate::link::{Link, Request};

pub const REAL_PORT: u16 = 7184;
/// How long `-a` lets it outlive its last client.
const LINGER: Duration = Duration::from_secs(30);
const CHECK_INTERVAL: Duration = Duration::from_millis(50);
const START_LIMIT: Duration = Duration::from_secs(10);

pub fn run(mut launch: Launch) -> u8 {
    launch.log(None);
    let (mut port, mut auto_exit) = (REAL_PORT, false);
    let mut args = launch.args.iter().map(String::as_str);
    while let Some(arg) = args.next() {
        let asked = match arg {
            "-a" => {
                auto_exit = true;
                continue;
            }
            "-p" | "--port" => args.next(),
            _ => arg.strip_prefix("-p"),
        };
        let Some(asked) = asked.and_then(|port| port.parse().ok()) else {
            eprintln!("Error: the bench's stlink-server does not take {arg}");
            return 1;
        };
        port = asked;
    }
    // The real port belongs to a real stlink-server, if the machine has one.
    if port == REAL_PORT {
        port = launch.link.address.stlink_server_port;
    }
    let Ok(listener) = TcpListener::bind((Ipv4Addr::LOCALHOST, port)) else {
        eprintln!("Info : stlinkserver already running, exit");
        return 0;
    };
    if launch.link.call(&Request::BecomeDaemon).is_err() {
        return 1;
    }
    let bench = launch.link.dir.clone();
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let bench = bench.clone();
            // However the connection ends, its probe is let go.
            std::thread::spawn(move || {
                let mut link = Link::connect(&bench)?;
                let timing = link.address.timing;
                stlink_server::serve(&stream, |request| link.ask_once(&request), timing, true)
            });
        }
    });
    let mut last_used = Instant::now();
    while let Ok((_, clients)) = launch.link.daemon() {
        if clients > 0 {
            last_used = Instant::now();
        } else if auto_exit && last_used.elapsed() > LINGER {
            break;
        }
        std::thread::sleep(CHECK_INTERVAL);
    }
    0
}

/// Starts the daemon unless it runs, as a tool in shared mode does. False if it is not installed.
///
/// On Unix only the bench's own is started, whatever else is on PATH. Under Wine, PATH has only what a test put there.
pub fn ensure_running(link: &mut Link, output: fn() -> Stdio) -> bool {
    let is_running = |link: &mut Link| link.daemon().is_ok_and(|(running, _)| running);
    if is_running(link) {
        return true;
    }
    let folder = if cfg!(unix) { link.dir.join("bin") } else { PathBuf::new() };
    let mut command = Command::new(folder.join(STLINK_SERVER).with_extension(std::env::consts::EXE_EXTENSION));
    command.arg(format!("-p{}", link.address.stlink_server_port)).arg("-a");
    let Ok(mut daemon) = command.stdin(Stdio::null()).stdout(output()).stderr(output()).spawn() else {
        return false;
    };
    std::thread::spawn(move || daemon.wait());
    let started = Instant::now();
    while !is_running(link) {
        if started.elapsed() > START_LIMIT {
            return false;
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    true
}
