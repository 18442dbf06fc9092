//! Carrying on when the programmer drops the end of a long chain without a word.

use super::launch::{Launched, Launcher};
use super::probe::StProbe;
use super::programmer::{ReadBlock, Step, Transcript};
use crate::base::Topic;
use crate::cortexm::{CPUID, Cpu};
use crate::engine::Splitting;
use crate::program::image::Run;

const CPUID_READ: Step = Step::word(CPUID);
/// A run that ends sooner than this has some other trouble.
const SHORTEST_CHAIN: usize = 4;

/// Runs a chain that opens with a read of CPUID: in one launch, or in several that each open and close with CPUID.
/// The transcript reads as that of one launch. Also returns the reads that it leaves out.
///
/// Steps after the last CPUID of a run that was cut are repeated.
pub(super) async fn run(probe: &mut StProbe, launcher: &Launcher<'_>, splitting: Splitting) -> (Launched, Vec<Run>) {
    let steps = &Step::commands(&launcher.chain.steps)[..];
    let (mut whole, mut rest, mut discarded) = (None::<Transcript>, steps, Vec::new());
    while !rest.is_empty() {
        let piece = Piece::of(rest, whole.is_none(), probe.longest_chain);
        let launched = launcher.launch(probe, &piece.steps, None).await;
        let launched =
            launched.unwrap_or_else(|failure| Launched { transcript: Transcript::default(), aborted: Some(failure) });
        if launched.aborted.is_some() || !is_sound(&launched.transcript, whole.as_ref()) {
            // This launch stands for them all, so that the caller sees what is wrong with it.
            discarded.extend(whole.into_iter().flat_map(|whole| whole.reads));
            return (launched, runs(discarded));
        }
        let mut transcript = launched.transcript;
        let done = steps_done(&piece.steps, &transcript);
        // A run that broke off shows no limit, and every later read would pay for one.
        let broke_off = transcript.was_killed || !transcript.reads.iter().all(ReadBlock::is_whole);
        let was_cut = transcript.errors.is_empty() && !broke_off && (SHORTEST_CHAIN..piece.steps.len()).contains(&done);
        if was_cut {
            probe.longest_chain = Some(done);
        }
        if let Some(longest) = probe.longest_chain.filter(|&longest| longest < steps.len()) {
            let remark = format!(
                "ST's programmer ran only {longest} commands of a chain, so reads are now spread over several launches."
            );
            launcher.call.remark(Topic::SplitBatches, remark);
        }
        let taken = if was_cut && splitting == Splitting::Freely {
            let confirmed = piece.steps[..done].iter().rposition(|step| *step == CPUID_READ).map_or(0, |at| at + 1);
            discarded.extend(keep_only(&piece.steps[..confirmed], &mut transcript));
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
    (Launched { transcript: whole.unwrap_or_default(), aborted: None }, runs(discarded))
}

/// Whether a launch met a true core, and the same one as those before it.
fn is_sound(transcript: &Transcript, earlier: Option<&Transcript>) -> bool {
    let (first, cpuids) = (earlier.unwrap_or(transcript), transcript.words_at(CPUID));
    let cpuid = first.word_at(CPUID).filter(|&word| Cpu::from_cpuid(word).is_some());
    let board = |run: &Transcript| (run.banner.serial.clone(), run.banner.device_id);
    !cpuids.is_empty() && cpuids.into_iter().all(|word| Some(word) == cpuid) && board(transcript) == board(first)
}

fn runs(blocks: Vec<ReadBlock>) -> Vec<Run> {
    let bytes = |words: Vec<u32>| words.into_iter().flat_map(u32::to_le_bytes).collect();
    blocks.into_iter().map(|block| Run { address: block.address, bytes: bytes(block.words) }).collect()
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

/// The steps up to the last read that was printed whole.
fn steps_done(steps: &[Step], transcript: &Transcript) -> usize {
    let printed = transcript.reads.iter().take_while(|block| block.is_whole()).count();
    (1..).zip(steps).filter(|(_, step)| is_read(step)).take(printed).last().map_or(0, |(done, _)| done)
}

/// A read among `steps` may have failed, and the chain gone on.
fn ends_with_cpuid(steps: &[Step], transcript: &Transcript) -> bool {
    transcript.words_at(CPUID).len() == steps.iter().filter(|step| **step == CPUID_READ).count()
}

/// Takes out the reads that came after `steps`.
fn keep_only(steps: &[Step], transcript: &mut Transcript) -> Vec<ReadBlock> {
    transcript.upload_claimed &= steps.iter().any(|step| matches!(step, Step::Upload(..)));
    transcript.reads.split_off(steps.iter().filter(|step| is_read(step)).count())
}

fn append(whole: &mut Transcript, mut next: Transcript) {
    whole.text.push_str(&next.text);
    whole.errors.append(&mut next.errors);
    whole.reads.append(&mut next.reads);
    whole.was_killed |= next.was_killed;
    whole.upload_claimed |= next.upload_claimed;
}
