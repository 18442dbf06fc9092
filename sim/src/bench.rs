//! Starting and stopping a bench.

use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};

use serde::Serialize;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::board::{Board, Meter, MeterModel};
use crate::error::Doing;
use crate::events::EventLog;
use crate::install::Install;
use crate::link::{self, Address, Hub};
use crate::model::Model;
use crate::quirk::{Quirk, Quirks};
use crate::{Control, Error, Timing, adapter, lock};

// Both lie below the ports that systems hand out to outgoing connections.
const STLINK_SERVER_PORTS: Range<u16> = 10_000..20_000;
const GDB_PORTS: Range<u16> = 20_000..30_000;

/// Which debugger the server is to use on the boards.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Engine {
    /// The stand-ins for ST's programs
    #[default]
    St,
    /// Real OpenOCD
    #[value(name = "openocd")]
    OpenOcd,
}

/// What to put on the bench.
#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// Folder for the stand-in install, the event log and the server's state
    #[arg(long)]
    pub dir: PathBuf,
    /// A board to attach: f407, h743, n657, g071, a file of ST's database, or f407:jtag for one with no ST-LINK (repeatable)
    #[arg(long = "board", value_name = "MODEL")]
    pub boards: Vec<String>,
    /// A fault to give every board (repeatable)
    #[arg(long = "quirk", value_name = "NAME")]
    pub quirks: Vec<String>,
    /// Put a power meter in every board's supply
    #[arg(long, value_enum, value_name = "MODEL", num_args = 0..=1, default_missing_value = "lpm01a")]
    pub power_meter: Option<MeterModel>,
    /// Which debugger the server is to use
    #[arg(long, value_enum, default_value_t)]
    pub engine: Engine,
    /// How long the probes and the stand-ins for ST's programs take
    #[arg(long, value_enum, default_value_t)]
    pub timing: Timing,
    /// Take the boards' time from the debugger's steps and this seed, so that a run can be repeated
    #[arg(long, conflicts_with = "timing")]
    pub seed: Option<u64>,
    /// Folder of SVD files to use in place of the bench's own
    #[arg(long, value_name = "DIR")]
    pub svd: Option<PathBuf>,
    /// Folder of device-database files to use in place of the bench's own
    #[arg(long, value_name = "DIR")]
    pub devicedb: Option<PathBuf>,
}

impl Options {
    pub fn one_board(dir: &Path, model: &str) -> Options {
        let boards = vec![model.to_owned()];
        Options {
            dir: dir.to_owned(),
            boards,
            quirks: Vec::new(),
            power_meter: None,
            engine: Engine::St,
            timing: Timing::None,
            seed: None,
            svd: None,
            devicedb: None,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct BoardInfo {
    pub model: String,
    pub serial: String,
    pub console: PathBuf,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub power_meter: Option<PathBuf>,
}

/// Running boards. They stop when this is dropped.
pub struct Bench {
    hub: Arc<Hub>,
    boards: Vec<BoardInfo>,
    gdb_port: PortClaim,
    stlink_server_port: PortClaim,
    threads: Vec<JoinHandle<()>>,
    /// The ports on which those threads wait for connections.
    listening: Vec<u16>,
}

impl Bench {
    pub fn start(options: &Options) -> Result<Bench, Error> {
        let models: Vec<_> = options.boards.iter().map(|name| model_and_jtag(name)).collect::<Result<_, _>>()?;
        let quirks: Quirks = options.quirks.iter().map(|name| Quirk::named(name)).collect::<Result<_, _>>()?;
        let install = Install::lay_out(options)?;
        install.provide_stlink_server(!quirks.contains(&Quirk::NoStlinkServer)).doing("link stlink-server")?;
        let log = EventLog::create(&install.dir.join("events.jsonl")).doing("create the event log")?;

        let (mut boards, mut adapters, mut jtag_listeners) = (Vec::new(), Vec::new(), Vec::new());
        for ((model, has_jtag), number) in models.into_iter().zip(1u32..) {
            let serial = format!("00BE{:04X}53494D00{number:08X}", model.banner.device_id);
            let mut board = Board::new(model, serial.clone(), &quirks, options.timing, log.clone())?;
            board.meter = options.power_meter.map(Meter::new).transpose().doing("create a pseudo-terminal")?;
            if has_jtag {
                let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).doing("listen as a JTAG adapter")?;
                adapters.push((serial, listener.local_addr().doing("listen as a JTAG adapter")?.port()));
                jtag_listeners.push((boards.len(), listener));
            } else {
                install.plug_in(number, &board).doing("list the USB devices")?;
            }

            board.has_stlink = !has_jtag;
            options.seed.into_iter().for_each(|seed| board.seed(seed));
            boards.push(board);
        }
        if !adapters.is_empty() {
            install.describe_adapters(&adapters).doing("describe the JTAG adapters")?;
        }
        let describe = |board: &Board| BoardInfo {
            model: board.model.name.to_owned(),
            serial: board.serial.clone(),
            console: board.console_path().to_owned(),
            power_meter: board.meter.as_ref().map(|meter| meter.path().to_owned()),
        };
        let infos = boards.iter().map(describe).collect();

        let gdb_port = PortClaim::among(GDB_PORTS).doing("find a port for the GDB server")?;
        let stlink_server_port = PortClaim::among(STLINK_SERVER_PORTS).doing("find a port for stlink-server")?;
        let stlinks = (options.engine == Engine::OpenOcd)
            .then(|| TcpListener::bind((Ipv4Addr::LOCALHOST, stlink_server_port.number)))
            .transpose()
            .doing("listen as stlink-server")?;
        let (listener, address) =
            listen(&install.dir, stlink_server_port.number, options.timing).doing("listen on loopback")?;
        let hub = Arc::new(Hub::new(boards, address, install, options.engine, log));
        let mut threads: Vec<_> = (0..hub.boards.len()).map(|index| keep_running(hub.clone(), index)).collect();
        let accepting = hub.clone();
        threads.push(thread::spawn(move || link::accept_clients(&accepting, &listener)));
        let mut listening = vec![hub.address.port];
        if let Some(listener) = stlinks {
            let hub = hub.clone();
            threads.push(thread::spawn(move || adapter::serve_stlinks(&hub, &listener)));
            listening.push(stlink_server_port.number);
        }
        for (index, listener) in jtag_listeners {
            let hub = hub.clone();
            threads.push(thread::spawn(move || adapter::serve_jtag(&hub, index, &listener)));
        }
        listening.extend(adapters.iter().map(|(_, port)| port));
        Ok(Bench { hub, boards: infos, gdb_port, stlink_server_port, threads, listening })
    }

    /// The environment in which the server uses these boards.
    pub fn env(&self) -> Vec<(String, String)> {
        let install = &self.hub.install;
        let consoles = self.boards.iter().map(|board| format!("{}={}", board.serial, board.console.display()));
        let mut path = install.bin().display().to_string();
        if let Ok(inherited) = std::env::var("PATH") {
            path = format!("{path}:{inherited}");
        }
        let mut env = vec![
            ("STLINK_MCP_CLT_ROOT", install.root().display().to_string()),
            ("STLINK_MCP_CONSOLE", consoles.collect::<Vec<_>>().join(",")),
            ("STLINK_MCP_STATE_DIR", install.state().display().to_string()),
            ("STLINK_MCP_GDB_PORT", self.gdb_port.number.to_string()),
            ("STLINK_MCP_SERVER_PORT", self.stlink_server_port.number.to_string()),
            ("STLINK_MCP_USB_DEVICES", install.usb_devices().display().to_string()),
            ("PATH", path),
        ];
        if self.hub.engine == Engine::OpenOcd {
            env.push(("STLINK_MCP_ENGINE", "openocd".to_owned()));
        }
        if self.hub.boards.iter().any(|board| !lock(board).has_stlink) {
            env.push(("STLINK_MCP_BOARDS", install.board_file().display().to_string()));
        }
        let meters: Vec<String> = self.hub.boards.iter().filter_map(|board| meter_setting(&lock(board))).collect();
        if !meters.is_empty() {
            env.push(("STLINK_MCP_POWER_METER", meters.join(",")));
        }
        env.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    }

    pub fn boards(&self) -> &[BoardInfo] {
        &self.boards
    }

    pub fn control(&self) -> Control {
        Control::of(&self.hub.install.dir)
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        self.hub.stopping.store(true, Ordering::Relaxed);
        // With the address gone, no stand-in can call on whoever gets the port next.
        let _ = std::fs::remove_file(self.hub.install.dir.join(link::ADDRESS_FILE));
        // A connection is what wakes an accepting thread.
        let unwoken = self.listening.iter().filter(|&&port| TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err());
        if unwoken.count() == 0 {
            self.threads.drain(..).for_each(|thread| drop(thread.join()));
        }
    }
}

/// The `sim` subcommand: prints one line of JSON, then runs until stdin closes or a signal arrives.
pub fn serve(options: &Options) -> Result<(), Error> {
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP]).doing("catch signals")?;
    let bench = Bench::start(options)?;
    if options.boards.is_empty() {
        eprintln!("No board is attached. Name one with --board, such as --board f407.");
    }
    let env: serde_json::Map<_, _> = bench.env().into_iter().map(|(name, value)| (name, value.into())).collect();
    let line = serde_json::json!({ "env": env, "boards": bench.boards() });
    writeln!(io::stdout(), "{line}").doing("describe the bench")?;
    let waiting = signals.handle();
    thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        waiting.close();
    });
    signals.forever().next();
    Ok(())
}

/// A V3PWR is named by its serial alone, and its port is left to be found.
fn meter_setting(board: &Board) -> Option<String> {
    let port = board.meter.as_ref()?.path().display();
    let is_listed = board.has_stlink && board.second_port().is_some();
    Some(if is_listed { board.serial.clone() } else { format!("{}={port}", board.serial) })
}

fn model_and_jtag(board: &str) -> Result<(&'static Model, bool), Error> {
    let Some(name) = board.strip_suffix(":jtag") else { return Ok((Model::named(board)?, false)) };
    let model = Model::named(name)?;
    model.jtag_ids().map(|_| (model, true)).ok_or_else(|| Error::NoJtag(name.to_owned()))
}

fn keep_running(hub: Arc<Hub>, index: usize) -> JoinHandle<()> {
    thread::spawn(move || {
        while !hub.stopping.load(Ordering::Relaxed) {
            let nap = lock(&hub.boards[index]).take_turn();
            thread::sleep(nap);
        }
    })
}

fn listen(dir: &Path, stlink_server_port: u16, timing: Timing) -> io::Result<(TcpListener, Address)> {
    use std::os::unix::fs::OpenOptionsExt;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = Address {
        port: listener.local_addr()?.port(),
        token: format!("{:032x}", fastrand::u128(..)),
        stlink_server_port,
        timing,
    };
    let mut file = std::fs::File::options();
    let file = file.write(true).create(true).truncate(true).mode(0o600);
    serde_json::to_writer(file.open(dir.join(link::ADDRESS_FILE))?, &address)?;
    Ok((listener, address))
}

/// A TCP port that is left free for a stand-in, and that no other bench chooses meanwhile.
struct PortClaim {
    number: u16,
    /// The UDP port of the same number, which serves only as a lock.
    _lock: UdpSocket,
}

impl PortClaim {
    fn among(range: Range<u16>) -> io::Result<PortClaim> {
        let claim = |number| {
            let _lock = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok().map(|_| PortClaim { number, _lock })
        };
        let mut candidates = std::iter::repeat_with(|| fastrand::u16(range.clone())).take(100);
        candidates.find_map(claim).ok_or_else(|| io::ErrorKind::AddrInUse.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claimed_port_is_free_for_a_stand_in_and_not_for_another_bench() {
        let claim = PortClaim::among(GDB_PORTS).unwrap();
        assert!(PortClaim::among(claim.number..claim.number + 1).is_err());
        TcpListener::bind((Ipv4Addr::LOCALHOST, claim.number)).unwrap();
    }
}
