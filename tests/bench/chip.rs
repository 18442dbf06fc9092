//! What a debugger and a program see of the F407.

use std::io::Write;

use crate::support::firmware::{Firmware, symbol};
use crate::support::rig::{Rig, eventually};
use crate::tools::{DEMCR, DHCSR, FLASH, HELLO, HOTPLUG, PCSR, UNDER_RESET};

const RCC_CSR: u32 = 0x4002_3874;
const USART2_SR: u32 = 0x4000_4400;
const RXNE: u32 = 1 << 5;

#[test]
fn dhcsr_reset_bit_clears_on_read() {
    let rig = Rig::start(&["f407"], &[]);
    assert_eq!(rig.read_words(HOTPLUG, &[DHCSR, DHCSR]), [0x0301_0000, 0x0101_0000]);
}

#[test]
fn pc_samples_need_trcena_and_move() {
    let rig = Rig::start(&["f407"], &[]);
    assert_eq!(rig.read_words(HOTPLUG, &[PCSR]), [0]);
    let samples = rig.read_words(&format!("{HOTPLUG} -w32 {DEMCR} 0x01000000"), &[PCSR; 30]);
    assert!(samples.iter().all(|pc| pc >> 16 == FLASH >> 16), "{samples:x?}");
    assert!(samples.iter().any(|&pc| pc != samples[0]), "{samples:x?}");
    assert_eq!(rig.read_words(&format!("{HOTPLUG} -halt"), &[PCSR]), [u32::MAX]);
    assert_eq!(rig.read_words(UNDER_RESET, &[DEMCR]), [0]);
}

#[test]
fn a_byte_of_shpr3_lasts_until_a_reset() {
    let rig = Rig::start(&["f407"], &[]);
    rig.poke(0xE000_ED23, &[0x40]);
    assert_eq!(rig.read_words(&format!("{HOTPLUG} -w8 0xE000ED20 0xA0"), &[0xE000_ED20]), [0x4000_00A0]);
    assert_eq!(rig.read_words(UNDER_RESET, &[0xE000_ED20]), [0]);
}

#[test]
fn reset_flags_pile_up_until_cleared() {
    let rig = Rig::running("f407", Firmware::new("watchdog_loop"));
    rig.wait_for_event(|event| event["cause"] == "watchdog");
    assert_eq!(rig.true_word(RCC_CSR), 0x2E00_0000);
    rig.boot(&Firmware::new("reset_loop"));
    rig.poke(RCC_CSR, &(1u32 << 24).to_le_bytes());
    eventually(|| (rig.true_word(RCC_CSR) == 0x1400_0000).then_some(())).unwrap();
    rig.wait_for_event(|event| event["cause"] == "software");
}

#[test]
fn a_crash_and_a_lockup_are_logged_and_visible() {
    let rig = Rig::running("f407", Firmware::new("crash"));
    let fault = rig.wait_for_event(|event| event["event"] == "fault");
    assert_eq!((&fault["exception"], &fault["cfsr"]), (&3.into(), &0x8200.into()));
    rig.boot(&Firmware::new("lockup"));
    rig.wait_for_event(|event| event["event"] == "lockup");
    assert_eq!(rig.read_words(HOTPLUG, &[DHCSR, DHCSR])[1], 0x0009_0000);
}

#[test]
fn an_interrupt_driven_program_runs_in_real_time_at_168_mhz() {
    let firmware = Firmware::new("irq_uart");
    let milliseconds = symbol(&firmware.elf(), "milliseconds");
    let rig = Rig::start(&["f407"], &[]);
    rig.download(&firmware);
    let started = std::time::Instant::now();
    rig.press_reset();
    rig.wait_for_text("168 MHz");
    rig.wait_for_more_lines(5);
    let (counted, elapsed) = (u128::from(rig.true_word(milliseconds)), started.elapsed().as_millis());
    // A busy host loses time, but a wrong clock would be out by a factor of ten.
    assert!(counted <= elapsed + 5 && counted > elapsed / 5, "{counted} ms in {elapsed}");
}

#[test]
fn sleep_blocks_hot_plug_unless_the_debug_clock_runs() {
    let rig = Rig::running("f407", Firmware::new("sleepy"));
    rig.wait_for_state("sleeping");
    rig.programmer(HOTPLUG).fails_with("No STM32 target found");
    rig.boot(&Firmware::new("sleepy").define("DEBUG_IN_SLEEP", "1"));
    rig.wait_for_state("sleeping");
    // A reading can fall in the moment that a tick wakes it.
    assert!((0..20).any(|_| rig.read_words(HOTPLUG, &[DHCSR])[0] >> 16 & 7 == 0b101));
}

#[test]
fn taken_swd_pins_yield_only_to_a_connect_under_reset() {
    let rig = Rig::running("f407", Firmware::new("swd_pins"));
    rig.wait_for_text("SWD pins");
    rig.wait_for_more_lines(1);
    rig.programmer(HOTPLUG).fails_with("No STM32 target found");
    let resets = rig.events_named("reset").len();
    rig.programmer("-c port=SWD mode=HWRSTPULSE").fails_with("No STM32 target found");
    assert_eq!(rig.events_named("reset").len(), resets + 1);
    rig.programmer(UNDER_RESET).succeeds_with("0x413");
}

#[test]
fn the_console_drops_output_while_closed() {
    let rig = Rig::running("f407", Firmware::new("hello"));
    rig.wait_for_text(HELLO);
    let console = rig.listen();
    assert!(console.next().starts_with("tick"));
    rig.press_reset();
    assert!((0..100).any(|_| console.next() == HELLO));
}

#[test]
fn a_debugger_read_takes_the_received_byte() {
    let rig = Rig::start(&["f407"], &[]);
    rig.wait_for_text("factory");
    let mut port = std::fs::File::options().write(true).open(rig.console(0)).unwrap();
    port.write_all(b"x").unwrap();
    eventually(|| (rig.true_word(USART2_SR) & RXNE != 0).then_some(())).unwrap();
    assert_eq!(rig.read_words(HOTPLUG, &[USART2_SR + 4, USART2_SR]), [b'x'.into(), 0xC0]);
    assert_eq!(rig.events_named("read_effect").len(), 1);
}
