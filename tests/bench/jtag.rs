//! The adapter that is no ST-LINK.

use crate::support::firmware::Firmware;
use crate::support::rig::Rig;
use crate::tools::{CPUID, HELLO, HOTPLUG};

#[test]
fn a_jtag_board_is_in_the_board_file_and_not_among_the_stlinks() {
    assert!(Rig::for_openocd(&["f407"], &[]).env().iter().all(|(name, _)| name != "STLINK_MCP_BOARDS"));
    let rig = Rig::start(&["f407:jtag"], &[]);
    let (serial, dir) = (rig.serial(0), rig.dir().display());
    assert_eq!(
        std::fs::read_to_string(rig.setting("STLINK_MCP_BOARDS")).unwrap(),
        format!(
            "[[probe]]\nprobe_serial = \"{serial}\"\nengine = \"openocd\"\nopenocd_config = \"{dir}/{serial}.cfg\"\n"
        )
    );
    assert_eq!(std::fs::read_dir(rig.setting("STLINK_MCP_USB_DEVICES")).unwrap().count(), 0);
    rig.programmer(HOTPLUG).fails_with("No debug probe detected");
}

#[test]
fn the_stock_files_program_a_board_over_jtag() {
    for (model, boundary_scan) in [("f407", "0x06413041"), ("h743", "0x06450041")] {
        let rig = Rig::for_openocd(&[&format!("{model}:jtag")], &[]);
        let mut openocd = rig.stock_openocd(model, "");
        openocd.run(&format!("program {} verify reset", Firmware::new("hello").model(model).elf().display()));
        rig.wait_for_text(HELLO);
        assert!(openocd.log().contains(boundary_scan), "{}", openocd.log());
        assert!(openocd.attempt("read_memory 0xA0000000 32 1").is_err());
        assert_eq!(openocd.read(CPUID), rig.true_word(CPUID));
    }
}

#[test]
fn the_reset_line_works_and_a_board_without_power_gives_only_ones() {
    let rig = Rig::for_openocd(&["f407:jtag"], &[]);
    rig.stock_openocd("f407", "reset_config srst_only").run("reset halt");
    assert_eq!((&rig.events_named("reset")[0]["cause"], rig.core().state), (&"pin".into(), "halted".into()));
    rig.set_powered(false);
    rig.stock_openocd("f407", "").fails_with("read_memory 0 32 1", "all ones");
}
