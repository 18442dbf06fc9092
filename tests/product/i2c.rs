//! `i2c_transfer` through the chip's own block, held against what crossed the bench's bus.

use stlink_witness_sim::Mishap;

use crate::mishaps::trap;
use crate::named::DEMCR;
use crate::prelude::*;
use crate::support::cube::{Cube, Program};

const BOTH_LAYOUTS: [&str; 2] = ["f407", "g071"];
const I2C1: u32 = 0x4000_5400;
const READING: &str = "65 5a c0 7e ed 00 80 01";

/// A board that runs a program, and a server that may drive its bus.
pub struct Bus {
    pub session: Session,
    elf: std::path::PathBuf,
}

impl Bus {
    fn start(model: &str, flags: &[&str]) -> Bus {
        Bus::on(Rig::start(&[model], &[]), "i2c", model, flags)
    }

    pub fn on(rig: Rig, program: &str, model: &str, flags: &[&str]) -> Bus {
        let firmware = flags.iter().fold(Firmware::new(program).model(model), |firmware, flag| firmware.flag(flag));
        let bus = Bus::booting(rig, &firmware.bin(), firmware.elf());
        bus.session.rig.wait_for_event(|event| event["text"].as_str().is_some_and(|text| text.contains("i2c ready")));
        bus
    }

    fn booting(rig: Rig, image: &std::path::Path, elf: std::path::PathBuf) -> Bus {
        rig.set_powered(false);
        rig.poke(FLASH, &std::fs::read(image).unwrap());
        rig.set_powered(true);
        Bus { session: Session::on(rig, &[("STLINK_MCP_ALLOW", "i2c_transfer")]), elf }
    }

    #[track_caller]
    pub fn call(&mut self, arguments: Value) -> Value {
        self.session.call("i2c_transfer", arguments)
    }

    #[track_caller]
    fn scan(&mut self) -> Value {
        self.call(json!({"scan": true}))
    }

    #[track_caller]
    fn transfer(&mut self, address: u8, write: &str, read: usize) -> Value {
        self.call(json!({"address": address, "write_hex": write, "read_bytes": read}))
    }

    pub fn traffic(&self) -> Vec<String> {
        self.session.events("i2c").iter().map(|event| event["traffic"].as_str().unwrap().to_owned()).collect()
    }

    fn last_traffic(&self) -> String {
        self.traffic().pop().unwrap()
    }

    /// Without the data registers, which keep the last byte.
    fn registers(&self, model: &str) -> Vec<u32> {
        let offsets = (0..0x24).step_by(4).filter(|&offset| model != "f407" || offset != 0x10);
        offsets.map(|offset| self.session.word(I2C1 + offset)).collect()
    }

    fn count(&self, variable: &str) -> u32 {
        self.session.word(symbol(&self.elf, variable))
    }

    /// The program makes a whole round of its own transfers, and none has gone wrong so far.
    #[track_caller]
    fn goes_on(&self) {
        let (address, now) = (symbol(&self.elf, "rounds"), self.count("rounds"));
        let went_on = eventually(|| (self.session.word(address) >= now + 2).then_some(()));
        assert!(went_on.is_some(), "{:x?} after {:?}", self.session.core(), self.traffic().last());
        assert_eq!(self.count("mistakes"), 0, "{:#?}", self.session.events("console"));
    }
}

#[test]
fn it_is_off_until_allowed_and_checks_its_arguments_before_it_touches_the_board() {
    let mut session = Session::start("f407", &[]);
    assert!(!session.client.tools().iter().any(|tool| tool["name"] == "i2c_transfer"));
    session.call("i2c_transfer", json!({"scan": true})).failed("not_allowed").says("next_step", "STLINK_MCP_ALLOW");

    let mut bus = Bus::start("f407", &[]);
    for (arguments, field, text) in [
        (json!({}), "error", "`scan`, `address`"),
        (json!({"scan": true, "address": "0x50"}), "error", "exactly one"),
        (json!({"scan": true, "read_bytes": 1}), "error", "takes no"),
        (json!({"address": "0xEC"}), "next_step", "give 0x76"),
        (json!({"address": 0}), "error", "0x08 to 0x77"),
        (json!({"address": "0x150"}), "error", "7 bits"),
        (json!({"address": "0x50", "write_hex": "0"}), "error", "pairs of hex digits"),
        (json!({"address": "0x50", "write_hex": "00".repeat(257)}), "error", "the limit is 256"),
        (json!({"address": "0x50", "read_bytes": 257}), "error", "256"),
        (json!({"scan": true, "bus": "SPI1"}), "next_step", "I2C1, I2C2, I2C3"),
    ] {
        bus.call(arguments).failed("invalid_argument").says(field, text);
    }
    assert!(bus.session.events("halt").is_empty() && bus.traffic().is_empty());
}

#[test]
fn a_scan_finds_exactly_the_two_devices_and_the_firmwares_own_transfers_go_on() {
    for model in BOTH_LAYOUTS {
        let mut bus = Bus::start(model, &["-DPAUSE_MS=20"]);
        bus.goes_on();
        let scan = bus.scan().verified().has("devices", json!(["0x50", "0x76"])).has("count", 2).has("bus", "I2C1");
        scan.has("halted_during_call", true).has("core_after", "running");
        let calls: Vec<String> = bus.traffic().into_iter().filter(|traffic| traffic.split(' ').count() == 3).collect();
        let answer = |address| if [0x50, 0x76].contains(&address) { '+' } else { '-' };
        assert_eq!(calls, Vec::from_iter((0x08..=0x77).map(|at| format!("S {at:02x}w{} P", answer(at)))));
        bus.goes_on();
        bus.transfer(0x76, "d0", 1).verified().has("read_hex", "60");
        bus.goes_on();
    }
}

#[test]
fn reads_of_each_length_follow_a_repeated_start_and_leave_the_block_as_it_was() {
    for model in BOTH_LAYOUTS {
        let mut bus = Bus::start(model, &[]);
        let found = bus.registers(model);
        for count in [1, 2, 3, 4, 8] {
            let bytes = &READING[..3 * count - 1];
            bus.transfer(0x76, "f7", count).verified().has("read_hex", bytes).has("written_bytes", 1);
            // The older block clocks one more byte, after the device has let go.
            let extra = if model == "f407" { " ff-" } else { "" };
            let traffic = bus.last_traffic().replace(&format!("-{extra} P"), "- P");
            assert_eq!(traffic, format!("S 76w+ f7+ S 76r+ {}- P", bytes.replace(' ', "+ ")));
            assert_eq!(bus.registers(model), found);
        }
    }
}

#[test]
fn the_eeprom_keeps_what_is_written_and_is_read_whole() {
    for model in BOTH_LAYOUTS {
        let mut bus = Bus::start(model, &[]);
        let written = bus.transfer(0x50, "fc de ad be ef", 0).verified().has("written_bytes", 5);
        written.says("target_changes", "I2C1 device 0x50: written");
        assert_eq!(bus.last_traffic(), "S 50w+ fc+ de+ ad+ be+ ef+ P");
        bus.transfer(0x50, "00", 256).verified().has("read_hex", "ff ".repeat(252) + "de ad be ef");
        bus.transfer(0x50, "fd", 0).verified();
        bus.transfer(0x50, "", 2).verified().has("read_hex", "ad be");
        assert!(bus.last_traffic().starts_with("S 50r+ ad+ be-"));
    }
}

#[test]
fn a_nak_is_failed_and_names_the_byte() {
    for model in BOTH_LAYOUTS {
        let mut bus = Bus::start(model, &[]);
        let found = bus.registers(model);
        let absent = bus.transfer(0x51, "00", 1).failed("nak").says("error", "the address 0x51 (write)");
        assert!(!absent.has("nak_at_byte", 0).has("read_hex", "").to_string().contains("device 0x51"));
        bus.transfer(0x51, "", 2).failed("nak").says("error", "the address 0x51 (read)");
        for (write, byte, text) in [("f4 01 02 03 04", 4, "byte 4 of 5 (0x03)"), ("d0 58", 2, "byte 2 of 2 (0x58)")] {
            let refused = bus.transfer(0x76, write, 1).failed("nak").says("error", text).has("nak_at_byte", byte);
            refused.has("written_bytes", byte - 1).has("read_hex", "").says("target_changes", "may have been written");
            assert_eq!(bus.last_traffic(), format!("S 76w+ {}- P", write[..3 * byte - 1].replace(' ', "+ ")));
        }
        assert_eq!(bus.registers(model), found);
        bus.call(json!({"address": "0x76"})).verified();
    }
}

#[test]
fn a_bus_held_low_is_told_from_an_empty_one() {
    for model in BOTH_LAYOUTS {
        let mut bus = Bus::start(model, &["-DSECOND_BUS"]);
        let found = bus.registers(model);
        bus.scan().failed("invalid_argument").says("error", "I2C1, I2C2");
        bus.call(json!({"scan": true, "bus": 2})).verified().has("count", 0).has("bus", "I2C2");
        for (quirk, pin) in [("i2c-sda-low", "PB9 reads 0"), ("i2c-scl-low", "PB8 reads 0")] {
            bus.session.quirk(quirk, true);
            let held = bus.call(json!({"scan": true, "bus": "i2c1"})).failed("bus_stuck");
            held.says("error", "held low").says("error", pin).has("count", Value::Null);
            bus.session.quirk(quirk, false);
        }
        bus.call(json!({"address": "0x76", "write_hex": "d0", "read_bytes": 1, "bus": "I2C1"})).verified();
        assert_eq!(bus.registers(model), found);
    }
}

#[test]
fn an_empty_scan_counts_only_with_pins_for_it() {
    const GPIOB_OTYPER: u32 = 0x5000_0404;
    let mut bus = Bus::start("g071", &["-DSECOND_BUS"]);
    bus.session.poke(GPIOB_OTYPER, &[0; 4]);
    bus.call(json!({"scan": true, "bus": "I2C2"})).unverified("no two pins");
}

#[test]
fn a_block_that_is_off_between_transfers_is_turned_on_and_off_again_even_if_the_bus_sticks() {
    for model in BOTH_LAYOUTS {
        let mut bus = Bus::start(model, &["-DTURNS_OFF"]);
        let found = bus.registers(model);
        bus.transfer(0x76, "f7", 3).verified().has("read_hex", &READING[..8]);
        // Zeros that look acknowledged are no data.
        bus.session.quirk("i2c-sda-low", true);
        bus.transfer(0x76, "f7", 3).failed("bus_stuck").says("error", "PB9").has("read_hex", "");
        bus.session.quirk("i2c-sda-low", false);
        assert!(eventually(|| (bus.registers(model) == found).then_some(())).is_some());
    }
}

#[test]
fn a_line_that_sticks_during_a_read_gives_no_data_and_the_block_is_set_up_again() {
    for model in BOTH_LAYOUTS {
        let mut bus = Bus::on(Rig::start_with(&[model], &[], &["--timing", "measured"]), "i2c", model, &[]);
        let found = bus.registers(model);
        let id = bus.session.begin("i2c_transfer", json!({"address": "0x50", "read_bytes": 256}));
        bus.session.rig.wait_for_event(|event| event["register"].as_str().is_some_and(|name| name.ends_with("DR")));
        bus.session.quirk("i2c-scl-low", true);
        let result =
            bus.session.client.finish(id).failed("bus_stuck").says("error", "read from 0x50").has("read_hex", "");
        assert!(!result["target_changes"].to_string().contains("I2C1"), "{result:#}");
        bus.session.quirk("i2c-scl-low", false);
        assert!(eventually(|| (bus.registers(model) == found).then_some(())).is_some());
    }
}

#[test]
fn a_stretched_clock_is_waited_for_but_makes_a_last_ff_doubtful() {
    for model in BOTH_LAYOUTS {
        let mut bus = Bus::start(model, &[]);
        bus.transfer(0x76, "e3", 2).verified().has("read_hex", "66 4c");
        bus.transfer(0x76, "e3", 3).unverified("SMBus").has("read_hex", "66 4c ff");
    }
}

#[test]
fn it_needs_firmware_that_has_set_the_bus_up() {
    for model in BOTH_LAYOUTS {
        let mut bus = Bus::start(model, &["-DNO_PINS"]);
        bus.scan().failed("bus_not_set_up").says("error", "its pins");
        let second = json!({"scan": true, "bus": "I2C2"});
        bus.call(second.clone()).failed("bus_not_set_up").says("error", "I2C2: its clock is off");
        bus.session.rig.set_bits(if model == "f407" { 0x4002_3840 } else { 0x4002_103C }, 1 << 22);
        bus.call(second).failed("bus_not_set_up").says("error", "no speed").has("core_after", "running");
        assert!(bus.traffic().is_empty());
    }
}

#[test]
fn a_block_in_mid_transfer_is_refused_and_left_alone() {
    for (model, address, sign) in
        [("f407", "0x76", "SR1.ADDR"), ("f407", "0x51", "no stop"), ("g071", "0x76", "TXIS"), ("g071", "0x51", "NACKF")]
    {
        let mut bus = Bus::start(model, &[&format!("-DSTAYS_AFTER_CALLING={address}")]);
        eventually(|| (bus.count("rounds") > 0).then_some(())).unwrap();
        let found = bus.registers(model);
        bus.scan().failed("bus_in_use").says("error", sign).has("core_after", "running");
        assert_eq!(bus.registers(model), found);
        assert!(!bus.session.events("write").iter().any(|write| write["address"].as_u64().unwrap() >> 8 == 0x40_0054));
    }
}

#[test]
fn a_stop_flag_and_a_loaded_byte_that_the_program_has_yet_to_use_are_put_back() {
    let mut bus = Bus::start("g071", &[]);
    bus.session.poke(I2C1 + 4, &u32::to_le_bytes(0x76 << 1 | 1 << 13 | 1 << 25));
    eventually(|| (bus.traffic() == ["S 76w+ P"]).then_some(())).unwrap();
    bus.session.poke(I2C1 + 0x28, &[0xA5]);
    let found = bus.registers("g071");
    bus.transfer(0x76, "d0", 1).verified().has("read_hex", "60");
    assert_eq!(
        (bus.registers("g071"), bus.session.word(I2C1 + 0x18), bus.session.word(I2C1 + 0x28)),
        (found, 0x20, 0xA5)
    );
}

#[test]
fn a_halt_that_lands_in_a_transfer_waits_for_its_end() {
    for model in BOTH_LAYOUTS {
        // It is in a transfer for about two thirds of the time.
        let mut bus = Bus::start(model, &["-DPAUSE_MS=10"]);
        for _ in 0..4 {
            bus.transfer(0x76, "fa", 2).verified().has("read_hex", "7e ed");
        }
        bus.goes_on();
    }
}

#[test]
fn a_held_core_stays_at_its_stop_and_one_that_would_be_disturbed_is_refused() {
    let mut bus = Bus::start("f407", &["-DPAUSE_MS=20"]);
    let stop_at = |bus: &mut Bus, location: &str| {
        bus.session.call("run_until", json!({"elf_path": bus.elf, "location": location})).verified();
        bus.session.core().pc
    };
    let pc = stop_at(&mut bus, "delay_ms");
    bus.transfer(0x76, "d0", 1).verified().has("read_hex", "60");
    assert_eq!((bus.session.core().state.as_str(), bus.session.core().pc), ("halted", pc));
    let pc = stop_at(&mut bus, "i2c_receive");
    bus.scan().failed("bus_in_use").says("error", "ADDR");
    assert_eq!(bus.session.core().pc, pc);
    bus.session.call("release_probe", json!({})).verified();
    bus.goes_on();

    let firmware = Firmware::new("lockup");
    let mut bus = Bus::booting(Rig::start(&["f407"], &[]), &firmware.bin(), firmware.elf());
    bus.session.rig.wait_for_event(|event| event["event"] == "lockup");
    bus.scan().failed("lockup");
    assert!(bus.session.events("halt").is_empty());
}

fn with_watchdog(model: &str, quirks: &[&str]) -> Bus {
    Bus::on(Rig::start_with(&[model], quirks, &["--timing", "measured"]), "i2c", model, &["-DWATCHDOG"])
}

#[test]
fn a_watchdog_stands_still_during_the_halt_and_a_cancelled_scan_tidies_up() {
    let mut bus = with_watchdog("f407", &[]);
    let id = bus.session.begin("i2c_transfer", json!({"scan": true}));
    bus.session.rig.wait_for_event(|event| event["traffic"] == "S 10w- P");
    assert_eq!(bus.session.word(0xE004_2008), 3 << 11);
    bus.session.client.cut_short(id);
    assert!(!bus.traffic().contains(&"S 77w- P".to_owned()) && bus.traffic().iter().all(|it| it.ends_with('P')));
    bus.goes_on();
    assert!(!bus.session.events("reset").iter().any(|reset| reset["cause"] == "watchdog"));
    assert_eq!(bus.session.word(0xE004_2008), 0);
}

#[test]
fn the_answer_to_a_read_that_was_cancelled_is_not_taken_for_the_next_one_s() {
    about_st!();
    let mut bus = Bus::start("f407", &["-DPAUSE_MS=20"]);
    bus.transfer(0x76, "d0", 1).verified();
    let (control, serial) = (bus.session.rig.control(), bus.session.rig.serial(0).to_owned());
    let found = bus.session.word(DEMCR);
    // Among these steps is the read of the reset flags, which that of DEMCR follows.
    for steps in 46..56 {
        trap(&bus.session, steps, Mishap::Stall);
        let id = bus.session.begin("i2c_transfer", json!({"address": "0x76", "read_bytes": 1}));
        eventually(|| control.is_stalled(&serial).unwrap().then_some(())).unwrap();
        bus.session.client.cancel(id);
        // Its answer shows that the cancellation has been taken in.
        bus.session.client.tools();
        control.mend(&serial).unwrap();
        bus.session.call("board_state", json!({})).verified();
        assert_eq!(bus.session.word(DEMCR), found, "at step {steps}");
    }
}

#[test]
fn a_write_that_has_begun_is_finished_although_the_call_is_cancelled() {
    let mut bus = Bus::on(Rig::start_with(&["g071"], &[], &["--timing", "measured"]), "i2c", "g071", &[]);
    let found = bus.registers("g071");
    let id = bus.session.begin("i2c_transfer", json!({"address": "0x50", "write_hex": "00".repeat(40)}));
    bus.session.rig.wait_for_event(|event| event["address"] == I2C1 + 0x28);
    bus.session.client.cancel(id);
    bus.session.call("board_state", json!({})).verified().has("/core/state", "running");
    assert_eq!(bus.traffic(), [format!("S 50w+ {}P", "00+ ".repeat(40))]);
    assert_eq!(bus.registers("g071"), found);
}

#[test]
fn a_watchdog_that_cannot_be_stopped_is_fed_and_if_it_has_a_window_is_named() {
    const WINR: u32 = 0x4000_3010;
    let mut bus = with_watchdog("g071", &["dbgmcu-unclocked"]);
    bus.scan().verified().has("count", 2);
    bus.session.poke(WINR, &[0x80, 0, 0, 0]);
    bus.scan().failed("was_reset").says("error", "watchdog").says("next_step", "DBGMCU").has("count", Value::Null);
    bus.goes_on();
}

#[test]
fn sts_hal_goes_on_by_interrupt_polling_and_dma_around_our_transfers() {
    let Some(cube) = Cube::new(Program::I2c) else { return };
    let folder = tempfile::tempdir().unwrap();
    crate::support::unpack_svd(&crate::support::corpus().unwrap(), "STM32F407", folder.path());
    let rig = Rig::start_with(&["f407"], &[], &["--svd", folder.path().to_str().unwrap()]);
    let mut bus = Bus::booting(rig, &cube.bin(), cube.elf());
    eventually(|| (bus.count("rounds") > 0).then_some(())).unwrap();
    bus.scan().verified().has("devices", json!(["0x50", "0x76"]));
    for _ in 0..4 {
        bus.transfer(0x50, "80", 4).verified().has("read_hex", "66 72 6f 6d");
    }
    // In the handler with ADDR set, even a look at SR1 would make the HAL lose the flag.
    for location in ["I2C_Master_ADDR", "HAL_I2C_EV_IRQHandler", "I2C_DMAXferCplt"] {
        bus.session.call("run_until", json!({"elf_path": cube.elf(), "location": location})).verified();
        let looks = bus.session.events("read_effect").len();
        bus.scan().failed("bus_in_use");
        assert!(location == "I2C_DMAXferCplt" || bus.session.events("read_effect").len() == looks);
    }
    bus.session.call("release_probe", json!({})).verified();
    bus.goes_on();
}

#[test]
fn sts_own_file_describes_the_newer_block() {
    let Some(corpus) = crate::support::corpus() else { return };
    let folder = tempfile::tempdir().unwrap();
    crate::support::unpack_svd(&corpus, "STM32G071", folder.path());
    let mut bus =
        Bus::on(Rig::start_with(&["g071"], &[], &["--svd", folder.path().to_str().unwrap()]), "i2c", "g071", &[]);
    bus.transfer(0x76, "d0", 1).verified().has("read_hex", "60");
    bus.session.quirk("i2c-sda-low", true);
    bus.scan().failed("bus_stuck").says("error", "PB9 reads 0");
}

#[test]
fn a_core_that_does_not_go_on_under_a_kept_probe_is_noticed() {
    about_st!();
    for quirks in [&[][..], &["no-stlink-server"], &["no-stlink-server", "one-gdb-client"]] {
        let mut bus = Bus::on(Rig::start(&["f407"], quirks), "i2c", "f407", &["-DPAUSE_MS=20"]);
        let in_ram = Firmware::new("i2c").flag("-DPAUSE_MS=20").ram().elf();
        bus.session.call("run_firmware", json!({"elf_path": in_ram, "expect": "i2c ready", "keep_probe": true}));
        bus.transfer(0x76, "d0", 1).verified().has("gdb_server_held", true);
        bus.session.quirk("resume-ignored", true);
        let result = bus.session.client.call("i2c_transfer", json!({"address": 0x76, "read_bytes": 1}));
        // It is refused if the halt has landed in a transfer of the program's, which cannot end now.
        assert!(result["status"] != "verified", "{quirks:?}: {result:#}");
        assert_eq!(bus.session.core().state, "halted");
    }
}

#[test]
fn it_needs_no_stlink_server() {
    about_st!();
    let mut bus = Bus::on(Rig::start(&["f407"], &["no-stlink-server"]), "i2c", "f407", &["-DPAUSE_MS=20"]);
    bus.transfer(0x76, "d0", 1).verified().has("read_hex", "60").has("core_after", "running");
    assert_eq!(bus.session.word(0xE004_2008), 0);
    bus.goes_on();
}
