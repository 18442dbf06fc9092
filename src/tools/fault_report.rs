//! Locating a fault, and the result fields that tell of it.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::Call;
use crate::base::{ErrorKind, Failure, Span, hex, word_of};
use crate::code::Excerpt;
use crate::cortexm::{CoreState, Exception, SEMIHOSTING_CALL};
use crate::inspect::{Program, Scene, Sighting, Source, aside};
use crate::probe::{Look, Snapshot};
use crate::stack::{End, ExcReturn, FRAMES_SHOWN, Fault, Place};
use crate::verify::{self, Verdict};

/// For the handler and what it has called, before those that are shown.
const HANDLER_FRAMES: usize = 24;
/// What a start reports of a fault's place.
const AFTER_START: [&str; 7] = [
    "faulting_function",
    "call_stack",
    "call_stack_cut",
    "call_stack_cut_because",
    "locked_up_at",
    "notes",
    "semihosting",
];

type Fields = Map<String, Value>;

pub fn registers<'a>(named: impl IntoIterator<Item = (&'a str, u32)>) -> Fields {
    named.into_iter().map(|(name, value)| (name.to_owned(), hex(value).into())).collect()
}

/// The registers, with the core's state just before their halt: the state of an earlier look may have passed.
pub fn halt_fields(snapshot: &Snapshot, is_dump: bool) -> Fields {
    let state = snapshot.readout.look.state();
    let mut fields = Fields::from_iter([("core_state".into(), state.name().into())]);
    if state == CoreState::LockedUp && !is_dump {
        let note = "The halt ended the lockup until the core was resumed. Nothing was reset.";
        fields.insert("lockup_note".into(), note.into());
    }
    fields.insert("registers".into(), registers(snapshot.registers.named()).into());
    fields
}

/// The fault or NMI whose handler the core was seen in.
pub fn handler(look: &Look) -> Option<Exception> {
    look.exceptions.iter().flatten().copied().find(|&active| active.is_fault() || active == Exception::NMI)
}

pub fn diagnosis(look: &Look) -> String {
    diagnosis_in(look, handler(look))
}

pub fn diagnosis_in(look: &Look, handler: Option<Exception>) -> String {
    let cause = look.faults.and_then(|faults| faults.diagnosis());
    let because = cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
    match (handler, cause) {
        _ if look.was_ever(CoreState::LockedUp) => format!("The core is locked up{because}."),
        (Some(Exception::NMI), Some(cause)) => {
            format!("The core is in its NMI handler. The bits are of an earlier fault: {cause}.")
        }
        (Some(handler), _) => format!("The core is in its {handler} handler{because}."),
        (None, Some(cause)) => format!("No fault is active. The bits are of an earlier one: {cause}."),
        (None, None) => "No fault is active.".to_owned(),
    }
}

/// What to say if the instruction at `pc` is a semihosting call.
pub fn semihosting(program: &Program, pc: u32) -> Option<String> {
    (program.image.bytes.get(Span::new(pc, 2))? == SEMIHOSTING_CALL).then(|| {
        format!(
            "The instruction at {} is `bkpt 0xAB`, a semihosting call, which nothing here answers. It halts the core \
             under a debugger and faults without one. Build without semihosting (rdimon), and print to a UART or RTT.",
            hex(pc)
        )
    })
}

/// Whether the core is locked up, or was seen in the handler of a fault or an NMI.
pub fn has_crashed(look: &Look) -> bool {
    look.was_ever(CoreState::LockedUp) || handler(look).is_some()
}

/// Halts only a core that can be in a fault handler.
pub async fn locate(call: &Call, source: &mut Source, sighting: Sighting) -> Result<(Fields, Verdict), Failure> {
    let look = &sighting.look;
    let is_locked = look.was_ever(CoreState::LockedUp);
    let seen_in = handler(look);
    if !is_locked && seen_in.is_none() && look.exceptions.contains(&None) {
        return Err(no_fault());
    }
    let program = sighting.program.clone();
    let stopped = source.stopped(sighting, describe).await?;
    let mut fields = halt_fields(&stopped.snapshot, source.is_dump());
    let (found, fault, end) = stopped.found;
    fields.extend(found);
    let Some(fault) = fault else {
        let active = Exception::active(stopped.snapshot.registers.xpsr);
        let in_handler = active.is_some_and(Exception::is_fault);
        fields.extend(source.exception_name(active).await?.map(|name| ("in_exception".to_owned(), name.into())));
        if is_locked && active.is_none() {
            let no_frame = Verdict::unverified(
                "the core locked up outside any handler, as a fault does while FAULTMASK is set, and pushed no frame",
                "Read `notes`. LR in `registers` may be near the place; stop there with run_until and from_reset, and step.",
            );
            return Ok((fields, stopped.verdict.and(no_frame)));
        }
        let reason = match end {
            _ if !is_locked && !in_handler && seen_in.is_none() => return Ok((fields, no_fault().into())),
            End::Lost(reason) => reason,
            End::Limit | End::Outermost => "the stack does not lead through a fault",
        };
        let next = match program {
            Some(_) => {
                "Read `notes`, then start again with run_until and location \"fault\", which stops before the handler."
            }
            None => "Give `elf_path`: the ELF that the target runs, built with -g.",
        };
        let lost = Verdict::unverified(format!("the fault's frame was not found: {reason}"), next);
        return Ok((fields, stopped.verdict.and(lost)));
    };
    if let Some((program, pc)) = program.zip(fault.stack.frames.first().map(|top| top.place.address)) {
        fields.extend(semihosting(&program, pc).map(|note| ("semihosting".to_owned(), note.into())));
        if let Some(Value::Object(place)) = fields.get_mut("faulting_function") {
            place.extend(instruction(call, program, pc).await.map(|text| ("instruction".into(), text.into())));
        }
    }
    let verdict = verify::fault_located(&fault, stopped.verdict);
    Ok((fields, verdict))
}

/// Adds the place to a start that ended in a fault or a halt.
pub async fn after_start(call: &Call, mut source: Source, verdict: Verdict) -> Verdict {
    let has_a_place = |kind| matches!(kind, ErrorKind::Fault | ErrorKind::Lockup | ErrorKind::Halted);
    if !matches!(&verdict, Verdict::Failed(failure) if has_a_place(failure.kind)) {
        return verdict;
    }
    let located = async {
        if source.program().is_none_or(|program| program.image.elf().is_none()) {
            return Ok(None);
        }
        let sighting = source.sight().await?;
        // Without names there is too little to gain from a halt.
        let Some(program) = sighting.program.clone() else { return Ok(None) };
        if sighting.look.state() == CoreState::Halted && handler(&sighting.look).is_none() {
            let stopped = source.stopped(sighting, |_| ()).await?;
            let note = semihosting(&program, stopped.snapshot.registers.pc());
            let fields = Fields::from_iter(note.map(|note| ("semihosting".to_owned(), note.into())));
            return Ok(Some((fields, stopped.verdict)));
        }
        locate(call, &mut source, sighting).await.map(Some)
    };
    match located.await {
        Ok(Some((fields, found))) => {
            call.note_all(fields.into_iter().filter(|(field, _)| AFTER_START.contains(&field.as_str())));
            match found {
                Verdict::Verified(_) => {}
                Verdict::Unverified(gap) => call.note("location_in_doubt", gap.because),
                Verdict::Failed(failure) => call.note("location_in_doubt", failure.message),
            }
        }
        Ok(None) => call.note("location_note", "locate_fault with this program's ELF gives the line."),
        Err(failure) => call.note("location_note", format!("The fault was not located: {}.", failure.message)),
    }
    verdict
}

fn no_fault() -> Failure {
    Failure::new(ErrorKind::NoFault, "the core is not in a fault handler or a dead end, so there is no frame to read").next(
        "core_registers shows where it is. To catch a fault that is handled or ends in a reset, call run_until with location \"fault\".",
    )
}

fn describe(scene: &Scene<'_>) -> (Fields, Option<Fault>, End) {
    let Scene { unwinder, look, .. } = scene;
    let whole = scene.unwind(HANDLER_FRAMES + FRAMES_SHOWN);
    let mut fields = Fields::new();
    let innermost = whole.frames.first().filter(|frame| frame.place.function.is_some());
    if let Some(frame) = innermost.filter(|_| scene.has_lost_pc()) {
        fields.insert("locked_up_at".into(), json!({"in_or_under": frame.place.function}));
    } else if let Some(frame) = innermost {
        let field = if look.was_ever(CoreState::LockedUp) { "locked_up_at" } else { "handler_at" };
        fields.insert(field.into(), frame.place.to_json().into());
    }
    let fault = unwinder.fault(&whole, look.faults, scene.initial_sp);
    if let Some(fault) = &fault {
        fields.extend(fault_fields(fault, scene));
    } else {
        fields.extend(innermost.into_iter().flat_map(|_| scene.fields_of(&whole)));
        let registers = &scene.registers;
        let is_process = registers.lr().and_then(ExcReturn::from_lr).is_some_and(ExcReturn::on_process_stack);
        let sp = if is_process { registers.psp } else { registers.sp() };
        let overflow = sp.and_then(|sp| unwinder.overflow(sp, is_process, look.faults, scene.initial_sp));
        fields.insert("notes".into(), overflow.into_iter().collect());
    }
    (fields, fault, whole.end)
}

fn fault_fields(fault: &Fault, scene: &Scene<'_>) -> Fields {
    let (frame, unwinder) = (&fault.frame, &scene.unwinder);
    let mut fields = Fields::new();
    let mut set = |field: &str, value: Value| drop(fields.insert(field.to_owned(), value));
    set("exception", frame.exception.map(|taken| json!({"number": taken.0, "name": taken.to_string()})).into());
    set("exc_return", hex(frame.exc_return.0).into());
    set("stack", frame.stack_name().into());
    set("frame_address", hex(frame.address).into());
    set("fp_frame", frame.exc_return.has_fp_state().into());
    set("notes", fault.notes.clone().into());
    let Some(top) = fault.stack.frames.first() else { return fields };
    let stacked = &top.registers;
    let saved = [("R0", 0), ("R1", 1), ("R2", 2), ("R3", 3), ("R12", 12), ("LR", 14), ("PC", 15)];
    let saved = saved.into_iter().filter_map(|(name, number)| Some((name, stacked.core[number]?)));
    set("frame", registers(saved.chain(stacked.xpsr.map(|xpsr| ("XPSR", xpsr)))).into());
    set("faulting_pc", hex(top.place.address).into());
    set("stacked_lr", stacked.lr().map(hex).into());
    if unwinder.names().is_some() {
        set("faulting_function", top.place.to_json().into());
        if let Some(link) = stacked.lr().filter(|&link| unwinder.follows_call(link)).map(|link| link & !1) {
            let call = Place { address: link, ..unwinder.place(link - 1) };
            set("stacked_lr_function", call.to_json().into());
        }
        fields.extend(scene.fields_of(&fault.stack));
    }
    fields
}

/// By a GDB that is connected to nothing. Where there is none, the instruction's halfwords.
async fn instruction(call: &Call, program: Arc<Program>, address: u32) -> Option<String> {
    let image = program.clone();
    let excerpt = aside(move || Excerpt::find(image.image.elf().unwrap_or_default(), &hex(address))).await.ok()?;
    if let Ok(decoded) = call.station.decode(&call.errand, program.image.elf()?, &excerpt).await {
        return Some(decoded.instructions.get(&address)?.split_whitespace().collect::<Vec<_>>().join(" "));
    }
    let Span { start, len } = excerpt.pieces.iter().find(|piece| piece.span.start == address)?.span;
    let bytes = excerpt.bytes.get((start - excerpt.span.start) as usize..)?.get(..len as usize)?;
    Some(bytes.chunks(2).fold(".inst".to_owned(), |text, half| format!("{text} 0x{:04X}", word_of(half))))
}
