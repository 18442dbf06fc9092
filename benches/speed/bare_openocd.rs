//! OpenOCD as a plain script would use it, on a bench that serves its probe.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use crate::support::rig::Rig;

const END: u8 = 0x1A;

fn openocd(rig: &Rig) -> Command {
    let port = rig.setting("STLINK_MCP_SERVER_PORT");
    let mut command = Command::new("openocd");
    command.args(["-f", "interface/stlink-dap.cfg", "-c", &format!("st-link backend tcp {port}")]);
    command.args(["-c", "transport select dapdirect_swd; gdb_port disabled; telnet_port disabled; tcl_port disabled"]);
    command
}

/// Its usual way to write and start an image.
pub fn program(rig: &Rig, image: &Path) {
    let request = format!("program {{{}}} verify reset exit 0x08000000", image.display());
    let output = openocd(rig).args(["-f", "target/stm32h7x.cfg", "-c", &request]).output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && log.contains("Verified OK"), "{log}");
}

/// One that stays open, with a `mem_ap` target called `memory`.
pub struct Script {
    process: Child,
    input: Option<ChildStdin>,
    output: BufReader<ChildStdout>,
}

impl Script {
    pub fn on(rig: &Rig) -> Script {
        let setup = "adapter speed 2000; swd newdap chip cpu -enable; dap create chip.dap -chain-position chip.cpu
                     target create core cortex_m -dap chip.dap -ap-num 0 -defer-examine
                     target create memory mem_ap -dap chip.dap -ap-num 0; tcl_port pipe; init; poll off";
        let mut command = openocd(rig);
        let mut process = command
            .args(["-c", setup])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut script =
            Script { input: process.stdin.take(), output: BufReader::new(process.stdout.take().unwrap()), process };
        script.ask("version");
        script
    }

    pub fn ask(&mut self, request: &str) -> String {
        self.input.as_mut().unwrap().write_all(&[request.as_bytes(), &[END]].concat()).unwrap();
        let mut answer = Vec::new();
        self.output.read_until(END, &mut answer).unwrap();
        assert_eq!(answer.pop(), Some(END));
        String::from_utf8(answer).unwrap()
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        self.input = None;
        let _ = self.process.wait();
    }
}
