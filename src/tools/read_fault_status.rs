use serde_json::{Map, Value, json};

use super::prelude::*;
use super::shared::{SourceArgs, SourceReport};
use crate::base::Span;
use crate::cortexm::{CPUID, CoreState, Exception, FaultRegisters, SHCSR, debug_events, faults_being_handled};
use crate::ops::faults;
use crate::ops::inspect::Naming;
use crate::reports::{Hex, registers};
use crate::session::Readable;

pub const TOOL: Tool = Tool {
    name: "read_fault_status",
    description: "Decode the fault registers and the causes of past resets, without halting or clearing anything. \
                  Tells an active fault from old bits.",
    effect: Effect::ReadOnly,
    body: body!(run: Args => Report),
};

arguments! {
    struct Args {
        source: SourceArgs,
    }
}

report! {
    struct Report {
        /// The kind of core.
        cpu: Option<&'static str>,
        /// What the core was doing.
        core_state: Option<&'static str>,
        /// Whether the core is in a fault now. Its bits outlast a fault.
        any_fault_active: Option<bool>,
        /// The handler that the core is in.
        in_exception: Option<String>,
        /// What the registers say, in a sentence.
        diagnosis: String,
        /// Each fault bit that is set, with its meaning.
        faults: Vec<Value>,
        /// This core has no such bits.
        faults_note: Option<&'static str>,
        /// The address of a memory management fault.
        memmanage_fault_address: Option<Hex>,
        /// The address of a bus fault.
        bus_fault_address: Option<Hex>,
        /// The registers that mean something.
        raw_registers: Map<String, Value>,
        /// What has halted the core.
        debug_events_since_cleared: Vec<Value>,
        /// The causes that the RCC's flags name.
        reset_causes: Vec<String>,
        /// How to read those.
        reset_causes_note: Option<&'static str>,
        /// How to find the place of an active fault.
        next_step: Option<&'static str>,
        source: SourceReport,
    }
}

async fn run(session: &Session, args: &Args, report: &mut Report) -> Result<Verdict, Failure> {
    let mut source = args.source.open(session, None, Naming::USUAL, &mut report.source).await?;
    let cpu = source.target.cpu();
    // SHCSR shows a fault handler that another exception has interrupted, which ICSR does not.
    let readout = match source.read(&[Span::word(if cpu.is_mainline() { SHCSR } else { CPUID })]).await {
        Err(failure) if failure.kind == ErrorKind::NotInDump => source.read(&[]).await?,
        outcome => outcome?,
    };
    let look = &readout.look;
    let preempted = || faults_being_handled(readout.word(SHCSR)?).next();
    let handler = faults::handler(look).or_else(preempted);
    let is_active = look.was_ever(CoreState::LockedUp) || handler.is_some_and(Exception::is_fault);

    (report.cpu, report.core_state, report.any_fault_active) =
        (Some(cpu.name), Some(look.state().name()), Some(is_active));
    report.in_exception = source.exception_name(handler.or(look.exceptions.last().copied().flatten())).await?;
    report.diagnosis = faults::diagnosis_in(look, handler);
    let mut raw = vec![("DHCSR", look.dhcsr.0), ("DFSR", look.dfsr)];
    match look.faults {
        Some(faults) => raw.extend(report_faults(faults, report)),
        None => report.faults_note = Some("This core has no fault status or fault address registers."),
    }
    report.raw_registers = registers(raw.into_iter().chain(look.reset_flags.map(|flags| ("RCC reset flags", flags))));
    report.debug_events_since_cleared =
        debug_events(look.dfsr).map(|(bit, meaning)| json!({"bit": bit, "meaning": meaning})).collect();
    let causes = look.reset_causes(&source.part()).map(|causes| causes.names());
    report.reset_causes_note = match causes.as_deref() {
        None => Some("The reset flags of this part are not known, or could not be read."),
        Some([]) => Some("No flag is set: the firmware has cleared them."),
        Some([_]) => None,
        Some(_) => Some("Flags pile up until cleared, and most resets also set the pin's."),
    };
    report.reset_causes = causes.into_iter().flatten().map(str::to_owned).collect();
    report.next_step = is_active.then_some("Call locate_fault with elf_path, for the line and the call stack.");
    Ok(verify::fault_status(&readout, source.believes(&readout, &[])))
}

/// Returns the registers that mean something.
fn report_faults(faults: FaultRegisters, report: &mut Report) -> Vec<(&'static str, u32)> {
    let bits = faults.bits().into_iter();
    report.faults =
        bits.map(|bit| json!({"category": bit.category, "bit": bit.name, "meaning": bit.meaning})).collect();
    (report.memmanage_fault_address, report.bus_fault_address) =
        (faults.memmanage_address().map(Hex), faults.bus_address().map(Hex));
    let mut raw = vec![("CFSR", faults.cfsr), ("HFSR", faults.hfsr)];
    raw.extend(faults.memmanage_address().map(|address| ("MMFAR", address)));
    raw.extend(faults.bus_address().map(|address| ("BFAR", address)));
    raw
}
