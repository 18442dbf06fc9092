//! The two ways to have a port: open in this process, or shared by another.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::port_guest::Guest;
use super::port_host::PortState;
use super::port_reader::{Reader, stopped};
use super::{Line, Ports, Speed, Tuning};
use crate::base::Failure;

/// A process that is closing the port neither shares it nor has let go yet.
const ATTEMPTS: u32 = 5;
const ATTEMPT_PAUSE: Duration = Duration::from_millis(40);

#[derive(Clone)]
pub(super) enum PortAccess {
    Own(Reader),
    Shared(Guest),
}

impl PortAccess {
    /// A port that is shared keeps its settings, but for those in `asked`.
    pub async fn open(
        ports: &Arc<Ports>,
        line: &Arc<Line>,
        path: &str,
        speed: Speed,
        asked: Tuning,
    ) -> Result<Self, Failure> {
        ports.listen_to_peers();
        let mut attempts = 1;
        loop {
            let failure = match Reader::start(path, speed, line.stream.clone()) {
                Ok(reader) => return Ok(Self::Own(reader)),
                Err(failure) => failure,
            };
            if let Some(guest) = Guest::join(ports, line, path, speed, asked).await? {
                return Ok(Self::Shared(guest));
            }
            if attempts == ATTEMPTS || ports.other_peers().is_empty() {
                return Err(failure);
            }
            attempts += 1;
            tokio::time::sleep(ATTEMPT_PAUSE).await;
        }
    }

    pub fn path(&self) -> &str {
        match self {
            Self::Own(reader) => &reader.path,
            Self::Shared(guest) => &guest.path,
        }
    }

    pub fn state(&self) -> PortState {
        match self {
            Self::Own(reader) => reader.state(),
            Self::Shared(guest) => guest.state(),
        }
    }

    pub fn trouble(&self) -> Option<Failure> {
        self.state().away.map(|why| stopped(self.path(), &why))
    }

    /// True also while the port is away and waited for.
    pub fn is_running(&self) -> bool {
        match self {
            Self::Own(reader) => reader.is_running(),
            Self::Shared(guest) => guest.is_running(),
        }
    }

    /// Puts off the idle close.
    pub fn touch(&self) {
        match self {
            Self::Own(reader) => reader.touch(),
            Self::Shared(guest) => guest.touch(),
        }
    }

    pub async fn close(self) {
        match self {
            Self::Own(reader) => reader.close().await,
            Self::Shared(guest) => guest.close().await,
        }
    }

    /// Waits until the stream has all that the system has received so far. False if this access ended first.
    pub async fn catch_up(self) -> bool {
        match self {
            Self::Own(reader) => reader.emptied_after(Some(Instant::now())).await,
            Self::Shared(guest) => guest.catch_up().await,
        }
    }

    /// Returns how many bytes the port took, which may be none.
    pub async fn write(&self, bytes: Vec<u8>) -> Result<usize, Failure> {
        match self {
            Self::Own(reader) => reader.write(bytes).await,
            Self::Shared(guest) => guest.write(bytes).await,
        }
    }
}
