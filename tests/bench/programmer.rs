//! The stand-in for STM32_Programmer_CLI.

use crate::support::firmware::Firmware;
use crate::support::rig::Rig;
use crate::tools::{CPUID, FLASH, HELLO, HOTPLUG, UNDER_RESET};

#[test]
fn a_write_erases_only_the_sectors_it_touches_and_starts_nothing() {
    let rig = Rig::start(&["f407"], &[]);
    let (in_sector_1, in_sector_2) = (FLASH + 0x7FFC, FLASH + 0x8000);
    rig.poke(in_sector_1, &[1; 8]);
    let firmware = Firmware::new("hello").define("PADDING_KB", "20");
    rig.download(&firmware).succeeds_with("Erasing internal memory sectors [0 1]");
    assert_eq!([in_sector_1, in_sector_2].map(|address| rig.true_word(address)), [u32::MAX, 0x0101_0101]);

    let image = std::fs::read(firmware.bin()).unwrap();
    rig.programmer(&format!("{HOTPLUG} -u {FLASH} {} back.bin", image.len())).succeeds_with("Data read successfully");
    assert_eq!(std::fs::read(rig.dir().join("back.bin")).unwrap(), image);
    assert_eq!(rig.core().pc >> 24, 0x20, "the core is left in the flash loader");
    let entry = rig.true_word(FLASH + 4) & !1;
    rig.programmer("-c port=SWD mode=HWRSTPULSE -halt -coreReg").succeeds_with(&format!("PC       = 0x{entry:08X}"));
    rig.wait_for_text(HELLO);
}

#[test]
fn erases_take_lists_ranges_and_all() {
    let rig = Rig::start(&["f407"], &[]);
    rig.programmer(&format!("{UNDER_RESET} -e [3 5] -e 1 11")).succeeds_with("sectors [3 5]");
    let kilobytes: Vec<_> =
        rig.events_named("erase").iter().map(|erase| erase["bytes"].as_u64().unwrap() / 1024).collect();
    assert_eq!(kilobytes, [16, 64, 128, 16, 128]);
    rig.programmer(&format!("{UNDER_RESET} -e 12")).fails_with("failed to erase memory");
    rig.programmer(&format!("{UNDER_RESET} -e all")).succeeds_with("Mass erase successfully achieved");
    assert_eq!(rig.true_word(FLASH), u32::MAX);
}

#[test]
fn a_range_past_the_end_of_memory_fails_whole_and_ends_the_chain() {
    let rig = Rig::start(&["f407"], &[]);
    let run = rig.programmer(&format!("{HOTPLUG} -r32 0x2001FFFC 8 -r32 {CPUID} 4"));
    run.fails_with("failed to read the requested memory content");
    assert!(run.words().is_empty());
    rig.programmer(&format!("{HOTPLUG} -u 0x2F000000 4 none.bin")).fails_with("Data read failed");
    assert!(!rig.dir().join("none.bin").exists());
}

#[test]
fn a_halt_lasts_only_in_shared_or_normal_mode() {
    let rig = Rig::start(&["f407"], &[]);
    for (args, state) in [
        ("mode=HOTPLUG -halt", "running"),
        ("mode=NORMAL", "halted"),
        ("mode=UR", "running"),
        ("mode=HOTPLUG shared -coreReg", "halted"),
        ("mode=HOTPLUG shared -run", "running"),
    ] {
        assert!(rig.programmer(&format!("-c port=SWD {args}")).succeeded);
        assert_eq!(rig.core().state, state, "{args}");
    }
}

#[test]
fn probes_are_chosen_by_serial_unless_it_is_not_hex() {
    let rig = Rig::start(&["f407", "h743"], &[]);
    rig.programmer(&format!("{HOTPLUG} sn={}", rig.serial(1))).succeeds_with("0x450");
    rig.programmer(&format!("{HOTPLUG} sn=NONE")).succeeds_with("0x413");
    rig.programmer(&format!("{HOTPLUG} sn=AB12")).fails_with("Wrong parameter: sn=ab12");
}

#[test]
fn clocks_round_down_and_jtag_needs_wiring() {
    let rig = Rig::start(&["f407", "h743"], &[]);
    rig.programmer(&format!("{HOTPLUG} freq=1000")).succeeds_with("SWD freq    : 950 KHz");
    rig.programmer("-c port=JTAG mode=HOTPLUG").succeeds_with("JTAG freq   : 9000 KHz");
    rig.programmer("-c port=JTAG mode=HOTPLUG index=1").fails_with("No STM32 target found");
}

#[test]
fn an_unknown_option_is_refused_before_anything_is_done() {
    let rig = Rig::start(&["f407"], &[]);
    for args in ["-readall", "speedy=1", "-r32 0x20000000", "-ob RDP=0xCC"] {
        rig.programmer(&format!("{UNDER_RESET} {args}")).fails_with("does not take");
    }
    assert!(rig.events_named("reset").is_empty());
}
