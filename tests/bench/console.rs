//! The console gives text only when the clocks, the pins and the baud rate are right.

use std::io::{Read, Write};
use std::time::Duration;

use serialport::SerialPort;
use stlink_witness_sim::Mishap;

use crate::support::cube::{BANNER, Bug, Cube};
use crate::support::firmware::{Firmware, symbol};
use crate::support::rig::{Rig, eventually};

const GPIOA_AFRL: u32 = 0x4002_0020;
const USART2: u32 = 0x4000_4400;

fn open(rig: &Rig, baud: u32) -> Box<dyn SerialPort> {
    let port = serialport::new(rig.console(0).to_str().unwrap(), baud).timeout(Duration::from_secs(20));
    // A process that another test is starting has a copy of our last handle, and its lock, until it executes.
    eventually(|| port.clone().open().ok()).unwrap()
}

/// The next bytes to arrive at this baud rate, after `prompt` has been done.
fn heard(rig: &Rig, baud: u32, len: usize, prompt: impl FnOnce()) -> Vec<u8> {
    let (mut port, mut bytes) = (open(rig, baud), vec![0; len]);
    prompt();
    port.read_exact(&mut bytes).unwrap();
    bytes
}

fn holds(bytes: &[u8], text: &str) -> bool {
    String::from_utf8_lossy(bytes).contains(text)
}

#[test]
fn text_needs_the_hosts_baud_rate_to_be_the_boards() {
    for (model, brr) in [("f407", USART2 + 8), ("g071", USART2 + 0x0C), ("h743", 0x4000_480C)] {
        let rig = Rig::start(&[model], &[]);
        rig.wait_for_text("factory");
        assert!(!holds(&heard(&rig, 57_600, 24, || ()), "tick"), "{model}");
        rig.poke_words(brr, &[(0, 2 * rig.true_word(brr))]);
        assert!(holds(&heard(&rig, 57_600, 40, || ()), "tick"), "{model}");
    }
}

#[test]
fn a_pin_in_another_function_sends_nothing() {
    let firmware = Firmware::new("hello");
    let (rig, milliseconds) = (Rig::running("f407", firmware.clone()), symbol(&firmware.elf(), "milliseconds"));
    let let_pass = |duration: u32| {
        let end = rig.true_word(milliseconds) + duration;
        eventually(|| (rig.true_word(milliseconds) > end).then_some(())).unwrap();
    };
    rig.wait_for_text("hello");
    rig.poke_words(GPIOA_AFRL, &[(0, 0x7800)]);
    let_pass(100);
    let lines = rig.events_named("console").len();
    let_pass(300);
    assert_eq!(rig.events_named("console").len(), lines);
    rig.poke_words(GPIOA_AFRL, &[(0, 0x7700)]);
    rig.wait_for_more_lines(1);
}

#[test]
fn typing_needs_the_rx_pin_and_the_baud_rate() {
    let rig = Rig::start(&["f407"], &[]);
    rig.wait_for_text("factory");
    let mut port = open(&rig, 9600);
    rig.poke_words(GPIOA_AFRL, &[(0, 0x8700)]);
    port.write_all(b"x").unwrap();
    rig.wait_for_more_lines(2);
    assert_eq!(rig.true_word(USART2), 0xC0);
    rig.poke_words(GPIOA_AFRL, &[(0, 0x7700)]);
    port.write_all(b"y").unwrap();
    rig.wait_for_word(USART2, 0xE0);
    assert_ne!(rig.true_word(USART2 + 4), u32::from(b'y'));
}

#[test]
fn text_is_logged_as_lost_while_the_probe_is_unplugged() {
    let rig = Rig::start(&["f407"], &[]);
    let latest_is_lost = || {
        rig.wait_for_more_lines(2);
        rig.events_named("console").last().unwrap()["lost"].as_bool().unwrap()
    };
    assert!(!latest_is_lost());
    rig.control().strike(rig.serial(0), Mishap::Unplug).unwrap();
    assert!(latest_is_lost());
    rig.control().mend(rig.serial(0)).unwrap();
    assert!(!latest_is_lost());
}

#[test]
fn a_wrong_crystal_value_garbles_the_banner() {
    let Some(cube) = Cube::with_bug(Bug::WrongCrystal) else { return };
    let cube = cube.banner();
    for (baud, is_readable) in [(115_200, false), (115_200 * 8 / 25, true)] {
        let rig = Rig::running_cube(&cube);
        rig.wait_for_text(BANNER);
        assert_eq!(holds(&heard(&rig, baud, BANNER.len(), || rig.press_reset()), "cube"), is_readable, "{baud}");
    }
}

#[test]
fn a_missing_clock_or_a_wrong_function_gives_no_banner() {
    for (bug, function) in [
        (Bug::UartClockOff, "UART_WaitOnFlagUntilTimeout"),
        (Bug::GpioClockOff, "HAL_Delay"),
        (Bug::WrongAlternate, "HAL_Delay"),
    ] {
        let Some(cube) = Cube::with_bug(bug).map(Cube::banner) else { return };
        let rig = Rig::running_cube(&cube);
        rig.wait_until_in(&cube, function);
        // A reset logs any text that still waits for its line end.
        rig.press_reset();
        assert!(!rig.events_named("console").iter().any(|event| event["text"].as_str().unwrap().contains("cube")));
    }
}
