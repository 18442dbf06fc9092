//! A serial port and its stream. There is one for each device, whichever name or probe it is reached by.

use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout};

use super::dialogue::{Exchange, Request, Wire, converse};
use super::follower::Follower;
use super::port_access::PortAccess;
use super::port_reader::{Reader, unwritable};
use super::serial::{Framing, Speed};
use super::{Heard, Listen, Reading, Stream};
use crate::base::Call;
use crate::base::locks;
use crate::base::{ErrorKind, Failure, ProbeSerial, locked};

/// Old bytes have all arrived once the line has been quiet for this long.
const QUIET: Duration = Duration::from_millis(100);
/// A port that is ready for writing takes this much without blocking.
const WRITE_CHUNK: usize = 64;

/// What a call asks of a port. What it leaves out stays as it is while the port is open.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tuning {
    pub baud: Option<u32>,
    pub framing: Option<Framing>,
    /// The port is wanted only for the page, which leaves its speed to the first client that uses it.
    #[serde(default)]
    pub only_watches: bool,
}

impl Tuning {
    pub fn applied_to(self, speed: Speed) -> Speed {
        Speed { baud: self.baud.unwrap_or(speed.baud), framing: self.framing.unwrap_or(speed.framing) }
    }
}

#[derive(Default)]
pub(super) struct State {
    /// The last one, kept when it has ended for the name of its port.
    pub access: Option<PortAccess>,
    pub opened: Option<Instant>,
    /// The probe whose console it is.
    pub owner: Option<(ProbeSerial, Port)>,
    /// The lock by which processes that share the port take turns to send.
    pub turn_file: PathBuf,
    /// Who had it closed, if that was another process.
    pub released_by: Option<String>,
    /// What the next reader has to be told of the time for which it was closed.
    pub gap_note: Option<String>,
    /// Nobody but the page has used it since it was opened.
    pub is_only_watched: bool,
}

#[derive(Default)]
pub struct Line {
    pub stream: Arc<Stream>,
    pub follower: Follower,
    pub(super) state: Mutex<State>,
    /// Two commands at once would get each other's replies.
    talking: tokio::sync::Mutex<()>,
}

/// A probe's console.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Port {
    pub path: String,
    /// How it was found.
    pub source: &'static str,
}

impl Line {
    pub(super) fn access(&self) -> Option<PortAccess> {
        locked(&self.state).access.clone().filter(PortAccess::is_running)
    }

    pub(super) fn own_reader(&self) -> Option<Reader> {
        if let PortAccess::Own(reader) = self.access()? { Some(reader) } else { None }
    }

    /// The cursor from which this process has read the device itself. `None` if another process shares it with this.
    pub fn own_since(&self) -> Option<u64> {
        if let PortAccess::Own(reader) = locked(&self.state).access.as_ref()? { Some(reader.first) } else { None }
    }

    /// The name that it was last opened by.
    pub fn path(&self) -> Option<String> {
        locked(&self.state).access.as_ref().map(|access| access.path().to_owned())
    }

    /// Asking counts as a use, and puts off the idle close.
    pub fn is_open(&self) -> bool {
        self.access().inspect(PortAccess::touch).is_some_and(|access| access.trouble().is_none())
    }

    pub fn trouble(&self) -> Option<Failure> {
        locked(&self.state).access.as_ref()?.trouble()
    }

    /// Once, after the port has been opened again.
    pub fn take_gap_note(&self) -> Option<String> {
        locked(&self.state).gap_note.take()
    }

    pub fn note_released_by(&self, who: &str) {
        locked(&self.state).released_by = Some(who.to_owned());
    }

    pub fn owner(&self) -> Option<(ProbeSerial, Port)> {
        locked(&self.state).owner.clone()
    }

    pub fn set_owner(&self, serial: ProbeSerial, port: Port) {
        locked(&self.state).owner = Some((serial, port));
    }

    pub fn speed(&self) -> Option<Speed> {
        self.access().map(|access| access.state().speed)
    }

    /// False if it was not open.
    pub async fn close(&self) -> bool {
        let (was_open, access) = (self.access().is_some(), locked(&self.state).access.clone());
        if let Some(access) = access {
            access.close().await;
        }
        was_open
    }

    /// Ends its log, and closes it unless a follower would open it again at once. True if it was closed now.
    pub async fn release(&self) -> bool {
        let was_closed = self.follower.lasting().await.is_none() && self.close().await;
        self.stream.stop_saving();
        was_closed
    }

    /// Waits, for at most `limit`, until what was on its way has arrived.
    pub async fn drain(&self, limit: Duration) {
        if !self.is_open() {
            return;
        }
        let open_for = || locked(&self.state).opened.map_or(Duration::MAX, |opened| opened.elapsed());
        let quiet_for = || self.stream.newest_age().unwrap_or(Duration::MAX).min(open_for());
        let quiet = async {
            // A shared port may change hands meanwhile.
            while let Some(access) = self.access()
                && !access.catch_up().await
            {
                tokio::task::yield_now().await;
            }
            while let Some(rest) = QUIET.checked_sub(quiet_for()) {
                tokio::time::sleep(rest).await;
            }
        };
        let _ = timeout(limit, quiet).await;
    }

    pub async fn capture(&self, call: &Call, listen: &Listen, reading: &Reading) -> Result<Heard, Failure> {
        call.allow(listen.window);
        self.follower.note(call);
        let heard = self.stream.hear(call, listen, reading).await?;
        Ok(Heard { trouble: self.trouble(), ..heard })
    }

    /// `sent` counts the bytes that went out, however the call ends.
    pub async fn converse(&self, call: &Call, request: &Request, sent: &mut usize) -> Result<Exchange, Failure> {
        let _turn = call.within(call.time_left(), self.turn_to_talk()).await?.ok_or_else(|| {
            Failure::new(ErrorKind::PortUnavailable, "an earlier send on this port is still running; nothing was sent")
                .next("Call again when it has returned.")
        })?;
        let exchange = converse(&mut &*self, call, request, sent).await?;
        Ok(Exchange { trouble: self.trouble(), ..exchange })
    }

    async fn turn_to_talk(&self) -> (tokio::sync::MutexGuard<'_, ()>, Option<File>) {
        let (here, path) = (self.talking.lock().await, locked(&self.state).turn_file.clone());
        // Where no lock can be made, no port is shared either.
        (here, locks::exclusive(&path).await.ok())
    }
}

impl Wire for &Line {
    fn stream(&self) -> Arc<Stream> {
        self.stream.clone()
    }

    async fn send(&mut self, _: &Call, bytes: &[u8]) -> Result<usize, Failure> {
        let access = self.access().ok_or_else(|| unwritable("it was closed"))?;
        let chunk = &bytes[..bytes.len().min(WRITE_CHUNK)];
        self.stream.note_typed(chunk);
        access.write(chunk.to_vec()).await
    }
}
