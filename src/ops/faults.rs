//! Locating a fault: the frame that the core pushed, and the place in the source.

use std::sync::Arc;

use serde_json::{Map, json};

use super::inspect::halt::{self, HaltedView, IdentifiedLook};
use super::inspect::{Inspector, Program, in_background};
use crate::base::{Advice, ErrorKind, Failure, Span, hex, word_of};
use crate::cortexm::{CoreState, Exception, SEMIHOSTING_CALL};
use crate::program::code::Excerpt;
use crate::program::stack::{End, ExcReturn, FRAMES_SHOWN, Fault, Place};
use crate::reports::{FaultReport, HaltReport, Hex, StartReport, brief_place, registers};
use crate::session::{Look, Readable, Session, decoder};
use crate::verify::{self, Verdict};

/// For the handler and what it has called, before those that are shown.
const HANDLER_FRAMES: usize = 24;

const ABOUT_SEMIHOSTING: &str = "It halts the core under a debugger and faults without one. `stlink-witness run` and \
                                 run_tests answer it. For a program that is to run alone, build without semihosting \
                                 (rdimon), and print to a UART or RTT.";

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

/// The fault with its places, in one sentence.
pub fn finding(look: &Look, FaultReport { place, .. }: &FaultReport) -> String {
    let mut sentence = diagnosis(look).trim_end_matches('.').to_owned();
    let first = Some(&place.faulting_function).filter(|first| first.contains_key("function"));
    sentence.extend(first.map(|first| format!(", in {}", brief_place(first))));
    let second = match place.locked_up_at.get("in_or_under").and_then(|name| name.as_str()) {
        Some(handler) => Some(format!("or under {handler}")),
        None => Some(&place.locked_up_at).filter(|second| !second.is_empty()).map(brief_place),
    };
    let joint = if first.is_some() { "; its handler then faulted too, in" } else { "; it locked up in" };
    sentence.extend(second.map(|second| format!("{joint} {second}")));
    sentence + "."
}

/// What to say if the instruction at `pc` is a semihosting call.
pub fn semihosting(program: &Program, pc: u32) -> Option<String> {
    (program.image.bytes.get(Span::new(pc, 2))? == SEMIHOSTING_CALL)
        .then(|| format!("The instruction at {} is `bkpt 0xAB`, a semihosting call. {ABOUT_SEMIHOSTING}", hex(pc)))
}

/// The same where the place is lost, as when the fault's handler prints by semihosting too.
fn lost_semihosting(program: &Program, look: &Look) -> Option<String> {
    let mut halfwords = program.image.bytes.runs().iter().flat_map(|run| run.bytes.chunks(2));
    let met_breakpoint =
        look.was_ever(CoreState::LockedUp) && look.faults?.bits().iter().any(|bit| bit.name == "DEBUGEVT");
    (met_breakpoint && halfwords.any(|halfword| halfword == SEMIHOSTING_CALL))
        .then(|| format!("The likely cause is the program's `bkpt 0xAB`, a semihosting call. {ABOUT_SEMIHOSTING}"))
}

/// Whether the core is locked up, or was seen in the handler of a fault or an NMI.
pub fn has_crashed(look: &Look) -> bool {
    look.was_ever(CoreState::LockedUp) || handler(look).is_some()
}

/// Halts only a core that can be in a fault handler.
pub async fn locate(
    session: &Session,
    source: &mut Inspector<impl Readable>,
    seen: IdentifiedLook,
) -> Result<(FaultReport, Verdict), Failure> {
    let look = &seen.look;
    let is_locked = look.was_ever(CoreState::LockedUp);
    let seen_in = handler(look);
    if !is_locked && seen_in.is_none() && look.exceptions.contains(&None) {
        return Err(no_fault());
    }
    let program = seen.program.clone();
    let stopped = halt::stopped(source, seen, describe).await?;
    let (mut report, fault, end) = stopped.found;
    report.halt = HaltReport::of(&stopped.snapshot);
    let Some(fault) = fault else {
        let active = Exception::active(stopped.snapshot.registers.xpsr);
        let in_handler = active.is_some_and(Exception::is_fault);
        report.in_exception = source.exception_name(active).await?;
        if is_locked && active.is_none() {
            let no_frame = Verdict::unverified(
                "the core locked up outside any handler, as a fault does while FAULTMASK is set, and pushed no frame",
                Advice::to_read_notes(
                    "LR in `registers` may be near the place; stop there with run_until and from_reset, and step.",
                ),
            );
            return Ok((report, stopped.verdict.and(no_frame)));
        }
        let reason = match end {
            _ if !is_locked && !in_handler && seen_in.is_none() => return Ok((report, no_fault().into())),
            End::Lost(reason) => reason,
            End::Limit | End::Outermost => "the stack does not lead through a fault",
        };
        let next = match program {
            Some(_) => Advice::to_read_notes(
                "Then start again with run_until and location \"fault\", which stops before the handler.",
            ),
            None => Advice::to_add(
                "elf_path",
                "Give `elf_path`: the ELF that the target runs, built with -g.",
                "Use the ELF that the target runs, built with -g and not stripped.",
            ),
        };
        let lost = Verdict::unverified(format!("the fault's frame was not found: {reason}"), next);
        return Ok((report, stopped.verdict.and(lost)));
    };
    if let Some((program, pc)) = program.zip(fault.stack.frames.first().map(|top| top.place.address)) {
        report.place.semihosting = semihosting(&program, pc);
        if !report.place.faulting_function.is_empty() {
            let text = instruction(session, program, pc).await;
            report.place.faulting_function.extend(text.map(|text| ("instruction".into(), text.into())));
        }
    }
    let verdict = verify::fault_located(&fault, stopped.verdict);
    Ok((report, verdict))
}

/// Adds the place to a start that ended in a fault or a halt.
pub async fn after_start(source: &mut Inspector, verdict: Verdict, report: &mut StartReport) -> Verdict {
    let has_a_place = |kind| matches!(kind, ErrorKind::Fault | ErrorKind::Lockup | ErrorKind::Halted);
    if !matches!(&verdict, Verdict::Failed(failure) if has_a_place(failure.kind)) {
        return verdict;
    }
    let session = source.target.probe.session.clone();
    let located = async {
        if source.program().is_none_or(|program| program.image.elf().is_none()) {
            return Ok(None);
        }
        let seen = halt::identified_look(source).await?;
        // Without names there is too little to gain from a halt.
        let Some(program) = seen.program.clone() else { return Ok(None) };
        if seen.look.state() == CoreState::Halted && handler(&seen.look).is_none() {
            let stopped = halt::stopped(source, seen, |_| ()).await?;
            let mut found = FaultReport::default();
            found.place.semihosting = semihosting(&program, stopped.snapshot.registers.pc());
            return Ok(Some((found, stopped.verdict)));
        }
        let look = seen.look.clone();
        let (mut found, claim) = locate(&session, source, seen).await?;
        found.place.semihosting = found.place.semihosting.or_else(|| lost_semihosting(&program, &look));
        report.finding = Some(finding(&look, &found));
        Ok::<_, Failure>(Some((found, claim)))
    };
    match located.await {
        Ok(Some((found, claim))) => {
            (report.fault, report.location_in_doubt) = (found.place, claim.shortfall().map(str::to_owned))
        }
        Ok(None) => report.location_note = Some("locate_fault with this program's ELF gives the line.".into()),
        Err(failure) => report.location_note = Some(format!("The fault was not located: {}.", failure.message)),
    }
    verdict
}

fn no_fault() -> Failure {
    Failure::new(ErrorKind::NoFault, "the core is not in a fault handler or a dead end, so there is no frame to read").next(
        "core_registers shows where it is. To catch a fault that is handled or ends in a reset, call run_until with location \"fault\".",
    )
}

fn describe(scene: &HaltedView<'_>) -> (FaultReport, Option<Fault>, End) {
    let HaltedView { unwinder, look, .. } = scene;
    let whole = scene.unwind(HANDLER_FRAMES + FRAMES_SHOWN);
    let mut report = FaultReport::default();
    let innermost = whole.frames.first().filter(|frame| frame.place.function.is_some());
    if let Some(frame) = innermost.filter(|_| scene.has_lost_pc()) {
        report.place.locked_up_at = Map::from_iter([("in_or_under".into(), json!(frame.place.function))]);
    } else if let Some(frame) = innermost {
        let is_locked = look.was_ever(CoreState::LockedUp);
        *(if is_locked { &mut report.place.locked_up_at } else { &mut report.frame.handler_at }) =
            frame.place.to_json();
    }
    let mut fault = unwinder.fault(&whole, look.faults, scene.initial_sp);
    if let Some(fault) = &mut fault {
        scene.namer().explain(fault, look.faults, scene.initial_sp, scene.vectors);
        describe_frame(fault, scene, &mut report);
    } else {
        report.place.stack = innermost.map(|_| scene.report_of(&whole)).unwrap_or_default();
        let registers = &scene.registers;
        let is_process = registers.lr().and_then(ExcReturn::from_lr).is_some_and(ExcReturn::on_process_stack);
        let sp = if is_process { registers.psp } else { registers.sp() };
        let overflow = sp.and_then(|sp| unwinder.overflow(sp, is_process, look.faults, scene.initial_sp));
        let causes = sp.map(|sp| scene.namer().overflow_causes(sp, is_process, look.faults, scene.initial_sp));
        report.place.notes = overflow.into_iter().chain(causes.into_iter().flatten()).collect();
    }
    (report, fault, whole.end)
}

fn describe_frame(fault: &Fault, scene: &HaltedView<'_>, report: &mut FaultReport) {
    let (frame, unwinder, FaultReport { frame: shown, place, .. }) = (&fault.frame, &scene.unwinder, report);
    shown.exception = frame.exception.map(|taken| json!({"number": taken.0, "name": taken.to_string()}));
    (shown.exc_return, shown.frame_address) = (Some(Hex(frame.exc_return.0)), Some(Hex(frame.address)));
    (shown.stack, shown.fp_frame) = (Some(frame.stack_name()), frame.exc_return.has_fp_state());
    place.notes.clone_from(&fault.notes);
    let Some(top) = fault.stack.frames.first() else { return };
    let stacked = &top.registers;
    let saved = [("R0", 0), ("R1", 1), ("R2", 2), ("R3", 3), ("R12", 12), ("LR", 14), ("PC", 15)];
    let saved = saved.into_iter().filter_map(|(name, number)| Some((name, stacked.core[number]?)));
    shown.frame_points_to = scene.namer().of_registers(saved.clone().filter(|(name, _)| name.starts_with('R')));
    shown.frame = registers(saved.chain(stacked.xpsr.map(|xpsr| ("XPSR", xpsr))));
    (shown.faulting_pc, shown.stacked_lr) = (Some(Hex(top.place.address)), stacked.lr().map(Hex));
    if unwinder.names().is_some() {
        (place.faulting_function, place.stack) = (top.place.to_json(), scene.report_of(&fault.stack));
        if let Some(link) = stacked.lr().filter(|&link| unwinder.follows_call(link)).map(|link| link & !1) {
            shown.stacked_lr_function = Place { address: link, ..unwinder.place(link - 1) }.to_json();
        }
    }
}

/// By a GDB that is connected to nothing. Where there is none, the instruction's halfwords.
async fn instruction(session: &Session, program: Arc<Program>, address: u32) -> Option<String> {
    let image = program.clone();
    let excerpt =
        in_background(move || Excerpt::find(image.image.elf().unwrap_or_default(), &hex(address))).await.ok()?;
    if let Ok(decoded) = decoder::decode(session, program.image.elf()?, &excerpt).await {
        return Some(decoded.instructions.get(&address)?.split_whitespace().collect::<Vec<_>>().join(" "));
    }
    let Span { start, len } = excerpt.pieces.iter().find(|piece| piece.span.start == address)?.span;
    let bytes = excerpt.bytes.get((start - excerpt.span.start) as usize..)?.get(..len as usize)?;
    Some(bytes.chunks(2).fold(".inst".to_owned(), |text, half| format!("{text} 0x{:04X}", word_of(half))))
}
