//! One look at a core, without halting it.

use tokio::time::Instant;

use super::identify::SLOW_FAILURE;
use super::target::false_data;
use super::{Lease, Target};
use crate::base::{ErrorKind, Failure};
use crate::clt::programmer::{Mode, Step, Transcript};
use crate::cortexm::{
    CPUID, CoreState, Cpu, DEMCR, DFSR, DHCSR, DWT_PCSR, Dhcsr, Exception, FAULT_REGISTERS, FaultRegisters, ICSR,
    NVIC_ISPR0, VTOR, is_pc_sample, is_vector_catch,
};
use crate::devicedb::ASLEEP_WORD;
use crate::effects::ClearedRead;

pub const PC_SAMPLES: usize = 5;

#[derive(Debug, Clone)]
pub struct Look {
    /// Its sticky bits tell of the time since anyone last read it.
    pub first_dhcsr: Dhcsr,
    /// Its reset bit tells of the rest of the launch as well.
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

    /// Whether it was found halted at a reset, as ST's GDB server leaves a core that locked up.
    pub fn was_caught_at_reset(&self) -> bool {
        self.was_ever(CoreState::Halted) && is_vector_catch(self.dfsr)
    }

    /// The handler that the core was in at every reading.
    pub fn constant_handler(&self) -> Option<Exception> {
        let first = *self.exceptions.first()?;
        first.filter(|_| self.exceptions.iter().all(|reading| *reading == first))
    }

    /// Whether either reading of DHCSR had the reset bit.
    pub fn shows_reset(&self) -> bool {
        self.first_dhcsr.reset_since_last_read() || self.dhcsr.reset_since_last_read()
    }

    fn state_in(&self, dhcsr: Dhcsr) -> CoreState {
        match dhcsr.state() {
            CoreState::Halted if self.interrupted => CoreState::Running,
            state => state,
        }
    }
}

impl Target {
    pub async fn look(&mut self) -> Result<Look, Failure> {
        self.look_between(&[], &[]).await.map(|(look, _)| look)
    }

    /// A look that also reads `counts`, by whatever way is open to the core.
    pub async fn look_counting(&mut self, counts: &[ClearedRead]) -> Result<Look, Failure> {
        match self.must_halt_to_look() {
            true => self.look_by_halting(counts).await,
            false => self.look_counting_between(counts, &[], &[]).await.map(|(look, _)| look),
        }
    }

    /// Each count is read twice, as far apart as the launch allows.
    pub(super) async fn look_counting_between(
        &mut self,
        counts: &[ClearedRead],
        before: &[Step],
        after: &[Step],
    ) -> Result<(Look, Transcript), Failure> {
        let reads: Vec<Step> = counts.iter().map(|count| Step::Read(count.span())).collect();
        let (mut look, transcript) = self.look_between(&[before, &reads].concat(), &[after, &reads].concat()).await?;
        let readings = |at: u32| transcript.words_at(at).into_iter().map(move |word| (at, word));
        look.counts = counts.iter().flat_map(|count| readings(count.span().start)).collect();
        Ok((look, transcript))
    }

    /// A look with more steps in the same connection, which may fail without spoiling it.
    pub(super) async fn look_between(
        &mut self,
        before: &[Step],
        after: &[Step],
    ) -> Result<(Look, Transcript), Failure> {
        let transcript = self.launch_look(before, after).await?;
        let look = self.look_in(&transcript)?;
        if self.ends_a_watch {
            self.note_debug_state(&look, &transcript);
        }
        Ok((look, transcript))
    }

    pub(super) async fn launch_look(&mut self, before: &[Step], after: &[Step]) -> Result<Transcript, Failure> {
        if self.shut_out {
            return Err(Failure::new(ErrorKind::NoTarget, "the running program keeps the debugger out"));
        }
        let cpu = self.identity.cpu;
        let flags = self.identity.part.reset_flags().map(|flags| flags.register);
        let mut steps = vec![Step::word(CPUID), Step::word(DHCSR)];
        steps.extend_from_slice(before);
        steps.extend([DEMCR, VTOR].map(Step::word));
        for sample in 0..PC_SAMPLES {
            steps.push(Step::word(DWT_PCSR));
            steps.extend((sample % 2 == 0).then_some(Step::word(ICSR)));
        }
        steps.extend(cpu.is_mainline().then_some(Step::Read(FAULT_REGISTERS)));
        steps.extend([NVIC_ISPR0, DFSR, DEMCR, DHCSR, CPUID].map(Step::word));
        // Last, as their addresses are not measured and a failed read may end the chain.
        let dbgmcu = self.identity.part.dbgmcu_control().filter(|_| self.ends_a_watch);
        steps.extend(after.iter().cloned().chain(flags.into_iter().chain(dbgmcu).map(Step::word)));

        let started = Instant::now();
        let launched = self.launch_divisible(&steps).await;
        self.shut_out = launched.is_err() && started.elapsed() > SLOW_FAILURE;
        launched
    }

    pub(super) fn look_in(&self, transcript: &Transcript) -> Result<Look, Failure> {
        let flags = self.identity.part.reset_flags().map(|flags| flags.register);
        let look = decode(transcript, self.identity.cpu, flags);
        let look = look.ok_or_else(|| self.explain(transcript, "read the core's state"))?;
        // A core can doze off and wake again between two good reads of CPUID.
        let never_asleep_word = [VTOR, ICSR, DFSR, DWT_PCSR].into_iter().flat_map(|at| transcript.words_at(at));
        let faults = transcript.reads_of(FAULT_REGISTERS).flatten().copied();
        // DEMCR can really hold that word, and then does at both its readings.
        let demcr_dozed = transcript.words_at(DEMCR).iter().filter(|&&word| word == ASLEEP_WORD).count() == 1;
        if demcr_dozed || never_asleep_word.chain(faults).any(|word| word == ASLEEP_WORD) {
            return Err(false_data(ASLEEP_WORD));
        }
        self.recall_look(&look);
        Ok(look)
    }
}

fn decode(transcript: &Transcript, cpu: Cpu, flags: Option<u32>) -> Option<Look> {
    let (samples, status) = (transcript.words_at(DWT_PCSR), transcript.words_at(ICSR));
    let [first_dhcsr, dhcsr, ref later @ ..] = transcript.words_at(DHCSR)[..] else { return None };
    let dhcsr = later.iter().fold(dhcsr, |dhcsr, later| dhcsr | later & Dhcsr::RESET_BIT);
    let faults = match cpu.is_mainline() {
        true => Some(FaultRegisters::from_words(transcript.reads_of(FAULT_REGISTERS).next()?)?),
        false => None,
    };
    let whole = transcript.is_bracketed() && samples.len() >= PC_SAMPLES && status.len() == PC_SAMPLES.div_ceil(2);
    whole.then_some(Look {
        first_dhcsr: Dhcsr(first_dhcsr),
        dhcsr: Dhcsr(dhcsr),
        demcr: *transcript.words_at(DEMCR).last()?,
        dfsr: transcript.word_at(DFSR)?,
        vtor: transcript.word_at(VTOR)?,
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
        // They are read after the closing CPUID, and a core can have dozed off by then.
        reset_flags: flags.and_then(|register| transcript.word_at(register)).filter(|&word| word != ASLEEP_WORD),
        pending: transcript.word_at(NVIC_ISPR0)?,
    })
}

impl Lease {
    /// The state that the core is left in, after resuming it if `resume`. `None` if it cannot be read.
    pub(super) async fn core_after(&mut self, resume: bool) -> Option<CoreState> {
        let identity = self.state().identity.clone()?;
        let mut steps = vec![Step::word(CPUID)];
        steps.extend(resume.then_some(Step::Run));
        steps.extend([DHCSR, DHCSR, CPUID].map(Step::word));
        let transcript = self.run_programmer(identity.route, Mode::HotPlug, &steps, None).await.ok()?;
        self.check_link(&transcript, Some(&identity.part), identity.route.interface).ok()?;
        Some(Dhcsr(*transcript.words_at(DHCSR).last()?).state())
    }
}
