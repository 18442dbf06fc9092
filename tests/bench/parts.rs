//! What sets the H743, the N657 and the G071 apart.

use crate::support::firmware::Firmware;
use crate::support::rig::Rig;
use crate::tools::{CPUID, FLASH, HELLO, HOTPLUG, UNDER_RESET};

const N6: &str = "-c port=SWD mode=HOTPLUG ap=1";
const N6_FLASH: u32 = 0x7000_0000;
const BOOTSR: u32 = 0x5600_8100;

fn n6_with_loader(rig: &Rig) -> String {
    let loader = rig.installed("STM32CubeProgrammer/bin/ExternalLoader/MX25UM51245G_STM32N6570-NUCLEO.stldr");
    std::fs::write(rig.dir().join("a.bin"), [7; 16]).unwrap();
    format!("{N6} -el {}", loader.strip_prefix(rig.dir()).unwrap().display())
}

#[test]
fn every_model_runs_a_program_from_ram() {
    for (model, server_args) in [("f407", ""), ("h743", ""), ("g071", ""), ("n657", "--apid 1")] {
        let rig = Rig::start(&[model], &[]);
        rig.run_from_ram(server_args, Firmware::new("hello").model(model));
        rig.wait_for_text(HELLO);
        rig.wait_for_more_lines(1);
        assert_eq!(rig.events_named("exec").last().unwrap()["memory"], "ram", "{model}");
    }
}

#[test]
fn a_sleeping_h743_reads_falsely_until_a_connect_under_reset() {
    let rig = Rig::running("h743", Firmware::new("sleepy"));
    rig.wait_for_state("sleeping");
    assert_eq!(rig.read_words(HOTPLUG, &[CPUID, FLASH]), [0x0101_0001; 2]);
    rig.programmer("-c port=SWD mode=HWRSTPULSE").succeeds_with("Device ID   : 0x001");
    assert_eq!(rig.read_words(UNDER_RESET, &[CPUID]), [0x411F_C271]);
}

#[test]
fn the_g071_has_no_fault_status() {
    let rig = Rig::running("g071", Firmware::new("crash"));
    rig.wait_for_event(|event| event["event"] == "fault");
    let words = rig.read_words(HOTPLUG, &[0xE000_ED04, 0xE000_ED28, 0xE000_ED2C]);
    assert_eq!([words[0] & 0x1FF, words[1], words[2]], [3, 0, 0]);
}

#[test]
fn a_word_with_ecc_takes_one_write() {
    let write = format!("{UNDER_RESET} --skipErase -w blank.bin 0x08010000");
    for (model, accepted) in [("h743", true), ("g071", false)] {
        let rig = Rig::start(&[model], &[]);
        std::fs::write(rig.dir().join("blank.bin"), [0xFF; 4]).unwrap();
        assert!(rig.programmer(&write).succeeded);
        assert_eq!(rig.programmer(&write).succeeded, accepted);
        assert_eq!(rig.events_named("reprogram").len(), 1);
        assert_eq!(rig.read_words(UNDER_RESET, &[0x0801_0000]).is_empty(), accepted);
    }
}

#[test]
fn the_n657_core_is_on_port_1_and_resets_into_its_rom() {
    let rig = Rig::start(&["n657"], &[]);
    rig.programmer(&format!("{HOTPLUG} -halt")).fails_with("0x486");
    rig.programmer(&format!("{UNDER_RESET} ap=1")).fails_with("No STM32 target found");
    rig.programmer("-c port=SWD mode=HWRSTPULSE ap=1 -halt -coreReg").succeeds_with("PC       = 0x18003A1A");
    assert_eq!(rig.read_words(N6, &[CPUID, BOOTSR, 0x5602_8278]), [0x411F_D221, 2, 1]);
}

#[test]
fn n657_external_flash_needs_the_loader() {
    let rig = Rig::start(&["n657"], &[]);
    let with_loader = n6_with_loader(&rig);
    rig.programmer(&format!("{N6} -w a.bin {N6_FLASH}")).fails_with("failed to download");
    rig.programmer(&format!("{with_loader} -w a.bin {N6_FLASH}")).succeeds_with("Erasing external memory sector 0");
    assert_eq!(rig.read_words(&with_loader, &[N6_FLASH]), [0x0707_0707]);
    assert!(rig.read_words(N6, &[N6_FLASH]).is_empty());
}

#[test]
fn in_flash_boot_the_loader_erases_nothing_and_costs_a_power_cycle() {
    let rig = Rig::start(&["n657"], &["flash-boot"]);
    assert_eq!(rig.read_words(N6, &[BOOTSR]), [0]);
    rig.programmer(&format!("{} -w a.bin {N6_FLASH}", n6_with_loader(&rig))).fails_with("failed to erase");
    assert!(rig.events_named("erase").is_empty() && rig.read_words(N6, &[CPUID]).is_empty());
}

#[test]
fn a_closed_n657_port_opens_only_with_a_power_cycle() {
    let rig = Rig::start(&["n657"], &[]);
    rig.run_from_ram("--apid 1", Firmware::new("close_port").model("n657"));
    rig.wait_for_text("tick");
    rig.press_reset();
    rig.programmer(&format!("{N6} -r32 {CPUID} 4")).fails_with("Rev Z");
    rig.power_cycle();
    assert_eq!(rig.read_words(N6, &[CPUID]), [0x411F_D221]);
}
