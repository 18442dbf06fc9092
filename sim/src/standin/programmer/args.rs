//! The programmer's command line. Options and their keywords ignore case.

use crate::link::{Attach, ConnectMode};

#[derive(Debug, Default)]
pub struct Invocation {
    pub quiet: bool,
    pub version: bool,
    pub listing: Option<Listing>,
    pub connect: Option<Connect>,
    pub loader: Option<String>,
    pub skip_erase: bool,
    pub commands: Vec<Command>,
}

#[derive(Debug)]
pub struct Listing {
    pub probes_only: bool,
    pub shared: bool,
    pub counts_ports: bool,
}

#[derive(Debug)]
pub struct Connect {
    pub attach: Attach,
    pub serial: Option<String>,
    pub index: usize,
    pub khz: Option<u32>,
    pub shared: bool,
    /// `dLPM`.
    pub disables_low_power_debug: bool,
    pub tcp_port: Option<u32>,
}

#[derive(Debug)]
pub enum Command {
    Read { width: usize, address: u32, len: usize },
    Write { width: usize, address: u32, values: Vec<u32>, verify: bool },
    Upload { address: u32, len: usize, file: String },
    Download { file: String, address: Option<u32> },
    Verify,
    EraseAll,
    Erase(Vec<u32>),
    Halt,
    Run,
    CoreRegisters,
    CoreState,
    Reset { by_pin: bool },
    OptionBytes,
    StartSwv(Swv),
}

#[derive(Debug)]
pub struct Swv {
    pub core_hz: u64,
    pub port: u32,
    pub file: String,
}

/// On failure, returns the option that was not understood, with its operands.
pub fn parse(args: &[String]) -> Result<Invocation, String> {
    let mut invocation = Invocation::default();
    for group in args.chunk_by(|_, next| !next.starts_with('-')) {
        let operands: Vec<&str> = group[1..].iter().map(String::as_str).collect();
        invocation.add(&group[0].to_lowercase(), &operands).ok_or_else(|| group.join(" "))?;
    }
    Ok(invocation)
}

impl Invocation {
    fn add(&mut self, option: &str, operands: &[&str]) -> Option<()> {
        match (option, operands) {
            ("-q" | "--quietmode", []) => self.quiet = true,
            ("-y" | "--yes", []) => {}
            ("-version" | "--version", []) => self.version = true,
            ("--skiperase", []) => self.skip_erase = true,
            ("-l" | "--list", _) => self.listing = Some(listing(operands)?),
            ("-c" | "--connect", _) => self.connect = Some(connect(operands)?),
            ("-el" | "--extload", [path]) => self.loader = Some((*path).to_owned()),
            ("-nv" | "--noverify", []) => match self.commands.last_mut()? {
                Command::Write { verify, .. } => *verify = false,
                _ => return None,
            },
            _ => self.commands.push(command(option, operands)?),
        }
        Some(())
    }
}

fn command(option: &str, operands: &[&str]) -> Option<Command> {
    let width = || Some(option.get(2..)?.parse::<usize>().ok()? / 8);
    Some(match (option, operands) {
        ("-r32" | "-r8", [address, len]) => {
            Command::Read { width: width()?, address: number(address)?, len: number(len)? as usize }
        }
        ("-w32" | "-w8", [address, values @ ..]) if !values.is_empty() => Command::Write {
            width: width()?,
            address: number(address)?,
            values: values.iter().map(|value| number(value)).collect::<Option<_>>()?,
            verify: true,
        },
        ("-u" | "--upload" | "-r" | "--read", [address, len, file]) if file.ends_with(".bin") => {
            Command::Upload { address: number(address)?, len: number(len)? as usize, file: (*file).to_owned() }
        }
        ("-w" | "--write" | "-d" | "--download", [file, address @ ..]) if address.len() < 2 => Command::Download {
            file: (*file).to_owned(),
            address: match address.first() {
                Some(address) => Some(number(address)?),
                None => None,
            },
        },
        ("-v" | "--verify", []) => Command::Verify,
        ("-e" | "--erase", [all]) if all.eq_ignore_ascii_case("all") => Command::EraseAll,
        ("-e" | "--erase", [_, ..]) => Command::Erase(sectors(&operands.join(" "))?),
        ("-startswv", [freq, port, file]) => {
            let mhz: f64 = freq.strip_prefix("freq=")?.parse().ok().filter(|mhz| (0.0..5000.0).contains(mhz))?;
            let port = number(port.strip_prefix("portnumber=")?).filter(|&port| port < 32)?;
            Command::StartSwv(Swv { core_hz: (mhz * 1e6).round() as u64, port, file: (*file).to_owned() })
        }
        ("-halt", []) => Command::Halt,
        ("-run", []) => Command::Run,
        ("-corereg", []) => Command::CoreRegisters,
        ("-score", []) => Command::CoreState,
        ("-rst", []) => Command::Reset { by_pin: false },
        ("-hardrst", []) => Command::Reset { by_pin: true },
        ("-ob" | "--optionbytes", [displ]) if displ.eq_ignore_ascii_case("displ") => Command::OptionBytes,
        _ => return None,
    })
}

fn listing(operands: &[&str]) -> Option<Listing> {
    let what = operands.join(" ").to_lowercase();
    let (probes_only, shared, counts_ports) = match what.as_str() {
        "" => (false, false, true),
        "st-link" | "stlink" => (true, false, true),
        "st-link-only" | "stlink-only" => (true, false, false),
        "shared" => (false, true, true),
        "stlink-shared" | "st-link-shared" => (true, true, true),
        _ => return None,
    };
    Some(Listing { probes_only, shared, counts_ports })
}

fn connect(operands: &[&str]) -> Option<Connect> {
    let attach = Attach { jtag: false, mode: ConnectMode::Normal, access_port: 0 };
    let mut connect = Connect {
        attach,
        serial: None,
        index: 0,
        khz: None,
        shared: false,
        disables_low_power_debug: false,
        tcp_port: None,
    };
    let mut has_port = false;
    // An item with spaces in it is split, as the real program does.
    for word in operands.join(" ").to_lowercase().split_whitespace() {
        match word.split_once('=').unwrap_or((word, "")) {
            ("port", port @ ("swd" | "jtag")) => (has_port, connect.attach.jtag) = (true, port == "jtag"),
            ("mode", "normal") => connect.attach.mode = ConnectMode::Normal,
            ("mode", "hotplug") => connect.attach.mode = ConnectMode::HotPlug,
            ("mode", "ur") => connect.attach.mode = ConnectMode::UnderReset,
            ("mode", "hwrstpulse") => connect.attach.mode = ConnectMode::ResetPulse,
            ("ap", port) => connect.attach.access_port = number(port)?,
            ("sn", serial) => connect.serial = Some(serial.to_owned()),
            ("index", index) => connect.index = number(index)? as usize,
            ("freq", khz) => connect.khz = Some(number(khz)?),
            ("tcpport", port) => connect.tcp_port = Some(number(port)?),
            ("shared", "") => connect.shared = true,
            (key @ ("lpm" | "dlpm"), "") => connect.disables_low_power_debug = key == "dlpm",
            _ => return None,
        }
    }
    has_port.then_some(connect)
}

/// `0 1 2`, or the range `[5 10]`.
fn sectors(text: &str) -> Option<Vec<u32>> {
    let numbers = |text: &str| -> Option<Vec<u16>> { text.split_whitespace().map(|word| word.parse().ok()).collect() };
    let Some(range) = text.strip_prefix('[') else {
        return Some(numbers(text)?.into_iter().map(u32::from).collect());
    };
    match numbers(range.strip_suffix(']')?)?[..] {
        [first, last] if first <= last => Some((first.into()..=last.into()).collect()),
        _ => None,
    }
}

fn number(text: &str) -> Option<u32> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}
