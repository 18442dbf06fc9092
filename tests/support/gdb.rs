//! The stand-in for ST's GDB server and real GDB, run as a user would run them.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use super::rig::{Rig, engine, eventually};

impl Rig {
    /// Starts a GDB server on the bench's port, and waits until it is ready or has given up.
    pub fn gdb_server(&self, args: &str) -> GdbServer {
        let port = self.setting("STLINK_MCP_GDB_PORT").parse::<u16>().unwrap();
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

    /// What GDB prints for `commands` on the first board, which then goes on as it was.
    pub fn ask_gdb(&self, elf: &Path, commands: &[&str]) -> String {
        // An idle OpenOCD keeps the probe open.
        if engine() == "openocd" {
            let mut release = super::session::binary_on(self);
            assert!(release.args(["call", "release_probe"]).output().unwrap().status.success());
        }
        let server = self.gdb_server("-d -g");
        let text = self.gdb(&server, elf, &[commands, &["detach"]].concat());
        server.finish();
        text
    }
}

pub struct GdbServer {
    pub process: Child,
    stdout: BufReader<ChildStdout>,
    pub text: String,
    pub port: u16,
}

impl GdbServer {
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
