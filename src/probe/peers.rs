//! The other processes of this state folder. With no daemon, they share ports and release probes at each other's request.

use std::io::{self, ErrorKind as IoError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::release::Scope;
use super::{Station, Tuning};
use crate::base::local_socket::{self, Connection, Listener};
use crate::base::{files, locked};

/// A socket refuses connections for a moment while it is being set up.
const SET_UP_TIME: Duration = Duration::from_secs(10);
/// For a lack of file handles to pass.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The first line of a connection.
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// Answered only by the process that has this device open.
    Join {
        device: PathBuf,
        tuning: Tuning,
    },
    Release {
        scope: Scope,
        by: String,
    },
    /// The board was reset or loaded by a process that was not listening to it.
    Started {
        serial: String,
        what: String,
    },
}

/// This process's socket.
pub(super) struct Door {
    path: PathBuf,
    _answering: AbortOnDropHandle<()>,
}

impl Drop for Door {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

impl Station {
    /// To be called before taking what another process may want. Without a socket, that one is refused as by any program.
    pub(super) fn open_door(self: &Arc<Self>) {
        let mut door = locked(&self.door);
        if door.as_ref().is_some_and(|door| door.path.exists()) || self.closing.is_cancelled() {
            return;
        }
        self.peers().iter().for_each(|path| drop(tokio::spawn(knock(path.clone()))));
        let name = format!("{}-{:x}", std::process::id(), getrandom::u32().unwrap_or_default());
        let (path, station) = (self.peers_folder().join(name), Arc::downgrade(self));
        let Ok(mut listener) = Listener::bind(&path) else { return };
        let answering = tokio::spawn(async move {
            loop {
                match (listener.accept().await, station.upgrade()) {
                    (Ok(connection), Some(station)) => drop(tokio::spawn(station.answer(connection))),
                    _ => tokio::time::sleep(ACCEPT_PAUSE).await,
                }
            }
        });
        *door = Some(Door { path, _answering: AbortOnDropHandle::new(answering) });
    }

    async fn answer(self: Arc<Self>, mut connection: Connection) -> io::Result<()> {
        match connection.receive().await? {
            Request::Join { device, tuning } => self.host_port(&device, tuning, connection).await,
            Request::Release { scope, by } => connection.send(&self.release_for(&scope, &by).await).await,
            Request::Started { serial, what } => {
                let lines = locked(&self.lines).clone();
                let own = lines.iter().filter(|line| line.owner().is_some_and(|(owner, _)| owner.as_str() == serial));
                own.for_each(|line| line.stream.mark_start_here(&what));
                connection.send(&()).await
            }
        }
    }

    fn peers_folder(&self) -> PathBuf {
        self.settings.run_folder.join("peers")
    }

    fn peers(&self) -> Vec<PathBuf> {
        files::entries(&self.peers_folder())
    }

    pub(super) fn other_peers(&self) -> Vec<PathBuf> {
        let door = locked(&self.door);
        self.peers().into_iter().filter(|path| door.as_ref().is_none_or(|door| door.path != *path)).collect()
    }

    /// Each live process's name, and its answer if that came in time.
    pub(super) async fn ask_peers<T: DeserializeOwned>(
        &self,
        request: &Request,
        limit: Duration,
    ) -> Vec<(String, Option<T>)> {
        let one = async |path: PathBuf| match timeout(limit, ask(&path, request)).await {
            Ok(Ok((answer, _))) => Some((name_of(&path), Some(answer))),
            Ok(Err(error)) if is_gone(&error) => None,
            _ => Some((name_of(&path), None)),
        };
        join_all(self.other_peers().into_iter().map(one)).await.into_iter().flatten().collect()
    }
}

pub(super) async fn ask<T: DeserializeOwned>(path: &Path, request: &Request) -> io::Result<(T, Connection)> {
    let mut connection = local_socket::connect(path).await?;
    connection.send(request).await?;
    Ok((connection.receive().await?, connection))
}

pub(super) fn name_of(path: &Path) -> String {
    format!("process {}", files::name_of(path).split('-').next().unwrap_or_default())
}

fn is_gone(error: &io::Error) -> bool {
    matches!(error.kind(), IoError::ConnectionRefused | IoError::NotFound)
}

/// Removes the socket of a process that was killed.
async fn knock(path: PathBuf) {
    let age = path.metadata().and_then(|found| found.modified()).ok().and_then(|made| made.elapsed().ok());
    if age > Some(SET_UP_TIME) && local_socket::connect(&path).await.is_err_and(|error| is_gone(&error)) {
        let _ = std::fs::remove_file(path);
    }
}
