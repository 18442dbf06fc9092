//! Programs on ST's HAL run on the bench as they would on silicon, healthy or not.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::Command;

use crate::support::cube::{BANNER, Bug, Cube, LEVELS, Program};
use crate::support::firmware::symbol;
use crate::support::process::printed;
use crate::support::rig::{Rig, eventually};
use crate::tools::{DEMCR, HOTPLUG, PCSR};

const ICSR: u32 = 0xE000_ED04;

/// One test for each level of optimisation, of a function that takes the level.
macro_rules! at_each_level {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn o0() {
                super::$test(super::LEVELS[0]);
            }

            #[test]
            fn os() {
                super::$test(super::LEVELS[1]);
            }
        }
    )*};
}

at_each_level!(
    blinkies_blink_and_are_mostly_seen_outside_interrupts,
    consoles_echo,
    bugs_stop_where_they_would_on_silicon,
    a_loader_starts_its_application_unless_the_tick_is_lost,
);

impl Rig {
    pub fn running_cube(cube: &Cube) -> Rig {
        Rig::running_cubes(&[cube])
    }

    fn running_cubes(cubes: &[&Cube]) -> Rig {
        let rig = Rig::start(&["f407"], &[]);
        // The factory program must neither leave half a line, nor run on into the new code.
        rig.wait_for_text("factory");
        rig.set_powered(false);
        cubes.iter().for_each(|cube| rig.poke(cube.origin(), &std::fs::read(cube.bin()).unwrap()));
        rig.set_powered(true);
        rig
    }

    #[track_caller]
    fn wait_for_count(&self, cube: &Cube, variable: &str, least: u32) {
        let address = symbol(&cube.elf(), variable);
        let counted = || (self.true_word(address) >= least).then_some(());
        eventually(counted).unwrap_or_else(|| panic!("{variable} stands still in {cube:?}: {:x?}", self.core()));
    }

    /// Waits until the core is in `function`, inlined or not.
    #[track_caller]
    pub fn wait_until_in(&self, cube: &Cube, function: &str) {
        let elf = cube.elf();
        let found = eventually(|| {
            // A waiting core may rest at the same place after every tick, until a debugger looks.
            self.read_words(HOTPLUG, &[ICSR]);
            let core = self.core();
            let mut addr2line = Command::new("arm-none-eabi-addr2line");
            let names = printed(addr2line.arg("-fie").arg(&elf).arg(format!("{:#x}", core.pc)));
            names.lines().any(|name| name == function).then_some(())
        });
        assert!(found.is_some(), "{cube:?} is not in {function}: {:x?}", self.core());
    }
}

fn blinkies_blink_and_are_mostly_seen_outside_interrupts(level: &'static str) {
    const PENDSV: u32 = 14;
    for (program, idles_in) in [(Program::Blinky, 0), (Program::Freertos, 0), (Program::Threadx, PENDSV)] {
        let Some(cube) = Cube::new(program) else { return };
        let cube = cube.level(level).tim6_timebase();
        let rig = Rig::running_cube(&cube);
        rig.wait_for_count(&cube, "uwTick", 300);
        rig.wait_for_count(&cube, "blinks", 3);
        let reads = rig.read_words(&format!("{HOTPLUG} -w32 {DEMCR} 0x01000000"), &[PCSR, ICSR].repeat(40));
        let places: BTreeSet<u32> = reads.iter().copied().step_by(2).collect();
        let idle = reads.iter().skip(1).step_by(2).filter(|&icsr| icsr & 0x1FF == idles_in).count();
        assert!(places.len() >= 3 && idle >= 30, "{program:?}: {reads:x?}");
    }
}

fn consoles_echo(level: &'static str) {
    for (program, last_words) in [(Program::UartPoll, BANNER), (Program::Full, "ready")] {
        let Some(cube) = Cube::new(program) else { return };
        let rig = Rig::running_cube(&cube.level(level).banner());
        rig.wait_for_text(last_words);
        let console = rig.listen();
        std::fs::File::options().write(true).open(rig.console(0)).unwrap().write_all(b"is anybody there\n").unwrap();
        assert!((0..3).any(|_| console.next() == "is anybody there"));
    }
}

fn bugs_stop_where_they_would_on_silicon(level: &'static str) {
    for (bug, function, exception) in [
        (Bug::ErrorHandler, "Error_Handler", 0),
        (Bug::AssertFailed, "assert_failed", 0),
        (Bug::ConfigAssert, "xQueueGenericSend", 0),
        (Bug::MallocFailed, "vApplicationMallocFailedHook", 0),
        (Bug::StackOverflow, "vApplicationStackOverflowHook", 14),
        (Bug::Assert, "_exit", 0),
        (Bug::Abort, "_exit", 0),
        (Bug::Exit3, "_exit", 0),
        (Bug::Exit0, "_exit", 0),
        (Bug::PollsFlag, "start_sensors", 0),
        (Bug::WaitsForI2c, "start_sensors", 0),
        (Bug::LateCrash, "HardFault_Handler", 3),
    ] {
        let Some(cube) = Cube::with_bug(bug) else { return };
        let cube = cube.level(level).banner();
        let rig = Rig::running_cube(&cube);
        rig.wait_for_text(BANNER);
        rig.wait_until_in(&cube, function);
        assert!(eventually(|| (rig.core().exception == exception).then_some(())).is_some(), "{bug:?}");
        assert_eq!(rig.true_word(symbol(&cube.elf(), "blinks")), u32::from(bug == Bug::StackOverflow), "{bug:?}");
    }
    for (bug, exception) in [(Bug::NoSystickHandler, 15), (Bug::NoUartHandler, 54)] {
        let Some(cube) = Cube::with_bug(bug) else { return };
        let cube = cube.level(level).banner();
        let (rig, default_handler) = (Rig::running_cube(&cube), symbol(&cube.elf(), "Default_Handler"));
        rig.wait_for_text(BANNER);
        eventually(|| (rig.core().pc == default_handler).then_some(())).unwrap();
        assert_eq!(rig.core().exception, exception);
    }
    let Some(cube) = Cube::new(Program::Full) else { return };
    let cube = cube.level(level).bug(Bug::PllOff);
    Rig::running_cube(&cube).wait_until_in(&cube, "Error_Handler");
}

fn a_loader_starts_its_application_unless_the_tick_is_lost(level: &'static str) {
    let Some((loader, blinky)) = Cube::new(Program::Loader).zip(Cube::new(Program::Blinky)) else { return };
    let (loader, blinky) = (loader.level(level), blinky.level(level).banner().behind_loader());
    let start = |loader: &Cube, application: &Cube| {
        let rig = Rig::running_cubes(&[loader, application]);
        rig.wait_for_text(BANNER);
        rig
    };
    start(&loader, &blinky).wait_for_count(&blinky, "blinks", 3);

    let rig = start(&loader, &blinky.clone().bug(Bug::Crash));
    assert!(rig.wait_for_event(|event| event["event"] == "fault")["pc"].as_u64() > Some(blinky.origin().into()));

    let without_vtor = blinky.clone().bug(Bug::NoVtor);
    let rig = start(&loader, &without_vtor);
    rig.wait_for_count(&loader, "uwTick", 300);
    assert_eq!(rig.true_word(symbol(&without_vtor.elf(), "uwTick")), 0);

    let rig = start(&loader.bug(Bug::PrimaskLeftSet), &blinky);
    rig.wait_until_in(&blinky, "HAL_Delay");
    eventually(|| (rig.true_word(ICSR) == 0x0400_F800).then_some(())).unwrap();
    rig.programmer(&format!("{HOTPLUG} -coreReg")).succeeds_with("PRIMASK  = 0x01");
    assert_eq!(rig.true_word(symbol(&blinky.elf(), "uwTick")), 0);
}

#[test]
fn a_bugs_line_is_the_one_in_the_debug_information() {
    let Some(cube) = Cube::with_bug(Bug::Crash) else { return };
    let fault = Rig::running_cube(&cube).wait_for_event(|event| event["event"] == "fault");
    let address = format!("{:#x}", fault["pc"].as_u64().unwrap());
    let place = printed(Command::new("arm-none-eabi-addr2line").arg("-se").arg(cube.elf()).arg(address));
    let (file, line) = cube.bug_line();
    assert_eq!(place.trim_end(), format!("{file}:{line}"));
}

#[test]
fn a_program_that_sleeps_says_so_first() {
    let Some(cube) = Cube::new(Program::Sleeper) else { return };
    let rig = Rig::running_cube(&cube);
    rig.wait_for_text("ready");
    rig.wait_for_state("sleeping");
}

#[test]
fn an_empty_loop_keeps_its_tick() {
    let Some(cube) = Cube::new(Program::EmptyLoop) else { return };
    let rig = Rig::running_cube(&cube);
    rig.wait_for_count(&cube, "uwTick", 300);
    rig.wait_until_in(&cube, "main");
}
