//! What the tests of reading and writing by name share.

use std::io::Write;
use std::path::PathBuf;

use crate::prelude::*;

pub const READY: &str = "named and ready";
pub const DEMCR: u32 = 0xE000_EDFC;

/// A server that may write, on a board that runs a build of `named.c`.
pub struct Named {
    pub session: Session,
    pub elf: PathBuf,
}

pub fn build() -> Firmware {
    Firmware::new("named")
}

/// Its core is nearly always asleep, and so gives no PC samples.
pub fn sleeper() -> Firmware {
    build().define("ASLEEP", "1").define("DEBUG_IN_SLEEP", "1")
}

pub fn address_in(result: &Value) -> u32 {
    hex_number(&result["address"])
}

impl Named {
    pub fn f407() -> Self {
        Self::flashed(Rig::start(&["f407"], &[]), &build())
    }

    pub fn flashed(rig: Rig, firmware: &Firmware) -> Self {
        Self::started(rig, firmware, false)
    }

    pub fn started(rig: Rig, firmware: &Firmware, from_ram: bool) -> Self {
        Self::on(Session::on(rig, &[("STLINK_MCP_ALLOW", "write_memory")]), firmware, from_ram)
    }

    /// Runs it from above the RAM that the program in flash uses, so that it outlasts a reset.
    pub fn high_in_ram(quirks: &[&str], firmware: Firmware) -> Self {
        let rig = Rig::start(&["f407"], quirks);
        let path = rig.dir().join("boards.toml");
        let entry = "[\"0x413\"]\naccess_port = 0\nram_load_base = 0x20008000\nvector_table_addr = 0x20008000\n";
        std::fs::write(&path, entry).unwrap();
        let session = Session::on(rig, &[("STLINK_MCP_BOARDS", path.to_str().unwrap())]);
        let (mut session, elf) = (session, firmware.ram().origin(0x2000_8000).elf());
        // One that leaves VTOR alone gets no ticks, and so does not get on.
        session
            .start_program(&elf, true, json!({"expect": READY}))
            .has("expect_matched", true)
            .has("error", Value::Null);
        Self { session, elf }
    }

    fn on(mut session: Session, firmware: &Firmware, from_ram: bool) -> Self {
        let elf = firmware.elf();
        session.start_program(&elf, from_ram, json!({"expect": READY})).verified();
        Self { session, elf }
    }

    /// Also checks that the program was left running.
    #[track_caller]
    pub fn call(&mut self, tool: &str, mut arguments: Value) -> Value {
        if arguments.get("symbol").is_some() && arguments.get("elf_path").is_none() {
            arguments["elf_path"] = json!(self.elf);
        }
        let result = self.session.call(tool, arguments);
        assert!(result["halted_during_call"] != true && result["target_was_reset"] != true, "{result:#}");
        result
    }

    #[track_caller]
    pub fn read(&mut self, symbol: &str) -> Value {
        self.call("read_memory", json!({"symbol": symbol}))
    }

    #[track_caller]
    pub fn register(&mut self, register: &str) -> Value {
        self.call("read_memory", json!({"register": register}))
    }

    #[track_caller]
    pub fn write(&mut self, symbol: &str, value: impl Into<Value>) -> Value {
        self.call("write_memory", json!({"symbol": symbol, "value": value.into()}))
    }

    pub fn word(&self, address: u32) -> u32 {
        self.session.word(address)
    }

    /// Types a character, and waits until the UART whose status register is at `status` has it.
    pub fn type_character(&self, character: u8, status: u32) {
        let mut port = std::fs::OpenOptions::new().write(true).open(self.session.rig.console(0)).unwrap();
        port.write_all(&[character]).unwrap();
        eventually(|| (self.word(status) & 1 << 5 != 0).then_some(())).unwrap();
    }

    /// Presses the reset button, and waits for the program in flash to print `banner`.
    pub fn press_reset(&self, banner: &str) {
        self.reset_by(banner, Rig::press_reset);
    }

    pub fn reset_by(&self, banner: &str, reset: impl FnOnce(&Rig)) {
        let count = || self.session.events("console").iter().filter(|e| e["text"].to_string().contains(banner)).count();
        let before = count();
        reset(&self.session.rig);
        eventually(|| (count() > before).then_some(())).unwrap();
    }

    /// How many launches `work` takes.
    pub fn launches_of(&mut self, work: impl FnOnce(&mut Self) -> Value) -> usize {
        let before = self.session.launches().len();
        work(self);
        self.session.launches().len() - before
    }
}
