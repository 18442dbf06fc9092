//! The other questions that the ledger answers. Nothing here is kept: each answer is worked out from the events.

use serde::{Deserialize, Serialize};

use super::event::Mismatch;
use super::{Change, Event, Gap, Ledger, Moment, Sign, Window};
use crate::cortexm::SRAM_REGION;

/// Whether something happened. In the order in which one finding overrides another.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Seen {
    #[default]
    No,
    /// It was asked for or risked, and not observed.
    Unknown,
    Yes,
}

/// What a call did to its targets.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Effects {
    pub reset: Seen,
    pub halted: Seen,
    pub changes: Vec<Change>,
}

impl Effects {
    /// A reset that we let happen comes with a halt: one starves the watchdog, and a GDB server catches its own reset.
    pub fn may_have_halted_and_reset(&mut self, reset: Seen) {
        (self.reset, self.halted) = (self.reset.max(reset), self.halted.max(Seen::Unknown));
    }

    pub fn add(&mut self, other: Self) {
        (self.reset, self.halted) = (self.reset.max(other.reset), self.halted.max(other.halted));
        other.changes.into_iter().for_each(|change| self.change(change));
    }

    fn change(&mut self, change: Change) {
        if !self.changes.contains(&change) {
            self.changes.push(change);
        }
    }
}

/// What speaks for or against a program being the one in use.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LastSeen {
    /// None of our resets was seen to reach the reset vector since.
    pub flash_written: bool,
    /// A flash loader has taken the core, which was not seen to leave RAM since.
    pub in_loader: bool,
    /// Where our last reset stopped, if not at the reset vector. Later resets are taken to go there too.
    pub stopped_at: Option<u32>,
    /// The latest, unless something may have moved the core since.
    pub pc_samples: Vec<u32>,
    /// The fingerprint of the RAM image that we started, unless something suggests that it has ended.
    pub started: Option<u64>,
}

/// What has become of the stop at which a client left the core.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LostStop {
    Reset,
    /// Another client let the core go on.
    Resumed,
}

impl Ledger {
    /// Those of the turn that is under way.
    pub fn effects(&self) -> Effects {
        let mut effects = Effects::default();
        for event in self.after(self.turn_began) {
            match event {
                Event::Reset => effects.reset = effects.reset.max(Seen::Unknown),
                Event::Booted | Event::PowerCycled => effects.reset = Seen::Yes,
                Event::CausedReset(seen) => effects.may_have_halted_and_reset(*seen),
                Event::Halt(seen) => effects.halted = effects.halted.max(*seen),
                Event::Changed(change) => effects.change(change.clone()),
                Event::Undone(change) => effects.changes.retain(|other| other != change),
                _ => {}
            }
        }
        effects
    }

    pub fn last_seen(&self) -> LastSeen {
        use Event::*;
        let last = |test: fn(&Event) -> bool| self.latest(test).map(|entry| &entry.event);
        fn moves_the_core(event: &Event) -> bool {
            matches!(
                event,
                PcSamples(_)
                    | PcSet(_)
                    | FlashWritten
                    | StoppedAt(_)
                    | Booted
                    | PowerCycled
                    | Sign(_)
                    | Doubt(Gap::VtorMoved)
            )
        }
        let ends_a_ram_image = |event: &Event| match event {
            Doubt(gap) => gap.is_hint() && *gap != Gap::RttRestarted,
            _ => {
                matches!(event, RamStarted(_) | Reset | CausedReset(_) | Sign(_) | Mismatch(self::Mismatch::OfStarted))
            }
        };
        LastSeen {
            flash_written: last(|it| matches!(it, FlashWritten | Booted | PowerCycled)) == Some(&FlashWritten),
            in_loader: last(|it| matches!(it, InLoader(_) | Booted | PowerCycled)) == Some(&InLoader(true)),
            stopped_at: match last(|it| matches!(it, StoppedAt(_) | Booted | FlashWritten)) {
                Some(&StoppedAt(pc)) => Some(pc),
                _ => None,
            },
            pc_samples: match last(moves_the_core) {
                Some(PcSamples(samples)) => samples.clone(),
                Some(&PcSet(pc)) => vec![pc],
                _ => Vec::new(),
            },
            started: match last(ends_a_ram_image) {
                Some(&RamStarted(fingerprint)) => Some(fingerprint),
                _ => None,
            },
        }
    }

    /// Since when `client` has taken the core to be at a stop.
    pub fn stop_of(&self, client: &str) -> Option<Moment> {
        let entry = self.latest(|event| matches!(event, Event::StopHeld(it) | Event::StopOver(it) if it == client))?;
        matches!(entry.event, Event::StopHeld(_)).then_some(entry.at)
    }

    /// `None` if the core is still at the stop of `client`, or if the turn that is under way has moved it on.
    pub fn lost_stop(&self, client: &str) -> Option<LostStop> {
        let mut lost = None;
        for entry in self.entries_from(self.stop_of(client)?) {
            match entry.event {
                Event::Sign(_) => return Some(LostStop::Reset),
                Event::Reset | Event::Resume if entry.at >= self.turn_began => break,
                Event::Reset => return Some(LostStop::Reset),
                Event::Resume => lost = Some(LostStop::Resumed),
                _ => {}
            }
        }
        lost
    }

    /// Whether the turn that is under way has reset the core or let it go from a stop.
    pub fn has_moved_core(&self) -> bool {
        self.after(self.turn_began).any(|event| matches!(event, Event::Reset | Event::Resume))
    }

    pub fn has_own_reset(&self, window: Window) -> bool {
        self.during(window).any(|event| *event == Event::Reset)
    }

    pub fn has_sign(&self, sign: Sign, window: Window) -> bool {
        self.during(window).any(|event| *event == Event::Sign(sign))
    }

    pub fn has_crash_since(&self, from: Moment) -> bool {
        self.after(from).any(|event| *event == Event::Crash)
    }

    /// Whether what a program has set up in RAM may have been set up again.
    pub fn has_restarted_since(&self, from: Moment) -> bool {
        self.since(from).is_broken() || self.after(from).any(|event| *event == Event::Doubt(Gap::RttRestarted))
    }

    /// Whether `moment` has come, and belongs to the run that still goes on.
    pub fn is_of_this_run(&self, moment: Option<Moment>) -> bool {
        moment.is_some_and(|at| !self.has_restarted_since(at))
    }

    /// The core was at these addresses just now.
    pub(in crate::session) fn saw_pc(&mut self, samples: &[u32]) {
        if samples.is_empty() {
            return;
        }
        self.saw_outside_loader(samples);
        self.record(Event::PcSamples(samples.into()));
    }

    /// A loader runs in RAM.
    pub(in crate::session) fn saw_outside_loader(&mut self, samples: &[u32]) {
        let is_in_loader =
            || self.latest(|it| matches!(it, Event::InLoader(_))).is_some_and(|it| it.event == Event::InLoader(true));
        if samples.iter().any(|&pc| !SRAM_REGION.contains(pc)) && is_in_loader() {
            self.record(Event::InLoader(false));
        }
    }

    /// The target differs from the image with this fingerprint.
    pub(in crate::session) fn saw_mismatch(&mut self, fingerprint: u64) {
        let is_started = self.last_seen().started == Some(fingerprint);
        self.record(Event::Mismatch(if is_started { Mismatch::OfStarted } else { Mismatch::OfOther }));
    }
}
