//! The files by which a daemon is found. Its record counts only while it holds a lock, which dies with it.

use std::fs::{File, TryLockError};
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::base::settings::{self, Environment, Settings};
use crate::base::{VERSION, files};
use crate::session::Host;

const RECORD: &str = "daemon.json";
const TOKEN: &str = "token";
/// Marks a token that anyone could use, and that must therefore not outlast its daemon.
const PASSING: &str = "once-";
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
    /// Lets this program's own clients in, and is made anew for each daemon.
    pub key: String,
}

/// A daemon that was running when it was looked for.
#[derive(Clone)]
pub struct Daemon {
    pub record: Record,
}

impl Daemon {
    /// `None` if none is running, whatever files an earlier one has left.
    pub fn find(settings: &Settings) -> Result<Option<Self>, String> {
        let read = |folder: PathBuf| {
            let bytes = files::read(&folder.join(RECORD), FILE_LIMIT).map_err(|failure| failure.message)?;
            serde_json::from_slice(&bytes).map_err(|error| format!("{RECORD} is damaged: {error}"))
        };
        let folders = [Some(folder(settings)), spare_folder(settings)].into_iter().flatten();
        let Some(found) = folders.filter(|folder| is_alive(folder)).map(read).reduce(Result::or) else {
            return Ok(None);
        };
        let found = found.map(|record| Some(Self { record }));
        found.map_err(|why| format!("a daemon is running, but {why}; end its process and start it again"))
    }

    /// Why a call could mean something else there than at `host`.
    pub(super) fn difference(&self, host: &Host) -> Option<String> {
        let Record { pid, version, settings, digest: theirs, .. } = &self.record;
        if *theirs == digest(host) {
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
    // Dropped in this order, so that whoever sees this daemon gone can start the next.
    _claim: File,
    spare: Option<Spare>,
    alive: File,
}

/// A second record, for when the run folder is deleted under the daemon: it is a cache, and gets cleaned.
struct Spare {
    folder: PathBuf,
    _alive: File,
}

impl Spare {
    fn publish(folder: PathBuf, record: &[u8]) -> io::Result<Self> {
        files::write_whole(&folder.join(RECORD), record)?;
        let alive = File::create(folder.join(ALIVE_LOCK))?;
        alive.lock().map(|()| Self { folder, _alive: alive })
    }
}

impl Drop for Spare {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}

impl Claim {
    pub fn take(settings: &Settings) -> Result<Self, String> {
        let folder = folder(settings);
        let unusable = |error| unusable(&folder, &error);
        std::fs::create_dir_all(&folder).map_err(unusable)?;
        let open = |name| File::options().write(true).create(true).truncate(false).open(folder.join(name));
        let (claim, alive) = (open(CLAIM_LOCK).map_err(unusable)?, open(ALIVE_LOCK).map_err(unusable)?);
        let is_free = match claim.try_lock() {
            Ok(()) => !spare_folder(settings).is_some_and(|spare| is_alive(&spare)),
            Err(TryLockError::Error(error)) => return Err(unusable(error)),
            Err(TryLockError::WouldBlock) => false,
        };
        if !is_free {
            let rival = Daemon::find(settings).ok().flatten();
            let which = rival.map(|rival| format!(" as process {}", rival.record.pid)).unwrap_or_default();
            return Err(format!("a daemon is already running{which}; `stlink-witness stop` ends it"));
        }
        Ok(Self { folder, _claim: claim, spare: None, alive })
    }

    /// Kept from one run to the next, as clients have it in their settings, unless others could have read it.
    pub fn lasting_token(&self) -> Result<String, String> {
        let path = self.token_file();
        let is_sound =
            |token: &String| BASE64_URL_SAFE_NO_PAD.decode(token).is_ok_and(|bytes| bytes.len() == TOKEN_BYTES);
        let kept = files::read(&path, FILE_LIMIT).ok().map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned());
        kept.filter(|token| is_sound(token) && is_private(&path)).map_or_else(|| self.new_token(""), Ok)
    }

    /// One that no later daemon takes.
    pub fn passing_token(&self) -> Result<String, String> {
        self.new_token(PASSING)
    }

    fn new_token(&self, prefix: &str) -> Result<String, String> {
        let write = || {
            let (path, token) = (self.token_file(), format!("{prefix}{}", secret()?));
            files::write_whole(&path, token.as_bytes())?;
            if is_private(&path) {
                Ok(token)
            } else {
                Err(io::Error::other("a file there cannot be kept from other users"))
            }
        };
        write().map_err(|error| unusable(&self.folder, &error))
    }

    pub fn token_file(&self) -> PathBuf {
        self.folder.join(TOKEN)
    }

    /// From here on, clients come to `address`.
    pub fn publish(&mut self, host: &Host, environment: &Environment, address: SocketAddr) -> Result<Record, String> {
        let record = Record {
            pid: std::process::id(),
            address,
            version: VERSION.into(),
            settings: settings::ours_among(environment),
            digest: digest(host),
            key: secret().map_err(|error| error.to_string())?,
        };
        let bytes = serde_json::to_vec_pretty(&record).map_err(|error| error.to_string())?;
        self.spare = spare_folder(&host.settings).and_then(|folder| Spare::publish(folder, &bytes).ok());
        let written = files::write_whole(&self.folder.join(RECORD), &bytes).and_then(|()| self.alive.lock());
        written.map_err(|error| unusable(&self.folder, &error))?;
        Ok(record)
    }
}

fn folder(settings: &Settings) -> PathBuf {
    settings.run_folder.join("daemon")
}

/// `None` if there is no place for it that is this user's alone.
fn spare_folder(settings: &Settings) -> Option<PathBuf> {
    let run_folder: PathBuf = settings.run_folder.components().collect();
    let name = Sha256::digest(run_folder.as_os_str().as_encoded_bytes());
    Some(private_temporary_folder()?.join(format!("daemon-{}", BASE64_URL_SAFE_NO_PAD.encode(&name[..12]))))
}

/// Not under `TMPDIR`: MCP clients drop that variable, and a shell would then look elsewhere.
#[cfg(unix)]
fn private_temporary_folder() -> Option<PathBuf> {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};
    let user = nix::unistd::geteuid().as_raw();
    let folder = PathBuf::from(format!("/tmp/stlink-witness-{user}"));
    let _ = std::fs::DirBuilder::new().mode(0o700).create(&folder);
    let is_ours = folder.symlink_metadata().is_ok_and(|found| found.is_dir() && found.uid() == user);
    (is_ours && is_private(&folder)).then_some(folder)
}

#[cfg(not(unix))]
fn private_temporary_folder() -> Option<PathBuf> {
    Some(std::env::temp_dir().join("stlink-witness"))
}

fn is_alive(folder: &Path) -> bool {
    File::open(folder.join(ALIVE_LOCK))
        .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

fn unusable(folder: &Path, error: &io::Error) -> String {
    format!("cannot use {}: {error}; set STLINK_MCP_STATE_DIR to a writable local folder", folder.display())
}

fn digest(host: &Host) -> String {
    // MCP clients change PATH and drop XDG_DATA_HOME, and neither bears on what a call may do.
    let settings = Settings { search_path: String::new(), data_folder: PathBuf::new(), ..host.settings.clone() };
    let all = format!("{VERSION} {settings:?} {:?}", host.board_file);
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(all))
}

pub fn secret() -> io::Result<String> {
    let mut bytes = [0; TOKEN_BYTES];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes))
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
