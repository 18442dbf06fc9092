//! Reading a running target: the words asked for, the core's state and its image, in one launch.

use serde_json::{Map, Value};

use super::flash_io::UPLOAD_FILE;
use super::{Look, ReadBack, Target};
use crate::base::{Failure, Span, hex};
use crate::clt::programmer::{Step, Transcript};
use crate::cortexm::{CCR, CCR_DATA_CACHE, CPUID, CoreState, DHCSR, DWT_PCSR, ICSR, PRIVATE_BUS};
use crate::effects::{self, ClearedRead, Effect};
use crate::image::{Run, Sparse};

/// Memory beyond this size is saved to a file, not printed. A chain has one such upload at most.
pub(super) const PRINTED_LIMIT: u32 = 1024;
/// A look counts its readings of these, so they are taken from it and not read again.
const READ_BY_LOOK: [Span; 4] = [Span::word(CPUID), Span::word(DHCSR), Span::word(DWT_PCSR), Span::word(ICSR)];
/// In the vector table at address 0.
pub(super) const RESET_VECTOR: u32 = 4;

/// What to read beside the values, to tell which image the target holds.
#[derive(Debug, Default)]
pub struct ImageReads {
    pub blocks: Vec<ClearedRead>,
    /// A word of known value, read just before and just after the values.
    pub witness: Option<ClearedRead>,
    /// Also read [`Readout::reset_vector_at_zero`], and DHCSR after the blocks, so that a reset before them shows.
    pub identifies: bool,
}

/// Words that all arrived, from the right probe, with a sound CPUID before and after them.
#[derive(Debug, Clone)]
pub struct Readout {
    /// The core, in the same connection.
    pub look: Look,
    pub data_cache_on: bool,
    /// The image's blocks, or why they could not be read, which does not spoil the values.
    pub image: Result<ReadBack, Failure>,
    /// Each reading of the witness.
    pub witness: Vec<u32>,
    /// Each reading of the first word of flash, where that stood in for a witness from the image.
    pub flash_witness: Option<Vec<u32>>,
    /// If it was asked for, on a core that boots from there.
    pub reset_vector_at_zero: Option<u32>,
    /// The registers that the reads covered.
    pub registers: Vec<String>,
    /// The core was halted, and so awake, whatever the look has from before.
    pub(super) in_halt: bool,
    pub(super) values: Vec<Run>,
}

impl Readout {
    /// With no image and no witness.
    pub(super) fn of_values(values: Vec<Run>, look: Look, ccr: u32, in_halt: bool) -> Self {
        Self {
            look,
            data_cache_on: ccr & CCR_DATA_CACHE != 0,
            image: Ok(ReadBack::awake(Sparse::default())),
            witness: Vec::new(),
            flash_witness: None,
            reset_vector_at_zero: None,
            registers: Vec::new(),
            in_halt,
            values,
        }
    }

    /// `None` unless one read covered `span`.
    pub fn bytes(&self, span: Span) -> Option<&[u8]> {
        if span.len == 0 { Some(&[]) } else { self.values.iter().find_map(|run| run.slice(span)) }
    }

    /// Each read, in the order given.
    pub fn runs(&self) -> &[Run] {
        &self.values
    }

    pub fn word(&self, address: u32) -> Option<u32> {
        Some(u32::from_le_bytes(*self.bytes(Span::word(address))?.first_chunk()?))
    }

    /// Whether the core was seen asleep, before the values or after them.
    pub fn slept(&self) -> bool {
        !self.in_halt && self.look.was_ever(CoreState::Sleeping)
    }
}

impl Target {
    /// Fails unless all of `reads` arrive. Their effects are journalled however it ends.
    pub async fn read(&mut self, reads: Vec<ClearedRead>, image: ImageReads) -> Result<Readout, Failure> {
        if self.is_driven() {
            return self.read_halted(reads).await;
        }
        self.read_between(reads, image, &[], &[]).await.map(|(readout, _)| readout)
    }

    /// The same, with `opening` after the look's first DHCSR, and `closing` after all but the reset flags.
    pub(super) async fn read_between(
        &mut self,
        reads: Vec<ClearedRead>,
        image: ImageReads,
        opening: &[Step],
        closing: &[Step],
    ) -> Result<(Readout, Transcript), Failure> {
        let spans = |reads: &[ClearedRead]| reads.iter().map(ClearedRead::span).filter(|span| span.len > 0).collect();
        let (values, blocks): (Vec<Span>, Vec<Span>) = (spans(&reads), spans(&image.blocks));
        let is_bulk = |span: &Span| !self.is_live() && span.len > PRINTED_LIMIT && !effects::has_registers(*span);
        let bulk = values.iter().chain(&blocks).copied().filter(is_bulk).max_by_key(|span| span.len);
        let mut upload = bulk;
        let mut step = |&span: &Span| match upload.take_if(|bulk| *bulk == span) {
            Some(_) => Step::Upload(span, UPLOAD_FILE),
            None => Step::Read(span),
        };
        let witness = image.witness.map(|read| read.span()).filter(|_| !values.is_empty());
        let mut before = [opening, &[Step::word(CCR)]].concat();
        let stand_in = self.flash_witness(&values).filter(|_| witness.is_none());
        before.extend(witness.map(Step::Read));
        before.extend(values.iter().filter(|span| !READ_BY_LOOK.contains(span)).map(&mut step));
        before.extend(witness.map(Step::Read));
        let mut after: Vec<Step> = blocks.iter().map(&mut step).collect();
        after.extend((!blocks.is_empty() && image.identifies).then_some(Step::word(DHCSR)));
        after.extend((!blocks.is_empty()).then_some(Step::word(CPUID)));
        let boot_vector = Some(RESET_VECTOR).filter(|_| image.identifies && self.identity.cpu.boots_from_zero());
        after.extend(boot_vector.map(Step::word));
        after.extend_from_slice(closing);

        if bulk.is_some() {
            self.remove_upload().await?;
        }
        reads.iter().for_each(|read| self.note_read_begun(read));
        let witnessed: Vec<Step> =
            stand_in.map(Step::Read).into_iter().chain(before.clone()).chain(stand_in.map(Step::Read)).collect();
        let mut transcript = self.launch_look(&witnessed, &after).await?;
        if stand_in.is_some() && ended_at_witness(&transcript) {
            transcript = self.launch_look(&before, &after).await?;
        }
        let uploaded = bulk.and_then(|span| Some((span, self.take_upload(span, &transcript)?)));
        let arrived = |span: Span| {
            let bytes = uploaded.as_ref().filter(|(bulk, _)| *bulk == span).map(|(_, bytes)| bytes.clone());
            Some(Run { address: span.start, bytes: bytes.or_else(|| transcript.bytes_of(span).next())? })
        };
        reads.iter().filter(|read| arrived(read.span()).is_some()).for_each(|read| self.note_read_done(read));

        let missing: Vec<Span> = values.iter().copied().filter(|&span| arrived(span).is_none()).collect();
        let look = match (witness.filter(|&span| arrived(span).is_none()), missing.first()) {
            (Some(span), _) => Err(self.explain(&transcript, &format!("read {span}, where this ELF is loaded"))),
            (None, Some(span)) => Err(self.explain(&transcript, &format!("read {span}"))),
            (None, None) => self.look_in(&transcript),
        };
        let look = look.map_err(|failure| with_losses(failure, &missing, &reads, &transcript))?;
        let ccr = transcript.word_at(CCR).ok_or_else(|| self.explain(&transcript, "read the core's state"))?;
        self.forget_if_changed(&look);

        // The look has read CPUID twice.
        let closed = blocks.is_empty() || transcript.words_at(CPUID).len() > 2;
        let runs: Option<Vec<Run>> = blocks.iter().map(|&span| arrived(span)).collect();
        let image = match runs.filter(|_| closed).and_then(|runs| Sparse::from_runs(runs).ok()) {
            Some(bytes) => Ok(ReadBack { asleep: look.was_ever(CoreState::Sleeping), ..ReadBack::awake(bytes) }),
            None => Err(self.explain(&transcript, "read where this ELF is loaded")),
        };
        let readout = Readout {
            image,
            witness: witness.map(|span| transcript.words_at(span.start)).unwrap_or_default(),
            flash_witness: stand_in.map(|span| transcript.words_at(span.start)),
            reset_vector_at_zero: boot_vector.and_then(|at| transcript.word_at(at)),
            registers: reads.iter().flat_map(ClearedRead::registers).cloned().collect(),
            ..Readout::of_values(values.into_iter().filter_map(arrived).collect(), look, ccr, false)
        };
        Ok((readout, transcript))
    }

    /// A word to read around `spans`, to show that the system bus was awake. It may be unreadable, or zero.
    pub(super) fn flash_witness(&self, spans: &[Span]) -> Option<Span> {
        let word = Span::word(self.identity.part.boot_address()?);
        let is_needed = spans.iter().any(|span| span.start < PRIVATE_BUS);
        effects::clear(word).ok().filter(|_| is_needed).map(|read| read.span())
    }

    /// Whether this call has begun a read that a second one would not repeat.
    pub(super) fn has_read_with_effect(&self) -> bool {
        self.journal().entries().fields.contains_key("read_effects")
    }

    pub(super) fn note_read_begun(&self, read: &ClearedRead) {
        for effect in read.effects() {
            self.journal().note_among("read_effects", effect.to_json());
            self.journal().changed(change(effect, "may have been read"));
        }
    }

    pub(super) fn note_read_done(&self, read: &ClearedRead) {
        for effect in read.effects() {
            self.journal().undone(&change(effect, "may have been read"));
            self.journal().changed(change(effect, "was read"));
        }
    }
}

/// Whether a chain ended at the witness that opens it: CCR is the next to be read.
pub(super) fn ended_at_witness(transcript: &Transcript) -> bool {
    transcript.word_at(CCR).is_none() && !transcript.errors.is_empty()
}

fn change(effect: &Effect, done: &str) -> String {
    format!("{}: {done} (effect: {})", effect.register, effect.effect)
}

/// What a read with an effect took cannot be read again, so even a failure hands it over.
fn with_losses(mut failure: Failure, missing: &[Span], reads: &[ClearedRead], transcript: &Transcript) -> Failure {
    const WORDS_KEPT: usize = 64;
    if !missing.is_empty() {
        failure = failure.with("missing", missing.iter().map(Span::to_string).collect::<Vec<_>>());
    }
    let spent = reads.iter().filter(|read| !read.effects().is_empty()).map(ClearedRead::span);
    let words = spent.flat_map(|span| (span.start..=u32::MAX).step_by(4).zip(transcript.reads_of(span).flatten()));
    let words: Map<String, Value> = words.take(WORDS_KEPT).map(|(at, word)| (hex(at), hex(*word).into())).collect();
    if words.is_empty() { failure } else { failure.with("unconfirmed_words", words) }
}
