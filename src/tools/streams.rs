//! What the tools that read a stream share: their arguments and their result fields.

use serde_json::{Value, json};

use super::arguments::invalid;
use super::{Call, Kind, Param, report};
use crate::base::Failure;
use crate::probe::{Filter, Form, Heard, Matches, Patterns, Reading, View};
use crate::verify;

const BUFFERED_CHARS: usize = 1000;
const GARBLED_CHARS: usize = 200;
const CUT_NOTE_BYTES: usize = 32;
const MARKS_SHOWN: usize = 20;

pub const CURSOR: Param = Param::new("cursor", Kind::Cursor, "Read on from a result's cursor, or 0.");
pub const MATCH: Param = Param::new("match", Kind::Pattern, "Keep only lines with this.");
pub const FORMAT: Param = Param::new("format", Kind::Choice(&["text", "timed", "hex"]), "Default text.");
pub const MAX_BYTES: Param = Param::new("max_bytes", Kind::Integer { least: 256, most: 65536 }, "Default 16384.");
pub const SAVE_TO: Param = Param::new("save_to", Kind::Path, "Also log to this file until release_probe.");

/// From those of `cursor`, `match`, `level`, `module`, `format`, `max_bytes` and `save_to` that the tool has.
pub fn reading(call: &Call) -> Result<Reading, Failure> {
    let args = &call.args;
    let text = |name| args.text(name).map(str::to_owned);
    let filter = Filter { pattern: args.pattern("match"), level: text("level"), module: text("module") };
    let form = match args.text("format") {
        Some("hex") if filter.is_set() => {
            return Err(invalid("format", "hex has no lines to filter").next("Leave out the filter, or `format`."));
        }
        Some("hex") => Form::Hex,
        Some("timed") => Form::Timed,
        _ => Form::Text,
    };
    let limit = args.number("max_bytes").map_or(View::default().limit, |limit| limit as usize);
    let save_to = args.path("save_to").map(Into::into);
    Ok(Reading { cursor: args.cursor("cursor"), view: View { form, filter, limit }, save_to })
}

/// Puts the text in `field`, and what there is to say about it in `<field>_lost_bytes` and so on.
pub fn report(call: &Call, field: &str, heard: &Heard) {
    let (page, journal) = (&heard.page, call.journal());
    let named = |suffix: &str| format!("{field}_{suffix}");
    let count = |suffix: &str, count: u64| journal.note_some(&named(suffix), Some(count).filter(|&count| count > 0));
    let (text, limit) = (page.shown.as_str(), page.view.limit);
    if page.view.form != Form::Hex && verify::is_garbled(&heard.text) {
        call.note(field, text.chars().take(GARBLED_CHARS).collect::<String>());
        let note = format!(
            "Over half of {} characters are unreadable; at most {GARBLED_CHARS} are shown. They begin at cursor {}.",
            heard.text.chars().count(),
            page.first
        );
        call.note(&named("garbled_note"), note);
    } else if text.len() > limit {
        // The beginning has the boot messages.
        let head = text.floor_char_boundary(limit / 4);
        let tail = text.ceil_char_boundary(text.len() - (limit - limit / 4 - CUT_NOTE_BYTES));
        call.note(field, format!("{}\n[{} bytes cut]\n{}", &text[..head], tail - head, &text[tail..]));
        call.note(&named("cut_bytes"), tail - head);
        journal.note_some(&named("file"), report::bulk_file(call, &format!("{field}.txt"), text.as_bytes()));
    } else {
        call.note(field, text);
    }
    call.note("cursor", page.next);
    journal.note_some(&named("buffered"), earlier_text(heard));
    count("buffered_bytes", heard.buffered_bytes);
    count("lost_bytes", heard.lost_bytes);
    count("more_bytes", page.more_bytes);
    count("unfinished_bytes", page.unfinished_bytes);
    journal.note_some("lines_left_out", page.view.filter.is_set().then_some(page.lines_left_out));
    let (earlier, marks) = page.marks.split_at(page.marks.len().saturating_sub(MARKS_SHOWN));
    let marks = marks
        .iter()
        .map(|mark| json!({"cursor": mark.cursor, "what": mark.what, "seconds": mark.at.as_millis() as f64 / 1000.0}));
    journal.note_some("marks", (marks.len() > 0).then(|| marks.collect::<Value>()));
    journal.note_some("earlier_marks_left_out", Some(earlier.len()).filter(|&count| count > 0));
    if let Some(log) = &page.log {
        call.note("saved_to", log.path.to_string_lossy());
        journal.note_some("appended_to_older_log", log.is_continued.then_some(true));
        journal.note_some("older_log_files", Some(log.older_files).filter(|&count| count > 0));
        journal.note_some("save_error", log.error.as_ref().map(|error| format!("logging has stopped: {error}")));
    }
    journal.note_some(&named("error"), heard.trouble.as_ref().map(ToString::to_string));
    let filter = page.view.filter.pattern.as_ref().filter(|_| text.is_empty());
    let why_none = filter.and_then(|pattern| heard.text.lines().find_map(|line| pattern.explain_miss(line)));
    journal.note_some("match_note", why_none);
    report_matches(call, &heard.patterns, &heard.matches, &heard.text_since_start);
}

/// What `expect` and `fail_on` found in `text`.
pub fn report_matches(call: &Call, patterns: &Patterns, matches: &Matches, text: &str) {
    let journal = call.journal();
    journal.note_some("expect_matched", patterns.expect.as_ref().map(|_| matches.expect.is_some()));
    journal.note_some("matched_text", matches.expect.as_ref().map(|found| found.text.as_str()));
    journal.note_some("fail_on_line", matches.fail_on.as_ref().map(|found| found.line.as_str()));
    let unmatched = patterns.fail_on.as_ref().filter(|_| matches.fail_on.is_none());
    journal.note_some("fail_on_note", unmatched.and_then(|pattern| pattern.explain_miss(text)));
}

/// The end of the text from before the start, without the lines that the result shows anyway: ST's programmer lets a
/// program run as it exits, so the boot text is often there too.
fn earlier_text(heard: &Heard) -> Option<String> {
    let shown = &heard.page.shown[..heard.page.shown.floor_char_boundary(heard.page.view.limit)];
    let lines = heard.buffered.iter().flat_map(|run| run.split_inclusive('\n'));
    let is_new = |line: &&str| !shown.contains(line) && !shown.trim_end().ends_with(line.trim_end());
    let text: String = lines.filter(is_new).collect();
    let skipped = text.chars().count().saturating_sub(BUFFERED_CHARS);
    (!text.is_empty()).then(|| text.chars().skip(skipped).collect())
}
