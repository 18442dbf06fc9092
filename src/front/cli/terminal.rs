//! Printing. Text from a target or a tool must not steer the terminal, nor a closed pipe panic.

use std::io::Write;

use anstyle::Style;
use serde_json::Value;

use crate::base::printable;
use crate::front::mcp::SERVER_NAME;

pub fn say(line: &str) {
    let _ = writeln!(std::io::stdout(), "{}", printable(line));
}

pub fn complain(problem: &str) {
    let _ = writeln!(std::io::stderr(), "{SERVER_NAME}: {}", printable(problem));
}

pub fn print_json(value: &Value) {
    // JSON escapes the first 32 control characters itself.
    format!("{value:#}").lines().for_each(say);
}

/// One line. The styles are dropped in a pipe, on a dumb terminal and under `NO_COLOR`.
pub fn say_styled(parts: &[(Style, &str)]) {
    let _ = writeln!(anstream::stdout(), "{}", styled(parts));
}

/// One line on standard error, with no name before it.
pub fn remark(line: &str) {
    remark_styled(&[(Style::new(), line)]);
}

pub fn remark_styled(parts: &[(Style, &str)]) {
    let _ = writeln!(anstream::stderr(), "{}", styled(parts));
}

fn styled(parts: &[(Style, &str)]) -> String {
    parts.iter().map(|(style, text)| format!("{style}{}{style:#}", printable(text))).collect()
}
