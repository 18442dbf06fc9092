//! The flash controllers, worked by OpenOCD's own drivers and by firmware.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use stlink_witness_sim::Mishap;

use crate::openocd::OpenOcd;
use crate::support::firmware::{Firmware, symbol};
use crate::support::rig::Rig;
use crate::tools::{FLASH, HELLO};

const KB: usize = 1024;
const BANK_2: u32 = 0x0810_0000;

fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|at| (at % 251) as u8).collect()
}

impl Rig {
    fn image(&self, len: usize) -> PathBuf {
        self.file("image.bin", pattern(len))
    }

    fn halted_under_openocd(&self, model: &str, before: &str) -> OpenOcd {
        let mut openocd = self.stock_openocd(model, before);
        openocd.run("reset halt");
        openocd
    }

    fn flash_events(&self, name: &str) -> Vec<(u32, usize)> {
        let events = self.events_named(name).into_iter().filter(|event| event["memory"] == "flash");
        events.map(|it| (it["address"].as_u64().unwrap() as u32, it["bytes"].as_u64().unwrap() as usize)).collect()
    }
}

#[test]
fn the_stock_program_command_works_with_a_loader_and_without() {
    for model in ["f407", "h743", "h743g", "g071"] {
        for before in ["", "set WORKAREASIZE 0"] {
            let (rig, firmware) = (Rig::for_openocd(&[model], &[]), Firmware::new("hello").model(&model[..4]));
            let mut openocd = rig.stock_openocd(model, before);
            openocd.run(&format!("program {} verify reset", firmware.elf().display()));
            rig.wait_for_text(HELLO);
            let has_run_loader = rig.events_named("exec").iter().any(|exec| exec["memory"] != "flash");
            assert_eq!((has_run_loader, rig.flash_events("erase").len()), (before.is_empty(), 1), "{model}");
            assert!(!openocd.log().contains("mismatch"), "{}", openocd.log());

            let stop = symbol(&firmware.elf(), "put_char") & !1;
            openocd.run(&format!("halt; bp {stop} 2 hw; resume; wait_halt 20000"));
            assert_eq!(rig.core().pc, stop);
        }
    }
}

#[test]
fn a_large_image_is_written_and_checked_on_the_target_within_openocds_patience() {
    for (model, address, len) in [("f407", FLASH, 512 * KB), ("h743g", BANK_2, 512 * KB), ("g071", FLASH, 128 * KB)] {
        let rig = Rig::for_openocd(&[model], &[]);
        let (mut openocd, image) = (rig.halted_under_openocd(model, ""), rig.image(len));
        let written = openocd.run(&format!("flash write_image erase {} {address}", image.display()));
        let checked = openocd.run(&format!("verify_image_checksum {} {address}", image.display()));
        println!("{model}: {written}; {checked}");
        assert!(rig.true_bytes(address, len) == pattern(len));
        for name in ["erase", "write"] {
            assert_eq!(rig.flash_events(name).iter().map(|(_, bytes)| bytes).sum::<usize>(), len);
        }
    }
}

#[test]
fn measured_timing_keeps_the_controller_busy_and_slows_each_command() {
    let rig = Rig::start_with(&["f407"], &[], &["--engine", "openocd", "--timing", "measured"]);
    let (mut openocd, image) = (rig.halted_under_openocd("f407", ""), rig.image(32 * KB));
    for (command, milliseconds) in [
        ("flash erase_sector 0 0 1".to_owned(), 250),
        (format!("flash write_image {} {FLASH}", image.display()), 240),
        ("read_memory 0x20000000 32 8192".to_owned(), 60),
    ] {
        let started = Instant::now();
        openocd.run(&command);
        assert!(started.elapsed() > Duration::from_millis(milliseconds), "{command}");
    }
}

#[test]
fn protection_is_set_through_the_option_registers_and_taking_it_off_erases() {
    for (model, driver) in [("f407", "stm32f2x"), ("h743", "stm32h7x"), ("g071", "stm32l4x")] {
        let rig = Rig::for_openocd(&[model], &[]);
        let mut openocd = rig.halted_under_openocd(model, "");
        assert!(!openocd.run("flash info 0").contains(") protected"));
        let mut change_options = |command: &str| {
            openocd.run(command);
            rig.power_cycle();
            // The first access finds that the port has lost its power.
            let _ = openocd.attempt("read_memory 0xE000ED00 32 1");
            openocd.run("reset halt");
            (openocd.attempt("flash erase_sector 0 1 1").is_ok(), openocd.attempt("read_memory 0x08000000 32 1").ok())
        };
        let stack = Some(format!("{:#x}", rig.true_word(FLASH)));
        assert_eq!(change_options("flash protect 0 1 1 on"), (false, stack.clone()), "{model}");
        assert_eq!(change_options("flash protect 0 1 1 off"), (true, stack), "{model}");
        assert_eq!(change_options(&format!("{driver} lock 0")), (false, None), "{model}");
        assert_eq!(change_options(&format!("{driver} unlock 0")), (true, Some("0xffffffff".into())), "{model}");
    }
}

#[test]
fn a_mass_erase_takes_one_bank_and_a_wrong_key_jams_the_lock() {
    for (model, driver, keyr, kilobytes) in [
        ("f407", "stm32f2x", 0x4002_3C04, 1024),
        ("h743", "stm32h7x", 0x5200_2004, 1024),
        ("g071", "stm32l4x", 0x4002_2008, 128),
    ] {
        let rig = Rig::for_openocd(&[model], &[]);
        let (mut openocd, erase) = (rig.halted_under_openocd(model, ""), format!("{driver} mass_erase 0"));
        assert!(openocd.attempt(&format!("mww {keyr} 1")).is_err());
        assert!(openocd.attempt(&erase).is_err());
        openocd.run(&format!("reset halt; {erase}"));
        assert_eq!(rig.flash_events("erase").iter().map(|(_, bytes)| bytes).sum::<usize>(), kilobytes * KB);
    }
}

#[test]
fn a_second_write_spoils_an_h7_word_and_is_refused_by_a_g0() {
    for (model, is_taken) in [("h743", true), ("g071", false)] {
        let rig = Rig::for_openocd(&[model], &[]);
        let mut openocd = rig.halted_under_openocd(model, "");
        let write = format!("flash write_image {} 0x08010000", rig.image(32).display());
        openocd.run(&write);
        assert_eq!(openocd.attempt(&write).is_ok(), is_taken);
        assert_eq!(openocd.attempt("read_memory 0x08010000 32 1").is_err(), is_taken);
        assert_eq!(rig.events_named("reprogram").len(), 1);
        rig.control().strike(rig.serial(0), Mishap::EccError { address: FLASH + 0x40 }).unwrap();
        openocd.fails_with("read_memory 0x08000000 32 64", "0x08000040");
    }
}

#[test]
fn the_quirks_of_writing_reach_openocds_drivers() {
    const LEN: usize = 2 * KB;
    for model in ["f407", "h743", "g071"] {
        let rig = Rig::for_openocd(&[model], &["resume-ignored", "start-ignored"]);
        let (mut openocd, image) = (rig.halted_under_openocd(model, ""), rig.image(LEN));
        let write = format!("flash write_image erase {} {FLASH}", image.display());
        let wrong_bytes = || rig.true_bytes(FLASH, LEN).iter().zip(pattern(LEN)).filter(|(a, b)| *a != b).count();
        for (quirk, succeeds, wrong) in [
            ("write-ignored", true, LEN / 2..=LEN),
            ("write-corrupts", true, 1..=1),
            ("write-fails", false, LEN - 256..=LEN),
        ] {
            rig.set_quirk(quirk, true);
            assert_eq!(openocd.attempt(&write).is_ok(), succeeds, "{model} {quirk}: {}", openocd.log());
            assert!(wrong.contains(&wrong_bytes()), "{model} {quirk}");
            rig.set_quirk(quirk, false);
        }
        let writes = rig.flash_events("write").len();
        rig.set_quirk("write-waits", true);
        openocd.send(&write);
        crate::support::rig::eventually(|| rig.flash_events("write").get(writes).copied()).unwrap();
        assert!(wrong_bytes() > LEN / 2);
        rig.set_quirk("write-waits", false);
        assert_eq!((openocd.reply().map(drop), wrong_bytes()), (Ok(()), 0));

        openocd.run("reset halt");
        assert_eq!(rig.core().pc >> 20, 0x1FF, "the old program has the core");
        rig.set_quirk("secure-area", true);
        let last_bank = u32::from(model == "h743");
        assert!(openocd.attempt(&format!("flash erase_sector {last_bank} 0 last")).is_err());
    }
}

#[test]
fn firmware_writes_its_own_flash() {
    for (model, sector) in [("f407", 0x0801_0000), ("h743", 0x0802_0000), ("g071", 0x0801_0000)] {
        let rig = Rig::start(&[model], &[]);
        rig.poke(sector, &[0; 64]);
        rig.power_up_with(&Firmware::new("own_flash").model(model).bin());
        for line in ["erase done", "write done", "locked refused"] {
            rig.wait_for_text(line);
        }
        assert_eq!([28, 32].map(|offset| rig.true_word(sector + offset)), [0xF1A5_0007, u32::MAX]);
        assert_eq!(rig.flash_events("write"), [(sector, 32)]);
    }
}

#[test]
fn the_hal_writes_its_own_flash() {
    let Some(sdk) = crate::support::corpus().map(|corpus| corpus.join("sdk")) else { return };
    let own_headers = concat!("-I", env!("CARGO_MANIFEST_DIR"), "/sim/firmware/cube/Core/Inc");
    let headers =
        ["hal-f4/Inc", "cmsis-f4/Include", "cmsis-core/Include"].map(|it| format!("-I{}/{it}", sdk.display()));
    let sources = ["flash", "flash_ex"].map(|it| format!("{}/hal-f4/Src/stm32f4xx_hal_{it}.c", sdk.display()));
    let flags = headers.iter().chain(&sources).map(String::as_str);
    let flags = flags.chain([own_headers, "-DSTM32F407xx", "-Wno-unused-parameter"]);
    let rig = Rig::start_with(&["f407"], &[], &["--timing", "measured"]);
    rig.poke(0x0801_0000, &[0; 8]);
    rig.power_up_with(&flags.fold(Firmware::new("own_flash_hal"), Firmware::flag).bin());
    for line in ["erase 0", "write 0", "locked 1"] {
        rig.wait_for_text(line);
    }
    assert_eq!(rig.true_bytes(0x0801_0000, 8), [1, 2, 3, 4, 5, 6, 7, 0xFF]);
}
