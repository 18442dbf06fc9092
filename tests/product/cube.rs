//! Starts of programs on ST's HAL, laid out as STM32CubeMX lays them out. They need the corpus.

use crate::dead_ends::names_the_default_handler;
use crate::habits::halts_since_start;
use crate::prelude::*;
use crate::support::cube::{BANNER, Bug, Cube, Program};

fn start(session: &mut Session, path: &std::path::Path) -> Value {
    session.start_program(path, false, json!({"console_seconds": 0.4}))
}

/// Each level of a program, the first with a banner and the second without, on one board.
fn builds(cube: Option<Cube>) -> impl Iterator<Item = Cube> {
    cube.into_iter().flat_map(|cube| [cube.clone().level("-O0").banner(), cube.level("-Os")])
}

#[test]
fn healthy_programs_are_verified() {
    let mut session = Session::start("f407", &[]);
    for program in [Program::Blinky, Program::EmptyLoop, Program::Freertos, Program::Threadx] {
        for cube in Cube::new(program).into_iter().flat_map(|cube| LEVELS.map(|level| cube.clone().level(level))) {
            for file in [cube.elf(), cube.hex()] {
                start(&mut session, &file).verified().has("console", "");
            }
        }
    }
    for program in [Program::EmptyLoop, Program::UartPoll] {
        for cube in Cube::new(program).into_iter().flat_map(|cube| LEVELS.map(|level| cube.clone().level(level))) {
            session.start_program(&cube.banner().elf(), false, json!({"expect": BANNER})).verified();
        }
    }
}

#[test]
fn a_full_project_is_verified_twenty_times_in_twenty_and_names_the_line_that_gave_up() {
    let Some(full) = Cube::new(Program::Full) else { return };
    for level in LEVELS {
        let (mut session, cube) = (Session::start("f407", &[]), full.clone().level(level));
        for _ in 0..20 {
            session.start_program(&cube.elf(), false, json!({"expect": "ready", "console_seconds": 20})).verified();
        }
        for cube in [Bug::ErrorHandler, Bug::PllOff].map(|bug| cube.clone().bug(bug)) {
            let result = session.start_program(&cube.elf(), false, json!({"expect": "ready", "console_seconds": 0.5}));
            result.failed("dead_end").says("error", &format!("(main.c:{})", cube.bug_line().1));
        }
    }
}

#[test]
fn each_dead_end_is_failed_with_the_line_that_led_there() {
    let mut session = Session::start("f407", &[]);
    for (bug, function, more) in [
        (Bug::ErrorHandler, "Error_Handler", ("interrupts_masked", json!(true))),
        (Bug::AssertFailed, "assert_failed", ("caller/function", json!("HAL_TIM_Base_Init"))),
        (Bug::ConfigAssert, "xQueueGenericSend", ("task", json!("blink"))),
        (Bug::MallocFailed, "vApplicationMallocFailedHook", ("task", json!("blink"))),
        (Bug::Assert, "__assert_func", ("assertion", json!("sensor_count > 0"))),
        (Bug::Abort, "abort", ("interrupts_masked", json!(false))),
        (Bug::Exit3, "exit", ("exit_code", json!(3))),
    ] {
        for cube in builds(Cube::with_bug(bug)) {
            let result = start(&mut session, &cube.elf()).failed("dead_end").has("/dead_end/function", function);
            let (file, line) = cube.bug_line();
            result.has(&format!("/dead_end/{}", more.0), more.1.clone()).says("error", &format!("({file}:{line})"));
        }
    }
}

#[test]
fn an_overflowed_stack_names_the_hook_and_the_task() {
    for cube in builds(Cube::with_bug(Bug::StackOverflow)) {
        let result = start(&mut Session::start("f407", &[]), &cube.elf()).failed("dead_end");
        result.has("/dead_end/function", "vApplicationStackOverflowHook").has("/dead_end/task", "blink");
    }
}

#[test]
fn a_hex_file_of_a_dead_program_is_never_verified_and_an_exit_with_0_is() {
    let mut session = Session::start("f407", &[]);
    for bug in [Bug::ErrorHandler, Bug::ConfigAssert, Bug::StackOverflow, Bug::Assert] {
        builds(Cube::with_bug(bug)).for_each(|cube| drop(start(&mut session, &cube.hex()).failed("dead_end")));
    }
    for bug in [Bug::AssertFailed, Bug::Abort] {
        builds(Cube::with_bug(bug)).for_each(|cube| drop(start(&mut session, &cube.hex()).unverified("error handler")));
    }
    builds(Cube::with_bug(Bug::Exit0)).for_each(|cube| drop(start(&mut session, &cube.elf()).verified()));
}

#[test]
fn a_wait_in_vain_names_the_function_and_what_it_waits_for() {
    let mut session = Session::start("f407", &[]);
    for (bug, function, awaited) in [
        (Bug::PollsFlag, "start_sensors", "TIM3.SR.UIF"),
        (Bug::WaitsForI2c, "start_sensors", "the bench's limit"),
        (Bug::PrimaskLeftSet, "HAL_Delay", "uwTick, which stands still; SysTick is pending and never taken"),
    ] {
        for cube in builds(Cube::with_bug(bug)) {
            let result =
                start(&mut session, &cube.elf()).unverified(&format!("waits in {function} ")).unverified(awaited);
            result.unverified(&format!("main.c:{}", cube.bug_line().1));
        }
    }
}

#[test]
fn a_missing_handler_is_the_default_handler_of_sts_start_up_file() {
    let mut session = Session::start("f407", &[]);
    for (bug, interrupt) in [(Bug::NoUartHandler, "USART2 (IRQ 38)"), (Bug::NoSystickHandler, "SysTick")] {
        for cube in builds(Cube::with_bug(bug)) {
            let result = start(&mut session, &cube.elf()).failed("unhandled_interrupt");
            assert!(
                !result.says("error", interrupt).says("error", "Default_Handler").to_string().contains("_IRQHandler")
            );
            names_the_default_handler(&mut session, &cube.elf(), interrupt);
        }
    }
}

#[test]
fn a_loader_and_its_application_are_judged_together() {
    let Some((loader, blinky)) = Cube::new(Program::Loader).zip(Cube::new(Program::Blinky)) else { return };
    for level in LEVELS {
        let (mut session, loader) = (Session::start("f407", &[]), loader.clone().level(level));
        let application = blinky.clone().level(level).behind_loader();
        let mut start_behind = |first: &Cube, second: &Cube| {
            session.call("flash_firmware", json!({"image_path": first.elf()})).verified();
            start(&mut session, &second.elf())
        };
        start_behind(&application, &loader).verified().has("control_passed_to", "0x08020000");
        start_behind(&application.clone().bug(Bug::Crash), &loader).failed("fault");
        start_behind(&application, &loader.clone().bug(Bug::PrimaskLeftSet))
            .unverified("HAL_Delay")
            .unverified("masked");
        start_behind(&loader, &application.bug(Bug::NoVtor)).unverified("HAL_Delay").says("next_step", "SCB->VTOR");
    }
}

#[test]
fn a_blinky_is_not_halted_and_a_sleeper_is_verified_once_it_can_be_reached() {
    for cube in builds(Cube::new(Program::Blinky)) {
        let mut session = Session::start("f407", &[]);
        start(&mut session, &cube.elf()).verified();
        assert_eq!(halts_since_start(&session), 0);
    }
    for cube in Cube::new(Program::Sleeper).into_iter().flat_map(|cube| LEVELS.map(|level| cube.clone().level(level))) {
        let mut session = Session::start("f407", &[]);
        session.start_program(&cube.elf(), false, json!({"expect": "ready"})).says("next_step", "debug_in_sleep");
        session.start_program(&cube.elf(), false, json!({"expect": "ready", "debug_in_sleep": true})).verified();
    }
}
