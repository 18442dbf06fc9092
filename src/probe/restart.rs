//! Resetting a target and letting it boot.

use std::sync::Arc;

use super::marker::VECTORS_LEN;
use super::target::resetting_chain;
use super::{Identity, Lease, Sealed, Seen, Target};
use crate::base::{Failure, Span};
use crate::clt::programmer::{Mode, Step, Transcript};
use crate::cortexm::{CoreState, DEMCR, DHCSR, Dhcsr, HaltedCore};
use crate::devicedb::USUAL_FLASH_BASE;
use crate::effects::ClearedRead;
use crate::image::Run;

/// Reading this much prints more than a pipe holds, which keeps the core halted until we read on.
/// Only Linux lets the pipe be made small.
pub(super) const PAUSING_READ: u32 = if cfg!(target_os = "linux") { 4 << 10 } else { 32 << 10 };
const LAST_REGISTER: &str = "PSP ";
pub(super) const RUN_AND_CHECK: [Step; 3] = [Step::Run, Step::word(DHCSR), Step::word(DEMCR)];

/// Where a resetting connect stopped the core, and whether it then went on.
#[derive(Debug, Clone)]
pub struct Restart {
    pub mode: Mode,
    pub stopped: HaltedCore,
    /// The second word at the boot address.
    pub reset_vector: Option<u32>,
    /// The start of flash and whatever else was asked for, as they were at the reset.
    pub flash: Vec<Run>,
    pub reset_flags: Option<u32>,
    pub core_after: Option<CoreState>,
    /// It was last seen halted. Otherwise a missing `core_after` is the program's doing: it shut the debugger out.
    pub may_be_halted: bool,
    /// DHCSR showed this reset, so it can be trusted to show another.
    pub showed_reset_bit: bool,
    /// How many signs of a reset the call had met by the end of this one.
    pub(super) resets: usize,
    /// Another reset fell into the launch: it ended the halt, or set the bit again.
    pub(super) was_disturbed: bool,
    _sealed: Sealed,
}

pub(super) fn halted_core(transcript: &Transcript) -> Option<HaltedCore> {
    let register = |name| transcript.registers.get(name).copied();
    Some(HaltedCore { pc: register("PC")?, lr: register("LR")?, xpsr: register("XPSR")? })
}

impl Target {
    pub async fn restart(&mut self) -> Result<Restart, Failure> {
        self.restart_reading(None).await
    }

    /// If the console is open, it is marked while the core is halted: no older text can follow the mark.
    /// `also` is read in that halt.
    pub async fn restart_reading(&mut self, also: Option<ClearedRead>) -> Result<Restart, Failure> {
        let part = self.part();
        let mode = if part.boot_pins.is_some() { Mode::ResetPulse } else { Mode::UnderReset };
        let flags = part.reset_flags().map(|flags| flags.register);
        let listening = self.state().console.is_open();
        let flash_size = self.identity.banner.flash_size.map_or(u32::MAX, |size| size.kib << 10);
        let boot = part
            .boot_address()
            .map(|base| Span::new(base, if listening { PAUSING_READ.min(flash_size) } else { VECTORS_LEN }));
        if boot.is_none() {
            self.release_first().await;
        }
        let also = also.map(|read| read.span()).filter(|&span| !boot.is_some_and(|boot| boot.covers(span)));
        let spans: Vec<Span> = boot.into_iter().chain(also).collect();
        let mut steps: Vec<Step> = spans.iter().copied().map(Step::Read).chain(flags.map(Step::word)).collect();
        let stale_id = self.stale_id();
        steps.extend(stale_id.into_iter().flat_map(|at| [Step::WriteWord(at, 0), Step::word(at)]));
        steps.push(Step::word(DHCSR));
        steps.extend(RUN_AND_CHECK);
        // With no read to pause at, the console is marked after the launch.
        let pause_at = boot.map(|_| LAST_REGISTER);
        let transcript = self.launch(mode, &resetting_chain(&steps), pause_at).await?;
        let resets = self.resets_seen();

        let stopped =
            halted_core(&transcript).ok_or_else(|| self.explain(&transcript, "halt the core after a reset"))?;
        let reset_vector = boot.and_then(|span| transcript.reads_of(span).next()?.get(1).copied());
        let arrived = |span: Span| Some(Run { address: span.start, bytes: transcript.bytes_of(span).next()? });
        self.note_rtt_cleared(stale_id.is_some_and(|at| transcript.word_at(at) == Some(0)));
        let (core_after, may_be_halted) = self.conclude_restart(&transcript, reset_vector).await;
        self.shut_out = false;
        self.journal().note("core_after", core_after.map_or("not read", CoreState::name));
        Ok(Restart {
            mode,
            stopped,
            reset_vector,
            flash: spans.into_iter().filter_map(arrived).collect(),
            reset_flags: flags.and_then(|at| transcript.word_at(at)),
            core_after,
            may_be_halted,
            showed_reset_bit: transcript.word_at(DHCSR).is_some_and(|word| Dhcsr(word).reset_since_last_read()),
            resets,
            was_disturbed: match transcript.words_at(DHCSR)[..] {
                [halted, running] => {
                    Dhcsr(halted).state() != CoreState::Halted || Dhcsr(running).reset_since_last_read()
                }
                _ => false,
            },
            _sealed: Sealed,
        })
    }
}

impl Lease {
    /// Journals the reset that identifying under reset made, and sees the core on its way.
    pub(super) async fn note_restart(&mut self, identity: &Arc<Identity>, transcript: &Transcript) {
        self.state().identity = Some(identity.clone());
        self.conclude_restart(transcript, transcript.word_at(USUAL_FLASH_BASE + 4)).await;
    }

    pub(super) fn note_reset(&self, stopped: Option<HaltedCore>, reset_vector: Option<u32>) {
        match stopped.zip(reset_vector) {
            Some((core, vector)) if core.is_at_reset_vector(vector) => {
                self.journal().reset(Seen::Yes);
                self.forget_whereabouts();
            }
            Some((core, _)) => self.recall_stray_reset(core.pc),
            None => {}
        }
    }

    /// A chain can end before its `-run`, and a halt can outlast the programmer.
    /// Returns the core's state, and whether that was lost with the core last seen halted.
    async fn conclude_restart(
        &mut self,
        transcript: &Transcript,
        reset_vector: Option<u32>,
    ) -> (Option<CoreState>, bool) {
        self.note_reset(halted_core(transcript), reset_vector);
        let after_run = Transcript::parse(transcript.text.split_once("Core run").map_or("", |(_, rest)| rest));
        // A program that falls asleep at once gives no word, or the same false one for both.
        let words = after_run.word_at(DHCSR).zip(after_run.word_at(DEMCR));
        let state = words.filter(|(dhcsr, demcr)| dhcsr != demcr).map(|(dhcsr, _)| Dhcsr(dhcsr).state());
        let broke_off = words.is_none() && after_run.errors.is_empty();
        let went_on = transcript.run_claimed && state != Some(CoreState::Halted) && !broke_off;
        let state = if went_on { state } else { self.core_after(true).await };
        if self.errand.check_cancelled().is_ok() {
            self.state().owed = None;
        }
        (state, !went_on && state.is_none())
    }
}
