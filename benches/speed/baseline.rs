//! The practice that the stlink-mcp project publishes, as a plain script on the stand-ins.
//!
//! It leaves out that project's own work, such as Python's start and parsing files, and is handed every address.

use std::collections::BTreeMap;
use std::io::Read;
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::rig::Rig;

const READ_CPUID: [&str; 3] = ["-r32", "0xE000ED00", "4"];
const VECTOR_TABLE: &str = "0x24000000";
const FLASH: &str = "0x08000000";
const READY_POLL: Duration = Duration::from_millis(200);
const CONSOLE_QUIET: Duration = Duration::from_millis(100);
const CONSOLE_QUIET_LIMIT: Duration = Duration::from_secs(1);

pub struct Baseline {
    env: BTreeMap<String, String>,
    folder: PathBuf,
    serial: String,
    console: PathBuf,
}

impl Baseline {
    pub fn on(rig: &Rig, board: usize) -> Baseline {
        Baseline {
            env: rig.env().into_iter().collect(),
            folder: rig.dir().to_owned(),
            serial: rig.serial(board).to_owned(),
            console: rig.console(board).to_owned(),
        }
    }

    /// One run of the programmer, which has to succeed.
    pub fn launch(&self, arguments: &[&str]) -> String {
        let output = self.command("STM32CubeProgrammer/bin/STM32_Programmer_CLI").args(arguments).output().unwrap();
        let text = String::from_utf8_lossy(&output.stdout).into_owned();
        assert!(output.status.success(), "{text}");
        text
    }

    pub fn hot_plug(&self, commands: &[&str]) -> String {
        let serial = format!("sn={}", self.serial);
        self.launch(&[&["-c", "port=SWD", "mode=HOTPLUG", "ap=0", &serial], commands].concat())
    }

    pub fn list(&self) {
        assert!(self.launch(&["-l"]).contains(&self.serial));
    }

    pub fn identify(&self) {
        assert!(self.hot_plug(&READ_CPUID).contains("0xE000ED00 : 41"));
    }

    /// One launch, which is also one sample.
    pub fn read(&self, address: &str, len: usize) -> String {
        let text = self.hot_plug(&[&["-r32", address, &len.to_string()], &READ_CPUID[..]].concat());
        assert!(text.contains(&format!("{address} : ")), "{text}");
        text
    }

    pub fn read_memory(&self, address: &str, len: usize) {
        self.identify();
        self.read(address, len);
    }

    /// For an image of whole blocks, which has no neighbours to check.
    pub fn flash_firmware(&self, bin: &Path) {
        let image = std::fs::read(bin).unwrap();
        self.identify();
        self.hot_plug(&["-w", bin.to_str().unwrap(), FLASH]);
        self.hot_plug(&["-u", FLASH, &image.len().to_string(), "back.bin"]);
        assert!(std::fs::read(self.folder.join("back.bin")).unwrap() == image);
    }

    /// Returns what the program printed within `window`.
    pub fn run_firmware(&self, elf: &Path, window: Duration) -> String {
        self.identify();
        let port: u16 = self.env["STLINK_MCP_GDB_PORT"].parse().unwrap();
        let mut server = self
            .command("STLink-gdb-server/bin/ST-LINK_gdbserver")
            .args(["-d", "-e", "-p", &port.to_string(), "-z", &(port + 1).to_string(), "--apid", "0", "--halt", "-cp"])
            .arg(self.installed("STM32CubeProgrammer/bin"))
            .args(["-l", "16", "-f", "server.log", "-i", &self.serial])
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        while TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err() {
            assert!(server.try_wait().unwrap().is_none(), "the GDB server did not start");
            std::thread::sleep(READY_POLL);
        }
        let mut console =
            serialport::new(self.console.to_string_lossy(), 115_200).timeout(CONSOLE_QUIET).open().unwrap();
        let (opened, mut chunk) = (Instant::now(), [0; 4096]);
        while console.read(&mut chunk).is_ok() && opened.elapsed() < CONSOLE_QUIET_LIMIT {}

        self.load(elf, port);
        let (started, mut text) = (Instant::now(), Vec::new());
        kill(Pid::from_raw(server.id().cast_signed()), Signal::SIGTERM).unwrap();
        while let Some(rest) = window.checked_sub(started.elapsed()) {
            console.set_timeout(rest).unwrap();
            let count = console.read(&mut chunk).unwrap_or(0);
            text.extend(&chunk[..count]);
        }
        server.wait().unwrap();
        String::from_utf8_lossy(&text).into_owned()
    }

    fn load(&self, elf: &Path, port: u16) {
        let steps = [
            format!("target extended-remote 127.0.0.1:{port}"),
            "monitor reset".to_owned(),
            "load".to_owned(),
            format!("set $sp = {{unsigned}} {VECTOR_TABLE}"),
            format!("set $pc = {{unsigned}} ({VECTOR_TABLE} + 4) & ~1"),
            "info registers sp pc".to_owned(),
            "detach".to_owned(),
        ];
        let mut gdb = self.command("GNU-tools-for-STM32/bin/arm-none-eabi-gdb");
        gdb.args(["-q", "-nx", "-batch"]).args(steps.iter().flat_map(|step| ["-ex", step])).arg(elf);
        let output = gdb.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    fn installed(&self, path: &str) -> PathBuf {
        Path::new(&self.env["STLINK_MCP_CLT_ROOT"]).join(path)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.installed(program));
        // The product's children get no more: cargo's library path would slow every start.
        command.env_clear().envs(&self.env).current_dir(&self.folder).stdin(Stdio::null());
        command
    }
}
