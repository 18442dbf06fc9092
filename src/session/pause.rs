//! The person's pause of a board. It is a file in the state folder, so it holds in every process, and until it is lifted.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Session;
use crate::base::settings::Settings;
use crate::base::{ErrorKind, Failure, ProbeSerial, files};
use crate::streams::serial::resolved;

const FILE_LIMIT: u64 = 64 << 10;
/// How soon a call that is running learns of a pause.
const CHECK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub serial: String,
    /// The board's console, which a call can also name by its path.
    pub port: Option<String>,
}

fn folder(settings: &Settings) -> PathBuf {
    settings.run_folder.join("paused")
}

fn file(settings: &Settings, serial: &ProbeSerial) -> PathBuf {
    folder(settings).join(serial.file_stem())
}

pub fn begin(settings: &Settings, serial: &ProbeSerial, port: Option<String>) -> io::Result<()> {
    files::write_whole(&file(settings, serial), &serde_json::to_vec(&Pause { serial: serial.to_string(), port })?)
}

pub fn lift(settings: &Settings, serial: &ProbeSerial) -> io::Result<()> {
    std::fs::remove_file(file(settings, serial))
        .or_else(|error| if is_on(settings, serial) { Err(error) } else { Ok(()) })
}

pub fn is_on(settings: &Settings, serial: &ProbeSerial) -> bool {
    file(settings, serial).exists()
}

pub fn all(settings: &Settings) -> Vec<Pause> {
    let read = |path: &PathBuf| serde_json::from_slice(&files::read(path, FILE_LIMIT).ok()?).ok();
    files::entries(&folder(settings)).iter().filter_map(read).collect()
}

pub fn check(session: &Session, serial: &ProbeSerial) -> Result<(), Failure> {
    if session.call.is_from_page || !is_on(&session.host.settings, serial) {
        return Ok(());
    }
    let message = format!("the person at this machine has paused access to the board on probe {serial}");
    Err(Failure::new(ErrorKind::Paused, message).next(
        "Leave the board alone, and ask them to press Resume on the page of `stlink-witness watch`. They may be \
         working on it.",
    ))
}

/// The same for a serial port that is the console of a paused board.
pub(super) fn check_port(session: &Session, path: &str) -> Result<(), Failure> {
    let has_port = |pause: &Pause| pause.port.as_ref().is_some_and(|port| resolved(port) == resolved(path));
    let mut paused = all(&session.host.settings).into_iter().filter(has_port);
    paused.try_for_each(|pause| check(session, &ProbeSerial::as_listed(&pause.serial)))
}

/// The same for a supply whose board's probe may be unplugged. One that names no probe may be any board's.
pub(super) fn check_supply(session: &Session, of: Option<&ProbeSerial>) -> Result<(), Failure> {
    let any = || all(&session.host.settings).first().map(|pause| ProbeSerial::as_listed(&pause.serial));
    of.cloned().or_else(any).map_or(Ok(()), |serial| check(session, &serial))
}

/// Awaits `work`, and cancels the call if its board is paused meanwhile. The failure says that it did.
pub async fn cancelling<T>(session: &Session, work: impl Future<Output = T>) -> (T, Option<Failure>) {
    let paused = async {
        loop {
            tokio::time::sleep(CHECK_INTERVAL).await;
            let serial = session.log().probe.clone();
            if let Some(Err(failure)) = serial.map(|serial| check(session, &serial)) {
                return failure;
            }
        }
    };
    let mut work = std::pin::pin!(work);
    tokio::select! {
        biased;
        outcome = &mut work => (outcome, None),
        failure = paused => {
            session.call.cancel();
            (work.await, Some(failure))
        }
    }
}
