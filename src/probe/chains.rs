//! Carrying on when the programmer drops the end of a long chain without a word.

use super::Target;
use crate::base::Failure;
use crate::clt::programmer::{Mode, ReadBlock, Step, Transcript};
use crate::cortexm::{CPUID, DHCSR, Dhcsr};

const CPUID_READ: Step = Step::word(CPUID);
/// A run that ends sooner than this has some other trouble.
const SHORTEST_CHAIN: usize = 4;

impl Target {
    /// Runs `steps`, which open with a read of CPUID, beside the running program: in one launch, or in
    /// several that each open and close with CPUID. The transcript reads as that of one launch.
    ///
    /// Steps after the last CPUID of a run that was cut are repeated, so their writes must bear that.
    pub(super) async fn launch_divisible(&mut self, steps: &[Step]) -> Result<Transcript, Failure> {
        // A halt can end with its launch.
        if steps.iter().any(|step| matches!(step, Step::Halt | Step::Registers | Step::Run)) {
            return self.launch(Mode::HotPlug, steps, None).await;
        }
        let steps = &Step::commands(steps)[..];
        let (mut whole, mut rest, mut reset_bits) = (None::<Transcript>, steps, 0);
        while !rest.is_empty() {
            let piece = Piece::of(rest, whole.is_none(), self.state().longest_chain);
            let mut transcript = self.launch(Mode::HotPlug, &piece.steps, None).await?;
            // Reading clears DHCSR's reset bit, so a read that is repeated cannot show it again.
            if let Some(word) = transcript
                .reads
                .iter_mut()
                .find(|block| block.address == DHCSR)
                .and_then(|block| block.words.first_mut())
            {
                *word |= std::mem::take(&mut reset_bits);
            }
            let done = steps_done(&piece.steps, &transcript);
            // A run that broke off shows no limit, and every later read would pay for one.
            let broke_off = transcript.was_killed || !transcript.reads.iter().all(is_whole);
            let was_cut =
                transcript.errors.is_empty() && !broke_off && (SHORTEST_CHAIN..piece.steps.len()).contains(&done);
            if was_cut {
                self.state().longest_chain = Some(done);
            }
            if let Some(longest) = self.state().longest_chain.filter(|&longest| longest < steps.len()) {
                let note = format!(
                    "ST's programmer ran only {longest} commands of a chain, so reads are now spread over several launches."
                );
                self.journal().note("chain_note", note);
            }
            let taken = if was_cut && !self.has_read_with_effect() {
                let confirmed = piece.steps[..done].iter().rposition(|step| *step == CPUID_READ).map_or(0, |at| at + 1);
                reset_bits |= keep_only(&piece.steps[..confirmed], &mut transcript);
                confirmed - usize::from(piece.opened)
            } else if piece.closed && ends_with_cpuid(&piece.steps, &transcript) {
                transcript.reads.pop();
                piece.taken
            } else {
                rest.len()
            };
            transcript.reads.drain(..usize::from(piece.opened));
            rest = &rest[taken..];
            match &mut whole {
                Some(whole) => append(whole, transcript),
                None => whole = Some(transcript),
            }
        }
        Ok(whole.unwrap_or_default())
    }
}

/// The commands of one launch.
struct Piece {
    steps: Vec<Step>,
    /// How many of them are the caller's.
    taken: usize,
    /// Whether a read of CPUID was added before those, and after.
    opened: bool,
    closed: bool,
}

impl Piece {
    fn of(rest: &[Step], is_first: bool, longest: Option<usize>) -> Self {
        let (opened, longest) = (!is_first, longest.unwrap_or(usize::MAX));
        let closed = opened || rest.len() > longest;
        let taken = rest.len().min(longest - usize::from(opened) - usize::from(closed));
        let bracket = |added: bool| added.then_some(CPUID_READ);
        let steps = bracket(opened).into_iter().chain(rest[..taken].iter().cloned()).chain(bracket(closed)).collect();
        Self { steps, taken, opened, closed }
    }
}

fn is_read(step: &Step) -> bool {
    matches!(step, Step::Read(_))
}

fn is_whole(block: &ReadBlock) -> bool {
    block.size > 0 && block.words.len() == block.size as usize / 4
}

/// The steps up to the last read that was printed whole.
fn steps_done(steps: &[Step], transcript: &Transcript) -> usize {
    let printed = transcript.reads.iter().take_while(|block| is_whole(block)).count();
    (1..).zip(steps).filter(|(_, step)| is_read(step)).take(printed).last().map_or(0, |(done, _)| done)
}

/// A read among `steps` may have failed, and the chain gone on.
fn ends_with_cpuid(steps: &[Step], transcript: &Transcript) -> bool {
    transcript.words_at(CPUID).len() == steps.iter().filter(|step| **step == CPUID_READ).count()
}

/// Drops what came after `steps`. Returns DHCSR's reset bit, if what was dropped had it.
fn keep_only(steps: &[Step], transcript: &mut Transcript) -> u32 {
    transcript.upload_claimed &= steps.iter().any(|step| matches!(step, Step::Upload(..)));
    let dropped = transcript.reads.split_off(steps.iter().filter(|step| is_read(step)).count());
    let readings = dropped.iter().filter(|block| block.address == DHCSR).filter_map(|block| block.words.first());
    readings.fold(0, |bits, word| bits | word & Dhcsr::RESET_BIT)
}

fn append(whole: &mut Transcript, mut next: Transcript) {
    whole.text.push_str(&next.text);
    whole.errors.append(&mut next.errors);
    whole.reads.append(&mut next.reads);
    whole.upload_claimed |= next.upload_claimed;
}
