//! Reading a running target: the words asked for, the core's state and its image, in one batch.

use serde_json::{Map, Value};

use super::ledger::{Change, Done};
use super::look::{self, Extras, PC_SAMPLES};
use super::probe::Observed;
use super::{Board, Look, ReadBack, Sealed};
use crate::base::{Detail, Failure, Span, hex, word_of};
use crate::cortexm::{
    CCR, CCR_DATA_CACHE, CPUID, CoreState, DEMCR_TRCENA, DHCSR, DWT_PCSR, ICSR, PRIVATE_BUS, is_pc_sample,
};
use crate::effects::{self, ClearedRead, Effect};
use crate::engine::{Op, Reply};
use crate::program::image::{Run, Sparse};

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
    pub(super) fn of_values(values: Vec<Run>, look: Look, ccr: u32) -> Self {
        Self {
            look,
            data_cache_on: ccr & CCR_DATA_CACHE != 0,
            image: Ok(ReadBack::awake(Sparse::default())),
            witness: Vec::new(),
            flash_witness: None,
            reset_vector_at_zero: None,
            registers: Vec::new(),
            in_halt: false,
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

    /// Whether the core was halted throughout, and so awake.
    pub fn is_of_a_halt(&self) -> bool {
        self.in_halt || [self.look.first_dhcsr, self.look.dhcsr].iter().all(|it| it.state() == CoreState::Halted)
    }

    /// Whether the core was seen asleep, before the values or after them.
    pub fn slept(&self) -> bool {
        !self.in_halt && self.look.was_ever(CoreState::Sleeping)
    }
}

/// Many samples of the PC from one batch.
#[derive(Debug, Clone)]
pub struct Burst {
    /// Every reading of DWT_PCSR, whether or not it is an address. The address 0 is given its Thumb bit.
    pub words: Vec<u32>,
    /// Its look has all the addresses among them.
    pub readout: Readout,
    pub(super) _sealed: Sealed,
}

/// Fails unless all of `reads` arrive. Their effects are recorded however it ends.
pub async fn read(board: &mut Board, reads: Vec<ClearedRead>, image: ImageReads) -> Result<Readout, Failure> {
    read_between(board, reads, image, &[], &[]).await.map(|(readout, _)| readout)
}

pub async fn pc_burst(board: &mut Board, samples: usize, has_code_at_zero: bool) -> Result<Burst, Failure> {
    let beyond_look = vec![Op::word(DWT_PCSR); samples.saturating_sub(PC_SAMPLES)];
    let (mut readout, reply) = read_between(board, Vec::new(), ImageReads::default(), &beyond_look, &[]).await?;
    let mut words = reply.words_at(DWT_PCSR);
    if words.len() < samples {
        return Err(reply.explain("read the PC samples"));
    }
    readout.look.pc_samples = words.iter().copied().filter(|&word| is_pc_sample(word)).collect();
    // A unit that is off reads zero too, and so may one in a sleeping core.
    let is_on = readout.look.demcr & DEMCR_TRCENA != 0 && !readout.look.pc_samples.is_empty();
    if has_code_at_zero && is_on && !readout.look.was_ever(CoreState::Sleeping) {
        words.iter_mut().filter(|word| **word == 0).for_each(|word| *word = 1);
    }
    Ok(Burst { words, readout, _sealed: Sealed })
}

/// [`read`], with `opening` after the look's first DHCSR, and `closing` after all but the reset flags.
pub(super) async fn read_between(
    board: &mut Board,
    reads: Vec<ClearedRead>,
    image: ImageReads,
    opening: &[Op],
    closing: &[Op],
) -> Result<(Readout, Observed), Failure> {
    let spans = |reads: &[ClearedRead]| reads.iter().map(ClearedRead::span).filter(|span| span.len > 0).collect();
    let (values, blocks): (Vec<Span>, Vec<Span>) = (spans(&reads), spans(&image.blocks));
    let witness = image.witness.map(|read| read.span()).filter(|_| !values.is_empty());
    let stand_in = flash_witness(board, &values).filter(|_| witness.is_none());
    let boot_vector = Some(RESET_VECTOR).filter(|_| image.identifies && board.identity.cpu.boots_from_zero());

    let own: Vec<Op> = values.iter().filter(|span| !READ_BY_LOOK.contains(span)).copied().map(Op::Read).collect();
    let before = [opening, &[Op::word(CCR)], &witnessed(&own, witness)].concat();
    let mut after: Vec<Op> = blocks.iter().copied().map(Op::Read).collect();
    after.extend((!blocks.is_empty() && image.identifies).then_some(Op::word(DHCSR)));
    after.extend((!blocks.is_empty()).then_some(Op::word(CPUID)));
    after.extend(boot_vector.map(Op::word).into_iter().chain(closing.iter().cloned()));

    reads.iter().for_each(|read| begin_read(board, read));
    let extras = Extras { before: &before, after: &after, ..Extras::default() };
    let mut reply = look::run(board, Extras { before: &witnessed(&before, stand_in), ..extras }).await?;
    if stand_in.is_some() && ended_at_witness(&reply) {
        reply = look::run(board, extras).await?;
    }
    reads.iter().filter(|read| reply.bytes_of(read.span()).next().is_some()).for_each(|read| end_read(board, read));

    let is_missing = |span: &Span| reply.bytes_of(*span).next().is_none();
    let missing: Vec<Span> = values.iter().copied().filter(is_missing).collect();
    let look = match (witness.filter(is_missing), missing.first()) {
        (Some(span), _) => Err(reply.explain(&format!("read {span}, where this ELF is loaded"))),
        (None, Some(span)) => Err(reply.explain(&format!("read {span}"))),
        (None, None) => look::decode(board, &reply),
    };
    let look = look.map_err(|failure| with_losses(failure, &missing, &reads, &reply))?;
    let ccr = reply.word_at(CCR).ok_or_else(|| reply.explain("read the core's state"))?;
    // The look has read CPUID twice.
    let is_closed = blocks.is_empty() || reply.words_at(CPUID).len() > 2;
    let runs: Option<Vec<Run>> = blocks.iter().map(|&span| reply.run_of(span)).collect();
    let image = match runs.filter(|_| is_closed).and_then(|runs| Sparse::from_runs(runs).ok()) {
        Some(bytes) => Ok(ReadBack { asleep: look.was_ever(CoreState::Sleeping), ..ReadBack::awake(bytes) }),
        None => Err(reply.explain("read where this ELF is loaded")),
    };
    let readout = Readout {
        image,
        witness: witness.map(|span| reply.words_at(span.start)).unwrap_or_default(),
        flash_witness: stand_in.map(|span| reply.words_at(span.start)),
        reset_vector_at_zero: boot_vector.and_then(|at| reply.word_at(at)),
        registers: reads.iter().flat_map(ClearedRead::registers).cloned().collect(),
        ..Readout::of_values(values.into_iter().filter_map(|span| reply.run_of(span)).collect(), look, ccr)
    };
    Ok((readout, reply))
}

/// `ops`, between two reads of `witness`.
pub(super) fn witnessed(ops: &[Op], witness: Option<Span>) -> Vec<Op> {
    let read: Vec<Op> = witness.map(Op::Read).into_iter().collect();
    [&read, ops, &read].concat()
}

/// A word to read around `spans`, to show that the system bus was awake. It may be unreadable, or zero.
pub(super) fn flash_witness(board: &Board, spans: &[Span]) -> Option<Span> {
    let word = Span::word(board.identity.part.boot_address()?);
    let is_needed = spans.iter().any(|span| span.start < PRIVATE_BUS);
    effects::clear(word).ok().filter(|_| is_needed).map(|read| read.span())
}

/// Whether a batch ended at the witness that opens it: CCR is the next to be read.
pub(super) fn ended_at_witness(reply: &Reply) -> bool {
    reply.word_at(CCR).is_none() && reply.has_complained
}

pub(super) fn begin_read(board: &mut Board, read: &ClearedRead) {
    for effect in read.effects() {
        board.changed(change(effect, Done::Maybe));
        let told = &mut board.probe.session.log().read_effects;
        if !told.contains(effect) {
            told.push(effect.clone());
        }
    }
}

pub(super) fn end_read(board: &mut Board, read: &ClearedRead) {
    for effect in read.effects() {
        board.undone(change(effect, Done::Maybe));
        board.changed(change(effect, Done::Yes));
    }
}

fn change(effect: &Effect, done: Done) -> Change {
    Change::ReadWithEffect { register: effect.register.clone(), effect: effect.effect.clone(), done }
}

/// What a read with an effect took cannot be read again, so even a failure hands it over.
fn with_losses(mut failure: Failure, missing: &[Span], reads: &[ClearedRead], reply: &Reply) -> Failure {
    const WORDS_KEPT: usize = 64;
    if !missing.is_empty() {
        failure = failure.with(Detail::Missing(missing.iter().map(Span::to_string).collect()));
    }
    let spent = reads.iter().filter(|read| !read.effects().is_empty()).map(ClearedRead::span);
    let words =
        spent.flat_map(|span| (span.start..=u32::MAX).step_by(4).zip(reply.bytes_of(span).flat_map(|it| it.chunks(4))));
    let words: Map<String, Value> =
        words.take(WORDS_KEPT).map(|(at, word)| (hex(at), hex(word_of(word)).into())).collect();
    if words.is_empty() { failure } else { failure.with(Detail::UnconfirmedWords(words)) }
}
