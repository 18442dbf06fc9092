//! Choosing the next call, and saying beforehand whether it has to succeed.

use std::path::Path;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::faults::is_for_flash;
use crate::programs::{Behaviour, Program, Shelf};
use crate::truth::Moment;

/// Each tool with its weight, and about how many steps ST's tools take for it.
pub const TOOLS: [(&str, u32, u32); 30] = [
    ("list_probes", 3, 1),
    ("board_state", 6, 28),
    ("run_firmware", 5, 110),
    ("flash_firmware", 6, 90),
    ("run_tests", 2, 150),
    ("verify_firmware", 4, 7),
    ("reset_target", 6, 30),
    ("capture_console", 5, 0),
    ("capture_rtt", 3, 35),
    ("capture_swo", 3, 14),
    ("send_console", 3, 0),
    ("list_symbols", 3, 24),
    ("read_memory", 18, 24),
    ("sample_values", 4, 50),
    ("profile", 2, 300),
    ("measure_power", 2, 20),
    ("run_until", 4, 100),
    ("read_fault_status", 5, 20),
    ("locate_fault", 2, 25),
    ("diagnose", 3, 120),
    ("core_registers", 5, 40),
    ("disassemble", 2, 20),
    ("list_tasks", 0, 70),
    ("save_dump", 2, 45),
    ("read_option_bytes", 3, 5),
    ("release_probe", 1, 6),
    ("write_memory", 5, 25),
    ("i2c_transfer", 2, 120),
    ("erase_flash", 2, 30),
    ("power_cycle", 2, 20),
];

pub struct Call<'a> {
    pub tool: &'static str,
    pub arguments: Value,
    /// The one whose file is among the arguments.
    pub program: Option<&'a Program>,
    /// If nothing is made to go wrong.
    pub should_succeed: bool,
    pub steps: u32,
}

impl Call<'_> {
    pub fn reads_dump(&self) -> bool {
        self.tool != "save_dump" && self.arguments.get("dump_path").is_some()
    }
}

/// What the choice of a call goes by.
pub struct Scene<'a, 'b> {
    pub shelf: &'a Shelf,
    pub now: &'b Moment,
    pub running: Option<&'a Program>,
    pub is_held: bool,
    pub dump: &'b Path,
}

type Choice<'a> = (Value, Option<&'a Program>, bool);

impl<'a> Scene<'a, '_> {
    pub fn next_call(&self, rng: &mut Rng) -> Call<'a> {
        let weighted = TOOLS.iter().flat_map(|tool| std::iter::repeat_n(tool, self.weight(tool.0, tool.1) as usize));
        let &(tool, _, steps) = rng.choice(weighted.collect::<Vec<_>>()).unwrap();
        let (mut arguments, program, should_succeed) = match tool {
            "run_firmware" | "flash_firmware" | "reset_target" => self.start(tool, rng),
            "capture_console" | "capture_rtt" | "capture_swo" | "send_console" => self.stream(tool, rng),
            "read_memory" | "write_memory" | "sample_values" => self.access(tool, rng),
            "run_until" => self.stop(rng),
            // No program here has tests, so none may pass.
            "run_tests" => (
                json!({"seconds": 0.3}),
                Some(self.shelf.pick(rng, |it| it.in_ram || is_for_flash(self.shelf, it))),
                false,
            ),
            _ => self.other(tool, rng),
        };
        // Only a power cycle opens an N6's port again.
        let is_shut_for_good = self.behaves(Behaviour::ShutsPort) && !self.shelf.model.boots_from_flash();
        let should_succeed = should_succeed && !is_shut_for_good;
        if let Some(program) = program.filter(|_| arguments.get("image_path").is_none()) {
            arguments["elf_path"] = json!(program.elf);
        }
        Call { tool, arguments, program, should_succeed, steps }
    }

    /// Leans to the tools that have something to work on.
    fn weight(&self, tool: &str, usual: u32) -> u32 {
        match tool {
            "list_tasks" if self.behaves(Behaviour::Tasks) => 100,
            "release_probe" if self.is_held => 25,
            "locate_fault" if self.now.is_faulted() || self.running.is_some_and(Program::has_dead_end) => 12,
            "run_firmware" if self.running.is_none() && !self.shelf.model.boots_from_flash() => 25,
            "flash_firmware" if self.running.is_none() && self.shelf.model.boots_from_flash() => 30,
            _ => usual,
        }
    }

    fn behaves(&self, behaviour: Behaviour) -> bool {
        self.running.is_some_and(|program| program.behaviour == behaviour)
    }

    fn is_readable(&self) -> bool {
        self.running.is_some_and(Program::is_steady) && !self.now.is_faulted() || self.has_crashed()
    }

    fn has_crashed(&self) -> bool {
        self.behaves(Behaviour::Crashes) && self.now.is_faulted()
    }

    fn is_lively(&self) -> bool {
        self.behaves(Behaviour::Healthy) && self.now.core.state == "running" && !self.now.is_faulted()
    }

    /// Mostly the program that runs, and whether it is. Else one that the board only holds, or any.
    fn elf(&self, rng: &mut Rng) -> (&'a Program, bool) {
        let is_running = |program: &Program| self.running.is_some_and(|running| running.elf == program.elf);
        let has_tasks = self.behaves(Behaviour::Tasks);
        let any = self.shelf.pick(rng, |program| (program.behaviour == Behaviour::Tasks) == has_tasks);
        let idle = self.shelf.programs.iter().find(|program| self.now.holds(program) && !is_running(program));
        let program = match rng.u8(..10) {
            0..7 => self.running.or(idle),
            7..9 => idle,
            _ => None,
        };
        let program = program.unwrap_or(any);
        (program, is_running(program) && self.is_readable())
    }

    fn image(&self, rng: &mut Rng, program: &Program) -> Value {
        match rng.u8(..6) {
            1 if !program.in_ram => json!({"image_path": program.hex()}),
            2.. if !program.in_ram => json!({"image_path": program.elf}),
            _ => json!({"image_path": program.bin, "address": self.shelf.model.flash}),
        }
    }

    fn in_flash(&self) -> Option<&'a Program> {
        let holds =
            |program: &&Program| self.now.bytes(self.shelf.model.flash, program.bytes.len()) == Some(&program.bytes);
        self.shelf.programs.iter().find(holds)
    }

    fn start(&self, tool: &str, rng: &mut Rng) -> Choice<'a> {
        let boots = self.shelf.model.boots_from_flash();
        let program = match tool {
            "run_firmware" => Some(self.shelf.pick(rng, |program| program.in_ram)),
            "flash_firmware" => Some(self.shelf.pick(rng, |program| is_for_flash(self.shelf, program))),
            _ => None,
        };
        let booted = program.or(self.in_flash());
        let mut arguments = program.filter(|_| tool == "flash_firmware").map_or(json!({}), |it| self.image(rng, it));
        match tool {
            "run_firmware" => arguments["keep_probe"] = json!(rng.u8(..4) == 0),
            "flash_firmware" if rng.u8(..4) == 0 => arguments["keep_neighbours"] = json!(false),
            _ => {}
        }
        let is_watched = tool == "run_firmware" || boots && rng.u8(..3) > 0;
        if !is_watched {
            // A program that stops at a breakpoint makes a reset fail.
            let is_sure =
                tool == "flash_firmware" || boots && booted.is_some_and(|it| it.behaviour != Behaviour::Breaks);
            return (arguments, program, is_sure);
        }
        if tool == "flash_firmware" {
            arguments["start"] = json!(true);
        }
        arguments["console_seconds"] = json!(0.2);
        if rng.u8(..8) == 0 {
            arguments["debug_in_sleep"] = json!(true);
        }
        if booted.is_some_and(|it| it.behaviour == Behaviour::Healthy) && rng.bool() {
            (arguments["expect"], arguments["console_seconds"]) = (json!("boot of"), json!(1));
        }
        let is_elf = |program: &Program| arguments.get("image_path").is_none_or(|path| *path == json!(program.elf));
        if program.is_some_and(is_elf) && rng.u8(..8) == 0 {
            arguments["console"] = json!("rtt");
        }
        (arguments, program, booted.is_some_and(Program::is_steady))
    }

    fn stream(&self, tool: &str, rng: &mut Rng) -> Choice<'a> {
        let (program, is_right) = self.elf(rng);
        let (model, is_lively) = (self.shelf.model, self.is_lively());
        // A call that will get its text returns at once, so it can afford to be patient.
        let seconds = if is_lively { 1.5 } else { 0.2 };
        let mut arguments = json!({"seconds": seconds, "expect": "> [0-9]+"});
        if tool == "send_console" {
            let command: String = std::iter::repeat_with(|| rng.lowercase()).take(8).collect();
            (arguments["text"], arguments["expect"]) = (json!(command), json!(command));
        } else if rng.u8(..3) == 0 {
            arguments = json!({"seconds": 0.35});
        }
        match tool {
            "capture_rtt" => {
                (arguments["live"], arguments["keep_reading"]) = (json!(rng.u8(..8) == 0), json!(rng.u8(..8) == 0));
                (arguments, Some(program), is_lively && is_right)
            }
            "capture_swo" => {
                let is_true = rng.u8(..5) > 0;
                arguments["core_clock_hz"] = json!(if is_true { model.core_hz } else { model.core_hz / 8 * 9 });
                (arguments, None, is_lively && is_true && model.name != "g071")
            }
            "send_console" if rng.u8(..3) == 0 => {
                arguments["via"] = json!("rtt");
                (arguments, Some(program), is_lively && is_right)
            }
            _ => (arguments, None, is_lively),
        }
    }

    fn access(&self, tool: &str, rng: &mut Rng) -> Choice<'a> {
        let (model, (program, is_right)) = (self.shelf.model, self.elf(rng));
        let (scratch, is_readable) = (format!("{:#010X}", model.scratch()), self.is_readable());
        let is_right = is_right && program.symbol("setting").is_some();
        let value = rng.u32(1..).to_string();
        if tool == "read_memory" && self.dump.exists() && rng.u8(..4) == 0 {
            return match rng.bool() {
                true => (json!({"dump_path": self.dump, "symbol": "setting"}), Some(program), false),
                false => (json!({"dump_path": self.dump, "address": scratch}), None, false),
            };
        }
        match (tool, rng.u8(..12)) {
            ("write_memory", 0..6) => (json!({"symbol": "setting", "value": value}), Some(program), is_right),
            ("write_memory", _) => (json!({"address": scratch, "value": value}), None, is_readable),
            ("sample_values", 0) => {
                let what = [format!("{:#010X}", model.uart_data)];
                (json!({"what": what, "seconds": 0.05, "read_effects_ok": rng.bool()}), None, false)
            }
            ("sample_values", roll) => {
                let arguments =
                    json!({"what": ["setting", scratch], "seconds": 0.1, "interval_ms": 20, "live": roll == 1});
                (arguments, Some(program), is_right && !self.has_crashed())
            }
            (_, 0..6) => (json!({"symbol": "setting"}), Some(program), is_right),
            (_, 6..8) => (json!({"address": scratch, "length_bytes": 4 * rng.u32(1..=16)}), None, is_readable),
            (_, 8) => (json!({"address": model.flash}), None, is_readable && model.boots_from_flash()),
            (_, 9) => (json!({"register": format!("{}.BRR", model.uart)}), None, is_readable),
            (_, 10) => (json!({"register": model.uart, "read_effects_ok": rng.bool()}), None, is_readable),
            _ => {
                let consents = rng.bool();
                let arguments = json!({"address": model.uart_data - 4, "length_bytes": 8, "read_effects_ok": consents});
                (arguments, None, is_readable && consents)
            }
        }
    }

    fn stop(&self, rng: &mut Rng) -> Choice<'a> {
        let (program, is_right) = self.elf(rng);
        let beats = is_right && program.is_steady() && program.symbol("beat").is_some();
        let (mut arguments, should_succeed) = match rng.u8(..9) {
            0..3 => (json!({"location": "beat"}), beats),
            3 => (json!({"location": "beat", "from_reset": true}), beats),
            4 => (json!({"location": "fault", "from_reset": true}), is_right && self.has_crashed()),
            5 | 6 => (json!({"watch": "beats"}), beats),
            7 => (json!({"step": "instruction"}), beats),
            _ => (json!({"location": "now"}), beats),
        };
        arguments["seconds"] = json!(if should_succeed { 3.0 } else { 0.3 });
        (arguments, Some(program), should_succeed)
    }

    fn other(&self, tool: &str, rng: &mut Rng) -> Choice<'a> {
        let (model, is_readable) = (self.shelf.model, self.is_readable());
        let (program, is_right) = self.elf(rng);
        let (optional, is_fit) = if rng.bool() { (Some(program), is_right) } else { (None, is_readable) };
        let is_moving = self.now.core.state == "running" && !self.now.is_faulted();
        match tool {
            "list_probes" | "power_cycle" => (json!({}), None, tool == "list_probes" || is_readable),
            "measure_power" => (json!({"seconds": 0.05, "rate_hz": rng.choice([1000, 20_000])}), None, is_fit),
            "board_state" => (json!({"allow_reset": rng.bool()}), optional, is_fit),
            "verify_firmware" => {
                let any = self.shelf.pick(rng, |program| is_for_flash(self.shelf, program));
                let flashed = self.in_flash().filter(|_| rng.u8(..3) > 0);
                let mut arguments = self.image(rng, flashed.unwrap_or(any));
                arguments["allow_reset"] = json!(rng.u8(..4) == 0 || !self.shelf.model.boots_from_flash());
                (arguments, flashed.or(Some(any)), flashed.is_some() && is_readable)
            }
            "profile" => (json!({}), Some(program), is_right && is_moving),
            "list_symbols" => (json!({"pattern": "^(setting|main)$"}), Some(program), is_right),
            "list_tasks" => (json!({}), Some(program), is_right),
            "locate_fault" => (json!({}), Some(program), is_right && self.has_crashed()),
            "i2c_transfer" => {
                let arguments = json!({"address": "0x76", "write_hex": "f7", "read_bytes": rng.u8(1..=8)});
                (arguments, None, self.is_lively() && ["f407", "g071"].contains(&model.name))
            }
            "diagnose" => (json!({}), optional, false),
            "core_registers" => (json!({}), optional, is_fit),
            "disassemble" => (json!({"location": "main"}), Some(program), is_right),
            "save_dump" => (json!({"dump_path": self.dump}), optional, is_fit),
            "read_option_bytes" => (json!({}), None, is_readable && model.protection.is_some()),
            // Its flash is small enough to erase whole.
            "erase_flash" if model.name == "g071" => (json!({"all": true}), None, true),
            "erase_flash" => (json!({"address": rng.choice([model.flash, model.stored_data()[1]])}), None, true),
            _ => (json!({}), None, is_readable),
        }
    }
}
