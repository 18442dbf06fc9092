//! A mishap that waits for its step, and what it does to the board.

use super::Board;
use crate::events::{Event, ResetCause};
use crate::mishap::Mishap;

impl Board {
    /// Counts a tool's step. Returns the mishap that was waiting for it, which has then struck.
    pub fn count_step(&mut self) -> Option<Mishap> {
        self.steps += 1;
        self.pass_a_step();
        let (steps, mishap) = self.trap.take()?;
        if steps > 0 {
            self.trap = Some((steps - 1, mishap));
            return None;
        }
        self.suffer(&mishap);
        self.pass_some_of_the_gap();
        Some(mishap)
    }

    pub fn suffer(&mut self, mishap: &Mishap) {
        self.log_truth(None);
        self.record(Event::Mishap { kind: mishap.name() });
        match mishap {
            Mishap::Unplug => {
                self.set_unplugged(true);
                self.drive_reset(false);
            }
            Mishap::Reset => self.reset(ResetCause::Pin),
            Mishap::EccError { address } => self.bus().flash.spoil(*address),
            Mishap::Reflash { address, bytes } => {
                self.bus().flash.overwrite(*address, bytes);
                self.reset(ResetCause::Pin);
            }
            Mishap::ReflashOneByte { address, flipped } => {
                let byte = self.peek(*address, 1).unwrap_or_default().into_iter().map(|byte| byte ^ flipped);
                self.bus().flash.overwrite(*address, &byte.collect::<Vec<_>>());
                self.reset(ResetCause::Pin);
            }
            Mishap::Stall => self.is_stalled = true,
            Mishap::Kill | Mishap::Hang | Mishap::CutOutput { .. } => {}
        }
        self.log_truth(None);
    }
}
