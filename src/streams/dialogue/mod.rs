//! Sending a command and collecting its reply, over any wire that feeds a stream.

mod earlier;
mod screen;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::stream::{decode, whole_length};
use super::{Matches, Patterns, Sealed, Stream};
use crate::base::Call;
use crate::base::{ErrorKind, Failure, Match, Pattern};
pub use earlier::Earlier;
use screen::Parts;

/// What looks like a prompt, a pager or the end of a match is one only if nothing follows this soon.
const SETTLE: Duration = Duration::from_millis(40);
/// With no prompt and nothing to wait for, a reply is over after this much silence.
const REPLY_GAP: Duration = Duration::from_millis(500);
/// The same with no echo, when the text may be the first of a log line that comes every second.
const UNECHOED_GAP: Duration = Duration::from_millis(1500);
/// Text that is arriving as the call begins gets this long to end, so that it is not taken for the reply.
const LULL_WAIT: Duration = Duration::from_millis(200);
/// How long a wire may take nothing before the send is given up.
const STALL_LIMIT: Duration = Duration::from_secs(3);
const LOOK_INTERVAL: Duration = Duration::from_millis(10);
const LONGEST_REPLY: u64 = 256 << 10;
/// How much earlier text is searched for lines that the firmware prints unasked.
const HISTORY: u64 = 4 << 10;

/// A way to the firmware. What comes back is pushed into the stream.
pub trait Wire {
    fn stream(&self) -> Arc<Stream>;

    /// Sends some of `bytes` and says how many, or 0 after a short wait for room.
    fn send(&mut self, call: &Call, bytes: &[u8]) -> impl Future<Output = Result<usize, Failure>> + Send;

    /// A wire that is polled can bring text after the send that was written before it. That ends at this cursor.
    fn reply_begins(&self) -> u64 {
        0
    }

    /// Whether bytes past `cursor` come within `wait`.
    fn grows_past(
        &mut self,
        call: &Call,
        cursor: u64,
        wait: Duration,
    ) -> impl Future<Output = Result<bool, Failure>> + Send {
        let stream = self.stream();
        async move { Ok(call.within(wait, stream.grown_past(cursor)).await?.is_some()) }
    }
}

#[derive(Debug, Clone)]
pub struct Request {
    /// With the line ending.
    pub bytes: Vec<u8>,
    /// The pause after each byte.
    pub pace: Duration,
    pub patterns: Patterns,
    /// In place of the usual prompts.
    pub prompt: Option<Pattern>,
    /// Counted from the end of the send.
    pub window: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Expect,
    FailOn,
    Prompt,
    Silence,
    Time,
    Size,
}

/// What came back after a send.
#[derive(Debug, Clone)]
pub struct Exchange {
    /// Without echo, pagers and prompt.
    pub reply: String,
    pub prompt: Option<String>,
    /// What came ahead of the echo, and so before the device had read the command.
    pub before_echo: String,
    /// All that came, as it came.
    pub raw: Vec<u8>,
    pub echoed: bool,
    pub matches: Matches,
    /// Reply and prompt hold nothing that the bytes sent, coming back, would not explain.
    pub only_echo: bool,
    /// Every line of the reply is like one that the firmware printed unasked before the send.
    pub only_chatter: bool,
    /// An earlier send's reply may still have been coming, and there is no echo to tell the two apart.
    pub may_be_late: bool,
    pub pages: usize,
    pub ending: Ending,
    /// The cursors at the send and after the reply.
    pub first: u64,
    pub next: u64,
    pub lost_bytes: u64,
    /// A reset, load or gap since the send, after which text may be no reply.
    pub interruption: Option<String>,
    pub trouble: Option<Failure>,
    pub(super) _sealed: Sealed,
}

pub async fn converse(
    wire: &mut impl Wire,
    call: &Call,
    request: &Request,
    sent: &mut usize,
) -> Result<Exchange, Failure> {
    let stream = wire.stream();
    call.allow(request.window + request.pace * request.bytes.len() as u32);
    call.within(LULL_WAIT, lull(&stream)).await?;
    let (first, sent_at) = (stream.end(), Instant::now());
    let earlier = stream.with_earlier(|earlier| earlier.begin(&request.bytes));
    let screen_before = screen::flatten(&stream.slice(first.saturating_sub(HISTORY), first).0);
    let needs_echo = earlier.may_overlap(&request.bytes, screen::awaits_input(&screen_before, request.prompt.as_ref()));
    let echoable = earlier.followed_by(&request.bytes);
    send_all(wire, call, request, sent).await?;
    let first = wire.reply_begins().clamp(first, stream.end());

    let (sent, deadline) = (screen::flatten(&request.bytes), Instant::now() + request.window);
    let (mut pages, mut answered) = (0, first);
    loop {
        let next = stream.end().min(first + LONGEST_REPLY);
        let (raw, lost_bytes) = stream.slice(first, next);
        let shown = screen::flatten(&raw[..whole_length(&raw)]);
        let parts = screen::split(&shown, &sent, request.prompt.as_ref());
        let all = parts.reply.clone() + parts.prompt.as_deref().unwrap_or_default();
        // A short reply can be made of the command's letters, so after a whole echo it is taken as it is.
        let only_echo = raw == request.bytes
            || ["", sent.trim()].contains(&all.trim())
            || screen::could_be_echo(&shown, &echoable)
            || (!parts.echoed && screen::could_be_echo(&all, &request.bytes));
        let may_be_late = needs_echo && !parts.echoed;
        let find = |pattern: &Option<Pattern>| beside_echo(pattern.as_ref()?, &parts, &all, sent.trim());
        let Patterns { expect, fail_on } = &request.patterns;
        let expected = find(expect).filter(|_| !only_echo && !may_be_late);
        let failed = find(fail_on).filter(|_| !only_echo);
        // It need not be the reply to be bad news.
        let failed_early = fail_on.as_ref().and_then(|pattern| pattern.find(&parts.before_echo));
        let in_sight = match (&failed, &expected) {
            _ if failed_early.is_some() => Some((Duration::ZERO, Ending::FailOn)),
            (Some(found), _) => Some((wait_after(found, &all), Ending::FailOn)),
            (None, Some(found)) => Some((wait_after(found, &all), Ending::Expect)),
            (None, None) => unmatched_ending(request, &parts).filter(|_| !only_echo && !may_be_late),
        };
        let at_pager = next > answered && screen::waits_at_pager(&shown);
        let (quiet_time, outcome) = match in_sight {
            _ if next - first == LONGEST_REPLY => (Duration::ZERO, Ending::Size),
            _ if at_pager => (SETTLE, Ending::Time),
            found => found.unwrap_or((Duration::MAX, Ending::Time)),
        };
        let left = deadline.saturating_duration_since(Instant::now());
        let wait = quiet_time.min(left);
        let has_grown = !wait.is_zero() && wire.grows_past(call, next, wait).await?;
        if has_grown {
            call.pause(LOOK_INTERVAL).await?;
        } else if at_pager && !left.is_zero() && outcome != Ending::Size {
            if wire.send(call, b" ").await? > 0 {
                (pages, answered) = (pages + 1, next);
            }
        } else {
            let unasked = decode(&stream.unasked_before(first, HISTORY)) + &parts.before_echo;
            stream.note_reply(first, next);
            if !raw.is_empty() {
                stream.with_earlier(|earlier| earlier.end(parts.echoed, !only_echo));
            }
            return Ok(Exchange {
                only_chatter: is_chatter(&parts.reply, &unasked)
                    || is_echo_in_chatter(&parts.reply, &unasked, &request.bytes),
                may_be_late,
                matches: Matches {
                    expect: expected.map(|found| Match::at(&all, found)),
                    fail_on: failed_early.or(failed.map(|found| Match::at(&all, found))),
                },
                before_echo: parts.before_echo,
                reply: parts.reply,
                prompt: parts.prompt,
                raw,
                echoed: parts.echoed,
                only_echo,
                pages,
                ending: if outcome == Ending::Silence && wait < quiet_time { Ending::Time } else { outcome },
                first,
                next,
                lost_bytes,
                interruption: stream.first_mark_since(sent_at, next),
                trouble: None,
                _sealed: Sealed,
            });
        }
    }
}

/// How an exchange with no match ends if nothing more comes, and how long that has to be so.
fn unmatched_ending(request: &Request, parts: &Parts) -> Option<(Duration, Ending)> {
    match (&parts.prompt, &request.prompt) {
        _ if request.patterns.expect.is_some() => None,
        (Some(_), _) => Some((SETTLE, Ending::Prompt)),
        (None, None) => Some((if parts.echoed { REPLY_GAP } else { UNECHOED_GAP }, Ending::Silence)),
        (None, Some(_)) => None,
    }
}

/// An echo that ran into other text is still there, and a match inside it says nothing.
fn beside_echo(pattern: &Pattern, parts: &Parts, all: &str, command: &str) -> Option<Range<usize>> {
    let echo = all.find(command).filter(|_| !parts.echoed).map(|at| (at, at + command.len()));
    pattern.find_iter(all).find(|found| echo.is_none_or(|(at, end)| found.start < at || found.end > end))
}

/// The rest of the line and the prompt are worth a moment, but a device that talks on is not waited for.
fn wait_after(found: &Range<usize>, all: &str) -> Duration {
    if all[found.end..].matches('\n').count() > 1 { Duration::ZERO } else { SETTLE }
}

/// Counters and times differ from one such line to the next, so digits are left out.
fn shape(line: &str) -> String {
    line.trim().replace(|c: char| c.is_ascii_digit(), "")
}

fn shapes(text: &str) -> Vec<String> {
    text.lines().map(shape).filter(|line| !line.is_empty()).collect()
}

/// A log line that lands in the middle of the echo makes both look new.
fn is_echo_in_chatter(reply: &str, earlier: &str, sent: &[u8]) -> bool {
    let known = shapes(earlier);
    let before_known = |line: &str| {
        let line = shape(line);
        known.iter().filter_map(|old| line.strip_suffix(old.as_str())).min_by_key(|rest| rest.len()).map(str::to_owned)
    };
    reply.lines().any(|line| before_known(line).is_some()) && {
        let rest: String = reply.lines().map(|line| before_known(line).unwrap_or_else(|| line.into())).collect();
        screen::could_be_echo(&rest, sent)
    }
}

fn is_chatter(reply: &str, earlier: &str) -> bool {
    let known = shapes(earlier);
    // The send, and the end of the wait, can each fall in the middle of a line.
    let is_known = |(index, line): (usize, &str)| {
        let (new, is_head, is_tail) = (shape(line), !line.ends_with('\n'), index == 0 && !earlier.ends_with('\n'));
        let is_part = |old: &String| (is_head && old.starts_with(&new)) || (is_tail && old.ends_with(&new));
        line.trim().is_empty() || known.contains(&new) || (!new.is_empty() && known.iter().any(is_part))
    };
    !reply.trim().is_empty() && reply.split_inclusive('\n').enumerate().all(is_known)
}

async fn lull(stream: &Stream) {
    while let Some(rest) = stream.newest_age().and_then(|age| SETTLE.checked_sub(age)) {
        tokio::time::sleep(rest).await;
    }
}

/// `sent` is kept up to date, so that the result can give it however the call ends.
async fn send_all(wire: &mut impl Wire, call: &Call, request: &Request, sent: &mut usize) -> Result<(), Failure> {
    let (mut count, mut progressed) = (0, Instant::now());
    while count < request.bytes.len() {
        call.check_cancelled()?;
        let end = if request.pace.is_zero() { request.bytes.len() } else { count + 1 };
        let taken = wire.send(call, &request.bytes[count..end]).await?;
        if taken > 0 {
            count = end.min(count + taken);
            *sent = count;
            call.pause(request.pace).await?;
            progressed = Instant::now();
        }
        if count < request.bytes.len() && (progressed.elapsed() > STALL_LIMIT || call.time_left().is_zero()) {
            let message = format!("only {count} of {} bytes could be sent", request.bytes.len());
            return Err(Failure::new(ErrorKind::Timeout, message).next("Check that the other end reads its input."));
        }
    }
    Ok(())
}
