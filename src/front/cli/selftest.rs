//! `selftest`: the checks as they end, and a folder with the report.

use std::path::PathBuf;
use std::process::ExitCode;

use super::readable::{BAD, DOUBTFUL, GOOD, NAME, PLAIN};
use super::terminal::{self, say, say_styled};
use super::{block_on, paths, signals};
use crate::base::settings::{Environment, Settings};
use crate::base::{ProbeSerial, files};
use crate::engine::Finding;
use crate::front::selftest::{self, REPORT, Request, Row, TRANSCRIPTS, where_to_send};
use crate::session::Host;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Also reset and halt the board, and run a small program in its RAM. Without this it only reads
    #[arg(long)]
    run: bool,
    /// Also question the power meter, and measure for a moment. Its supply is left as it is
    #[arg(long)]
    meter: bool,
    /// The probe, if several are attached
    #[arg(long, value_name = "SERIAL", value_parser = serial)]
    probe_serial: Option<ProbeSerial>,
    /// The core's access port, if it is not found
    #[arg(long, value_name = "PORT")]
    access_port: Option<u8>,
    /// The core's clock after a reset, to check SWO. That takes the SWO pin
    #[arg(long, value_name = "HZ", requires = "run", value_parser = clap::value_parser!(u32).range(100_000..=2_000_000_000))]
    swo_clock_hz: Option<u32>,
    /// A new or empty folder for the report [default: selftest-<time>]
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
}

fn serial(text: &str) -> Result<ProbeSerial, &'static str> {
    ProbeSerial::parse(text).ok_or("a serial has 8 to 64 hex digits")
}

pub fn run(options: &Options, environment: &Environment, json: bool) -> Result<ExitCode, String> {
    let by_time = || format!("selftest-{}", files::time_stamp()).into();
    let folder = paths::admit("--output", &options.output.clone().unwrap_or_else(by_time))?;
    let unwritable = |error| format!("cannot write in {}: {error}", folder.display());
    let record_folder = Some(folder.join(TRANSCRIPTS));
    let host = Settings::from_environment(environment)
        .and_then(|settings| Host::new(Settings { record_folder, ..settings }))
        .map_err(|failure| failure.message)?;
    host.install().map_err(|failure| failure.to_string())?;
    if options.meter {
        host.check_equipment("measure_power").map_err(|failure| failure.to_string())?;
    }
    if !files::entries(&folder).is_empty() {
        return Err(format!("{} is not empty; give --output a new folder", folder.display()));
    }
    std::fs::create_dir_all(folder.join(TRANSCRIPTS)).map_err(unwritable)?;

    let request = Request {
        serial: options.probe_serial.clone(),
        access_port: options.access_port,
        may_disturb: options.run,
        may_use_meter: options.meter,
        swo_clock_hz: options.swo_clock_hz,
    };
    let on_row: fn(&Row) = if json { |_| {} } else { print_row };
    let report = block_on(async {
        signals::close_on_signal(&host);
        selftest::run(&host, request, on_row).await
    })?
    .map_err(|failure| failure.to_string())?;

    report.save(&folder).map_err(unwritable)?;
    if json {
        let mut result = report.json();
        result["folder"] = folder.to_string_lossy().into();
        result["report"] = folder.join(REPORT).to_string_lossy().into();
        result["next_step"] = where_to_send().into();
        terminal::print_json(&result);
    } else {
        say("");
        report.summary().iter().for_each(|line| say(line));
        say(&format!("Report: {}", folder.join(REPORT).display()));
        say(&where_to_send());
    }
    Ok(ExitCode::from(match (report.has_broken(), report.is_unfinished()) {
        (true, _) => 1,
        (false, true) => 3,
        (false, false) => 0,
    }))
}

fn print_row(row: &Row) {
    let style = match row.finding {
        Finding::Held(_) => GOOD,
        Finding::Broken(_) => BAD,
        Finding::Inconclusive(_) => DOUBTFUL,
        Finding::Answered(_) | Finding::NotChecked(_) => PLAIN,
    };
    let (outcome, seen) = row.outcome();
    let time = if row.time.is_zero() { String::new() } else { format!(" ({} ms)", row.time.as_millis()) };
    say_styled(&[
        (style, &format!("{outcome:13}")),
        (NAME, &format!("{:16}", row.check.name)),
        (PLAIN, row.check.claim),
    ]);
    say(&format!("{:29}{seen}{time}", ""));
}
