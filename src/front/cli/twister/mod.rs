//! Twister's two commands: the one that flashes, and the one that stands for the serial port.
//!
//! Twister reads the console while it flashes, and the old program may run between the steps of that. So each command holds
//! a lock for the other to see, and the console passes on nothing from before the start that ends the flashing.

mod images;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::call::{CALLER, exit_code};
use super::monitor::{self, Monitor, reason};
use super::row::Row;
use super::terminal::complain;
use crate::base::{ProbeSerial, locks};
use crate::front::daemon::Backend;
use crate::ops::run::twister::RECEIPTS_VARIABLE;
use crate::tools::{self, Status};

/// For a console that has been started and has not opened its port yet.
const CONSOLE_WAIT: Duration = Duration::from_secs(20);
const READ_PAUSE: Duration = Duration::from_millis(20);

/// Twister puts these before any word of ours.
#[derive(clap::Args)]
#[group(skip)]
pub struct Flags {
    /// A Zephyr build folder to flash and start, as Twister's --flash-command
    #[arg(long, value_name = "DIR")]
    pub build_dir: Option<PathBuf>,
    /// The probe's serial number, with --build-dir
    #[arg(long, value_name = "SERIAL")]
    pub board_id: Option<String>,
}

impl Flags {
    pub fn or(self, other: Self) -> Self {
        Self { build_dir: self.build_dir.or(other.build_dir), board_id: self.board_id.or(other.board_id) }
    }
}

/// A lock by which one of the two commands shows that it is at work on a probe.
struct Sign(PathBuf);

impl Sign {
    fn new(backend: &Backend, what: &str, serial: Option<&str>) -> Self {
        let serial = serial.and_then(ProbeSerial::parse).map_or("any".into(), |serial| serial.to_string());
        Self(backend.toolbox().host().settings.run_folder.join(format!("twister-{what}-{serial}.lock")))
    }

    fn raise(&self) -> Option<File> {
        locks::open(&self.0).ok().filter(|file| file.lock_shared().is_ok())
    }

    fn is_raised(&self) -> bool {
        File::open(&self.0).is_ok_and(|file| file.try_lock().is_err())
    }
}

pub async fn flash(backend: &Backend, flags: Flags) -> Result<ExitCode, String> {
    let build =
        flags.build_dir.ok_or("`flash` is Twister's --flash-command, and needs --build-dir; for an ELF, use `run`")?;
    let images = images::of(&std::path::absolute(build).map_err(|error| format!("--build-dir: {error}"))?)?;
    let status = flash_and_start(backend, &images, flags.board_id.as_deref()).await;
    backend.close().await;
    if let (Ok(Status::Verified), Some(receipts)) = (&status, std::env::var_os(RECEIPTS_VARIABLE)) {
        let _ =
            File::options().append(true).create(true).open(receipts).and_then(|mut file| file.write_all(b"started\n"));
    }
    status.map(exit_code)
}

async fn flash_and_start(backend: &Backend, images: &[PathBuf], serial: Option<&str>) -> Result<Status, String> {
    let _flashing = Sign::new(backend, "flash", serial).raise();
    let mut serial = serial.map(str::to_owned);
    for image in images {
        let arguments = json!({"image_path": image.to_string_lossy(), "probe_serial": serial});
        let (status, result) = call(backend, "flash_firmware", arguments, image).await?;
        if status != Status::Verified {
            return Ok(status);
        }
        serial =
            serial.or(result["probe_serial"].as_str().filter(|_| result["serial_note"].is_null()).map(str::to_owned));
    }
    // Only a port that is shared may be opened, and then it is marked at the very reset.
    let shows = |what| [serial.as_deref(), None].into_iter().any(|serial| Sign::new(backend, what, serial).is_raised());
    let _ = tokio::time::timeout(CONSOLE_WAIT, locks::poll(|| (!shows("console") || shows("listening")).then_some(())))
        .await;
    let is_shared = shows("listening");
    let tool = if is_shared { "reset_target" } else { "reset_quietly" };
    Ok(call(backend, tool, json!({"probe_serial": serial}), Path::new("the start")).await?.0)
}

async fn call(backend: &Backend, tool: &str, arguments: Value, about: &Path) -> Result<(Status, Value), String> {
    let (toolbox, arguments) = (backend.toolbox(), arguments.as_object().cloned().unwrap_or_default());
    let outcome = backend.call(toolbox.find_for_command(tool)?, arguments, Arc::new(toolbox.new_call(CALLER))).await;
    let (status, result) = (outcome.status(), outcome.into_json());
    let why = if status == Status::Verified { tools::reason(&result).to_owned() } else { reason(&result) };
    complain(&format!("{}: {}: {why}", about.display(), status.name()));
    Ok((status, result))
}

/// Prints only the board's text, as standard error goes to Twister too. A port that cannot be opened is said, and ends it.
pub async fn console(backend: &Backend, options: monitor::Options) -> Result<ExitCode, String> {
    let given = options.probe.clone();
    let _started = Sign::new(backend, "console", given.as_deref()).raise();
    let monitor = Monitor::new(backend, options)?;
    let typing = async {
        monitor.send_what_is_typed().await;
        std::future::pending().await
    };
    let both = async {
        tokio::select! {
            ending = pass_on(backend, &monitor, given.as_deref()) => ending,
            never = typing => never,
        }
    };
    let ending = backend.toolbox().host().closing.run_until_cancelled(both).await;
    backend.close().await;
    ending.unwrap_or(Ok(())).map(|()| ExitCode::SUCCESS)
}

async fn pass_on(backend: &Backend, monitor: &Monitor<'_>, given: Option<&str>) -> Result<(), String> {
    let is_cut = |result: &Value| !(result["console_more_bytes"].is_null() && result["rtt_more_bytes"].is_null());
    let mut result = monitor.read(None).await;
    if result["error_kind"].as_str().is_some_and(|kind| !matches!(kind, "no_rtt" | "probe_busy")) {
        return Err(reason(&result));
    }
    let flashing = [result["probe_serial"].as_str(), None].map(|serial| Sign::new(backend, "flash", serial));
    let is_flashing = || flashing.iter().any(Sign::is_raised);
    // What was there before is an earlier test's.
    while is_cut(&result) {
        result = monitor.read(result["cursor"].as_u64()).await;
    }
    let _listening = Sign::new(backend, "listening", given).raise();
    let (mut cursor, mut row) = (result["cursor"].as_u64(), Row::default());
    loop {
        while is_flashing() {
            tokio::time::sleep(READ_PAUSE).await;
            cursor = None;
        }
        let result = monitor.read(cursor).await;
        if result["error_kind"] == "no_daemon" {
            return Err(reason(&result));
        }
        cursor = result["cursor"].as_u64().or(cursor);
        let text = row.plain(result["console"].as_str().or(result["rtt"].as_str()).unwrap_or_default());
        let mut output = std::io::stdout();
        if !is_flashing() && output.write_all(text.as_bytes()).and_then(|()| output.flush()).is_err() {
            return Ok(());
        }
        if !is_cut(&result) {
            tokio::time::sleep(READ_PAUSE).await;
        }
    }
}
