//! Looking at the dozen things that tell why a program does not work, the weightiest first.

mod kernel;
mod resets;
mod running;

use std::sync::Arc;

use super::faults;
use super::inspect::halt::{self, HaltedView, IdentifiedLook};
use super::inspect::{Program, Source, loops};
use crate::base::{ErrorKind, Failure, Topic, hex, sentence};
use crate::cortexm::{CoreState, HaltedCore};
use crate::program::stack::FRAMES_SHOWN;
use crate::reports::StackReport;
use crate::session::ledger::Moment;
use crate::session::{Look, Readable, Session, console};
use crate::verify::{self, Verdict};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum State {
    Healthy,
    Faulted,
    DeadEnd,
    Stuck,
    ResetLoop,
    Halted,
    #[default]
    Unknown,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Healthy => "healthy",
            Self::Faulted => "faulted",
            Self::DeadEnd => "dead_end",
            Self::Stuck => "stuck",
            Self::ResetLoop => "reset_loop",
            Self::Halted => "halted",
            Self::Unknown => "unknown",
        }
    }
}

/// It is filled in as the examination goes, so that a failure keeps what was found before it.
#[derive(Default)]
pub struct Diagnosis {
    pub state: State,
    pub findings: Vec<String>,
    pub advice: Option<String>,
    pub stack: StackReport,
    /// What was seen, and is no sign of trouble by itself.
    pub notes: Vec<String>,
}

/// One call's examination.
struct Case<'a> {
    session: &'a Session,
    source: &'a mut Source,
    /// The one that the core runs, if we have its file.
    program: Option<Arc<Program>>,
    found: &'a mut Diagnosis,
}

/// The verdict is about the examination, so that of a broken board is verified too.
pub async fn diagnose(
    session: &Session,
    source: &mut Source,
    is_elf_given: bool,
    found: &mut Diagnosis,
) -> Result<Verdict, Failure> {
    let first = source.read(&[]).await?.look;
    // The signs that the first look begins with are of the time before the call.
    let began = first.during.map_or(source.target.ledger().now(), |during| during.from);
    let (mut seen, mut is_held) = halt::sampled_look(source, first).await?;
    if !is_elf_given && !is_held && source.forget_program() {
        session.call.withdraw_remark(Topic::ElfRecalled);
        found.notes.push("The target does not hold the remembered ELF, so that was not used.".into());
        (seen, is_held) = halt::sampled_look(source, seen.look).await?;
    }
    let mut case = Case { session, source, program: seen.program.clone(), found };
    let verdict = case.examine(seen, is_held, began).await;
    let is_named = case.program.is_some();
    if found.state == State::Healthy && !verdict.as_ref().is_ok_and(Verdict::is_verified) {
        found.state = State::Unknown;
    }
    if !is_named && verdict.as_ref().is_ok_and(Verdict::is_verified) {
        session.call.withdraw_remark(Topic::ElfRecalled);
        found.notes.push(String::from(match is_elf_given {
            true => "The core was not seen to run this ELF, so nothing has a name.",
            false => "Give elf_path: without it nothing has a name, and tasks are not examined.",
        }));
    }
    verdict
}

impl Case<'_> {
    async fn examine(&mut self, seen: IdentifiedLook, is_held: bool, began: Moment) -> Result<Verdict, Failure> {
        let IdentifiedLook { look, identity, .. } = seen;
        let part = self.source.part();
        if verify::is_in_loader(self.source.target.cpu(), &look, &self.source.target.ledger().last_seen()) {
            return Ok(Verdict::unverified("the core is in a flash loader, so no program runs", "Call reset_target."));
        }
        if let Some(verdict) = verify::in_boot_rom(&look, &part) {
            self.conclude(State::Stuck, "the core is running ST's boot ROM, not a program of yours");
            self.found.advice = Some(verify::BOOTLOADER_STEP.into());
            return Ok(verdict);
        }
        if let Some(board) = self.source.target.board() {
            console::open(&mut board.probe).await;
        }
        // A halt could starve a watchdog, so resets are looked for first.
        let stands = faults::has_crashed(&look) || look.state() == CoreState::Halted;
        let has_watchdog = look.reset_causes(&part).is_some_and(|causes| causes.has_watchdog());
        let mut looks = Vec::new();
        if !self.source.is_dump() && look.state() != CoreState::Halted && (!stands || has_watchdog) {
            let held = self.source.program().filter(|_| is_held).cloned();
            let pauses_ms = if has_watchdog { resets::WATCHDOG_PAUSES_MS } else { resets::PAUSES_MS };
            if let Some(verdict) = self.watch_for_resets(held, &look, pauses_ms, &mut looks).await? {
                return Ok(verdict);
            }
        }
        if has_watchdog {
            self.found.notes.push("The RCC's flags show that a watchdog has reset the chip at some time.".into());
        }
        let look = match looks.pop() {
            Some(last) => loops::sampled(self.source, last).await?,
            None => look,
        };
        if let Some(verdict) = self.foreign_handler(&look, is_held).await? {
            return Ok(verdict);
        }
        let seen = IdentifiedLook { look: look.clone(), program: self.program.clone(), identity };
        if verify::crash(&look).is_some() {
            return self.crashed(seen).await;
        }
        looks.push(look);
        let verdict = self.running(&looks).await?;
        let ledger = self.source.target.ledger();
        // What was seen may be of two runs. Another debugger can hide the reset that ends a crash.
        let is_crash_gone = self.found.state == State::Healthy && ledger.has_crash_since(began);
        let sign = ledger.since(began).hint().or(is_crash_gone.then(|| "a crash was seen, and then was gone".into()));
        if let Some(sign) = sign {
            *self.found = Diagnosis::default();
            let because = format!("the target showed signs of a reset while it was examined: {sign}");
            return Ok(Verdict::unverified(because, "Call again."));
        }
        Ok(seen.identity.into_iter().fold(verdict, |verdict, identity| identity.and(verdict)))
    }

    fn conclude(&mut self, state: State, finding: &str) {
        self.found.state = state;
        self.found.findings.push(sentence(finding));
    }

    /// A program that has not moved VTOR is outside itself for as long as another's handler has the core.
    async fn foreign_handler(&mut self, look: &Look, is_held: bool) -> Result<Option<Verdict>, Failure> {
        let part = self.source.part();
        let held = self.source.program().filter(|_| is_held && self.program.is_none());
        let own = held.and_then(|program| program.image.vector_table(|address| part.fold(address)));
        let Some(own) = own.filter(|own| look.vector_table(&part) != Some(part.fold(own.address))) else {
            return Ok(None);
        };
        let Some(handler) = self.source.exception_name(look.constant_handler()).await? else { return Ok(None) };
        let held = self.source.program().cloned();
        let work = |scene: &HaltedView<'_>| {
            let stack = scene.unwind(FRAMES_SHOWN + 1);
            let interrupted =
                stack.frames.iter().find(|frame| frame.interrupted.is_some() && frame.place.function.is_some());
            Some((interrupted?.place.brief(), scene.report_of(&stack)))
        };
        let stopped = halt::stopped(self.source, IdentifiedLook::of(look.clone(), held), work).await?;
        let Some((place, stack)) = stopped.found else { return Ok(None) };
        let (vtor, own) = (hex(look.vtor), hex(own.address));
        let finding = format!(
            "VTOR is {vtor}, not this program's table at {own}: {handler} took the core from {place} to another \
             program's handler, where it was at every reading"
        );
        self.conclude(if faults::has_crashed(look) { State::Faulted } else { State::Stuck }, &finding);
        self.found.findings.extend(faults::has_crashed(look).then(|| faults::diagnosis(look)));
        (self.found.stack, self.found.advice) = (stack, Some(verify::OWN_TABLE_STEP.into()));
        self.program = self.source.program().cloned();
        Ok(Some(self.source.unless_replaced(stopped.verdict).await))
    }

    /// A fault, a halt, or the bits of a fault that is over.
    async fn crashed(&mut self, seen: IdentifiedLook) -> Result<Verdict, Failure> {
        let look = seen.look.clone();
        let crash = verify::crash(&look).ok_or_else(|| Failure::new(ErrorKind::Internal, "no crash was seen"))?;
        if faults::has_crashed(&look) {
            self.conclude(State::Faulted, &faults::diagnosis(&look));
            let (fault, verdict) = faults::locate(self.session, self.source, seen).await?;
            self.found.findings = vec![faults::finding(&look, &fault)];
            self.found.findings.extend(fault.place.semihosting.into_iter().chain(fault.place.notes));
            self.found.stack = fault.place.stack;

            return Ok(verdict);
        }
        let is_caught = look.was_caught_at_reset();
        if is_caught {
            // Whether a lockup led to that reset cannot be seen any more.
            let finding = "the core is halted at its reset vector: a debugger caught a reset, as ST's GDB server does after a lockup";
            self.conclude(State::Halted, finding);
            self.found.advice =
                Some("Call reset_target with console_seconds, which shows a crash if there is one.".into());
        } else {
            self.conclude(if crash.kind == ErrorKind::Halted { State::Halted } else { State::Faulted }, &crash.message);
        }
        if look.state() != CoreState::Halted {
            self.found.advice = Some("Call run_until with from_reset and location \"fault\", to stop at it.".into());
            let (readout, words) = self.source.read_checked(&[]).await?;
            return Ok(verify::fault_status(&readout, words));
        }
        let work = |scene: &HaltedView<'_>| scene.report_of(&scene.unwind(FRAMES_SHOWN + 1));
        let stopped = halt::stopped(self.source, seen, work).await?;
        let registers = &stopped.snapshot.registers;
        let pc = registers.pc();
        let core = HaltedCore { pc, lr: registers.general[14], xpsr: registers.xpsr };
        // The catch's bit in DFSR can be left from an earlier start.
        if is_caught && !core.looks_fresh() {
            self.found.findings.pop();
            self.conclude(State::Halted, "the core is halted");
            self.found.advice = Some("Call release_probe or reset_target, and look for another debugger.".into());
        }
        self.found.findings.extend(self.program.as_ref().and_then(|program| faults::semihosting(program, pc)));
        self.found.stack = stopped.found;
        Ok(stopped.verdict)
    }
}
