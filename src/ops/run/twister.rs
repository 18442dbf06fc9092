//! Running the user's own Twister on a board, with this program as its flash command and its console.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;

use super::report::{Failures, RunReport};
use super::spool::Spool;
use crate::base::settings::Settings;
use crate::base::{ErrorKind, Failure, ProbeSerial, drafts, files, last_lines, strip_ansi};
use crate::engine::installs;
use crate::engine::process::{self, Child, Fate};
use crate::program::testing::{clipped, twister};
use crate::reports::files::bulk_file;
use crate::session::Session;
use crate::session::ledger::{Change, Effects, Seen};
use crate::verify::{self, Verdict};

/// Names the file to which the flash command adds a line for each image that it has read back and started.
pub const RECEIPTS_VARIABLE: &str = "STLINK_WITNESS_RECEIPTS";
const REPORT_LIMIT: u64 = 256 << 20;
const PARTING_WAIT: Duration = Duration::from_secs(3);

/// Twister's description of the boards with these probes. JSON is YAML too, and needs no care in quoting.
pub fn hardware_map(program: &str, boards: &[(String, String)]) -> String {
    let entry = |(serial, platform): &(String, String)| {
        let fields = [
            ("connected", json!(true)),
            ("id", json!(serial)),
            ("platform", json!(platform)),
            ("product", json!("ST-LINK")),
            ("runner", json!("openocd")),
            ("serial_pty", json!(format!("{program} twister-console --probe {serial}"))),
        ];
        let lines = fields.map(|(key, value)| format!("{key}: {value}\n"));
        format!("- {}", lines.join("  "))
    };
    boards.iter().map(entry).collect()
}

pub async fn run(
    session: &Session,
    serial: &ProbeSerial,
    tests: &Path,
    platform: &str,
    limit: Duration,
    report: &mut RunReport,
) -> Result<Verdict, Failure> {
    let (call, settings) = (&session.call, &session.host.settings);
    let unusable =
        |error: std::io::Error| Failure::new(ErrorKind::FileUnusable, format!("cannot prepare Twister's run: {error}"));
    let (program, first_words) = find(settings)?;
    let own = std::env::current_exe().map_err(unusable)?;
    let folder = drafts::Folder::new_in(&settings.run_folder).map_err(unusable)?;
    let [map, out, receipts] = ["map.yaml", "out", "receipts"].map(|name| folder.path().join(name));
    // Twister splits both commands at commas, and one at spaces, so we are found by PATH.
    let name = files::name_of(&own);
    std::fs::write(&map, hardware_map(&name, &[(serial.to_string(), platform.to_owned())])).map_err(unusable)?;
    let folders = own.parent().map(Path::to_owned).into_iter().chain(std::env::split_paths(&settings.search_path));
    let search_path = std::env::join_paths(folders).map_err(|error| unusable(std::io::Error::other(error)))?;

    let mut command = process::command(program, tests, &search_path);
    command.args(first_words).envs(&settings.variables).env(RECEIPTS_VARIABLE, &receipts);
    command.args(["--device-testing", &format!("--flash-command={name},flash")]);
    command.args([option("--hardware-map=", &map), option("--testsuite-root=", tests), option("--outdir=", &out)]);
    let mut child = Child::spawn(command, Fate::EndsWithUs)?;
    let mut printed = child.collect_output();
    // Its flash commands keep their own records, and take their own backups.
    session.log().effects.add(Effects {
        reset: Seen::Unknown,
        halted: Seen::Unknown,
        changes: vec![Change::ByTwister],
    });
    call.allow(limit);
    let ended = call.stage("running Twister", 0.99, call.within(limit, child.wait())).await;
    if !matches!(ended, Ok(Some(_))) {
        child.group().into_iter().for_each(process::Group::terminate);
        child.stop(PARTING_WAIT).await;
    }
    let text = strip_ansi(&printed.final_text().await).into_owned();
    report.output_file = bulk_file(settings, "twister.txt", text.as_bytes()).filter(|_| !text.is_empty());
    report.last_output = clipped(&last_lines(&text, 6), 600);
    let status = ended?.ok_or_else(|| {
        Failure::new(ErrorKind::Timeout, format!("Twister had not ended after {} s", limit.as_secs()))
            .next("Allow more `seconds`.")
    })?;

    let no_report = |why: String| {
        Failure::new(ErrorKind::ToolFailed, format!("Twister left no usable report: {why}")).next("Read `last_output`.")
    };
    let json = files::read(&out.join("twister.json"), REPORT_LIMIT)
        .map_err(|_| no_report("there is no twister.json".into()))?;
    let results = twister::summarise(&files::decode_text(&json)).map_err(no_report)?;
    let (mut failures, mut cases) = (Failures::default(), Spool::new(settings, "cases.jsonl"));
    for case in &results.failures {
        failures.add(case);
        cases.add_case(case);
        report.last_output.clear();
    }
    failures.report(report);
    report.set_counts(results.counts);
    (report.framework, report.not_run, report.cases_file) = (Some("Twister"), results.not_run, cases.finish());
    let started = std::fs::read_to_string(receipts).unwrap_or_default().lines().count();
    Ok(verify::twister_passed(&results, status.and_then(|status| status.code()), started as u64))
}

fn option(name: &str, path: &Path) -> OsString {
    [name.as_ref(), path.as_os_str()].into_iter().collect()
}

/// The program, and the words that make it Twister.
fn find(settings: &Settings) -> Result<(PathBuf, &'static [&'static str]), Failure> {
    let on_path = |name| installs::on_path(&settings.search_path, name);
    let in_tree = settings
        .zephyr_base
        .as_ref()
        .map(|base| base.join("scripts/twister"))
        .filter(|path| cfg!(unix) && path.is_file());
    let by_west = || Some((on_path("west")?, &["twister"][..]));
    in_tree.map(|path| (path, &[][..])).or_else(by_west).or_else(|| Some((on_path("twister")?, &[][..]))).ok_or_else(
        || {
            Failure::new(
                ErrorKind::ToolMissing,
                "Twister was not found: it is not under ZEPHYR_BASE, and west is not on PATH",
            )
            .next("Start this server from a shell in which `west twister` works.")
        },
    )
}
