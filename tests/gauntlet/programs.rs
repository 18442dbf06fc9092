//! The firmware. A model needs two builds; its programs are patched copies, which differ only in their last bytes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

use clap::ValueEnum;
use tempfile::TempDir;

use crate::models::{CFSR, MODELS, Model, STORED_BYTES};
use crate::support::firmware::Firmware;

const UNPATCHED_SETTING: u32 = 0x5E77_1465;

/// In the order of `enum behaviour` in gauntlet.c.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Behaviour {
    Healthy,
    OnlyEchoes,
    Silent,
    Sleeps,
    SleepsInReach,
    ShutsPort,
    LeavesVtor,
    Crashes,
    CrashesLate,
    LocksUp,
    StrayInterrupt,
    Breaks,
    Resets,
    ResetsSilently,
    StarvesWatchdog,
    GivesUp,
    Asserts,
    MasksTick,
    /// Another program: rtos.c.
    Tasks,
}

use Behaviour::*;

#[derive(Clone)]
pub struct Program {
    pub behaviour: Behaviour,
    pub in_ram: bool,
    pub origin: u32,
    /// What objcopy made of the ELF.
    pub bytes: Vec<u8>,
    pub elf: PathBuf,
    pub bin: PathBuf,
    pub first_setting: u32,
    symbols: BTreeMap<String, Range<u32>>,
}

/// The programs for one model.
pub struct Shelf {
    pub model: &'static Model,
    pub programs: Vec<Program>,
    /// The memory that anything is kept in, as addresses and lengths. The rest of flash stays blank.
    pub in_use: Vec<(u32, usize)>,
    folder: TempDir,
}

pub fn build_all() -> Vec<Shelf> {
    let building: Vec<_> = MODELS.iter().map(|model| std::thread::spawn(|| Shelf::build(model))).collect();
    building.into_iter().map(|shelf| shelf.join().unwrap()).collect()
}

impl Program {
    fn of(firmware: &Firmware, in_ram: bool, origin: u32) -> Program {
        let (elf, bin) = (firmware.elf(), firmware.bin());
        let listing = Command::new("arm-none-eabi-nm").args(["-P", "-td"]).arg(&elf).output().unwrap().stdout;
        let symbol = |line: &str| {
            let words: Vec<&str> = line.split_whitespace().collect();
            let number = |at: usize| words.get(at).and_then(|word| word.parse::<u32>().ok());
            let start = number(2)? & !1;
            Some((words[0].to_owned(), start..start + number(3).unwrap_or(0)))
        };
        let symbols = String::from_utf8_lossy(&listing).lines().filter_map(symbol).collect();
        let bytes = std::fs::read(&bin).unwrap();
        Program { behaviour: Tasks, in_ram, origin, bytes, elf, bin, first_setting: 0, symbols }
    }

    pub fn span(&self) -> Range<u32> {
        self.origin..self.origin + self.bytes.len() as u32
    }

    /// Made at its first use, as a short run needs few.
    pub fn hex(&self) -> PathBuf {
        static MAKING: Mutex<()> = Mutex::new(());
        let (_alone, path) = (MAKING.lock().unwrap(), self.elf.with_extension("hex"));
        let mut objcopy = Command::new("arm-none-eabi-objcopy");
        assert!(path.exists() || objcopy.args(["-O", "ihex"]).args([&self.elf, &path]).status().unwrap().success());
        path
    }

    pub fn symbol(&self, name: &str) -> Option<Range<u32>> {
        self.symbols.get(name).cloned()
    }

    /// The loaded bytes that the program itself may change.
    pub fn live_data(&self) -> Range<u32> {
        self.symbols["data_start"].start..self.symbols["data_end"].start
    }

    pub fn has_dead_end(&self) -> bool {
        matches!(self.behaviour, GivesUp | Asserts | StrayInterrupt)
    }

    /// Right after its first line it stops for good, in a dead end or in a wait for a tick that never comes.
    pub fn stalls(&self) -> bool {
        // With VTOR at 0, a program in flash still has its own vectors.
        self.has_dead_end() || self.behaviour == MasksTick || self.behaviour == LeavesVtor && self.in_ram
    }

    /// It runs for ever, and lets a debugger in.
    pub fn is_steady(&self) -> bool {
        matches!(self.behaviour, Healthy | OnlyEchoes | Silent | Tasks)
    }
}

impl Shelf {
    fn build(model: &'static Model) -> Shelf {
        let mut shelf = Shelf { model, programs: Vec::new(), in_use: Vec::new(), folder: TempDir::new().unwrap() };
        let firmware = Firmware::new("gauntlet").model(model.name);
        shelf.add_variants(&Program::of(&firmware.clone().ram(), true, model.ram));
        if model.boots_from_flash() {
            let apart = format!("-Wl,--section-start=.data={:#x}", model.flash_program_data());
            let firmware = if model.has_large_programs() { firmware.define("LARGE", "1") } else { firmware };
            shelf.add_variants(&Program::of(&firmware.flag(&apart), false, model.flash));
        }
        if model.name == "f407" {
            let tasks = Program::of(&Firmware::new("rtos").on_freertos("ARM_CM4F"), false, model.flash);
            shelf.add(tasks.clone(), &[(b"no deadlock", b"no Deadlock")]);
            shelf.add(tasks, &[]);
        }
        let longest = |in_ram: bool| {
            let fitting = shelf.programs.iter().filter(|program| program.in_ram || !in_ram);
            fitting.map(|program| program.bytes.len()).max().unwrap()
        };
        let mut in_use = vec![(model.flash, longest(false)), (model.ram, longest(true))];
        in_use.extend(model.stored_data().into_iter().chain([model.scratch()]).map(|at| (at, STORED_BYTES)));
        let names = ["setting", "uxCurrentNumberOfTasks"];
        let variables = shelf.programs.iter().flat_map(|program| names.map(|name| program.symbol(name))).flatten();
        let registers = [model.uart_baud_rate, CFSR].into_iter().chain(model.protection.map(|(at, _)| at));
        let words: BTreeSet<u32> = variables.map(|variable| variable.start).chain(registers).collect();
        in_use.extend(words.into_iter().map(|at| (at, 4)));
        Shelf { in_use, ..shelf }
    }

    fn add_variants(&mut self, built: &Program) {
        // Two twins of the healthy program: one differs only in its last byte, one only in the flash copy of .data.
        let twins = [(Healthy, 0, 1), (Healthy, 0x100, 0)].into_iter().take(if built.in_ram { 1 } else { 2 });
        let patched = Behaviour::value_variants().iter().filter(|&&behaviour| behaviour != Tasks);
        for (behaviour, offset, last_byte) in patched.map(|&behaviour| (behaviour, 0, 0)).chain(twins) {
            let name = format!("<{behaviour:?} in {}>", if built.in_ram { "RAM" } else { "flash" });
            let first_setting = UNPATCHED_SETTING + behaviour as u32 + offset;
            let mut variant = [b"VARIANT\0", &(behaviour as u32).to_le_bytes()[..], name.as_bytes()].concat();
            variant.resize(47, 0);
            variant.push(last_byte);
            let (unpatched, setting) = (UNPATCHED_SETTING.to_le_bytes(), first_setting.to_le_bytes());
            let program = Program { behaviour, first_setting, ..built.clone() };
            self.add(program, &[(b"VARIANT\0", &variant), (&unpatched, &setting)]);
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

    /// One of those that `wanted` accepts, and half the time a healthy one.
    pub fn pick(&self, rng: &mut fastrand::Rng, wanted: impl Fn(&Program) -> bool) -> &Program {
        let all: Vec<&Program> = self.programs.iter().filter(|program| wanted(program)).collect();
        let healthy: Vec<&Program> = all.iter().copied().filter(|program| program.behaviour == Healthy).collect();
        let among = if rng.bool() && !healthy.is_empty() { healthy } else { all };
        rng.choice(among).unwrap()
    }
}
