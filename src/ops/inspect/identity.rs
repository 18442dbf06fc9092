//! Gathering the evidence that a target holds a program, and that it is the one in use.
//!
//! Anyone may write flash between two calls, so each call compares the whole image, in the batch that reads its values.
//! A call that reads them in later batches compares it again at the end.

use std::sync::Arc;

use super::{Inspector, Program, by_batch, in_background};
use crate::base::{ErrorKind, Failure, Span};
use crate::effects;
use crate::ops::flash;
use crate::program::blanks;
use crate::program::image::Sparse;
use crate::session::{
    Access, Board, ImageReads, Look, ReadBack, Readable, Readout, Snapshot, identify, loaded, remembered,
};
use crate::verify::{self, Expected, Verdict};

/// Sections this close are read as one.
const READ_GAP: u32 = 256;

/// It is empty for a dump, and if the program has shut the debugger out by then.
#[derive(Default)]
pub struct LastLook {
    pub look: Option<Look>,
    /// Why the target may no longer hold the program.
    pub replaced: Option<Verdict>,
}

impl<T: Readable> Inspector<T> {
    /// `identity`, unless another program may have taken over since. A reset leaves RAM looking sound.
    pub(super) fn unless_lapsed(&self, identity: Verdict) -> Verdict {
        verify::still(identity, self.target.ledger())
    }

    /// `claim`, which rests on batches later than the comparison, unless the image now differs. Whoever writes flash may
    /// consume the sign of their reset. A program that has shut the debugger out since is no reason for doubt.
    pub async fn unless_replaced(&mut self, claim: Verdict) -> Verdict {
        let program = self.program.clone().filter(|_| claim.is_verified());
        let Some(program) = program else { return claim };
        match self.last_look(Some(&program)).await {
            Ok(LastLook { replaced, .. }) => replaced.unwrap_or(claim),
            Err(failure) => Verdict::unchecked("the image could not be compared again afterwards", failure),
        }
    }

    /// Ends an examination, and compares `program` again.
    pub async fn last_look(&mut self, program: Option<&Arc<Program>>) -> Result<LastLook, Failure> {
        let Some(board) = self.target.board() else { return Ok(LastLook::default()) };
        let Some(readout) = read_unless_shut_out(board, program).await? else { return Ok(LastLook::default()) };
        let replaced = match program {
            Some(program) => Some(program.is_held(board, &readout).await?).filter(|holds| !holds.is_verified()),
            None => None,
        };
        Ok(LastLook { look: Some(readout.look), replaced })
    }

    /// Both at a halt, whose PC tells where the core is even if no sample could.
    pub(super) async fn at_halt(&mut self, identity: Option<Verdict>, snapshot: &Snapshot) -> Option<Verdict> {
        let identity = self.unless_replaced(self.unless_lapsed(identity?)).await;
        let (Some(board), Some(program)) = (self.target.board(), &self.program) else { return Some(identity) };
        let outside =
            verify::halted_outside(&program.image, &board.part(), &snapshot.registers, &snapshot.readout.look);
        let Some(outside) = outside else { return Some(identity) };
        board.saw_pc(&[snapshot.registers.pc()]);
        Some(identity.and(outside))
    }
}

/// `None` if the program keeps the debugger out. A probe that is pulled out in mid-batch looks the same, but not twice.
async fn read_unless_shut_out(board: &mut Board, program: Option<&Arc<Program>>) -> Result<Option<Readout>, Failure> {
    for _ in 0..2 {
        let reads = program.map(|program| program.image_reads(board)).unwrap_or_default();
        match board.read(Vec::new(), reads).await {
            Err(failure) if identify::is_shut_out(&failure) => {}
            outcome => return outcome.map(Some),
        }
    }
    Ok(None)
}

impl Program {
    /// Later calls to this board can leave out `elf_path`.
    pub fn remember_on(&self, board: &Board) {
        if let Some(path) = self.path.as_ref().filter(|_| self.image.elf().is_some()) {
            remembered::note(&board.probe, path, self.checksum);
        }
    }

    /// What to read beside the values, for [`Self::is_held`] to judge.
    pub fn image_reads(&self, board: &Board) -> ImageReads {
        // What is refused here is not read, and so counts as different.
        let cleared = |span| effects::clear(span).ok();
        ImageReads {
            blocks: self.blocks(board).0.into_iter().filter_map(cleared).collect(),
            witness: self.witness().and_then(|(address, _)| cleared(Span::word(address))),
            identifies: true,
        }
    }

    /// Where its read-only bytes lie: what fits in one batch, and the rest.
    fn blocks(&self, board: &Board) -> (Vec<Span>, Vec<Span>) {
        // Half of the room is left for the values.
        by_batch(
            &Span::merge(self.constant.spans().map(|span| span.aligned(4)), READ_GAP),
            board.abilities().batch_bytes / 2,
        )
    }

    /// The claim that the target holds every read-only byte. Never `failed`: another build on the
    /// target leaves the words that were read true, and only their meaning in doubt.
    pub async fn is_held(self: &Arc<Self>, board: &mut Board, readout: &Readout) -> Result<Verdict, Failure> {
        let holds = self.compare_blocks(board, readout).await.unwrap_or_else(Verdict::Failed);
        let not_held = "the target was not seen to hold this ELF";
        match holds {
            Verdict::Failed(failure) if failure.kind == ErrorKind::Cancelled => Err(failure),
            Verdict::Failed(failure) if failure.kind == ErrorKind::VerifyMismatch => {
                board.saw_mismatch(&self.image);
                Ok(Verdict::unchecked_with_details(not_held, failure.next(verify::OTHER_BUILD_STEP)))
            }
            Verdict::Failed(failure) => Ok(Verdict::unchecked(not_held, failure)),
            holds => {
                let expected = self.witness_as_held(&holds).map(|(_, word)| word);
                Ok(verify::witnessed(holds, readout, expected))
            }
        }
    }

    /// What did not fit in the batch of `readout` is read only if the rest matches.
    async fn compare_blocks(self: &Arc<Self>, board: &mut Board, readout: &Readout) -> Result<Verdict, Failure> {
        let ((in_batch, rest), read) = (self.blocks(board), readout.image.as_ref().map_err(Failure::clone)?);
        let holds = self.compare(board, &self.constant.within(in_batch), read).await?;
        if !holds.is_verified() || rest.is_empty() {
            return Ok(holds);
        }
        let later = flash::read_over(board, Access::Live, &self.constant.within(rest)).await?;
        self.compare(board, &self.constant, &read.then(&later)).await
    }

    /// The claim that `read` has `expected`, which is of its constant bytes, but for blanks filled in after linking.
    pub async fn compare(
        self: &Arc<Self>,
        board: &Board,
        expected: &Sparse,
        read: &ReadBack,
    ) -> Result<Verdict, Failure> {
        let exact = verify::holds(expected, read, Expected::Image, |address| self.image.section_at(address));
        if !matches!(exact, Verdict::Failed(_)) {
            return Ok(exact);
        }
        let (program, linked, found) = (self.clone(), expected.clone(), read.bytes.clone());
        let search = move || Ok(blanks::filled_in(&program.image, &linked, &found, &|| program.parse_names().ok()));
        let Some(filled) = in_background(search).await? else { return Ok(exact) };
        // If the ELF that we loaded has those bytes, a compiler made them.
        if let Some(copy) = loaded::in_place_of(board, &self.image).filter(|copy| copy.checksum != self.checksum)
            && let Ok(other) = Self::load(copy.path).await
            && other.constant.within(filled.bytes.spans()) == filled.bytes
        {
            return Ok(exact);
        }
        Ok(verify::holds_but_for(filled, expected, read))
    }

    /// The claim that this program, which the target holds, is the one in use.
    pub async fn is_in_use(&self, target: &mut impl Readable, readout: &Readout) -> Result<Verdict, Failure> {
        let in_use = self.seems_in_use(target, readout).await?;
        Ok(verify::unrefuted(in_use, &self.image, &target.part(), &target.ledger().last_seen()))
    }

    /// The same, whatever earlier calls saw of the core.
    pub async fn seems_in_use(&self, target: &mut impl Readable, readout: &Readout) -> Result<Verdict, Failure> {
        let (part, cpu, look) = (target.part(), target.cpu(), &readout.look);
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
        Ok(verify::in_use(&self.image, &part, cpu, look, &target.ledger().last_seen(), reset_vector))
    }

    /// The address and value of a constant word that is not zero: the last of its run, as builds differ there most.
    pub(super) fn witness(&self) -> Option<(u32, u32)> {
        let backwards = |span: Span| (span.aligned(4).start / 4..=span.last() / 4).rev().map(|index| index * 4);
        let mut words = self.constant.spans().flat_map(backwards);
        words.find_map(|address| Some((address, self.constant.word(address).filter(|&word| word != 0)?)))
    }

    /// The same, with what `identity` has seen filled in there after linking.
    pub(super) fn witness_as_held(&self, identity: &Verdict) -> Option<(u32, u32)> {
        let (address, linked) = self.witness()?;
        let Some(filled) = identity.filled_in() else { return Some((address, linked)) };
        Some((address, self.constant.within([Span::word(address)]).overlaid(&filled.bytes).word(address)?))
    }
}
