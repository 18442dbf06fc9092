//! `run`: the runner that cargo, CTest and PlatformIO call. The program's text goes to standard output, and ours does not.

mod junit;
mod summary;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use indicatif::{ProgressBar, ProgressDrawTarget};
use serde_json::{Map, Value, json};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc::Receiver;
use tokio_util::sync::CancellationToken;

use self::junit::Report;
use super::call::{CALLER, exit_code, with_bar};
use super::row::Row;
use super::{paths, terminal};
use crate::base::{Call, Printed, files};
use crate::front::daemon::Backend;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// The probe's serial number, if several are attached
    #[arg(long, value_name = "SERIAL")]
    probe: Option<String>,
    /// End the run after this long, such as 90 or 5m. Without it, each test has 60 s and a plain program has no limit
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<String>,
    /// How long to wait for a probe that is in use
    #[arg(long, value_name = "SECONDS", default_value = "1800")]
    wait: String,
    /// Write a JUnit XML report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Where to save a dump, if the program crashes or hangs
    #[arg(long, value_name = "FILE")]
    dump: Option<PathBuf>,
    /// swd or jtag
    #[arg(long)]
    interface: Option<String>,
    /// For a second core
    #[arg(long, value_name = "NUMBER")]
    access_port: Option<String>,
    /// The program, linked for flash or RAM
    elf: PathBuf,
    /// Its command line, which it gets by semihosting
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<String>,
}

/// `is_passing` says that the state folder goes when this command ends.
pub async fn run(backend: &Backend, options: &Options, json: bool, is_passing: bool) -> Result<ExitCode, String> {
    let tool = backend.toolbox().find_for_command("run")?;
    let name = files::name_of(&options.elf);
    let report = options.junit.as_ref().map(|path| Report::begin(paths::admit("--junit", path)?, name)).transpose()?;
    let (bar, call) = with_bar(backend.toolbox().new_call(CALLER))?;
    let (call, mut printed) = call.printing();
    let (call, mut screen) = (Arc::new(call), Screen { bar, row: Row::default() });
    let (arguments, has_ended) = (options.arguments()?, CancellationToken::new());
    let work = async {
        let _guard = has_ended.clone().drop_guard();
        backend.call(tool, arguments, call.clone()).await
    };
    let showing = async {
        while let Some(piece) = next(&mut printed, &has_ended).await {
            screen.show(piece, &call).await;
        }
    };
    let (outcome, ()) = tokio::join!(work, showing);
    screen.bar.finish_and_clear();
    backend.close().await;

    let status = outcome.status();
    let mut result = outcome.into_json();
    if is_passing && options.dump.is_none() {
        result.as_object_mut().map(|fields| fields.shift_remove("dump_path"));
    }
    if screen.row.has_text() {
        terminal::say("");
    }
    match json {
        true => format!("{result:#}").lines().for_each(terminal::remark),
        false => summary::print(&result),
    }
    report.map(|report| report.finish(&result)).transpose()?;
    Ok(exit_code(status))
}

impl Options {
    fn arguments(&self) -> Result<Map<String, Value>, String> {
        let absolute =
            |path: &PathBuf| std::path::absolute(path).map_err(|error| format!("{}: {error}", path.display()));
        // newlib's start-up code understands quotes.
        let quoted = |word: &String| match (word.is_empty() || word.contains(' '), word.contains('"')) {
            (false, _) => word.clone(),
            (true, false) => format!("\"{word}\""),
            (true, true) => format!("'{word}'"),
        };
        let text = |path: PathBuf| path.to_string_lossy().into_owned();
        let arguments = json!({
            "elf_path": text(absolute(&self.elf)?),
            "args": self.args.iter().map(quoted).collect::<Vec<_>>().join(" "),
            "timeout": self.timeout,
            "wait": self.wait,
            "dump_path": self.dump.as_ref().map(absolute).transpose()?.map(text),
            "probe_serial": self.probe,
            "interface": self.interface,
            "access_port": self.access_port,
        });
        Ok(arguments.as_object().cloned().unwrap_or_default())
    }
}

/// `None` once the call has ended and all that it printed is taken.
async fn next(printed: &mut Receiver<Printed>, has_ended: &CancellationToken) -> Option<Printed> {
    tokio::select! {
        biased;
        piece = printed.recv() => piece,
        () = has_ended.cancelled() => printed.try_recv().ok(),
    }
}

struct Screen {
    bar: ProgressBar,
    row: Row,
}

impl Screen {
    /// The run ends when nobody reads its output any more.
    async fn show(&mut self, piece: Printed, call: &Call) {
        match piece {
            Printed::Note(note) => self.bar.suspend(|| terminal::complain(&note)),
            Printed::Output(text) => {
                self.bar.finish_and_clear();
                self.bar.set_draw_target(ProgressDrawTarget::hidden());
                let mut output = tokio::io::stdout();
                if output.write_all(self.row.plain(&text).as_bytes()).await.and(output.flush().await).is_err() {
                    call.cancel();
                }
            }
        }
    }
}
