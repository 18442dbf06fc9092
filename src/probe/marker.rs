//! Noticing a reset that leaves no other trace.
//!
//! Anyone's read can consume DHCSR's reset bit, and the RCC's flags may be set already. So a value
//! is left in a priority that every reset clears and that a running program does not depend on:
//! DebugMonitor's, or on a baseline core, which has none, that of IRQ 0 (the window watchdog).

use std::time::Duration;

use super::{Look, Target};
use crate::base::{ErrorKind, Failure};
use crate::clt::programmer::Step;
use crate::cortexm::{Cpu, NVIC_IPR0, SHPR3};
use crate::effects::ClearedRead;

/// Every core has these two bits of a priority.
const VALUES: [u8; 2] = [0x80, 0x40];
const LONGEST_ROUND: Duration = Duration::from_secs(5);
/// A reset can fall between the write and its check.
const PLANTING_TRIES: usize = 3;

/// What became of the mark.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Marker {
    Absent,
    Kept,
    /// By a reset, or by a program that set the register.
    Lost,
    LostTwice,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Mark {
    /// The register as it was.
    before: u32,
    value: u8,
}

impl Mark {
    pub fn register(cpu: Cpu) -> u32 {
        if cpu.is_mainline() { SHPR3 } else { NVIC_IPR0 }
    }

    pub fn is_in(self, priorities: u32) -> bool {
        priorities as u8 == self.value
    }

    pub fn removal(self, cpu: Cpu, present: u32) -> [Step; 2] {
        set_priority(cpu, present, self.before as u8)
    }
}

/// A baseline core takes only whole words there, so it needs the register's `present` value.
pub(super) fn set_priority(cpu: Cpu, present: u32, priority: u8) -> [Step; 2] {
    let write = match cpu.is_mainline() {
        true => Step::WriteByte(SHPR3, priority),
        false => Step::WriteWord(NVIC_IPR0, present & !0xFF | u32::from(priority)),
    };
    [write, Step::word(Mark::register(cpu))]
}

impl Target {
    /// The first look after a start, and the mark if it can be left so early. On a baseline core it
    /// cannot: writing the whole word could undo what the starting program writes there.
    pub(super) async fn first_look(&mut self, looks: &mut Vec<Look>) -> Option<Mark> {
        if self.identity.cpu.is_mainline() {
            return self.plant_mark(looks).await;
        }
        looks.extend(self.look().await.ok());
        None
    }

    /// Looks for the mark of a watch that has lasted `watched_for`. If that leaves a reset in doubt,
    /// marks and waits again: a kernel sets the register once, a reset loop clears it every time.
    /// `mark` stays set only while it is in place.
    pub(super) async fn check_mark(
        &mut self,
        looks: &mut Vec<Look>,
        mark: &mut Option<Mark>,
        marker: &mut Marker,
        watched_for: Duration,
        counts: &[ClearedRead],
    ) -> Result<(), Failure> {
        let mut set_by_program = false;
        loop {
            let look = self.look_counting(counts).await?;
            let flags = self.identity.part.reset_flags().zip(look.reset_flags);
            let is_settled = look.first_dhcsr.reset_since_last_read()
                || flags.is_some_and(|(known, flags)| known.rule_out_internal_reset(flags));
            let lost = mark.take_if(|mark| !mark.is_in(look.priorities));
            set_by_program |= lost.is_some_and(|mark| mark.before != look.priorities);
            // A program that has set the rest of the register may have set the mark's own value too.
            let is_first = *marker == Marker::Absent;
            let doubted = mark.filter(|mark| is_first && mark.before >> 8 != look.priorities >> 8);
            looks.push(look);
            *marker = match (*marker, lost, *mark) {
                (Marker::Absent | Marker::Kept, Some(_), _) => Marker::Lost,
                (_, Some(_), _) => Marker::LostTwice,
                (Marker::Lost, None, _) if !set_by_program => Marker::Lost,
                (_, None, Some(_)) => Marker::Kept,
                (marker, None, None) => marker,
            };
            if lost.is_some() {
                self.note_mark_gone();
            }
            if is_settled || (mark.is_some() && doubted.is_none()) || *marker == Marker::LostTwice {
                return Ok(());
            }
            *mark = self
                .plant_mark(looks)
                .await
                .map(|new| Mark { before: doubted.map_or(new.before, |old| old.before), ..new });
            if mark.is_none() {
                return self.look().await.map(|look| looks.push(look));
            }
            self.errand.pause(watched_for.min(LONGEST_ROUND)).await?;
        }
    }

    pub(super) fn note_mark_gone(&self) {
        self.journal().undone(self.mark_left());
    }

    /// The value differs from the one last seen, so that the program's own cannot pass for it.
    async fn plant_mark(&mut self, looks: &mut Vec<Look>) -> Option<Mark> {
        let cpu = self.identity.cpu;
        for _ in 0..PLANTING_TRIES {
            let present = looks.last().map_or(0, |look| look.priorities);
            let value = VALUES[usize::from(present as u8 == VALUES[0])];
            let outcome = self.look_between(&[], &set_priority(cpu, present, value)).await;
            if !outcome.as_ref().is_err_and(|failure| matches!(failure.kind, ErrorKind::NoTarget | ErrorKind::ApClosed))
            {
                self.journal().changed(self.mark_left());
            }
            let (look, transcript) = outcome.ok()?;
            let mark = Mark { before: look.priorities, value };
            looks.push(look);
            if matches!(transcript.words_at(Mark::register(cpu))[..], [before, after] if mark.is_in(after) && !mark.is_in(before))
            {
                return Some(mark);
            }
        }
        None
    }

    fn mark_left(&self) -> &'static str {
        match self.identity.cpu.is_mainline() {
            true => "SHPR3: DebugMonitor's priority may still hold a mark for noticing resets",
            false => "NVIC_IPR0: IRQ 0's priority may still hold a mark for noticing resets",
        }
    }
}
