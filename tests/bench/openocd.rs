//! Running real OpenOCD on the bench, and talking to it through a pipe.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use tempfile::NamedTempFile;

use crate::support::firmware::Firmware;
use crate::support::rig::{Rig, eventually};
use crate::tools::DHCSR;

const END: u8 = 0x1A;
const DCRSR: u32 = 0xE000_EDF4;
const DCRDR: u32 = 0xE000_EDF8;
pub const HALT: u32 = 0xA05F_0003;
pub const RUN: u32 = 0xA05F_0001;

pub struct OpenOcd {
    process: Child,
    replies: BufReader<ChildStdout>,
    log: NamedTempFile,
}

impl Rig {
    /// The program is put in place through the back door.
    pub fn running_for_openocd(model: &str, firmware: Firmware) -> Rig {
        let rig = Rig::for_openocd(&[model], &[]);
        rig.power_up_with(&firmware.model(model).bin());
        rig
    }

    pub fn power_up_with(&self, image: &Path) {
        self.set_powered(false);
        self.poke(crate::tools::FLASH, &std::fs::read(image).unwrap());
        self.set_powered(true);
    }

    /// The commands that choose a board's probe, from the USB list if it is there.
    fn adapter(&self, board: usize) -> String {
        let device = PathBuf::from(self.setting("STLINK_MCP_USB_DEVICES")).join(format!("1-{}", board + 1));
        let attributes = ["idVendor", "idProduct", "serial"].map(|name| std::fs::read_to_string(device.join(name)));
        let [Ok(vendor), Ok(product), Ok(serial)] = attributes else {
            return format!("source {{{}/{}.cfg}}", self.dir().display(), self.serial(board));
        };
        let port = self.setting("STLINK_MCP_SERVER_PORT");
        format!(
            "adapter driver st-link; st-link backend tcp {port}; st-link vid_pid 0x{} 0x{}
             adapter serial {serial} transport select dapdirect_swd; adapter speed 4000",
            vendor.trim(),
            product.trim()
        )
    }

    pub fn openocd(&self, board: usize, setup: &str) -> OpenOcd {
        let log = NamedTempFile::new().unwrap();
        let mut process = Command::new("openocd")
            .args(["-c", "gdb_port disabled; telnet_port disabled; tcl_port pipe", "-c", &self.adapter(board)])
            .args(["-c", setup])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(log.path()).unwrap())
            .spawn()
            .expect("OpenOCD is needed; scripts/prepare installs it");
        OpenOcd { replies: BufReader::new(process.stdout.take().unwrap()), process, log }
    }

    /// With only a `mem_ap` target, so that OpenOCD does nothing that it is not told to.
    pub fn bare_openocd(&self, access_port: u32, more: &str) -> OpenOcd {
        self.openocd(0, &format!("{}; {more}", bare_target(access_port)))
    }

    /// With OpenOCD's own file for the part.
    pub fn stock_openocd(&self, model: &str, before: &str) -> OpenOcd {
        let family = &model[..2];
        self.openocd(0, &format!("{before}; set DUAL_BANK 1; source [find target/stm32{family}x.cfg]"))
    }
}

pub fn bare_target(access_port: u32) -> String {
    format!(
        "swd newdap chip cpu -enable; dap create chip.dap -chain-position chip.cpu; reset_config srst_only srst_nogate
         target create chip.bus mem_ap -dap chip.dap -ap-num {access_port}"
    )
}

impl OpenOcd {
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    pub fn send(&mut self, command: &str) {
        let request = format!("concat [catch {{{command}}} result] $result\x1A");
        // If OpenOCD has ended, the reply says so.
        let _ = self.process.stdin.as_mut().unwrap().write_all(request.as_bytes());
    }

    /// The command's result, or the log if it failed.
    pub fn reply(&mut self) -> Result<String, String> {
        let mut reply = Vec::new();
        self.replies.read_until(END, &mut reply).unwrap();
        reply.pop();
        let result = String::from_utf8_lossy(&reply).strip_prefix('0').map(|result| result.trim().to_owned());
        result.ok_or_else(|| self.log())
    }

    pub fn attempt(&mut self, command: &str) -> Result<String, String> {
        self.send(command);
        self.reply()
    }

    #[track_caller]
    pub fn run(&mut self, command: &str) -> String {
        match self.attempt(command) {
            Ok(result) => result,
            Err(log) => panic!("{command} failed:\n{log}"),
        }
    }

    #[track_caller]
    pub fn fails_with(&mut self, command: &str, text: &str) {
        let log = self.attempt(command).expect_err(command);
        assert!(log.contains(text), "{log}");
    }

    #[track_caller]
    pub fn read(&mut self, address: u32) -> u32 {
        u32::from_str_radix(&self.run(&format!("read_memory {address} 32 1"))[2..], 16).unwrap()
    }

    #[track_caller]
    pub fn write(&mut self, address: u32, value: u32) {
        self.run(&format!("write_memory {address} 32 {value}"));
    }

    pub fn register(&mut self, selector: u32) -> u32 {
        self.write(DCRSR, selector);
        self.read(DCRDR)
    }

    pub fn set_register(&mut self, selector: u32, value: u32) {
        self.write(DCRDR, value);
        self.write(DCRSR, 1 << 16 | selector);
    }

    #[track_caller]
    pub fn wait_for_halt(&mut self) {
        eventually(|| (self.read(DHCSR) >> 17 & 1 == 1).then_some(())).expect("the core does not halt");
    }
}

impl Drop for OpenOcd {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
