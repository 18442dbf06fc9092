//! What SWO text shows. The wire has no checksum, so noise at a wrong rate can decode as text.

use super::console::{bad_news, matched, step_after_miss};
use super::evidence::Capture;
use super::{Fact, Verdict, verified};
use crate::base::Advice;
use crate::cortexm::CoreState;
use crate::engine::Trace;
use crate::session::Look;
use crate::streams::Heard;

/// Fewer readable characters than this may be luck, unless they are the expected ones.
const TELLING_CHARS: usize = 4;

/// More than a tenth of it is unreadable. At the right clock, none is.
pub fn is_swo_garbled(text: &str) -> bool {
    super::console::has_noise_over(text, 10)
}

/// `look` is from after a capture that gave nothing. `is_held` if the text is an earlier call's.
pub fn swo_received(heard: &Heard, trace: Trace, look: Option<&Look>, is_held: bool) -> Verdict {
    let (text, Trace { core_hz, port }) = (heard.text.as_str(), trace);
    let clock_step = match core_hz {
        ..100_000 => "Give `core_clock_hz` in Hz, such as 16000000 for 16 MHz.",
        _ => "Give the clock that the core runs at as `core_clock_hz`; read_memory can read SystemCoreClock.",
    };
    if let Some(failed) = bad_news(&heard.matches).filter(|_| !is_swo_garbled(text)) {
        return failed;
    }
    if let Some(trouble) = &heard.trouble {
        return Verdict::unchecked("SWO text may be missing", trouble.clone());
    }
    if text.is_empty() {
        return match look.map(Look::state) {
            Some(state @ (CoreState::Halted | CoreState::LockedUp)) => Verdict::unverified(
                format!("nothing came over SWO, and the core is {}", state.name()),
                "Call core_registers to see where it stopped, or reset_target.",
            ),
            _ => Verdict::unverified(
                format!(
                    "nothing came from ITM port {port}: a wrong clock ({core_hz} Hz was given), a program that \
                     writes nothing there and an unwired SWO pin all look like this"
                ),
                clock_step,
            ),
        };
    }
    if is_swo_garbled(text) {
        return Verdict::unverified("the SWO text is unreadable, as it is with a wrong clock", clock_step);
    }
    match (&heard.patterns.expect, &heard.matches.expect) {
        (Some(pattern), None) if heard.page.has_old_text => {
            let because = format!("the SWO text of this capture did not match `{pattern}` in time");
            return Verdict::unverified(because, "Older text does not count: `marks` shows where it ends.");
        }
        (Some(pattern), None) => {
            let because = format!("the SWO text did not match `{pattern}` in time");
            return Verdict::unverified(because, step_after_miss(pattern, text, "swo"));
        }
        (None, _) if text.chars().filter(|c| !c.is_whitespace() && !c.is_control()).count() < TELLING_CHARS => {
            let because = "too little came over SWO to tell it from the noise of a wrong clock";
            return Verdict::unverified(
                because,
                Advice::to_add("expect", "Allow more seconds, or give `expect`.", "Allow more seconds."),
            );
        }
        _ => {}
    }
    let when = match is_held {
        true => Capture::Earlier(heard.newest_age),
        false if heard.page.has_old_text => Capture::ThisAndEarlier,
        false => Capture::This,
    };
    verified(Fact::SwoText { port, bytes: text.len(), matched: matched(heard), when })
}
