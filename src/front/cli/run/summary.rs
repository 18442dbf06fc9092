//! The end of a run as a person reads it: failures in a compiler's form, which editors can follow, and the verdict last.

use serde_json::Value;

use crate::front::cli::readable::{BAD, DOUBTFUL, GOOD, PLAIN};
use crate::front::cli::terminal::{remark, remark_styled};
use crate::tools;

/// Fields that are sentences already.
const NOTES: [&str; 7] =
    ["notes", "dump_note", "buffer_full", "recovery_note", "takeover_note", "released_probe_first", "flash_state"];

pub fn print(result: &Value) {
    let list = |field: &str| match &result[field] {
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
        other => Vec::from_iter(other.as_str()),
    };
    for failure in result["failures"].as_array().into_iter().flatten() {
        let text = |field: &str| failure[field].as_str().unwrap_or_default();
        let place = failure["line"].as_u64().map(|line| format!("{}:{line}: ", text("file"))).unwrap_or_default();
        remark_styled(&[(PLAIN, &place), (BAD, "error"), (PLAIN, &format!(": {} failed", text("name")))]);
        text("message").lines().for_each(|line| remark(&format!("    {line}")));
    }
    result["failures_not_shown"].as_u64().into_iter().for_each(|more| remark(&format!("and {more} more")));
    for (depth, frame) in list("backtrace").into_iter().enumerate() {
        remark(&format!("{:10} #{depth} {frame}", if depth == 0 { "backtrace:" } else { "" }));
    }
    NOTES.into_iter().flat_map(list).for_each(|note| remark(&format!("note: {note}")));
    list("semihosting_refused")
        .into_iter()
        .for_each(|what| remark(&format!("note: The program asked in vain {what}.")));
    list("dump_path").into_iter().for_each(|path| remark(&format!("dump: {path}")));
    if let (Some(passed), Some(framework)) = (result["passed"].as_u64(), result["framework"].as_str()) {
        let not_run = result["not_run"].as_u64().map(|count| format!(", {count} not run")).unwrap_or_default();
        remark(&format!(
            "{framework}: {passed} passed, {} failed, {} skipped{not_run}",
            result["failed"], result["skipped"]
        ));
    }

    let status = result["status"].as_str().unwrap_or_default();
    let style = match status {
        "verified" => GOOD,
        "unverified" => DOUBTFUL,
        _ => BAD,
    };
    let board = if result["simulated"] == true { " (on a virtual board)" } else { "" };
    remark_styled(&[(style, status), (PLAIN, &format!("{board}: {}", tools::reason(result).replace('\n', " ")))]);
    // The lines above are the next step of a failure that has a place.
    if result["failures"].is_null() && result["backtrace"].is_null() {
        list("next_step").into_iter().for_each(|step| remark(&format!("next: {step}")));
    }
}
