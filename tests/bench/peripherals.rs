//! The peripherals: all through ST's HAL, and each by its registers.

use crate::support::cube::{Cube, Program};
use crate::support::rig::{F407_SVD, Rig, eventually};
use crate::tools::{HOTPLUG, RAM, UNDER_RESET};

const AHB1ENR: u32 = 0x4002_3830;
const AHB2ENR: u32 = 0x4002_3834;
const APB1RSTR: u32 = 0x4002_3820;
const APB1ENR: u32 = 0x4002_3840;
const APB2ENR: u32 = 0x4002_3844;
const TIM6: u32 = 0x4000_1000;

/// A board whose core is halted at its reset, so that only the test touches its registers.
fn halted(model: &str) -> Rig {
    let rig = Rig::start(&[model], &["halt-outlasts-programmer"]);
    rig.programmer(&format!("{UNDER_RESET} -halt")).succeeds_with("Core halted");
    assert_eq!(rig.core().state, "halted");
    rig
}

/// The same, with one clock started.
fn f407_with_clock(register: u32, bit: u32) -> Rig {
    let rig = halted("f407");
    rig.set_bits(register, 1 << bit);
    rig
}

impl Rig {
    /// Writes registers at their offsets from `base`, in order.
    pub fn poke_words(&self, base: u32, words: &[(u32, u32)]) {
        words.iter().for_each(|(offset, word)| self.poke(base + offset, &word.to_le_bytes()));
    }

    #[track_caller]
    pub fn wait_for_word(&self, address: u32, word: u32) {
        let has_come = eventually(|| (self.true_word(address) == word).then_some(())).is_some();
        assert!(has_come, "{address:#x} holds {:#x}", self.true_word(address));
    }
}

#[test]
fn the_hal_can_use_every_peripheral() {
    let Some(cube) = Cube::new(Program::Peripherals) else { return };
    let rig = Rig::running_cube(&cube);
    for line in [
        "gpio 1 0 1",
        "timer 4",
        "adc 2048 1501 128",
        "spi loop",
        "dma copied and sent",
        "crc df8a8a2b",
        "rng varies",
        "rtc 24-3-1 0:0:0 day 5",
        "can 123 5 frame, 0 left",
        "done",
    ] {
        assert_eq!(rig.wait_for_text(&line[..3]), line);
    }
}

#[test]
fn a_block_is_dead_without_its_clock_and_forgets_in_its_reset() {
    let (rig, prescaler) = (halted("f407"), TIM6 + 0x28);
    rig.poke(prescaler, &[5]);
    rig.set_bits(APB1ENR, 1 << 4);
    assert_eq!(rig.true_word(prescaler), 0);
    rig.poke(prescaler, &[7]);
    rig.poke(APB1ENR, &[0]);
    assert_eq!(rig.true_word(prescaler), 0);
    rig.set_bits(APB1ENR, 1 << 4);
    assert_eq!(rig.true_word(prescaler), 7);
    rig.poke_words(APB1RSTR, &[(0, 1 << 4), (0, 0)]);
    assert_eq!(rig.true_word(prescaler), 0);
}

#[test]
fn a_timer_counts_and_pends_its_interrupt() {
    for (model, enable, irq) in [("f407", APB1ENR, 54), ("h743", 0x5802_44E8, 54), ("g071", 0x4002_103C, 17)] {
        let rig = halted(model);
        rig.set_bits(enable, 1 << 4);
        // PSC, ARR, DIER, and one pulse.
        rig.poke_words(TIM6, &[(0x28, 999), (0x2C, 99), (0x0C, 1), (0, 0b1001)]);
        rig.wait_for_word(0xE000_E200 + irq / 32 * 4, 1 << (irq % 32));
        assert_eq!([0, 0x10, 0x24].map(|offset| rig.true_word(TIM6 + offset)), [0b1000, 1, 0], "{model}");
    }
}

#[test]
fn a_frozen_timer_waits_for_the_core_and_another_meets_its_compare_value() {
    let (rig, tim2) = (f407_with_clock(APB1ENR, 4), 0x4000_0000);
    rig.start_clock_of_tim2();
    rig.set_bits(0xE004_2008, 1 << 4);
    rig.poke(TIM6, &[1]);
    rig.poke_words(tim2, &[(0x38, 320_000), (0, 1)]);
    rig.wait_for_word(tim2 + 0x10, 1 << 2);
    assert!(rig.true_word(tim2 + 0x24) >= 320_000);
    assert_eq!([rig.true_word(TIM6 + 0x10), rig.true_word(TIM6 + 0x24)], [0, 0]);
}

#[test]
fn pins_read_their_outputs_and_pull_ups() {
    let (rig, gpiod) = (f407_with_clock(AHB1ENR, 3), 0x4002_0C00);
    // Pins 0 and 1 are outputs, 2 is pulled up, and 3 is an input that ODR cannot move.
    rig.poke_words(gpiod, &[(0, 0b0101), (0x0C, 1 << 4), (0x18, 0b1011), (0x18, 1 << 16)]);
    assert_eq!([0x10, 0x14, 0x18].map(|offset| rig.true_word(gpiod + offset)), [0b0110, 0b1010, 0]);
}

#[test]
fn the_adc_converts_its_reference_when_started() {
    let (rig, adc) = (f407_with_clock(APB2ENR, 8), 0x4001_2000);
    rig.poke_words(adc, &[(0x34, 17), (8, 1)]);
    assert_eq!(rig.true_word(adc), 0);
    rig.set_bits(adc + 8, 1 << 30);
    assert_eq!(rig.read_words(HOTPLUG, &[adc, adc + 0x4C, adc]), [0x12, 1501, 0x10]);
}

#[test]
fn the_spi_receives_what_it_sends_while_it_is_on() {
    let (rig, spi) = (f407_with_clock(APB2ENR, 12), 0x4001_3000);
    rig.poke_words(spi, &[(0x0C, 0x11), (0, 0x44), (0x0C, 0x15A)]);
    assert_eq!(rig.read_words(HOTPLUG, &[spi + 8, spi + 0x0C, spi + 8]), [3, 0x5A, 2]);
}

#[test]
fn dma_copies_memory_but_cannot_reach_the_coupled_ram() {
    let (rig, dma) = (f407_with_clock(AHB1ENR, 22), 0x4002_6400);
    rig.poke(RAM, b"copy me");
    for (stream, target) in [(0, RAM + 0x100), (1, 0x1000_0000)] {
        rig.poke_words(dma + 0x10 + 0x18 * stream, &[(4, 7), (8, RAM), (0x0C, target), (0, 0x681)]);
    }
    // The first is half and wholly complete, and the second has an error.
    rig.wait_for_word(dma, 0x30 | 8 << 6);
    assert_eq!(rig.true_bytes(RAM + 0x100, 7), b"copy me");
    assert_eq!(rig.true_word(0x1000_0000), 0);
}

#[test]
fn the_crc_is_that_of_mpeg_2() {
    let (rig, crc) = (f407_with_clock(AHB1ENR, 12), 0x4002_3000);
    rig.poke_words(crc, &[(0, 1), (8, 1), (0, 0x1234_5678)]);
    assert_eq!(rig.true_word(crc), 0xDF8A_8A2B);
}

#[test]
fn random_numbers_come_once_the_generator_is_on() {
    let (rig, rng) = (f407_with_clock(AHB2ENR, 6), 0x5006_0800);
    assert_eq!(rig.true_word(rng + 4), 0);
    rig.poke(rng, &[4]);
    let words = rig.read_words(HOTPLUG, &[rng + 4, rng + 8, rng + 8]);
    assert!(words[0] == 1 && words[1] != words[2], "{words:x?}");
}

#[test]
fn the_calendar_needs_its_key_and_outlasts_a_reset() {
    let (rig, rtc) = (halted("f407"), 0x4000_2800);
    rig.set_bits(0x4002_3870, 0x8101);
    let last_second_of_2025 = [(0x0C, 0x80), (0, 0x23_5959), (4, 0x25_7231), (0x0C, 0)];
    rig.poke_words(rtc, &last_second_of_2025);
    assert_eq!(rig.true_word(rtc + 4), 0x2101);
    rig.poke_words(rtc, &[(0x24, 0xCA), (0x24, 0x53)]);
    rig.poke_words(rtc, &last_second_of_2025);
    rig.press_reset();
    rig.wait_for_word(rtc + 4, 0x26_8101);
}

#[test]
fn can_loops_back_the_frames_that_pass_a_filter() {
    let (rig, can) = (f407_with_clock(APB1ENR, 25), 0x4000_6400);
    rig.poke(can, &[1]);
    assert_eq!(rig.true_word(can + 4), 1);
    // Loop-back, and a list of 16-bit identifiers for the second FIFO.
    rig.poke_words(can, &[(0x1C, 1 << 30), (0x204, 1), (0x214, 1), (0x244, 0x55 << 21), (0x21C, 1), (0, 0)]);
    rig.poke_words(can + 0x180, &[(4, 1), (8, 0xAB), (0, 0x54 << 21 | 1), (0, 0x55 << 21 | 1)]);
    assert_eq!([0x0C, 0x10, 0x1C0, 0x1C8].map(|offset| rig.true_word(can + offset)), [0, 1, 0x55 << 21, 0xAB]);
}

#[test]
fn a_semaphore_is_freed_only_by_its_owner() {
    let (rig, hsem) = (halted("h743"), 0x5802_6400);
    rig.set_bits(0x5802_44E0, 1 << 25);
    rig.poke_words(hsem, &[(0, 0x8000_0301), (0, 0x8000_0302), (0, 0x302)]);
    assert_eq!(rig.true_word(hsem), 0x8000_0301);
    rig.poke_words(hsem, &[(0, 0x301)]);
    assert_eq!(rig.read_words(HOTPLUG, &[hsem, hsem + 0x80, hsem, hsem + 0x108]), [0, 0x8000_0300, 0x8000_0300, 1]);
}

#[test]
fn the_install_says_which_blocks_act_and_names_their_interrupts() {
    let rig = Rig::start(&["f407"], &[]);
    let marker = std::fs::read_to_string(rig.installed("stlink-witness-simulated")).unwrap();
    let number = |word: &str| u32::from_str_radix(word.strip_prefix("0x").unwrap(), 16).unwrap();
    let rows = marker.lines().filter(|line| !line.starts_with('#'));
    let rows: Vec<[u32; 3]> =
        rows.map(|row| row.split(' ').map(number).collect::<Vec<_>>().try_into().unwrap()).collect();
    let acts = |device, address| rows.iter().any(|&[id, start, end]| id == device && (start..end).contains(&address));
    assert!(rows.contains(&[0x413, 0x4000_4400, 0x4000_4800]) && acts(0x486, 0x5200_101C));
    assert!(!acts(0x413, 0x4000_5C14) && !acts(0x460, 0x4001_3000));
    let svd = std::fs::read_to_string(rig.installed(F407_SVD)).unwrap();
    assert!(svd.contains("<interrupt><name>TIM6_DAC</name><value>54</value></interrupt>"));
}
