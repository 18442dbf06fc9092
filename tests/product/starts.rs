//! The claim "this image runs", from RAM and from flash.

use crate::prelude::*;

fn built(firmware: Firmware, from_ram: bool) -> std::path::PathBuf {
    if from_ram { firmware.ram().elf() } else { firmware.elf() }
}

/// For a program that has done all it will do within its first millisecond, and has no text to wait for.
fn briefly() -> Value {
    json!({"console_seconds": 0.15})
}

fn until(expect: &str) -> Value {
    json!({"expect": expect, "console_seconds": 20})
}

/// Starts `program` both ways on a fresh board, and hands each result to `check`.
fn both_ways(model: &str, quirks: &[&str], program: &str, more: Value, check: impl Fn(Value, &Session, bool)) {
    for from_ram in [true, false] {
        let mut session = Session::start(model, quirks);
        let result =
            session.start_program(&built(Firmware::new(program).model(model), from_ram), from_ram, more.clone());
        check(result, &session, from_ram);
    }
}

#[test]
fn a_healthy_program_is_verified_on_every_part_with_internal_flash() {
    for model in ["f407", "h743", "g071"] {
        both_ways(model, &[], "hello", json!({"expect": "^tick 1$"}), |result, session, from_ram| {
            let result = result.verified().has("target_was_reset", true).says("verified_by", "5 of 5 PC samples");
            assert!(result["console"].as_str().unwrap().starts_with(HELLO), "{result:#}");
            assert_eq!((session.core().state.as_str(), session.core().pc >> 29 == 1), ("running", from_ram));
            assert!(result.get("vtor_warning").is_none());
        });
    }
}

#[test]
fn healthy_programs_that_look_suspicious_are_verified() {
    both_ways("f407", &[], "silent", briefly(), |result, _, _| drop(result.verified()));
    for model in ["f407", "g071"] {
        both_ways(model, &[], "chatter", until(r"(still here\s+){3}"), |result, _, _| drop(result.verified()));
    }
    Session::start("f407", &[]).start_program(&Firmware::new("ram_function").elf(), false, briefly()).verified();
}

#[test]
fn a_hex_file_and_a_binary_are_started_too() {
    let mut session = Session::start("f407", &[]);
    for path in [Firmware::new("silent").hex(), Firmware::new("hello").bin()] {
        session.start_program(&path, false, briefly()).verified();
    }
    session.start_program(&Firmware::new("ram_function").hex(), false, briefly()).unverified("in RAM");
}

#[test]
fn an_interrupt_driven_program_that_sleeps_at_168_mhz_is_verified_by_its_own_words() {
    both_ways("f407", &[], "irq_uart", json!({"expect": "168 MHz"}), |result, _, _| {
        result.verified().says("verified_by", "interrupt-driven at 168 MHz").says("verified_by", "not seen");
    });
    let debuggable = Firmware::new("irq_uart").define("DEBUG_IN_SLEEP", "1").elf();
    let result = Session::start("f407", &[]).start_program(&debuggable, false, json!({})).verified();
    // The last reading can fall in an interrupt.
    assert!(["sleeping", "running"].contains(&result["core_after"].as_str().unwrap()), "{result:#}");
}

#[test]
fn a_sleeping_program_needs_a_string_of_its_own() {
    for model in ["f407", "h743"] {
        both_ways(model, &[], "sleepy", until("about to"), |result, _, _| {
            drop(result.verified().says("verified_by", "about to sleep"))
        });
        both_ways(model, &[], "sleepy_silent", briefly(), |result, _, _| {
            // OpenOCD can get in while it is awake, and lose it in the middle of the look.
            let was_cut = engine() != "st" && result["unverified_because"].to_string().contains("last look");
            drop(result.unverified(if was_cut { "last look" } else { "printed nothing" }))
        });
    }
    both_ways("f407", &["garbled-console"], "sleepy", json!({}), |result, _, _| {
        drop(result.unverified(if engine() == "st" { "nothing readable" } else { "last look" }))
    });
}

#[test]
fn another_sleeping_program_does_not_verify_this_one() {
    for from_ram in [true, false] {
        let mut session = Session::start("f407", &[]);
        session.start_program(&Firmware::new("sleepy").banner("the old one").elf(), false, until("old one")).verified();
        session.quirk("start-ignored", true);
        let result =
            session.start_program(&built(Firmware::new("hello"), from_ram), from_ram, json!({"expect": "tick"}));
        assert_ne!(result["status"], "verified", "{result:#}");
    }
}

#[test]
fn with_no_look_text_that_another_program_may_have_printed_verifies_nothing() {
    let mut session = Session::start("f407", &[]);
    session.start_program(&Firmware::new("sleepy").elf(), false, json!({})).verified();
    let second_slot = Firmware::new("crash").origin(0x0802_0000).banner("about to sleep").elf();
    session.start_program(&second_slot, false, json!({})).unverified("boots first");
    let looping = session.start_program(&Firmware::new("reset_loop").ram().elf(), true, json!({}));
    // An open connection lasts when the program that boots falls asleep.
    if engine() == "st" {
        looping.unverified("rebooted")
    } else {
        looping.failed("reset_loop")
    };
}

#[test]
fn with_no_look_a_counted_banner_or_a_handlers_last_words_verify_nothing() {
    let mut session = Session::start("f407", &[]);
    for (banner, because) in
        [(r"boot 1\r\nsensor ready\r\nboot 2", "first line"), (r"sensor ready\r\nHardFault!", "HardFault")]
    {
        session
            .start_program(&Firmware::new("sleepy").define("BANNER", &format!("\"{banner}\"")).elf(), false, json!({}))
            .unverified(because);
    }
}

#[test]
fn a_program_that_prints_and_then_faults_is_failed_with_its_text_and_the_fault() {
    both_ways("f407", &[], "crash", json!({"expect": "about to crash"}), |result, session, _| {
        let result = result.failed("fault").says("console", "about to crash").says("error", "HardFault");
        result.has("/fault/address", "0x2F000000").has("/fault/bits", json!(["PRECISERR", "FORCED"]));
        assert!(!session.events("fault").is_empty());
    });
    for model in ["f407", "g071"] {
        both_ways(model, &[], "crash_silent", briefly(), |result, _, _| {
            drop(result.failed("fault").has("/fault/exception", "HardFault"))
        });
    }
}

#[test]
fn settling_catches_a_crash_soon_after_the_match() {
    let late = Firmware::new("crash").define("AFTER_MS", "400").ram().elf();
    let more = json!({"expect": "about to crash", "settle_seconds": 1.5});
    Session::start("f407", &[]).start_program(&late, true, more).failed("fault");
}

#[test]
fn a_lockup_an_unhandled_interrupt_and_a_breakpoint_are_failed() {
    both_ways("f407", &[], "lockup", until("about to"), |result, session, _| {
        result.failed("lockup");
        assert_eq!(session.core().state, "locked up");
    });
    for model in ["f407", "g071"] {
        both_ways(model, &[], "unhandled_irq", until("about to"), |result, _, _| {
            drop(result.failed("unhandled_interrupt").says("error", "IRQ 6"))
        });
    }
    both_ways("f407", &[], "breakpoint", until("about to"), |result, _, _| {
        drop(result.has("status", "failed").says("error", "breakpoint"))
    });
    // OpenOCD leaves debugging off, so there the instruction faults.
    about_st!();
    // The programmer has said "Core run" and gone.
    let mut session = Session::start("f407", &["halt-outlasts-programmer"]);
    session.start_program(&Firmware::new("breakpoint").elf(), false, briefly()).failed("halted");
    assert_eq!(session.core().state, "halted");
}

#[test]
fn a_program_that_keeps_resetting_is_failed() {
    for quirks in [&[][..], &["reset-bit-consumed"]] {
        // From RAM, the second boot is the factory program's.
        let second_boot = || until("(?s)about to.*(about to|factory)");
        for (program, more) in
            [("reset_loop", second_boot()), ("reset_loop_silent", json!({})), ("watchdog_loop", second_boot())]
        {
            both_ways("f407", quirks, program, more, |result, _, from_ram| {
                let result = result.has("status", "failed");
                assert!(from_ram || result["error_kind"] == "reset_loop", "{result:#}");
            });
        }
    }
}

#[test]
fn a_reset_loop_is_failed_even_when_its_flag_was_set_already() {
    for (model, program) in [("f407", "reset_loop"), ("f407", "reset_loop_silent"), ("g071", "reset_loop_silent")] {
        let mut session = Session::start(model, &["reset-bit-consumed"]);
        let path = Firmware::new(program).model(model).elf();
        session.call("flash_firmware", json!({"image_path": path})).verified();
        session.rig.wait_for_event(|event| event["cause"] == "software");
        session.start_program(&path, false, json!({})).failed("reset_loop");
        session.start_program(&Firmware::new("silent").model(model).elf(), false, briefly()).verified();
    }
}

#[test]
fn a_mark_that_will_not_stay_leaves_a_reset_loop_open_unless_the_flags_rule_it_out() {
    let mut session = Session::start("f407", &["reset-bit-consumed", "pending-write-ignored"]);
    session.start_program(&Firmware::new("silent").elf(), false, briefly()).verified();
    session.call("diagnose", json!({})).verified().has("condition", "healthy");

    let path = Firmware::new("reset_loop_silent").elf();
    session.call("flash_firmware", json!({"image_path": path})).verified();
    session.rig.wait_for_event(|event| event["cause"] == "software");
    session.start_program(&path, false, briefly()).has("ok", false);
    assert_ne!(session.call("diagnose", json!({}))["condition"], "healthy");

    // Nothing but the mark could tell this program from that one.
    session.start_program(&Firmware::new("silent").elf(), false, briefly()).unverified("would not stay");
    session.call("diagnose", json!({})).unverified("ruled out");
}

#[test]
fn a_kernel_or_a_bootloader_that_sets_the_nvic_up_late_is_not_taken_for_a_reset() {
    let mut session = Session::start("f407", &[]);
    // The flag of a software reset is set from here on, and so rules nothing out.
    session
        .start_program(&Firmware::new("reset_loop").elf(), false, until(r"(about to reset\s+){2}"))
        .failed("reset_loop");
    session.start_program(&Firmware::new("late_priorities").elf(), false, until("kernel started")).verified();
    assert_eq!(session.word(0xE000_ED20), 0x40F0_0000);
    session.start_program(&Firmware::new("late_handover").elf(), false, until("handed over")).verified();
}

#[test]
fn a_start_that_never_happened_is_failed_although_the_old_program_prints() {
    both_ways("f407", &["start-ignored"], "hello", json!({"expect": "tick"}), |result, _, from_ram| {
        let result = result.failed("not_started").says("console", "factory");
        assert!(from_ram || result["flash_state"].to_string().contains("holds the image"), "{result:#}");
    });
}

#[test]
fn a_load_that_changed_nothing_is_not_started() {
    let mut session = Session::start("f407", &["load-ignored"]);
    session
        .start_program(&Firmware::new("hello").ram().elf(), true, json!({}))
        .failed("verify_mismatch")
        .says("error", "not started");
    assert_eq!((session.core().state.as_str(), session.core().pc >> 24), ("running", 0x08));
}

#[test]
fn a_reset_that_did_not_happen_fails_a_flash_start() {
    let mut session = Session::start("f407", &["reset-ignored"]);
    session
        .start_program(&Firmware::new("hello").elf(), false, json!({}))
        .failed("reset_failed")
        .says("flash_state", "holds the image");
}

#[test]
fn one_word_at_every_address_verifies_nothing() {
    for model in ["f407", "h743"] {
        let mut session = Session::start(model, &[]);
        session.call("board_state", json!({})).verified();
        session.quirk("same-word", true);
        for from_ram in [true, false] {
            let path = built(Firmware::new("hello").model(model), from_ram);
            session.start_program(&path, from_ram, json!({})).has("status", "failed");
        }
        for tool in ["board_state", "reset_target", "read_option_bytes"] {
            session.call(tool, json!({})).failed("false_data");
        }
        session.call("read_memory", json!({"address": "0x20000000"})).failed("false_data").has("words", Value::Null);
        assert!(session.events("erase").is_empty());
    }
}

#[test]
fn without_usable_text_the_pc_decides_and_expect_is_unverified() {
    for (quirk, because) in [("garbled-console", "unreadable"), ("console-unwired", "no text arrived")] {
        both_ways("f407", &[quirk], "hello", briefly(), |result, _, _| {
            assert!(!result.verified()["verified_by"].as_str().unwrap().contains("console"));
        });
        let more = json!({"expect": "hello", "console_seconds": 0.5});
        both_ways("f407", &[quirk], "hello", more, |result, _, _| drop(result.unverified(because)));
    }
}

#[test]
fn stored_text_is_set_aside_and_cannot_match() {
    for from_ram in [true, false] {
        let mut session = Session::start("f407", &["stale-console"]);
        session.rig.wait_for_event(|event| event["text"].as_str().is_some_and(|text| text.contains("factory tick 1")));
        let more = json!({"expect": "factory", "console_seconds": 0.5});
        let result = session.start_program(&built(Firmware::new("silent"), from_ram), from_ram, more);
        result.unverified("no text arrived").has("console", "").says("console_buffered", "factory");
    }
}

#[test]
fn text_of_a_chatty_old_program_never_lands_in_the_console_field() {
    let mut session = Session::start("f407", &[]);
    session.start_program(&Firmware::new("chatter").elf(), false, json!({})).verified();
    for _ in 0..3 {
        session
            .start_program(&Firmware::new("silent").ram().elf(), true, json!({"console_seconds": 0.1}))
            .verified()
            .has("console", "");
        session.call("reset_target", json!({"expect": "still here"})).verified();
    }
    // Each connect of a flash write resets the board, and the old program prints again.
    let result = session.start_program(&Firmware::new("silent").elf(), false, json!({"console_seconds": 0.1}));
    result.verified().has("console", "").says("console_buffered", "still here");
}

#[test]
fn a_tool_that_hangs_is_stopped_and_reported() {
    let mut session = Session::on(Rig::start(&["f407"], &[]), &[("STLINK_MCP_TOOL_TIMEOUT", "3")]);
    session.call("board_state", json!({})).verified();
    session.quirk("hang", true);
    session
        .start_program(&Firmware::new("hello").ram().elf(), true, json!({}))
        .failed("timeout")
        .has("target_was_reset", Value::Null);
    session
        .start_program(&Firmware::new("hello").elf(), false, json!({}))
        .failed("timeout")
        .says("error", "nothing was erased");
    session.quirk("hang", false);
    session.start_program(&Firmware::new("hello").ram().elf(), true, json!({})).verified();
}

#[test]
fn a_last_look_lost_to_the_tool_is_unverified_whatever_was_printed() {
    let mut session = Session::start("f407", &[]);
    let id =
        session.begin("run_firmware", json!({"elf_path": Firmware::new("hello").ram().elf(), "console_seconds": 2}));
    session.rig.wait_for_event(|event| event["text"].as_str().is_some_and(|text| text.contains(HELLO)));
    session.quirk("stuck-probe", true);
    session.client.finish(id).unverified("last look").says("console", HELLO);
}

#[test]
fn a_ram_image_that_leaves_vtor_alone_gets_a_warning() {
    let path = Firmware::new("hello").define("NO_VTOR", "1").ram().elf();
    Session::start("f407", &[]).start_program(&path, true, json!({})).says("vtor_warning", "0x20000000");
}

#[test]
fn an_elf_for_another_place_is_refused_before_the_board_is_touched() {
    let mut session = Session::start("h743", &[]);
    let for_flash = Firmware::new("hello").model("h743").elf();
    session.start_program(&for_flash, true, json!({})).failed("image_misplaced").says("next_step", "flash_firmware");
    session.start_program(&Firmware::new("hello").hex(), true, json!({})).failed("image_invalid");
    assert_eq!(session.launches(), Vec::<String>::new());
    let for_f407 = Firmware::new("hello").ram().elf();
    session
        .start_program(&for_f407, true, json!({}))
        .failed("image_misplaced")
        .says("error", "0x24000000")
        .has("target_was_reset", false);
}

#[test]
fn an_application_behind_a_bootloader_that_does_not_start_it_is_failed() {
    let application = Firmware::new("hello").origin(0x0800_8000).elf();
    let result = Session::start("f407", &[]).start_program(&application, false, briefly());
    result
        .failed("not_started")
        .has("image_vector_table", "0x08008000")
        .says("boot_note", "0x08000000")
        .has("/boot_source/vector_table", "0x08000000")
        .says("/boot_source/reset_handler", "0x08000")
        .has("/core/vtor", "0x08000000");
}

#[test]
fn the_open_questions_about_the_programmer_change_no_verdict() {
    for quirk in
        ["halt-outlasts-programmer", "chain-continues", "windows-text", "hotplug-write-fails", "reset-bit-consumed"]
    {
        both_ways("f407", &[quirk], "hello", json!({"expect": "tick 1"}), |result, session, _| {
            result.verified();
            assert_eq!(session.core().state, "running");
        });
        both_ways("f407", &[quirk], "crash", json!({"expect": "crash"}), |result, _, _| drop(result.failed("fault")));
    }
}
