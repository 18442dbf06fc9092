//! Reading the same items again and again, one batch a sample or in bursts over the live channel.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::pace::Pace;
use super::track::{self, Sampled, Track};
use super::{Inspector, Item, Program};
use crate::base::{ErrorKind, Failure, Span};
use crate::cortexm::CoreState;
use crate::effects;
use crate::ops::samples::Samples;
use crate::program::variables::{Condition, Value};
use crate::session::live::{self, Opening};
use crate::session::{ImageReads, Look, Readable, Readout};
use crate::verify::{self, SampleCheck, Upset, Verdict};

const BYTES_A_SAMPLE: u32 = 2048;
/// Unions and bitfields have more scalars than bytes.
const SCALARS_A_SAMPLE: usize = 4096;

pub struct Sampler {
    pub inspector: Inspector,
    pub tracks: Vec<Track>,
    pub samples: Samples,
    pub check: SampleCheck,
    pub until: Option<Until>,
    /// The ELF was not shown to be the program in use when the run began.
    pub elf_in_doubt: bool,
    /// The claim that the ELF describes the running program, if any item rests on that.
    identity: Option<Verdict>,
    /// For each track that has had no value yet, why not.
    never_seen: Vec<Option<String>>,
    first_sample: Option<Instant>,
    has_fast_reads: bool,
}

pub struct Until {
    pub condition: Condition,
    /// The item as it was in the sample where the condition held, which is the last.
    pub held: Option<Sampled>,
    track: usize,
    first: Option<Sampled>,
}

impl Sampler {
    /// Refuses what cannot be sampled, before any of it is read. The item of `until` is sampled too.
    pub async fn prepare(mut inspector: Inspector, what: &[String], until: Option<Condition>) -> Result<Self, Failure> {
        let mut tracks: Vec<Track> = Vec::new();
        for name in what.iter().map(String::as_str).chain(until.as_ref().map(Condition::item)) {
            if tracks.iter().all(|track| track.name != name) {
                tracks.push(track::begin(&mut inspector, name).await?);
            }
        }
        let until = until.and_then(|condition| {
            let track = tracks.iter().position(|track| track.name == condition.item())?;
            Some(Until { condition, held: None, track, first: None })
        });
        if let Some(until) = &until
            && let Some(range) = tracks[until.track].fixed.as_ref().and_then(Item::range)
        {
            until.condition.check_possible(range)?;
        }
        let sampler = Self {
            has_fast_reads: inspector.target.abilities().has_fast_reads,
            inspector,
            never_seen: vec![Some(String::new()); tracks.len()],
            samples: Samples::default(),
            check: SampleCheck::default(),
            tracks,
            until,
            elf_in_doubt: false,
            identity: None,
            first_sample: None,
        };
        sampler.spans()?;
        Ok(sampler)
    }

    /// After the live channel has been opened, since a reset while a GDB server attaches leaves no sign.
    /// It has a batch of its own, as comparing can take seconds that would count as a sample's.
    async fn identify(&mut self) -> Result<(), Failure> {
        if self.tracks.iter().any(Track::is_variable) {
            let (readout, identity) = self.inspector.read_identified(&[]).await?;
            self.check.observe(&readout, self.inspector.target.ledger());
            self.elf_in_doubt = !identity.is_verified();
            self.identity = Some(identity);
        }
        Ok(())
    }

    /// Opens the live channel, if it can be had.
    pub async fn go_live(&mut self) -> Result<Opening, Failure> {
        // A refusal must not cost a halt.
        self.inspector.clear(&self.spans()?).await?;
        let readout = self.inspector.read(&[]).await?;
        self.check.observe(&readout, self.inspector.target.ledger());
        let opening = live::open(&mut self.inspector.target, &readout.look).await?;
        self.has_fast_reads = !matches!(opening, Opening::Refused(_));
        Ok(opening)
    }

    /// Samples, at most every `interval`, until `window` is over, the condition holds or the program
    /// is upset. After a failure the samples so far are still there.
    pub async fn run(&mut self, window: Duration, interval: Duration) -> Result<(), Failure> {
        let call = self.inspector.target.call();
        call.allow(window);
        self.identify().await?;
        let mut pace = Pace::new(window, interval, self.bytes_a_sample());
        let mut lead = Duration::ZERO;
        while let Some(due) = pace.due() {
            call.pause(due.saturating_sub(self.elapsed() + lead)).await?;
            let started = Instant::now();
            self.sample(&mut pace).await.map_err(|failure| self.in_doubt(failure))?;
            // A pointer that was null may now lead to a large value.
            pace.allow_for(self.bytes_a_sample());
            // A slow sample is timed at its end.
            lead = if self.has_fast_reads { Duration::ZERO } else { started.elapsed() };
            if self.has_held() || self.check.upset().is_some() {
                break;
            }
        }
        self.identify_again().await
    }

    /// Whoever writes flash meanwhile may consume the sign of their reset, and the new program may hide the others.
    async fn identify_again(&mut self) -> Result<(), Failure> {
        if self.trusted_program().is_some() && self.check.upset().is_none() {
            let (_, again) = self.inspector.read_identified(&[]).await?;
            self.identity = if again.is_verified() { self.identity.take() } else { Some(again) };
        }
        Ok(())
    }

    fn has_held(&self) -> bool {
        self.until.as_ref().is_some_and(|until| until.held.is_some())
    }

    /// Since the first sample.
    pub fn elapsed(&self) -> Duration {
        self.first_sample.map(|first| first.elapsed()).unwrap_or_default()
    }

    /// The claim that the items had these values, and that the condition, if there is one, held.
    pub fn verdict(&mut self) -> Verdict {
        let mut verdict = match self.identity.take() {
            // With the wrong ELF, every other doubt is beside the point.
            Some(identity) if self.check.upset().is_none() => identity.and(self.check.verdict()),
            Some(identity) => self.check.verdict().and(identity),
            None => self.check.verdict(),
        };
        if let Some(until) = self.until.as_ref().filter(|until| until.held.is_none()) {
            verdict = verdict.and(Verdict::unverified(
                format!("`{}` held in none of {} samples", until.condition, self.samples.len()),
                "Sample for longer. A value that lasts less than interval_s can pass unseen.",
            ));
        }
        match self.tracks.iter().zip(&self.never_seen).find_map(|(track, why)| Some((track, why.as_ref()?))) {
            Some((track, why)) => verdict.and(Verdict::unverified(
                format!("`{}` had no value in any sample: {why}", track.name),
                "Sample the pointers or the enum on the way to it.",
            )),
            None => verdict,
        }
    }

    /// One sample, or a burst of them that share a look.
    async fn read(&mut self, pace: &mut Pace, witness: Option<u32>) -> Result<Vec<(Duration, Readout)>, Failure> {
        let witness = witness.and_then(|at| effects::clear(Span::word(at)).ok());
        let reads = self.inspector.clear(&self.spans()?).await?;
        let (target, first) = (&mut self.inspector.target, &mut self.first_sample);
        let mut next = |at: Instant| {
            let first = *first.get_or_insert(at);
            pace.taken(at - first);
            pace.due().map(|due| first + due)
        };
        // What a read with an effect takes cannot be read again, so no such sample may be dropped with its burst.
        let taken = if self.has_fast_reads && reads.iter().all(|read| read.effects().is_empty()) {
            live::read_burst(target, reads, witness, next).await?
        } else {
            let readout = target.read(reads, ImageReads { witness, ..ImageReads::default() }).await?;
            let at = Instant::now();
            next(at);
            vec![(at, readout)]
        };
        Ok(taken.into_iter().map(|(at, readout)| (at - self.first_sample.unwrap_or(at), readout)).collect())
    }

    async fn sample(&mut self, pace: &mut Pace) -> Result<(), Failure> {
        let program = self.trusted_program();
        let witness = program.as_ref().and_then(|program| program.witness_as_held(self.identity.as_ref()?));
        let taken = self.read(pace, witness.map(|(at, _)| at)).await?;
        let Some((_, readout)) = taken.last() else { return Ok(()) };

        let signs = |look: &Look| (look.vtor, look.reset_flags);
        let signs_changed = self.check.latest().map(signs) != Some(signs(&readout.look));
        self.check.observe(readout, self.inspector.target.ledger());
        if let Some(mishap) = live::mishap(&self.inspector.target) {
            return Err(mishap);
        }
        // What follows a reset is another run's, and perhaps not yet initialised.
        if matches!(self.check.upset(), Some(Upset::Reset(_))) {
            return Ok(());
        }
        // A bootloader can hand over with no reset, and a reset can leave a RAM image unnoticed.
        if let Some(program) = program.filter(|_| signs_changed || !readout.look.pc_samples.is_empty()) {
            self.check.require(program.is_in_use(&mut self.inspector.target, readout).await?);
        }
        if matches!(self.check.upset(), Some(Upset::Displaced(_))) {
            return Ok(());
        }
        for (at, readout) in &taken {
            let sampled_items = self.see(readout).await?;
            let used: Vec<Span> = self.needed().filter(|&span| readout.bytes(span).is_some()).collect();
            let claim =
                verify::witnessed(self.inspector.believes(readout, &used), readout, witness.map(|(_, word)| word));
            self.keep(*at, readout.look.state(), sampled_items)?;
            self.check.count(claim);
            if self.has_held() {
                break;
            }
        }
        Ok(())
    }

    async fn see(&mut self, readout: &Readout) -> Result<Vec<Sampled>, Failure> {
        let names = match self.inspector.program().filter(|_| self.tracks.iter().any(Track::is_variable)) {
            Some(program) => Some(program.names().await?),
            None => None,
        };
        self.tracks.iter_mut().map(|track| track.see(names, readout)).collect()
    }

    fn keep(&mut self, at: Duration, core: CoreState, sampled_items: Vec<Sampled>) -> Result<(), Failure> {
        let mut items = Vec::new();
        for ((track, sight), never_seen) in self.tracks.iter().zip(&sampled_items).zip(&mut self.never_seen) {
            let (scalars, lack) = match sight {
                Sampled::Value(value) => (Some(value.scalars(&track.name)), "its type has nothing that can be decoded"),
                Sampled::Absent(why) => (Some(Vec::new()), why.as_str()),
                Sampled::Missed => (None, "a pointer on the way moved before its target was read"),
            };
            let is_seen = never_seen.is_none() || scalars.as_ref().is_some_and(|scalars| !scalars.is_empty());
            *never_seen = (!is_seen).then(|| lack.to_owned());
            items.push(scalars);
        }
        let scalars: usize = items.iter().flatten().map(Vec::len).sum();
        if scalars > SCALARS_A_SAMPLE {
            return Err(too_much(scalars, "scalars", SCALARS_A_SAMPLE));
        }
        self.samples.push(at, core, items);
        match &mut self.until {
            Some(until) => until.test(&sampled_items[until.track]),
            None => Ok(()),
        }
    }

    /// By the wrong ELF a pointer leads anywhere, and a read there can fail.
    fn in_doubt(&self, mut failure: Failure) -> Failure {
        if let Some(Verdict::Unverified(gap)) = &self.identity
            && matches!(failure.kind, ErrorKind::ReadFailed | ErrorKind::ReadRefused)
        {
            failure.message = format!("{}; and {}", failure.message, gap.because);
            failure.next_step = gap.next_step.clone();
        }
        failure
    }

    fn trusted_program(&self) -> Option<Arc<Program>> {
        self.inspector.program().filter(|_| self.identity.as_ref().is_some_and(Verdict::is_verified)).cloned()
    }

    fn needed(&self) -> impl Iterator<Item = Span> {
        self.tracks.iter().flat_map(|track| track.spans.iter().copied())
    }

    fn bytes_a_sample(&self) -> u32 {
        self.needed().map(|span| span.len).fold(0, u32::saturating_add)
    }

    /// What the next sample reads.
    fn spans(&self) -> Result<Vec<Span>, Failure> {
        let size = |spans: &[Span]| spans.iter().map(|span| span.len as usize).sum::<usize>();
        let needed = Span::merge(self.needed(), 0);
        let generous =
            Span::merge(self.needed().chain(self.tracks.iter().flat_map(|track| track.old_places.clone())), 0);
        let bytes = size(&needed);
        let fitting = [generous, needed].into_iter().find(|spans| size(spans) <= BYTES_A_SAMPLE as usize);
        fitting.ok_or_else(|| too_much(bytes, "bytes", BYTES_A_SAMPLE as usize))
    }
}

impl Until {
    fn test(&mut self, now: &Sampled) -> Result<(), Failure> {
        if *now == Sampled::Missed {
            return Ok(());
        }
        let nothing = Value::Unknown("absent");
        let first = match self.first.get_or_insert_with(|| now.clone()) {
            Sampled::Value(first) => first,
            _ => &nothing,
        };
        let holds = match now {
            Sampled::Value(now) => self.condition.holds(first, now)?,
            _ => self.condition.is_about_change() && *first != nothing,
        };
        self.held = holds.then(|| now.clone());
        Ok(())
    }
}

fn too_much(count: usize, unit: &str, limit: usize) -> Failure {
    Failure::new(ErrorKind::InvalidArgument, format!("`what` comes to {count} {unit} a sample; the limit is {limit}"))
        .next("Name members or elements in place of whole variables. read_memory reads a large one once.")
}
