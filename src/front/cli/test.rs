//! `test`: a plan, from a shell or a CI job.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use serde_json::{Value, json};

use super::readable::{BAD, DOUBTFUL, GOOD, PLAIN};
use super::simulation::Simulation;
use super::terminal::{self, say, say_styled};
use super::{block_on, paths, signals};
use crate::base::settings::{self, Settings};
use crate::base::{ProbeSerial, captures, files};
use crate::front::daemon::Backend;
use crate::front::plan::{self, Ending, Plan, Record, Runner};
use crate::session::Host;
use crate::tools::{self, Toolbox};

const REPORT_LIMIT: u64 = 256 << 20;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    #[arg(value_name = "PLAN.toml")]
    plan: PathBuf,
    /// The folder for junit.xml and dumps
    #[arg(long, value_name = "DIR", default_value = "test-results")]
    output: PathBuf,
    /// The probe of one of the plan's boards (repeatable)
    #[arg(long = "board", value_name = "[NAME=]SERIAL")]
    boards: Vec<String>,
}

/// Where the report goes, and the plan's name in it.
struct Report {
    folder: PathBuf,
    name: String,
}

impl Report {
    fn path(&self) -> PathBuf {
        self.folder.join("junit.xml")
    }

    /// A run takes the place of the same plan's last one. Any other report there may hold the only sign of a failure.
    fn make_room(&self) -> Result<(), String> {
        let path = self.path();
        if path.is_file() && !files::read(&path, REPORT_LIMIT).is_ok_and(|xml| plan::is_report_of(&self.name, &xml)) {
            let kept =
                captures::set_aside(&path).map_err(|error| format!("cannot rename {}: {error}", path.display()))?;
            terminal::complain(&format!(
                "the report that was there is not this plan's, and is kept as {}",
                kept.display()
            ));
        }
        Ok(())
    }

    fn save(&self, xml: io::Result<Vec<u8>>) -> Result<(), String> {
        let path = self.path();
        xml.and_then(|xml| files::write_ordinary(&path, &xml))
            .map_err(|error| format!("cannot write {}: {error}", path.display()))
    }
}

pub fn run(options: &Options, simulate: bool, json: bool) -> Result<ExitCode, String> {
    let report = Report {
        folder: paths::admit("--output", &options.output)?,
        name: options.plan.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
    };
    report.make_room()?;
    // An earlier run's report must not be taken for this one's.
    let records = attempt(options, simulate, json, &report)
        .inspect_err(|problem| drop(report.save(plan::refusal_xml(&report.name, problem))))?;

    let held = records.iter().filter(|record| record.ending == Ending::Held).count();
    let (all_held, simulated) = (held == records.len(), records.iter().any(Record::is_simulated));
    if json {
        let (cases, junit): (Value, _) = (records.iter().map(case_json).collect(), report.path());
        let junit = junit.to_string_lossy();
        terminal::print_json(&json!({"ok": all_held, "simulated": simulated, "junit": junit, "cases": cases}));
    } else {
        let count = format!("{held} of {} cases held{}.", records.len(), if simulated { " in simulation" } else { "" });
        say_styled(&[
            (if all_held { GOOD } else { BAD }, &count),
            (PLAIN, &format!(" Report: {}", report.path().display())),
        ]);
    }
    Ok(ExitCode::from(u8::from(!all_held)))
}

fn attempt(options: &Options, simulate: bool, json: bool, report: &Report) -> Result<Vec<Record>, String> {
    paths::admit("the plan", &options.plan)?;
    let mut plan = Plan::read(&options.plan)?;
    options.boards.iter().try_for_each(|given| plan.assign(given))?;
    let models: Vec<String> = plan.boards.iter().map(|board| board.model.clone()).collect();
    let simulation = simulate.then(|| Simulation::of(&models)).transpose()?;
    for (board, serial) in plan.boards.iter_mut().zip(simulation.iter().flat_map(Simulation::serials)) {
        board.serial = ProbeSerial::parse(&serial);
    }
    plan.check_probes()?;

    let mut environment = settings::environment();
    environment.extend(simulation.iter().flat_map(Simulation::environment));
    let host = Settings::from_environment(&environment).and_then(Host::new).map_err(|failure| failure.message)?;
    if let Some(name) = plan.tools().map(|tool| tool.name).find(|name| !host.settings.allows(name)) {
        return Err(format!("the plan calls {name}, which is turned off; name it in STLINK_MCP_ALLOW"));
    }
    plan.tools().try_for_each(|tool| host.check_equipment(tool.name)).map_err(|failure| failure.to_string())?;
    let typed = plan.typed();
    let save = |records: &[Record]| report.save(plan::report_xml(&report.name, records, &typed));
    save(&plan.blank_records())?;

    let on_case = |record: &Record, all: &[Record]| {
        // For a job that is killed. The last save reports any trouble.
        let _ = save(all);
        if !json {
            print_case(record, plan.boards.len() > 1);
        }
    };
    let records = block_on(async {
        signals::close_on_signal(&host);
        let backend = Backend::new(Toolbox::new(host.clone()));
        let call = async |name, arguments| {
            let tool = tools::named(name).ok().filter(|_| !host.closing.is_cancelled())?;
            let call = backend.toolbox().new_call(&format!("the plan {}", report.name));
            Some(backend.call(tool, arguments, Arc::new(call)).await)
        };
        let records = Runner { call, dump_folder: &report.folder, on_case: &on_case }.run(&plan).await;
        backend.close().await;
        records
    })?;
    save(&records).map(|()| records)
}

fn print_case(record: &Record, with_board: bool) {
    let style = match record.ending {
        Ending::Held => GOOD,
        Ending::Failed(_) => BAD,
        Ending::Unfinished => DOUBTFUL,
    };
    let board = if with_board { format!("{}: ", record.board) } else { String::new() };
    let title = format!(" {board}{} ({:.1} s)", record.case, record.time.as_secs_f64());
    say_styled(&[(style, &format!("{:6}", record.ending.name())), (PLAIN, &title)]);
    if let Ending::Failed(why) = &record.ending {
        say(&format!("       {why}"));
    }
    match &record.dump {
        Some(Ok(path)) => say(&format!("       it ended in a fault; dump: {}", path.display())),
        Some(Err(why)) => say(&format!("       it ended in a fault; no dump: {why}")),
        None => {}
    }
    if let Some(path) = &record.older_dump {
        say(&format!("       an earlier run's dump is kept as {}", path.display()));
    }
}

fn case_json(record: &Record) -> Value {
    let mut case = json!({"board": record.board, "name": record.case, "ending": record.ending.name()});
    if let Ending::Failed(why) = &record.ending {
        case["why"] = why.as_str().into();
    }
    match &record.dump {
        Some(Ok(path)) => case["dump_path"] = path.to_string_lossy().into(),
        Some(Err(why)) => case["dump_error"] = why.as_str().into(),
        None => {}
    }
    if let Some(path) = &record.older_dump {
        case["older_file_kept_as"] = path.to_string_lossy().into();
    }
    case["calls"] = record.calls.iter().map(|(tool, result)| json!({"tool": tool, "result": result})).collect();
    case
}
