//! What text from an RTT channel shows.

use super::console::{bad_news, is_garbled, text_on};
use super::{Fact, Verdict, Wire, replied, verified};
use crate::base::Advice;
use crate::session::rtt::RttExchange;
use crate::session::rtt::RttHeard;
use crate::streams::Form;
use crate::streams::Request;

pub fn rtt_received(rtt: &RttHeard, channel: usize) -> Verdict {
    let (heard, page) = (&rtt.heard, &rtt.heard.page);
    let has_bytes = page.next > page.first;
    let old_step = Advice::to_add("elf_path", "Give `elf_path`, or wait for new text.", "Wait for new text.");
    if let Some(doubt) = &rtt.doubt {
        return Verdict::unchecked("the bytes are no evidence", doubt.clone());
    }
    if let Some(failed) = bad_news(&heard.matches) {
        return failed;
    }
    if has_bytes && rtt.is_of_unknown_age {
        return Verdict::unverified("this text was found in the buffer, and may be an earlier program's", old_step);
    }
    if !has_bytes {
        return match &heard.trouble {
            Some(trouble) => Verdict::unchecked("RTT could not be read", trouble.clone()),
            None if heard.buffered_bytes > 0 => Verdict::unverified(
                "no new text came, and what is in `rtt_buffered` may be an earlier program's",
                old_step,
            ),
            None => Verdict::unverified(
                format!("no text came on RTT channel {channel}"),
                "Allow more seconds, or call board_state to see whether the program runs.",
            ),
        };
    }
    let is_binary = page.view.form == Form::Hex && heard.patterns.expect.is_none();
    if !is_binary && is_garbled(&heard.text) {
        return Verdict::unverified("the channel's bytes are not text", "Read them with format: \"hex\".");
    }
    if is_binary && page.has_old_text && heard.text_since_start.is_empty() {
        return Verdict::unverified(
            "all these bytes are from before the last reset or load",
            "Read on from `cursor`, or leave it out.",
        );
    }
    let (wire, bytes, age) = (Wire::Rtt(channel), page.next - page.first, heard.newest_age.unwrap_or_default());
    if is_binary {
        verified(Fact::Bytes { wire, bytes, age, has_old: page.has_old_text })
    } else {
        text_on(wire, heard)
    }
}

/// Unlike a UART, a down channel shows whether the firmware took what was sent.
pub fn rtt_replied(request: &Request, rtt: &RttExchange) -> Verdict {
    match &rtt.unread_bytes {
        _ if rtt.exchange.matches.fail_on.is_some() => replied(request, &rtt.exchange),
        Ok(0) => replied(request, &rtt.exchange),
        Ok(count) => Verdict::unverified(
            format!("the firmware has not read the last {count} bytes in the down channel, where they stay"),
            "Check that it runs, and reads this channel.",
        ),
        Err(trouble) => Verdict::unchecked("RTT could not be read to the end of the reply", trouble.clone()),
    }
}
