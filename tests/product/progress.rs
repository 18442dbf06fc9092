//! Programs that wait in vain, and healthy ones that look the same from outside.

use crate::habits::{BANNER, habit, halts_since_start, line_of, start};
use crate::prelude::*;

const APPLICATION: u32 = 0x0802_0000;

#[test]
fn a_wait_for_a_flag_that_never_comes_names_the_flag() {
    for level in LEVELS {
        let mut session = Session::start("f407", &[]);
        let polls = habit("polls_stopped_timer", level).define("SILENT", "1");
        let result = start(&mut session, &polls.elf()).unverified("TIM3.SR.UIF");
        result
            .says("unverified_because", &format!("polls_stopped_timer (habits.c:{})", line_of("polls_stopped_timer")));
        start(&mut session, &polls.hex()).unverified("TIM3.SR.UIF");
        start(&mut session, &habit("counts_cycles_untraced", level).elf()).unverified("the cycle counter");
        start(&mut session, &habit("polls_and_counts", level).elf()).unverified("TIM3.SR.UIF");
        start(&mut session, &habit("echoes", level).define("SILENT", "1").elf()).unverified("input at USART2.SR.RXNE");
    }
}

#[test]
fn a_wait_on_what_the_bench_lacks_is_put_down_to_the_bench() {
    for level in LEVELS {
        let result = start(&mut Session::start("f407", &[]), &habit("polls_i2c", level).elf());
        result.unverified("I2C3.SR1.SB").unverified("the bench's limit");
    }
}

#[test]
fn a_delay_whose_tick_is_dead_says_why() {
    for level in LEVELS {
        let mut session = Session::start("f407", &[]);
        let mut stuck = |firmware: Firmware| {
            let result = start(&mut session, &firmware.elf()).unverified("waits in delay_ms");
            result.unverified("milliseconds, which stands still")
        };
        stuck(habit("delays_masked", level)).unverified("SysTick is pending and never taken; interrupts are masked");
        stuck(habit("delays_with_no_tick", level));
        stuck(habit("raises_uart_interrupt", level).define("HANDLER_DELAYS", "1")).unverified("handler of USART2");
        start(&mut session, &habit("delays_with_no_tick", level).hex()).unverified("stands still");
    }
}

#[test]
fn a_wait_on_a_variable_is_named_and_is_in_vain_with_interrupts_masked() {
    let mut session = Session::start("f407", &[]);
    for level in LEVELS {
        start(&mut session, &habit("waits_for_interrupt", level).elf()).verified().says("verified_by", "polls sensors");
    }
    let masked = start(&mut session, &habit("waits_masked", "-O0").elf());
    masked.unverified("for its variable sensors").unverified("interrupts are masked");
    // Inlined into `main`, it has no way to unmask them again.
    start(&mut session, &habit("waits_masked", "-Os").elf()).failed("dead_end");
}

#[test]
fn a_cortex_m0_is_judged_alike() {
    for level in LEVELS {
        let mut session = Session::start("g071", &[]);
        start(&mut session, &habit("delays_with_no_tick", level).model("g071").elf()).unverified("stands still");
        start(&mut session, &habit("blinks", level).model("g071").elf()).verified();
        start(&mut session, &habit("echoes", level).model("g071").elf()).verified().says("verified_by", "RXNE");
    }
}

#[test]
fn healthy_programs_that_only_wait_are_verified_and_not_halted() {
    for level in LEVELS {
        let mut session = Session::start("f407", &[]);
        for name in ["does_nothing", "blinks", "polls_button", "waits_for_interrupt", "counts_down"] {
            let firmware = habit(name, level).define("SILENT", "1");
            for file in [firmware.elf(), firmware.hex()] {
                let result = start(&mut session, &file).verified();
                assert_eq!(halts_since_start(&session), 0, "{name} {level}: {result:#}");
            }
        }
        start(&mut session, &habit("echoes", level).elf()).verified().says("verified_by", "input at USART2.SR.RXNE");
        assert_eq!(halts_since_start(&session), 0);
    }
}

#[test]
fn a_wait_for_a_timer_that_counts_is_healthy() {
    for level in LEVELS {
        let mut session = Session::start("f407", &[]);
        for name in ["polls_running_timer", "polls_systick", "counts_cycles"] {
            start(&mut session, &habit(name, level).define("SILENT", "1").elf()).verified();
        }
    }
}

#[test]
fn a_tick_that_the_data_cache_hides_is_judged_by_the_cores_registers() {
    let mut session = Session::start("h743", &["stale-dcache"]);
    for level in LEVELS {
        start(&mut session, &habit("blinks", level).model("h743").elf()).verified().says("verified_by", "advanced");
    }
    start(&mut session, &habit("delays_with_no_tick", "-Os").model("h743").elf()).unverified("stands still");
}

#[test]
fn an_old_tick_from_behind_the_data_cache_does_not_end_a_wait() {
    let mut session = Session::start("h743", &["stale-dcache"]);
    for level in LEVELS {
        // The debugger goes on seeing RAM as it was when the image was loaded.
        session.poke(0x2400_0000, &[0x55; 0x4000]);
        let elf = habit("delays_with_no_tick", level).model("h743").ram().elf();
        session.start_program(&elf, true, json!({"expect": BANNER})).unverified("stands still");
    }
}

#[test]
fn a_bootloader_is_judged_by_the_application_that_it_starts() {
    for level in LEVELS {
        let (mut session, loader) = (Session::start("f407", &[]), habit("boots_application", level));
        let mut behind = |application: std::path::PathBuf| {
            session.call("flash_firmware", json!({"image_path": application})).verified();
            start(&mut session, &loader.elf())
        };
        let at_slot = |firmware: Firmware| firmware.flag(level).origin(APPLICATION);
        let hello = at_slot(Firmware::new("hello"));
        for file in [hello.elf(), hello.hex()] {
            let result = behind(file).verified().has("control_passed_to", "0x08020000");
            result.says("verified_by", "passed control to the program at 0x08020000");
        }
        behind(at_slot(Firmware::new("crash")).elf()).failed("fault");
        behind(at_slot(habit("gives_up", level)).elf()).failed("dead_end").has("/dead_end/function", "Error_Handler");
        behind(at_slot(habit("gives_up", level)).hex()).failed("dead_end");
        // It takes no interrupt, and so need not move VTOR.
        behind(at_slot(Firmware::new("silent").define("NO_VTOR", "1")).hex()).has("control_passed_to", "0x08020000");
    }
}

#[test]
fn a_program_that_sleeps_says_what_is_missing_and_debug_in_sleep_supplies_it() {
    for level in LEVELS {
        let (mut session, elf) = (Session::start("f407", &[]), habit("sleeps", level).banner("ready").elf());
        let read = json!({"symbol": "milliseconds", "elf_path": elf});
        let result = session.start_program(&elf, false, json!({"expect": "ready"})).unverified("no last look");
        result.unverified("6 characters").says("next_step", "debug_in_sleep");
        session
            .call("read_memory", read.clone())
            .failed("no_target")
            .says("next_step", "reset_target with debug_in_sleep");

        let reset = session.call("reset_target", json!({"debug_in_sleep": true, "expect": "ready"})).verified();
        reset.has("debug_in_sleep", true).says("target_changes", "DBGMCU");
        assert_eq!(session.word(0xE004_2004) & 7, 7);
        session.call("read_memory", read).verified();
    }
}

#[test]
fn both_starts_take_debug_in_sleep() {
    for (model, from_ram, level) in [("f407", false, "-O0"), ("f407", true, "-Os"), ("h743", false, "-Os")] {
        let firmware = habit("sleeps", level).model(model).banner("ready");
        let elf = if from_ram { firmware.ram().elf() } else { firmware.elf() };
        let result = Session::start(model, &[]).start_program(
            &elf,
            from_ram,
            json!({"expect": "ready", "debug_in_sleep": true}),
        );
        result.verified().has("core_after", "sleeping").says("target_changes", "DBGMCU");
    }
    let (mut session, elf) =
        (Session::start("g071", &["dbgmcu-unclocked"]), habit("blinks", "-Os").model("g071").elf());
    let result = session.start_program(&elf, false, json!({"expect": BANNER, "debug_in_sleep": true})).verified();
    assert!(!result.has("debug_in_sleep", false)["target_changes"].to_string().contains("DBGMCU"));
}

#[test]
fn a_demcr_that_equals_the_word_of_a_sleeping_h7_is_not_taken_for_sleep() {
    let mut session = Session::start("h743", &[]);
    session.poke(0xE000_EDFC, &0x0101_0001_u32.to_le_bytes());
    let elf = Firmware::new("unhandled_irq").model("h743").ram().elf();
    let result = session.start_program(&elf, true, json!({"expect": "about to"}));
    result.failed("unhandled_interrupt").has("/debug_state/DEMCR", "0x01010001");
}

#[test]
fn board_state_names_the_place_after_a_flash_start_and_puts_the_trace_unit_back() {
    for level in LEVELS {
        let (mut session, elf) = (Session::start("f407", &[]), habit("does_nothing", level).elf());
        start(&mut session, &elf).verified();
        session.call("board_state", json!({"elf_path": elf})).verified().says("/core/pc_places", "main");
        session.call("reset_target", json!({})).verified();
        let state = session.call("board_state", json!({"elf_path": elf})).verified();
        state.says("/core/pc_places", "main").has("target_changes", json!([])).has("halted_during_call", false);
        assert_eq!(session.word(0xE000_EDFC), 0);
    }
}

#[test]
fn a_core_that_is_left_in_the_flash_loader_is_not_said_to_run() {
    about_st!();
    let not_running = "the program is not running";
    for (model, quirks, image) in [
        ("n657", &[][..], Firmware::new("hello").model("n657").bin()),
        ("f407", &["reset-ignored"][..], Firmware::new("hello").bin()),
    ] {
        let mut session = Session::start(model, quirks);
        let address = if model == "n657" { "0x70000000" } else { "0x08000000" };
        session
            .call("flash_firmware", json!({"image_path": image, "address": address}))
            .says("core_after", not_running);
        session.call("board_state", json!({})).verified().says("/core/state", not_running);
        session.quirk("reset-ignored", false);
        session.call("reset_target", json!({}));
        session.call("board_state", json!({})).verified().has("/core/state", "running");
    }
}
