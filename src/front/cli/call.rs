//! `call`: one tool, from a shell.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::sync::Arc;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::{Map, Value};

use super::{readable, terminal};
use crate::base::Call;
use crate::front::daemon::Backend;
use crate::tools::{Status, Tool};

pub const CALLER: &str = "the command line";
const BAR_STEPS: f64 = 100.0;

#[derive(clap::Args)]
#[group(skip)]
#[command(disable_help_flag = true)]
pub struct Options {
    /// A tool's name, such as list_probes
    #[arg(required_unless_present = "help")]
    pub tool: Option<String>,
    #[arg(value_name = "KEY=VALUE")]
    arguments: Vec<String>,
    /// Describe the tool, or list the tools
    #[arg(short, long)]
    pub help: bool,
}

pub async fn run(backend: &Backend, options: &Options, json: bool) -> Result<ExitCode, String> {
    let tool = backend.toolbox().find(options.tool.as_deref().unwrap_or_default())?;
    let arguments = parse(tool, &options.arguments)?;

    let (bar, call) = with_bar(backend.toolbox().new_call(CALLER))?;
    let outcome = backend.call(tool, arguments, Arc::new(call)).await;
    bar.finish_and_clear();
    backend.close().await;

    let status = outcome.status();
    let mut result = outcome.into_json();
    if result["gdb_server_held"] == true && result["through_daemon"] != true {
        result["hold_note"] = "The hold ended with this command.".into();
    }
    if json || !std::io::stdout().is_terminal() {
        terminal::print_json(&result);
    } else {
        readable::print(&result);
    }
    Ok(exit_code(status))
}

pub fn exit_code(status: Status) -> ExitCode {
    ExitCode::from(match status {
        Status::Verified => 0,
        Status::Failed => 1,
        Status::Unverified => 3,
    })
}

/// The bar is drawn only on a terminal, and only once a tool reports progress.
pub fn with_bar(call: Call) -> Result<(ProgressBar, Call), String> {
    let bar = ProgressBar::new(BAR_STEPS as u64).with_finish(ProgressFinish::AndClear);
    bar.set_style(ProgressStyle::with_template("{bar:30} {elapsed:>4} {msg}").map_err(|error| error.to_string())?);
    let shown = bar.clone();
    let call = call.reporting_to(move |progress| {
        shown.set_position((BAR_STEPS * progress.done) as u64);
        shown.set_message(progress.doing);
    });
    Ok((bar, call))
}

fn parse(tool: &Tool, words: &[String]) -> Result<Map<String, Value>, String> {
    let mut arguments = Map::new();
    for word in words {
        let (key, text) = word.split_once('=').ok_or_else(|| format!("{word:?} is not KEY=VALUE"))?;
        let param = tool.param(key);
        if arguments.insert(key.to_owned(), param.map_or_else(|| text.into(), |param| param.value_of(text))).is_some() {
            return Err(format!("{key} is given twice"));
        }
    }
    Ok(arguments)
}
