//! Choosing the next call, and saying beforehand whether it has to succeed.

use std::path::PathBuf;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::programs::{Behaviour, Program};
use crate::shelves::{Shelf, TABLE};
use crate::support::rig::engine;
use crate::truth::Moment;

#[derive(Clone, Copy)]
pub struct Tool {
    pub name: &'static str,
    weight: u32,
    /// About how many a call takes with ST's tools, and with OpenOCD. A run prints the true means.
    steps: [u32; 2],
}

const fn tool(name: &'static str, weight: u32, steps: [u32; 2]) -> Tool {
    Tool { name, weight, steps }
}

pub const TOOLS: [Tool; 30] = [
    tool("list_probes", 3, [1, 0]),
    tool("board_state", 6, [60, 66]),
    tool("run_firmware", 5, [110, 480]),
    tool("flash_firmware", 6, [110, 670]),
    tool("run_tests", 2, [280, 990]),
    tool("verify_firmware", 4, [12, 32]),
    tool("reset_target", 5, [90, 350]),
    tool("capture_console", 3, [0, 0]),
    tool("capture_rtt", 3, [150, 200]),
    tool("capture_swo", 3, [17, 23]),
    tool("send_console", 3, [0, 0]),
    tool("list_symbols", 3, [29, 38]),
    tool("read_memory", 18, [30, 25]),
    tool("sample_values", 4, [77, 74]),
    tool("profile", 2, [1100, 1100]),
    tool("measure_power", 2, [20, 15]),
    tool("run_until", 5, [130, 270]),
    tool("read_fault_status", 5, [24, 22]),
    tool("locate_fault", 2, [60, 126]),
    tool("diagnose", 3, [200, 330]),
    tool("core_registers", 5, [120, 180]),
    tool("disassemble", 2, [25, 22]),
    tool("list_tasks", 0, [60, 150]),
    tool("save_dump", 3, [130, 200]),
    tool("read_option_bytes", 3, [5, 6]),
    tool("release_probe", 1, [6, 6]),
    tool("write_memory", 5, [54, 39]),
    tool("i2c_transfer", 3, [120, 200]),
    tool("erase_flash", 2, [34, 270]),
    tool("power_cycle", 2, [20, 24]),
];

const READERS_OF_DUMPS: [&str; 7] =
    ["read_memory", "list_symbols", "read_fault_status", "locate_fault", "diagnose", "core_registers", "list_tasks"];

pub struct Call<'a> {
    pub tool: &'static str,
    pub arguments: Value,
    /// The one whose file is among the arguments.
    pub program: Option<&'a Program>,
    /// If nothing is made to go wrong.
    pub should_succeed: bool,
    pub steps: u32,
}

impl<'a> Call<'a> {
    /// Of which no success is asked.
    pub fn plain(tool: &'static str, mut arguments: Value, program: Option<&'a Program>) -> Self {
        if let Some(program) = program.filter(|_| arguments.get("image_path").is_none()) {
            arguments["elf_path"] = json!(program.elf);
        }
        let steps = TOOLS.iter().find(|it| it.name == tool).unwrap().steps[usize::from(engine() != "st")];
        Call { tool, arguments, program, should_succeed: false, steps }
    }

    pub fn reads_dump(&self) -> bool {
        self.tool != "save_dump" && self.arguments.get("dump_path").is_some()
    }

    pub fn takes_probe(&self) -> bool {
        self.tool != "list_probes" && !self.reads_dump()
    }

    /// What the call's file puts in flash.
    pub fn image(&self, shelf: &Shelf) -> Vec<(u32, &'a [u8])> {
        let has_table = self.arguments["image_path"].as_str().is_some_and(|path| path.ends_with(".table.hex"));
        let program = self.program.map(|program| (shelf.model.flash, &program.bytes[..]));
        program.into_iter().chain(has_table.then(|| (shelf.table(), &TABLE[..]))).collect()
    }
}

/// What the choice of a call goes by.
pub struct Scene<'a> {
    pub shelf: &'a Shelf,
    pub now: Moment,
    pub running: Option<&'a Program>,
    pub is_held: bool,
    pub dump: PathBuf,
}

type Choice<'a> = (Value, Option<&'a Program>, bool);

impl<'a> Scene<'a> {
    pub fn next_call(&self, rng: &mut Rng, favourite: Option<&'static str>) -> Call<'a> {
        let weighted = TOOLS.iter().flat_map(|tool| std::iter::repeat_n(tool.name, self.weight(tool) as usize));
        let tool = rng.choice(weighted.collect::<Vec<_>>()).unwrap();
        let tool = favourite.filter(|_| rng.bool()).unwrap_or(tool);
        self.call(tool, rng)
    }

    pub fn call(&self, tool: &'static str, rng: &mut Rng) -> Call<'a> {
        let (arguments, program, should_succeed) = match tool {
            _ if READERS_OF_DUMPS.contains(&tool) && self.dump.exists() && rng.u8(..4) == 0 => self.of_dump(tool, rng),
            "run_firmware" | "flash_firmware" | "reset_target" => self.start(tool, rng),
            "capture_console" | "capture_rtt" | "capture_swo" | "send_console" => self.stream(tool, rng),
            "read_memory" | "write_memory" | "sample_values" => self.access(tool, rng),
            "run_until" => self.stop(rng),
            "run_tests" => self.tests(rng),
            _ => self.other(tool, rng),
        };

        let writes_flash = matches!(tool, "flash_firmware" | "verify_firmware" | "erase_flash");
        // OpenOCD has no driver for an N6's external flash.
        let is_beyond_engine = writes_flash && engine() != "st" && !self.shelf.model.boots_from_flash();
        // Only a power cycle is known to get into an N6 that sleeps.
        let is_shut = self.now.core.is_port_shut || self.shelf.model.name == "n657" && self.behaves(Behaviour::Sleeps);
        Call {
            should_succeed: should_succeed && !is_shut && !is_beyond_engine,
            ..Call::plain(tool, arguments, program)
        }
    }

    /// Leans to the tools that have something to work on.
    fn weight(&self, tool: &Tool) -> u32 {
        match tool.name {
            "list_tasks" if self.running.and_then(Program::task_count).is_some() => 45,
            "release_probe" if self.is_held => 55,
            "locate_fault" if self.now.is_faulted() || self.running.is_some_and(Program::has_dead_end) => 12,
            "run_firmware" if !self.shelf.has_ram_programs() => 0,
            "run_firmware" if self.running.is_none() && !self.shelf.model.boots_from_flash() => 40,
            "flash_firmware" if self.running.is_none() && self.shelf.model.boots_from_flash() => 40,
            _ => tool.weight,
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
        self.behaves(Behaviour::Healthy) && self.now.is_executing()
    }

    /// A program that the board holds, and does not run.
    fn idle(&self) -> Option<&'a Program> {
        self.shelf.programs.iter().find(|program| self.now.holds(program) && !self.now.is_in(program))
    }

    /// Mostly the program that runs, and whether it is. Else one that the board only holds, or any.
    fn elf(&self, rng: &mut Rng) -> (&'a Program, bool) {
        let is_running = |program: &Program| self.running.is_some_and(|running| running.elf == program.elf);
        let has_tasks = self.behaves(Behaviour::Tasks);
        let any = self.shelf.pick(rng, |program| (program.behaviour == Behaviour::Tasks) == has_tasks);
        let idle = self.idle();
        let program = match rng.u8(..10) {
            0..7 => self.running.or(idle),
            7..9 => idle,
            _ => None,
        };
        let program = program.unwrap_or(any);
        (program, is_running(program) && self.is_readable())
    }

    fn image(&self, rng: &mut Rng, program: &Program) -> Value {
        match rng.u8(..8) {
            roll @ 1..=3 if !program.in_ram => json!({"image_path": self.shelf.hex(program, roll > 1)}),
            4.. if !program.in_ram => json!({"image_path": program.elf}),
            _ => json!({"image_path": program.bin, "address": self.shelf.model.flash}),
        }
    }

    fn in_flash(&self) -> Option<&'a Program> {
        let holds =
            |program: &&Program| self.now.bytes(self.shelf.model.flash, program.bytes.len()) == Some(&program.bytes);
        self.shelf.programs.iter().find(holds)
    }

    fn start(&self, tool: &str, rng: &mut Rng) -> Choice<'a> {
        let (shelf, boots) = (self.shelf, self.shelf.model.boots_from_flash());
        let program = match tool {
            "run_firmware" => Some(shelf.pick(rng, |program| program.in_ram == shelf.has_ram_programs())),
            "flash_firmware" => Some(shelf.pick(rng, |program| shelf.is_for_flash(program))),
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
        arguments["console_seconds"] = json!(if booted.is_some_and(Program::is_slow_to_give_up) { 0.8 } else { 0.2 });
        // Where an N6 has those bits is not known.
        if rng.u8(..8) == 0 && boots {
            arguments["debug_in_sleep"] = json!(true);
        }
        if booted.is_some_and(|it| it.behaviour == Behaviour::Healthy) && rng.bool() {
            (arguments["expect"], arguments["console_seconds"]) = (json!("boot of"), json!(1));
        }
        let is_elf = |program: &Program| arguments.get("image_path").is_none_or(|path| *path == json!(program.elf));
        if program.is_some_and(|it| is_elf(it) && !it.is_on_hal()) && rng.u8(..8) == 0 {
            arguments["console"] = json!("rtt");
        }
        // With no ELF, a kernel's idle loop cannot be told from an error handler.
        (arguments, program, booted.is_some_and(|it| it.is_sound() && it.in_ram == (tool == "run_firmware")))
    }

    fn tests(&self, rng: &mut Rng) -> Choice<'a> {
        let (is_any, passes) = (!self.shelf.has_ram_programs() || rng.u8(..8) == 0, rng.bool());
        let is_suite = |it: &Program| it.prints_tests() && (!passes || it.behaviour == Behaviour::PassesTests);
        let program = self.shelf.pick(rng, |it| (it.in_ram || self.shelf.is_for_flash(it)) && (is_any || is_suite(it)));
        let seconds = if program.prints_tests() { 5.0 } else { 0.3 };
        (json!({"seconds": seconds}), Some(program), program.behaviour == Behaviour::PassesTests)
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

    fn of_dump(&self, tool: &str, rng: &mut Rng) -> Choice<'a> {
        let (program, mut arguments) = (self.elf(rng).0, json!({"dump_path": self.dump}));
        match tool {
            "read_memory" if rng.bool() => {
                return (json!({"dump_path": self.dump, "address": self.shelf.scratch()}), None, false);
            }
            "read_memory" => arguments["symbol"] = json!(program.names.variable),
            "list_symbols" => arguments["pattern"] = json!(format!("^{}$", program.names.variable)),
            "read_fault_status" => return (arguments, None, false),
            _ => {}
        }
        (arguments, Some(program), false)
    }

    fn access(&self, tool: &str, rng: &mut Rng) -> Choice<'a> {
        let (model, (program, is_right)) = (self.shelf.model, self.elf(rng));
        let (scratch, is_readable) = (format!("{:#010X}", self.shelf.scratch()), self.is_readable());
        let (variable, is_right) = (program.names.variable, is_right && program.variable().is_some());
        let value = rng.u32(1..).to_string();
        match (tool, rng.u8(..12)) {
            // A counter may go on before it is read back.
            ("write_memory", 0..6) => (
                json!({"symbol": variable, "value": value}),
                Some(program),
                is_right && variable != program.names.counter,
            ),
            ("write_memory", _) => (json!({"address": scratch, "value": value}), None, is_readable),
            ("sample_values", 0) => {
                let what = [format!("{:#010X}", model.uart_data)];
                (json!({"what": what, "seconds": 0.05, "read_effects_ok": rng.bool()}), None, false)
            }
            ("sample_values", roll) => {
                let arguments =
                    json!({"what": [variable, scratch], "seconds": 0.1, "interval_ms": 20, "live": roll == 1});
                (arguments, Some(program), is_right && !self.has_crashed())
            }
            (_, 0..6) => (json!({"symbol": variable}), Some(program), is_right),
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
        let (names, beats) = (program.names, is_right && program.is_steady() && program.counter().is_some());
        let (mut arguments, should_succeed) = match rng.u8(..9) {
            0..3 => (json!({"location": names.function}), beats),
            3 => (json!({"location": names.function, "from_reset": true}), beats),
            4 => (json!({"location": "fault", "from_reset": true}), is_right && self.has_crashed()),
            5 | 6 => (json!({"watch": names.counter}), beats),
            7 => (json!({"step": "instruction"}), beats),
            _ => (json!({"location": "now"}), beats),
        };
        arguments["seconds"] = json!(if should_succeed { 3.0 } else { 0.3 });
        (arguments, Some(program), should_succeed)
    }

    fn other(&self, tool: &str, rng: &mut Rng) -> Choice<'a> {
        let (shelf, model, is_readable) = (self.shelf, self.shelf.model, self.is_readable());
        let (program, is_right) = self.elf(rng);
        let (optional, is_fit) = if rng.bool() { (Some(program), is_right) } else { (None, is_readable) };
        match tool {
            "list_probes" | "power_cycle" => (json!({}), None, tool == "list_probes" || is_readable),
            "measure_power" => {
                // With these bits, the current is not the product's.
                let can_sleep = self.now.word(model.dbgmcu + 4) & 7 == 0;
                (
                    json!({"seconds": 0.05, "rate_hz": rng.choice([1000, 20_000])}),
                    None,
                    is_readable && can_sleep && !self.now.is_halted(),
                )
            }
            "board_state" => (json!({"allow_reset": rng.bool()}), optional, is_fit),
            "verify_firmware" => {
                let any = shelf.pick(rng, |program| shelf.is_for_flash(program));
                let program = self.in_flash().filter(|_| rng.u8(..3) > 0).unwrap_or(any);
                let mut arguments = self.image(rng, program);
                arguments["allow_reset"] = json!(rng.u8(..4) == 0 || !model.boots_from_flash());
                let image = Call::plain("verify_firmware", arguments.clone(), Some(program)).image(shelf);
                let is_there = image.iter().all(|(at, bytes)| self.now.bytes(*at, bytes.len()) == Some(bytes));
                (arguments, Some(program), is_there && is_readable)
            }
            "profile" => (json!({}), Some(program), is_right && self.now.is_executing()),
            "list_symbols" => {
                (json!({"pattern": format!("^({}|main)$", program.names.variable)}), Some(program), is_right)
            }
            "list_tasks" => (json!({}), Some(program), is_right && program.task_count().is_some()),
            "locate_fault" => (json!({}), Some(program), is_right && self.has_crashed()),
            "i2c_transfer" => {
                let arguments = json!({"address": "0x76", "write_hex": "f7", "read_bytes": rng.u8(1..=8)});
                (arguments, None, self.is_lively() && ["f407", "g071"].contains(&model.name))
            }
            // A remembered ELF that the board only holds leaves it in doubt which program is meant.
            "diagnose" if optional.is_none() && self.idle().is_some() => (json!({}), None, false),
            "diagnose" | "core_registers" => (json!({}), optional, is_fit),
            "disassemble" => (json!({"location": "main"}), Some(program), is_right),
            "save_dump" => (json!({"dump_path": self.dump}), optional, is_fit),
            "read_option_bytes" => (json!({}), None, is_readable && model.protection.is_some()),
            // Its flash is small enough to erase whole.
            "erase_flash" if model.name == "g071" => (json!({"all": true}), None, true),
            "erase_flash" => (json!({"address": rng.choice([model.flash, shelf.stored_data()[1]])}), None, true),
            _ => (json!({}), None, is_readable),
        }
    }
}
