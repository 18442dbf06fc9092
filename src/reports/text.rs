//! Fields about text from a console, RTT or SWO.

use serde_json::{Value, json};

use super::files::bulk_file;
use super::report;
use crate::base::settings::Settings;
use crate::streams::{Form, Heard, Matches, Patterns};
use crate::verify;

const BUFFERED_CHARS: usize = 1000;
const GARBLED_CHARS: usize = 200;
const CUT_NOTE_BYTES: usize = 32;
const MARKS_SHOWN: usize = 20;

report! {
    pub struct TextReport {
        /// The text.
        own: String,
        /// Where the next call can read on.
        cursor: Option<u64>,
        /// The bytes are unreadable, as at a wrong speed.
        own_garbled_note: Option<String>,
        /// How much was cut from the middle of the text.
        own_cut_bytes: usize,
        /// A file with the whole of it.
        own_file: Option<String>,
        /// The end of the text from before the last start, where it differs.
        own_buffered: String,
        /// How much of that there was.
        own_buffered_bytes: u64,
        /// Text that was dropped before it could be read.
        own_lost_bytes: u64,
        /// Text that did not fit, and waits at `cursor`.
        own_more_bytes: u64,
        /// The start of a line or character whose end has not come.
        own_unfinished_bytes: u64,
        /// Why text may be missing.
        own_error: Option<String>,
        /// The lines that did not pass the filter.
        lines_left_out: Option<u64>,
        /// Why no line passed it.
        match_note: Option<String>,
        /// Resets, loads and other events, each with its place in the text.
        marks: Vec<Value>,
        /// How many earlier ones are not shown.
        earlier_marks_left_out: usize,
        /// The log file.
        saved_to: Option<String>,
        /// That file held an earlier log, which is kept.
        appended_to_older_log: bool,
        /// How many full parts of the log lie beside it.
        older_log_files: u64,
        /// Why logging has stopped.
        save_error: Option<String>,
        matches: MatchReport,
    }
}

report! {
    pub struct MatchReport {
        /// Whether `expect` matched.
        expect_matched: Option<bool>,
        /// What it matched, unless that is the pattern itself.
        matched_text: Option<String>,
        /// The line that matched `fail_on`.
        fail_on_line: Option<String>,
        /// Why `fail_on` did not match text that looks as if it should.
        fail_on_note: Option<String>,
    }
}

impl TextReport {
    /// `name` is that of the field, for the name of a file.
    pub fn of(heard: &Heard, name: &str, settings: &Settings) -> Self {
        let page = &heard.page;
        let (earlier, marks) = page.marks.split_at(page.marks.len().saturating_sub(MARKS_SHOWN));
        let marks = marks.iter().map(
            |mark| json!({"cursor": mark.cursor, "what": mark.what, "seconds": mark.at.as_millis() as f64 / 1000.0}),
        );
        let (buffered, log) = (earlier_text(heard).unwrap_or_default(), page.log.as_ref());
        let filter = page.view.filter.pattern.as_ref().filter(|_| page.shown.is_empty());
        Self {
            cursor: Some(page.next),
            own_buffered_bytes: if buffered.is_empty() { 0 } else { heard.buffered_bytes },
            own_buffered: buffered,
            own_lost_bytes: heard.lost_bytes,
            own_more_bytes: page.more_bytes,
            own_unfinished_bytes: page.unfinished_bytes,
            own_error: heard.trouble.as_ref().map(ToString::to_string),
            lines_left_out: page.view.filter.is_set().then_some(page.lines_left_out as u64),
            match_note: filter.and_then(|pattern| heard.text.lines().find_map(|line| pattern.explain_miss(line))),
            marks: marks.collect(),
            earlier_marks_left_out: earlier.len(),
            saved_to: log.map(|log| log.path.display().to_string()),
            appended_to_older_log: log.is_some_and(|log| log.is_continued),
            older_log_files: log.map_or(0, |log| log.older_files as u64),
            save_error: log.and_then(|log| log.error.as_ref()).map(|error| format!("logging has stopped: {error}")),
            matches: MatchReport::of(&heard.patterns, &heard.matches, &heard.text_since_start),
            ..Self::shown(heard, name, settings)
        }
    }

    /// As much of the text as is worth showing.
    fn shown(heard: &Heard, name: &str, settings: &Settings) -> Self {
        let page = &heard.page;
        let (text, limit) = (page.shown.as_str(), page.view.limit);
        if page.view.form != Form::Hex && verify::is_garbled(&heard.text) {
            let note = format!(
                "Over half of {} characters are unreadable; at most {GARBLED_CHARS} are shown. They begin at cursor {}.",
                heard.text.chars().count(),
                page.first
            );
            return Self {
                own: text.chars().take(GARBLED_CHARS).collect(),
                own_garbled_note: Some(note),
                ..Self::default()
            };
        }
        if text.len() <= limit {
            return Self { own: text.to_owned(), ..Self::default() };
        }
        // The beginning has the boot messages.
        let head = text.floor_char_boundary(limit / 4);
        let tail = text.ceil_char_boundary(text.len() - (limit - limit / 4 - CUT_NOTE_BYTES));
        Self {
            own: format!("{}\n[{} bytes cut]\n{}", &text[..head], tail - head, &text[tail..]),
            own_cut_bytes: tail - head,
            own_file: bulk_file(settings, &format!("{name}.txt"), text.as_bytes()),
            ..Self::default()
        }
    }
}

impl MatchReport {
    pub fn of(patterns: &Patterns, matches: &Matches, text: &str) -> Self {
        let is_news = |found: &String| patterns.expect.as_ref().is_none_or(|pattern| pattern.to_string() != *found);
        let unmatched = patterns.fail_on.as_ref().filter(|_| matches.fail_on.is_none());
        Self {
            expect_matched: patterns.expect.as_ref().map(|_| matches.expect.is_some()),
            matched_text: matches.expect.as_ref().map(|found| found.text.clone()).filter(is_news),
            fail_on_line: matches.fail_on.as_ref().map(|found| found.line.clone()),
            fail_on_note: unmatched.and_then(|pattern| pattern.explain_miss(text)),
        }
    }
}

/// The end of the text from before the start, without the lines that the result shows anyway: the programmer lets a
/// program run as it exits, so the boot text is often there too.
fn earlier_text(heard: &Heard) -> Option<String> {
    let shown = &heard.page.shown[..heard.page.shown.floor_char_boundary(heard.page.view.limit)];
    let lines = heard.buffered.iter().flat_map(|run| run.split_inclusive('\n'));
    let is_new = |line: &&str| !shown.contains(line) && !shown.trim_end().ends_with(line.trim_end());
    let text: String = lines.filter(is_new).collect();
    let skipped = text.chars().count().saturating_sub(BUFFERED_CHARS);
    (!text.is_empty()).then(|| text.chars().skip(skipped).collect())
}
