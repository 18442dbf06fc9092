//! Gathering the evidence that a target holds a program, and that it is the one in use.

use std::time::SystemTime;

use super::{Inspector, Program, Readable, Side};
use crate::base::{ErrorKind, Failure, Span};
use crate::effects;
use crate::flash;
use crate::image::Sparse;
use crate::probe::{Access, Compared, ImageReads, Look, Readout, Snapshot, Target};
use crate::verify::{self, Verdict};

/// An image up to this size is compared whole in every call.
const ALWAYS_WHOLE: usize = 16 << 10;
/// The largest vector table of an STM32 is smaller.
const BLOCK: u32 = 1024;
const ROTATING_BLOCKS: usize = 2;
/// Sections this close are read as one.
const READ_GAP: u32 = 256;

/// The launch in which a program was last seen in use.
pub(super) struct Identified {
    pub look: Look,
    pub resets_seen: usize,
}

impl<T: Readable> Inspector<T> {
    /// `identity`, unless another program may have taken over since. A reset leaves RAM looking sound.
    /// `now` is the latest look, if there has been another.
    pub(super) fn unless_lapsed(&self, identity: Verdict, now: Option<&Look>) -> Verdict {
        let (Side::Live(target), Some(then)) = (self.target.side(), &self.identified) else { return identity };
        let was_reset = then.look.dhcsr.reset_since_last_read()
            || target.resets_seen() != then.resets_seen
            || now.is_some_and(|now| verify::reset_between(&then.look, now, &target.part()).is_some());
        let change = match now {
            _ if was_reset => "the target was reset",
            Some(now) if now.vtor != then.look.vtor => "VTOR changed",
            _ => return identity,
        };
        identity.and(Verdict::unverified(
            format!("{change} after this ELF was seen in use"),
            "Call again. If it recurs, look for a watchdog that is not fed, or a handler that resets.",
        ))
    }

    /// The same at a halt, whose PC tells where the core is even if no sample could.
    pub(super) fn at_halt(&self, identity: Verdict, snapshot: &Snapshot) -> Verdict {
        let identity = self.unless_lapsed(identity, Some(&snapshot.readout.look));
        let (Side::Live(target), Some(program)) = (self.target.side(), &self.program) else { return identity };
        let outside =
            verify::halted_outside(&program.image, &target.part(), &snapshot.registers, &snapshot.readout.look);
        let Some(outside) = outside else { return identity };
        target.recall_halt(snapshot.registers.pc(), &snapshot.readout.look);
        identity.and(outside)
    }
}

impl Program {
    /// What to read beside the values, for [`Self::is_held`] to judge.
    pub fn image_reads(&self, target: &Target) -> ImageReads {
        let spans = Span::merge(self.sample(target).spans().map(|span| span.aligned(4)), READ_GAP);
        // What is refused here is not read, and so counts as different.
        let cleared = |span| effects::clear(span).ok();
        ImageReads {
            blocks: spans.into_iter().filter_map(cleared).collect(),
            witness: self.witness().and_then(|(address, _)| cleared(Span::word(address))),
            identifies: true,
        }
    }

    /// The claim that the target holds every read-only byte. Never `failed`: another build on the
    /// target leaves the words that were read true, and only their meaning in doubt.
    pub async fn is_held(&self, target: &mut Target, readout: &Readout) -> Result<Verdict, Failure> {
        let holds = match &readout.image {
            Err(failure) => failure.clone().into(),
            Ok(read) if self.constant.len() <= ALWAYS_WHOLE => {
                verify::holds(&self.constant, read, "the image", |address| self.image.section_at(address))
            }
            Ok(read) => {
                let reuse = |compared: Compared| {
                    let verdict = verify::holds_still(&compared, self.constant.len(), &self.sample(target), read)?;
                    Some((verdict, Some(Compared { reuses: compared.reuses.wrapping_add(1), ..compared })))
                };
                let (verdict, compared) = match self.comparison(target).and_then(reuse) {
                    Some(reused) => reused,
                    None => self.compare(target).await,
                };
                target.recall_comparison(compared, &readout.look);
                verdict
            }
        };
        match holds {
            Verdict::Failed(failure) if failure.kind == ErrorKind::Cancelled => Err(failure),
            Verdict::Failed(mut failure) => {
                if failure.kind == ErrorKind::VerifyMismatch {
                    failure.details.drain(..).for_each(|(field, value)| target.journal().note(field, value));
                    failure = failure.next("Give the ELF that the target runs, or load this one.");
                }
                Ok(Verdict::unchecked("the target was not seen to hold this ELF", failure))
            }
            holds => Ok(verify::witnessed(holds, readout, self.witness().map(|(_, word)| word))),
        }
    }

    /// The claim that this program, which the target holds, is the one in use.
    pub async fn is_in_use(&self, target: &mut Target, readout: &Readout) -> Result<Verdict, Failure> {
        let in_use = self.seems_in_use(target, readout).await?;
        Ok(verify::unrefuted(in_use, &self.image, &target.part(), &target.whereabouts()))
    }

    /// The same, whatever earlier calls saw of the core.
    pub async fn seems_in_use(&self, target: &mut Target, readout: &Readout) -> Result<Verdict, Failure> {
        let (part, cpu, look) = (target.part(), target.identity.cpu, &readout.look);
        let mut reset_vector = readout.reset_vector_at_zero.filter(|_| look.vtor == 0);
        if reset_vector.is_none()
            && verify::needs_reset_vector(&self.image, &part, cpu, look)
            && let Ok(read) = effects::clear(Span::between(look.vtor, u64::from(look.vtor) + 8))
        {
            match target.read(vec![read], ImageReads::default()).await {
                Err(failure) if failure.kind == ErrorKind::Cancelled => return Err(failure),
                outcome => reset_vector = outcome.ok().and_then(|table| table.word(look.vtor.checked_add(4)?)),
            }
        }
        Ok(verify::in_use(&self.image, &part, cpu, look, &target.recall(), reset_vector))
    }

    async fn compare(&self, target: &mut Target) -> (Verdict, Option<Compared>) {
        let (errand, at) = (target.errand(), SystemTime::now());
        let comparing = flash::compare(target, Access::Live, &self.image, &self.constant);
        let verdict = errand.stage("comparing the image", 0.9, comparing).await.unwrap_or_else(Verdict::Failed);
        let compared = verdict.is_verified().then_some(Compared { file: self.digest, at, reuses: 0 });
        (verdict, compared)
    }

    fn comparison(&self, target: &Target) -> Option<Compared> {
        target.recall().compared.filter(|compared| compared.file == self.digest)
    }

    /// The bytes to compare in the launch that reads the values.
    fn sample(&self, target: &Target) -> Sparse {
        if self.constant.len() <= ALWAYS_WHOLE {
            return self.constant.clone();
        }
        let Some(compared) = self.comparison(target) else { return Sparse::default() };
        let starts = self.constant.spans().flat_map(|span| (span.start..=span.last()).step_by(BLOCK as usize));
        let blocks: Vec<Span> = starts.map(|start| Span::between(start, u64::from(start) + u64::from(BLOCK))).collect();
        let turn = compared.reuses as usize % blocks.len() * ROTATING_BLOCKS % blocks.len();
        let rotating = blocks.iter().copied().cycle().skip(turn).take(ROTATING_BLOCKS);
        let part = target.part();
        let table = self.image.vector_table(|address| part.fold(address)).map(|table| Span::new(table.address, BLOCK));
        // Constants and initial values are linked last, and are what a small edit changes.
        let end =
            self.constant.spans().last().map(|last| Span::between(last.last().saturating_sub(BLOCK - 1), last.end()));
        self.constant.within(rotating.chain(table).chain(end).chain(self.image.build_id()))
    }

    /// The address and value of a constant word that is not zero: the last of its run, as builds differ there most.
    pub(super) fn witness(&self) -> Option<(u32, u32)> {
        let backwards = |span: Span| (span.aligned(4).start / 4..=span.last() / 4).rev().map(|index| index * 4);
        let mut words = self.constant.spans().flat_map(backwards);
        words.find_map(|address| Some((address, self.constant.word(address).filter(|&word| word != 0)?)))
    }
}
