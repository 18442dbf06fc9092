//! Finding out whether a program that has just started gets on. Only one that samples cannot clear is halted.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::halt::{self, HaltedView, IdentifiedLook, Stopped};
use super::loops::{self, Code, LoopFinding};
use super::{Inspector, Program, in_background};
use crate::base::{ErrorKind, Failure, Span, hex};
use crate::cortexm::{DWT_CYCCNT, Exception};
use crate::effects::{self, ClearedRead};
use crate::program::health::{self, Activity, Awaited, Condition, Flag, Glance, Halt, Standstill, Stuck};
use crate::program::stack::{FRAMES_SHOWN, Place};
use crate::program::thumb::{Input, Spot};
use crate::reports::StackReport;
use crate::session::{Look, Readable, look, trace_unit};
use crate::verify::Verdict;

/// The pauses between readings of a count that has not advanced yet. Together they outlast a tick of a second.
const TICK_PAUSES_MS: [u64; 4] = [2, 30, 270, 800];
/// How long a flag is given, and in how many PC samples a way out of its wait is looked for.
const FLAG_PAUSE: Duration = Duration::from_millis(300);
const FLAG_SAMPLES: usize = 100;
/// A timer with a short period can show the same count twice, so it is read again at uneven times.
const COUNTER_PAUSES_MS: [u64; 4] = [1, 3, 7, 13];
/// A halt can fall in an interrupt, and is then made again.
const HALT_TRIES: usize = 4;
/// Enough for two halts to fall on one instruction of an unoptimised delay.
const CACHE_HALTS: usize = 24;
const CACHE_PAUSE: Duration = Duration::from_millis(20);
const FASTEST_TICK_KHZ: u32 = 10;
const FRAMES_SEARCHED: usize = 24;

/// A halted core, and its call stack.
pub type Halted = Stopped<(Standstill, StackReport)>;

/// A program under examination.
pub struct Examination<'a, T> {
    inspector: &'a mut Inspector<T>,
    /// The one that the core runs, if we have its file.
    program: Option<Arc<Program>>,
    /// Since the end of the watch. There is at least one.
    pub looks: Vec<Look>,
    has_printed: bool,
    pub halt: Option<Halted>,
}

/// Halts the core for a moment, outside any interrupt that `look` did not always find it in.
pub async fn standstill(
    inspector: &mut Inspector<impl Readable>,
    look: &Look,
    program: Option<Arc<Program>>,
) -> Result<Halted, Failure> {
    let (part, file) = (inspector.part(), program.clone());
    let work = move |scene: &HaltedView<'_>| {
        let (stack, source) =
            (scene.unwind(FRAMES_SEARCHED), Code { program: file.as_deref(), part: &part, memory: scene.memory });
        let HaltedView { core, ref unwinder, memory, vectors, initial_sp, .. } = *scene;
        let (code, data) = (&|span| source.instructions(span), &|span| source.data(span));
        let (frames, is_cached) =
            (&stack.frames, &|at: u32| scene.data_cache_on && part.may_cache(Span::word(at & !3)));
        let mut found =
            Standstill::of(&Halt { core, frames, unwinder, memory, code, data, is_cached, vectors, initial_sp });
        found.overflow = scene.overflow();
        let is_named = unwinder.functions().is_some();
        (found, if is_named { scene.report_of(&scene.unwind(FRAMES_SHOWN + 1)) } else { StackReport::default() })
    };
    let mut tries = 1;
    loop {
        let halted = halt::stopped(inspector, IdentifiedLook::of(look.clone(), program.clone()), work.clone()).await?;
        let found = &halted.found.0;
        let is_passing = found.exception.is_some() && matches!(found.spot, Spot::Working | Spot::Reading(_));
        if !is_passing || found.dead_end.is_some() || tries == HALT_TRIES || inspector.is_dump() {
            return Ok(halted);
        }
        tries += 1;
    }
}

impl<'a, T: Readable> Examination<'a, T> {
    pub fn new(
        inspector: &'a mut Inspector<T>,
        program: Option<Arc<Program>>,
        looks: &[Look],
        has_printed: bool,
    ) -> Self {
        Self { inspector, program, looks: looks.to_vec(), has_printed, halt: None }
    }

    pub async fn condition(&mut self) -> Result<Condition, Failure> {
        let look = self.looks.last().cloned().ok_or_else(|| Failure::new(ErrorKind::Internal, "no look was taken"))?;
        let found = loops::find(self.inspector, &look, self.program.as_ref()).await?;
        if let Some(activity) = self.without_halt(&found, &look).await? {
            return Ok(Condition::GettingOn(activity));
        }
        match (self.by_halting(&look, found.place).await, found.dead_end.filter(|end| !end.is_exit())) {
            // What the samples have shown stands, though the caller is not known.
            (Err(failure), Some(end)) if failure.kind != ErrorKind::Cancelled => Ok(Condition::DeadEnd(end.into())),
            (outcome, _) => outcome,
        }
    }

    /// `None` unless the program can be seen to get on as it runs.
    async fn without_halt(&mut self, found: &LoopFinding, look: &Look) -> Result<Option<Activity>, Failure> {
        let is_idle = matches!(found.glance, Glance::Idle);
        if found.dead_end.is_some() || self.inspector.is_dump() || self.is_blocked(is_idle).await? {
            return Ok(None);
        }
        let part = self.inspector.part();
        let ticks: Vec<u32> = look.counts.iter().map(|&(address, _)| address).collect();
        Ok(match (&found.glance, &found.place) {
            (Glance::Working | Glance::Idle, _) => Some(Activity::Working),
            (Glance::Unseen, _) if !self.program.as_ref().is_some_and(|it| it.sleeps_in_a_dead_end(&part)) => {
                self.advancing(&ticks, 2).await?.map(Activity::Ticking)
            }
            // Under any other name, only the stack tells whether a dead end called it.
            (Glance::Endless(_), Some(place)) if place.function.as_deref() == Some("main") => {
                self.advancing(&ticks, 2).await?.map(|_| Activity::Parked(place.clone()))
            }
            (Glance::Waiting { inputs, .. }, _) if inputs.iter().all(|input| input.address.is_some()) => {
                match self.in_wait(inputs).await? {
                    // With no tick to show that interrupts are taken, only a halt tells.
                    Ok(polling @ Activity::Polling(_)) => self.advancing(&ticks, 2).await?.map(|_| polling),
                    outcome => outcome.ok(),
                }
            }
            _ => None,
        })
    }

    /// `sampled_in` is the loop that the samples were in.
    async fn by_halting(&mut self, look: &Look, sampled_in: Option<Place>) -> Result<Condition, Failure> {
        let mut halted = self.standstill(look).await?;
        let found = &mut halted.found.0;
        if let (Spot::Endless(endless), None) = (&found.spot, &found.place.function) {
            found.place.function =
                sampled_in.filter(|place| place.address == endless.head).and_then(|place| place.function);
        }
        let condition = self.at(&halted.found.0, look).await;
        self.halt = Some(halted);
        condition
    }

    async fn standstill(&mut self, look: &Look) -> Result<Halted, Failure> {
        let halted = standstill(self.inspector, look, self.program.clone()).await?;
        match &halted.verdict {
            Verdict::Failed(failure) => Err(failure.clone()),
            _ => Ok(halted),
        }
    }

    async fn at(&mut self, found: &Standstill, look: &Look) -> Result<Condition, Failure> {
        match (&found.dead_end, &found.spot) {
            (Some(end), _) if end.exit_code == Some(0) => return Ok(Condition::GettingOn(Activity::Exited)),
            (Some(end), _) => return Ok(Condition::DeadEnd(end.clone().into())),
            // The dead ends of the HAL and the C library spin; a loop that sleeps is waiting for interrupts.
            (None, Spot::Endless(endless)) if found.place.function.is_none() && !endless.sleeps => {
                return Ok(Condition::Nameless(found.place.clone()));
            }
            (None, Spot::Endless(_)) => return Ok(Condition::GettingOn(Activity::Parked(found.place.clone()))),
            (None, _) => {}
        }
        let outcome = match found.wait() {
            Some(wait) if wait.is_stale => Err(Awaited::Copy(found.stale_variable.map(|at| self.name_of(at)))),
            Some(wait) => self.in_wait(&wait.deciding).await?,
            None => Ok(Activity::Working),
        };
        let is_blocked = self.is_blocked(found.wait().is_some_and(|wait| wait.unmasks)).await?;
        let awaited = match outcome {
            Ok(Activity::Polling(name)) if found.is_masked => Some(Awaited::Variable(name)),
            Ok(_) if is_blocked => None,
            Ok(activity) => return Ok(Condition::GettingOn(activity)),
            Err(Awaited::Flag(flag)) if !is_blocked && self.gets_past(&flag, found, look).await? => {
                return Ok(Condition::GettingOn(Activity::Working));
            }
            Err(Awaited::Clock(name)) if !is_blocked && self.moves_in_cache(found).await? => {
                return Ok(Condition::GettingOn(Activity::Ticking(name)));
            }
            Err(awaited) => Some(awaited),
        };
        let part = self.inspector.part();
        let own = self.program.as_ref().and_then(|it| it.image.vector_table(|address| part.fold(address)));
        let in_use = look.vector_table(&part);
        // Between two runs of a handler that fires without end, a reading can catch the code below it.
        let readings = || self.looks.iter().flat_map(|look| &look.exceptions);
        let is_usual =
            |handler: &Exception| 2 * readings().filter(|it| **it == Some(*handler)).count() > readings().count();
        Ok(Condition::Stuck(Box::new(Stuck {
            place: found.place.clone(),
            caller: found.caller.clone(),
            awaited,
            handler: readings().flatten().copied().find(is_usual),
            never_left_handler: self.always(Look::constant_handler).is_some(),
            held_back: self.held_back(),
            is_masked: found.is_masked,
            other_vectors: own.map(|own| (look.vtor, own.address)).filter(|(_, own)| Some(part.fold(*own)) != in_use),
        })))
    }

    /// What a wait on `inputs` amounts to, or what it is still waiting for.
    async fn in_wait(&mut self, inputs: &[Input]) -> Result<Result<Activity, Awaited>, Failure> {
        let ticks = self.program.as_ref().map(|it| it.tick_counts(&self.inspector.part())).unwrap_or_default();
        let is_clock = |input: &Input, at: u32| {
            input.is_timed || ticks.iter().any(|tick| tick.span().contains(at)) || health::is_clock(&self.name_of(at))
        };
        let clocks = inputs.iter().filter_map(|input| input.variable().filter(|&at| is_clock(input, at)));
        let clocks: Vec<u32> = clocks.map(|at| at & !3).collect();
        if let Some(&clock) = clocks.first() {
            // A wait that reads a running clock has a time-out, whatever else it reads.
            return Ok(match self.advancing(&clocks, TICK_PAUSES_MS.len()).await? {
                Some(name) => Ok(Activity::Ticking(name)),

                None => Err(Awaited::Clock(self.name_of(clock))),
            });
        }
        let polled = inputs.iter().find_map(Input::variable).map(|at| Activity::Polling(self.name_of(at)));
        let (chip, inputs) = (self.inspector.chip().clone(), inputs.to_vec());
        let flag = move |input: &Input| Some(Flag::at(input.register()?, input.mask, &chip));
        let flags: Vec<Flag> = in_background(move || Ok(inputs.iter().filter_map(flag).collect())).await?;
        Ok(match flags.iter().find(|flag| flag.is_pin || flag.is_reception && self.has_printed) {
            Some(input) => Ok(Activity::AwaitingInput(input.clone())),
            // A variable is for an interrupt to change, as in a kernel's idle task.
            None => flags
                .into_iter()
                .next()
                .map_or(Ok(polled.unwrap_or(Activity::Working)), |flag| Err(Awaited::Flag(flag))),
        })
    }

    /// Whether a wait for `flag` ends by itself. A healthy program can spend nearly all its time in one.
    async fn gets_past(&mut self, flag: &Flag, found: &Standstill, look: &Look) -> Result<bool, Failure> {
        if self.inspector.is_dump() || flag.address == DWT_CYCCNT && look.trace_is_ours {
            return Ok(false);
        }
        let before = self.state_of(flag).await?;
        let Some(board) = self.inspector.target.board() else { return Ok(false) };
        let call = board.call();
        call.pause(FLAG_PAUSE).await?;
        let burst = trace_unit::look_sampling(board, look, FLAG_SAMPLES).await?;
        if self.state_of(flag).await? != before || burst.pc_samples.iter().any(|&pc| found.is_left_at(pc & !1)) {
            return Ok(true);
        }
        for pause in COUNTER_PAUSES_MS.into_iter().filter(|_| flag.counter.is_some()) {
            call.pause(Duration::from_millis(pause)).await?;
            if self.state_of(flag).await? != before {
                return Ok(true);
            }
        }
        let later = self.standstill(look).await?.found.0;
        Ok(later.exception == found.exception && later.dead_end.is_none() && !found.is_same_as(&later))
    }

    /// The flag and the count of its timer, where reading them changes nothing.
    async fn state_of(&mut self, flag: &Flag) -> Result<Vec<u32>, Failure> {
        let mut state = Vec::new();
        for (address, mask) in flag.counter.map(|at| (at, u32::MAX)).into_iter().chain([(flag.address, flag.mask)]) {
            if let Ok(reads) = self.inspector.clear(&[Span::word(address)]).await {
                state.extend(self.inspector.read_cleared(reads).await?.word(address).map(|word| word & mask));
            }
        }
        Ok(state)
    }

    /// The name of one of `counts` that is seen to advance, within so many more looks.
    async fn advancing(&mut self, counts: &[u32], more_looks: usize) -> Result<Option<String>, Failure> {
        let mut pauses = TICK_PAUSES_MS.into_iter().take(if counts.is_empty() { 0 } else { more_looks });
        loop {
            let advanced = |count: &&u32| {
                // A core that sleeps can give zeros for any memory.
                let all = self.looks.iter().flat_map(|look| &look.counts);
                let mut values = all.filter(|(at, value)| at == *count && *value != 0).map(|(_, value)| value);
                values.next().is_some_and(|first| values.any(|value| value != first))
            };
            match (counts.iter().find(advanced), pauses.next()) {
                (Some(&count), _) => return Ok(Some(self.name_of(count))),
                (None, Some(pause)) => self.look_again(pause, counts).await?,
                (None, None) => return Ok(None),
            }
        }
    }

    /// Whether an interrupt is never taken, or a handler never left. Either is common for a moment.
    async fn is_blocked(&mut self, is_idle_loop: bool) -> Result<bool, Failure> {
        let is_suspect = |this: &Self| {
            let idles_there = |handler| is_idle_loop && handler == Exception::PEND_SV;
            this.held_back().is_some() || this.always(Look::constant_handler).is_some_and(|it| !idles_there(it))
        };
        for pause in TICK_PAUSES_MS.into_iter().take(3).skip(self.looks.len().saturating_sub(2)) {
            if is_suspect(self) {
                self.look_again(pause, &self.systick_counts()).await?;
            }
        }
        Ok(is_suspect(self))
    }

    async fn look_again(&mut self, pause_ms: u64, counts: &[u32]) -> Result<(), Failure> {
        // A dump has no later moment.
        let Some(target) = self.inspector.target.board() else { return Ok(()) };
        let pause = Duration::from_millis(pause_ms);
        let counts: Vec<ClearedRead> = counts.iter().filter_map(|&at| effects::clear(Span::word(at)).ok()).collect();
        target.call().allow(pause);
        target.call().pause(pause).await?;
        self.looks.push(look::counting(target, &counts).await?);
        Ok(())
    }

    /// The data cache can hide from a debugger that a count advances. The core sees through it, so two halts at one
    /// instruction of the wait differ in their registers.
    async fn moves_in_cache(&mut self, found: &Standstill) -> Result<bool, Failure> {
        let (part, inputs) = (self.inspector.part(), found.wait().into_iter().flat_map(|wait| &wait.deciding));
        let may_be_cached = inputs.filter_map(Input::variable).any(|at| part.may_cache(Span::word(at & !3)));
        let Some(call) = self.inspector.target.board().map(|board| board.call()) else { return Ok(false) };
        if !may_be_cached || !self.inspector.read(&[]).await?.data_cache_on {
            return Ok(false);
        }
        let (began, mut first_at) = (Instant::now(), BTreeMap::new());
        for _ in 0..CACHE_HALTS {
            call.allow(CACHE_PAUSE);
            call.pause(CACHE_PAUSE).await?;
            let (snapshot, verdict) = self.inspector.snapshot(&[]).await?;
            let registers = snapshot.registers;
            if matches!(verdict, Verdict::Failed(_)) || Exception::active(registers.xpsr) != found.exception {
                continue;
            }
            let (earlier, now) = (first_at.entry(registers.pc()).or_insert(registers.general), registers.general);
            // A count of the loop's own rounds moves much further than a clock.
            let ticks = 1..=FASTEST_TICK_KHZ * began.elapsed().as_millis() as u32;
            if earlier.iter().zip(now).any(|(earlier, now)| ticks.contains(&earlier.abs_diff(now))) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// An exception that is never taken. A program that masks often has SysTick pending at most readings, and counts on.
    fn held_back(&self) -> Option<Exception> {
        let pending = self.always(|look| look.held_back)?;
        let has_advanced = |count: u32| {
            let last = |look: &Look| look.counts.iter().rfind(|&&(at, value)| at == count && value != 0).copied();
            let mut readings = self.looks.iter().filter_map(last);
            readings.next().is_some_and(|first| readings.any(|reading| reading != first))
        };
        Some(pending).filter(|&it| it != Exception::SYSTICK || !self.systick_counts().into_iter().any(has_advanced))
    }

    fn systick_counts(&self) -> Vec<u32> {
        self.program.as_ref().map(|program| program.systick_counts(&self.inspector.part())).unwrap_or_default()
    }

    /// What every look has found alike.
    fn always<A: PartialEq>(&self, finding: impl Fn(&Look) -> Option<A>) -> Option<A> {
        let first = finding(self.looks.first()?);
        self.looks.iter().all(|look| finding(look) == first).then_some(first)?
    }

    fn name_of(&self, variable: u32) -> String {
        let name = self.program.as_ref().and_then(|program| program.functions()?.variable_at(variable));
        name.unwrap_or_else(|| hex(variable))
    }
}
