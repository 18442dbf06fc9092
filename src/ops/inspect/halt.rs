//! A core's registers, with the memory that its stack leads to, all of one moment.

use std::sync::Arc;

use super::{Inspector, Program, in_background, loops};
use crate::base::{ErrorKind, Failure, Span};
use crate::cortexm::{CoreRegisters, CoreState, Exception, FPCCR};
use crate::effects;
use crate::program::stack::{CallStack, FRAMES_SHOWN, Memory, Namer, Registers, Unwinder};
use crate::reports::StackReport;
use crate::session::{Look, Readable, Readout, Snapshot};
use crate::svd::RegisterMap;
use crate::verify::{self, Verdict};

const HALT_LIMIT: usize = 4;
/// Batches that fetch memory between the halts.
const FETCH_LIMIT: usize = 24;
/// Read along with a word that is wanted, as its callers lie above it.
const AHEAD: u32 = 512;
/// A running program may be deeper in its stack at the next halt.
const BEHIND: u32 = 256;
/// What the PC reads as in a lockup, on Armv8-M and before it.
const LOCKUP_PCS: [u32; 2] = [0xEFFF_FFFE, 0xFFFF_FFFE];

/// What `work` is given. It is run again whenever it has missed some memory.
pub struct HaltedView<'a> {
    /// It knows the program only if the target was seen to hold it.
    pub unwinder: Unwinder<'a>,
    pub registers: Registers,
    pub core: &'a CoreRegisters,
    pub chip: &'a RegisterMap,
    pub memory: &'a Memory,
    pub look: &'a Look,
    pub data_cache_on: bool,
    pub initial_sp: Option<u32>,
    /// The vector table in use.
    pub vectors: u32,
}

impl HaltedView<'_> {
    pub fn has_lost_pc(&self) -> bool {
        self.registers.pc().is_some_and(|pc| LOCKUP_PCS.contains(&pc))
    }

    pub fn report_of(&self, stack: &CallStack) -> StackReport {
        StackReport::of(stack, &self.namer())
    }

    pub fn namer(&self) -> Namer<'_> {
        Namer::new(&self.unwinder, self.chip, self.memory).with_stacks(self.registers)
    }

    /// What shows that the stack in use has run over, in a core that has not faulted.
    pub(super) fn overflow(&self) -> Vec<String> {
        let (sp, is_process) = (self.core.sp(), self.core.sp() != self.core.msp);
        let of_main = self.unwinder.overflow(sp, is_process, None, self.initial_sp);
        of_main.into_iter().chain(self.namer().overflow_causes(sp, is_process, None, self.initial_sp)).collect()
    }

    pub fn unwind(&self, limit: usize) -> CallStack {
        let from_handler = || {
            let active = Exception::active(self.registers.xpsr?).filter(|_| self.has_lost_pc())?;
            let handler = self.memory.word(self.vectors.checked_add(4 * active.0)?)?;
            self.unwinder.unwind_lockup(&self.registers, handler, self.memory, limit)
        };
        from_handler().unwrap_or_else(|| self.unwinder.unwind(&self.registers, self.memory, limit))
    }
}

pub struct Stopped<T> {
    pub found: T,
    pub snapshot: Snapshot,
    /// Covers the program's identity, every halt and resume, and the words.
    pub verdict: Verdict,
}

/// A look at a core, and the program if it is the one in use.
pub struct IdentifiedLook {
    pub look: Look,
    pub program: Option<Arc<Program>>,
    pub identity: Option<Verdict>,
}

impl IdentifiedLook {
    /// For a caller that has other evidence that the target holds `program`.
    pub fn of(look: Look, program: Option<Arc<Program>>) -> Self {
        Self { look, program, identity: None }
    }
}

#[derive(Default)]
struct Gathered {
    read: Vec<Span>,
    refused: Vec<Span>,
    batches: usize,
}

/// Does not halt.
pub async fn identified_look(inspector: &mut Inspector<impl Readable>) -> Result<IdentifiedLook, Failure> {
    if inspector.program.is_none() {
        return Ok(IdentifiedLook { look: inspector.read(&[]).await?.look, program: None, identity: None });
    }
    let (readout, identity) = inspector.read_identified(&[]).await?;
    let program = inspector.program.clone().filter(|_| identity.is_verified());
    Ok(IdentifiedLook { look: readout.look, program, identity: Some(identity) })
}

/// The same with PC samples, which can show a program in use whatever VTOR says. With no ELF, the one that we loaded
/// is taken. The flag tells whether the target holds the program, in use or not. `look` has just been taken.
pub async fn sampled_look(
    inspector: &mut Inspector<impl Readable>,
    look: Look,
) -> Result<(IdentifiedLook, bool), Failure> {
    if inspector.is_dump() {
        let seen = identified_look(inspector).await?;
        let is_held = seen.program.is_some();
        return Ok((seen, is_held));
    }
    let look = loops::sampled(inspector, look).await?;
    if inspector.program.is_none() {
        inspector.program = loops::program_at(inspector, &look).await?;
    }
    let (Some(program), Some(board)) = (inspector.program.clone(), inspector.target.board()) else {
        return Ok((IdentifiedLook::of(look, None), false));
    };
    let mut readout = board.read(Vec::new(), program.image_reads(board)).await?;
    // Samples from before a reset may be of another program than the one that is compared.
    if !look.during.is_some_and(|during| board.ledger().since(during.from).hints_at_reset()) {
        readout.look.pc_samples = look.pc_samples;
    }
    let mut identity = program.is_held(board, &readout).await?;
    let is_held = identity.is_verified();
    if is_held {
        identity = identity.and(program.is_in_use(board, &readout).await?);
    }
    let program = Some(program).filter(|_| identity.is_verified());
    Ok((IdentifiedLook { look: readout.look, program, identity: Some(identity) }, is_held))
}

/// One halt shows where the stack is, and another takes it along with the registers. A core that
/// cannot move, being halted or locked up, needs no second.
pub async fn stopped<T: Send + 'static>(
    inspector: &mut Inspector<impl Readable>,
    seen: IdentifiedLook,
    work: impl Fn(&HaltedView<'_>) -> T + Clone + Send + 'static,
) -> Result<Stopped<T>, Failure> {
    let IdentifiedLook { look, program, identity } = seen;
    let (mut doubts, loaded_build) = (Vec::new(), inspector.loaded_build().await);
    let part = inspector.part();
    let table = program.as_ref().and_then(|program| program.image.vector_table(|address| part.fold(address)));
    let (initial_sp, is_armv8) = (table.map(|table| table.initial_sp), inspector.target.cpu().is_armv8());
    // Address 0 shows the memory that was booted from.
    let vectors = table.filter(|_| look.vtor == 0).map_or(look.vtor, |table| table.address);
    let (mut gathered, mut halts) = (Gathered::default(), 0);
    loop {
        let (snapshot, mut verdict) = inspector.snapshot(&gathered.read).await?;
        halts += 1;
        let mut memory = Memory::default();
        keep(&mut memory, &snapshot.readout, &gathered.read);
        gathered.refused.iter().for_each(|&span| memory.refuse(span));
        let (before, data_cache_on) = (&snapshot.readout.look, snapshot.readout.data_cache_on);
        let registers = registers_of(&snapshot, &look);
        let mut is_one_moment = true;
        let (found, mismatch) = loop {
            let (program, look, loaded_build) = (program.clone(), before.clone(), loaded_build.clone());
            let (work, chip, core) = (work.clone(), inspector.map.clone(), snapshot.registers.clone());
            let found;
            (found, memory) = in_background(move || {
                let unwinder = Program::unwinder_of(program.as_deref())?;
                let unwinder = unwinder.on_armv8(is_armv8);
                let scene = HaltedView {
                    unwinder,
                    registers,
                    core: &core,
                    chip: &chip,
                    memory: &memory,
                    look: &look,
                    data_cache_on,
                    initial_sp,
                    vectors,
                };
                let mismatch = loaded_build.zip(scene.unwinder.names()).and_then(|(loaded_build, names)| {
                    // A fault's frames lie behind those of its handler.
                    let stack = scene.unwind(2 * FRAMES_SHOWN);
                    loaded_build.mismatch("the locals", |other| stack.disputed_local(names, other, None, &memory))
                });
                let found = (work(&scene), mismatch);
                Ok((found, memory))
            })
            .await?;
            let wanted = memory.take_wanted();
            if wanted.is_empty() || halts == HALT_LIMIT {
                break found;
            }
            for span in wanted {
                let Some((span, readout)) = fetch(inspector, span, initial_sp, &mut memory, &mut gathered).await?
                else {
                    continue;
                };
                is_one_moment &=
                    inspector.is_dump() || verify::stood_still(before, &readout.look, inspector.target.ledger());
                if let doubt @ Verdict::Unverified(_) = inspector.believes(&readout, &[span]) {
                    verdict = verdict.and(doubt);
                }
            }
        };
        if is_one_moment || matches!(verdict, Verdict::Failed(_)) {
            inspector.note_mismatch(mismatch);
            let identity = inspector.at_halt(identity, &snapshot).await.map(|it| inspector.unless_layout_differs(it));
            let verdict = identity.into_iter().chain(doubts).fold(verdict, Verdict::and);
            return Ok(Stopped { found, snapshot, verdict });
        }
        // A resume that was not seen stays in doubt, whatever the next halt finds.
        doubts.extend(Some(verdict).filter(|verdict| !verdict.is_verified()));
        gathered.read = Span::merge(gathered.read, 0);
    }
}

/// Reads `wanted` without halting, and more around it if that can be read too.
async fn fetch(
    inspector: &mut Inspector<impl Readable>,
    wanted: Span,
    top: Option<u32>,
    memory: &mut Memory,
    gathered: &mut Gathered,
) -> Result<Option<(Span, Readout)>, Failure> {
    if memory.has(wanted) {
        return Ok(None);
    }
    // A stack often starts at the end of a memory, and a read across that fails whole.
    let limit = top.map(u64::from).filter(|&top| top >= wanted.end()).unwrap_or(u64::MAX);
    let end = (wanted.end() + u64::from(AHEAD)).min(limit);
    let around = Span::between(wanted.start.saturating_sub(BEHIND), end).aligned(4);
    let mut tries = vec![around, wanted.aligned(BEHIND), wanted];
    tries.retain(|&span| span == Span::word(FPCCR) || !effects::has_registers(span));
    for span in tries {
        if gathered.batches >= FETCH_LIMIT {
            break;
        }
        gathered.batches += usize::from(!inspector.is_dump());
        match inspector.read(&[span]).await {
            Ok(readout) => {
                keep(memory, &readout, &[span]);
                gathered.read.push(span);
                return Ok(Some((span, readout)));
            }
            Err(Failure { kind: ErrorKind::ReadFailed | ErrorKind::ReadRefused | ErrorKind::NotInDump, .. }) => {}
            Err(failure) => return Err(failure),
        }
    }
    memory.refuse(wanted);
    gathered.refused.push(wanted);
    Ok(None)
}

pub(super) fn keep(memory: &mut Memory, readout: &Readout, spans: &[Span]) {
    spans.iter().for_each(|&span| memory.add(span.start, readout.bytes(span).unwrap_or_default()));
}

/// In a lockup the PC may name no instruction, while the PC samples stay at the one that failed.
fn registers_of(snapshot: &Snapshot, look: &Look) -> Registers {
    let is_locked = look.state() == CoreState::LockedUp && LOCKUP_PCS.contains(&snapshot.registers.pc());
    let sample = look.pc_samples.first().filter(|&first| is_locked && look.pc_samples.iter().all(|pc| pc == first));
    Registers::from_named(snapshot.registers.named().chain(sample.map(|&pc| ("PC", pc))))
}
