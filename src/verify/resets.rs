//! Whether a program was reset again after we started it. No sign of it is not proof of none.

use super::Verdict;
use super::console::is_readable;
use crate::base::{ErrorKind, Failure, pattern};
use crate::devicedb::Part;
use crate::probe::{Look, Marker, Origin, Watched};

/// `None` if no reset was seen, and nothing suggests one.
pub fn second_reset(watched: &Watched, part: &Part) -> Option<Verdict> {
    let reset_flags = part.reset_flags();
    let at_start = match &watched.origin {
        Origin::Reset(restart) => restart.reset_flags,
        Origin::Ram => None,
    };
    let flags: Vec<u32> = at_start
        .into_iter()
        .chain(watched.looks.iter().chain(&watched.later_looks).filter_map(|look| look.reset_flags))
        .collect();
    let cause = reset_flags.and_then(|known| flags.windows(2).find_map(|pair| known.appeared(pair[0], pair[1])));
    // The first reading can be of our own reset. A RAM start has had that one before the program ran.
    let own = usize::from(matches!(watched.origin, Origin::Reset(_)));
    let mut readings = watched.looks.iter().flat_map(|look| [look.first_dhcsr, look.dhcsr]).skip(own);
    if let Some(cause) = cause {
        return Some(failed(format!("the RCC's flags show {cause}")));
    }
    if watched.saw_later_reset || readings.any(|dhcsr| dhcsr.reset_since_last_read()) {
        return Some(failed("the core's reset bit was set again".into()));
    }

    if watched.missed_first_look && watched.looks.first().is_some_and(Look::shows_reset) {
        return Some(Verdict::unverified(
            "the core's reset bit was set at the first look, which came too late to tell whose reset that was",
            "Call again.",
        ));
    }

    let last_flags =
        watched.looks.last().and_then(|look| look.reset_flags).filter(|_| watched.last_look_lost.is_none());
    let ruled_out = reset_flags.zip(last_flags).is_some_and(|(known, flags)| known.rule_out_internal_reset(flags));
    let looked_at_ram_image = matches!(watched.origin, Origin::Ram) && watched.last_look_lost.is_none();
    let repeats = banner_repeats(&watched.heard.text);
    let mark_lost = "a register that every reset clears lost the value left in it";
    match (watched.marker, repeats) {
        (Marker::Kept, _) | (Marker::Absent, None) => None,
        _ if ruled_out || looked_at_ram_image => None,
        (Marker::LostTwice, _) => Some(failed(format!("{mark_lost}, twice running"))),
        (Marker::Lost, Some(times)) => Some(failed(format!("its first line came {times} times, and {mark_lost}"))),
        // A reset loop has no other trace once its flag is up, but a program may set the register too.
        (Marker::Lost, None) => Some(Verdict::unverified(
            format!("the target has probably been reset since the start: {mark_lost}"),
            "Look for a watchdog or a software reset, or have the program print a banner.",
        )),
        (Marker::Absent, Some(times)) => Some(Verdict::unverified(
            format!("the program's first line came {times} times, as in a reset loop, and nothing could rule one out"),
            "Look for a watchdog or a software reset. If it is healthy, have it print one line that it never repeats first.",
        )),
    }
}

fn failed(sign: String) -> Verdict {
    Failure::new(ErrorKind::ResetLoop, format!("the target was reset again after the start: {sign}"))
        .next("Look for a watchdog that is not fed, or a handler that resets.")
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
