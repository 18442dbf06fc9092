//! Whether a program was reset again after we started it. No sign of it is not proof of none.

use std::time::Duration;

use super::console::is_readable;
use super::{Fact, Verdict, verified};
use crate::base::{ErrorKind, Failure, pattern};
use crate::cortexm::SRAM_REGION;
use crate::devicedb::Part;
use crate::session::Marker;
use crate::session::ledger::{Break, Continuity, Gap, Ledger, Sign};
use crate::session::watch::{FirstLook, Origin, Watched};

pub const RESET_STEP: &str = "Look for a watchdog that is not fed, or a handler that resets.";

/// The resets that followed a first one.
pub struct Resets {
    /// When each was noticed.
    pub times: Vec<Duration>,
    /// A reading with no reset lay between any two.
    pub is_resolved: bool,
    pub watched: Duration,
    /// Those in the RCC's flags that a program can bring about. `None` if the part's flags are not known.
    pub causes: Option<Vec<&'static str>>,
}

/// What they amount to, and the claim that the target resets over and over.
pub fn resets_again(Resets { times, is_resolved, watched, causes }: &Resets) -> (String, Verdict) {
    let cause = match causes.as_deref() {
        None => "this part's reset flags are not known".to_owned(),
        Some([]) => "the RCC's flags name no watchdog and no software reset, unless the program clears them".to_owned(),
        Some([cause]) => format!("the RCC's flags show {cause}"),
        Some(causes) => format!("the RCC's flags, which pile up, show {}", causes.join(" and ")),
    };
    let period = match times[..] {
        [] => {
            let finding = format!("the target was reset once, and not again in {} s: {cause}", watched.as_secs());
            return (finding, Verdict::unverified("one reset is not yet a loop", "Call again."));
        }
        [only] => format!("likely about every {} ms", only.as_millis()),
        [first, .., last] => {
            let mean = (last - first).as_millis() / (times.len() as u128 - 1);
            format!("{} every {mean} ms", if *is_resolved { "about" } else { "at least once" })
        }
    };
    (format!("the target resets over and over, {period}: {cause}"), verified(Fact::Resets(times.len() + 1)))
}

/// `None` if no reset was seen, and nothing suggests one.
pub fn second_reset(watched: &Watched, part: &Part, ledger: &Ledger) -> Option<Verdict> {
    if let Some(verdict) = by_signs(ledger.since(watched.origin.moment()), watched.first_look, ledger) {
        return Some(verdict);
    }
    if let Some(gap) = ram_image_in_doubt(watched, ledger) {
        return Some(probably_reset(gap));
    }
    let last = watched.last_look();
    let ruled_out =
        last.and_then(|look| look.reset_causes(part)).is_some_and(|causes| causes.rule_out_internal_reset());
    let looked_at_ram_image = matches!(watched.origin, Origin::Ram(_)) && watched.lost_look.is_none();
    let (repeats, mark_lost) = (banner_repeats(&watched.heard.text), Gap::MarkLost);
    match (watched.marker, repeats) {
        (Marker::Kept, _) | (Marker::Absent, None) => None,
        _ if ruled_out || looked_at_ram_image => None,
        (Marker::LostTwice, _) => Some(failed(format!("{mark_lost}, twice running"))),
        (Marker::Lost, Some(times)) => Some(failed(format!("its first line came {times} times, and {mark_lost}"))),
        // A reset loop has no other trace once its flag is up, but a program may set the register too.
        (Marker::Lost, None) => Some(probably_reset(mark_lost)),
        (Marker::NeverTook, _) => Some(Verdict::unverified(
            "a reset loop could not be ruled out: a value left in a register that every reset clears would not stay",
            RESET_STEP,
        )),
        (Marker::Absent, Some(times)) => Some(Verdict::unverified(
            format!("the program's first line came {times} times, as in a reset loop, and nothing could rule one out"),
            "Look for a watchdog or a software reset. If it is healthy, have it print one line that it never repeats first.",
        )),
    }
}

/// A look shows that a reset has left a RAM image, unless it has no PC sample and VTOR is not in RAM.
fn ram_image_in_doubt(watched: &Watched, ledger: &Ledger) -> Option<Gap> {
    let Origin::Ram(start) = watched.origin else { return None };
    let is_blind =
        watched.last_look().is_some_and(|look| look.pc_samples.is_empty() && !SRAM_REGION.contains(look.vtor));
    match ledger.since(start) {
        Continuity::Unknown(gap @ (Gap::TraceUnitOff | Gap::VtorMoved)) if is_blind => Some(gap),
        _ => None,
    }
}

fn probably_reset(gap: Gap) -> Verdict {
    Verdict::unverified(
        format!("the target has probably been reset since the start: {gap}"),
        "Look for a watchdog or a software reset, or have the program print a banner.",
    )
}

/// Until the first look, the reset bit may be that of the start itself.
pub(super) fn by_signs(since_start: Continuity, first_look: FirstLook, ledger: &Ledger) -> Option<Verdict> {
    let since_look = match first_look {
        FirstLook::Prompt(at) | FirstLook::Late(at) => ledger.since(at),
        FirstLook::Never => Continuity::Unbroken,
    };
    match (since_start, since_look) {
        (Continuity::Broken(Break::Seen(sign @ Sign::InternalFlag(_))), _)
        | (_, Continuity::Broken(Break::Seen(sign @ Sign::ResetBit))) => Some(failed(sign.to_string())),
        (_, Continuity::Broken(cause)) => Some(Verdict::unverified(
            format!("the target was reset from outside or during a halt: {cause}"),
            "Call again.",
        )),
        (Continuity::Broken(_), _) if matches!(first_look, FirstLook::Late(_)) => Some(Verdict::unverified(
            "the core's reset bit was set at the first look, which came too late to tell whose reset that was",
            "Call again.",
        )),
        _ => None,
    }
}

fn failed(sign: String) -> Verdict {
    Failure::new(ErrorKind::ResetLoop, format!("the target was reset again after the start: {sign}"))
        .next(RESET_STEP)
        .into()
}

fn banner_repeats(text: &str) -> Option<usize> {
    let mut lines = text.lines().map(str::trim).filter(|line| is_readable(line));
    let banner = lines.next()?;
    let rest: Vec<&str> = lines.collect();
    // A reset can cut a line short, and the banner then follows on the same one.
    let exact = rest.iter().filter(|line| line.ends_with(banner)).count();
    // A banner can count boots. With no other line between, that is as likely a program counting.
    let without_numbers = |line: &str| pattern!(r"0x[0-9A-Fa-f]+|[0-9]+").replace_all(line, "").into_owned();
    let alike = rest.iter().filter(|line| without_numbers(line) == without_numbers(banner)).count();
    Some(1 + exact.max(if alike + 1 < rest.len() { alike } else { 0 })).filter(|&times| times > 1)
}
