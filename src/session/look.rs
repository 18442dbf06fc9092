//! One look at a core, without halting it.

use tokio::time::Instant;

use super::board::check_link;
use super::identify::SLOW_FAILURE;
use super::ledger::{Causes, Window};
use super::probe::Observed;
use super::state::Owed;
use super::{Board, Probe, debugger};
use crate::base::{ErrorKind, Failure, word_of};
use crate::cortexm::{
    CPUID, CoreState, DEMCR, DFSR, DHCSR, DWT_PCSR, Dhcsr, Exception, FAULT_REGISTERS, FaultRegisters, ICSR,
    NVIC_ISPR0, VTOR, is_pc_sample, is_vector_catch,
};
use crate::devicedb::{ASLEEP_WORD, Part};
use crate::effects::ClearedRead;
use crate::engine::{Batch, Entry, Op, Splitting, false_data};

pub const PC_SAMPLES: usize = 5;

#[derive(Debug, Clone)]
pub struct Look {
    /// A dump has none.
    pub during: Option<Window>,
    /// At the start of the look, and at its end.
    pub first_dhcsr: Dhcsr,
    pub dhcsr: Dhcsr,
    pub demcr: u32,
    pub dfsr: u32,
    pub vtor: u32,
    /// Only real addresses.
    pub pc_samples: Vec<u32>,
    /// The active exception before, among and after the samples.
    pub exceptions: Vec<Option<Exception>>,
    /// An exception that was pending at each of those readings.
    pub held_back: Option<Exception>,
    /// The address and value of each reading of a count.
    pub counts: Vec<(u32, u32)>,
    /// A baseline core has none.
    pub faults: Option<FaultRegisters>,
    pub reset_flags: Option<u32>,
    /// DBGMCU's control register, if it was asked for and can be believed.
    pub dbgmcu: Option<u32>,
    /// Which of the first 32 interrupts are pending. One may be our mark.
    pub(super) pending: u32,
    /// The trace unit was off until this look turned it on.
    pub trace_is_ours: bool,
    /// The halt that DHCSR shows is ours: the core ran until then, and was resumed.
    pub interrupted: bool,
}

impl Look {
    pub fn state(&self) -> CoreState {
        self.state_in(self.dhcsr)
    }

    pub fn was_ever(&self, state: CoreState) -> bool {
        self.state_in(self.first_dhcsr) == state || self.state() == state
    }

    /// Whether it was found halted at a reset, as a GDB server leaves a core that locked up.
    pub fn was_caught_at_reset(&self) -> bool {
        self.was_ever(CoreState::Halted) && is_vector_catch(self.dfsr)
    }

    /// A core that is locked up gives the place where it last ran, which may have held another program then.
    pub(super) fn fresh_samples(&self) -> &[u32] {
        if self.state() == CoreState::LockedUp { &[] } else { &self.pc_samples }
    }

    /// The handler that the core was in at every reading.
    pub fn constant_handler(&self) -> Option<Exception> {
        let first = *self.exceptions.first()?;
        first.filter(|_| self.exceptions.iter().all(|reading| *reading == first))
    }

    /// Where the vector table in use lies, in main flash's own addresses if it is in flash. VTOR is 0 out of reset on
    /// most parts, which is taken for the boot address although the boot pins or a remap can put other memory there.
    pub fn vector_table(&self, part: &Part) -> Option<u32> {
        if self.vtor == 0 { part.boot_address() } else { Some(part.fold(self.vtor)) }
    }

    /// What its reset flags name.
    pub fn reset_causes(&self, part: &Part) -> Option<Causes> {
        Some(Causes::of(part.reset_flags()?, self.reset_flags?))
    }

    fn state_in(&self, dhcsr: Dhcsr) -> CoreState {
        match dhcsr.state() {
            CoreState::Halted if self.interrupted => CoreState::Running,
            state => state,
        }
    }
}

/// What goes into the same batch as a look, and may fail without spoiling it.
#[derive(Default, Clone, Copy)]
pub(super) struct Extras<'a> {
    /// After the look's first reading of DHCSR.
    pub before: &'a [Op],
    /// After all but the reset flags.
    pub after: &'a [Op],
    /// Each is read twice, as far apart as the batch allows.
    pub counts: &'a [ClearedRead],
    pub reads_dbgmcu: bool,
}

pub async fn take(board: &mut Board) -> Result<Look, Failure> {
    with(board, Extras::default()).await.map(|(look, _)| look)
}

/// A look that also reads `counts`, by whatever way is open to the core.
pub async fn counting(board: &mut Board, counts: &[ClearedRead]) -> Result<Look, Failure> {
    by_any_way(board, Extras { counts, ..Extras::default() }).await
}

/// A look that has to halt the core reads only the counts of `extras`.
pub(super) async fn by_any_way(board: &mut Board, extras: Extras<'_>) -> Result<Look, Failure> {
    match debugger::is_only_way_in(board) {
        true => debugger::look_by_halting(board, extras.counts).await,
        false => with(board, extras).await.map(|(look, _)| look),
    }
}

pub(super) async fn with(board: &mut Board, extras: Extras<'_>) -> Result<(Look, Observed), Failure> {
    let reply = run(board, extras).await?;
    let mut look = decode(board, &reply)?;
    let readings = |at: u32| reply.words_at(at).into_iter().map(move |word| (at, word));
    look.counts = extras.counts.iter().flat_map(|count| readings(count.span().start)).collect();
    Ok((look, reply))
}

pub(super) async fn run(board: &mut Board, extras: Extras<'_>) -> Result<Observed, Failure> {
    if let Some(failure) = &board.slow_failure {
        return Err(failure.clone());
    }
    let counts = || extras.counts.iter().map(|count| Op::Read(count.span()));
    let mut ops = vec![Op::word(CPUID), Op::word(DHCSR)];
    ops.extend(extras.before.iter().cloned().chain(counts()));
    ops.extend([DEMCR, VTOR].map(Op::word));
    for sample in 0..PC_SAMPLES {
        ops.push(Op::word(DWT_PCSR));
        ops.extend((sample % 2 == 0).then_some(Op::word(ICSR)));
    }
    ops.extend(board.identity.cpu.is_mainline().then_some(Op::Read(FAULT_REGISTERS)));
    ops.extend([NVIC_ISPR0, DFSR, DEMCR, DHCSR, CPUID].map(Op::word));
    ops.extend(extras.after.iter().cloned().chain(counts()));
    // Last, as their addresses are not measured and a failed read may end the batch.
    let (part, session) = (board.part(), &board.probe.session);
    let dbgmcu = part.dbgmcu_control().filter(|_| extras.reads_dbgmcu);
    ops.extend(part.reset_flags().map(|flags| flags.register).into_iter().chain(dbgmcu).map(Op::word));

    // A look that was repeated would find its own write, and take it for the program's.
    let writes_first = extras.before.iter().any(|op| matches!(op, Op::WriteWord(..)));
    let may_repeat = !writes_first && session.log().read_effects.is_empty();
    let splitting = if may_repeat { Splitting::Freely } else { Splitting::WithoutRepeats };
    let started = Instant::now();
    let outcome = board.run(Batch { splitting, ..board.batch(Entry::HotPlug, ops) }).await;
    // A batch that broke off in a read had connected, and may only have been long.
    let is_slow_connect =
        |failure: &&Failure| failure.kind != ErrorKind::ReadFailed && started.elapsed() > SLOW_FAILURE;
    board.slow_failure = outcome.as_ref().err().filter(is_slow_connect).cloned();
    outcome
}

pub(super) fn decode(board: &mut Board, reply: &Observed) -> Result<Look, Failure> {
    let look = look_in(board, reply).ok_or_else(|| reply.explain("read the core's state"))?;
    // A core can doze off and wake again between two good reads of CPUID.
    let never_asleep_word = [VTOR, ICSR, DFSR, DWT_PCSR].into_iter().flat_map(|at| reply.words_at(at));
    let faults = reply.bytes_of(FAULT_REGISTERS).flat_map(|bytes| bytes.chunks(4)).map(word_of);
    // DEMCR can really hold that word, and then does at both its readings.
    let demcr_dozed = reply.words_at(DEMCR).iter().filter(|&&word| word == ASLEEP_WORD).count() == 1;
    if demcr_dozed || never_asleep_word.chain(faults).any(|word| word == ASLEEP_WORD) {
        return Err(false_data(ASLEEP_WORD));
    }
    board.saw_pc(look.fresh_samples());
    Ok(look)
}

fn look_in(board: &Board, reply: &Observed) -> Option<Look> {
    let (samples, status, part) = (reply.words_at(DWT_PCSR), reply.words_at(ICSR), &board.identity.part);
    let [first_dhcsr, dhcsr, ..] = reply.words_at(DHCSR)[..] else { return None };
    let faults = match board.identity.cpu.is_mainline() {
        true => {
            let words: Vec<u32> = reply.bytes_of(FAULT_REGISTERS).next()?.chunks(4).map(word_of).collect();
            Some(FaultRegisters::from_words(&words)?)
        }
        false => None,
    };
    // These are read after the closing CPUID, and a core can have dozed off by then.
    let late = |address: Option<u32>| reply.word_at(address?).filter(|&word| word != ASLEEP_WORD);
    let slept = [first_dhcsr, dhcsr].into_iter().any(|word| Dhcsr(word).state() == CoreState::Sleeping);
    let is_whole = reply.is_bracketed() && samples.len() >= PC_SAMPLES && status.len() == PC_SAMPLES.div_ceil(2);
    is_whole.then_some(Look {
        during: Some(reply.during),
        first_dhcsr: Dhcsr(first_dhcsr),
        dhcsr: Dhcsr(dhcsr),
        demcr: *reply.words_at(DEMCR).last()?,
        dfsr: reply.word_at(DFSR)?,
        vtor: reply.word_at(VTOR)?,
        pc_samples: samples
            .iter()
            .copied()
            .skip(samples.len().saturating_sub(PC_SAMPLES))
            .filter(|&word| is_pc_sample(word))
            .collect(),
        held_back: status
            .first()
            .and_then(|&first| Exception::pending(first))
            .filter(|&pending| status.iter().all(|&icsr| Exception::pending(icsr) == Some(pending))),
        exceptions: status.into_iter().map(Exception::active).collect(),
        counts: Vec::new(),
        faults,
        trace_is_ours: false,
        interrupted: false,
        reset_flags: late(part.reset_flags().map(|flags| flags.register)),
        dbgmcu: late(part.dbgmcu_control()).filter(|&word| word != 0 || !slept),
        pending: reply.word_at(NVIC_ISPR0)?,
    })
}

/// The state that the core is left in, after resuming it if that is `owed`. `None` if it cannot be read.
pub(super) async fn core_after(probe: &mut Probe, owed: Owed) -> Option<CoreState> {
    read_core_after(probe, owed).await.ok()
}

pub(super) async fn read_core_after(probe: &mut Probe, owed: Owed) -> Result<CoreState, Failure> {
    let identity = probe.state().identity.clone();
    let identity = identity.ok_or_else(|| Failure::new(ErrorKind::Internal, "the chip was not identified"))?;
    let mut ops = vec![Op::word(CPUID)];
    ops.extend((owed == Owed::Resume).then_some(Op::Resume));
    ops.extend([DHCSR, DHCSR, CPUID].map(Op::word));
    let reply = probe.run(Batch::new(identity.route, Entry::HotPlug, ops)).await?;
    check_link(&reply, Some(&identity.part))?;
    Ok(Dhcsr(*reply.words_at(DHCSR).last().ok_or_else(|| reply.explain("read the core's state"))?).state())
}
