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

use super::{Ports, Speed, Tuning};
use crate::base::local_socket::{self, Connection, Listener};
use crate::base::{files, locked};

/// A socket refuses connections for a moment while it is being set up.
const SET_UP_TIME: Duration = Duration::from_secs(10);
/// For a lack of file handles to pass.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// What is to be let go of: probes by their serials, or ports by their paths.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Scope {
    AllProbes,
    Probes(Vec<String>),
    AllPorts,
    Ports(Vec<String>),
}

/// The first line of a connection.
#[derive(Serialize, Deserialize)]
pub enum Message {
    /// Answered only by the process that has this device open.
    Join {
        device: PathBuf,
        tuning: Tuning,
        /// What the asker would have opened it at. `None` takes it as it is.
        #[serde(default)]
        wanted: Option<Speed>,
    },
    Release {
        scope: Scope,
        by: String,
        #[serde(default)]
        is_from_page: bool,
    },
    /// Answered, for as long as the process lives, with what the page shows of it.
    Watch,
    /// The board was reset or loaded by a process that was not listening to it.
    Started { serial: String, what: String },
}

/// This process's socket.
pub(super) struct Socket {
    path: PathBuf,
    _answering: AbortOnDropHandle<()>,
}

impl Drop for Socket {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

impl Ports {
    /// To be called before taking what another process may want. Without a socket, that one is refused as by any program.
    pub fn listen_to_peers(self: &Arc<Self>) {
        let mut socket = locked(&self.socket);
        if socket.as_ref().is_some_and(|socket| socket.path.exists()) || self.closing.is_cancelled() {
            return;
        }
        self.peers().iter().for_each(|path| drop(tokio::spawn(remove_if_dead(path.clone()))));
        let name = format!("{}-{:x}", std::process::id(), getrandom::u32().unwrap_or_default());
        let (path, ports) = (self.peers_folder().join(name), Arc::downgrade(self));
        let Ok(mut listener) = Listener::bind(&path) else { return };
        let answering = tokio::spawn(async move {
            loop {
                match (listener.accept().await, ports.upgrade()) {
                    (Ok(connection), Some(ports)) => drop(tokio::spawn(ports.answer(connection))),
                    _ => tokio::time::sleep(ACCEPT_PAUSE).await,
                }
            }
        });
        *socket = Some(Socket { path, _answering: AbortOnDropHandle::new(answering) });
    }

    async fn answer(self: Arc<Self>, mut connection: Connection) -> io::Result<()> {
        match connection.receive().await? {
            Message::Join { device, tuning, wanted } => self.host_port(&device, tuning, wanted, connection).await,
            Message::Release { scope, by, is_from_page } => {
                connection.send(&(self.answers.release)(scope, by, is_from_page).await).await
            }
            Message::Watch => (self.answers.watch)(connection).await,
            Message::Started { serial, what } => {
                let lines = self.lines();
                let own = lines.iter().filter(|line| line.owner().is_some_and(|(owner, _)| owner.as_str() == serial));
                own.for_each(|line| line.stream.mark_start_here(&what));
                connection.send(&()).await
            }
        }
    }

    fn peers_folder(&self) -> PathBuf {
        self.run_folder.join("peers")
    }

    /// The socket of each process, this one's too.
    pub fn peers(&self) -> Vec<PathBuf> {
        files::entries(&self.peers_folder())
    }

    pub(super) fn other_peers(&self) -> Vec<PathBuf> {
        let socket = locked(&self.socket);
        self.peers().into_iter().filter(|path| socket.as_ref().is_none_or(|socket| socket.path != *path)).collect()
    }

    /// Each live process's name, and its answer if that came in time.
    pub async fn ask_peers<T: DeserializeOwned>(&self, request: &Message, limit: Duration) -> Vec<(String, Option<T>)> {
        let one = async |path: PathBuf| match timeout(limit, ask(&path, request)).await {
            Ok(Ok((answer, _))) => Some((name_of(&path), Some(answer))),
            Ok(Err(error)) if is_gone(&error) => None,
            _ => Some((name_of(&path), None)),
        };
        join_all(self.other_peers().into_iter().map(one)).await.into_iter().flatten().collect()
    }
}

pub(super) async fn ask<T: DeserializeOwned>(path: &Path, request: &Message) -> io::Result<(T, Connection)> {
    let mut connection = local_socket::connect(path).await?;
    connection.send(request).await?;
    Ok((connection.receive().await?, connection))
}

pub fn name_of(path: &Path) -> String {
    format!("process {}", files::name_of(path).split('-').next().unwrap_or_default())
}

fn is_gone(error: &io::Error) -> bool {
    matches!(error.kind(), IoError::ConnectionRefused | IoError::NotFound)
}

/// Removes the socket of a process that was killed.
async fn remove_if_dead(path: PathBuf) {
    let age = path.metadata().and_then(|found| found.modified()).ok().and_then(|made| made.elapsed().ok());
    if age > Some(SET_UP_TIME) && local_socket::connect(&path).await.is_err_and(|error| is_gone(&error)) {
        let _ = std::fs::remove_file(path);
    }
}
