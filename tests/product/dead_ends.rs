//! Programs that have given up, as starts and the other tools see them.

use std::path::Path;

use crate::habits::{BANNER, habit, halts_since_start, line_of, start};
use crate::prelude::*;

#[test]
fn a_dead_end_under_any_name_is_failed_with_the_line_that_led_there() {
    for level in LEVELS {
        let mut session = Session::start("f407", &[]);
        for (name, function) in [
            ("gives_up", "Error_Handler"),
            ("parks", "park"),
            ("parks_inline", "stop_here"),
            ("blinks_masked", "signal_trouble"),
            ("halts_as_zephyr", "z_fatal_error"),
        ] {
            let result = start(&mut session, &habit(name, level).elf()).failed("dead_end").says("console", BANNER);
            let result = result.has("/dead_end/function", function).has("/dead_end/caller/line", line_of(name));
            result.says("error", &format!("habits.c:{}", line_of(name))).says("halt_note", "Halted for a moment");
            assert_eq!(session.core().state, "running");
        }
    }
}

#[test]
fn a_masked_loop_needs_no_names_and_no_banner() {
    for level in LEVELS {
        let mut session = Session::start("f407", &[]);
        for name in ["gives_up", "parks_inline", "blinks_masked", "halts_as_zephyr"] {
            let result = start(&mut session, &habit(name, level).define("SILENT", "1").hex()).failed("dead_end");
            result.has("/dead_end/interrupts_masked", true).says("next_step", "ELF");
        }
    }
}

#[test]
fn every_core_and_a_start_from_ram_see_a_dead_end() {
    for (model, level) in [("g071", "-O0"), ("g071", "-Os"), ("h743", "-Os"), ("n657", "-O0"), ("f407", "-Os")] {
        let elf = habit("gives_up", level).model(model).ram().elf();
        let result = Session::start(model, &[]).start_program(&elf, true, json!({"expect": BANNER}));
        result.failed("dead_end").has("/dead_end/caller/line", line_of("gives_up"));
    }
}

#[test]
fn with_interrupts_on_the_names_and_the_stack_tell() {
    for level in LEVELS {
        let mut session = Session::start("f407", &[]);
        let blinking = start(&mut session, &habit("gives_up", level).define("BLINKING_HANDLER", "1").elf());
        blinking
            .failed("dead_end")
            .has("/dead_end/function", "Error_Handler")
            .has("/dead_end/interrupts_masked", false);
        let exits = habit("exits_badly", level);
        start(&mut session, &exits.elf()).failed("dead_end").has("/dead_end/exit_code", 7).says("error", "with code 7");
        start(&mut session, &habit("exits_well", level).elf()).verified().says("verified_by", "exit code 0");
        start(&mut session, &exits.hex()).unverified("may be an error handler");
        // The handler is there, and shares its delay with the main loop, but nothing has called it.
        let unused = habit("blinks", level).define("BLINKING_HANDLER", "1").flag("-Wl,-u,Error_Handler");
        start(&mut session, &unused.elf()).verified();
    }
}

#[test]
fn a_dead_end_that_sleeps_is_found_by_a_halt() {
    for level in LEVELS {
        let more = json!({"console_seconds": 0.2, "debug_in_sleep": true});
        let result = Session::start("f407", &[]).start_program(&habit("sleeps_masked", level).elf(), false, more);
        result.failed("dead_end").has("/dead_end/function", "rest");
    }
}

#[test]
fn a_rust_panic_names_the_line_that_panicked() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/panics");
    let source = std::fs::read_to_string(folder.join("panics.rs")).unwrap();
    let line = source.lines().position(|line| line.ends_with("// fails here")).unwrap() + 1;
    for file in ["debug.elf", "release.elf"] {
        let result = start(&mut Session::start("f407", &[]), &folder.join(file)).failed("dead_end");
        result.says("/dead_end/caller/function", "read_sensor").has("/dead_end/caller/line", line);
    }
}

#[test]
fn where_no_halt_can_be_had_the_samples_still_show_a_dead_end() {
    let mut session = Session::start("f407", &["no-stlink-server", "one-gdb-client"]);
    let more = json!({"expect": BANNER, "keep_probe": true});
    session.start_program(&habit("gives_up", "-Os").ram().elf(), true, more.clone()).failed("dead_end");
    session.start_program(&habit("blinks", "-Os").ram().elf(), true, more).verified();
}

#[test]
fn a_reset_that_is_watched_names_the_dead_end_of_the_program_that_we_wrote() {
    let mut session = Session::start("f407", &[]);
    for (file, function) in
        [(habit("gives_up", "-O0").elf(), json!("Error_Handler")), (habit("parks", "-O0").hex(), Value::Null)]
    {
        session.call("flash_firmware", json!({"image_path": file})).verified();
        session.call("reset_target", json!({"expect": BANNER})).failed("dead_end").has("/dead_end/function", function);
    }
}

#[test]
fn the_other_tools_agree_about_a_dead_end() {
    for level in LEVELS {
        let (mut session, elf) = (Session::start("f407", &[]), habit("gives_up", level).elf());
        start(&mut session, &elf).failed("dead_end");
        let halts = halts_since_start(&session);
        session.call("board_state", json!({})).verified().says("/core/trouble", "Error_Handler");
        session.call("send_console", json!({"text": "help", "seconds": 0.2})).failed("dead_end").has("sent_bytes", 5);
        assert_eq!(halts_since_start(&session), halts);

        let dump = session.rig.dir().join("dead.core");
        session.call("save_dump", json!({"dump_path": dump, "elf_path": elf})).verified();
        for source in [json!({"elf_path": elf}), json!({"elf_path": elf, "dump_path": dump, "probe_serial": null})] {
            let found = session.call("locate_fault", source).verified().has("trouble_kind", "dead_end");
            found.has("/dead_end/caller/line", line_of("gives_up")).has("/call_stack/0/function", "Error_Handler");
        }
    }
}

#[test]
fn a_verdict_says_how_long_it_watched_and_a_silent_console_finds_what_came_later() {
    for level in LEVELS {
        let crash = Firmware::new("crash").define("AFTER_MS", "1300").banner(BANNER).flag(level);
        for (firmware, kind, place) in
            [(crash, "fault", "HardFault"), (habit("gives_up_late", level), "dead_end", "Error_Handler")]
        {
            let mut session = Session::start("f407", &[]);
            session.call("flash_firmware", json!({"image_path": firmware.elf()})).verified();
            // On a slow host the trouble can fall into the watch, which then fails.
            let result = session.call("reset_target", json!({"expect": BANNER}));
            if result["status"] == "verified" {
                result.says("verified_by", " s that it was watched");
            }
            let is_there = |core: &stlink_witness_sim::CoreTruth| {
                core.exception == 3
                    || core.pc.wrapping_sub(symbol(
                        &firmware.elf(),
                        if kind == "fault" { "HardFault_Handler" } else { place },
                    )) < 10
            };
            eventually(|| is_there(&session.core()).then_some(())).unwrap();
            let result = session.call("capture_console", json!({"seconds": 0.1})).failed(kind).says("error", place);
            result.has("halted_during_call", false).has("target_changes", json!([]));
        }
    }
}

#[test]
fn a_silent_console_of_a_healthy_program_stays_unverified() {
    let mut session = Session::start("f407", &[]);
    for name in ["does_nothing", "blinks"] {
        start(&mut session, &habit(name, "-Os").elf()).verified().says("verified_by", " s that it was watched");
        session.call("capture_console", json!({"seconds": 0.1})).unverified("no text").has("core_state", "running");
        session.call("locate_fault", json!({})).failed("no_fault");
    }
}

#[test]
fn a_missing_handler_is_named_by_its_interrupt_in_every_tool() {
    for level in LEVELS {
        let (mut session, elf) = (Session::start("f407", &[]), habit("raises_uart_interrupt", level).elf());
        let result = start(&mut session, &elf).failed("unhandled_interrupt");
        result.says("error", "USART2 (IRQ 38)").says("error", "Default_Handler");
        names_the_default_handler(&mut session, &elf, "USART2 (IRQ 38)");
    }
}

pub fn names_the_default_handler(session: &mut Session, elf: &Path, interrupt: &str) {
    let mut call = |tool, mut arguments: Value| {
        arguments["elf_path"] = json!(elf);
        session.call(tool, arguments).verified()
    };
    call("board_state", json!({}))
        .has("/core/pc_places/0/function", "Default_Handler")
        .says("/core/trouble", interrupt);
    let registers = call("core_registers", json!({})).has("in_exception", interrupt);
    registers.has("/call_stack/0/function", "Default_Handler").has("/call_stack/1/interrupted_by", interrupt);
    call("locate_fault", json!({})).says("diagnosis", "Default_Handler").says("diagnosis", interrupt);
    call("profile", json!({"seconds": 0.1})).has("/functions/0/function", "Default_Handler");
    call("disassemble", json!({"location": "Default_Handler"})).says("/instructions/0", " in Default_Handler");
    call("run_until", json!({"location": "now"}))
        .has("/stopped_at/function", "Default_Handler")
        .has("in_exception", interrupt);
    session.call("release_probe", json!({})).verified();
    session.call("read_fault_status", json!({})).has("in_exception", interrupt);
}
