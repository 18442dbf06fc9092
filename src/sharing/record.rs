//! The files by which a daemon is found. Its record counts only while it holds a lock, which dies with it.

use std::fs::{File, TryLockError};
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::base::{VERSION, files};
use crate::probe::Station;
use crate::settings::{self, Environment, Settings};

const RECORD: &str = "daemon.json";
const TOKEN: &str = "token";
/// Only daemons try this one, so a client's look is never taken for a rival.
const CLAIM_LOCK: &str = "claim.lock";
/// Taken once the record is written.
const ALIVE_LOCK: &str = "alive.lock";
const TOKEN_BYTES: usize = 32;
const FILE_LIMIT: u64 = 1 << 20;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub pid: u32,
    pub address: SocketAddr,
    pub version: String,
    /// Its `STLINK_MCP_*` variables, for messages. `digest` is what is compared.
    pub settings: Environment,
    digest: String,
}

/// A daemon that was running when it was looked for.
#[derive(Clone)]
pub struct Daemon {
    pub record: Record,
    pub(super) token: String,
}

impl Daemon {
    /// `None` if none is running, whatever files an earlier one has left.
    pub fn find(settings: &Settings) -> Result<Option<Self>, String> {
        if !Self::is_running(settings) {
            return Ok(None);
        }
        let folder = folder(settings);
        let read = |name| files::read(&folder.join(name), FILE_LIMIT).map_err(|failure| failure.message);
        let found = read(RECORD).and_then(|bytes| {
            let record = serde_json::from_slice(&bytes).map_err(|error| format!("{RECORD} is damaged: {error}"))?;
            Ok(Self { record, token: String::from_utf8_lossy(&read(TOKEN)?).trim().to_owned() })
        });
        found.map(Some).map_err(|why| format!("a daemon is running, but {why}; end its process and start it again"))
    }

    fn is_running(settings: &Settings) -> bool {
        File::open(folder(settings).join(ALIVE_LOCK))
            .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Why a call could mean something else there than at `station`.
    pub(super) fn difference(&self, station: &Station) -> Option<String> {
        let Record { pid, version, settings, digest: theirs, .. } = &self.record;
        if *theirs == digest(station) {
            return None;
        }
        let ours = settings::ours_among(&settings::environment());
        let names = settings.keys().chain(ours.keys().filter(|name| !settings.contains_key(*name)));
        let names: Vec<&str> =
            names.filter(|name| settings.get(*name) != ours.get(*name)).map(String::as_str).collect();
        let what = if version != VERSION {
            format!("is version {version}")
        } else if names.is_empty() {
            "was started with another board file or install of ST's tools".into()
        } else {
            format!("differs in {}", names.join(", "))
        };
        Some(format!("the daemon (process {pid}) {what}"))
    }
}

/// The right to be the daemon of a state folder.
pub struct Claim {
    folder: PathBuf,
    pub token: String,
    // Dropped in this order, so that whoever sees this daemon gone can start the next.
    _claim: File,
    alive: File,
}

impl Claim {
    pub fn take(settings: &Settings) -> Result<Self, String> {
        let folder = folder(settings);
        let unusable = |error| unusable(&folder, &error);
        std::fs::create_dir_all(&folder).map_err(unusable)?;
        let open = |name| File::options().write(true).create(true).truncate(false).open(folder.join(name));
        let (claim, alive) = (open(CLAIM_LOCK).map_err(unusable)?, open(ALIVE_LOCK).map_err(unusable)?);
        match claim.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(unusable(error)),
            Err(TryLockError::WouldBlock) => {
                let rival = Daemon::find(settings).ok().flatten();
                let which = rival.map(|rival| format!(" as process {}", rival.record.pid)).unwrap_or_default();
                return Err(format!("a daemon is already running{which}; `stlink-witness stop` ends it"));
            }
        }
        let token = token(&folder.join(TOKEN)).map_err(unusable)?;
        Ok(Self { folder, token, _claim: claim, alive })
    }

    pub fn token_file(&self) -> PathBuf {
        self.folder.join(TOKEN)
    }

    /// From here on, clients come to `address`.
    pub fn publish(&self, station: &Station, environment: &Environment, address: SocketAddr) -> Result<Record, String> {
        let record = Record {
            pid: std::process::id(),
            address,
            version: VERSION.into(),
            settings: settings::ours_among(environment),
            digest: digest(station),
        };
        let write = || {
            files::write_whole(&self.folder.join(RECORD), &serde_json::to_vec_pretty(&record)?)?;
            self.alive.lock()
        };
        write().map_err(|error| unusable(&self.folder, &error))?;
        Ok(record)
    }
}

fn folder(settings: &Settings) -> PathBuf {
    settings.run_folder.join("daemon")
}

fn unusable(folder: &Path, error: &io::Error) -> String {
    format!("cannot use {}: {error}; set STLINK_MCP_STATE_DIR to a writable local folder", folder.display())
}

fn digest(station: &Station) -> String {
    // MCP clients change PATH and drop XDG_DATA_HOME, and neither bears on what a call may do.
    let settings = Settings { search_path: String::new(), data_folder: PathBuf::new(), ..station.settings.clone() };
    let all = format!("{VERSION} {settings:?} {:?}", station.board_file);
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(all))
}

/// Kept from one run to the next, as clients have it in their settings, unless others could have read it.
fn token(path: &Path) -> io::Result<String> {
    let is_sound = |token: &String| BASE64_URL_SAFE_NO_PAD.decode(token).is_ok_and(|bytes| bytes.len() == TOKEN_BYTES);
    let kept = files::read(path, FILE_LIMIT).ok().map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned());
    if let Some(token) = kept.filter(|token| is_sound(token) && is_private(path)) {
        return Ok(token);
    }
    let mut bytes = [0; TOKEN_BYTES];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    let token = BASE64_URL_SAFE_NO_PAD.encode(bytes);
    files::write_whole(path, token.as_bytes())?;
    if is_private(path) { Ok(token) } else { Err(io::Error::other("a file there cannot be kept from other users")) }
}

#[cfg(unix)]
fn is_private(path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    path.symlink_metadata().is_ok_and(|metadata| metadata.mode() & 0o077 == 0)
}

/// A file inherits its folder's access list, which in a user's profile keeps other users out.
#[cfg(not(unix))]
fn is_private(_: &Path) -> bool {
    true
}
