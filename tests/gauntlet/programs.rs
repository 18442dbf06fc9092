//! A program, and what is known of how it behaves.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use clap::ValueEnum;

/// In the order of `enum behaviour` in gauntlet.c.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Behaviour {
    Healthy,
    OnlyEchoes,
    /// A program on the HAL still prints its banner.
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
    PassesTests,
    FailsATest,
    HasNoTests,
    MiscountsTests,
    CrashesInTest,
    /// Another program: rtos.c, two of whose tasks are deadlocked.
    Tasks,
}

use Behaviour::*;

/// What calls name in a program. It need not have all of them.
pub struct Names {
    pub variable: &'static str,
    /// It counts the calls of `function`.
    pub counter: &'static str,
    pub function: &'static str,
}

pub const OWN_NAMES: Names = Names { variable: "setting", counter: "beats", function: "beat" };
pub const HAL_NAMES: Names = Names { variable: "blinks", counter: "blinks", function: "HAL_GPIO_TogglePin" };
const TASK_COUNTS: [&str; 2] = ["uxCurrentNumberOfTasks", "_tx_thread_created_count"];
const VECTOR_TABLES: [&str; 2] = ["vectors", "g_pfnVectors"];

#[derive(Clone)]
pub struct Program {
    pub behaviour: Behaviour,
    pub names: &'static Names,
    pub in_ram: bool,
    pub origin: u32,
    /// What objcopy made of the ELF.
    pub bytes: Vec<u8>,
    pub elf: PathBuf,
    pub bin: PathBuf,
    symbols: BTreeMap<String, Range<u32>>,
    /// The reserved vectors, where a signing tool may put a sum, and the padding between sections.
    unused: Vec<Range<u32>>,
}

/// What lies between the sections that `elf` loads.
fn padding(elf: &Path) -> Vec<Range<u32>> {
    let listing = Command::new("arm-none-eabi-objdump").arg("-hw").arg(elf).output().unwrap().stdout;
    let section = |line: &str| {
        let number = |at| u32::from_str_radix(line.split_whitespace().nth(at).unwrap(), 16).unwrap();
        number(4)..number(4) + number(2)
    };
    let listing = String::from_utf8_lossy(&listing);
    let mut loaded: Vec<_> = listing.lines().filter(|line| line.contains(", LOAD")).map(section).collect();
    loaded.retain(|section| !section.is_empty());
    loaded.sort_by_key(|section| section.start);
    loaded.windows(2).map(|pair| pair[0].end..pair[1].start).filter(|gap| !gap.is_empty()).collect()
}

impl Program {
    pub fn of(elf: PathBuf, bin: PathBuf, origin: u32, names: &'static Names, behaviour: Behaviour) -> Program {
        let listing = Command::new("arm-none-eabi-nm").args(["-P", "-td"]).arg(&elf).output().unwrap().stdout;
        let symbol = |line: &str| {
            let words: Vec<&str> = line.split_whitespace().collect();
            let number = |at: usize| words.get(at).and_then(|word| word.parse::<u32>().ok());
            let start = number(2)? & !u32::from(words[1].eq_ignore_ascii_case("t"));
            Some((words[0].to_owned(), start..start + number(3).unwrap_or(0)))
        };
        let symbols: BTreeMap<_, Range<u32>> = String::from_utf8_lossy(&listing).lines().filter_map(symbol).collect();
        let (bytes, in_ram) = (std::fs::read(&bin).unwrap(), origin >= 0x2000_0000);
        let table = VECTOR_TABLES.into_iter().find_map(|name| symbols.get(name)).unwrap().clone();
        let is_empty = |&vector: &u32| bytes[(vector - origin) as usize..][..4] == [0; 4];
        // The start-up files leave empty just the vectors that the core or the chip reserves.
        let reserved = table.step_by(4).filter(is_empty).map(|vector| vector..vector + 4);
        let unused = reserved.chain(padding(&elf)).collect();
        Program { behaviour, names, in_ram, origin, bytes, elf, bin, symbols, unused }
    }

    pub fn span(&self) -> Range<u32> {
        self.origin..self.origin + self.bytes.len() as u32
    }

    pub fn bytes_at(&self, part: Range<u32>) -> &[u8] {
        &self.bytes[(part.start - self.origin) as usize..][..part.len()]
    }

    /// The bytes that make it this program: all but the unused ones, and in RAM the variables.
    pub fn fixed_parts(&self) -> Vec<Range<u32>> {
        let variables = self.in_ram.then(|| self.symbols["data_start"].start..self.symbols["data_end"].start);
        let (end, mut start) = (self.span().end, self.origin);
        let mut holes: Vec<_> = self.unused.iter().cloned().chain(variables).chain(std::iter::once(end..end)).collect();
        holes.sort_by_key(|hole| (hole.start, hole.end));
        holes.into_iter().map(|hole| std::mem::replace(&mut start, hole.end)..hole.start).collect()
    }

    pub fn symbol(&self, name: &str) -> Option<Range<u32>> {
        self.symbols.get(name).cloned()
    }

    pub fn variable(&self) -> Option<u32> {
        Some(self.symbol(self.names.variable)?.start)
    }

    pub fn counter(&self) -> Option<u32> {
        Some(self.symbol(self.names.counter)?.start)
    }

    /// The address of its kernel's count of tasks.
    pub fn task_count(&self) -> Option<u32> {
        TASK_COUNTS.into_iter().find_map(|name| Some(self.symbol(name)?.start))
    }

    pub fn is_on_hal(&self) -> bool {
        self.names.variable == HAL_NAMES.variable
    }

    pub fn has_dead_end(&self) -> bool {
        matches!(self.behaviour, GivesUp | Asserts | StrayInterrupt)
    }

    /// On the bench's slow core, newlib takes a good part of a second to print an assertion.
    pub fn is_slow_to_give_up(&self) -> bool {
        self.is_on_hal() && self.behaviour == Asserts
    }

    /// Right after its first line it stops for good, in a dead end or in a wait for something that never comes.
    pub fn stalls(&self) -> bool {
        // With VTOR at 0, a program in flash still has its own vectors.
        self.has_dead_end() || self.behaviour == MasksTick || self.behaviour == LeavesVtor && self.in_ram
    }

    /// It runs for ever, and lets a debugger in.
    pub fn is_steady(&self) -> bool {
        self.is_sound() || self.behaviour == Tasks
    }

    /// It is steady, and nothing in it deserves blame.
    pub fn is_sound(&self) -> bool {
        matches!(self.behaviour, Healthy | OnlyEchoes | Silent | PassesTests | FailsATest | HasNoTests | MiscountsTests)
    }

    pub fn prints_tests(&self) -> bool {
        matches!(self.behaviour, PassesTests | FailsATest | HasNoTests | MiscountsTests | CrashesInTest)
    }
}
