//! Sharing a port that this process has open: each guest gets all that arrives, and may write.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::{RecvError, TryRecvError};

use super::port_reader::Reader;
use super::stream::{Event, Sender};
use super::{Ports, Speed, Tuning};
use crate::base::local_socket::Connection;
use crate::base::locked;

/// A guest counts as a use, however quiet the port is.
const TOUCH_INTERVAL: Duration = Duration::from_secs(60);
const FELL_BEHIND: &str = "gap: this process fell behind the one that shares the port";

static GUESTS: AtomicU32 = AtomicU32::new(0);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct PortState {
    pub speed: Speed,
    /// Why the port is away.
    pub away: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum ToHost {
    Event(Event),
    Write(Vec<u8>),
    CatchUp(u64),
}

#[derive(Serialize, Deserialize)]
pub(super) enum ToGuest {
    Event(Event),
    State(PortState),
    Written(Result<usize, String>),
    /// All that the system had when this `CatchUp` came has been passed on.
    CaughtUp(u64),
}

/// The answer to a request to join.
pub(super) type Welcome = Result<PortState, String>;

struct Visit {
    guest: Sender,
    reader: Reader,
    events: Receiver<(Sender, Event)>,
    connection: Connection,
}

impl Ports {
    pub(super) async fn host_port(
        &self,
        device: &Path,
        tuning: Tuning,
        wanted: Option<Speed>,
        mut connection: Connection,
    ) -> io::Result<()> {
        let Some(line) = self.line_at(&device.to_string_lossy()) else { return Ok(()) };
        let Some(reader) = line.own_reader() else { return Ok(()) };
        let of_first_client = wanted.filter(|_| std::mem::take(&mut locked(&line.state).is_only_watched));
        let speed = of_first_client.unwrap_or_else(|| tuning.applied_to(reader.speed()));
        if speed != reader.speed() {
            if let Err(why) = reader.retune(speed) {
                return connection.send(&Welcome::Err(why)).await;
            }
            line.stream.mark_start(&format!("set to {speed} by another process"));
        }
        let guest = Some(GUESTS.fetch_add(1, Ordering::Relaxed));
        let mut visit = Visit { guest, reader, events: line.stream.events(), connection };
        visit.connection.send(&Welcome::Ok(visit.reader.state())).await?;

        let mut catching_up = None;
        loop {
            visit.reader.touch();
            let caught_up = visit.reader.clone().emptied_after(catching_up.map(|(_, since)| since));
            tokio::select! {
                request = visit.connection.receive() => match request? {
                    ToHost::Event(event) => line.stream.apply(guest, event),
                    ToHost::CatchUp(number) => catching_up = Some((number, Instant::now())),
                    ToHost::Write(bytes) => {
                        let written = visit.reader.write(bytes).await.map_err(|failure| failure.message);
                        visit.connection.send(&ToGuest::Written(written)).await?;
                    }
                },
                event = visit.events.recv() => match event {
                    Err(RecvError::Closed) => return Ok(()),
                    event => visit.pass_on(event.ok()).await?,
                },
                is_open = caught_up => {
                    visit.pass_on_all().await?;
                    match catching_up.take().filter(|_| is_open) {
                        Some((number, _)) => visit.connection.send(&ToGuest::CaughtUp(number)).await?,
                        None => return Ok(()),
                    }
                }
                () = tokio::time::sleep(TOUCH_INTERVAL) => {}
            }
        }
    }
}

impl Visit {
    /// `None` stands for events that were dropped.
    async fn pass_on(&mut self, event: Option<(Sender, Event)>) -> io::Result<()> {
        let (sender, event) = event.unwrap_or((None, Event::Mark(FELL_BEHIND.into())));
        if matches!(event, Event::Mark(_) | Event::Start(_)) {
            // A port that is closed here stays open for the guest, which takes it over.
            if !self.reader.is_running() {
                return Ok(());
            }
            self.connection.send(&ToGuest::State(self.reader.state())).await?;
        }
        if sender == self.guest { Ok(()) } else { self.connection.send(&ToGuest::Event(event)).await }
    }

    async fn pass_on_all(&mut self) -> io::Result<()> {
        for _ in 0..self.events.len() {
            match self.events.try_recv() {
                Err(TryRecvError::Empty | TryRecvError::Closed) => break,
                event => self.pass_on(event.ok()).await?,
            }
        }
        Ok(())
    }
}
