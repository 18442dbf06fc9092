//! Running the stand-ins as a user would run ST's programs.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::Command;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use crate::support::firmware::Firmware;
use crate::support::gdb::GdbServer;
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
        self.press_reset();
    }

    pub fn running(model: &str, firmware: Firmware) -> Rig {
        let rig = Rig::start(&[model], &[]);
        rig.boot(&firmware.model(model));
        rig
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

    /// Opens the console. Each line that arrives is a message.
    pub fn listen(&self) -> Lines {
        Lines::of(File::open(self.console(0)).unwrap())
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

impl GdbServer {
    pub fn connect(&self) -> Remote {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).expect(&self.text);
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Remote(BufReader::new(stream))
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
