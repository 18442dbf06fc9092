//! The rules of docs/verified.md and the pages that it links, as tables. `scripts/mutants` checks that they are whole.
//!
//! Most begin with an observation that deserves `verified`, and each row changes something and says what is then due.

mod console;
mod dump;
mod fault;
mod health;
mod i2c;
mod identity;
mod memory;
mod power;
mod reply;
mod resets;
mod runs;
mod sampling;
mod seal;
mod stop;
mod store;
mod target;
mod test_run;

use super::*;
use crate::base::{DeviceId, ErrorKind, Span};
use crate::cortexm::{CoreState, Dhcsr, Exception};
use crate::devicedb::{ASLEEP_WORD, BoardFile, Devices, Part, ResetCause};
use crate::program::image::{Image, Run, Sparse};
use crate::session::ledger::{self, Event, Ledger, Sign};
use crate::session::{Look, Readout};
use crate::streams::Heard;

const FLASH: u32 = 0x0800_0000;
const RAM: u32 = 0x2000_0000;
const CACHEABLE: u32 = 0x2400_0000;
/// Places in and around `Image::specimen` at `FLASH`.
const ENTRY: u32 = 0x0800_0100;
const INSIDE: u32 = 0x0800_0120;
const RAM_FUNCTION: u32 = 0x2001_0010;
const OUTSIDE: u32 = 0x0800_8000;
const BOOT_ROM: u32 = 0x1FFF_0100;

const F4: u16 = 0x413;
/// It also shows its flash at 0x0020_0000.
const F7: u16 = 0x449;
const H7: u16 = 0x450;
/// It has no internal flash.
const N6: u16 = 0x486;

const IDLE: Dhcsr = Dhcsr(0);
const HALTED: Dhcsr = Dhcsr(1 << 17);
const SLEEPING: Dhcsr = Dhcsr(1 << 18);
const LOCKED_UP: Dhcsr = Dhcsr(1 << 19);
const HARD_FAULT: Exception = Exception(3);

const BIT: Event = Event::Sign(Sign::ResetBit);
const WATCHDOG: Event = Event::Sign(Sign::InternalFlag(ResetCause::IndependentWatchdog));
/// It says nothing of resets.
const QUIET: Event = Event::Resume;

const NOISE: &str = "\u{FFFD}\u{1}\u{FFFD}a";

/// A change, and the start of what is then to be said. In that, `*` is any text and a last `$` is the end.
type Row<T> = (fn(&mut T), &'static str);

#[track_caller]
fn check<T, V: Into<Option<Verdict>>>(usual: impl Fn() -> T, judge: impl Fn(T) -> V, rows: &[Row<T>]) {
    let mut wrong = String::new();
    for (row, (change, due)) in rows.iter().enumerate() {
        let mut case = usual();
        change(&mut case);
        let said = said(judge(case).into());
        if !fits(&said, due) {
            wrong += &format!("\nrow {row}: {due}\n  but: {said}");
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

#[track_caller]
fn says(verdict: impl Into<Option<Verdict>>, due: &str) {
    let said = said(verdict.into());
    assert!(fits(&said, due), "\ndue: {due}\nbut: {said}");
}

fn fits(said: &str, due: &str) -> bool {
    let (said, mut pieces) = (format!("{said}$"), due.split('*'));
    let rest = pieces.next().and_then(|start| said.strip_prefix(start));
    rest.and_then(|rest| pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}

/// The status or the kind of failure, the evidence or the cause, and after `>` the next step and any fields.
fn said(verdict: Option<Verdict>) -> String {
    let (head, cause, step, details) = match verdict {
        None => return "none".into(),
        Some(Verdict::Verified(evidence)) => return format!("verified: {evidence}"),
        Some(Verdict::Unverified(gap)) => ("unverified".into(), gap.because, gap.next_step, gap.details),
        Some(Verdict::Failed(it)) => (format!("failed {:?}", it.kind), it.message, it.next_step, it.details),
    };
    let fields: String = details.iter().map(|detail| format!(" {}", serde_json::json!(detail))).collect();
    format!("{head}: {cause} > {}{}", step.unwrap_or_default(), fields.replace('"', ""))
}

fn status(verdict: &Verdict) -> &'static str {
    match verdict {
        Verdict::Verified(_) => "verified",
        Verdict::Unverified(_) => "unverified",
        Verdict::Failed(_) => "failed",
    }
}

/// A claim about a specimen has to lapse if the target was reset while that was observed.
#[track_caller]
fn lapses_with_a_reset(claim: impl Fn() -> Verdict) {
    let sealed = |event| seal(claim(), Some(&Ledger::of([event])), None).into_verdict();
    says(sealed(QUIET), "verified");
    says(sealed(BIT), "unverified: the target was reset");
}

fn part(id: u16) -> Part {
    Part::clone(&Devices::by_series(BoardFile::default()).part(DeviceId(id), None))
}

fn run(address: u32, words: &[u32]) -> Run {
    Run { address, bytes: words.iter().flat_map(|word| word.to_le_bytes()).collect() }
}

fn sparse(address: u32, words: &[u32]) -> Sparse {
    Sparse::from_runs([run(address, words)]).unwrap()
}

fn good() -> Verdict {
    verified(Fact::Words(1))
}

fn doubted() -> Verdict {
    Verdict::unverified("in doubt", "Look.")
}

fn trouble() -> Failure {
    Failure::new(ErrorKind::ToolFailed, "unplugged").next("Plug it in.")
}
