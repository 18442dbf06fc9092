//! Noticing a reset that leaves no other trace.
//!
//! Anyone's read can consume DHCSR's reset bit, and the RCC's flags may be set already. So a value
//! is left in a priority that every reset clears and that a running program does not depend on:
//! DebugMonitor's, or on a baseline core, which has none, that of IRQ 0 (the window watchdog).

use std::time::Duration;

use tokio::time::Instant;

use super::{Look, Target};
use crate::base::{ErrorKind, Failure};
use crate::clt::programmer::{Step, Transcript};
use crate::cortexm::{Cpu, NVIC_IPR0, SHPR3};

const MARK: u8 = 0x80;
const LONGEST_SECOND_WAIT: Duration = Duration::from_secs(10);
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
    planted: Instant,
}

impl Mark {
    pub fn register(cpu: Cpu) -> u32 {
        if cpu.is_mainline() { SHPR3 } else { NVIC_IPR0 }
    }

    /// A baseline core takes only whole words there, so it needs the register's `present` value.
    pub fn planting(cpu: Cpu, present: u32) -> [Step; 2] {
        set_priority(cpu, present, MARK)
    }

    pub fn removal(&self, cpu: Cpu, present: u32) -> [Step; 2] {
        set_priority(cpu, present, self.before as u8)
    }

    pub fn fate(&self, look: &Look) -> Marker {
        match look.priorities as u8 {
            MARK => Marker::Kept,
            now if now == self.before as u8 || now == 0 => Marker::Lost,
            _ => Marker::Absent,
        }
    }
}

fn set_priority(cpu: Cpu, present: u32, priority: u8) -> [Step; 2] {
    let write = match cpu.is_mainline() {
        true => Step::WriteByte(SHPR3, priority),
        false => Step::WriteWord(NVIC_IPR0, present & !0xFF | u32::from(priority)),
    };
    [write, Step::word(Mark::register(cpu))]
}

impl Target {
    /// Looks, and leaves the mark. On a baseline core that is safe only once the program has
    /// finished starting, and `looks` ends with one from then.
    pub(super) async fn plant_mark(&mut self, looks: &mut Vec<Look>) -> Option<Mark> {
        for _ in 0..PLANTING_TRIES {
            let planting = Mark::planting(self.identity.cpu, looks.last().map_or(0, |look| look.priorities));
            let (look, transcript) = match self.look_between(&[], &planting).await {
                Ok(outcome) => outcome,
                Err(failure) => {
                    if !matches!(failure.kind, ErrorKind::NoTarget | ErrorKind::ApClosed) {
                        self.journal().changed(self.mark_left());
                    }
                    return None;
                }
            };
            let before = look.priorities;
            looks.push(look);
            if before as u8 == MARK {
                return None;
            }
            if let Some(mark) = self.planted(before, &transcript) {
                return Some(mark);
            }
        }
        None
    }

    /// The mark, if `transcript` shows it in place.
    pub(super) fn planted(&self, before: u32, transcript: &Transcript) -> Option<Mark> {
        self.journal().changed(self.mark_left());
        let after = *transcript.words_at(Mark::register(self.identity.cpu)).last()?;
        (after as u8 == MARK).then(|| Mark { before, planted: Instant::now() })
    }

    /// Looks for the mark, and returns that look. `mark` is left set only while it is in place.
    pub(super) async fn check_mark(
        &mut self,
        looks: &mut Vec<Look>,
        mark: &mut Option<Mark>,
        marker: &mut Marker,
    ) -> Result<Look, Failure> {
        let mut look = self.look().await?;
        looks.push(look.clone());
        *marker = mark.map_or(Marker::Absent, |mark| mark.fate(&look));
        let is_explained = look.first_dhcsr.reset_since_last_read();

        // A kernel sets the whole register once, as it starts. A reset loop clears it again and again.
        if let Some(first) = mark.filter(|_| *marker == Marker::Lost && !is_explained) {
            let others_were_set = look.priorities >> 8 != first.before >> 8;
            let interval = first.planted.elapsed().min(LONGEST_SECOND_WAIT);
            *mark = self.plant_mark(looks).await;
            self.errand.pause(interval).await?;
            look = self.look().await?;
            looks.push(look.clone());
            *marker = match mark.map(|mark| mark.fate(&look)) {
                Some(Marker::Lost) => Marker::LostTwice,
                Some(Marker::Kept) if others_were_set => Marker::Kept,
                _ => Marker::Lost,
            };
        }
        mark.take_if(|mark| mark.fate(&look) != Marker::Kept);
        self.note_if_mark_is_gone(look.priorities);
        Ok(look)
    }

    pub(super) fn note_if_mark_is_gone(&self, priorities: u32) {
        if priorities as u8 != MARK {
            self.journal().undone(self.mark_left());
        }
    }

    fn mark_left(&self) -> &'static str {
        match self.identity.cpu.is_mainline() {
            true => "SHPR3: DebugMonitor's priority may still be 0x80, a mark for noticing resets",
            false => "NVIC_IPR0: IRQ 0's priority may still be 0x80, a mark for noticing resets",
        }
    }
}
