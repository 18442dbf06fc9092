//! Whether the firmware answered what was sent to it.

use super::console::{bad_news, has_noise_over, is_garbled, is_readable, step_after_miss};
use super::{Fact, Verdict, verified};
use crate::streams::Ending;
use crate::streams::Exchange;
use crate::streams::Request;

pub fn replied(request: &Request, exchange: &Exchange) -> Verdict {
    let Exchange { reply, prompt, ending, .. } = exchange;
    let gap = |because: &str, step: &str| match &exchange.trouble {
        Some(trouble) => Verdict::unchecked(because, trouble.clone()),
        None => Verdict::unverified(because, step),
    };
    if let Some(failed) = bad_news(&exchange.matches) {
        return failed;
    }
    let wake = "Check `line_ending`, that the firmware reads this wire, and whether it needs `pace_ms`.";
    if exchange.raw.is_empty() {
        return gap("nothing came back after the send", wake);
    }
    if exchange.only_echo && !exchange.before_echo.trim().is_empty() {
        return gap("no reply followed the echo, and the text in `before_echo` came too early to be one", wake);
    }
    if exchange.only_echo {
        return gap("only the echo came back, as it would from a loop-back", wake);
    }
    // A few bytes of noise often hold a letter or a `>`, so without a match the text has to be nearly clean.
    let is_noisy =
        *ending != Ending::Expect && has_noise_over(&format!("{reply}{}", prompt.as_deref().unwrap_or("")), 10);
    if is_noisy || is_garbled(reply) || !(is_readable(reply) || prompt.is_some()) {
        return gap(
            "the bytes that came back are unreadable, which is no evidence",
            "Check `baud` and `framing`. A binary reply is in `received_hex`.",
        );
    }
    if let Some(event) = &exchange.interruption {
        return gap(
            &format!("the text may be no reply, because of what followed the send ({event})"),
            "Read from `cursor_at_send` with its marks, or send again.",
        );
    }
    if exchange.may_be_late {
        return gap(
            "the text may be the late reply to an earlier send, as no echo shows that this one was read",
            "Compare `reply` with both commands, or send again.",
        );
    }
    // A shell draws its prompt again after each log line, whether or not it heard anything.
    if exchange.only_chatter && !(exchange.echoed && prompt.is_some()) {
        return gap(
            "the only text after the send is like what the firmware printed unasked before it",
            "Check that the firmware reads this wire and answers this command.",
        );
    }
    let longer = |pattern| step_after_miss(pattern, &format!("{reply}{}", prompt.as_deref().unwrap_or("")), "reply");
    let length = reply.len();
    match (ending, &request.patterns.expect, &request.prompt, prompt) {
        (Ending::Expect, ..) => verified(Fact::ReplyMatched(length)),
        (_, Some(pattern), ..) => gap(&format!("the reply did not match `{pattern}` in time"), &longer(pattern)),
        (Ending::Prompt, _, _, Some(prompt)) => verified(Fact::ReplyAndPrompt(length, prompt.clone())),
        (_, _, Some(pattern), _) => gap(&format!("the prompt `{pattern}` did not come in time"), &longer(pattern)),
        (Ending::Silence, ..) => gap(
            "text followed the send, but with no prompt or match of `expect` it may be a log line that came anyway",
            "Read `reply`. To have it verified, give `expect` or `prompt`.",
        ),
        _ => gap(
            "the text ended in no prompt or long silence, so none of it is known to be the reply",
            "Give `expect` or `prompt`, or allow more seconds.",
        ),
    }
}
