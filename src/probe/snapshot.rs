//! Registers and memory from one halt. That is one launch, as a halt can end with the programmer.

use super::flash_io::UPLOAD_FILE;
use super::lease::Owed;
use super::readout::PRINTED_LIMIT;
use super::{ImageReads, Look, Readout, Sealed, Seen, Target};
use crate::base::{Failure, Span};
use crate::clt::programmer::{Mode, Step, Transcript};
use crate::cortexm::{CPUID, CoreRegisters, CoreState, DHCSR, Dhcsr, PRIVATE_BUS};
use crate::effects::ClearedRead;
use crate::image::Run;

#[derive(Debug, Clone)]
pub struct Snapshot {
    pub registers: CoreRegisters,
    /// Its look has the state, DFSR and PC samples from before the halt.
    pub readout: Readout,
    /// Why the registers and the words may not be of one moment.
    pub torn: Option<String>,
    pub sequel: Sequel,
    pub(super) _sealed: Sealed,
}

/// How the core was left.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sequel {
    /// It was halted already, or this is a dump.
    Untouched,
    /// It was told to go on, and a later connection found it so. `None` if that one failed.
    Resumed(Option<CoreState>),
    /// It stopped by itself between the look and the halt, and was resumed with the rest.
    StopLost,
}

/// What opens a halt, and what ends it.
fn halting_steps(was_halted: bool) -> (&'static [Step], &'static [Step]) {
    if was_halted { (&[Step::Registers], &[]) } else { (&[Step::Halt, Step::Registers], &[Step::Run]) }
}

impl Target {
    /// Halts the core unless `earlier`, a look of this call, found it halted, and then resumes it.
    /// `optional` is read in the same halt, into the readout's `image`, and may fail.
    pub async fn snapshot(
        &mut self,
        earlier: &Look,
        reads: Vec<ClearedRead>,
        optional: Vec<ClearedRead>,
    ) -> Result<Snapshot, Failure> {
        let was_halted = earlier.dhcsr.state() == CoreState::Halted;
        let halted_before = self.journal().entries().halted;
        let optional = ImageReads { blocks: optional, ..ImageReads::default() };
        let outcome = match self.state().longest_chain {
            Some(longest) => self.read_in_short_halts(reads, optional, was_halted, longest).await,
            None => {
                let (opening, closing) = halting_steps(was_halted);
                self.read_between(reads, optional, opening, closing).await.map(|(readout, last)| (readout, vec![last]))
            }
        };

        let found_halted = outcome.as_ref().map(|(readout, _)| readout.look.first_dhcsr.state() == CoreState::Halted);
        let sequel = if was_halted && found_halted.unwrap_or(true) {
            self.state().owed = None;
            self.journal().found_halted(halted_before);
            Sequel::Untouched
        } else {
            self.journal().halted(Seen::Unknown);
            let after = self.see_resumed().await;
            if found_halted.unwrap_or(false) { Sequel::StopLost } else { Sequel::Resumed(after) }
        };

        let (mut readout, halts) = outcome?;
        let first = halts.first().cloned().unwrap_or_default();
        let registers = CoreRegisters::from_named(first.registers.clone())
            .ok_or_else(|| self.explain(&first, "read the core's registers"))?;
        let look = &mut readout.look;
        let torn = match look.dhcsr {
            end if end.reset_since_last_read() => Some("the target was reset during the halt, as a watchdog does"),
            end if end.state() != CoreState::Halted => Some("the core did not stay halted"),
            _ if halts.iter().any(|halt| halt.registers != first.registers) => {
                Some("ST's programmer takes too few commands for one halt, and the core moved between two")
            }
            _ => None,
        };
        if look.dhcsr.reset_since_last_read() {
            self.journal().reset(Seen::Yes);
        }
        (look.first_dhcsr, look.dhcsr) = (earlier.dhcsr, look.first_dhcsr);
        (look.dfsr, look.reset_flags) = (earlier.dfsr, earlier.reset_flags);
        look.pc_samples.clone_from(&earlier.pc_samples);
        readout.in_halt = torn.is_none();
        Ok(Snapshot { registers, readout, torn: torn.map(str::to_owned), sequel, _sealed: Sealed })
    }

    /// Where a launch has room for few commands: the core's own registers are read as it runs, and memory in as
    /// few halts as it takes. The look ends with the DHCSR of those halts.
    async fn read_in_short_halts(
        &mut self,
        reads: Vec<ClearedRead>,
        optional: ImageReads,
        was_halted: bool,
        longest: usize,
    ) -> Result<(Readout, Vec<Transcript>), Failure> {
        let (system, memory): (Vec<_>, Vec<_>) = reads.into_iter().partition(|read| read.span().start >= PRIVATE_BUS);
        let (mut readout, _) = self.read_between(system, optional, &[], &[]).await?;
        let (opening, closing) = halting_steps(was_halted);
        let room = longest.saturating_sub(opening.len() + closing.len() + 3).max(1);
        let is_bulk = |span: &Span| span.len > PRINTED_LIMIT;
        // A launch uploads one range at most.
        let (large, small): (Vec<Span>, Vec<Span>) = memory.iter().map(ClearedRead::span).partition(is_bulk);
        let (mut groups, mut halts) = (vec![Vec::new()], Vec::new());
        for span in large.into_iter().chain(small) {
            let has_room = |group: &&mut Vec<Span>| group.len() < room && (group.is_empty() || !is_bulk(&span));
            match groups.iter_mut().find(has_room) {
                Some(group) => group.push(span),
                None => groups.push(vec![span]),
            }
        }
        for group in &groups {
            let bulk = group.iter().copied().find(is_bulk);
            let read =
                |&span: &Span| if Some(span) == bulk { Step::Upload(span, UPLOAD_FILE) } else { Step::Read(span) };
            let (cpuid, reads): (_, Vec<Step>) = ([Step::word(CPUID)], group.iter().map(read).collect());
            self.remove_upload().await?;
            let steps = [&cpuid, opening, &reads, &[Step::word(DHCSR)], &cpuid, closing].concat();
            let transcript = self.launch(Mode::HotPlug, &steps, None).await?;
            for &span in group {
                let bytes = if Some(span) == bulk {
                    self.take_upload(span, &transcript)
                } else {
                    transcript.bytes_of(span).next()
                };
                let bytes = bytes.ok_or_else(|| self.explain(&transcript, &format!("read {span}")))?;
                readout.values.push(Run { address: span.start, bytes });
            }
            let dhcsr = transcript.word_at(DHCSR).filter(|_| transcript.is_bracketed());
            let dhcsr = Dhcsr(dhcsr.ok_or_else(|| self.explain(&transcript, "read the core's state"))?);
            // One halt that did not last spoils them all.
            if halts.is_empty() || dhcsr.state() != CoreState::Halted || dhcsr.reset_since_last_read() {
                readout.look.dhcsr = Dhcsr(dhcsr.0 | readout.look.dhcsr.0 & Dhcsr::RESET_BIT);
            }
            halts.push(transcript);
        }
        Ok((readout, halts))
    }

    /// A chain can end before its `-run`, and a halt can outlast the programmer.
    async fn see_resumed(&mut self) -> Option<CoreState> {
        let mut after = self.core_after(false).await;
        if matches!(after, None | Some(CoreState::Halted)) {
            after = self.core_after(true).await;
        }
        // A cancelled call launches nothing more, so its tidying has to.
        self.state().owed = self.errand.check_cancelled().is_err().then_some(Owed::Resume);
        self.journal().note("core_after", after.map_or("not read", CoreState::name));
        after
    }
}
