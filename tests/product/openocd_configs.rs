//! An adapter that is no ST-LINK, and config files of the user's own.

use crate::openocd_process::assert_listens_nowhere;
use crate::prelude::*;
use crate::stopping::Board;

/// A board behind the JTAG adapter, whose config file has `more` after the adapter's own lines.
fn behind_jtag(more: &str) -> Session {
    let rig = Rig::for_openocd(&["f407:jtag"], &[]);
    let adapter = std::fs::read_to_string(rig.dir().join(format!("{}.cfg", rig.serial(0)))).unwrap();
    with_config(rig, &format!("{adapter}\n{more}"))
}

/// The file's name would run a command if it were ever taken for Tcl.
fn with_config(rig: Rig, config: &str) -> Session {
    let name = "my } [exec touch ran] $board {.cfg";
    rig.file(name, config);
    let file =
        rig.file("mine.toml", format!("[[probe]]\nprobe_serial = '{}'\nopenocd_config = '{name}'\n", rig.serial(0)));
    Session::on(rig, &[("STLINK_MCP_BOARDS", file.to_str().unwrap()), ("STLINK_MCP_ALLOW", "erase_flash")])
}

#[test]
fn jtag_over_remote_bitbang_flashes_starts_and_stops_a_program() {
    let (mut session, elf) = (behind_jtag(""), Firmware::new("stops").elf());
    session.call("list_probes", json!({})).verified().has("/probes/0/engine", "openocd");
    let started = session.start_program(
        &elf,
        false,
        json!({"expect": "ready to stop", "console_seconds": 20, "probe_serial": null}),
    );
    started.verified().has("engine", "openocd");
    let mut board = Board { session, elf };
    board.until(json!({"location": "add"})).verified().has("/call_stack/1/function", "main");
    assert!(!board.session.rig.dir().join("state/run").join(board.session.rig.serial(0)).join("ran").exists());
}

#[test]
fn a_stock_board_file_runs_none_of_its_events_and_opens_no_port() {
    let own_session = "gdb_port 0\ntelnet_port 0\ntcl_port 0\nstm32f4x.cpu configure -gdb-port 0\ninit";
    let jtag = behind_jtag(&format!("source [find target/stm32f4x.cfg]\n{own_session}"));
    let nucleo =
        with_config(Rig::for_openocd(&["f407"], &[]), &format!("source [find board/st_nucleo_f4.cfg]\n{own_session}"));
    for mut session in [jtag, nucleo] {
        session.call("board_state", json!({})).verified().has("/device/id", "0x413");
        session.call("reset_target", json!({})).verified();
        assert_listens_nowhere(&session);
        assert_eq!([0xE004_2004, 0xE004_2008].map(|dbgmcu| session.word(dbgmcu)), [0, 0]);
    }
}

#[test]
fn a_config_file_that_fails_is_named_and_leaves_the_board_alone() {
    for (config, words) in [("source [find target/absent.cfg]", "absent.cfg"), ("init\nreset halt", "reset")] {
        let mut session = with_config(Rig::for_openocd(&["f407"], &[]), config);
        session
            .call("board_state", json!({}))
            .failed("bad_setting")
            .says("error", words)
            .says("next_step", "openocd_config");
        assert!(session.events("halt").is_empty());
    }
}

#[test]
fn a_chip_of_another_maker_gets_the_tools_that_need_no_data_of_st_s() {
    let mut session = behind_jtag(
        "jtag newtap acme cpu -irlen 4\njtag newtap acme bs -irlen 5\ndap create acme.dap -chain-position acme.cpu\n\
         target create acme.cpu cortex_m -dap acme.dap",
    );
    let firmware = Firmware::new("stops");
    session.rig.preload(&std::fs::read(firmware.bin()).unwrap());
    let state = session.call("board_state", json!({})).verified().has("/device/cpu", "Cortex-M4");
    state.has("/device/id", Value::Null).says("verified_by", "CPUID");
    let mut board = Board { session, elf: firmware.elf() };
    board.session.call("reset_target", json!({"expect": "ready to stop", "console_seconds": 20})).verified();
    board.session.call("read_memory", json!({"symbol": "rounds", "elf_path": board.elf})).verified();
    board.session.call("core_registers", json!({"elf_path": board.elf})).verified();
    board.session.call("read_memory", json!({"register": "SCB.CPUID"})).verified();
    board.until(json!({"location": "add"})).verified();
    board.session.call("flash_firmware", json!({"image_path": board.elf})).failed("unsupported").says("error", "STM32");
    board.session.call("erase_flash", json!({"all": true})).failed("unsupported");
    board.session.call("read_option_bytes", json!({})).failed("unsupported");
}
