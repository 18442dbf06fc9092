//! Faults whose handler is in assembly, on a core that has survived an earlier fault.

use crate::prelude::*;

const ICSR: u32 = 0xE000_ED04;
const PEND_NMI: u32 = 1 << 31;

fn crashed(session: &mut Session, shim: &str) -> Value {
    let elf = Firmware::new("fault_shim").ram().flag("-O0").define("SHIM", &format!("{shim:?}")).elf();
    session.start_program(&elf, true, json!({"expect": "crashed", "settle_seconds": 0})).failed("fault");
    session.call("locate_fault", json!({"elf_path": elf}))
}

#[test]
fn what_a_handler_in_assembly_pushed_is_not_taken_for_the_frame() {
    let mut session = Session::start("f407", &[]);
    for shim in [
        "push {r4-r11}; mov r0, sp; b report",
        "tst lr, #4; ite eq; mrseq r0, msp; mrsne r0, psp; push {r7, lr}; sub sp, #16; movs r7, #0; bl report",
        "str lr, [sp, #-4]!; vpush {s16-s19}; push {r0}; pop {r0}; ldr r1, =report; bx r1",
    ] {
        let result = crashed(&mut session, shim).verified().has("notes", json!([]));
        result.has("/call_stack/0/arguments/code", 7).has("/call_stack/1/function", "main");
    }
    for shim in ["ldr r0, =0x20010000; mov sp, r0; b report", "cbnz r1, 1f; push {r4-r11}; 1: b report"] {
        crashed(&mut session, shim).unverified("moved the stack pointer").has("faulting_function", Value::Null);
    }
}

#[test]
fn the_bits_of_an_earlier_fault_do_not_pass_for_the_cause() {
    let mut session = Session::start("f407", &[]);
    let result = crashed(&mut session, "b report").verified();
    result.says("diagnosis", "0x2F000000 (PRECISERR)").says("diagnosis", "(UNDEFINSTR)").says("diagnosis", "earlier");
    session.poke(ICSR, &PEND_NMI.to_le_bytes());
    let in_nmi = |status: &Value| status["in_exception"] == "NMI";
    let status = eventually(|| Some(session.call("read_fault_status", json!({}))).filter(in_nmi)).unwrap();
    status.says("diagnosis", "NMI handler. The bits are of an earlier fault");
}

#[test]
fn a_lockup_outside_any_handler_is_said_to_have_no_frame() {
    let mut session = Session::start("f407", &[]);
    let elf = Firmware::new("fault_shim").define("SHIM", "\"b report\"").define("MASKED", "1").elf();
    session.start_program(&elf, false, json!({"console_seconds": 0.1})).failed("lockup");
    session.call("locate_fault", json!({"elf_path": elf})).unverified("FAULTMASK").says("next_step", "LR");
}
