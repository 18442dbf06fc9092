//! Running the stand-ins as a user would run ST's programs.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::Value;

use crate::support::firmware::Firmware;
use crate::support::rig::{Rig, eventually};

pub const HOTPLUG: &str = "-c port=SWD mode=HOTPLUG";
pub const UNDER_RESET: &str = "-c port=SWD mode=UR";
pub const FLASH: u32 = 0x0800_0000;
pub const RAM: u32 = 0x2000_0000;
pub const CPUID: u32 = 0xE000_ED00;
pub const DHCSR: u32 = 0xE000_EDF0;
pub const DEMCR: u32 = 0xE000_EDFC;
pub const PCSR: u32 = 0xE000_101C;
pub const HELLO: &str = "hello from the bench";
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Run {
    pub text: String,
    pub succeeded: bool,
}

impl Run {
    /// The values that the `-r32` commands printed, in order.
    pub fn words(&self) -> Vec<u32> {
        let rows = self.text.lines().filter(|line| line.starts_with("0x"));
        let words = rows.flat_map(|row| row.split_whitespace().skip(2));
        words.map(|word| u32::from_str_radix(word, 16).unwrap()).collect()
    }

    #[track_caller]
    pub fn succeeds_with(&self, text: &str) {
        assert!(self.succeeded && self.text.contains(text), "{}", self.text);
    }

    #[track_caller]
    pub fn fails_with(&self, text: &str) {
        assert!(!self.succeeded && self.text.contains(text), "{}", self.text);
    }
}

impl Rig {
    pub fn setting(&self, name: &str) -> String {
        self.env().into_iter().find(|(key, _)| key == name).unwrap().1
    }

    pub fn installed(&self, path: &str) -> PathBuf {
        Path::new(&self.setting("STLINK_MCP_CLT_ROOT")).join(path)
    }

    pub fn programmer_command(&self, args: &str) -> Command {
        let mut command = Command::new(self.installed("STM32CubeProgrammer/bin/STM32_Programmer_CLI"));
        command.args(args.split_whitespace()).current_dir(self.dir());
        command
    }

    pub fn programmer(&self, args: &str) -> Run {
        let output = self.programmer_command(&format!("-q {args}")).output().unwrap();
        Run { text: String::from_utf8(output.stdout).unwrap(), succeeded: output.status.success() }
    }

    pub fn read_words(&self, connect: &str, addresses: &[u32]) -> Vec<u32> {
        let reads: String = addresses.iter().map(|address| format!(" -r32 {address:#x} 4")).collect();
        self.programmer(&format!("{connect}{reads}")).words()
    }

    /// Writes a program with the programmer, and leaves it unstarted.
    pub fn download(&self, firmware: &Firmware) -> Run {
        std::fs::copy(firmware.hex(), self.dir().join("image.hex")).unwrap();
        self.programmer(&format!("{UNDER_RESET} -w image.hex"))
    }

    pub fn boot(&self, firmware: &Firmware) {
        self.download(firmware).succeeds_with("File download complete");
        self.control().reset(self.serial(0)).unwrap();
    }

    pub fn running(model: &str, firmware: Firmware) -> Rig {
        let rig = Rig::start(&[model], &[]);
        rig.boot(&firmware.model(model));
        rig
    }

    pub fn set_quirk(&self, name: &str, on: bool) {
        self.control().set_quirk(self.serial(0), name, on).unwrap();
    }

    pub fn true_bytes(&self, address: u32, len: usize) -> Vec<u8> {
        self.control().read_memory(self.serial(0), address, len).unwrap()
    }

    pub fn true_word(&self, address: u32) -> u32 {
        u32::from_le_bytes(self.true_bytes(address, 4).try_into().unwrap())
    }

    pub fn poke(&self, address: u32, bytes: &[u8]) {
        self.control().write_memory(self.serial(0), address, bytes).unwrap();
    }

    pub fn core(&self) -> stlink_witness_sim::CoreTruth {
        self.control().core(self.serial(0)).unwrap()
    }

    #[track_caller]
    pub fn wait_for_state(&self, state: &str) {
        eventually(|| (self.core().state == state).then_some(())).expect(state);
    }

    /// The first console line that holds `text`.
    #[track_caller]
    pub fn wait_for_text(&self, text: &str) -> String {
        let found = eventually(|| {
            let sent: String =
                self.events_named("console").iter().map(|event| event["text"].as_str().unwrap()).collect();
            let mut whole_lines = sent.split_inclusive('\n').filter(|line| line.ends_with('\n'));
            whole_lines.find(|line| line.contains(text)).map(|line| line.trim_end().to_owned())
        });
        found.unwrap_or_else(|| panic!("no {text:?} in {:?}", self.events()))
    }

    /// Waits until the board has sent this many more lines.
    pub fn wait_for_more_lines(&self, lines: usize) {
        let wanted = self.events_named("console").len() + lines;
        eventually(|| (self.events_named("console").len() >= wanted).then_some(())).unwrap();
    }

    pub fn events_named(&self, name: &str) -> Vec<Value> {
        self.events().into_iter().filter(|event| event["event"] == name).collect()
    }

    /// Opens the console. Each line that arrives is a message.
    pub fn listen(&self) -> Lines {
        Lines::of(File::open(self.console(0)).unwrap())
    }

    /// Starts a GDB server on a free port, and waits until it is ready or has given up.
    pub fn gdb_server(&self, args: &str) -> GdbServer {
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().port();
        let mut process = Command::new(self.installed("STLink-gdb-server/bin/ST-LINK_gdbserver"))
            .args(["-p", &port.to_string(), "-z", "0", "-l", "16", "-f", "server.log", "-cp"])
            .arg(self.installed("STM32CubeProgrammer/bin"))
            .args(args.split_whitespace())
            .current_dir(self.dir())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut stdout = BufReader::new(process.stdout.take().unwrap());
        let mut text = String::new();
        while !text.contains("Waiting for") && !text.contains("Reason:") && stdout.read_line(&mut text).unwrap() > 0 {}
        GdbServer { process, stdout, text, port }
    }

    /// Runs real GDB's commands against a server, and returns what it printed.
    pub fn gdb(&self, server: &GdbServer, elf: &Path, commands: &[&str]) -> String {
        let output = Command::new(self.installed("GNU-tools-for-STM32/bin/arm-none-eabi-gdb"))
            .args(["-nx", "-q", "-batch", "-ex", &format!("target extended-remote 127.0.0.1:{}", server.port)])
            .args(commands.iter().flat_map(|command| ["-ex", command]))
            .arg(elf)
            .output()
            .expect("these tests need gdb-multiarch or arm-none-eabi-gdb");
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
    }

    pub fn run_from_ram(&self, server_args: &str, firmware: Firmware) {
        let commands = ["monitor reset", "load", "set $sp = *(unsigned *)&vectors", "detach"];
        let server = self.gdb_server(&format!("-d --halt {server_args}"));
        let text = self.gdb(&server, &firmware.ram().elf(), &commands);
        assert!(text.contains("Start address"), "{}{text}", server.text);
        server.finish();
    }
}

pub struct Lines(Receiver<Vec<u8>>);

impl Lines {
    pub fn of(source: impl Read + Send + 'static) -> Lines {
        let (sender, receiver) = mpsc::channel();
        let mut lines = BufReader::new(source).split(b'\n').map_while(Result::ok);
        std::thread::spawn(move || lines.try_for_each(|line| sender.send(line)));
        Lines(receiver)
    }

    pub fn next(&self) -> String {
        String::from_utf8_lossy(&self.0.recv_timeout(PATIENCE).unwrap()).trim_end().to_owned()
    }
}

pub struct GdbServer {
    pub process: Child,
    stdout: BufReader<ChildStdout>,
    pub text: String,
    pub port: u16,
}

impl GdbServer {
    pub fn connect(&self) -> Remote {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).expect(&self.text);
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Remote(BufReader::new(stream))
    }

    /// Waits for the server to end by itself, and returns its exit code.
    pub fn exit_code(&mut self) -> Option<i32> {
        eventually(|| self.process.try_wait().unwrap()).expect("the server is still running").code()
    }

    /// Everything it printed. Not for shared mode, where stlink-server keeps the pipe open.
    pub fn finish(mut self) -> String {
        self.exit_code();
        self.stdout.read_to_string(&mut self.text).unwrap();
        self.text.clone()
    }
}

impl Drop for GdbServer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// A bare client of GDB's remote protocol.
pub struct Remote(BufReader<TcpStream>);

impl Remote {
    pub fn send(&mut self, packet: &str) {
        let sum = packet.bytes().fold(0, u8::wrapping_add);
        self.0.get_mut().write_all(format!("${packet}#{sum:02x}").as_bytes()).unwrap();
    }

    pub fn interrupt(&mut self) {
        self.0.get_mut().write_all(&[3]).unwrap();
    }

    /// `None` once the server has closed the connection.
    pub fn reply(&mut self) -> Option<String> {
        let mut body = Vec::new();
        match self.0.skip_until(b'$') {
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionReset => return None,
            other => other.unwrap(),
        };
        self.0.read_until(b'#', &mut body).unwrap();
        body.pop()?;
        Some(String::from_utf8(body).unwrap())
    }

    pub fn ask(&mut self, packet: &str) -> String {
        self.send(packet);
        self.reply().unwrap()
    }
}

/// The address of a symbol in an ELF file.
pub fn symbol(elf: &Path, name: &str) -> u32 {
    let listing = Command::new("arm-none-eabi-nm").arg(elf).output().unwrap().stdout;
    let listing = String::from_utf8(listing).unwrap();
    let line = listing.lines().find(|line| line.ends_with(&format!(" {name}"))).expect(name);
    u32::from_str_radix(&line[..8], 16).unwrap()
}
