//! The debug port, as real OpenOCD finds it.

use std::process::Command;

use stlink_witness_sim::Mishap;

use crate::openocd::{HALT, RUN, bare_target};
use crate::support::firmware::{Firmware, symbol};
use crate::support::rig::{Rig, eventually};
use crate::tools::{CPUID, DEMCR, DHCSR, FLASH, PCSR, RAM};

const AIRCR: u32 = 0xE000_ED0C;
const DFSR: u32 = 0xE000_ED30;
const SYSRESETREQ: u32 = 0x05FA_0004;
const S_RESET_ST: u32 = 1 << 25;
const PC: u32 = 15;

#[test]
fn several_openocds_each_find_their_board_and_change_nothing_by_looking() {
    let rig = Rig::for_openocd(&["f407", "h743", "g071", "n657"], &[]);
    assert_eq!(rig.setting("STLINK_MCP_ENGINE"), "openocd");
    let parts = [(0, 0xE004_2000, 0x413), (0, 0x5C00_1000, 0x450), (0, 0x4001_5800, 0x460), (1, 0x4400_1000, 0x486)];
    let mut all: Vec<_> = (0..4).map(|board| rig.openocd(board, &bare_target(parts[board].0))).collect();
    for (openocd, (_, address, id)) in all.iter_mut().zip(parts) {
        assert_eq!((openocd.read(address) & 0xFFF, openocd.read(CPUID) >> 24), (id, 0x41));
        assert!(openocd.attempt("read_memory 0xA0000000 32 1").is_err());
        assert_eq!([0, 1].map(|_| openocd.read(DHCSR) & S_RESET_ST), [S_RESET_ST, 0]);
        assert!(openocd.log().contains("Target voltage: 3.3"), "{}", openocd.log());
    }
    drop(all);
    assert!(rig.events().iter().all(|event| event["event"] == "console" || event["event"] == "exec"));
}

#[test]
fn a_probe_has_one_user_and_a_killed_one_leaves_the_core_as_it_is() {
    let rig = Rig::for_openocd(&["f407"], &[]);
    let mut first = rig.bare_openocd(0, "");
    first.write(DHCSR, HALT);
    rig.bare_openocd(0, "").fails_with("version", "already used");
    drop(first);
    assert_eq!(rig.bare_openocd(0, "").read(DHCSR) & 0xF_FFFF, 0x3_0003);
    let write = &rig.events_named("write")[0];
    assert_eq!((&write["address"], &write["value"]), (&DHCSR.into(), &HALT.into()));
}

#[test]
fn accesses_have_three_widths_and_a_bus_error_fails_only_its_own() {
    let rig = Rig::for_openocd(&["f407"], &[]);
    let mut openocd = rig.bare_openocd(0, "");
    openocd.run("mww 0x20001000 0x11223344; mwb 0x20001001 0xAA; mwh 0x20001002 0xBBCC");
    assert_eq!(rig.true_word(RAM + 0x1000), 0xBBCC_AA44);
    assert_eq!(openocd.run("read_memory 0x20001001 8 3"), "0xaa 0xcc 0xbb");
    openocd.fails_with("read_memory 0x2001FFF8 32 4", "0x20020000");
    assert_eq!(openocd.run("read_memory 0x1FFF7A22 16 1"), "0x400");
    openocd.read(0x4000_4404);
    assert_eq!(rig.events_named("read_effect").len(), 1);
}

#[test]
fn core_registers_are_written_and_a_masked_step_stays_out_of_handlers() {
    let rig = Rig::running_for_openocd("f407", Firmware::new("stops"));
    rig.wait_for_text("ready to stop");
    let mut openocd = rig.bare_openocd(0, "");
    openocd.run("mww 0x20001000 0xBF00BF00 4; mww 0xE000EDFC 1; mww 0xE000EDF0 0xA05F0001");
    openocd.write(AIRCR, SYSRESETREQ);
    assert_eq!((openocd.read(DFSR), openocd.register(PC)), (8, rig.true_word(FLASH + 4) & !1));
    for (selector, value) in
        [(3, 0x1234), (18, RAM + 0x800), (20, 0x0000_4000), (33, 1 << 31), (95, 7), (PC, RAM + 0x1000)]
    {
        openocd.set_register(selector, value);
        assert_eq!(openocd.register(selector), value, "{selector}");
    }
    // Pends SysTick.
    openocd.write(0xE000_ED04, 1 << 26);
    openocd.write(DHCSR, HALT | 8);
    openocd.write(DHCSR, RUN | 8 | 4);
    assert_eq!((openocd.register(PC), openocd.read(DHCSR) & 0xF), (RAM + 0x1002, 0xF));
    openocd.write(DHCSR, HALT);
    openocd.write(DHCSR, RUN | 4);
    assert_eq!(rig.core().exception, 15);
}

#[test]
fn a_sleeping_f407_is_reached_only_under_reset() {
    let rig = Rig::running_for_openocd("f407", Firmware::new("sleepy").define("SILENT", "1"));
    rig.wait_for_state("sleeping");
    eventually(|| rig.bare_openocd(0, "").attempt("version").err().filter(|log| log.contains("unable to connect")))
        .unwrap();
    let mut openocd = rig.bare_openocd(0, "reset_config connect_assert_srst");
    assert_eq!([0, 1].map(|_| openocd.read(DHCSR) & S_RESET_ST), [S_RESET_ST; 2]);
    assert_eq!(rig.core().state, "in reset");
    openocd.write(DHCSR, RUN);
    openocd.write(DEMCR, 1 << 24 | 1);
    openocd.run("adapter deassert srst");
    openocd.wait_for_halt();
    assert_eq!(rig.core().pc, rig.true_word(FLASH + 4) & !1);
    assert_eq!(rig.events_named("reset").iter().filter(|reset| reset["cause"] == "pin").count(), 1);
}

#[test]
fn a_new_pc_ends_a_lockup() {
    let rig = Rig::running_for_openocd("f407", Firmware::new("lockup"));
    rig.wait_for_state("locked up");
    let mut openocd = rig.bare_openocd(0, "");
    assert_eq!(openocd.read(DHCSR) >> 19 & 1, 1);
    openocd.run("mww 0x20001000 0xE7FEE7FE; mww 0xE000EDFC 0x1000000");
    openocd.write(DHCSR, HALT);
    openocd.set_register(PC, RAM + 0x1000);
    openocd.write(DHCSR, RUN);
    assert_eq!((openocd.read(PCSR), rig.core().state), (RAM + 0x1000, "running".into()));
    assert_ne!(openocd.read(0xE000_ED28), 0);
}

#[test]
fn a_board_that_lost_power_or_its_cable_fails_until_it_is_back() {
    let rig = Rig::for_openocd(&["g071"], &[]);
    let mut openocd = rig.bare_openocd(0, "");
    openocd.read(CPUID);
    rig.set_powered(false);
    assert!(openocd.attempt("read_memory 0xE000ED00 32 1").is_err());
    rig.set_powered(true);
    openocd.read(CPUID);
    rig.control().set_trap(rig.serial(0), 1, Mishap::Unplug).unwrap();
    openocd.read(CPUID);
    assert!(openocd.attempt("read_memory 0xE000ED00 32 1").is_err());
    assert!(!rig.installed("usb-devices/1-1").exists());
    rig.control().mend(rig.serial(0)).unwrap();
    rig.set_powered(false);
    rig.bare_openocd(0, "").fails_with("version", "Target voltage: 0.0");
}

#[test]
fn quirks_deceive_openocd_too() {
    const AXI_RAM: u32 = 0x2400_4000;
    let rig = Rig::for_openocd(&["h743"], &["stale-dcache", "reset-ignored", "resume-ignored", "load-ignored"]);
    let mut openocd = rig.bare_openocd(0, "");
    openocd.read(AXI_RAM);
    rig.poke(AXI_RAM, &[1]);
    assert_eq!(openocd.read(AXI_RAM), 0);
    openocd.run("chip.dap apcsw 0x08000000 0x08000000");
    openocd.write(AXI_RAM, 2);
    assert_eq!(openocd.read(AXI_RAM), 1);
    openocd.write(DHCSR, HALT);
    openocd.write(DHCSR, RUN);
    openocd.write(AIRCR, SYSRESETREQ);
    openocd.run("adapter assert srst; adapter deassert srst");
    assert_eq!((rig.core().state, rig.events_named("reset").len()), ("halted".into(), 0));
    rig.set_quirk("same-word", true);
    assert_eq!(openocd.read(CPUID), 0x0101_0001);
    rig.set_quirk("stuck-probe", true);
    assert!(openocd.attempt("read_memory 0xE000ED00 32 1").is_err());
}

#[test]
fn gdb_loads_breaks_watches_and_steps_through_openocd() {
    for model in ["f407", "h743", "g071", "n657"] {
        let (rig, elf) = (Rig::for_openocd(&[model], &[]), Firmware::new("stops").model(model).ram().elf());
        let port = rig.setting("STLINK_MCP_GDB_PORT");
        let core = "target create chip.cpu cortex_m -dap chip.dap -ap-num 1; reset_config none";
        let mut openocd = match model {
            "n657" => rig.bare_openocd(1, &format!("{core}; chip.cpu configure -gdb-port {port}")),
            _ => rig.stock_openocd(model, &format!("gdb_port {port}; gdb_memory_map disable")),
        };
        openocd.run("version");
        let stack = format!("set $sp = *(unsigned *){}", symbol(&elf, "vectors"));
        // The first revision of the breakpoint unit does not reach RAM.
        let first = if matches!(model, "f407" | "g071") { "break twice" } else { "hbreak twice" };
        let commands = ["monitor reset halt", "load", &stack, first, "continue", "delete", "watch marks"];
        let commands = commands.into_iter().chain(["continue", "delete", "break send", "continue", "next", "bt"]);
        let output = Command::new(rig.installed("GNU-tools-for-STM32/bin/arm-none-eabi-gdb"))
            .args(["-nx", "-q", "-batch", "-ex", &format!("target extended-remote 127.0.0.1:{port}")])
            .args(commands.flat_map(|command| ["-ex", command]))
            .arg(&elf)
            .output()
            .unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        for expected in ["Breakpoint 1, twice", "New value = 1", "Breakpoint 3, send", "bits.busy++", "in main"] {
            assert!(text.contains(expected), "{model} lacks {expected}:\n{text}\n{}", openocd.log());
        }
    }
}

#[test]
fn swo_gives_itm_packets_only_when_it_is_set_up_rightly() {
    for (model, object, hz) in [("f407", "stm32f4x.tpiu", 16_000_000), ("h743", "stm32h7x.swo", 64_000_000)] {
        let packets: Vec<u8> = b"itm tick".iter().flat_map(|&byte| [3 << 3 | 1, byte]).collect();
        for (stated_hz, is_right) in [(hz, true), (hz / 8 * 9, false)] {
            // A board for each, as OpenOCD listens before it has changed the rate that the last one left.
            let rig = Rig::running_for_openocd(model, Firmware::new("itm").define("ITM_PORT", "3"));
            let (mut openocd, file) = (rig.stock_openocd(model, ""), rig.file("swo", ""));
            let options = format!("-protocol uart -traceclk {stated_hz} -pin-freq 2000000 -output {}", file.display());
            openocd.run(&format!("{object} configure {options}; {object} enable; itm port 3 on"));
            let received = eventually(|| std::fs::read(&file).ok().filter(|bytes| bytes.len() > 100));
            let received = received.unwrap_or_else(|| panic!("{}", openocd.log()));
            assert_eq!(received.windows(packets.len()).any(|bytes| bytes == packets), is_right, "{model}");
        }
    }
}

#[test]
fn the_quirks_of_the_chip_show_through_the_port() {
    let quirks = ["unknown-part", "dbgmcu-unclocked", "flash-alias", "reset-bit-consumed", "boot0-high", "nap"];
    let rig = Rig::for_openocd(&["f407"], &quirks);
    let mut openocd = rig.bare_openocd(0, "");
    assert_eq!([0; 3].map(|_| openocd.read(0x0020_0000)), [0, 0, rig.true_word(FLASH)]);
    openocd.write(0xE004_2004, 7);
    assert_eq!([0xE004_2000, 0xE004_2004].map(|address| openocd.read(address) & 0xFFF), [0x7A5, 0]);
    openocd.write(AIRCR, SYSRESETREQ);
    assert_eq!((openocd.read(DHCSR) & S_RESET_ST, rig.core().pc >> 16), (0, 0x1FFF));
}

#[test]
fn an_h743_met_in_its_sleep_reads_falsely_until_its_reset_pin_is_pulled() {
    let rig = Rig::running_for_openocd("h743", Firmware::new("sleepy").define("SILENT", "1"));
    let mut openocd = eventually(|| {
        let mut openocd = rig.bare_openocd(0, "");
        openocd.write(DHCSR, HALT);
        let is_false = openocd.read(CPUID) == 0x0101_0001;
        openocd.write(DHCSR, RUN);
        is_false.then_some(openocd)
    })
    .unwrap();
    openocd.run("adapter assert srst");
    assert_eq!(openocd.read(CPUID), rig.true_word(CPUID));
}

#[test]
fn a_fault_is_caught_and_vectreset_leaves_the_peripherals_alone() {
    const APB1ENR: u32 = 0x4002_3840;
    let rig = Rig::running_for_openocd("f407", Firmware::new("crash"));
    let mut openocd = rig.bare_openocd(0, "");
    openocd.write(DHCSR, RUN);
    openocd.write(DEMCR, 1 << 10);
    openocd.write(AIRCR, SYSRESETREQ);
    openocd.wait_for_halt();
    assert_eq!((openocd.read(DFSR), rig.core().exception), (8, 3));
    openocd.write(DEMCR, 1);
    openocd.write(AIRCR, 0x05FA_0001);
    assert_eq!((rig.core().exception, openocd.read(APB1ENR) != 0), (0, true));
}

#[test]
fn a_probe_that_hangs_answers_late_and_one_with_old_firmware_is_refused() {
    let rig = Rig::for_openocd(&["f407"], &["old-firmware"]);
    rig.bare_openocd(0, "").fails_with("version", "V2J17S4");
    rig.set_quirk("old-firmware", false);
    let mut openocd = rig.bare_openocd(0, "");
    openocd.read(CPUID);
    rig.set_quirk("hang", true);
    openocd.send("mww 0x20001000 1");
    assert_eq!(rig.true_word(RAM + 0x1000), 0);
    rig.set_quirk("hang", false);
    openocd.reply().unwrap();
    rig.control().set_trap(rig.serial(0), 0, Mishap::Reset).unwrap();
    assert_eq!((openocd.read(RAM + 0x1000), rig.events_named("reset").len()), (1, 1));
}
