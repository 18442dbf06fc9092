//! The `STLINK_MCP_*` environment variables.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use crate::base::meters::{self, MeterEntry};
use crate::base::{EngineKind, ErrorKind, Failure, ProbeSerial, Roots, files};

/// The port that ST's stlink-server uses unless told otherwise.
pub const DEFAULT_SERVER_PORT: u16 = 7184;

/// ST's own variable for the folder of its VS Code bundles.
pub const BUNDLE_VARIABLE: &str = "CUBE_BUNDLE_PATH";

/// Tools that stay off until whoever configures the server lists them in `STLINK_MCP_ALLOW`.
const GATED_TOOLS: [&str; 5] = ["erase_flash", "i2c_transfer", "power_cycle", "twister", "write_memory"];

/// Environment variables by name.
pub type Environment = BTreeMap<String, String>;

/// The environment of this process.
pub fn environment() -> Environment {
    let text = |value: OsString| value.to_string_lossy().into_owned();
    std::env::vars_os().map(|(name, value)| (text(name).to_ascii_uppercase(), text(value))).collect()
}

/// The `STLINK_MCP_*` variables, whether or not they are settings.
pub fn ours_among(environment: &Environment) -> Environment {
    environment.clone().into_iter().filter(|(name, _)| name.starts_with("STLINK_MCP_")).collect()
}

/// Which serial port is a probe's console, where the user has said so.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ConsoleSetting {
    BySerial(BTreeMap<ProbeSerial, String>),
    /// Counts only while exactly one probe is attached.
    SoleProbe(String),
}

#[derive(Debug, Clone)]
pub struct Settings {
    /// `None` leaves it to what is installed.
    pub engine: Option<EngineKind>,
    pub clt_root: Option<PathBuf>,
    pub openocd: Option<PathBuf>,
    /// SVD files of the user's own.
    pub svd_folder: Option<PathBuf>,
    pub bundle_folder: Option<PathBuf>,
    pub program_files: Option<PathBuf>,
    pub program_files_x86: Option<PathBuf>,
    pub board_file: Option<PathBuf>,
    pub vendor_database: bool,
    pub console: ConsoleSetting,
    pub console_baud: u32,
    pub meters: Vec<MeterEntry>,
    pub gdb_port: u16,
    pub server_port: u16,
    /// The system's list of USB devices, laid out as in Linux's sysfs.
    pub usb_devices: PathBuf,
    pub swd_khz: Option<u32>,
    pub tool_timeout: Duration,
    pub allowed: Vec<&'static str>,
    /// The only folders that a call's files may be in.
    pub roots: Option<Roots>,
    /// Backups: worth keeping.
    pub data_folder: PathBuf,
    /// Bytes, for each probe, of the backups that are no sole copy.
    pub backup_limit: u64,
    /// Locks and working files: the same for every process of this user.
    pub run_folder: PathBuf,
    /// Indexes of SVD files: safe to delete.
    pub cache_folder: PathBuf,
    /// Where transcripts of ST's programs are saved, if anywhere.
    pub record_folder: Option<PathBuf>,
    /// The `PATH` that ST's programs are given, and are looked for in.
    pub search_path: String,
    /// What these settings were read from, for a program that starts us again.
    pub variables: Environment,
    pub zephyr_base: Option<PathBuf>,
}

impl Settings {
    pub fn from_environment(environment: &Environment) -> Result<Self, Failure> {
        let vars = Variables(environment);
        let (data_folder, run_folder) = match vars.path("STLINK_MCP_STATE_DIR")? {
            Some(folder) => (folder.clone(), folder.join("run")),
            None => default_folders()?,
        };
        let default_board_file =
            || files::home().map(|home| home.join(".config/stlink-mcp/boards.toml")).filter(|path| path.exists());
        Ok(Self {
            engine: parse_engine(vars.text("STLINK_MCP_ENGINE").unwrap_or("auto"))?,
            clt_root: vars.path("STLINK_MCP_CLT_ROOT")?,
            openocd: vars.path("STLINK_MCP_OPENOCD")?,
            svd_folder: vars.path("STLINK_MCP_SVD_DIR")?,
            bundle_folder: vars.path(BUNDLE_VARIABLE)?,
            program_files: vars.path("PROGRAMFILES")?,
            program_files_x86: vars.path("PROGRAMFILES(X86)")?,
            board_file: vars.path("STLINK_MCP_BOARDS")?.or_else(default_board_file),
            vendor_database: vars.text("STLINK_MCP_NO_VENDOR_SEED").is_none(),
            console: parse_console(vars.text("STLINK_MCP_CONSOLE").unwrap_or_default())?,
            console_baud: vars.number("STLINK_MCP_CONSOLE_BAUD", 1..=20_000_000)?.unwrap_or(115_200),
            meters: meters::parse_setting(vars.text("STLINK_MCP_POWER_METER").unwrap_or_default())
                .map_err(|problem| bad("STLINK_MCP_POWER_METER", problem))?,
            gdb_port: vars.number("STLINK_MCP_GDB_PORT", 1024..=65_000)?.unwrap_or(61_234),
            server_port: vars.number("STLINK_MCP_SERVER_PORT", 1024..=65_535)?.unwrap_or(DEFAULT_SERVER_PORT),
            usb_devices: vars.path("STLINK_MCP_USB_DEVICES")?.unwrap_or_else(|| "/sys/bus/usb/devices".into()),
            swd_khz: vars.number("STLINK_MCP_SWD_KHZ", 5..=24_000)?,
            // A failing connect takes ST's programmer 30 s.
            tool_timeout: Duration::from_secs(vars.number("STLINK_MCP_TOOL_TIMEOUT", 1..=600)?.unwrap_or(35)),
            allowed: parse_allowed(vars.text("STLINK_MCP_ALLOW").unwrap_or_default())?,
            roots: roots(environment)?,
            cache_folder: run_folder.with_file_name("cache"),
            data_folder,
            backup_limit: vars.number("STLINK_MCP_BACKUP_MIB", 0..=1_000_000)?.unwrap_or(32) << 20,
            run_folder,
            record_folder: vars.path("STLINK_MCP_RECORD")?,
            variables: ours_among(environment),
            zephyr_base: vars.path("ZEPHYR_BASE")?,
            search_path: environment.get("PATH").cloned().unwrap_or_default(),
        })
    }

    /// It has a folder for each probe.
    pub fn backup_folder(&self) -> PathBuf {
        self.data_folder.join("backups")
    }

    /// For what is too long for a result.
    pub fn results_folder(&self) -> PathBuf {
        self.run_folder.join("results")
    }

    pub fn allows(&self, tool: &str) -> bool {
        !GATED_TOOLS.contains(&tool) || self.allowed.contains(&tool)
    }
}

struct Variables<'a>(&'a Environment);

impl Variables<'_> {
    fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    fn path(&self, name: &str) -> Result<Option<PathBuf>, Failure> {
        let absolute = |text| std::path::absolute(files::expand_home(text)).map_err(|e| bad(name, e.to_string()));
        self.text(name).map(absolute).transpose()
    }

    fn number<T>(&self, name: &str, range: RangeInclusive<T>) -> Result<Option<T>, Failure>
    where
        T: std::str::FromStr + PartialOrd + std::fmt::Display,
    {
        let parse = |text: &str| {
            text.parse().ok().filter(|value| range.contains(value)).ok_or_else(|| {
                bad(name, format!("{text:?} is not a whole number from {} to {}", range.start(), range.end()))
            })
        };
        self.text(name).map(parse).transpose()
    }
}

fn bad(name: &str, problem: String) -> Failure {
    Failure::new(ErrorKind::BadSetting, format!("{name}: {problem}"))
}

fn default_folders() -> Result<(PathBuf, PathBuf), Failure> {
    let data = directories::ProjectDirs::from("", "", "stlink-witness").map(|dirs| dirs.data_local_dir().to_owned());
    // Not under XDG_CACHE_HOME: MCP clients drop that variable, and a shell would then lock elsewhere.
    let run = files::home().map(|home| home.join(".cache/stlink-witness/run"));
    data.zip(run).ok_or_else(|| bad("STLINK_MCP_STATE_DIR", "must be set, as there is no home folder".into()))
}

fn parse_engine(text: &str) -> Result<Option<EngineKind>, Failure> {
    match EngineKind::parse(text) {
        None if !text.eq_ignore_ascii_case("auto") => {
            Err(bad("STLINK_MCP_ENGINE", format!("{text:?} is not st, openocd or auto")))
        }
        kind => Ok(kind),
    }
}

fn parse_console(text: &str) -> Result<ConsoleSetting, Failure> {
    const NAME: &str = "STLINK_MCP_CONSOLE";
    if !text.is_empty() && !text.contains(['=', ',']) {
        return Ok(ConsoleSetting::SoleProbe(text.to_owned()));
    }
    let mut ports = BTreeMap::new();
    for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
        let (serial, path) = entry
            .split_once('=')
            .and_then(|(serial, path)| Some((ProbeSerial::parse(serial)?, path.trim().to_owned())))
            .filter(|(_, path)| !path.is_empty())
            .ok_or_else(|| bad(NAME, format!("{entry:?} is not SERIAL=path, with a serial of 8 to 64 hex digits")))?;
        if ports.values().any(|other| *other == path) {
            return Err(bad(NAME, format!("{path} is given for two probes")));
        }
        if ports.insert(serial.clone(), path).is_some() {
            return Err(bad(NAME, format!("{serial} is given twice")));
        }
    }
    Ok(ConsoleSetting::BySerial(ports))
}

/// Apart from the other settings, for commands that must know where they may write before those are read.
pub fn roots(environment: &Environment) -> Result<Option<Roots>, Failure> {
    const NAME: &str = "STLINK_MCP_ROOTS";
    environment.get(NAME).map(|text| Roots::parse(text).map_err(|problem| bad(NAME, problem))).transpose()
}

fn parse_allowed(text: &str) -> Result<Vec<&'static str>, Failure> {
    let known = |name: &str| {
        let tool = GATED_TOOLS.into_iter().find(|tool| tool.eq_ignore_ascii_case(name));
        tool.ok_or_else(|| bad("STLINK_MCP_ALLOW", format!("{name:?} is not one of {}", GATED_TOOLS.join(", "))))
    };
    text.split([',', ' ']).filter(|name| !name.is_empty()).map(known).collect()
}
