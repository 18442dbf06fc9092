//! One reader's turn at a stream: waiting for text, and the observation that it ends with.

use std::path::PathBuf;
use std::time::Duration;

use tokio::time::timeout;

use super::{Form, LogState, Mark, Matches, Patterns, Stream, View, decode, whole_length};
use crate::base::Call;
use crate::base::{ErrorKind, Failure, Match, Pattern, locked};
use crate::streams::Sealed;

/// USB delivers a line in pieces, but not further apart than this.
const LINE_GAP: Duration = Duration::from_millis(30);
/// How long the rest of a matched line is waited for, when whole lines are shown or judged.
const LINE_END_WAIT: Duration = Duration::from_millis(200);
/// The longest text that a pattern can match.
const MATCH_WINDOW: u64 = 16 << 10;
const BUFFERED_KEPT: u64 = 16 << 10;

/// How long to listen, and what for.
#[derive(Debug, Clone)]
pub struct Listen {
    pub patterns: Patterns,
    pub window: Duration,
    /// The least time to go on for after a match of `expect`.
    pub settle: Duration,
}

/// What a reader asks of a stream.
#[derive(Debug, Clone)]
pub struct Reading {
    pub client: String,
    /// With none: what has come since the last start, and this client has not had.
    pub cursor: Option<u64>,
    pub view: View,
    pub save_to: Option<PathBuf>,
}

impl Reading {
    /// Plain text, with no cursor.
    pub fn by(call: &Call) -> Self {
        Self { client: call.client.clone(), cursor: None, view: View::default(), save_to: None }
    }
}

/// What a stream had for this call.
#[derive(Debug, Clone)]
pub struct Heard {
    /// All the text that this reader went past, before any filter.
    pub text: String,
    /// The part of `text` that came after the last start.
    pub text_since_start: String,
    /// For a reader with no cursor: what arrived before the last start, or was stored in the probe.
    /// It is the end of that, in one piece for each run of a program.
    pub buffered: Vec<String>,
    pub buffered_bytes: u64,
    /// How many bytes before `text` the buffer had no room for.
    pub lost_bytes: u64,
    /// Of the last byte of `text`.
    pub newest_age: Option<Duration>,
    pub patterns: Patterns,
    pub matches: Matches,
    /// Why there is no wire, or no more of it.
    pub trouble: Option<Failure>,
    pub page: Page,
    pub(in crate::streams) _sealed: Sealed,
}

/// What a result shows of a stream, and where that lies in it.
#[derive(Debug, Clone)]
pub struct Page {
    /// Longer than the view's limit only for a reader with no cursor.
    pub shown: String,
    pub view: View,
    pub first: u64,
    /// The cursor to go on from.
    pub next: u64,
    /// What has arrived past `next` and did not fit.
    pub more_bytes: u64,
    /// What has arrived past `next` and is only part of a character, or of a line to be filtered.
    pub unfinished_bytes: u64,
    pub lines_left_out: usize,
    pub marks: Vec<Mark>,
    /// It begins before the last reset, load or opening.
    pub has_old_text: bool,
    pub log: Option<LogState>,
}

/// Where a reader begins. It is fixed before the wait, so that no other reader can move it.
#[derive(Debug, Clone, Copy)]
pub struct Place {
    /// From here to `first` is set aside as old.
    buffered: u64,
    first: u64,
}

impl Stream {
    /// Waits as `listen` says, and reads. A reader with a cursor does not wait once its result is full.
    pub async fn hear(&self, call: &Call, listen: &Listen, reading: &Reading) -> Result<Heard, Failure> {
        let place = self.begin(reading)?;
        let matches = self.wait(call, listen, reading, place).await?;
        Ok(self.take(listen, reading, place, matches))
    }

    /// Checks the cursor and starts the log.
    pub fn begin(&self, reading: &Reading) -> Result<Place, Failure> {
        let (start, delivered, end) = {
            let buffer = locked(&self.buffer);
            (buffer.start, buffer.delivered_to(&reading.client), buffer.end())
        };
        let place = match reading.cursor {
            Some(cursor) if cursor > end => {
                let message = format!("`cursor` {cursor} is past the end of this stream, which is at {end}");
                return Err(Failure::new(ErrorKind::InvalidArgument, message)
                    .next("A cursor is good for one stream of one server. Give 0 for all that is held."));
            }
            Some(cursor) => Place { buffered: cursor, first: cursor },
            None => Place { buffered: delivered, first: start.max(delivered) },
        };
        reading.save_to.iter().try_for_each(|path| self.save_to(path, place.first))?;
        Ok(place)
    }

    pub fn len_since_start(&self) -> u64 {
        let end = self.end();
        end.saturating_sub(locked(&self.buffer).start)
    }

    /// The place of the call that made the last start, whatever others have read since.
    pub fn since_start(&self, reading: &Reading) -> Place {
        let buffer = locked(&self.buffer);
        Place { buffered: buffer.delivered_to(&reading.client).min(buffer.start), first: buffer.start }
    }

    /// Waits out the window, or until `expect` has matched and settled, or `fail_on` has matched.
    pub async fn wait(
        &self,
        call: &Call,
        listen: &Listen,
        reading: &Reading,
        place: Place,
    ) -> Result<Matches, Failure> {
        let (Patterns { expect, fail_on }, first) = (&listen.patterns, self.matchable_from(place.first));
        let mut expected = None;
        let in_peace = async {
            if expect.is_none() {
                return match reading.cursor {
                    Some(_) => call.within(listen.window, self.page_filled(&reading.view, place.first)).await.map(drop),
                    None => call.pause(listen.window).await,
                };
            }
            let Some((found, searched)) = call.within(listen.window, self.appears(expect, first)).await? else {
                return Ok(());
            };
            expected = Some(found);
            if reading.view.filter.is_set() || fail_on.is_some() {
                call.within(LINE_END_WAIT, self.line_ended(searched)).await?;
            }
            // Even a pause of no length would let a wire that is polled begin another poll.
            if listen.settle.is_zero() { Ok(()) } else { call.pause(listen.settle).await }
        };
        let failed = tokio::select! {
            biased;
            found = self.appears(fail_on, first) => Some(found),
            outcome = in_peace => outcome.map(|()| None)?,
        };
        let Some((found, searched)) = failed else { return Ok(Matches { expect: expected, fail_on: None }) };
        call.within(LINE_END_WAIT, self.line_ended(searched)).await?;
        Ok(Matches { expect: expected, fail_on: Some(found) }.or(self.search(&listen.patterns, first)))
    }

    /// What has come from `cursor` on, without waiting.
    pub fn search(&self, patterns: &Patterns, cursor: u64) -> Matches {
        if !patterns.is_set() {
            return Matches::default();
        }
        let (bytes, _) = self.slice(self.matchable_from(cursor), u64::MAX);
        patterns.find(&decode(&bytes[..whole_length(&bytes)]))
    }

    /// A cursor may reach back into an earlier program's text, which must not match.
    fn matchable_from(&self, cursor: u64) -> u64 {
        cursor.max(locked(&self.buffer).start)
    }

    async fn page_filled(&self, view: &View, first: u64) {
        // A filter may leave out any amount, so its reader goes on until half the buffer is unread.
        let enough = match view.form {
            Form::Hex => view.limit / 3,
            _ if view.filter.is_set() => super::CAPACITY / 2,
            _ => view.limit,
        };
        self.grown_past(first + enough as u64).await;
    }

    /// Also returns the cursor that the search had got to. With no pattern, it waits for ever.
    async fn appears(&self, pattern: &Option<Pattern>, first: u64) -> (Match, u64) {
        let Some(pattern) = pattern else { return std::future::pending().await };
        let mut searched = first;
        loop {
            self.grown_past(searched).await;
            let (from, to) = (searched.saturating_sub(MATCH_WINDOW).max(first), self.end());
            let (bytes, lost) = self.slice(from, to);
            let text = decode(&bytes[..whole_length(&bytes)]);
            // A line that the window cuts into must not pass for one that starts there.
            let offset = if from == first && lost == 0 { 0 } else { text.find('\n').unwrap_or(0) };
            // At the end of what has come so far, `$` matches half a line.
            let found = pattern.find_iter(&text).find(|found| found.start >= offset);
            if let Some(found) = found
                && (found.end < text.len() || timeout(LINE_GAP, self.grown_past(to)).await.is_err())
            {
                return (Match::at(&text, found), to);
            }
            searched = to;
            // Under a flood there is always more, and the deadline has to be looked at.
            tokio::task::yield_now().await;
        }
    }

    async fn line_ended(&self, cursor: u64) {
        let mut from = cursor.saturating_sub(1);
        loop {
            let end = self.end();
            if self.slice(from, end).0.contains(&b'\n') {
                return;
            }
            self.grown_past(end).await;
            from = end;
        }
    }

    /// The text between two cursors, split at each start.
    fn runs_between(&self, from: u64, to: u64) -> Vec<String> {
        let is_between = |mark: &&Mark| mark.is_start && (from..to).contains(&mark.cursor);
        let starts: Vec<u64> = locked(&self.buffer).marks.iter().filter(is_between).map(|mark| mark.cursor).collect();
        let edges = [&[from], &starts[..], &[to]].concat();
        edges.windows(2).map(|run| decode(&self.slice(run[0], run[1]).0)).collect()
    }

    /// Reads from `place`, without waiting. `waited` is what [`Self::wait`] returned.
    pub fn take(&self, listen: &Listen, reading: &Reading, place: Place, waited: Matches) -> Heard {
        let (view, has_cursor) = (&reading.view, reading.cursor.is_some());
        let (held, mut lost_bytes) = self.slice(place.first, u64::MAX);
        // The rest of a character whose beginning was lost is lost with it.
        let is_torn = |byte: &&u8| lost_bytes > 0 && view.form != Form::Hex && **byte & 0xC0 == 0x80;
        let torn = held.iter().take(3).take_while(is_torn).count();
        lost_bytes += torn as u64;
        let (bytes, first) = (&held[torn..], place.first + lost_bytes);

        let limit = if has_cursor || view.form == Form::Hex { view.limit } else { usize::MAX };
        let rendered = view.render(bytes, limit, |offset| self.arrival(first + offset as u64));
        let (next, rest) = (first + rendered.used as u64, (bytes.len() - rendered.used) as u64);
        let old = (locked(&self.buffer).start.saturating_sub(first) as usize).min(bytes.len());
        // `$` may have matched a line that went on, and `fail_on` counts in all that came until now.
        let holds = |pattern: &Pattern| lost_bytes > 0 || pattern.is_match(&decode(&bytes[..whole_length(bytes)]));
        let now = self.search(&listen.patterns, place.first);
        let expect = waited.expect.filter(|_| listen.patterns.expect.as_ref().is_some_and(holds));
        let matches =
            Matches { expect: expect.map(|then| now.expect.unwrap_or(then)), fail_on: now.fail_on.or(waited.fail_on) };
        let newest = next.checked_sub(1).filter(|_| next > first).and_then(|last| self.arrival(last));
        let log = locked(&self.log).as_ref().map(|log| log.state.clone());
        let buffered = self.runs_between(place.buffered.max(place.first.saturating_sub(BUFFERED_KEPT)), place.first);

        let mut buffer = locked(&self.buffer);
        if !has_cursor {
            buffer.deliver(&reading.client, next);
        }
        // Without a cursor, the start that the text follows and all before it go without saying.
        let last_start =
            buffer.marks.iter().rfind(|mark| mark.is_start && mark.cursor <= place.first).map(|mark| mark.at);
        let is_news = |mark: &&Mark| {
            (place.buffered..=next).contains(&mark.cursor)
                && (has_cursor || mark.cursor > place.first || (!mark.is_start && Some(mark.at) > last_start))
        };
        Heard {
            text: decode(&bytes[..rendered.used]),
            text_since_start: decode(&bytes[old.min(rendered.used)..rendered.used]),
            buffered,
            buffered_bytes: place.first - place.buffered,
            lost_bytes,
            newest_age: newest.map(|at| self.began.elapsed().saturating_sub(at)),
            patterns: listen.patterns.clone(),
            matches,
            trouble: None,
            page: Page {
                shown: rendered.text,
                view: view.clone(),
                first,
                next,
                more_bytes: if rendered.is_full { rest } else { 0 },
                unfinished_bytes: if rendered.is_full { 0 } else { rest },
                lines_left_out: rendered.lines_left_out,
                marks: buffer.marks.iter().filter(is_news).cloned().collect(),
                has_old_text: first < buffer.start,
                log,
            },
            _sealed: Sealed,
        }
    }
}
