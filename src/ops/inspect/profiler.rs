//! Sampling the PC in bursts, and naming where the samples fell.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Program, in_background};
use crate::base::{ErrorKind, Failure};
use crate::cortexm::{CoreState, DEMCR_TRCENA};
use crate::ops::samples::Profile;
use crate::session::{Board, Readable, look, readout, trace_unit};
use crate::verify::{self, SampleCheck, Upset, Verdict};

/// Short enough that even the fewest samples come from ten moments.
const BURST: u32 = 100;

pub struct Profiler {
    pub target: Board,
    pub check: SampleCheck,
    pub bursts: u32,
    pub elapsed: Duration,
    program: Arc<Program>,
    /// How often each word was read.
    counts: BTreeMap<u32, usize>,
}

impl Profiler {
    pub fn new(target: Board, program: Arc<Program>) -> Self {
        let (check, counts) = (SampleCheck::default(), BTreeMap::new());
        Self { target, program, check, counts, bursts: 0, elapsed: Duration::ZERO }
    }

    /// The claim that the target holds the program, without which its names would be plausible and wrong.
    pub async fn identify(&mut self) -> Result<Verdict, Failure> {
        let image_reads = self.program.image_reads(&self.target);
        let readout = self.target.read(Vec::new(), image_reads).await?;
        if readout.look.state() == CoreState::Halted {
            return Err(Failure::new(ErrorKind::Halted, "the core is halted, so there is nothing to profile")
                .next("Let it run, with release_probe or reset_target, and call again."));
        }
        self.check.observe(&readout, self.target.ledger());
        // Its samples would all repeat the last instruction that it executed.
        if let Some(lockup) = self.check.trouble_before().filter(|it| it.kind == ErrorKind::Lockup) {
            return Err(lockup.clone().next("Call locate_fault."));
        }
        self.program.is_held(&mut self.target, &readout).await
    }

    /// Takes at least `samples` over at least `window`, unless the program is upset. After a failure the
    /// samples so far are still there.
    pub async fn run(&mut self, samples: u32, window: Duration) -> Result<Verdict, Failure> {
        let untraced = self.latest_demcr().filter(|demcr| demcr & DEMCR_TRCENA == 0);
        let is_ours = match untraced {
            Some(demcr) => trace_unit::start(&mut self.target, demcr).await?,
            None => false,
        };
        let outcome = self.take_bursts(samples.div_ceil(BURST), window).await;
        // After a reset the bit is the restarted program's own.
        let was_reset = matches!(self.check.upset(), Some(Upset::Reset(_)));
        let is_off = async |target| look::take(target).await.is_ok_and(|look| look.demcr & DEMCR_TRCENA == 0);
        if is_ours && (!was_reset || is_off(&mut self.target).await) {
            trace_unit::stop(&mut self.target).await;
        }
        outcome?;
        let sampled = self.check.verdict().and(verify::has_addresses(self.counts.keys().copied()));
        if !sampled.is_verified() {
            return Ok(sampled);
        }
        // Whoever writes flash meanwhile may consume the sign of their reset, and the new program may hide the others.
        let again = verify::still_held(self.identify().await);
        Ok(if again.is_verified() { sampled } else { again })
    }

    pub async fn profile(&self) -> Result<Profile, Failure> {
        let (program, counts) = (self.program.clone(), self.counts.clone());
        in_background(move || {
            let unwinder = program.unwinder()?;
            Ok(Profile::of(&counts, |address| {
                let (function, place) = (unwinder.function_at(address), unwinder.place(address));
                let line = place.file.zip(place.line).map(|(file, line)| format!("{file}:{line}"));
                (function.map(|function| function.name()), line)
            }))
        })
        .await
    }

    async fn take_bursts(&mut self, bursts: u32, window: Duration) -> Result<(), Failure> {
        let (call, started) = (self.target.call(), Instant::now());
        let has_code_at_zero = self.program.functions().is_some_and(|functions| functions.at(0).is_some());
        call.allow(window);
        while self.bursts < bursts && self.check.upset().is_none() {
            call.pause((window * self.bursts / (bursts - 1).max(1)).saturating_sub(started.elapsed())).await?;
            let began = Instant::now();
            let burst = readout::pc_burst(&mut self.target, BURST as usize, has_code_at_zero).await?;
            call.allow(began.elapsed());
            self.check.observe(&burst.readout, self.target.ledger());
            if self.check.upset().is_none() && !burst.readout.look.pc_samples.is_empty() {
                self.check.require(self.program.is_in_use(&mut self.target, &burst.readout).await?);
            }
            // Part of an upset burst is not of the run that was asked about.
            if self.check.upset().is_none() {
                self.check.count_burst(&burst);
                burst.words.iter().for_each(|&word| *self.counts.entry(word).or_default() += 1);
                (self.bursts, self.elapsed) = (self.bursts + 1, started.elapsed());
            }
        }
        Ok(())
    }

    fn latest_demcr(&self) -> Option<u32> {
        self.check.latest().map(|look| look.demcr)
    }
}
