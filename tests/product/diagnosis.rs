//! `diagnose`, on boards and on their dumps. The programs on ST's HAL need the corpus.

use std::path::{Path, PathBuf};

use crate::habits::{habit, line_of, start};
use crate::prelude::*;
use crate::support::cube::{Bug, Cube, Program};

/// Where `scenarios.c` looks for the name of the one to run.
const CHOICE: u32 = 0x1000_0000;

pub struct Patient {
    pub session: Session,
    pub elf: PathBuf,
}

impl Patient {
    fn with(elf: PathBuf) -> Self {
        let mut session = Session::start("f407", &[]);
        session.call("flash_firmware", json!({"image_path": elf})).verified();
        Self { session, elf }
    }

    pub fn of_scenarios(program: Program, level: &'static str) -> Option<Self> {
        Some(Self::with(Cube::new(program)?.level(level).banner().scenarios().elf()))
    }

    fn choose(&self, scenario: &str) {
        self.session.poke(CHOICE, format!("{scenario}\0").as_bytes());
    }

    /// Returns once the scenario is under way. The banner comes some thousands of instructions before that.
    pub fn boot(&mut self, scenario: &str) {
        self.choose(scenario);
        self.session.call("reset_target", json!({})).verified();
        self.session.call("capture_console", json!({"expect": "cube started", "seconds": 20})).verified();
        self.session.rig.control().let_pass(self.session.rig.serial(0), 100).unwrap();
    }

    fn start(&mut self, scenario: &str) -> Value {
        self.choose(scenario);
        self.session.start_program(&self.elf, false, json!({"console_seconds": 0.4}))
    }

    #[track_caller]
    fn diagnose(&mut self, condition: &str) -> Value {
        diagnose(&mut self.session, &self.elf, condition)
    }

    #[track_caller]
    fn diagnose_dump(&mut self, condition: &str) -> Value {
        let dump = self.session.rig.dir().join("board.dump");
        let _ = std::fs::remove_file(&dump);
        self.session.call("save_dump", json!({"dump_path": dump, "elf_path": self.elf}));
        let arguments = json!({"dump_path": dump, "elf_path": self.elf, "probe_serial": null});
        self.session.call("diagnose", arguments).has("condition", condition)
    }

    /// The start, the board and its dump must agree. Each of `words` is in some finding.
    #[track_caller]
    fn finds(&mut self, scenario: &str, condition: &str, words: &[&str]) -> Value {
        let started = self.start(scenario);
        let result = agreeing(self.diagnose(condition), &started);
        // A stack that has left RAM has no frame to vouch for.
        let status = if scenario == "recurses" { "unverified" } else { "verified" };
        for result in [result.clone(), self.diagnose_dump(condition)] {
            let result = result.has("status", status);
            words.iter().fold(result, |result, words| result.says("findings", words));
        }
        result
    }

    #[track_caller]
    fn is_healthy(&mut self, scenario: &str) {
        self.boot(scenario);
        println!("{scenario}");
        self.diagnose("healthy").verified().has("findings", json!([]));
    }
}

#[track_caller]
fn diagnose(session: &mut Session, elf: &Path, condition: &str) -> Value {
    let result = session.call("diagnose", json!({"elf_path": elf}));
    println!("{result}");
    assert!(result.to_string().len() < if condition == "healthy" { 600 } else { 2000 }, "too long: {result}");
    result.has("condition", condition).has("target_was_reset", false)
}

/// `result`, whose first finding is what the start said.
#[track_caller]
fn agreeing(result: Value, started: &Value) -> Value {
    let said = ["finding", "error", "unverified_because"].into_iter().find_map(|field| started[field].as_str());
    let said = said.unwrap_or_else(|| panic!("the start found nothing: {started:#}"));
    result.says("/findings/0", &said[1..])
}

fn line(mark: &str) -> String {
    let mut lines = include_str!("../../sim/firmware/cube/Core/Src/scenarios.c").lines();
    format!("(scenarios.c:{})", lines.position(|line| line.ends_with(&format!("/* shows: {mark} */"))).unwrap() + 1)
}

#[test]
fn an_overwritten_pointer_is_named_with_its_neighbour() {
    for level in LEVELS {
        let Some(mut patient) = Patient::of_scenarios(Program::EmptyLoop, level) else { return };
        let words = ["`motor.on_stall`", "ntal", "overwritten from `motor.label`", &line("overwrites_callback")];
        assert!(!patient.finds("overwrites_callback", "faulted", &words).to_string().contains("bit 0"));
        patient.finds(
            "overwrites_data_pointer",
            "faulted",
            &["`motor.sensor`", "from `motor.label`", &line("overwrites_data_pointer")],
        );
    }
}

#[test]
fn a_fault_has_its_memory_both_its_places_and_its_recursion() {
    let Some(mut patient) = Patient::of_scenarios(Program::EmptyLoop, "-O0") else { return };
    patient.finds("runs_data", "faulted", &["UNDEFINSTR", "is in motor.rpm[2]"]);
    patient.finds("faults_twice", "faulted", &["locked up", &line("faults_twice"), &line("read_log")]);
    patient.finds(
        "recurses",
        "faulted",
        &["MSP went from 0x20020000", &format!("recursion: the call in walk {}", line("recurses"))],
    );
    let stop = json!({"elf_path": patient.elf, "location": "run_scenario", "from_reset": true});
    patient.session.call("run_until", stop).verified();
    patient.diagnose("halted").verified().says("/call_stack/0", "run_scenario");
}

#[test]
fn a_hang_has_its_interrupt_priority_flag_or_clock() {
    let Some(mut patient) = Patient::of_scenarios(Program::EmptyLoop, "-O0") else { return };
    let words = ["TIM3 (IRQ 29)", "priority 5, so SysTick at priority 14", &line("delays_in_interrupt")];
    patient.finds("delays_in_interrupt", "stuck", &words);

    let started = patient.start("waits_unclocked");
    agreeing(patient.diagnose("stuck").verified(), &started)
        .says("findings", "TIM3.SR.UIF")
        .says("findings", "TIM3EN is 0");
    patient.diagnose_dump("unknown").has("findings", json!([])).says("notes", &line("waits_unclocked"));

    patient.boot("leaves_flag_set");
    patient.diagnose("stuck").verified().says("/findings/0", "TIM3 (IRQ 29)").says("/findings/0", "TIM3.SR.UIF is set");
}

#[test]
fn a_stale_copy_a_clipped_pointer_and_a_missing_vector_are_named() {
    let Some(mut patient) = Patient::of_scenarios(Program::EmptyLoop, "-Os") else { return };
    patient.finds("forgets_volatile", "stuck", &["await_edges", "edges is likely not volatile"]);
    let clipped = patient.finds("clips_callback", "faulted", &["`motor.on_stall`", "motor.label"]);
    assert!(!clipped.says("call_stack", &line("clips_callback")).to_string().contains("bit 0"));
    let vector = patient.finds("copies_few_vectors", "faulted", &["vector of TIM3 (IRQ 29)", "short_table"]);
    assert!(!vector.to_string().contains("null pointer"));
}

#[test]
fn a_kernel_whose_lists_are_damaged_is_not_healthy() {
    let Some(mut patient) = Patient::of_scenarios(Program::Freertos, "-O0") else { return };
    patient.start("wipes_neighbour");
    patient
        .diagnose("unknown")
        .says("/findings/0", "\"report\" has likely overflowed")
        .says("findings", "lists are likely damaged");
}

#[test]
fn a_full_heap_and_a_console_that_was_given_up_are_noted() {
    for (program, scenario, words) in
        [(Program::Freertos, "fills_heap", "heap has only"), (Program::EmptyLoop, "frees_console_pin", "PA2")]
    {
        let Some(mut patient) = Patient::of_scenarios(program, "-O0") else { return };
        patient.boot(scenario);
        patient.diagnose("healthy").says("notes", words);
    }
}

#[test]
fn a_reset_loop_has_its_cause_and_period_and_is_not_halted() {
    let Some(mut patient) = Patient::of_scenarios(Program::EmptyLoop, "-Os") else { return };
    patient.boot("resets_itself");
    patient.diagnose("reset_loop").verified().says("/findings/0", "a software reset");
    patient.boot("starves_watchdog");
    let result = patient.diagnose("reset_loop").verified().has("halted_during_call", false);
    let finding = result.says("/findings/0", "the independent watchdog")["findings"][0].to_string();
    let period: u32 = finding.split(' ').find_map(|word| word.parse().ok()).unwrap();
    // The board's time can only be slower than ours, and a late look shortens one period as it lengthens another.
    assert!(period >= 300, "{finding}");
}

#[test]
fn a_kernel_shows_its_deadlock_its_hog_and_its_priority_limit() {
    let Some(mut patient) = Patient::of_scenarios(Program::Freertos, "-O0") else { return };
    patient.finds(
        "signals_too_urgently",
        "dead_end",
        &["TIM3 (IRQ 29)", "priority 2, and one that calls FreeRTOS needs 5"],
    );
    patient.start("deadlocks");
    for result in [patient.diagnose("stuck"), patient.diagnose_dump("stuck")] {
        let sensor = "\"sensor\" holds bus_lock (";
        result
            .verified()
            .says("/findings/0", sensor)
            .says("/findings/0", "\"logger\" holds log_lock (")
            .says("/findings/0", &line("deadlocks"));
    }
    patient.start("starves");
    patient.diagnose("stuck").verified().says("/findings/0", "\"filter\" (priority 3) likely starves \"blink\"");
}

#[test]
fn dead_ends_and_missing_handlers_are_as_a_start_gives_them() {
    let mut session = Session::start("f407", &[]);
    for (bug, words) in [
        (Bug::ErrorHandler, "Error_Handler"),
        (Bug::NoUartHandler, "USART2 (IRQ 38) has no handler"),
        (Bug::StackOverflow, "has likely overflowed its stack"),
    ] {
        let Some(elf) = Cube::with_bug(bug).map(|cube| cube.banner().elf()) else { return };
        let started = start(&mut session, &elf);
        agreeing(diagnose(&mut session, &elf, "dead_end").verified(), &started).says("findings", words);
    }
}

#[test]
fn a_program_that_left_vtor_alone_is_told_so() {
    let Some(loader) = Cube::new(Program::Loader) else { return };
    let application = Cube::new(Program::EmptyLoop).unwrap().behind_loader().bug(Bug::NoVtor).banner().scenarios();
    let mut patient = Patient::with(application.elf());
    // The loader's handler counts its own ticks, and has none for the timer.
    for (scenario, words) in [("blinks_slowly", "HAL_Delay"), ("serves_flag", "TIM3 (IRQ 29) took the core from")] {
        patient.choose(scenario);
        start(&mut patient.session, &loader.elf());
        let result = patient.diagnose("stuck").verified().says("/findings/0", "not this program's table at 0x08020000");
        assert!(!result.says("/findings/0", words).says("advice", "SCB->VTOR").to_string().contains("Give the ELF"));
    }
}

#[test]
fn a_silent_or_garbled_console_is_explained() {
    for (bug, words) in [(Bug::UartClockOff, "USART2EN"), (Bug::WrongAlternate, "PA2"), (Bug::WrongCrystal, "baud")] {
        let Some(elf) = Cube::with_bug(bug).map(|cube| cube.banner().elf()) else { return };
        let mut session = Session::start("f407", &[]);
        start(&mut session, &elf);
        let condition = if bug == Bug::UartClockOff { "stuck" } else { "unknown" };
        diagnose(&mut session, &elf, condition).says("findings", words);
    }
}

fn all_healthy(program: Program, level: &'static str, scenarios: &str) -> Option<Patient> {
    let mut patient = Patient::of_scenarios(program, level)?;
    scenarios.split(' ').for_each(|scenario| patient.is_healthy(scenario));
    Some(patient)
}

#[test]
fn healthy_programs_that_wait_give_no_finding() {
    all_healthy(
        Program::EmptyLoop,
        "-O0",
        "parks blinks_slowly awaits_input awaits_button polls_timer serves_flag sleeps feeds_watchdog",
    );
}

#[test]
fn healthy_programs_that_work_give_no_finding() {
    let scenarios = "prints prints_flat_out delays_under_the_tick computes recurses_and_returns masks_briefly moves_vectors_to_ram runs_without_tick";
    all_healthy(Program::EmptyLoop, "-Os", scenarios);
}

#[test]
fn healthy_kernels_give_no_finding_and_a_dump_of_one_is_unknown() {
    let Some(mut patient) = all_healthy(Program::Freertos, "-O0", "idles shares_locks shares_time signals") else {
        return;
    };
    patient.diagnose_dump("unknown").unverified("one moment").has("findings", json!([]));
    let elf = Cube::new(Program::Threadx).unwrap().elf();
    start(&mut patient.session, &elf).verified();
    diagnose(&mut patient.session, &elf, "healthy").verified().has("findings", json!([]));
}

#[test]
fn each_condition_is_found_without_the_corpus() {
    let mut session = Session::start("f407", &[]);
    let gives_up = format!("(habits.c:{})", line_of("gives_up"));
    for (firmware, condition, words) in [
        (Firmware::new("crash"), "faulted", "(crash.c:"),
        (habit("gives_up", "-O0"), "dead_end", &gives_up),
        (habit("raises_uart_interrupt", "-O0").define("HANDLER_DELAYS", "1"), "stuck", "cannot interrupt it"),
    ] {
        let started = start(&mut session, &firmware.elf());
        agreeing(diagnose(&mut session, &firmware.elf(), condition).verified(), &started).says("findings", words);
    }
    let blinks = habit("blinks", "-O0").elf();
    start(&mut session, &blinks).verified();
    session.call("diagnose", json!({})).verified().has("condition", "healthy").has("halted_during_call", false);
    diagnose(&mut session, &Firmware::new("crash").elf(), "unknown").unverified("not seen to hold this ELF");

    let tasks = Firmware::new("rtos").on_freertos("ARM_CM4F").flag("-O2").elf();
    session.start_program(&tasks, false, json!({"expect": "tasks settled", "console_seconds": 20})).verified();
    diagnose(&mut session, &tasks, "stuck").says("/findings/0", "Deadlock").says("/findings/0", "plato");

    start(&mut session, &Firmware::new("reset_loop").elf());
    diagnose(&mut session, &Firmware::new("reset_loop").elf(), "reset_loop").says("findings", "a software reset");
}

#[test]
fn a_remembered_elf_that_the_board_has_lost_is_not_named() {
    let mut session = Session::start("f407", &[]);
    session.start_program(&Firmware::new("gauges").elf(), false, json!({"expect": "gauges"})).verified();
    session.poke(FLASH, &std::fs::read(Firmware::new("hello").bin()).unwrap());
    session.rig.power_cycle();
    let result = session.call("diagnose", json!({}));
    result.says("notes", "does not hold the remembered ELF").has("remembered_elf", Value::Null);
}

#[test]
fn a_core_that_a_reset_has_left_halted_is_not_said_to_have_faulted() {
    about_st!();
    let mut session = Session::start("f407", &["resume-ignored"]);
    session.call("reset_target", json!({}));
    assert_eq!(session.core().state, "halted");
    session.call("diagnose", json!({})).has("condition", "halted");
}

#[test]
fn a_reset_loop_is_not_put_down_to_a_program_that_only_lies_in_ram() {
    const UNUSED_RAM: u32 = 0x2001_0000;
    let (mut session, in_ram) = (Session::start("f407", &[]), Firmware::new("silent").ram().origin(UNUSED_RAM));
    session.rig.preload(&std::fs::read(Firmware::new("reset_loop").bin()).unwrap());
    session.poke(UNUSED_RAM, &std::fs::read(in_ram.bin()).unwrap());
    let result = session.call("diagnose", json!({"elf_path": in_ram.elf()}));
    result.has("condition", "reset_loop").says("notes", "not seen to run this ELF");
}
