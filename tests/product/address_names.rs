//! An address is shown with what it is.

use crate::diagnosis::Patient;
use crate::habits::{habit, start};
use crate::prelude::*;
use crate::support::cube::Program;

#[test]
fn pointers_and_arguments_have_their_targets_and_their_text() {
    let Some(mut patient) = Patient::of_scenarios(Program::EmptyLoop, "-O0") else { return };
    patient.boot("parks");
    let Patient { session, elf } = &mut patient;
    let targets = json!({
        "links.speed": "motor.rpm[2]",
        "links.greeting": "\"good morning\"",
        "links.label": "motor.label: \"left\"",
        "links.status": "USART2.SR",
        "links.action": "Error_Handler",
    });
    session.call("read_memory", json!({"symbol": "links", "elf_path": elf})).verified().has("points_to", targets);

    patient.boot("overwrites_callback");
    let stop = json!({"elf_path": patient.elf, "location": "set_label", "from_reset": true});
    patient.session.call("run_until", stop).verified().has("/call_stack/0/points_to/text", "\"left-frontal\"");
}

#[test]
fn a_process_stack_pointer_has_its_task() {
    let Some(mut patient) = Patient::of_scenarios(Program::Freertos, "-O0") else { return };
    patient.boot("starves");
    let result = patient.session.call("core_registers", json!({"elf_path": patient.elf})).verified();
    result.has("/registers_point_to/PSP", "the stack of task \"filter\"");
}

#[test]
fn registers_and_literals_have_their_names() {
    let (mut session, elf) = (Session::start("f407", &[]), habit("polls_stopped_timer", "-O0").elf());
    start(&mut session, &elf);
    let result = session.call("core_registers", json!({"elf_path": elf})).verified();
    result.says("/registers_point_to/MSP", "the main stack");
    let mut listing = |location: &str| session.call("disassemble", json!({"elf_path": elf, "location": location}));
    listing("polls_stopped_timer").verified().says("instructions", ".word 0x40000410 <TIM3.SR>");
    listing("main").says("instructions", "sensor hub starting");
}
