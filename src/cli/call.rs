//! `call`: one tool, from a shell.

use std::process::ExitCode;
use std::sync::Arc;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::{Map, Value};

use super::terminal;
use crate::sharing::Backend;
use crate::tools::{Status, Tool};

const BAR_STEPS: f64 = 100.0;

pub async fn run(backend: &Backend, name: &str, words: &[String]) -> Result<ExitCode, String> {
    let tool = backend.toolbox().find(name)?;
    let arguments = parse(tool, words)?;

    // It is drawn only on a terminal, and only once a tool reports progress.
    let bar = ProgressBar::new(BAR_STEPS as u64).with_finish(ProgressFinish::AndClear);
    bar.set_style(ProgressStyle::with_template("{bar:30} {elapsed:>4} {msg}").map_err(|error| error.to_string())?);
    let shown = bar.clone();
    let errand = backend.toolbox().errand("the command line").reporting_to(move |progress| {
        shown.set_position((BAR_STEPS * progress.done) as u64);
        shown.set_message(progress.doing);
    });
    let outcome = backend.call(tool, arguments, Arc::new(errand)).await;
    bar.finish_and_clear();
    backend.close().await;

    let status = outcome.status();
    let mut result = outcome.into_json();
    if result["gdb_server_held"] == true && result["through_daemon"] != true {
        result["hold_note"] = "The hold ended with this command.".into();
    }
    terminal::print_json(&result);
    Ok(ExitCode::from(match status {
        Status::Verified => 0,
        Status::Failed => 1,
        Status::Unverified => 3,
    }))
}

fn parse(tool: &Tool, words: &[String]) -> Result<Map<String, Value>, String> {
    let mut arguments = Map::new();
    for word in words {
        let (key, text) = word.split_once('=').ok_or_else(|| format!("{word:?} is not KEY=VALUE"))?;
        let param = tool.params.iter().find(|param| param.name == key);
        if arguments.insert(key.to_owned(), param.map_or_else(|| text.into(), |param| param.value_of(text))).is_some() {
            return Err(format!("{key} is given twice"));
        }
    }
    Ok(arguments)
}
