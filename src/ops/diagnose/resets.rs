//! Watching for resets, and timing them. Nothing is halted.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Case, State};
use crate::base::{ErrorKind, Failure};
use crate::effects::ClearedRead;
use crate::ops::inspect::{Program, in_background};
use crate::program::health;
use crate::session::ledger::Gap;
use crate::session::tripwire::Tripwire;
use crate::session::{Board, Look, Readable, look, trace_unit};
use crate::verify::{self, Resets, Verdict};

/// The reset bit stays set until it is read, so a few looks are enough.
pub(super) const PAUSES_MS: &[u64] = &[100, 300, 600];
/// Where a watchdog has struck before, and may take longer.
pub(super) const WATCHDOG_PAUSES_MS: &[u64] = &[100, 300, 600, 1000, 1000, 1500];
const TIMING_PAUSE: Duration = Duration::from_millis(10);
const TIMING_LIMIT: Duration = Duration::from_secs(10);
const RESETS_TIMED: usize = 3;
const PC_SAMPLES: usize = 20;

struct Watch<'a> {
    board: &'a mut Board,
    counts: Vec<ClearedRead>,
    /// Those of `counts` that only ever rise.
    clocks: Vec<u32>,
    looks: &'a mut Vec<Look>,
}

impl Case<'_> {
    /// `None` if no reset showed. `held` is a program that the target holds.
    pub(super) async fn watch_for_resets(
        &mut self,
        held: Option<Arc<Program>>,
        first: &Look,
        pauses_ms: &[u64],
        looks: &mut Vec<Look>,
    ) -> Result<Option<Verdict>, Failure> {
        let (part, file) = (self.source.part(), held.clone());
        let counts = in_background(move || Ok(file.map(|it| it.tick_counts(&part)).unwrap_or_default())).await?;
        let is_clock = |&at: &u32| {
            held.as_ref().and_then(|it| it.functions()?.variable_at(at)).is_some_and(|name| health::is_clock(&name))
        };
        let clocks = counts.iter().map(|count| count.span().start).filter(is_clock).collect();
        let Some(board) = self.source.target.board() else { return Ok(None) };
        let wire = Tripwire::lay(board, first).await;
        let mut watch = Watch { board, counts, clocks, looks };
        let seen = watch.run(pauses_ms).await;
        let is_tripped = wire.as_ref().is_some_and(|wire| watch.looks.iter().any(|look| wire.is_tripped(look)));
        if let Some(wire) = wire {
            wire.take_up(watch.board).await;
        }
        let Some((resets, samples)) = seen? else { return Ok(is_tripped.then(|| self.likely_reset())) };
        let (finding, verdict) = verify::resets_again(&resets);
        self.conclude(if verdict.is_verified() { State::ResetLoop } else { State::Unknown }, &finding);
        self.found.advice = Some(verify::RESET_STEP.into());
        if let Some(crash) = looks.iter().find_map(verify::crash) {
            self.found.findings.push(format!("Before a reset, {}.", crash.message));
        }
        // A program can be held and never run, as one in RAM is after the first reset.
        let candidate = held.clone();
        if let Some(busiest) = in_background(move || Ok(candidate.and_then(|it| busiest(&it, &samples)))).await? {
            self.found.findings.push(busiest);
            self.program = held;
        }
        Ok(Some(verdict))
    }

    /// A program may clear pending interrupts itself, so a lost mark proves nothing.
    fn likely_reset(&mut self) -> Verdict {
        self.conclude(State::Unknown, &format!("the target was likely reset while it was watched: {}", Gap::MarkLost));
        Verdict::unverified("a reset could not be ruled out", verify::RESET_STEP)
    }
}

impl Watch<'_> {
    async fn run(&mut self, pauses_ms: &[u64]) -> Result<Option<(Resets, Vec<u32>)>, Failure> {
        for &pause in [0].iter().chain(pauses_ms) {
            if self.shows_reset(Duration::from_millis(pause)).await? {
                return self.time_resets().await.map(Some);
            }
        }
        Ok(None)
    }

    /// Takes a look after `pause`.
    async fn shows_reset(&mut self, pause: Duration) -> Result<bool, Failure> {
        let (call, before) = (self.board.call(), self.board.ledger().now());
        call.allow(pause);
        call.pause(pause).await?;
        let look = look::counting(self.board, &self.counts).await?;
        // Another debugger can consume the reset bit. A clock that has gone back tells, if the RCC names a cause.
        let has_cause = look.reset_causes(&self.board.part()).is_some_and(|it| !it.internal_names().is_empty());
        let went_back = |&clock: &u32| {
            let earlier = self.looks.last().and_then(|earlier| readings(earlier, clock).last());
            earlier.zip(readings(&look, clock).next()).is_some_and(|(then, now)| now < then)
        };
        let is_reset = self.board.ledger().since(before).is_broken() || has_cause && self.clocks.iter().any(went_back);
        self.looks.push(look);
        if is_reset {
            // The signs of one reset are read one after another, so the rest would pass for a second reset.
            self.looks.extend(look::counting(self.board, &self.counts).await.ok());
        }
        Ok(is_reset)
    }

    /// After a first reset. Also gives PC samples from between the resets.
    async fn time_resets(&mut self) -> Result<(Resets, Vec<u32>), Failure> {
        self.board.call().allow(TIMING_LIMIT);
        let (began, mut times, mut quiet_looks) = (Instant::now(), Vec::new(), 0);
        let mut is_resolved = true;
        while times.len() < RESETS_TIMED && began.elapsed() < TIMING_LIMIT {
            match self.shows_reset(TIMING_PAUSE).await {
                Ok(true) => {
                    // With no quiet look between two resets, there may have been any number.
                    is_resolved &= times.is_empty() || quiet_looks > 0;
                    times.push(began.elapsed());
                    quiet_looks = 0;
                }
                Ok(false) => quiet_looks += 1,
                Err(failure) if failure.kind == ErrorKind::Cancelled => return Err(failure),
                // A look can fail while the chip is in reset.
                Err(_) => quiet_looks = 0,
            }
        }
        let (part, watched) = (self.board.part(), began.elapsed());
        let causes = self.looks.iter().rev().filter_map(|look| look.reset_causes(&part));
        let causes = causes.map(|causes| causes.internal_names()).find(|names| !names.is_empty()).unwrap_or_default();
        let causes = part.reset_flags().map(|_| causes);
        let samples = match self.looks.last() {
            Some(last) => trace_unit::look_sampling(self.board, last, PC_SAMPLES).await.ok(),
            None => None,
        };
        Ok((Resets { times, is_resolved, watched, causes }, samples.map(|look| look.pc_samples).unwrap_or_default()))
    }
}

/// A sleeping core can give zeros for any memory.
fn readings(look: &Look, clock: u32) -> impl Iterator<Item = u32> {
    look.counts.iter().filter(move |&&(at, value)| at == clock && value != 0).map(|&(_, value)| value)
}

fn busiest(program: &Program, samples: &[u32]) -> Option<String> {
    let unwinder = program.unwinder().ok()?;
    let function = |pc: u32| unwinder.function_at(pc).map(|function| function.span);
    let count = |pc: u32| samples.iter().filter(|&&other| function(other) == function(pc)).count();
    let pc = samples.iter().copied().filter(|&pc| function(pc).is_some()).max_by_key(|&pc| count(pc))?;
    let (count, total, place) = (count(pc), samples.len(), unwinder.place(pc).brief());
    Some(format!("Between resets, {count} of {total} PC samples were in {place}."))
}
