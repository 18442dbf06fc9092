//! Registers and memory from one halt. That is one launch, as a halt can end with the programmer.

use super::lease::Owed;
use super::{ImageReads, Look, Readout, Sealed, Seen, Target};
use crate::base::Failure;
use crate::clt::programmer::Step;
use crate::cortexm::{CoreRegisters, CoreState};
use crate::effects::ClearedRead;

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
        let (opening, closing): (&[Step], &[Step]) =
            if was_halted { (&[Step::Registers], &[]) } else { (&[Step::Halt, Step::Registers], &[Step::Run]) };
        let halted_before = self.journal().entries().halted;
        let outcome =
            self.read_between(reads, ImageReads { blocks: optional, ..ImageReads::default() }, opening, closing).await;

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

        let (mut readout, transcript) = outcome?;
        let registers = CoreRegisters::from_named(transcript.registers.clone())
            .ok_or_else(|| self.explain(&transcript, "read the core's registers"))?;
        let look = &mut readout.look;
        let torn = match look.dhcsr {
            end if end.reset_since_last_read() => Some("the target was reset during the halt, as a watchdog does"),
            end if end.state() != CoreState::Halted => Some("the core did not stay halted"),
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
