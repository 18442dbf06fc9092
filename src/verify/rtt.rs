//! What text from an RTT channel shows.

use super::console::{bad_news, is_garbled, text_received};
use super::{Verdict, replied, verified};
use crate::probe::{Form, Request, RttExchange, RttHeard};

pub fn rtt_received(rtt: &RttHeard, channel: usize) -> Verdict {
    let (heard, page) = (&rtt.heard, &rtt.heard.page);
    let has_bytes = page.next > page.first;
    let old_step = "Give `elf_path`, or wait for new text.";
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
    match text_received(heard) {
        verdict if !is_binary && !verdict.is_verified() => verdict,
        _ => {
            let (count, age) = (page.next - page.first, heard.newest_age.unwrap_or_default().as_secs_f64());
            let matched = if heard.patterns.expect.is_some() { ", matching `expect`" } else { "" };
            let old = if page.has_old_text { "; some are from before the last reset or load" } else { "" };
            verified(format!("{count} bytes from RTT channel {channel}{matched}, the newest read {age:.1} s ago{old}"))
        }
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
