//! The emulated core: one test for each shim, and a comparison with QEMU.

use std::process::{Command, Stdio};

use crate::support::firmware::Firmware;
use crate::support::rig::Rig;
use crate::tools::{FLASH, HOTPLUG, Lines, RAM, UNDER_RESET};

const CODE: u32 = FLASH + 0x100;
const HANDLER: u32 = FLASH + 0x80;
const STACK: u32 = RAM + 0x1000;
const STACKED_PC: u32 = STACK - 8;
const STACKED_XPSR: u32 = STACK - 4;
const SPIN: u16 = 0xE7FE;

/// Boots hand-assembled Thumb code. Every exception goes to a loop at `HANDLER`.
pub fn run_code(code: &[u16]) -> Rig {
    let rig = Rig::start(&["f407"], &["halt-outlasts-programmer"]);
    rig.programmer(&format!("{HOTPLUG} -halt")).succeeds_with("Core halted");
    rig.set_quirk("halt-outlasts-programmer", false);
    let vectors = [STACK, CODE | 1].into_iter().chain([HANDLER | 1; 14]);
    rig.poke(FLASH, &vectors.flat_map(u32::to_le_bytes).collect::<Vec<_>>());
    rig.poke(HANDLER, &SPIN.to_le_bytes());
    rig.poke(CODE, &code.iter().flat_map(|halfword| halfword.to_le_bytes()).collect::<Vec<_>>());
    // This also ends halting debug, so that `bkpt` faults.
    rig.power_cycle();
    rig
}

fn run_to_fault(code: &[u16]) -> Rig {
    let rig = run_code(code);
    rig.wait_for_event(|event| event["event"] == "fault");
    rig
}

#[test]
fn an_exception_in_an_it_block_stacks_the_it_bits() {
    // cmp r0, r0; it eq; udf 0
    let rig = run_to_fault(&[0x4280, 0xBF08, 0xDE00]);
    assert_eq!(rig.true_word(STACKED_XPSR) & 0x0600_FC00, 0x0800);
}

#[test]
fn a_call_to_an_even_address_stacks_the_target() {
    // movs r0, #0x40; blx r0
    let rig = run_to_fault(&[0x2040, 0x4780]);
    assert_eq!(rig.true_word(STACKED_PC), 0x40);
}

#[test]
fn a_breakpoint_with_no_debugger_stacks_its_own_address() {
    let rig = run_to_fault(&[0xBE00]);
    assert_eq!(rig.true_word(STACKED_PC), CODE);
}

#[test]
fn icsr_names_the_active_exception() {
    let rig = Rig::running("f407", Firmware::new("unhandled_irq"));
    rig.wait_for_text("unhandled interrupt");
    assert_eq!(rig.read_words(HOTPLUG, &[0xE000_ED04])[0] & 0x1FF, 22);
}

#[test]
fn a_program_can_read_dhcsr_and_the_itm() {
    // ldr r0, =DHCSR; ldr r1, [r0]; ldr r0, =ITM; ldr r0, [r0]; udf 0; then the literals
    let rig = run_to_fault(&[0x4802, 0x6801, 0x4802, 0x6800, 0xDE00, SPIN, 0xEDF0, 0xE000, 0x0000, 0xE000]);
    let stacked_r0 = STACK - 0x20;
    assert_eq!([rig.true_word(stacked_r0), rig.true_word(stacked_r0 + 4)], [1, 0x0301_0000]);
}

#[test]
fn lr_resets_to_all_ones() {
    let rig = Rig::start(&["f407"], &[]);
    rig.programmer(&format!("{UNDER_RESET} -coreReg")).succeeds_with("LR       = 0xFFFFFFFF");
}

#[test]
fn a_halt_ends_a_sleep() {
    // wfi; udf 0
    let rig = run_code(&[0xBF30, 0xDE00]);
    rig.wait_for_state("sleeping");
    rig.poke(0xE004_2004, &[1]);
    assert!(rig.events_named("fault").is_empty());
    rig.programmer(&format!("{HOTPLUG} shared -halt -run")).succeeds_with("Core run");
    rig.wait_for_event(|event| event["event"] == "fault");
}

/// The first line that the program prints on QEMU's STM32F405, whose second port is USART2.
fn first_line_on_qemu(firmware: &Firmware) -> String {
    let mut qemu = Command::new("qemu-system-arm")
        .args("-M netduinoplus2 -display none -monitor none -serial null -serial stdio -icount 0 -kernel".split(' '))
        .arg(firmware.elf())
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .expect("this test needs qemu-system-arm");
    let lines = Lines::of(qemu.stdout.take().unwrap());
    let line = std::panic::catch_unwind(move || lines.next());
    qemu.kill().unwrap();
    qemu.wait().unwrap();
    line.unwrap()
}

#[test]
fn library_code_under_interrupts_gives_qemus_checksum() {
    let builds = [("-O0", "1"), ("-O2", "2"), ("-Os", "1")]
        .map(|(level, tick)| Firmware::new("workload").flag(level).define("TICK", tick));
    let rigs = builds.clone().map(|firmware| Rig::running("f407", firmware));
    for (firmware, rig) in builds.iter().zip(rigs) {
        assert_eq!(rig.wait_for_text("checksum"), first_line_on_qemu(firmware), "{firmware:?}");
    }
}

#[test]
fn faults_leave_the_same_registers_as_on_qemu() {
    for fault in 1..=5 {
        let firmware = Firmware::new("faults").define("FAULT", &fault.to_string());
        let on_bench = Rig::running("f407", firmware.clone()).wait_for_text("CFSR");
        assert_eq!(on_bench, first_line_on_qemu(&firmware), "fault {fault}");
    }
}
