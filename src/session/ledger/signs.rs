//! The only interpretation of DHCSR's reset bit and of the RCC's reset flags.
//!
//! Anyone's read consumes the bit, and a program may clear the flags, so their absence proves nothing.

use serde::{Deserialize, Serialize};

use super::{Event, Gap, Ledger, Sign, Window};
use crate::base::{Span, word_of};
use crate::cortexm::{CPUID, CoreState, Cpu, DEMCR, DEMCR_TRCENA, DHCSR, Dhcsr, Exception, ICSR, VTOR};
use crate::devicedb::{ASLEEP_WORD, ResetCause, ResetFlags};
use crate::program::image::Run;

/// DHCSR.S_RESET_ST.
const RESET_BIT: u32 = 1 << 25;

/// The causes whose flags are set, one bit for each.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Causes(u8);

const ALL_CAUSES: [ResetCause; 8] = {
    use ResetCause::*;
    [Software, IndependentWatchdog, WindowWatchdog, LowPower, PowerOn, PowerOnOrBrownOut, OptionBytes, Pin]
};

impl Causes {
    pub fn of(layout: ResetFlags, flags: u32) -> Self {
        let set = layout.bits.into_iter().flatten().filter(|(bit, _)| flags >> bit & 1 == 1);
        Self(set.fold(0, |all, &(_, cause)| all | 1 << cause as u8))
    }

    pub fn names(self) -> Vec<&'static str> {
        self.each().map(name_of).collect()
    }

    /// The flags have not been cleared since our own reset, and name no cause that the program can bring about.
    pub fn rule_out_internal_reset(self) -> bool {
        self.each().any(|cause| cause == ResetCause::Pin) && self.internal().is_none()
    }

    /// Those that the program can bring about.
    pub fn internal_names(self) -> Vec<&'static str> {
        self.each().filter(|&cause| cause <= ResetCause::LowPower).map(name_of).collect()
    }

    pub fn has_watchdog(self) -> bool {
        self.each().any(|cause| Sign::InternalFlag(cause).watchdog().is_some())
    }

    fn each(self) -> impl Iterator<Item = ResetCause> {
        ALL_CAUSES.into_iter().filter(move |&cause| self.0 >> cause as u8 & 1 == 1)
    }

    fn internal(self) -> Option<ResetCause> {
        self.each().find(|&cause| cause <= ResetCause::LowPower)
    }

    fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

pub(super) fn name_of(cause: ResetCause) -> &'static str {
    match cause {
        ResetCause::Software => "a software reset",
        ResetCause::IndependentWatchdog => "the independent watchdog",
        ResetCause::WindowWatchdog => "the window watchdog",
        ResetCause::LowPower => "a low-power reset",
        ResetCause::PowerOn => "power-on",
        ResetCause::PowerOnOrBrownOut => "a brown-out or power-on",
        ResetCause::OptionBytes => "a reload of the option bytes",
        ResetCause::Pin => "the reset pin",
    }
}

impl Sign {
    /// The watchdog that this sign names, if it names one.
    pub fn watchdog(self) -> Option<&'static str> {
        use ResetCause::{IndependentWatchdog, WindowWatchdog};
        if let Self::InternalFlag(cause @ (IndependentWatchdog | WindowWatchdog)) = self {
            Some(name_of(cause))
        } else {
            None
        }
    }
}

/// The last known values of the registers that a reset changes for good.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Levels {
    causes: Option<Causes>,
    /// The same, but for a zero from a core that ran: one that dozes off in mid-batch gives that too.
    sure_causes: Option<Causes>,
    vtor: Option<u32>,
    is_tracing: Option<bool>,
}

/// What one connection read.
pub struct Readings<'a> {
    pub reads: &'a [Run],
    /// Reads that were made again. Only what they consumed counts.
    pub discarded: &'a [Run],
    pub layout: Option<ResetFlags>,
    /// What it did to the trace unit is then no sign of anything.
    pub wrote_demcr: bool,
}

impl Readings<'_> {
    fn show_crash(&self) -> bool {
        words_at(self.reads, DHCSR).any(|word| Dhcsr(word).state() == CoreState::LockedUp)
            || words_at(self.reads, ICSR).filter_map(Exception::active).any(Exception::is_fault)
    }

    /// `pick` takes one of a register's readings.
    fn levels(&self, pick: fn(&[u32]) -> Option<&u32>) -> Levels {
        let is_true = |cpuid: u32| Cpu::from_cpuid(cpuid).is_some();
        if !words_at(self.reads, CPUID).all(is_true) {
            return Levels::default();
        }
        let word = |address| {
            pick(&words_at(self.reads, address).collect::<Vec<_>>()).copied().filter(|&word| word != ASLEEP_WORD)
        };
        // The RCC of a sleeping core can read as zero.
        let slept = words_at(self.reads, DHCSR).any(|word| Dhcsr(word).state() == CoreState::Sleeping);
        let flags =
            |layout: ResetFlags| Some(Causes::of(layout, word(layout.register).filter(|&it| it != 0 || !slept)?));
        let causes = self.layout.and_then(flags);
        let ran = words_at(self.reads, DHCSR).any(|word| Dhcsr(word).state() != CoreState::Halted);
        Levels {
            causes,
            sure_causes: causes.filter(|&causes| !ran || causes != Causes::default()),
            vtor: word(VTOR),
            is_tracing: word(DEMCR).map(|demcr| demcr & DEMCR_TRCENA != 0),
        }
    }
}

/// Also from inside a longer read, which consumes as much.
fn words_at(reads: &[Run], address: u32) -> impl Iterator<Item = u32> {
    reads.iter().filter_map(move |run| run.slice(Span::word(address))).map(word_of)
}

impl Ledger {
    /// Records what `readings` show, and returns when they were made.
    ///
    /// The first reading of DHCSR tells of the time before them, and so does that of each register that keeps its value.
    pub(in crate::session) fn take_in(&mut self, readings: &Readings<'_>) -> Window {
        let mut bits = words_at(readings.reads, DHCSR).map(|word| word & RESET_BIT != 0);
        if bits.next() == Some(true) {
            self.record(Event::Sign(Sign::ResetBit));
        }
        self.compare_levels(readings.levels(<[u32]>::first), readings);
        let from = self.now;
        self.compare_levels(readings.levels(<[u32]>::last), readings);
        if bits.any(|is_set| is_set) || words_at(readings.discarded, DHCSR).any(|word| word & RESET_BIT != 0) {
            self.record(Event::Sign(Sign::ResetBit));
        }
        if readings.show_crash() {
            self.record(Event::Crash);
        }
        Window { from, to: self.now }
    }

    fn compare_levels(&mut self, now: Levels, readings: &Readings<'_>) {
        // Our own reset explains whatever changed across it.
        let mut then = match self.latest(|event| matches!(event, Event::Levels(_) | Event::Reset)) {
            Some(super::Entry { event: Event::Levels(levels), .. }) => *levels,
            _ => Levels::default(),
        };
        let known = then;
        then.is_tracing.take_if(|_| readings.wrote_demcr);
        if let Some((then, now)) = then.causes.zip(now.causes).filter(|(then, now)| then != now) {
            let has_bit = words_at(readings.reads, DHCSR).any(|word| word & RESET_BIT != 0);
            let gained = now.without(if has_bit { then } else { known.sure_causes.unwrap_or(now) });
            self.record(match gained.internal() {
                Some(cause) => Event::Sign(Sign::InternalFlag(cause)),
                None if gained != Causes::default() => Event::Sign(Sign::ExternalFlag),
                None => Event::Doubt(Gap::FlagsCleared),
            });
        }
        if then.vtor.zip(now.vtor).is_some_and(|(then, now)| then != now) {
            self.record(Event::Doubt(Gap::VtorMoved));
        }
        if (then.is_tracing, now.is_tracing) == (Some(true), Some(false)) {
            self.record(Event::Doubt(Gap::TraceUnitOff));
        }
        let levels = Levels {
            causes: now.causes.or(then.causes),
            sure_causes: now.sure_causes.or(then.sure_causes),
            vtor: now.vtor.or(then.vtor),
            is_tracing: now.is_tracing.or(then.is_tracing),
        };
        if levels != known {
            self.record(Event::Levels(levels));
        }
    }
}
