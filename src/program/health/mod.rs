//! Whether a program is alive and getting on, or has given up, or waits in vain. No I/O.
//!
//! A [`Glance`] goes by PC samples, and settles most programs. A [`Standstill`] is a halted core, for the rest.

mod dead_end;
mod glance;
mod last_words;
mod names;
#[cfg(test)]
mod specimens;
mod standstill;
mod wait;

pub use dead_end::{DeadEnd, Signs, is_in_main};
pub use glance::Glance;
pub use names::{is_clock, may_be_starting_up, sleeps_in_a_dead_end};
pub use standstill::{Halt, Standstill};
pub use wait::{Awaited, Flag, Stuck};

use crate::program::stack::Place;

/// What was found of a program that has not crashed.
#[derive(Debug, Clone)]
pub enum Condition {
    GettingOn(Activity),
    DeadEnd(Box<DeadEnd>),
    Stuck(Box<Stuck>),
    /// In an empty loop outside `main`, with interrupts enabled. Only a name could tell whether it has given up.
    Nameless(Place),
}

/// What a healthy program was seen doing.
#[derive(Debug, Clone)]
pub enum Activity {
    Working,
    /// The name of a count that was seen to advance.
    Ticking(String),
    /// In an empty loop that interrupts can still reach.
    Parked(Place),
    Exited,
    AwaitingInput(Flag),
    /// The name of a variable that it polls. Only the program knows whether an interrupt will ever change it.
    Polling(String),
}
