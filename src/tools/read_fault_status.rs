use serde_json::{Value, json};

use super::params::{ACCESS_PORT, DUMP_PATH, INTERFACE, PROBE};
use super::{Call, Effect, Tool, fault_report};
use crate::base::{ErrorKind, Failure, Span, hex};
use crate::cortexm::{CPUID, CoreState, Exception, FaultRegisters, SHCSR, debug_events, faults_being_handled};
use crate::verify::{self, Verdict};

pub const TOOL: Tool = Tool {
    name: "read_fault_status",
    description: "Decode the fault registers and the causes of past resets, without halting or clearing anything. \
                  Tells an active fault from old bits.",
    effect: Effect::ReadOnly,
    params: &[DUMP_PATH, PROBE, INTERFACE, ACCESS_PORT],
    run: |call| Box::pin(run(call)),
};

async fn run(call: Call) -> Result<Verdict, Failure> {
    let mut source = call.source(None).await?;
    let cpu = source.cpu();
    // SHCSR shows a fault handler that another exception has interrupted, which ICSR does not.
    let mut spans = vec![Span::word(if cpu.is_mainline() { SHCSR } else { CPUID })];
    let readout = match source.read(&spans).await {
        Err(failure) if failure.kind == ErrorKind::NotInDump => {
            spans.clear();
            source.read(&spans).await?
        }
        outcome => outcome?,
    };
    let look = &readout.look;
    let preempted = || faults_being_handled(readout.word(SHCSR)?).next();
    let handler = fault_report::handler(look).or_else(preempted);
    let is_active = look.was_ever(CoreState::LockedUp) || handler.is_some_and(Exception::is_fault);

    call.note("cpu", cpu.name);
    call.note("core_state", look.state().name());
    call.note("any_fault_active", is_active);
    let current = look.exceptions.last().copied().flatten();
    call.journal().note_some("in_exception", source.exception_name(handler.or(current)).await?);
    call.note("diagnosis", fault_report::diagnosis_in(look, handler));
    let mut raw = vec![("DHCSR", look.dhcsr.0), ("DFSR", look.dfsr)];
    match look.faults {
        Some(faults) => raw.extend(note_faults(&call, faults)),
        None => call.note("faults_note", "This core has no fault status or fault address registers."),
    }
    raw.extend(look.reset_flags.map(|flags| ("RCC reset flags", flags)));
    call.note("raw_registers", fault_report::registers(raw));
    let events = debug_events(look.dfsr).map(|(bit, meaning)| json!({"bit": bit, "meaning": meaning}));
    call.note("debug_events_since_cleared", events.collect::<Value>());
    let causes = source.part().reset_flags().zip(look.reset_flags).map(|(layout, flags)| layout.causes(flags));
    let note = match causes.as_deref() {
        None => Some("The reset flags of this part are not known, or could not be read."),
        Some([]) => Some("No flag is set: the firmware has cleared them."),
        Some([_]) => None,
        Some(_) => Some("Flags pile up until cleared, and most resets also set the pin's."),
    };
    call.note("reset_causes", causes);
    call.journal().note_some("reset_causes_note", note);
    if is_active {
        call.note("next_step", "Call locate_fault with elf_path, for the line and the call stack.");
    }
    Ok(verify::fault_status(&readout, source.believes(&readout, &[])))
}

/// Returns the registers that mean something.
fn note_faults(call: &Call, faults: FaultRegisters) -> Vec<(&'static str, u32)> {
    let bits = faults.bits().into_iter();
    let rows = bits.map(|bit| json!({"category": bit.category, "bit": bit.name, "meaning": bit.meaning}));
    call.note("faults", rows.collect::<Value>());
    call.journal().note_some("memmanage_fault_address", faults.memmanage_address().map(hex));
    call.journal().note_some("bus_fault_address", faults.bus_address().map(hex));
    let mut raw = vec![("CFSR", faults.cfsr), ("HFSR", faults.hfsr)];
    raw.extend(faults.memmanage_address().map(|address| ("MMFAR", address)));
    raw.extend(faults.bus_address().map(|address| ("BFAR", address)));
    raw
}
