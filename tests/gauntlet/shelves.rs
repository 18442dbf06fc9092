//! The programs for each kind of board. Most are patched copies of two builds, and differ only in a few bytes.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Mutex;

use clap::ValueEnum;
use fastrand::Rng;
use ihex::Record;
use tempfile::TempDir;

use crate::models::{CFSR, MODELS, Model};
use crate::programs::Behaviour::{self, *};
use crate::programs::{HAL_NAMES, OWN_NAMES, Program};
use crate::support::cube::{self, Bug, Cube};
use crate::support::firmware::Firmware;
use crate::truth::OLD_PROGRAM;

pub const NAMES: [&str; 5] = ["f407", "h743", "g071", "n657", "hal"];
/// The length of the scratch area, and of each piece of stored data.
pub const STORED_BYTES: usize = 64;
/// Constants that some HEX files have, far from the program.
pub const TABLE: [u8; 32] = *b"constants in a block far from it";
const UNPATCHED_SETTING: u32 = 0x5E77_1465;
const SMALL_SECTOR: u32 = 0x4000;

pub struct Shelf {
    pub name: &'static str,
    pub model: &'static Model,
    pub programs: Vec<Program>,
    folder: TempDir,
}

/// The one called `only`, or all that can be built. `hal` needs the corpus.
pub fn build(only: Option<&str>) -> Vec<Shelf> {
    let names = NAMES.into_iter().filter(|name| only.is_none_or(|only| only == *name));
    let building: Vec<_> = names.map(|name| std::thread::spawn(move || Shelf::build(name))).collect();
    building.into_iter().filter_map(|shelf| shelf.join().unwrap()).collect()
}

impl Shelf {
    fn build(name: &'static str) -> Option<Shelf> {
        let model = MODELS.iter().find(|model| model.name == name).unwrap_or(&MODELS[0]);
        let mut shelf = Shelf { name, model, programs: Vec::new(), folder: TempDir::new().unwrap() };
        if name == "hal" {
            shelf.add_hal_programs()?
        } else {
            shelf.add_own_programs()
        }
        Some(shelf)
    }

    fn add_own_programs(&mut self) {
        let model = self.model;
        let built = |firmware: Firmware, origin| Program::of(firmware.elf(), firmware.bin(), origin, &OWN_NAMES, Tasks);
        let firmware = Firmware::new("gauntlet").model(model.name);
        self.add_variants(&built(firmware.clone().ram(), model.ram));
        if model.boots_from_flash() {
            // Clear of a RAM image, so that either survives the other.
            let apart = format!("-Wl,--section-start=.data={:#x}", model.ram + 0x2000);
            let firmware = if model.name == "h743" { firmware.define("LARGE", "1") } else { firmware };
            self.add_variants(&built(firmware.flag(&apart), model.flash));
        }
        if model.name == "f407" {
            let tasks = built(Firmware::new("rtos").on_freertos("ARM_CM4F"), model.flash);
            self.add(tasks.clone(), &[(b"no deadlock", b"no Deadlock")]);
            self.add(tasks, &[]);
        }
    }

    fn add_hal_programs(&mut self) -> Option<()> {
        use cube::Program::{Blinky, EmptyLoop, Freertos, Threadx};
        let [plain, small] = cube::LEVELS;
        let healthy = [(Blinky, plain), (Blinky, small), (EmptyLoop, small), (Freertos, plain), (Threadx, small)];
        let broken = [
            (Bug::ErrorHandler, GivesUp),
            (Bug::ConfigAssert, GivesUp),
            (Bug::Assert, Asserts),
            (Bug::NoUartHandler, StrayInterrupt),
            (Bug::Crash, Crashes),
            (Bug::PrimaskLeftSet, MasksTick),
            (Bug::PollsFlag, MasksTick),
        ];
        let mut cubes = Vec::new();
        for (program, level) in healthy {
            cubes.push((Cube::new(program)?.level(level), Silent));
        }
        for ((bug, behaviour), level) in broken.into_iter().zip(cube::LEVELS.into_iter().cycle()) {
            cubes.push((Cube::with_bug(bug)?.level(level), behaviour));
        }
        for (cube, behaviour) in cubes {
            let cube = cube.banner();
            self.add(Program::of(cube.elf(), cube.bin(), self.model.flash, &HAL_NAMES, behaviour), &[]);
        }
        Some(())
    }

    fn add_variants(&mut self, built: &Program) {
        // Two twins of the healthy program: one differs only in its last byte, one only in the flash copy of .data.
        let twins = [(Healthy, 0, 1), (Healthy, 0x100, 0)].into_iter().take(if built.in_ram { 1 } else { 2 });
        let patched = Behaviour::value_variants().iter().filter(|&&behaviour| behaviour != Tasks);
        for (behaviour, offset, last_byte) in patched.map(|&behaviour| (behaviour, 0, 0)).chain(twins) {
            let name = format!("<{behaviour:?} in {}>", if built.in_ram { "RAM" } else { "flash" });
            let mut variant = [b"VARIANT\0", &(behaviour as u32).to_le_bytes()[..], name.as_bytes()].concat();
            variant.resize(47, 0);
            variant.push(last_byte);
            let setting = (UNPATCHED_SETTING + behaviour as u32 + offset).to_le_bytes();
            let mut program = built.clone();
            program.behaviour = behaviour;
            self.add(program, &[(b"VARIANT\0", &variant), (&UNPATCHED_SETTING.to_le_bytes(), &setting)]);
        }
    }

    /// Copies the program's files, with the second of each patch written where the first is found.
    fn add(&mut self, mut program: Program, patches: &[(&[u8], &[u8])]) {
        for (path, extension) in [(&mut program.elf, "elf"), (&mut program.bin, "bin")] {
            let mut bytes = std::fs::read(&path).unwrap();
            for (old, new) in patches {
                let at = memchr::memmem::find(&bytes, old).unwrap();
                bytes[at..at + new.len()].copy_from_slice(new);
            }
            *path = self.folder.path().join(format!("{:?}-{}.{extension}", program.behaviour, self.programs.len()));
            std::fs::write(&path, &bytes).unwrap();
            program.bytes = bytes;
        }
        self.programs.push(program);
    }

    /// The program at the start of flash, with or without `TABLE`. It is made at its first use, as a short run needs few.
    pub fn hex(&self, program: &Program, has_table: bool) -> PathBuf {
        static MAKING: Mutex<()> = Mutex::new(());
        let (_alone, path) =
            (MAKING.lock().unwrap(), program.elf.with_extension(if has_table { "table.hex" } else { "hex" }));
        if !path.exists() {
            let table = has_table.then_some((self.table(), &TABLE[..]));
            std::fs::write(&path, intel_hex([(self.model.flash, &program.bytes[..])].into_iter().chain(table), None))
                .unwrap();
        }
        path
    }

    /// One of those that `wanted` accepts, and half the time a healthy one.
    pub fn pick(&self, rng: &mut Rng, wanted: impl Fn(&Program) -> bool) -> &Program {
        let all: Vec<&Program> = self.programs.iter().filter(|program| wanted(program)).collect();
        let is_healthy = |program: &&Program| program.behaviour == if program.is_on_hal() { Silent } else { Healthy };
        let healthy: Vec<&Program> = all.iter().copied().filter(is_healthy).collect();
        let among = if rng.bool() && !healthy.is_empty() { healthy } else { all };
        rng.choice(among).unwrap()
    }

    /// A part that does not boot from flash gets a RAM build there, as data.
    pub fn is_for_flash(&self, program: &Program) -> bool {
        program.in_ram != self.model.boots_from_flash() && program.behaviour != Tasks
    }

    pub fn has_ram_programs(&self) -> bool {
        self.programs.iter().any(|program| program.in_ram)
    }

    fn longest(&self, wanted: impl Fn(&Program) -> bool) -> usize {
        self.programs.iter().filter(|program| wanted(program)).map(|program| program.bytes.len()).max().unwrap_or(4)
    }

    /// RAM that no program uses.
    pub fn scratch(&self) -> u32 {
        self.model.ram + if self.name == "hal" { 0x1_8000 } else { 0x7000 }
    }

    /// Where the board's owner keeps data: in the last sector of the longest program, and far from it.
    pub fn stored_data(&self) -> [u32; 2] {
        let beside = (self.longest(|_| true) as u32 + 0x100).next_multiple_of(SMALL_SECTOR) - 0x100;
        [self.model.flash + beside, self.model.flash + if self.name == "g071" { 0x1_F000 } else { 0x2_0000 }]
    }

    pub fn table(&self) -> u32 {
        self.stored_data()[1] + 0x100
    }

    /// The memory that anything is kept in or claimed of, as addresses and lengths. The rest of flash stays blank.
    pub fn followed(&self) -> Vec<(u32, usize)> {
        let (model, longest) = (self.model, self.longest(|_| true));
        let mut pieces = vec![(model.flash, longest), (model.ram, self.longest(|program| program.in_ram))];
        pieces.extend([(OLD_PROGRAM.start, longest), (self.table(), TABLE.len()), (model.uart_data - 4, 8)]);
        pieces.extend(self.stored_data().into_iter().chain([self.scratch()]).map(|at| (at, STORED_BYTES)));
        let variables = self.programs.iter().flat_map(|it| [it.variable(), it.counter(), it.task_count()]).flatten();
        let registers = [model.uart_baud_rate, CFSR].into_iter().chain(model.protection.map(|(at, _)| at));
        let debug = model.debug_registers().map(|register| register.address);
        let words: BTreeSet<u32> = variables.chain(registers).chain(debug).collect();
        pieces.extend(words.into_iter().map(|at| (at, 4)));
        pieces
    }
}

/// Each piece begins at a multiple of 16.
pub fn intel_hex<'a>(pieces: impl IntoIterator<Item = (u32, &'a [u8])>, start: Option<u32>) -> String {
    let (mut records, mut upper) = (Vec::new(), None);
    for (address, row) in pieces.into_iter().flat_map(|(address, bytes)| (address..).step_by(16).zip(bytes.chunks(16)))
    {
        let high = (address >> 16) as u16;
        records.extend((upper.replace(high) != Some(high)).then_some(Record::ExtendedLinearAddress(high)));
        records.push(Record::Data { offset: address as u16, value: row.to_vec() });
    }
    records.extend(start.map(Record::StartLinearAddress).into_iter().chain([Record::EndOfFile]));
    ihex::create_object_file_representation(&records).unwrap()
}
