//! `call --help` and `call TOOL --help`, from the descriptions that the tools' schemas are made of.

use std::process::ExitCode;

use anstyle::Style;

use super::readable::{NAME, PLAIN};
use super::terminal::{say, say_styled};
use crate::tools::{self, Kind, Param, TOOLS, Tool};

const HEADING: Style = Style::new().bold();

pub fn print(tool: Option<&str>) -> Result<ExitCode, String> {
    match tool {
        Some(name) => describe(tools::named(name)?),
        None => list(),
    }
    say("");
    say("A path may be relative. The result is JSON in a pipe or with --json. --simulate uses a virtual board.");
    say("Exits 0 for verified, 1 for failed, 3 for unverified, and 2 for a bad setting or usage.");
    Ok(ExitCode::SUCCESS)
}

fn list() {
    begin("Run one tool and print its result. `call TOOL --help` gives a tool's arguments.", "<TOOL> [KEY=VALUE]...");
    let first_sentence = |tool: &Tool| tool.description.split(". ").next().unwrap_or_default().trim_end_matches('.');
    table(
        "Tools:",
        &TOOLS.iter().map(|tool| (tool.name.to_owned(), first_sentence(tool).to_owned())).collect::<Vec<_>>(),
    );
}

fn describe(tool: &Tool) {
    let mut usage = vec![tool.name.to_owned()];
    usage.extend(tool.params().iter().filter(|param| param.required).map(form));
    usage.extend(tool.params().iter().any(|param| !param.required).then(|| "[KEY=VALUE]...".to_owned()));
    begin(tool.description, &usage.join(" "));
    if !tool.params().is_empty() {
        table(
            "Arguments:",
            &tool.params().iter().map(|param| (form(param), param.about.to_owned())).collect::<Vec<_>>(),
        );
    }
}

fn begin(about: &str, usage: &str) {
    say(about);
    say("");
    say_styled(&[(HEADING, "Usage:"), (PLAIN, " stlink-witness call "), (PLAIN, usage)]);
}

fn table(heading: &str, rows: &[(String, String)]) {
    say("");
    say_styled(&[(HEADING, heading)]);
    let width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
    for (name, about) in rows {
        say_styled(&[(NAME, &format!("  {name:width$}  ")), (PLAIN, about)]);
    }
}

fn form(param: &Param) -> String {
    let value = match param.kind {
        Kind::Serial => "SERIAL".into(),
        Kind::Choice(words) => words.join("|"),
        Kind::Path => "PATH".into(),
        Kind::Address => "ADDRESS".into(),
        Kind::Integer { least, most } => format!("{least}..{most}"),
        Kind::Seconds { .. } => "SECONDS".into(),
        Kind::Cursor => "NUMBER".into(),
        Kind::Flag => "true|false".into(),
        Kind::Pattern => "PATTERN".into(),
        Kind::List { .. } => "A,B,...".into(),
        Kind::Text | Kind::Literal => "TEXT".to_owned(),
    };
    format!("{}={value}", param.name)
}
