//! A board whose time follows the debugger's steps and a seed, so that the same steps meet the same board on any host.

use std::time::{Duration, Instant};

use super::Board;

/// Between steps that are closer than this, the host's time does not count. A longer pause is taken for a wait.
const LONGEST_GAP: Duration = Duration::from_millis(10);
/// About what a server needs to get from a request to its first step.
const GAP_BEFORE_CALL: Duration = Duration::from_millis(30);
const LONGEST_HEAD_START_MS: u32 = 80;
/// A routine that takes more turns than this goes on in the host's time.
const ROUTINE_TURNS: usize = 50;

impl Board {
    pub fn seed(&mut self, seed: u64) {
        self.seeded = Some(fastrand::Rng::with_seed(seed));
        self.let_pass(0);
    }

    /// Runs the board for so many of its own milliseconds, at once.
    pub fn let_pass(&mut self, milliseconds: u32) {
        self.run_slices(milliseconds);
        if let Some(seeds) = &mut self.seeded {
            // Fresh dice for each call, so that one more poll in one call changes nothing in the next.
            self.pace.dice = seeds.fork();
            self.pace.run_until = Instant::now() + GAP_BEFORE_CALL;
        }
    }

    /// On a seeded board a step takes 0 to 2 ms, as one through a real probe does.
    pub(super) fn pass_a_step(&mut self) {
        if self.seeded.is_some() {
            self.catch_up();
            let milliseconds = self.pace.dice.u32(0..=2);
            self.run_slices(milliseconds);
            (0..ROUTINE_TURNS).find(|_| !self.run_routine());
            self.stop_the_clock();
        }
    }

    /// A mishap that waited for a step may as well have struck a while before it.
    pub(super) fn pass_some_of_the_gap(&mut self) {
        if self.seeded.is_some() && self.pace.dice.bool() {
            let milliseconds = self.pace.dice.u32(..LONGEST_HEAD_START_MS);
            self.run_slices(milliseconds);
            self.stop_the_clock();
        }
    }

    /// Keeps the host's time from a seeded board for the length of one more gap.
    pub fn stop_the_clock(&mut self) {
        if self.seeded.is_some() {
            self.pace.run_until = Instant::now() + LONGEST_GAP;
        }
    }

    fn run_slices(&mut self, count: u32) {
        for _ in 0..count {
            self.run_slice();
            self.meter_slice();
        }
    }
}
