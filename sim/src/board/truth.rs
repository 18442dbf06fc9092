//! Logging what the board really holds each time that a debugger looks, so that a reading can be judged by its own moment.

use super::Board;
use crate::events::Event;
use crate::segment::Segment;

impl Board {
    /// From now on, `truth` events follow these pieces of memory. Each starts as zeros.
    pub fn follow(&mut self, pieces: &[(u32, usize)]) {
        self.followed = pieces.iter().map(|&(address, len)| Segment { address, bytes: vec![0; len] }).collect();
    }

    /// `read` is what a debugger is about to be given.
    pub fn log_truth(&mut self, read: Option<(u32, usize)>) {
        if self.followed.is_empty() {
            return;
        }
        let (mut followed, mut changed) = (std::mem::take(&mut self.followed), Vec::new());
        for Segment { address, bytes: old } in &mut followed {
            let Some(new) = self.peek(*address, old.len()).filter(|new| new != old) else { continue };
            let differs = |at: &usize| old[*at] != new[*at];
            if let Some((first, last)) = (0..new.len()).find(differs).zip((0..new.len()).rfind(differs)) {
                changed.push(Segment { address: *address + first as u32, bytes: new[first..=last].to_vec() });
            }
            *old = new;
        }
        self.followed = followed;
        // Not through `record`, which would cut a run of programmed words at each poll of the flash controller.
        self.serve_console();
        self.log.record(Some(&self.serial), &Event::Truth { read, core: self.core_truth(), changed });
    }
}
